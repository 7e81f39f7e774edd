"""A column of the real table and of a release, in the few classes that an analyst would tabulate.

Each pair of arrays is the real table's, and then the release's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabveil.auditing.rows import Points
from tabveil.auditing.scales import MAX_BINS, runs_of
from tabveil.runtime.arrays import Array

RARER, MISSING = "(rarer values)", "(missing)"
_BANDS = 5  # Quintiles, as in most published tables.
_COMMON, _COMMONEST = 0.01, 4  # Judgements, for time.
"""A label has a class of its own if it has this share of the rows, or is among so many."""


@dataclass(frozen=True, eq=False)
class Binned:
    name: str
    classes: list[str]
    answers: Array
    """Which classes are values. The others are missing cells, or words in a column of numbers."""
    codes: Sequence[Array]
    """Each row's class."""
    bands: Sequence[tuple[float, float]] = ()
    """Of a number: the ends of its leading classes."""
    values: Sequence[tuple[Array, Array]] = ()
    """Of a number with a mean of its own, which one with two values has not: a list of values, with
    NaN for a label, and each row's place in it."""
    show: Callable[[float], str] = str
    rows: Sequence[Array] = ()
    """Across a link: the row of `codes` and `values` for each observation."""

    @cached_property
    def distinct(self) -> int:
        """How many of its classes of values the real table has."""
        counts = np.bincount(self.codes[0], minlength=self.answers.size)
        return int(np.count_nonzero(counts[self.answers]))

    def at(self, side: int, observations: Array) -> Array:
        return self.rows[side].take(observations) if self.rows else observations

    def span(self, first: int, last: int) -> str:
        """The name of a run of bands."""
        return _span(self.bands[first][0], self.bands[last][1], self.show)


def of_column(real: Points, release: Points, j: int) -> Binned:
    """Unlike the scale's cells, the outer bands are open, and missing cells always have a class."""
    scale, tables, cells = real.scales[j], (real, release), (real.columns[j], release.columns[j])
    tally = np.bincount(real.labels(j) + 1, minlength=len(scale.labels) + 1)[1:]
    ranked = np.argsort(-tally, kind="stable")
    ranked = ranked[~scale.blanks[ranked]]
    common = np.count_nonzero(tally[ranked] >= _COMMON * len(real))
    kept = np.sort(ranked[: max(common, _COMMONEST)])
    names = [*map(scale.label_name, kept.tolist()), RARER, MISSING]
    of_label = np.full(len(scale.labels) + 1, kept.size, np.uint8)
    of_label[kept] = np.arange(kept.size)
    codes = [of_label[np.minimum(x.labels, len(scale.labels))] for x in cells]
    for own, x in zip(codes, cells, strict=True):
        own[scale.is_missing(x.labels)] = len(names) - 1
    if scale.notation is None:
        codes = [x.spread(j, own) for x, own in zip(tables, codes, strict=True)]
        return Binned(scale.name, names, np.arange(len(names)) < len(names) - 1, codes)
    runs = _runs(real.counts([j])[: scale.lows.size], scale.is_short)
    ends = np.array([(scale.lows[run[0]], scale.highs[run[-1]]) for run in runs])
    for own, x in zip(codes, cells, strict=True):
        bands = np.searchsorted(ends[:-1, 1], scale.ticks(x.values))
        own[:] = np.where(x.labels < 0, bands, own + len(runs))
    codes = [x.spread(j, own) for x, own in zip(tables, codes, strict=True)]
    values = [(x.columns[j].values, x.index[j]) for x in tables]
    return _number(scale.name, scale.notation.values(ends), names, codes, values, scale.show)


def of_numbers(name: str, values: Sequence[Array], show: Callable[[float], str]) -> Binned:
    """Of counts or gaps, with NaN for one that is not known."""
    distinct, weights = np.unique(values[0][~np.isnan(values[0])], return_counts=True)
    runs = _runs(weights, distinct.size <= _BANDS) if distinct.size else []
    ends = np.array([distinct[run[[0, -1]]] for run in runs] or [np.zeros(2)])
    codes = [
        np.where(np.isnan(x), len(ends), np.searchsorted(ends[:-1, 1], x)).astype(np.uint8)
        for x in values
    ]
    return _number(name, ends, [MISSING], codes, [(x, np.arange(x.size)) for x in values], show)


def _runs(weights: Array, is_short: bool) -> list[Array]:
    """The values of a short scale may be codes, so each is a class."""
    return runs_of(weights, MAX_BINS if is_short else _BANDS)


def _number(
    name: str,
    ends: Array,
    labels: list[str],
    codes: Sequence[Array],
    values: Sequence[tuple[Array, Array]],
    show: Callable[[float], str],
) -> Binned:
    bands = [(low, high) for low, high in ends.tolist()]
    classes = [*(_span(low, high, show) for low, high in bands), *labels]
    answers = np.arange(len(classes)) < len(bands)
    return Binned(
        name, classes, answers, codes, bands, values if np.unique(ends).size > 2 else (), show
    )


def _span(low: float, high: float, show: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys([show(low), show(high)]))
