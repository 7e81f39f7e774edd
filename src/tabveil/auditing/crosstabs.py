"""Every rate and mean of some variables, in every group of some others, by one matrix product.

A table becomes features: 0 or 1 for each class of each variable, and a number's standard score and
its square. Their cross products hold all the two-way tables. Groups and outcomes are sums of them.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tabveil.auditing.variables import Binned
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint

LARGE = 0.02  # A judgement. The least share of the real rows that a large group has.
_CHUNK = 2**20  # Features times rows at a time, for memory.
_FAR = 1e9  # Standard scores are cut off here, so that sums of squares fit in 32 bits.


class ClassSet(NamedTuple):
    name: str
    classes: list[int]
    is_plain: bool
    """Whether it is one class of values, which makes the clearest example."""


class RateOrMean(NamedTuple):
    variable: Binned
    value: int | None
    """The class whose rate it is, or None for the mean."""
    centre: float = 0.0
    spread: float = 1.0
    """They turn a mean of standard scores back into the variable's own units."""


class GroupMoments(NamedTuple):
    """Each is (groups, outcomes)."""

    rows: Array
    mean: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class _Features:
    variables: Sequence[Binned]
    starts: list[int]
    """Each variable's first feature, and last the number of them all."""
    standards: list[tuple[float, float]]

    @classmethod
    def of(cls, variables: Sequence[Binned]) -> "_Features":
        widths = [len(x.classes) + (2 if x.values else 0) for x in variables]
        return cls(variables, [0, *itertools.accumulate(widths)], [*map(_standard, variables)])

    def matrix(self, side: int, observations: Array) -> Array:
        """(features, observations)"""
        features = np.empty((self.starts[-1], observations.size), np.float32)
        for x, start, standard in zip(self.variables, self.starts, self.standards, strict=False):
            rows, end = x.at(side, observations), start + len(x.classes)
            features[start:end] = x.codes[side][rows] == np.arange(end - start, dtype="u1")[:, None]
            if x.values:
                values = x.values[side][0].take(x.values[side][1][rows])
                scores = np.clip((values - standard[0]) / standard[1], -_FAR, _FAR)
                features[end] = np.where(np.isnan(scores), 0, scores)
                features[end + 1] = features[end] ** 2
        return features

    def adding(self, sums: Sequence[Sequence[int]]) -> sparse.csr_array:
        """(sums, features): each row adds up the listed features."""
        listed = np.fromiter(itertools.chain.from_iterable(sums), int)
        ends = np.cumsum([0, *map(len, sums)])
        return sparse.csr_array((np.ones(listed.size), listed, ends), (len(sums), self.starts[-1]))


class Crosstabs:
    """The outcomes of the variables `of`, in the groups of the variables `by`.

    A label's rate, like a mean, is among the rows that have a value. That of missing cells is among
    all rows. The first group is everyone.
    """

    def __init__(self, by: Sequence[Binned], of: Sequence[Binned]) -> None:
        self._by = _Features.of(by)
        self._of = self._by if of is by else _Features.of(of)
        self.groups = [ClassSet("", list(range(len(by[0].classes))), False)]
        self.rivals: list[tuple[Binned, Array]] = []
        """For each variable of `by`, the (2, pairs) groups that are set against each other."""
        members = [self.groups[0].classes]
        for variable, start in zip(by, self._by.starts, strict=False):
            places: dict[tuple[int, ...], int] = {}
            pairs = list(_rivals(variable))
            for group in itertools.chain.from_iterable(pairs):
                if (key := tuple(group.classes)) not in places:
                    places[key] = len(self.groups)
                    self.groups.append(group)
                    members.append([start + k for k in key])
            found = {tuple(sorted(places[tuple(x.classes)] for x in pair)) for pair in pairs}
            self.rivals.append((variable, np.array(sorted(found), int).reshape(-1, 2).T))
        self._members = self._by.adding(members)
        outcomes = list(_outcomes(self._of))
        self.outcomes = [outcome for outcome, _ in outcomes]
        self._sums = [self._of.adding([sums[i] for _, sums in outcomes]) for i in range(3)]

    def moments(self, side: int, observations: Array) -> GroupMoments:
        products = np.zeros((self._by.starts[-1], self._of.starts[-1]))
        step = max(_CHUNK // max(products.shape), 1024)
        for start in range(0, observations.size, step):
            checkpoint()
            chunk = observations[start : start + step]
            left = self._by.matrix(side, chunk)
            products += left @ (left if self._of is self._by else self._of.matrix(side, chunk)).T
        of_groups = (self._members @ products).T
        rows, total, squares = ((x @ of_groups).T for x in self._sums)
        mean = total / np.maximum(rows, 1)
        return GroupMoments(rows, mean, np.maximum(squares / np.maximum(rows, 1) - mean**2, 0))


def _standard(variable: Binned) -> tuple[float, float]:
    values = np.take(*variable.values[0]) if variable.values else np.zeros(0)
    known = values[~np.isnan(values)]
    return (float(known.mean()), float(known.std()) or 1.0) if known.size else (0.0, 1.0)


def _rivals(x: Binned) -> Iterator[tuple[ClassSet, ClassSet]]:
    """Large classes in pairs; each against all the other values; low bands against high ones."""
    codes = x.codes[0][x.rows[0]] if x.rows else x.codes[0]
    counts = np.bincount(codes, minlength=len(x.classes))
    answers = np.flatnonzero(x.answers & (counts > 0)).tolist()
    large = np.flatnonzero(counts >= LARGE * codes.size).tolist()
    singles = [ClassSet(x.classes[k], [k], k in answers) for k in large]
    yield from itertools.combinations(singles, 2)
    bands = [k for k in answers if k < len(x.bands)]
    for cut in range(1, len(bands)):
        low, high = bands[:cut], bands[cut:]
        yield (
            ClassSet(x.span(low[0], low[-1]), low, False),
            ClassSet(x.span(high[0], high[-1]), high, False),
        )
    for single in singles:
        if others := [k for k in answers if k not in single.classes]:
            name = f"(not {single.name})" if single.is_plain else "(any value)"
            yield single, ClassSet(name if len(others) > 1 else x.classes[others[0]], others, False)


def _outcomes(features: _Features) -> Iterator[tuple[RateOrMean, list[list[int]]]]:
    """Each with the features that add up to its rows, to its total, and to its squares."""
    for x, start, standard in zip(
        features.variables, features.starts, features.standards, strict=False
    ):
        end = start + len(x.classes)
        answers = (start + np.flatnonzero(x.answers)).tolist()
        real, release = (np.bincount(codes, minlength=len(x.classes)) for codes in x.codes)
        held = real + release > 0
        if np.count_nonzero(held & x.answers) <= 2:  # The commoner value's rate says nothing more.
            held[np.argmax(real * x.answers)] = False
        for k in np.flatnonzero(held).tolist():
            among = answers if x.answers[k] else list(range(start, end))
            yield RateOrMean(x, k), [among, [start + k], [start + k]]
        if x.values:
            yield RateOrMean(x, None, *standard), [answers, [end], [end + 1]]
