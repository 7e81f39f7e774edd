"""Which rows of a public table a private row equals, however either spells its cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from tabveil.io.read.cells import Cells, Table
from tabveil.io.read.numbers import MISSING_WORDS
from tabveil.runtime.arrays import Array

_FOLDS, _LEAST_FOLDED = 4, 6


@dataclass(frozen=True, eq=False)
class Shared:
    """The public rows, by their `fingerprints` on the private table's `columns`."""

    columns: tuple[str, ...]
    public: tuple[pl.DataFrame, ...]
    """For each kind of fingerprint, its sorted values as "key" and their "rows"."""

    def hits(self, table: Table) -> list[Array]:
        """For each kind, the fingerprints that a public row has too. A row gives only its first
        such one, and a partial one only if that public row is unique in it."""
        found, is_left = list[Array](), np.ones(table.rows, bool)
        for own, public in zip(fingerprints(self.columns, table), self.public, strict=True):
            keys, rows = (column.to_numpy() for column in public)
            at = np.searchsorted(keys, own).clip(max=keys.size - 1)
            is_hit = is_left & (keys[at] == own) & (rows[at] == 1 if found else True)
            found.append(own[is_hit])
            is_left &= ~is_hit
        return found

    def counts(self, hits: Sequence[Array], rows: int) -> Array:
        """A public fingerprint is paired no more often than it occurs. A row adds 1 to one count:

        those paired whole with a public row that is unique, and with another; those with no pair;
        and those paired on each kind of partial fingerprint.
        """
        both = [y.join(tally(x), on="key") for x, y in zip(hits, self.public, strict=True)]
        paired = [int(np.minimum(x["rows"], x["rows_right"]).sum()) for x in both]
        unique = int((both[0]["rows"] == 1).sum())
        return np.array([unique, paired[0] - unique, rows - sum(paired), *paired[1:]])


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
