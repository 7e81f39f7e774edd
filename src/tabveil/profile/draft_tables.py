"""`tabveil schema` on a database: each table's columns, and how the tables are linked."""

import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.columns import names
from tabveil.columns.personal import identifying
from tabveil.io.read import header
from tabveil.io.read.cells import Table
from tabveil.io.read.keys import Catalogue
from tabveil.io.read.source import Source
from tabveil.noiseless.links import hashed, rows_with
from tabveil.privacy.repeated import repeated_id
from tabveil.profile import guess_links, guess_tree
from tabveil.profile.draft import PREAMBLE, entry_of, key_of, quoted
from tabveil.profile.guess_links import Reference
from tabveil.profile.holders import holders
from tabveil.runtime.arrays import Array

_RULES = """\
# [tables.NAME.rules]  # SQL conditions that every released row satisfies
# always = ["day <= patients.last_day"]  # An ancestor's column has its table's name before it.
"""


@dataclass
class _Draft:
    tables: Mapping[str, Table]
    catalogue: Catalogue
    found: Sequence[Reference]
    tree: Mapping[str, Reference | None]
    date_order: str | None
    person: str | None
    """A column of the top table that names the people, if they have several rows there."""
    warnings: list[str]

    def section(self, name: str) -> str:
        lines = self._of_people(name) if name in self.tree else self._left_out(name)
        return "\n".join([f"[tables.{key_of(name)}]", *lines]).rstrip() + "\n"

    def _of_people(self, name: str) -> Iterator[str]:
        table, link, key = self.tables[name], self.tree[name], self._key(name)
        roles = {key, link.column if link else None}
        pointing = [x for x in self.found if x.table == name and x.column not in roles]
        lookups = {x.column: x.parent for x in reversed(pointing) if x.parent not in self.tree}
        composite = (x for x in self.catalogue.keys_of(name).lookups if x.table in self.tree)
        surplus = {x.column: x.parent for x in pointing if x.parent in self.tree}
        surplus |= {
            column: x.table for x in composite for column in x.columns if column not in roles
        }
        roles |= {self.person} if link is None else set()
        columns, types = self._columns(name, {*roles, *lookups, *surplus})
        if link is None and self.person:
            yield f"# People have several rows here: synth needs --person {quoted(self.person)}."
        elif link is None:
            yield "# Each row here, with all the rows below it, is protected as one person."
        if key is not None:
            yield f"key = {quoted(key)}"
        if link is not None:
            yield f"parent = {quoted(link.parent)}"
            note = "  # A guess from the values." if link.strength == 1 else ""
            yield f"link = {quoted(link.column)}{note}"
            if order := guess_tree.order_of(table, link.column, types):
                yield f"order = {quoted(order)}  # A guess. Delete it if the rows are no history."
            cap = guess_tree.cap_of(table, link.column)
            yield f"max_rows = {cap}  # For each parent. Delete it to have it chosen privately."
        if lookups := {x: parent for x, parent in lookups.items() if x not in surplus}:
            pairs = ", ".join(f"{key_of(x)} = {quoted(parent)}" for x, parent in lookups.items())
            yield f"# lookups = {{ {pairs} }}  # Restore this for tables that you make public."
        yield f"\n{columns}".rstrip()
        for column, parent in surplus.items():
            yield f"\n[tables.{key_of(name)}.columns.{key_of(column)}]"
            yield f'type = "drop"  # It points to {quoted(parent)}, but a table has one link.'

    def _left_out(self, name: str) -> Iterator[str]:
        inward = next((x for x in self.found if x.parent == name and x.table in self.tree), None)
        if inward is None:
            self.warnings.append(f"No link to the people was found for {name!r}, so it is dropped.")
            yield "drop = true  # No link was found. To keep it, give its parent and link instead."
            yield f"\n{self._columns(name, ())[0]}"
            return
        if held := dict(identifying(name, Source.of(self.tables[name]))):
            self.warnings.append(f"{name!r} is dropped. It identifies people, so it is not public.")
            yield f"drop = true  # It identifies people, by {', '.join(map(quoted, held))}."
            return
        self.warnings.append(
            f"{name!r} looks like a lookup table, and is dropped. If it holds nothing private, the "
            "draft says how to make it public."
        )
        yield "# It looks like a lookup table. If it holds nothing private,"
        yield "# write public = true in place of drop = true: it is then released whole, as it is."
        yield "# If its rows are people, it must be at the top: draft again with --people."
        yield "drop = true"
        yield f"key = {quoted(inward.key)}"

    def _key(self, name: str) -> str | None:
        used = (x.key for x in self.tree.values() if x and x.parent == name)
        declared = self.catalogue.keys_of(name).primary
        if key := next(used, declared[0] if len(declared) == 1 else None):
            return key
        return guess_links.own_key(self.tables[name], name)

    def _owners(self, name: str) -> Array:
        """A number for each row's person. Rows that are nobody's count as one person's."""
        table, link = self.tables[name], self.tree.get(name)
        if link is None:
            person = self.person if name in self.tree else repeated_id(Source.of(table))
            return hashed(table.cells[person]) if person else np.arange(1, table.rows + 1)
        keys = hashed(self.tables[link.parent].cells[link.key])
        above = self._owners(link.parent)
        return np.append(above, above.dtype.type(0))[
            rows_with(hashed(table.cells[link.column]), keys)
        ]

    def _columns(self, name: str, but: Collection[str | None]) -> tuple[str, dict[str, str]]:
        """Their entries, as for a table that stands alone, and the types that these give."""
        table = self.tables[name]
        kept = tuple(x for x in table.layout.columns if x.name not in but)
        if not kept or not table.rows:
            return "", {}
        people = holders([(table, self._owners(name))], [x.name for x in kept])
        entries = {x.name: entry_of(table, x, table.rows, self.date_order, people) for x in kept}
        self.warnings += [f"In {name!r}: {x}" for entry in entries.values() for x in entry.doubts]
        types = {x: tomllib.loads("\n".join(y.lines)).get("type", "") for x, y in entries.items()}
        within = f"tables.{key_of(name)}.columns"
        return "\n".join(entry.section(within, x) for x, entry in entries.items()), types


def drafted_tables(
    tables: Mapping[str, Table],
    catalogue: Catalogue,
    date_order: str | None,
    people: str | None,
    person: str | None,
) -> tuple[str, list[str]]:
    """The schema's text, and warnings for the steward. No table is ever made public."""
    found = guess_links.references(tables, catalogue)
    tree = guess_tree.parents_of(tables, found, people)
    top = next(iter(tree))
    if person is not None:
        header.position(f"The top table {top!r}", person, tables[top].layout.names)
    elif not (people or names.is_unit(top)):
        person = repeated_id(Source.of(tables[top]), [x.column for x in found if x.table == top])
    unit = f"each {person!r} in {top!r}" if person else f"each row of {top!r}"
    warnings = [
        f"The draft takes {unit}, with the rows below it, for one person. If that is wrong, "
        "the guarantee would not cover them: draft again with --people TABLE or --person COLUMN."
    ]
    draft = _Draft(tables, catalogue, found, tree, date_order, person, warnings)
    sections = [draft.section(name) for name in dict.fromkeys([*tree, *tables])]
    return "\n".join([PREAMBLE, *sections, _RULES]), warnings
