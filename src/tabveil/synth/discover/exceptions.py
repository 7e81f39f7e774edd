"""How many rows break what was found. Only those that noise cannot tell from none are ruled out.

Several relations share one count, in which a row falls to the first that it breaks. So a relation
that has exceptions may hide those of the relations after it, and is put last in the next count.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.asking import Answer
from tabveil.columns.encode.column import Column, Stray
from tabveil.columns.encode.relations import Arithmetic, Breaks, Gaps, Relation
from tabveil.measurements.significance import CLEAR, HINT, LIKELY, stands_out, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.asking import PrivateAsker

MOST = 0.02
"""Of the rows. A relation that more of them break is left to the model."""
_WIDENING, _MOST_RANGES = 3, 30
"""From one range of gaps to the next. So many reach the last digit of a float."""


class Tally:
    """The noisy counts so far of the rows that break each of `groups`."""

    def __init__(self, asker: PrivateAsker, groups: Sequence[tuple[Relation, ...]]) -> None:
        self._asker, self._groups = asker, groups
        self._counts = self._sigmas = np.zeros((0, len(groups)))

    def count(self, alone: Array, part: float, together: Sequence[Array] = ()) -> Answer:
        """Each set of groups in `together`, and then each group in `alone`, in their order."""
        sets = [*together, *alone[:, None]]
        question = Breaks(tuple(tuple(x for i in own for x in self._groups[i]) for own in sets))
        answer = self._asker.histogram(question, part)
        counts, sigmas = np.zeros(len(self._groups)), np.full(len(self._groups), np.inf)
        counts[alone], sigmas[alone] = answer.counts[len(together) : -1], answer.sigma
        self._counts = np.vstack([self._counts, counts])
        self._sigmas = np.vstack([self._sigmas, sigmas])
        return replace(answer, counts=answer.counts[:-1])

    def estimates(self) -> tuple[Array, Array]:
        """Each group's rows and their deviation, without the counts in which they were hidden."""
        counts, sigmas = self._counts, self._sigmas
        margins = sigmas * threshold(1, HINT)
        hidden = counts + margins < (counts - margins).max(axis=0)
        weights = np.where(hidden, 0, sigmas**-2)
        return (weights * counts).sum(axis=0) / weights.sum(axis=0), weights.sum(axis=0) ** -0.5

    def scores(self) -> Array:
        """In deviations above zero."""
        return np.divide(*self.estimates())

    def by_suspicion(self, groups: Array) -> Array:
        return groups[np.argsort(self.scores()[groups], kind="stable")]


def broken_rows(relations: Sequence[Relation], asker: PrivateAsker) -> Array:
    """For each relation, or 0 if they do not show. It mostly takes one count, and at most three."""
    tally, found = Tally(asker, [(x,) for x in relations]), np.zeros(len(relations))
    order = np.arange(len(relations))
    bar = threshold(1, CLEAR)  # A false alarm would make wrong rows that no model draws.
    if relations and tally.count(order, 1).counts.max() > threshold(asker.sigma(1), HINT):
        tally.count(tally.by_suspicion(order), 1.5)
        shown = tally.scores() > bar + 1
        is_unsure = (tally.scores()[~shown] > bar - 1).any()
        # The same rows may break yet others.
        if is_unsure or (shown.sum() > 1 and not shown.all()):
            tally.count(tally.by_suspicion(order[~shown]), 1.5)
        found = np.where(tally.scores() > bar, tally.estimates()[0], 0)
    return found


def ranges_of_gaps(unit: float, reach: float, signs: Sequence[int]) -> list[tuple[float, float]]:
    """In ascending order. They widen away from zero, as far as `reach`."""
    ends = [(unit, unit)]
    while (low := ends[-1][1] + unit) <= reach and len(ends) < _MOST_RANGES:
        ends.append((low, min(_WIDENING * low - unit, reach)))
    return sorted((low, high) if x > 0 else (-high, -low) for x in signs for low, high in ends)


def strays(
    relation: Arithmetic,
    ranges: Sequence[tuple[float, float]],
    emptied: Column | None,
    broken: float,
    rows: float,
    asker: PrivateAsker,
) -> tuple[Stray, ...]:
    """How far off the `broken` rows are. Uses at most one allowance."""
    question = Gaps(relation, tuple(low for low, _ in ranges[1:]), emptied)
    answer = asker.with_noise(broken / 20).histogram(question, 1)
    options = [Stray(low, high, 0) for low, high in ranges]
    options += [Stray(0, 0, 0, absolute=True)] if emptied else []
    counts = answer.counts[: len(options)]
    weights = np.where(stands_out(counts, answer.sigma, LIKELY), counts, 0.0)
    if (rest := broken - weights.sum()) > answer.threshold(HINT) or not weights.any():
        weights += _likeliest(options, counts - weights, rest)
    shares = (float(f"{x:.3g}") for x in weights / weights.sum() * broken / rows)
    return tuple(replace(x, share=share) for x, share in zip(options, shares, strict=True) if share)


def _likeliest(options: Sequence[Stray], counts: Array, rows: float) -> Array:
    """`rows` that no range shows alone, spread over a few neighbours, on one side or both."""
    middles = np.array([(x.low + x.high) / 2 for x in options])
    masks = [
        (sizes >= size) & (sizes <= size * _WIDENING ** (width + 0.5))
        for sizes in (middles, -middles, abs(middles))
        for size, width in itertools.product(np.unique(sizes[sizes >= 0]), range(3))
    ]
    spreads = np.array([mask / mask.sum() * rows for mask in masks])
    return spreads[np.argmax(spreads @ counts - (spreads**2).sum(axis=1) / 2)]
