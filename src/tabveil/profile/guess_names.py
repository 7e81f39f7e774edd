"""Keys and links that a database declares, or that its names suggest. No row has a say in them."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabveil.columns import names
from tabveil.io.read.keys import Catalogue, Key, Keys, Link
from tabveil.profile.guess_links import Reference, bare, names_table
from tabveil.profile.guess_tree import tree_below


def keys_by_name(headers: Mapping[str, Sequence[str]], catalogue: Catalogue) -> dict[str, Keys]:
    """Each table's primary key, and all its foreign keys as lookups."""
    primary = {x: catalogue.keys_of(x).primary or _own_key(x, headers[x]) for x in headers}
    found = {}
    for table, columns in headers.items():
        links = [x for x in catalogue.keys_of(table).lookups if x.table in headers]
        for column in columns if not links else ():
            others = (x for x, key in primary.items() if x != table and len(key) == 1)
            fitting = (x for x in others if _points_to(column, x, primary[x][0]))
            if (other := max(fitting, key=len, default=None)) is not None:
                links.append(Link((column,), other, primary[other]))
        found[table] = Keys(primary[table], None, tuple(links))
    return found


def likely_people(keys: Mapping[str, Keys]) -> str:
    def fitness(name: str) -> tuple[bool, int]:
        return names.is_unit(name) and not names.is_staff(name), len(_parents(keys, name))

    return max(keys, key=fitness)


def tables_below(keys: Mapping[str, Keys], people: str) -> dict[str, dict[str, Any]]:
    """A schema's `[tables]`. One that no link leads from to the people is dropped, never public."""
    parents = _parents(keys, people)
    tables: dict[str, dict[str, Any]] = {}
    for name in dict.fromkeys([*parents, *keys]):
        entry = tables[name] = {"key": list(keys[name].primary)} if keys[name].primary else {}
        if name not in parents:
            entry["drop"] = True
        if link := parents.get(name):
            entry |= {"parent": link.parent, "link": list(link.columns)}
        others = (x for x in keys[name].lookups if not link or x[:2] != (link.columns, link.parent))
        if lookups := {"_".join(x.columns): {"table": x.table, "by": [*x.columns]} for x in others}:
            entry["lookups"] = lookups
    return tables


def _parents(keys: Mapping[str, Keys], people: str) -> dict[str, Reference | None]:
    links = ((name, x) for name, own in keys.items() for x in own.lookups if x.table != name)
    found = [Reference(name, x.columns, x.table, x.key, 4, x.required) for name, x in links]
    return tree_below(people, found)


def _own_key(table: str, columns: Sequence[str]) -> Key:
    named = [x for x in columns if names.is_id(x) and names_table(x, table, "id")]
    named += [x for x in columns if bare(x) == "id"]
    named += [x for x in columns if names.is_people(table) and names.is_person_id(x)]
    return tuple(named[:1])


def _points_to(column: str, table: str, key: str) -> bool:
    """As patient_id does to the id of patients, and drug_concept_id to a concept_id."""
    return names_table(column, table, key) or (
        not names.is_plain_key(key) and bare(column).endswith(bare(key))
    )
