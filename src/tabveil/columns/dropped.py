"""Whose rows they are when the table of people is dropped, or was never there.

The tree then starts with that table all the same. It has only the keys, and is never written.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tabveil.columns import names
from tabveil.columns.schema import TableSpec
from tabveil.io.read.keys import Catalogue, ForeignKey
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
        parent, link = _dropped_parent(name, spec, absent, catalogue, said)
        if said.person is not None and (parent or said.person != spec.key):
            if said.person != link:
                parent, link = _unused("people", [*named, *catalogue.tables]), said.person
            order, cap = said.order or spec.order, said.max_rows or spec.max_rows
            spec = replace(spec, order=order, max_rows=cap)
        if parent is not None:
            specs[name] = replace(spec, parent=parent, link=link)
            specs.setdefault(parent, TableSpec(key=link, drop=True))
    return specs


def loose_links(name: str, named: Specs, catalogue: Catalogue) -> list[tuple[str, str]]:
    """The columns that would link the table to a dropped one, as declared or by the key's name."""
    absent = {other: spec.key for other, spec in named.items() if spec.drop}
    declared = [x for x in catalogue.foreign if x.table == name and x.parent in absent]
    return [(x.columns[0], x.parent) for x in declared] + [(y, x) for x, y in absent.items() if y]


def _dropped_parent(
    name: str, spec: TableSpec, absent: Specs, catalogue: Catalogue, said: Said
) -> tuple[str | None, str | None]:
    """And the link to it. A dropped table that is not about people was only looked up."""
    keys = [x for x in catalogue.foreign if x.table == name and x.parent in absent]
    if (parent := spec.parent) is None and said.unit is None:
        people = [x.parent for x in keys if _points_to_people(x)]
        if len(people) > 1 and said.person is None:
            raise SchemaError(
                f"{name!r} has several links to dropped people: {', '.join(map(repr, people))}. "
                "Only one kind can be protected. Say which with parent and link under "
                f"[tables.{name}], or with --person COLUMN."
            )
        groups = [x.parent for x in keys if names.is_group(x.parent)]
        owned = [x.parent for x in keys if _owner(x.parent, absent, catalogue)]
        parent = next(iter(groups if names.is_people(name) else people + groups + owned), None)
    if parent is None:
        return None, None
    owner = _owner(parent, absent, catalogue)
    if owner and not names.is_people(parent):
        raise SchemaError(
            f"The rows of {name!r} belong to {owner!r} through {parent!r}, which is dropped, so "
            f"nothing says whose they are. Keep {parent!r} and give its other columns "
            f'type = "drop"; or drop {name!r} too.'
        )
    columns = next((x.columns for x in keys if x.parent == parent), (absent[parent].key,))
    if (link := spec.link or columns[0]) is None or len(columns) > 1:
        raise SchemaError(
            f"The rows of {name!r} belong to the dropped table {parent!r}. Name the one column "
            f'that says whose they are, as in parent = "{parent}" and link = "person_id".'
        )
    return parent, link


def _points_to_people(key: ForeignKey) -> bool:
    column = key.columns[0]
    return names.is_people(key.parent) or names.is_person_id(column) or names.is_person(column)


def _owner(table: str, absent: Specs, catalogue: Catalogue) -> str | None:
    """The people that a dropped table's own rows belong to, if they are known to."""
    reached = [table]
    for name in reached:
        if name in absent and absent[name].parent:
            return absent[name].parent
        for key in (x for x in catalogue.foreign if x.table == name and x.parent not in reached):
            if _points_to_people(key):
                return key.parent
            reached.append(key.parent)
    return None


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"all {name}", taken) if name in taken else name
