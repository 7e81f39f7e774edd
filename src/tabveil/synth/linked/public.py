"""Public tables, which pass through as they are, and the columns that look them up."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from tabveil.columns import names, personal, render
from tabveil.columns.encode.column import Column, Label
from tabveil.columns.schema import Spec, Value
from tabveil.columns.tree import Tree
from tabveil.columns.verbatim import CellsPage
from tabveil.io.output import Outline
from tabveil.io.read.cells import Cells, Code, Layout, Table, joined
from tabveil.io.read.keys import Key, Keys, Link, keys_in
from tabveil.io.read.numbers import USUAL_BLANKS
from tabveil.io.read.source import Source
from tabveil.runtime import limits
from tabveil.runtime.errors import LimitError, SchemaError

_MOST_CELLS, _MOST_BYTES = 3_000_000, 40_000_000
"""A saved release holds them all."""


@dataclass(frozen=True)
class PublicTable:
    layout: Layout
    suffix: str
    keys: Keys
    texts: dict[str, list[str]]
    levels: dict[str, list[str]]
    codes: dict[str, dict[str, Code]]

    @classmethod
    def of(cls, name: str, source: Source, tree: Tree, suffix: str) -> Self:
        spec = tree.public[name]
        kept = [x for x in source.layout.columns if spec.schema.spec(x.name).type != "drop"]
        _check_impersonal(name, source, tree, [x.name for x in kept])
        too_large = LimitError(
            f"The public table {name!r} has over {_MOST_CELLS:,} cells or {_MOST_BYTES:,} bytes, "
            'which is the limit. Keep the rows that are looked up, or give columns type = "drop".'
        )
        if source.value_counts.rows * len(kept) > _MOST_CELLS:
            raise too_large
        table, layout = joined(list(source.tables())), replace(source.layout, columns=tuple(kept))
        texts = {x: table.cells[x].texts.gather(table.cells[x].index) for x in layout.names}
        if sum(x.str.len_bytes().sum() for x in texts.values()) > _MOST_BYTES:
            raise too_large
        cells = {name: x.to_list() for name, x in texts.items()}
        levels = {x: table.levels[x] for x in cells if x in table.levels}
        codes = {x: table.codes[x] for x in cells if x in table.codes}
        found = cls(layout, suffix, spec.keys, cells, levels, codes)
        found.page()  # It refuses what cannot be written.
        return found

    @property
    def rows(self) -> int:
        return max(map(len, self.texts.values()))

    def column(self, name: str) -> pl.Series:
        return pl.Series(self.texts[name], dtype=pl.String)

    def keys_in(self, key: Key) -> pl.Series:
        """Each row's, as one text."""
        keys = keys_in(key, Table(self.layout, {x: Cells.of(self.column(x)) for x in key}))
        return keys.texts.gather(keys.index)

    def page(self) -> CellsPage:
        cells = {name: Cells.of(self.column(name)) for name in self.texts}
        table = Table(self.layout, cells, levels=self.levels, codes=self.codes)
        return CellsPage(table.with_decimal(self.layout.decimal or "."))

    def outline(self) -> Outline:
        return Outline(self.layout.names, self.suffix, self.rows, self.texts)

    def as_given(self) -> Any:
        columns = [
            Column(name, "category", (), tuple(Label(x, 0) for x in self.levels.get(name, [""])))
            for name in self.layout.names
        ]
        return render.as_given(self.page().typed(), columns, self.layout)

    def domain(self, link: Link, column: str, declared: Spec) -> Spec:
        """For a column that holds this `column` of the key that `link` names: that, or a blank."""
        whole = pl.DataFrame([self.column(x).alias(str(i)) for i, x in enumerate(link.key)])
        is_unique = whole.n_unique() == self.rows and not any("" in x for x in whole)
        if not (0 < self.rows <= limits.DECLARED_VALUES and is_unique):
            raise SchemaError(
                f"The public table {link.table!r} must have from 1 to {limits.DECLARED_VALUES:,} "
                f"rows, each with a {', '.join(map(repr, link.key))} of its own. Remove blank and "
                "repeated keys."
            )
        keys = self.column(column).unique(maintain_order=True)
        # As text, 250.0 is a code of its own. Stored as a number, it is 250.
        is_real = any(x.name == column and x.family == "real" for x in self.layout.columns)
        bare = keys.str.strip_suffix(".0") if is_real else keys
        is_whole = bare.str.contains("^(0|-?[1-9][0-9]{0,14})$").all()
        values: list[Value] = (bare.cast(pl.Int64) if is_whole else keys).to_list()
        missing = declared.missing or tuple(x for x in USUAL_BLANKS if x not in keys)
        return Spec(
            "category", values=tuple(values), missing=missing, description=declared.description
        )


def _check_impersonal(name: str, source: Source, tree: Tree, kept: Collection[str]) -> None:
    spec = tree.public[name]
    people = {x for y, keys in tree.keys.items() for x in keys.primary if x in tree.made(y)}
    people -= {*spec.keys.columns, "id"}
    found = {
        x: "in a table of people"
        for x in kept
        if names.is_people(name) and x not in spec.keys.primary
    }
    found |= {x: "ids of people" for x in kept if names.is_person_id(x) or x in people}
    found |= {x: what for x, what in personal.identifying(name, source) if x in kept}
    if found := {x: what for x, what in found.items() if not spec.schema.spec(x).public}:
        listed = ", ".join(f"{x!r} ({what})" for x, what in found.items())
        raise SchemaError(
            f"The table {name!r} has public = true, so it would be released whole, but it seems to "
            f"identify people: {listed}. If its rows are the people, put it at the top. Otherwise "
            'give each of those columns type = "drop", or public = true if it is no secret.'
        )
