"""Which rows of a public table a private row equals, however either spells its cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tabveil.io.read.cells import Cells, Table
from tabveil.io.read.numbers import MISSING_WORDS
from tabveil.runtime.arrays import Array

WHOLE_GAIN, PARTIAL_GAIN = 24, 5
"""What a match counts for. One on part of the columns has a high bar, so it can bear more noise."""
_FOLDS, _LEAST_FOLDED = 4, 6


@dataclass(frozen=True, eq=False)
class Shared:
    """The public rows, by their `fingerprints` on the private table's `columns`."""

    columns: tuple[str, ...]
    public: tuple[pl.DataFrame, ...]
    """For each kind of fingerprint, its sorted values as "key" and their "rows"."""

    @property
    def sensitivity(self) -> int:
        """A row adds 1 to one of the three counts of whole rows, and to each other at most."""
        return math.ceil(math.sqrt(WHOLE_GAIN**2 + (len(self.public) - 1) * PARTIAL_GAIN**2))

    @property
    def gains(self) -> Array:
        return np.array([WHOLE_GAIN] * 3 + [PARTIAL_GAIN] * (len(self.public) - 1))

    def hits(self, table: Table) -> list[Array]:
        """For each kind, the fingerprints of these rows that a public row has too."""
        found = []
        for own, public in zip(fingerprints(self.columns, table), self.public, strict=True):
            keys = public["key"].to_numpy()
            found.append(own[keys.take(np.searchsorted(keys, own), mode="clip") == own])
        return found

    def counts(self, hits: Sequence[Array], rows: int) -> Array:
        """Each public row is paired with one private row at most. The counts, times `gains`, are:

        whole rows paired with a public row that is unique, with another, and with none; and then
        for each partial fingerprint, the pairs with a row that is unique in it.
        """
        unique, paired = [], []
        for own, public in zip(hits, self.public, strict=True):
            both = public.join(tally(own), on="key")
            unique.append(int((both["rows"] == 1).sum()))
            paired.append(int(np.minimum(both["rows"], both["rows_right"]).sum()))
        return self.gains * [unique[0], paired[0] - unique[0], rows - paired[0], *unique[1:]]


def tally(keys: Array) -> pl.DataFrame:
    return pl.Series("key", keys).value_counts(name="rows").sort("key")


def fingerprints(columns: Sequence[str], table: Table) -> list[Array]:
    """A hash of each row, and in a wide table four more, each without a quarter of the columns.

    So a row is still known when one of its columns was recoded.
    """
    folds = np.zeros((_FOLDS, table.rows), np.uint64)
    for place, name in enumerate(columns):
        cells = table.cells[name]
        folds[place % _FOLDS] += _hashes(cells, place)[cells.index]
    whole = folds.sum(axis=0, dtype=np.uint64)
    return [whole, *(whole - folds)] if len(columns) >= _LEAST_FOLDED else [whole]


def _hashes(cells: Cells, seed: int) -> Array:
    """Of each text: as a number to single precision, as a moment, or else in lower case."""
    either = Cells.each(cells.texts, ".,")  # The private table's decimal mark is not yet known.
    value = either.numbers.astype(np.float32).astype(float)
    for day_first in (True, False):
        value = np.where(np.isnan(value), cells.moments.seconds(day_first), value)
    texts = cells.texts.str.strip_chars().str.to_lowercase()
    texts = texts.set(texts.is_in(MISSING_WORDS), "")
    of_text, of_value = texts.hash(seed).to_numpy(), pl.Series(value).hash(seed).to_numpy()
    return np.where(np.isnan(value), of_text, of_value)
