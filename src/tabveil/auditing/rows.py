"""A table as the audit computes on it. Real rows, holdout and releases share the same scales."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from tabveil.auditing.scales import Scale
from tabveil.io.read.cells import Table
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel

_FAR = 1000.0  # A judgement.
"""Standard deviations at which a value is cut off, so that labels can lie beyond all values."""
_LABEL_POINTS = 4_000_000  # Twice as many stay under 2**24, where 32-bit floats stop counting.
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so that a product with it loses nothing.


@dataclass(frozen=True, eq=False)
class Readings:
    """What the distinct cells of one column read as. Each array has an entry for each of them."""

    scale: Scale
    values: Array
    """NaN for a label."""
    labels: Array
    """-1 for a value."""

    @cached_property
    def codes(self) -> Array:
        return self.scale.codes(self.values, self.labels)

    @cached_property
    def points(self) -> Array:
        """Values in standard deviations. A label is further than 1 from anything but itself."""
        scores = np.clip((self.values - self.scale.centre) / self.scale.spread, -_FAR, _FAR)
        beyond = 2 * (_FAR + self.labels % _LABEL_POINTS)
        return np.where(self.labels < 0, scores, beyond).astype(np.float32)

    @property
    def hashes(self) -> Array:
        """Cells that are equal at the real column's precision share one, however they are spelt."""
        bits = self.scale.ticks(self.values).view(np.int64)
        return pl.Series(np.where(self.labels < 0, bits, ~self.labels)).hash().to_numpy()


@dataclass(frozen=True, eq=False)
class Points:
    """Row i has the cell `index[j][i]` of `columns[j]`, so a sample takes a byte or two a cell."""

    columns: Sequence[Readings]
    index: Sequence[Array]
    owners: Array
    """A number from 0 up for each row's person."""

    @classmethod
    def of(cls, table: Table, scales: Sequence[Scale], owners: Array | None = None) -> "Points":
        """Of those `scales` that the table has. With no `owners`, each row is a person."""
        cells = {scale: table.cells[scale.name] for scale in scales if scale.name in table.cells}
        owners = np.arange(table.rows, dtype=np.int32) if owners is None else owners
        columns = [Readings(scale, *scale.read(x)) for scale, x in cells.items()]
        return cls(columns, [x.index for x in cells.values()], owners)

    def __len__(self) -> int:
        return self.owners.size

    @cached_property
    def scales(self) -> tuple[Scale, ...]:
        return tuple(column.scale for column in self.columns)

    @property
    def names(self) -> list[str]:
        return [scale.name for scale in self.scales]

    @cached_property
    def persons(self) -> int:
        return int(np.count_nonzero(np.bincount(self.owners)))

    @property
    def repeats(self) -> bool:
        """Whether some person has several rows."""
        return self.persons < len(self)

    def by_row(self, j: int, of_cell: Array) -> Array:
        """For each row, what `of_cell` has for its cell in column `j`."""
        return of_cell.take(self.index[j])

    def values(self, j: int) -> Array:
        return self.by_row(j, self.columns[j].values)

    def labels(self, j: int) -> Array:
        return self.by_row(j, self.columns[j].labels)

    def ticks(self, j: int) -> Array:
        """Values at the real column's precision, and NaN for a label."""
        return self.by_row(j, self.scales[j].ticks(self.columns[j].values))

    def point(self, j: int) -> Array:
        return self.by_row(j, self.columns[j].points)

    def stacked(self, of_cells: Mapping[int, Array], dtype: type) -> Array:
        """(columns, rows): `by_row` of each."""
        result: Array = np.empty((len(of_cells), len(self)), dtype)
        for row, (j, of_cell) in zip(result, of_cells.items(), strict=True):
            row[:] = self.by_row(j, of_cell)
        return result

    @cached_property
    def codes(self) -> Array:
        return self.stacked({j: x.codes for j, x in enumerate(self.columns)}, np.uint8)

    @property
    def points(self) -> Array:
        return self.stacked({j: x.points for j, x in enumerate(self.columns)}, np.float32)

    @cached_property
    def keys(self) -> Array:
        """A number for each row. Rows that are equal, however they are spelled, share it."""
        keys = np.zeros(len(self), np.uint64)
        for j, column in enumerate(self.columns):
            keys *= _MIXER
            keys += self.by_row(j, column.hashes)
        return keys

    def take(self, rows: Array) -> "Points":
        return Points(self.columns, [x.take(rows) for x in self.index], self.owners[rows])

    def select(self, names: Collection[str]) -> "Points":
        keep = [j for j, scale in enumerate(self.scales) if scale.name in names]
        if len(keep) == len(self.scales):
            return self
        return Points([self.columns[j] for j in keep], [self.index[j] for j in keep], self.owners)

    def without(self, name: str) -> "Points":
        return self.select(set(self.names) - {name})

    def at_most(self, count: int, rng: np.random.Generator) -> "Points":
        if len(self) <= count:
            return self
        return self.take(rng.choice(len(self), count, replace=False))

    def people(self, count: int, rng: np.random.Generator) -> "Points":
        """One row each of up to `count` people, so that the rows are independent trials."""
        order, chosen = rng.permutation(len(self)), np.full(self.owners.max() + 1, -1)
        chosen[self.owners[order]] = order
        return self.take(rng.permutation(chosen[chosen >= 0])[:count])

    def person_ranks(self, rng: np.random.Generator) -> Array:
        """For each row a number from 0 to 1, evenly spread, and the same for one person's rows."""
        return ((rng.permutation(self.persons) + 0.5) / self.persons)[renumbered(self.owners)]

    def independent(self, count: int, rng: np.random.Generator) -> "Points":
        """Rows in which each column is drawn on its own."""
        index = [x.take(rng.integers(max(len(self), 1), size=count)) for x in self.index]
        return replace(self, index=index, owners=np.arange(count, dtype=np.int32))

    def resample(self, count: int, rng: np.random.Generator) -> "Points":
        """A stand-in for `count` new rows from the same population. People are drawn whole."""
        drawn = rng.integers(
            self.persons, size=resample_size(self.persons, count * self.persons / len(self))
        )
        times = np.bincount(drawn, minlength=self.persons)[renumbered(self.owners)]
        return self.take(np.repeat(np.arange(len(self)), times))

    def design_effects(self, classes: Array, size: int) -> Array:
        """For each class, how many of its rows count as one trial, as they are one person's."""
        pairs, rows = np.unique(self.owners.astype(np.int64) * size + classes, return_counts=True)
        sums, squares = (np.bincount(pairs % size, rows**power, size) for power in (1, 2))
        return np.maximum(squares / np.maximum(sums, 1), 1)

    def design_effect(self, marked: Array | slice = slice(None)) -> float:
        """The same for the rows that are `marked`."""
        rows = np.bincount(self.owners[marked]) if self.repeats else np.ones(1)
        return max(float(rows @ rows / max(rows.sum(), 1)), 1.0)

    def cells(self, clique: Sequence[int]) -> Array:
        """Each row's cell in the marginal on `clique`."""
        flat = self.codes[clique[0]].astype(np.intp)
        for j in clique[1:]:
            flat *= self.scales[j].size
            flat += self.codes[j]
        return flat

    def counts(self, clique: Sequence[int]) -> Array:
        """The marginal on up to three columns."""
        counts = np.zeros([self.scales[j].size for j in clique], np.int64)
        steps = [x // counts.itemsize for x in counts.strides]
        _count(self.codes, *(*clique, 0, 0)[:3], *(*steps, 0, 0)[:3], counts.reshape(-1))
        return counts

    def shares(self, clique: Sequence[int]) -> Array:
        return self.counts(clique) / len(self)


def resample_size(real: int, released: float) -> int:
    """How many real people to draw, with replacement, to stand for `released` new ones.

    New people differ from the real ones by the sampling noise of both, with a variance that goes as
    1 / real + 1 / released. A resample has only its own, so it is made smaller to match.
    """
    return max(round(real * released / (real + released)), 1)


def renumbered(owners: Array) -> Array:
    """The same people, in the same order, numbered from 0 with no gaps."""
    return (np.cumsum(np.bincount(owners) > 0, dtype=np.int32) - 1)[owners]


@kernel
def _count(
    codes: Array, a: int, b: int, c: int, by_a: int, by_b: int, by_c: int, counts: Array
) -> None:
    """The cells of a run of rows are worked out first, as that part is vectorised.

    Rows take turns among several tallies, so that a run of one cell does not wait on one number.
    """
    turns = np.uint32(4 if counts.size < 2000 else 1)
    x, y, z = np.uint32(by_a * turns), np.uint32(by_b * turns), np.uint32(by_c * turns)
    cells, tallies = np.empty(1024, np.uint32), np.zeros(counts.size * turns, np.int32)
    for start in range(0, codes.shape[1], cells.size):
        stop = start + cells.size
        first, second, third = codes[a, start:stop], codes[b, start:stop], codes[c, start:stop]
        for i in range(first.size):
            cells[i] = first[i] * x + second[i] * y + third[i] * z + (i & (turns - 1))
        for i in range(first.size):
            tallies[cells[i]] += 1
    for turn in range(turns):
        for cell in range(counts.size):
            counts[cell] += tallies[cell * turns + turn]
