"""Whose rows they are when the table of people is dropped, or was never there.

The tree then starts with that table all the same. It has only the keys, and is never written.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tabveil.columns import names
from tabveil.columns.schema import TableSpec
from tabveil.io.read.keys import Catalogue, Keys, Link
from tabveil.runtime.errors import SchemaError, SettingError

Specs = Mapping[str, TableSpec]


class Said(NamedTuple):
    """The options that speak of the unit of privacy."""

    person: str | None = None
    order: str | None = None
    max_rows: int | None = None
    unit: str | None = None

    def check(self) -> None:
        if self.unit not in (None, "row" if self.person is None else "person"):
            raise SettingError(
                f"--unit {self.unit} does not fit. It is 'row' if each row is a person of its own, "
                "and 'person' only beside --person.",
                "unit",
            )
        if self.order is not None and self.person in (None, self.order):
            raise SettingError(
                "--order goes with --person: name the id column, and another that orders each "
                "person's rows.",
                "order",
            )


def with_people(kept: Specs, named: Specs, catalogue: Catalogue, said: Said) -> Specs:
    """`kept`, under the dropped table that their rows belong to. `named` has the dropped too."""
    specs, absent = dict(kept), {name: x for name, x in named.items() if x.drop}
    for name, spec in kept.items():
        if spec.public or spec.parent not in (None, *absent):
            continue
        declared = (x.table for x in catalogue.keys_of(name).lookups if spec.keeps(x.columns))
        if not spec.parent and any(
            x in kept and x != name and not kept[x].public for x in declared
        ):
            continue
        link = _dropped_parent(name, spec, absent, catalogue, said)
        if said.person is not None and (link or (said.person,) != spec.keys.primary):
            if link is None or (said.person,) != link.columns:
                link = Link((said.person,), _unused("people", [*named, *catalogue.tables]))
            order, cap = said.order or spec.order, said.max_rows or spec.max_rows
            spec = replace(spec, order=order, max_rows=cap)
        if link is not None:
            specs[name] = replace(spec, keys=replace(spec.keys, link=link))
            specs.setdefault(link.table, TableSpec(keys=Keys(link.columns), drop=True))
    return specs


def loose_links(name: str, named: Specs, catalogue: Catalogue) -> list[tuple[str, str]]:
    """The columns that would link the table to a dropped one, as declared or by the key's name."""
    absent = {other: spec.keys.primary for other, spec in named.items() if spec.drop}
    declared = [(x.columns, x.table) for x in catalogue.keys_of(name).lookups if x.table in absent]
    return [(x[-1], y) for x, y in (*declared, *((y, x) for x, y in absent.items())) if x]


def _dropped_parent(
    name: str, spec: TableSpec, absent: Specs, catalogue: Catalogue, said: Said
) -> Link | None:
    """A dropped table that is not about people was only looked up."""
    links = [x for x in catalogue.keys_of(name).lookups if x.table in absent]
    if (parent := spec.parent) is None and said.unit is None:
        people = [x.table for x in links if _points_to_people(x)]
        if len(people) > 1 and said.person is None:
            raise SchemaError(
                f"{name!r} has several links to dropped people: {', '.join(map(repr, people))}. "
                "Only one kind can be protected. Say which with parent and link under "
                f"[tables.{name}], or with --person COLUMN."
            )
        groups = [x.table for x in links if names.is_group(x.table)]
        owned = [x.table for x in links if _owner(x.table, absent, catalogue)]
        parent = next(iter(groups if names.is_people(name) else people + groups + owned), None)
    if parent is None:
        return None
    owner = _owner(parent, absent, catalogue)
    if owner and not names.is_people(parent):
        raise SchemaError(
            f"The rows of {name!r} belong to {owner!r} through {parent!r}, which is dropped, so "
            f"nothing says whose they are. Keep {parent!r} and give its other columns "
            f'type = "drop"; or drop {name!r} too.'
        )
    declared = next((x.columns for x in links if x.table == parent), absent[parent].keys.primary)
    if not (columns := spec.keys.inherited or declared):
        raise SchemaError(
            f"The rows of {name!r} belong to the dropped table {parent!r}. Name the column "
            f'that says whose they are, as in parent = "{parent}" and link = "person_id".'
        )
    return Link(columns, parent)


def _points_to_people(link: Link) -> bool:
    is_named = any(names.is_person_id(x) or names.is_person(x) for x in link.columns)
    return names.is_people(link.table) or is_named


def _owner(table: str, absent: Specs, catalogue: Catalogue) -> str | None:
    """The people that a dropped table's own rows belong to, if they are known to."""
    reached = [table]
    for name in reached:
        if name in absent and absent[name].parent:
            return absent[name].parent
        for link in (x for x in catalogue.keys_of(name).lookups if x.table not in reached):
            if _points_to_people(link):
                return link.table
            reached.append(link.table)
    return None


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"all {name}", taken) if name in taken else name
