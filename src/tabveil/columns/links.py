"""From a schema's links and a database's foreign keys to each table's parent and lookups."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from tabveil.columns import names
from tabveil.columns.dropped import Specs
from tabveil.columns.schema import TableSpec
from tabveil.io.read.keys import Catalogue, Keys, Link
from tabveil.runtime.errors import SchemaError, TabveilError, suggest


def declared_links(name: str, specs: Specs, catalogue: Catalogue) -> list[Link]:
    """A foreign key does not count if the schema drops its table or one of its columns."""
    keys, spec = catalogue.keys_of(name), specs[name]
    primary = {*(spec.keys.primary or keys.primary)}
    return [
        x._replace(required=x.required or primary >= {*x.columns})
        for x in keys.lookups
        if x.table in specs and spec.keeps(x.columns)
    ]


def with_declared(spec: TableSpec, declared: Keys, links: Iterable[Link]) -> TableSpec:
    """What the schema leaves unsaid of its key and its own links, taken from the database."""
    links = list(links)

    def completed(link: Link) -> Link:
        fitting = (x for x in links if link.table in ("", x.table))
        return next((x for x in fitting if link.columns in ((), x.columns)), link)

    own = spec.keys
    lookups = tuple(map(completed, own.lookups))
    link = own.link and completed(own.link)
    keys = Keys(own.primary or declared.primary, link, lookups, declared.unique)
    return replace(spec, keys=keys)


def with_parents(specs: Specs, declared: Mapping[str, list[Link]]) -> dict[str, TableSpec]:
    """The tables about people, from the top down. Their other foreign keys become lookups.

    Each stands after its parent, and after the tables that it looks up unless they form a cycle.
    """
    ways = {n: [x.keys.link] if x.keys.link and x.parent else declared[n] for n, x in specs.items()}
    waiting = _below(_top(specs, ways), ways)
    if others := [name for name in specs if name not in waiting]:
        raise _outside(waiting[0], others, specs, ways)
    found, depths = dict[str, TableSpec](), dict[str, int]()

    def waits(name: str) -> bool:
        links = (*declared[name], *specs[name].keys.lookups)
        return any(x.table != name and x.table in waiting for x in links)

    def fitness(link: Link) -> tuple[bool, int]:
        return nearness(link.required, depths[link.table])

    while waiting:
        ready = [x for x in waiting if any(y.table in found for y in ways[x])] or waiting[:1]
        waiting.remove(name := min(ready, key=waits))
        own = specs[name].keys
        link = max((x for x in ways[name] if x.table in found), key=fitness, default=own.link)
        depths[name] = depths[link.table] + 1 if link and link.table else 0
        found[name] = with_lookups(
            replace(specs[name], keys=replace(own, link=link)), declared[name]
        )
    return found


def nearness(is_filled: bool, depth: int) -> tuple[bool, int]:
    """A lab's parent is its visit if it always has one, and else its patient, who is less often
    blank. A row with no parent is left out."""
    return is_filled, depth if is_filled else -depth


def with_lookups(spec: TableSpec, declared: Iterable[Link]) -> TableSpec:
    said = {x.columns for x in spec.keys.lookups}
    more = (x for x in declared if x != spec.keys.link and x.columns not in said)
    lookups = tuple(x for x in (*spec.keys.lookups, *more) if spec.keeps(x.columns))
    return replace(spec, keys=replace(spec.keys, lookups=lookups))


def _below(top: str, ways: Mapping[str, list[Link]]) -> list[str]:
    """The tables that lead to `top`, breadth first."""
    found = [top]
    for name in found:
        found += [x for x in ways if x not in found and any(y.table == name for y in ways[x])]
    return found


def _top(specs: Specs, ways: Mapping[str, list[Link]]) -> str:
    """The table that all others lead to. But wards or doctors are not the unit above patients."""

    def fitness(name: str) -> tuple[bool, bool, bool, int]:
        below = len(_below(name, ways))
        is_staff, is_unit = names.is_staff(name), names.is_unit(name)
        is_root = below == len(specs) and not (is_staff or names.is_thing(name))
        return specs[name].drop or is_root, is_unit and not is_staff, is_unit, below

    return max([x for x in specs if specs[x].parent is None] or specs, key=fitness)


def _outside(
    top: str, others: list[str], specs: Specs, ways: Mapping[str, list[Link]]
) -> TabveilError:
    people = [x for x in others if names.is_people(x) or names.is_staff(x)]
    rest = ", ".join(repr(x) for x in others if x not in people)
    lines = [f"{top!r} is taken for the table of people, and only one may be at the top."]
    if people:
        lines.append(
            f"A second population, as in {', '.join(map(repr, people))}, cannot be protected with "
            "them. Give it drop = true in the schema, or public = true if it is no secret."
        )
    if rest:
        lines.append(
            f"No parent leads from {rest} to the people. Give each public = true (it is then "
            "released whole), drop = true or a parent in the schema."
        )
    lines.append("`tabveil schema --people TABLE` drafts one.")
    return SchemaError(" ".join(lines))


def resolved(name: str, specs: Specs) -> TableSpec:
    """By default a link names the other table's primary key, and its columns are called alike."""
    spec, earlier = specs[name], list(specs)[: list(specs).index(name) + 1]

    def whole(link: Link) -> Link:
        other = specs[link.table]
        if not (key := link.key or other.keys.primary):
            problem = 'which has no key. Give it one, as in key = "id".'
            raise refusal(name, f"links to {link.table!r}, {problem}")
        if len(columns := link.columns or key) != len(key):
            raise refusal(
                name,
                f"links to {link.table!r} by {', '.join(columns)}, but the key there is "
                f"{', '.join(key)}. Name one column for each of those, in that order.",
            )
        if other.public and not other.keeps(key):
            problem = f"is looked up by {', '.join(map(repr, key))}, which is dropped."
            raise refusal(link.table, f"{problem} Keep that column.")
        # In a cycle, the table that is drawn first cannot count on a row of the other.
        is_required = link.required or {*spec.keys.primary} >= {*columns}
        return Link(
            columns, link.table, key, is_required and (other.public or link.table in earlier)
        )

    link = spec.keys.link and whole(spec.keys.link)
    lookups = tuple(map(whole, spec.keys.lookups))
    return replace(spec, keys=replace(spec.keys, link=link, lookups=lookups))


def with_unique(name: str, specs: Specs) -> TableSpec:
    """The keys to keep unique: those that a link names, and those within a person's rows."""
    spec, keys = specs[name], specs[name].keys
    named = [x.key for other in specs.values() for x in other.keys.links if x.table == name]
    private = [{*x.columns} for x in keys.links if not specs[x.table].public]
    own = [x for x in keys.unique if spec.keeps(x) and any(y <= {*x} for y in private)]
    is_kept = spec.keeps(keys.primary) or not spec.public
    primary = keys.primary if is_kept else ()
    unique = tuple(x for x in dict.fromkeys([*named, *own]) if x != primary)
    spec = replace(spec, keys=replace(keys, primary=primary, unique=unique))
    is_single = keys.link and any({*x} <= {*keys.link.columns} for x in spec.keys.candidates)
    return replace(spec, max_rows=1) if is_single else spec


def check_named(name: str, specs: Specs) -> None:
    """That its links name tables that they may."""
    spec, chain = specs[name], [name]
    for link in (x for x in spec.keys.links if x.table):
        if link.table not in specs:
            hint = suggest(link.table, specs)
            raise refusal(name, f"links to {link.table!r}, which is not listed. {hint}")
        if spec.public and not specs[link.table].public:
            raise SchemaError(
                f"The table {name!r} is public, and would be released whole, but it links to "
                f"the people in {link.table!r}. Take public = true from it, or drop it. If "
                f"{link.table!r} holds no people, make it public too."
            )
    if spec.parent and specs[spec.parent].public:
        raise refusal(
            name,
            f"has the public table {spec.parent!r} as its parent. Name it in lookups instead, as "
            f'in lookups = {{ code = "{spec.parent}" }}.',
        )
    while (parent := specs[chain[-1]].parent) in specs and parent not in chain:
        chain.append(str(parent))
    if parent == name:
        raise SchemaError(
            f"The parents of {', '.join(map(repr, chain))} lead round in a cycle. Take the parent "
            "from the table whose rows are the people, and name any other link in lookups."
        )


def refusal(name: str, problem: str) -> TabveilError:
    return SchemaError(f"In the schema, the table {name!r} {problem}")
