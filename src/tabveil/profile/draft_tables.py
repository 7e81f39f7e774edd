"""`tabveil schema` on a database: each table's columns, and how the tables are linked."""

import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.columns import names
from tabveil.columns.personal import identifying
from tabveil.io.read import header
from tabveil.io.read.cells import Table
from tabveil.io.read.keys import Catalogue, Key, keys_in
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
        pointing = self._lookups(name)
        surplus = [x for x in pointing if x.parent in self.tree and not self._is_own(x)]
        lookups = [x for x in pointing if x not in surplus]
        roles = {*(key if len(key) == 1 else ()), *(link.columns if link else [self.person])}
        roles |= {x for y in self.tree.values() if y and y.parent == name for x in y.key}
        linking = {x for y in lookups for x in y.columns}
        dropped = {x: y.parent for y in surplus for x in y.columns if x not in {*roles, *linking}}
        counters = filter(names.is_counter, key)
        columns, types = self._columns(name, {*roles, *linking, *dropped, *counters})
        if link is None and self.person:
            yield f"# People have several rows here: synth needs --person {quoted(self.person)}."
        elif link is None:
            yield "# Each row here, with all the rows below it, is protected as one person."
        if key:
            yield f"key = {_listed(key)}"
        if link is not None:
            yield f"parent = {quoted(link.parent)}"
            note = "  # A guess from the values." if link.strength == 1 else ""
            yield f"link = {_listed(link.columns)}{note}"
            if order := guess_tree.order_of(table, link.columns, types):
                yield f"order = {quoted(order)}  # A guess. Delete it if the rows are no history."
            cap = guess_tree.cap_of(table, link.columns)
            yield f"max_rows = {cap}  # For each parent. Delete it to have it chosen privately."
        yield from map(self._lookup, lookups)
        yield f"\n{columns}".rstrip()
        for column, parent in dropped.items():
            yield f"\n[tables.{key_of(name)}.columns.{key_of(column)}]"
            yield f'type = "drop"  # It points to {quoted(parent)}, but not to the same person.'

    def _lookups(self, name: str) -> list[Reference]:
        """The best of each column's, but for the link to the parent."""
        link, found = self.tree.get(name), dict[Key, Reference]()
        for x in self.found:
            if x.table == name and not (link and x.columns == link.columns):
                found.setdefault(x.columns, x)
        return [x for x in found.values() if x.strength == 4 or x.columns != self._key(name)]

    def _lookup(self, x: Reference) -> str:
        entry = quoted(x.parent)
        if len(x.columns) > 1:
            entry = f"{{ table = {entry}, by = {_listed(x.columns)} }}"
        line = f"lookups.{key_of('_'.join(x.columns))} = {entry}"
        return line if x.parent in self.tree else f"# {line}  # Restore this if that is public."

    def _left_out(self, name: str) -> Iterator[str]:
        reached = list(self.tree)
        for table in reached:
            ends = ({x.table, x.parent} for x in self.found)
            reached += sorted({y for x in ends if table in x for y in x} - {*reached})
        if name not in reached:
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
        inward = (x.key for x in self.found if x.parent == name)
        if key := self.catalogue.keys_of(name).primary or next(inward, ()):
            yield f"key = {_listed(key)}"
        yield from (self._lookup(x) for x in self._lookups(name) if x.parent not in self.tree)

    def _key(self, name: str) -> Key:
        """A declared link names its own key. A guessed one can only name the primary key."""
        used = [x for x in self.tree.values() if x and x.parent == name]
        guessed = next((x.key for x in used if x.strength < 4), ())
        if key := guessed or self.catalogue.keys_of(name).primary or (used and used[0].key):
            return key
        return guess_links.own_key(self.tables[name], name)

    def _is_own(self, x: Reference) -> bool:
        """Whether it can be a lookup, of rows that are mostly the same person's."""
        rows = self._rows(x)
        is_same = self._owners(x.parent)[rows[rows >= 0]] == self._owners(x.table)[rows >= 0]
        is_named = x.strength == 4 or x.key == self._key(x.parent)
        return is_named and 2 * int(is_same.sum()) >= is_same.size

    def _rows(self, x: Reference) -> Array:
        """The row that each link names, or -1."""
        links = keys_in(x.columns, self.tables[x.table])
        keys = keys_in(x.key, self.tables[x.parent])
        return rows_with(hashed(links), hashed(keys))

    def _owners(self, name: str) -> Array:
        """A number for each row's person. Rows that are nobody's count as one person's."""
        table, link = self.tables[name], self.tree.get(name)
        if link is None:
            person = self.person if name in self.tree else repeated_id(Source.of(table))
            return hashed(table.cells[person]) if person else np.arange(1, table.rows + 1)
        above = self._owners(link.parent)
        return np.append(above, above.dtype.type(0))[self._rows(link)]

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


def _listed(key: Key) -> str:
    return quoted(key[0]) if len(key) == 1 else f"[{', '.join(map(quoted, key))}]"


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
        person = repeated_id(
            Source.of(tables[top]), [y for x in found if x.table == top for y in x.columns]
        )
    unit = f"each {person!r} in {top!r}" if person else f"each row of {top!r}"
    warnings = [
        f"The draft takes {unit}, with the rows below it, for one person. If that is wrong, "
        "the guarantee would not cover them: draft again with --people TABLE or --person COLUMN."
    ]
    draft = _Draft(tables, catalogue, found, tree, date_order, person, warnings)
    sections = [draft.section(name) for name in dict.fromkeys([*tree, *tables])]
    return "\n".join([PREAMBLE, *sections, _RULES]), warnings
