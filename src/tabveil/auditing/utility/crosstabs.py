"""Every rate and mean of some variables, in every group of some others, in one pass over the rows.

A table becomes features: 0 or 1 for each class of each variable, and a number's standard score and
its square. Their sums in each class hold all two-way tables. Groups and outcomes are sums of those.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tabveil.auditing.classes import Binned
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.events import checkpoint

LARGE = 0.02  # A judgement. The least share of the real rows that a large group has.
_CHUNK = 2**17  # Variables times rows at a time, for the cache.
_FAR = 1e9  # Standard scores are cut off here, so that their squares are finite.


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
    """Each variable's first class, and last the number of them all."""
    numbers: dict[int, tuple[float, float]]
    """The mean and spread of each variable with values. Its two features follow all classes."""

    @classmethod
    def of(cls, variables: Sequence[Binned], numbers: bool) -> "_Features":
        starts = [0, *itertools.accumulate(len(x.classes) for x in variables)]
        return cls(
            variables,
            starts,
            {j: _standard(x) for j, x in enumerate(variables) if numbers and x.values},
        )

    @property
    def size(self) -> int:
        return self.starts[-1] + 2 * len(self.numbers)

    def classes(self, side: int, observations: Array) -> Array:
        """(variables, observations): the features that are 1."""
        codes = [x.codes[side].take(x.at(side, observations)) for x in self.variables]
        return np.array(codes) + np.array(self.starts[:-1], np.uint32)[:, None]

    def scores(self, side: int, observations: Array) -> Array:
        """(observations, 2 * numbers)"""
        scores = np.empty((observations.size, 2 * len(self.numbers)))
        for place, (j, (mean, spread)) in enumerate(self.numbers.items()):
            values, index = (x := self.variables[j]).values[side]
            scores[:, 2 * place] = (
                values.take(index.take(x.at(side, observations))) - mean
            ) / spread
        scores[:, ::2] = np.clip(np.where(np.isnan(scores[:, ::2]), 0, scores[:, ::2]), -_FAR, _FAR)
        scores[:, 1::2] = scores[:, ::2] ** 2
        return scores

    def adding(self, sums: Sequence[Sequence[int]]) -> sparse.csr_array:
        """(sums, features): each row adds up the listed features."""
        listed = np.fromiter(itertools.chain.from_iterable(sums), int)
        ends = np.cumsum([0, *map(len, sums)])
        return sparse.csr_array((np.ones(listed.size), listed, ends), (len(sums), self.size))


class Crosstabs:
    """The outcomes of the variables `of`, in the groups of the variables `by`.

    A label's rate, like a mean, is among the rows that have a value. That of missing cells is among
    all rows. The first group is everyone.
    """

    def __init__(self, by: Sequence[Binned], of: Sequence[Binned], sizes: Sequence[int]) -> None:
        """`sizes` are the numbers of real and of released observations."""
        self._by, self._of = _Features.of(by, False), _Features.of(of, True)
        self.groups = [ClassSet("", list(range(len(by[0].classes))), False)]
        self.pairs: list[tuple[Binned, Array]] = []
        """For each variable of `by`, the (2, pairs) groups that are set against each other."""
        members = [self.groups[0].classes]
        for variable, start in zip(by, self._by.starts, strict=False):
            places: dict[tuple[int, ...], int] = {}
            pairs = list(_opposed(variable))
            for group in itertools.chain.from_iterable(pairs):
                if (key := tuple(group.classes)) not in places:
                    places[key] = len(self.groups)
                    self.groups.append(group)
                    members.append([start + k for k in key])
            found = {tuple(sorted(places[tuple(x.classes)] for x in pair)) for pair in pairs}
            self.pairs.append((variable, np.array(sorted(found), int).reshape(-1, 2).T))
        self._members = self._by.adding(members)
        outcomes = list(_outcomes(self._of))
        self.outcomes = [outcome for outcome, _ in outcomes]
        self._sums = [self._of.adding([sums[i] for _, sums in outcomes]) for i in range(3)]
        self.whole = real, release = [self.moments(i, np.arange(x)) for i, x in enumerate(sizes)]
        is_rate = np.array([x.value is not None for x in self.outcomes], bool)
        self.spreads = np.sqrt(np.maximum(real.variance[0], release.variance[0] * is_rate))
        """Each outcome's standard deviation. What no real row has may be common in the release."""

    def moments(self, side: int, observations: Array) -> GroupMoments:
        products = np.zeros((self._by.size, self._of.size))
        step = max(_CHUNK // len(self._of.variables), 1024)
        for start in range(0, observations.size, step):
            checkpoint()
            chunk = side, observations[start : start + step]
            classes = np.ascontiguousarray(self._of.classes(*chunk).T)
            _add_up(self._by.classes(*chunk), classes, self._of.scores(*chunk), products)
        of_groups = (self._members @ products).T
        rows, total, squares = ((x @ of_groups).T for x in self._sums)
        mean = total / np.maximum(rows, 1)
        return GroupMoments(rows, mean, np.maximum(squares / np.maximum(rows, 1) - mean**2, 0))


@kernel
def _add_up(groups: Array, classes: Array, scores: Array, products: Array) -> None:
    """Each observation's features go to the row of its class, in each variable of `groups`."""
    first = np.uint64(products.shape[1] - scores.shape[1])
    for j in range(len(groups)):
        for i in range(groups.shape[1]):
            row = groups[j, i]
            for k in range(classes.shape[1]):
                products[row, classes[i, k]] += 1
            for k in range(scores.shape[1]):
                products[row, first + np.uint64(k)] += scores[i, k]


def _standard(variable: Binned) -> tuple[float, float]:
    values = np.take(*variable.values[0]) if variable.values else np.zeros(0)
    known = values[~np.isnan(values)]
    return (float(known.mean()), float(known.std()) or 1.0) if known.size else (0.0, 1.0)


def _opposed(x: Binned) -> Iterator[tuple[ClassSet, ClassSet]]:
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
    scores = dict(zip(features.numbers, itertools.count(features.starts[-1], 2), strict=False))
    for j, (x, start) in enumerate(zip(features.variables, features.starts, strict=False)):
        end = start + len(x.classes)
        answers = (start + np.flatnonzero(x.answers)).tolist()
        real, release = (np.bincount(codes, minlength=len(x.classes)) for codes in x.codes)
        held = real + release > 0
        if np.count_nonzero(held & x.answers) <= 2:  # The commoner value's rate says nothing more.
            held[np.argmax(real * x.answers)] = False
        for k in np.flatnonzero(held).tolist():
            among = answers if x.answers[k] else list(range(start, end))
            yield RateOrMean(x, k), [among, [start + k], [start + k]]
        if j in scores:
            yield RateOrMean(x, None, *features.numbers[j]), [answers, [scores[j]], [scores[j] + 1]]
