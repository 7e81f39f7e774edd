"""The public table itself. No function of this folder is ever handed the private table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabveil.columns import render
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.io.read.cells import Cells, Layout, Storage, Table, joined, used_texts
from tabveil.io.read.source import Source
from tabveil.synth.release.model import TableModel

_MOST_CELLS, _LEAST_SAMPLE = 1_000_000, 5000
"""A larger prior is sampled, down to so many rows if it is very wide."""
_MOST_NAMED = 12
_DRAWN = 15_000
"""Rows of a release. Their own error is small beside its noise."""


@dataclass(frozen=True, eq=False)
class Prior:
    """What the steward says is public already. It is read without noise, and is not protected."""

    name: str
    table: Source | TableModel
    """Rows, or one table of a saved release."""

    @property
    def names(self) -> list[str]:
        if isinstance(self.table, Source):
            return self.table.layout.names
        return [column.name for column in self.table.record.released]

    def matched(self, names: Sequence[str]) -> dict[str, str]:
        """For those of the private table's columns that it has, its own name, in whatever case."""
        own = self.names
        loose = {name.strip().casefold(): name for name in own if name not in names}
        found = {x: x if x in own else loose.pop(x.strip().casefold(), None) for x in names}
        return {name: own for name, own in found.items() if own is not None}

    def notices(
        self, names: Sequence[str], unlike: Sequence[str], unrelated: Sequence[str]
    ) -> list[str]:
        """What was matched, unless it is simply every column. The last two lists are noisy."""
        matched = self.matched(names)
        lists = {
            "It spells {} otherwise.": [x for x, own in matched.items() if x != own],
            "It lacks {}.": [x for x in names if x not in matched],
            "Its values are unlike the private ones in {}, which were learnt anew.": unlike,
            "How the columns go together was not taken from it for {}.": unrelated,
        }
        told = [text.format(_listed(own)) for text, own in lists.items() if own]
        first = f"The prior {self.name} has {len(matched)} of the {len(names)} columns."
        return [" ".join([first, *told])] if told else []

    def sample(self, storage: Sequence[Storage], rng: np.random.Generator) -> Table:
        """Its rows or some of them, shuffled, with the private table's names and `storage`."""
        names = self.matched([x.name for x in storage])
        most = max(_MOST_CELLS // len(names), _LEAST_SAMPLE)
        if isinstance(self.table, Source):
            own, share = list(names.values()), most / max(self.table.value_counts.rows, 1)
            parts = self.table.map(lambda part: part.only(own), own)
            table = joined([used_texts(x.keep(rng.random(x.rows) < share)) for x in parts])
            found = table.cells
        else:
            found = _drawn(self.table, min(most, _DRAWN), rng)
        kept = tuple(x for x in storage if x.name in names)
        table = Table(Layout(kept), {x.name: _stored(found[names[x.name]], x) for x in kept})
        return table.keep(rng.permutation(table.rows))

    def column(self, name: str, storage: Storage) -> Column | None:
        """A release's own column `name`, if its cells were stored as `storage`'s are."""
        if isinstance(self.table, Source):
            return None
        record = self.table.record
        family = next((x.family for x in record.layout.columns if x.name == name), None)
        column = next(x for x in record.columns if x.name == name)
        return replace(column, name=storage.name) if family == storage.family else None


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more


def _drawn(release: TableModel, count: int, rng: np.random.Generator) -> dict[str, Cells]:
    columns = release.record.released
    batches = list(release.drawing({}).batches(count, rng))
    rows = DecodedRows.joined(batches, [x.name for x in columns])
    return {x.name: Cells.of(render.spelled(x, rows).cast(pl.String)) for x in columns}


def _stored(cells: Cells, storage: Storage) -> Cells:
    """A column of objects says of each cell whether it is text. That of a file is."""
    if storage.family == "object" and cells.objects is None:
        return replace(cells, objects=np.zeros(len(cells.texts), bool))
    return cells
