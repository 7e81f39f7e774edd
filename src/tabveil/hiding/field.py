"""A column as a mechanism knows it: the values that it held, and what a change costs.

A *cell* is an index into those values, so whatever is released is a value that the column had.
A *level* is a run of cells that the models treat as one: a value, a range, or all rare labels.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import ndtri

from tabveil.columns.encode.codes import match
from tabveil.columns.encode.column import Holds, Kind, Notation
from tabveil.io.read.cells import Cells, positions
from tabveil.io.read.numbers import BLANKS, MISSING_WORDS
from tabveil.runtime.arrays import Array

MOST_LEVELS = 640  # A judgement, for memory: a column's costs are a square of its levels.
MOST_GROUPS, _QUINTILES = 32, 5  # Judgements.
"""A number with more values than this is a quantity, and is grouped by its quantiles."""
_ROWS_PER_VALUE, _QUANTILES, _WIDEST = 20, 48, 0.35  # Judgements.
"""Rows that earn each number its own level. Otherwise a range holds about a 48th of the rows, and
spans at most 0.35 standard deviations."""
_FEW_RANGES = 24  # Quantiles of a number that a network chooses among. A judgement.
_MOST_PARTS, _ROWS_PER_PAIR = 16, 8  # Of `RealColumn.binned`. Judgements.
_FORMS = 32  # Lengths of a number, and parts of the alphabet, that are told apart. A judgement.

Rows = dict[str, Array]
"""Each column's cells. A number that is worked out may lie between two cells: it then has the
nearest, and its value is under the column's `exact` key."""


@dataclass(frozen=True)
class Reading:
    """How a column's texts are read."""

    kind: Kind = "category"
    notation: Notation | None = None
    missing: tuple[str, ...] = ()
    holds: Holds = "text"

    def numbers(self, cells: Cells) -> Array:
        """A value for each of `cells.texts`; NaN for a label."""
        if self.notation is None:
            return np.full(len(cells.texts), np.nan)
        labelled = match(cells, self.missing, "value") >= 0
        return np.where(labelled, np.nan, self.notation.read(cells))

    def is_missing(self, text: str) -> bool:
        among_numbers = self.notation and text.strip().lower() in MISSING_WORDS
        return bool(among_numbers) or text in ("", *self.missing)


@dataclass(frozen=True, eq=False)
class RealColumn:
    name: str
    reading: Reading
    texts: tuple[str, ...]
    """Each cell's spelling: the numbers in ascending order, then the labels."""
    counts: Array
    values: Array
    """Of the leading cells, which are numbers."""
    starts: Array
    """Each level's first cell."""
    numeric: bool
    """Whether a change costs its squared length. If not, any change costs 1."""
    costs: Array | None = None
    """(levels, levels): the user's own cost of each change."""

    @property
    def size(self) -> int:
        return len(self.starts)

    @cached_property
    def levels(self) -> Array:
        """Each cell's level."""
        return np.searchsorted(self.starts, np.arange(len(self.texts)), side="right") - 1

    @cached_property
    def ordered(self) -> int:
        """How many of the leading levels are numbers that stand in order."""
        return int((self.starts < len(self.values)).sum()) if self.numeric else 0

    @property
    def pooled(self) -> bool:
        return self.size < len(self.texts)

    @property
    def continuous(self) -> bool:
        return self.pooled and self.ordered == self.size and self.costs is None

    @property
    def is_quantity(self) -> bool:
        return self.numeric and len(self.values) > MOST_GROUPS

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The mean and the standard deviation of the numbers."""
        if not self.numeric:
            return 0.0, 1.0
        weights = self.counts[: len(self.values)]
        mean = np.average(self.values, weights=weights)
        spread = np.sqrt(np.average((self.values - mean) ** 2, weights=weights))
        return float(mean), float(spread) or 1.0

    @cached_property
    def numbers(self) -> Array:
        """Each cell's value; NaN for a label."""
        return np.append(self.values, np.full(len(self.texts) - len(self.values), np.nan))

    @property
    def exact(self) -> str:
        return f"\0exact {self.name}"

    def numbers_in(self, rows: Rows) -> Array:
        return rows[self.exact] if self.exact in rows else self.numbers[rows[self.name]]

    @property
    def form_key(self) -> str:
        """A kept number is published in its row's own spelling, whose form is under this key."""
        return f"\0form {self.name}"

    @cached_property
    def _forms(self) -> Array:
        texts, count = pl.Series(self.texts, dtype=pl.String), len(self.values)
        ranks = texts[count:].rank("ordinal").to_numpy().astype(int) - 1
        return np.append(number_forms(texts[:count]), ranks * _FORMS // max(len(ranks), 1))

    def forms_in(self, rows: Rows) -> Array:
        """A class for how each cell is written, which may show where it came from: a number's
        `number_forms`, and a label's part of the alphabet, which follows a code's first letters."""
        return rows[self.form_key] if self.form_key in rows else self._forms[rows[self.name]]

    @cached_property
    def blank(self) -> int:
        """The commonest cell that stands for a missing one, such as "NA"; or -1."""
        labels = list(enumerate(self.texts))[len(self.values) :]
        sure = (cell for cell, text in labels if self.reading.is_missing(text))
        likely = (cell for cell, text in labels if text.strip().lower() in map(str.lower, BLANKS))
        return next(sure, next(likely, -1))

    def blanked(self, cells: Array) -> Array:
        """Missing cells in their place, if the column has any. A number's words stay."""
        stays = cells >= len(self.values) if len(self.values) else False
        return np.where(stays | (self.blank < 0), cells, self.blank)

    @cached_property
    def standard(self) -> Array:
        """Each cell in standard deviations from the mean; NaN unless it counts as a number."""
        return (self.numbers - self.scale[0]) / (self.scale[1] if self.numeric else np.nan)

    @cached_property
    def ranks(self) -> Array:
        """The share of the numbers that lie below each one, counting half of its own rows."""
        counts = self.counts[: len(self.values)]
        return (np.cumsum(counts) - counts / 2) / counts.sum()

    @cached_property
    def scores(self) -> Array:
        """Each cell's rank as a standard normal value; 0 for a label."""
        result = np.zeros(len(self.texts), np.float32)
        result[: len(self.values)] = ndtri(self.ranks)
        return result

    @cached_property
    def middles(self) -> Array:
        """Each level's median cell."""
        return self._within(np.arange(self.size), np.full(self.size, 0.5))

    @cached_property
    def ranged(self) -> "RealColumn":
        """The same cells, with many numbers put in fewer, wider ranges."""
        return self._in_ranges(_FEW_RANGES) if self.ordered > _FEW_RANGES else self

    @cached_property
    def binned(self) -> "RealColumn":
        """The same cells, with a quantity in its `quantiles`, and the wide ones of those split."""
        return self._in_ranges(self._parts) if self.is_quantity else self

    def _in_ranges(self, parts: int) -> "RealColumn":
        if self.costs is not None:
            return self
        starts = _cut(self.values, self.counts[: len(self.values)], parts)
        labels = self.starts[self.starts >= len(self.values)]
        return replace(self, starts=np.append(starts[: MOST_LEVELS - len(labels)], labels))

    def split_at(self, jumps: Array) -> "RealColumn":
        """With a new level after each cell whose next costs as much as a range's whole width.

        `jumps` has that cost for every cell but the last.
        """
        cuts = 1 + np.flatnonzero(jumps[: max(len(self.values) - 1, 0)] > _WIDEST**2)
        starts = np.union1d(self.starts, cuts)
        return replace(self, starts=starts) if self.size < len(starts) <= MOST_LEVELS else self

    @property
    def _parts(self) -> int:
        """So many quantiles that two unrelated columns put some rows in each pair of them."""
        return int(np.clip(np.sqrt(self.counts.sum() / _ROWS_PER_PAIR), 2, _MOST_PARTS))

    @cached_property
    def quantiles(self) -> Array:
        """Each level's class. Numbers share one if they lie in one quantile range."""
        return self.level_classes(self._parts, self.size)

    def level_classes(self, ranges: int, labels: int) -> Array:
        """Each level's class among at most so many ranges of numbers, and so many labels."""
        counts = np.bincount(self.levels, self.counts)[: self.ordered]
        numbers = (np.cumsum(counts) - counts) * ranges // max(counts.sum(), 1)
        others = ranges + np.minimum(np.arange(self.size - self.ordered), labels - 1)
        return np.unique(np.append(numbers, others), return_inverse=True)[1]

    @cached_property
    def shares(self) -> Array:
        """Each level's share of the rows."""
        return np.bincount(self.levels, self.counts) / self.counts.sum()

    @cached_property
    def groups(self) -> Array:
        """Each cell's group, when this column is the secret."""
        return self.coarse(_QUINTILES if self.is_quantity else MOST_GROUPS)

    def coarse(self, most: int) -> Array:
        """Each cell's class among at most `most` ranges of numbers and `most` labels."""
        count = len(self.values)
        numbers = np.arange(count) if count <= most else (self.ranks * most).astype(int)
        labels = count + most + np.minimum(np.arange(len(self.texts) - count), most - 1)
        return np.unique(np.concatenate([numbers, labels]), return_inverse=True)[1]

    def cost(self, before: Array, after: Array) -> Array:
        """A change between a number and a label, such as a missing cell, costs 1."""
        if self.costs is not None:
            return self.costs[self.levels[before], self.levels[after]]
        squared = (self.standard[before] - self.standard[after]) ** 2
        return np.where(np.isnan(squared), before != after, squared)

    def cost_in(self, before: Rows, after: Rows) -> Array:
        """`cost`, by the exact values where the rows have them."""
        cost = self.cost(before[self.name], after[self.name])
        if self.exact not in after or self.costs is not None or not self.numeric:
            return cost
        squared = ((self.numbers_in(after) - self.numbers_in(before)) / self.scale[1]) ** 2
        return np.where(np.isnan(squared), cost, squared)

    def level_costs(self) -> Array:
        return self.cost(self.middles[:, None], self.middles)

    def move_costs(self) -> Array:
        """(levels, levels): the mean cost of going from a level to a cell drawn in another."""
        costs, count = self.level_costs().astype(float), self.ordered
        if self.costs is None and count:
            levels, counts = self.levels[: len(self.values)], self.counts[: len(self.values)]
            sums = (np.bincount(levels, counts * self.standard[: len(levels)] ** k) for k in (1, 2))
            means, squares = (total / np.bincount(levels, counts) for total in sums)
            costs[:count, :count] = squares[:, None] + squares - 2 * np.outer(means, means)
        return costs.clip(0)

    def redrawn(
        self, cells: Array, levels: Array, rng: np.random.Generator, rare: bool = False
    ) -> Array:
        """Cells in the new `levels`. A number is drawn anew even if its range stays, or its digits
        would show that it had not moved. With `rare`, so is a label that shares its level."""
        stays = (levels == self.levels[cells]) & (levels >= self.ordered) & (not rare)
        return np.where(stays, cells, self.members(levels, rng))

    def moved(self, cells: Array, levels: Array, rng: np.random.Generator) -> Array:
        """Cells in the new `levels`. One that is in its level already stays."""
        return np.where(levels == self.levels[cells], cells, self.members(levels, rng))

    def members(self, levels: Array, rng: np.random.Generator) -> Array:
        """A cell of each level, drawn by how common it is and by nothing else."""
        return self._within(levels, rng.random(len(levels))) if self.pooled else levels

    def _within(self, levels: Array, shares: Array) -> Array:
        edges = self._rows_before[np.append(self.starts, len(self.texts))]
        rows = edges[levels] + (shares * np.diff(edges)[levels]).astype(int)
        return np.searchsorted(self._rows_before, rows, side="right") - 1

    @cached_property
    def _rows_before(self) -> Array:
        return np.append(0, np.cumsum(self.counts))

    def nearest(self, standard: Array) -> Array:
        """`closest`, to numbers that are in standard deviations."""
        return self.closest(self.scale[0] + standard * self.scale[1])

    def closest(self, numbers: Array) -> Array:
        return np.searchsorted((self.values[1:] + self.values[:-1]) / 2, numbers)

    def find(self, cells: Cells) -> Array:
        """Each row's cell, or -1 if the column never held its value."""
        count = len(self.values)
        found = positions(cells.texts, pl.Series(self.texts[count:], dtype=pl.String))
        found = np.where(found < 0, -1, found + count)
        if count:
            numbers = self.reading.numbers(cells)
            at = np.minimum(np.searchsorted(self.values, numbers), count - 1)
            found = np.where(self.values[at] == numbers, at, found)
        return found[cells.index]


def number_forms(texts: pl.Series) -> Array:
    """A code under 255 for each text's length, and for how many zeros it ends in."""
    length, bare = (x.str.len_chars().to_numpy() for x in (texts, texts.str.strip_chars_end("0")))
    return (length % _FORMS * 7 + np.minimum(length - bare, 6)).astype(int)


def ranges(values: Array, counts: Array) -> Array:
    """The first cell of each level. A common value has a level to itself."""
    rows = counts.sum()
    if len(values) <= min(max(32, rows / _ROWS_PER_VALUE), MOST_LEVELS - 32):
        return np.arange(len(values))
    return _cut(values, counts, np.clip(rows // 50, 8, _QUANTILES))


def _cut(values: Array, counts: Array, parts: int) -> Array:
    rows = counts.sum()
    spread = np.sqrt(np.cov(values - values[0], fweights=counts))
    heavy = counts * parts >= rows
    quantile = (np.cumsum(counts) - counts) * parts // rows
    width = np.floor((values - values[0]) / (_WIDEST * spread))
    new = (np.diff(quantile) > 0) | (np.diff(width) > 0) | heavy[1:] | heavy[:-1]
    return np.flatnonzero(np.append(True, new))[: MOST_LEVELS - 32]
