"""A table as the audit computes on it. Real rows, holdout and releases share the same scales."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tabveil.auditing.scales import Scale
from tabveil.io.read.cells import Table
from tabveil.runtime.arrays import Array

_FAR = 1000.0  # A judgement.
"""Standard deviations at which a value is cut off, so that labels can lie beyond all values."""
_LABEL_POINTS = 4_000_000  # Twice as many stay under 2**24, where 32-bit floats stop counting.


@dataclass(frozen=True, eq=False)
class Points:
    """Each array is (columns, rows), apart from `owners`."""

    scales: tuple[Scale, ...]
    values: Array
    labels: Array
    codes: Array
    owners: Array
    """A number for each row's person."""

    @classmethod
    def of(cls, table: Table, scales: Sequence[Scale], owners: Array | None = None) -> "Points":
        read = [scale.read(table.cells[scale.name]) for scale in scales]
        values, labels = (np.stack(part) for part in zip(*read, strict=True))
        codes = np.stack([scale.codes(*pair) for scale, pair in zip(scales, read, strict=True)])
        owners = np.arange(table.rows) if owners is None else owners
        return cls(tuple(scales), values, labels, codes, owners)

    def __len__(self) -> int:
        return self.owners.size

    @property
    def names(self) -> list[str]:
        return [scale.name for scale in self.scales]

    @cached_property
    def repeats(self) -> bool:
        """Whether some person has several rows."""
        return np.unique(self.owners).size < len(self)

    def take(self, index: Array) -> "Points":
        parts = (array.take(index, 1) for array in (self.values, self.labels, self.codes))
        return Points(self.scales, next(parts), next(parts), next(parts), self.owners[index])

    def select(self, names: Collection[str]) -> "Points":
        keep = [j for j, scale in enumerate(self.scales) if scale.name in names]
        if len(keep) == len(self.scales):
            return self
        scales = tuple(self.scales[j] for j in keep)
        return Points(scales, self.values[keep], self.labels[keep], self.codes[keep], self.owners)

    def without(self, name: str) -> "Points":
        return self.select(set(self.names) - {name})

    def at_most(self, count: int, rng: np.random.Generator) -> "Points":
        if len(self) <= count:
            return self
        return self.take(rng.choice(len(self), count, replace=False))

    def people(self, count: int, rng: np.random.Generator) -> "Points":
        """One row each of up to `count` people, so that the rows are independent trials."""
        order = rng.permutation(len(self))
        firsts = order[np.unique(self.owners[order], return_index=True)[1]]
        return self.take(rng.permutation(firsts)[:count])

    def person_ranks(self, rng: np.random.Generator) -> Array:
        """For each row a number from 0 to 1, evenly spread, and the same for one person's rows."""
        people, index = np.unique(self.owners, return_inverse=True)
        return (rng.permutation(people.size)[index] + 0.5) / people.size

    def independent(self, count: int, rng: np.random.Generator) -> "Points":
        """Rows in which each column is drawn on its own."""
        index = rng.integers(len(self), size=(len(self.scales), count))
        values, labels, codes = (
            np.take_along_axis(array, index, 1) for array in (self.values, self.labels, self.codes)
        )
        return Points(self.scales, values, labels, codes, np.arange(count))

    def cells(self, clique: Sequence[int]) -> Array:
        """Each row's cell in the marginal on `clique`."""
        flat = self.codes[clique[0]].astype(np.intp)
        for j in clique[1:]:
            flat *= self.scales[j].size
            flat += self.codes[j]
        return flat

    def counts(self, clique: Sequence[int]) -> Array:
        shape = [self.scales[j].size for j in clique]
        return np.bincount(self.cells(clique), minlength=int(np.prod(shape))).reshape(shape)

    def shares(self, clique: Sequence[int]) -> Array:
        return self.counts(clique) / len(self)

    @cached_property
    def ticks(self) -> Array:
        """Values at the real column's precision, and 0 for a label."""
        pairs = zip(self.scales, self.values, strict=True)
        return np.nan_to_num([scale.ticks(values) for scale, values in pairs])

    @cached_property
    def keys(self) -> Array:
        """A number for each row. Rows that are equal, however they are spelled, share it."""
        parts = [*self.ticks, *self.labels]
        return pl.DataFrame({str(j): part for j, part in enumerate(parts)}).hash_rows().to_numpy()

    @cached_property
    def points(self) -> Array:
        """Values in standard deviations. A label is further than 1 from anything but itself."""
        centres, spreads = np.array([(s.centre, s.spread) for s in self.scales]).reshape(-1, 2).T
        scores = np.clip((self.values - centres[:, None]) / spreads[:, None], -_FAR, _FAR)
        beyond = 2 * (_FAR + self.labels % _LABEL_POINTS)
        return np.where(self.labels < 0, scores, beyond).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Classes:
    """A column in a few classes: bands of a number, its commonest labels, and the rest."""

    column: str
    of_code: Array
    names: list[str]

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
        return cls(scale.name, *scale.merged(runs, labels[counts[labels] > 0]))

    def answers(self, rows: Points) -> Array:
        return self.of_code[rows.codes[rows.names.index(self.column)]]
