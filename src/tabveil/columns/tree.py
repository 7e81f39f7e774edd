"""The shape of a database: a tree of tables about people, and public tables beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tabveil.columns import dropped, links, names
from tabveil.columns.dropped import Said
from tabveil.columns.schema import Schema, Spec, TableSpec
from tabveil.io.read.header import Expected
from tabveil.io.read.keys import Catalogue, Key, Keys, Link
from tabveil.runtime.errors import SchemaError, suggest

MOST_TABLES = 30


@dataclass(frozen=True)
class Tree:
    tables: Mapping[str, TableSpec]
    """Those about people. The top one is first, and each stands after its parent."""
    public: Mapping[str, TableSpec]
    left_out: tuple[str, ...] = ()
    """The database's tables that the schema does not speak of."""
    doubtful: Mapping[str, list[str]] = field(default_factory=dict)
    """Each table's columns that would link to a dropped table that may be people."""

    @property
    def top(self) -> str:
        return next(iter(self.tables))

    @property
    def written(self) -> list[str]:
        """A dropped top table stays in the tree, for its keys alone."""
        return [name for name, spec in self.tables.items() if not spec.drop]

    @property
    def keys(self) -> dict[str, Keys]:
        return {name: spec.keys for name, spec in self.tables.items()}

    @property
    def protected(self) -> tuple[str, Key]:
        """The table and the columns that the people are read from."""
        name, keys = self.written[0], self.tables[self.written[0]].keys
        below = (x.link.key for x in self.keys.values() if x.link and x.parent == name)
        return name, keys.inherited or next(below, keys.primary)

    def ancestors(self, name: str) -> list[str]:
        """From the parent upwards."""
        parent = self.tables[name].parent
        return [parent, *self.ancestors(parent)] if parent else []

    def children(self, name: str) -> list[str]:
        return [child for child, spec in self.tables.items() if spec.parent == name]

    def spec(self, name: str) -> TableSpec:
        return self.tables.get(name) or self.public[name]

    def private_lookups(self, name: str) -> list[Link]:
        return [x for x in self.spec(name).keys.lookups if x.table in self.tables]

    def made(self, name: str) -> set[str]:
        """The columns whose cells are made anew: new keys, and links to them.

        Of a key of several columns, one such as `subject` or `year` is learnt like any other.
        """
        spec, keys = self.tables[name], self.tables[name].keys
        made = {*keys.inherited, *(x for y in self.private_lookups(name) for x in keys.own(y))}
        linking = {x for link in keys.links for x in link.columns}
        for key in keys.candidates:
            free = [x for x in key if x not in linking and (x != spec.order or len(key) == 1)]
            plain = [x for x in free if spec.schema.spec(x).type is None and names.is_counter(x)]
            new = plain + [x for x in free if not spec.keeps([x])]
            made.update(new or ([] if made.intersection(key) else free[-1:]))
        return made

    def optional(self, name: str) -> list[str]:
        """For each private lookup that may be blank, the column that shows whether it is."""
        keys = self.tables[name].keys
        return [x for y in self.private_lookups(name) if not y.required for x in keys.own(y)[-1:]]

    def with_repeated_keys(self, headers: Mapping[str, Sequence[str]]) -> "Tree":
        """An undeclared column that is named as an ancestor's key, or a link to it, repeats it."""
        tables = dict(self.tables)
        for name, spec in self.tables.items():
            found: list[Link] = []
            for link in filter(None, (self.tables[x].keys.link for x in self.ancestors(name))):
                taken = {spec.order, *spec.keys.columns, *(x for y in found for x in y.columns)}
                free = {x for x in headers[name] if spec.schema.spec(x) == Spec()} - taken
                fitting = [x for x in (link.columns, link.key) if free >= {*x}]
                fitting = [x for x in fitting if not all(map(names.is_plain_key, x))]
                found += [Link(x, link.table, link.key, True) for x in dict.fromkeys(fitting)]
            keys = replace(spec.keys, lookups=(*spec.keys.lookups, *found))
            tables[name] = replace(spec, keys=keys)
        return replace(self, tables=tables)

    def expected(self, name: str) -> Expected:
        """What the reader may take for granted about the table's header."""
        spec = self.spec(name)
        person = next(reversed(spec.keys.inherited or spec.keys.primary), None)
        distant = spec.parent not in (None, self.top)
        # Any other column may be learnt, so no other person's row may have a say in its spelling.
        links = [
            *spec.keys.inherited,
            *(x for y in self.private_lookups(name) for x in spec.keys.own(y)),
        ]
        links += [x for y in spec.keys.lookups if y.table in self.public for x in y.columns]
        return Expected(spec.schema.columns, person, spec.schema.categories, distant, links=links)

    def check_header(self, name: str, columns: Sequence[str]) -> None:
        spec = self.spec(name)
        roles = dict.fromkeys(spec.keys.columns, "lookup")
        roles |= {x: "key" for key in spec.keys.candidates for x in key}
        roles |= dict.fromkeys(spec.keys.inherited, "link")
        roles |= {spec.order: "order"} if spec.order else {}
        is_first = spec.parent == self.top and self.tables[self.top].drop
        flags = {"link": " or by --person", "order": " or by --order"} if is_first else {}
        for column, role in roles.items():
            if column not in columns:
                raise SchemaError(
                    f"The table {name!r} has no column {column!r}, which is its {role} in the "
                    f"schema{flags.get(role, '')}. {suggest(column, columns)}"
                )


def tree_of(schema: Schema, catalogue: Catalogue, said: Said | None = None) -> Tree:
    """The schema's tables, with what it leaves unsaid taken from the database's declared keys."""
    named = _named(schema, catalogue)
    kept = {name: spec for name, spec in named.items() if not spec.drop}
    if len(kept) > MOST_TABLES:
        raise SchemaError(
            f"There are {len(kept)} tables, and the limit is {MOST_TABLES}. They share one "
            "budget, so give the others drop = true."
        )
    kept = {
        name: links.with_declared(
            x, catalogue.keys_of(name), links.declared_links(name, kept, catalogue)
        )
        for name, x in kept.items()
    }
    specs = dict(dropped.with_people(kept, named, catalogue, said or Said()))
    declared = {name: links.declared_links(name, specs, catalogue) for name in kept}
    # A dropped top table has only the key that its children link to.
    declared = {
        name: [x._replace(key=()) if specs[x.table].drop else x for x in declared.get(name, ())]
        for name in specs
    }
    public = {n: links.with_lookups(x, declared[n]) for n, x in specs.items() if x.public}
    for name in specs:
        links.check_named(name, specs | public)
    if not (private := {name: x for name, x in specs.items() if not x.public}):
        raise SchemaError(
            f"Say how the tables of {catalogue.name} are linked, with [tables.NAME] in a schema. "
            "tabveil schema drafts one."
        )
    specs = links.with_parents(private, declared) | public
    for name, spec in specs.items():
        if spec.parent is None and (spec.keys.link or spec.order or spec.max_rows):
            raise links.refusal(
                name, "has no parent, which link, order and max_rows need. Name it."
            )
    specs = {name: links.resolved(name, specs) for name in specs}
    specs = {name: links.with_unique(name, specs) for name in specs}
    tables, public = ({n: x for n, x in specs.items() if x.public == y} for y in (False, True))
    left_out = tuple(x for x in catalogue.tables if x not in named)
    tree = Tree(tables, public, left_out, _doubtful(tables, named, catalogue))
    for name, spec in tables.items():
        if spec.order in tree.made(name):
            problem = "is in the order of its key or link, which is made anew."
            raise links.refusal(name, f"{problem} Name a date or number.")
        if spec.order is not None and not spec.keeps([spec.order]):
            problem = f"is in the order of {spec.order!r}, which is dropped."
            raise links.refusal(name, f"{problem} Keep that column.")
    return tree


def _named(schema: Schema, catalogue: Catalogue) -> dict[str, TableSpec]:
    """The tables that the schema names, and those that the database links."""
    if schema.columns:
        raise SchemaError(
            f"{catalogue.name} holds tables by name, so the schema must say whose columns it "
            "means. Write [tables.NAME.columns.X] for [columns.X]."
        )
    for name, spec in schema.tables.items():
        if name not in catalogue.tables and not spec.drop:
            raise SchemaError(
                f"The schema has a table {name!r}, but {catalogue.name} has none. "
                f"{catalogue.hint(name)}"
            )
    pairs = ((name, x.table) for name, keys in catalogue.keys.items() for x in keys.lookups)
    linked = {name for pair in pairs if pair[0] != pair[1] for name in pair}
    unnamed = [x for x in catalogue.tables if x in linked or len(catalogue.tables) == 1]
    named = {name: TableSpec() for name in unnamed} | dict(schema.tables)
    return named | {x: replace(named.get(x, TableSpec()), drop=True) for x in catalogue.excluded}


def _doubtful(
    tables: dropped.Specs, named: dropped.Specs, catalogue: Catalogue
) -> dict[str, list[str]]:
    top = next(iter(tables))
    return {
        name: [
            column
            for column, other in dropped.loose_links(name, named, catalogue)
            if (column,) != spec.keys.primary
            if not any(column in x.columns for x in spec.keys.links)
            if names.is_people(other) or not (spec.parent or names.is_thing(other))
            # The steward has chosen between two kinds of people by naming the parent.
            if not (names.is_unit(top) and (name == top or named[name].parent))
        ]
        for name, spec in tables.items()
    }
