"""How often each text occurs in each column, in bounded memory.

Most questions are about one column, and this answers them with no pass over the rows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from tabveil.io.read.cells import BYTES_FOR_A_CELL, Cells, Layout, Remarks, Table
from tabveil.io.read.keys import keys_of
from tabveil.io.read.numbers import NO_ID
from tabveil.runtime import limits

KEPT_TEXTS = 20_000
"""Of a column that has too many. They serve the checks that warn the steward."""
_KEPT_HASHES = 1_000_000


@dataclass(frozen=True)
class PartCounts:
    rows: int
    remarks: Remarks
    counts: dict[str, pl.DataFrame]

    @classmethod
    def of(cls, table: Table) -> "PartCounts":
        counts = {
            name: pl.DataFrame({"text": cells.texts, "count": table.counts(name)}).filter(
                pl.col("count") > 0
            )
            for name, cells in table.cells.items()
        }
        return cls(table.rows, table.remarks, counts)


@dataclass
class ValueCounts:
    rows: int = 0
    bulk: int = 0
    """See `Table.bulk`."""
    remarks: Remarks = field(default_factory=Remarks)
    counts: dict[str, pl.DataFrame] = field(default_factory=dict)
    """`text` and `count`, in order of appearance."""
    partial: dict[str, int] = field(default_factory=dict)
    """The columns with too many texts, of which `counts` has only the first; and how many each is
    known to have."""
    lengths: list[int] = field(default_factory=list)
    """Each part's rows."""
    unique: dict[str, pl.Series] = field(default_factory=dict)
    """The `partial` columns that may be keys, as no text was seen twice; and the least hashes of
    their texts. So a repeat is found within any part, and across parts for a share of the texts."""

    def needs(self, name: str) -> bool:
        """Whether the parts that are still to come must have this column."""
        return name not in self.partial or name in self.unique

    def add_up(self, parts: Iterable[PartCounts], names: list[str], most_texts: float) -> None:
        piles: dict[str, list[pl.DataFrame]] = {name: [] for name in names}
        seen, sizes = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
        for part in parts:
            self.lengths.append(part.rows)
            self.remarks.update(part.remarks)
            for name in list(self.unique):
                self._watch(name, part.counts[name], self.unique.pop(name))
            for name, pile in piles.items():
                pile.append(part.counts[name])
                seen[name] += part.rows
                sizes[name] += int(pile[-1]["text"].estimated_size())
                # Seldom enough for time to stay linear.
                waiting = sum(map(len, pile[1:]))
                if waiting > max(len(pile[0]), 1000) or len(pile) > 50:
                    pile[:] = [_summed(pile)]
            self._shrink(piles, most_texts)
        self.counts |= {name: _summed(pile) for name, pile in piles.items()}
        self.rows = sum(self.lengths)
        texts = sum(sizes[name] * self.rows // max(seen[name], 1) for name in names)
        self.bulk = self.rows * len(names) + texts // BYTES_FOR_A_CELL

    def _shrink(self, piles: dict[str, list[pl.DataFrame]], most_texts: float) -> None:
        sizes = {name: pile[0].estimated_size() for name, pile in piles.items()}
        crowded = [name for name, pile in piles.items() if len(pile[0]) >= most_texts]
        for name in sorted(sizes, key=lambda name: (name not in crowded, -sizes[name])):
            if name not in crowded and sum(sizes.values()) <= limits.TEXTS_BYTES:
                return
            counts = _summed(piles.pop(name))
            self.partial[name], first = len(counts), counts.head(KEPT_TEXTS)
            # Through Python, as a slice would keep all the texts alive.
            self.counts[name] = pl.DataFrame(first.to_dict(as_series=False), first.schema)
            # Floats in full are no keys, and would never repeat. Shorter amounts soon do.
            if 2 * first["text"].str.contains(r"^-?\d*[.,]\d{10}").sum() <= len(first):
                self._watch(name, counts, pl.Series("text", [], pl.UInt64))
            del sizes[name]

    def _watch(self, name: str, counts: pl.DataFrame, before: pl.Series) -> None:
        once, more = (counts.filter(x)["text"] for x in (pl.col("count") == 1, pl.col("count") > 1))
        hashes = pl.concat([before, once.filter(~once.str.to_lowercase().is_in(NO_ID)).hash()])
        if (keys_of(Cells.each(more)).texts == "").all() and hashes.n_unique() == len(hashes):
            self.unique[name] = hashes.bottom_k(_KEPT_HASHES)

    def table(self, name: str, layout: Layout, decimal: str) -> Table:
        """One column, with a weighted row for each text."""
        texts, counts = self.counts[name]
        return Table(layout, {name: Cells.each(texts, decimal)}, weights=counts.to_numpy())


def _summed(pile: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(pile).group_by("text", maintain_order=True).sum() if pile[1:] else pile[0]
