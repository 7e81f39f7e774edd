"""`tabveil schema` on a database: each table's columns, and how the tables are linked."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tabveil.io.read.cells import Table
from tabveil.io.read.keys import Catalogue
from tabveil.profile import guess_links, guess_tree
from tabveil.profile.draft import _PREAMBLE, _quoted, drafted
from tabveil.profile.guess_links import Reference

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
    warnings: list[str]

    def section(self, name: str) -> str:
        lines = self._of_people(name) if name in self.tree else self._left_out(name)
        return "\n".join([f"[tables.{_name(name)}]", *lines]).rstrip() + "\n"

    def _of_people(self, name: str) -> Iterator[str]:
        table, link, key = self.tables[name], self.tree[name], self._key(name)
        roles = {key, link.column if link else None}
        pointing = [x for x in self.found if x.table == name and x.column not in roles]
        lookups = {x.column: x.parent for x in reversed(pointing) if x.parent not in self.tree}
        composite = (x for x in self.catalogue.foreign if x.table == name and x.parent in self.tree)
        surplus = {x.column: x.parent for x in pointing if x.parent in self.tree}
        surplus |= {
            column: x.parent for x in composite for column in x.columns if column not in roles
        }
        columns, types = self._columns(name, {*roles, *lookups, *surplus})
        if link is None:
            yield "# Each row here, with all the rows below it, is protected as one person."
        if key is not None:
            yield f"key = {_quoted(key)}"
        if link is not None:
            yield f"parent = {_quoted(link.parent)}"
            yield f"link = {_quoted(link.column)}" + "  # A guess from the values." * (
                link.strength == 1
            )
            if order := guess_tree.order_of(table, link.column, types):
                yield f"order = {_quoted(order)}  # A guess. Delete it if the rows are no history."
            cap = guess_tree.cap_of(table, link.column)
            yield f"max_rows = {cap}  # For each parent. Delete it to have it chosen privately."
        if lookups := {x: parent for x, parent in lookups.items() if x not in surplus}:
            pairs = ", ".join(f"{_name(x)} = {_quoted(parent)}" for x, parent in lookups.items())
            yield f"# lookups = {{ {pairs} }}  # Restore this for tables that you make public."
        yield f"\n{columns}".rstrip()
        for column, parent in surplus.items():
            yield f"\n[tables.{_name(name)}.columns.{_name(column)}]"
            yield f'type = "drop"  # It points to {_quoted(parent)}, but a table has one link.'

    def _left_out(self, name: str) -> Iterator[str]:
        inward = next((x for x in self.found if x.parent == name and x.table in self.tree), None)
        if inward is None:
            self.warnings.append(f"No link to the people was found for {name!r}, so it is dropped.")
            yield "drop = true  # No link was found. To keep it, give its parent and link instead."
            yield f"\n{self._columns(name, ())[0]}"
            return
        self.warnings.append(
            f"{name!r} looks like a lookup table, and is dropped. If it holds nothing private, the "
            "draft says how to make it public."
        )
        yield "# It looks like a lookup table. If it holds nothing private,"
        yield "# write public = true in place of drop = true: it is then released whole, as it is."
        yield "# If its rows are people, it must be at the top: make it the parent of the others."
        yield "drop = true"
        yield f"key = {_quoted(inward.key)}"

    def _key(self, name: str) -> str | None:
        used = (x.key for x in self.tree.values() if x and x.parent == name)
        declared = self.catalogue.primary.get(name, ())
        if key := next(used, declared[0] if len(declared) == 1 else None):
            return key
        return guess_links.own_key(self.tables[name], name)

    def _columns(self, name: str, but: Collection[str | None]) -> tuple[str, dict[str, str]]:
        """Their entries, as for a table that stands alone, and the types that these give."""
        table = self.tables[name]
        kept = tuple(x for x in table.layout.columns if x.name not in but)
        if not kept or not table.rows:
            return "", {}
        text, doubts = drafted(
            replace(table, layout=replace(table.layout, columns=kept)), self.date_order
        )
        self.warnings += [f"In {name!r}: {doubt}" for doubt in doubts]
        types = {x: entry.get("type", "") for x, entry in tomllib.loads(text)["columns"].items()}
        entries = text[text.index("\n[columns.") : text.rindex("\n# [rules]")]
        return entries.replace("\n[columns.", f"\n[tables.{_name(name)}.columns.").lstrip(), types


def drafted_tables(
    tables: Mapping[str, Table], catalogue: Catalogue, date_order: str | None
) -> tuple[str, list[str]]:
    """The schema's text, and warnings for the steward. No table is ever made public."""
    found = guess_links.references(tables, catalogue)
    tree = guess_tree.parents_of(tables, found)
    top = next(iter(tree))
    warnings = [
        f"The draft takes each row of {top!r}, with the rows below it, for one person. If a person "
        "can have several rows there, the guarantee would not cover them: correct the links."
    ]
    draft = _Draft(tables, catalogue, found, tree, date_order, warnings)
    sections = [draft.section(name) for name in dict.fromkeys([*tree, *tables])]
    return "\n".join([_PREAMBLE, *sections, _RULES]), warnings


def _name(name: str) -> str:
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else _quoted(name)
