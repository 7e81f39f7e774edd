"""A column in a few classes. The real table decides them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabveil.auditing.rows import Points
from tabveil.auditing.scales import MAX_BINS, Scale
from tabveil.runtime.arrays import Array

RARER, MISSING = "(rarer values)", "(missing)"
_BANDS = 5  # Quintiles, as in most published tables.
_COMMON, _COMMONEST = 0.01, 4  # Judgements, for time.
"""A label has a class of its own if it has this share of the rows, or is among so many."""


@dataclass(frozen=True, eq=False)
class Classes:
    """Of a scale's cells: bands of a number, some labels, and the rest."""

    column: str
    of_code: Array
    names: list[str]

    @classmethod
    def merging(cls, scale: Scale, runs: list[Array], labels: Array) -> "Classes":
        """One for each run of bins and for each label, and one for all other cells."""
        names = [scale.span(scale.lows[run[0]], scale.highs[run[-1]]) for run in runs]
        names += [scale.cell_names[cell] for cell in (*sorted(labels), -1)]
        of_code = np.full(scale.size, len(names) - 1, np.uint8)
        for place, cells in enumerate([*runs, *sorted(labels)]):
            of_code[cells] = place
        return cls(scale.name, of_code, names)

    @classmethod
    def of(cls, real: Points, j: int, bands: int, most: int) -> "Classes":
        """The bands have about equal weight. With the labels, there are about `most` classes."""
        scale, counts = real.scales[j], real.counts([j])
        bins = scale.lows.size
        runs = list(np.flatnonzero(counts[:bins])[:, None])
        if len(runs) > (2 * bands if scale.is_short else bands):
            middles = np.cumsum(counts[:bins]) - counts[:bins] / 2
            band = np.minimum(middles * bands // counts[:bins].sum(), bands - 1)
            runs = [np.flatnonzero(band == value) for value in np.unique(band)]
        labels = bins + np.argsort(-counts[bins:-1], kind="stable")[: most - len(runs)]
        return cls.merging(scale, runs, labels[counts[labels] > 0])

    @property
    def sums(self) -> Array:
        """(classes, codes): the matrix that adds a scale's counts up."""
        return np.eye(len(self.names))[:, self.of_code]

    def answers(self, rows: Points) -> Array:
        j = rows.names.index(self.column)
        return rows.by_row(j, self.of_code[rows.columns[j].codes])


def runs_of(weights: Array, most: int) -> list[Array]:
    """Neighbouring bins in about `most` runs of equal weight. A heavy bin stands alone."""
    bins = np.arange(weights.size)
    if bins.size <= most:
        return list(bins[:, None])
    band = (np.cumsum(weights) - weights) * most // max(weights.sum(), 1)
    heavy = weights * most >= weights.sum()
    return np.split(bins, np.flatnonzero((np.diff(band) > 0) | heavy[1:] | heavy[:-1]) + 1)


@dataclass(frozen=True, eq=False)
class Binned:
    """As an analyst would tabulate it. Each pair is the real table's, and then the release's."""

    name: str
    classes: list[str]
    answers: Array
    """Which classes are values. The others are missing cells, or words in a column of numbers."""
    codes: Sequence[Array]
    """Each row's class."""
    bands: Sequence[Sequence[float]] = ()
    """Of a number: the ends of its leading classes."""
    values: Sequence[tuple[Array, Array]] = ()
    """Of a number with over two values: those, with NaN for a label, and each row's place."""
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
        return " to ".join(
            dict.fromkeys(map(self.show, (self.bands[first][0], self.bands[last][1])))
        )

    def after_bands(self, ends: Array, values: Sequence[tuple[Array, Array]]) -> "Binned":
        """As a number, whose present classes follow its bands."""
        banded = replace(
            self, bands=ends.tolist(), values=values if np.unique(ends).size > 2 else ()
        )
        classes = [*(banded.span(k, k) for k in range(len(ends))), *self.classes]
        return replace(banded, classes=classes, answers=np.arange(len(classes)) < len(ends))


def binned_column(real: Points, release: Points, j: int) -> Binned:
    """Unlike the scale's cells, the outer bands are open, and missing cells always have a class."""
    scale, tables = real.scales[j], (real, release)
    tally = np.bincount(real.labels(j) + 1, minlength=len(scale.labels) + 1)[1:]
    ranked = np.argsort(-tally, kind="stable")
    ranked = ranked[~scale.blanks[ranked]]
    common = np.count_nonzero(tally[ranked] >= _COMMON * len(real))
    kept = np.sort(ranked[: max(common, _COMMONEST)])
    names = [*map(scale.label_name, kept.tolist()), RARER, MISSING]
    of_label = np.full(len(scale.labels) + 1, kept.size)
    of_label[kept] = np.arange(kept.size)
    # The values of a short scale may be codes, so each is a class.
    runs = runs_of(real.counts([j])[: scale.lows.size], MAX_BINS if scale.is_short else _BANDS)
    ends = np.array([(scale.lows[run[0]], scale.highs[run[-1]]) for run in runs]).reshape(-1, 2)

    def codes(rows: Points) -> Array:
        cells = rows.columns[j]
        labels = of_label[np.minimum(cells.labels, len(scale.labels))]
        labels[scale.is_missing(cells.labels)] = len(names) - 1
        bands = np.searchsorted(ends[:-1, 1], scale.ticks(cells.values))
        return rows.by_row(
            j, np.where(cells.labels < 0, bands, labels + len(runs)).astype(np.uint8)
        )

    answers = np.arange(len(names)) < len(names) - 1
    found = Binned(scale.name, names, answers, [*map(codes, tables)], show=scale.show)
    values = [(x.columns[j].values, x.index[j]) for x in tables]
    return found.after_bands(scale.notation.values(ends), values) if scale.notation else found


def binned_numbers(name: str, values: Sequence[Array], show: Callable[[float], str]) -> Binned:
    """Of counts or gaps, with NaN for one that is not known."""
    distinct, weights = np.unique(values[0][~np.isnan(values[0])], return_counts=True)
    ends = np.array([distinct[run[[0, -1]]] for run in runs_of(weights, _BANDS)] or [np.zeros(2)])
    codes = [np.where(np.isnan(x), len(ends), np.searchsorted(ends[:-1, 1], x)) for x in values]
    found = Binned(name, [MISSING], np.zeros(1), [x.astype(np.uint8) for x in codes], show=show)
    return found.after_bands(ends, [(x, np.arange(x.size)) for x in values])
