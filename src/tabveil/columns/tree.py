"""The shape of a database: a tree of tables about people, and public tables beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tabveil.columns import dropped, names
from tabveil.columns.dropped import Said
from tabveil.columns.schema import Schema, TableSpec
from tabveil.io.read.header import Expected
from tabveil.io.read.keys import Catalogue, ForeignKey
from tabveil.runtime.errors import SchemaError, TabveilError, suggest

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
    def protected(self) -> tuple[str, str | None]:
        """The table and the column that the people are read from."""
        spec = self.tables[self.written[0]]
        return self.written[0], spec.link if spec.parent else spec.key

    def ancestors(self, name: str) -> list[str]:
        """From the parent upwards."""
        parent = self.tables[name].parent
        return [parent, *self.ancestors(parent)] if parent else []

    def children(self, name: str) -> list[str]:
        return [child for child, spec in self.tables.items() if spec.parent == name]

    def spec(self, name: str) -> TableSpec:
        return self.tables.get(name) or self.public[name]

    def expected(self, name: str) -> Expected:
        """What the reader may take for granted about the table's header."""
        spec = self.spec(name)
        distant = spec.parent not in (None, self.top)
        return Expected(spec.schema.columns, spec.link or spec.key, spec.schema.categories, distant)

    def check_header(self, name: str, columns: Sequence[str]) -> None:
        spec = self.spec(name)
        roles = [("key", spec.key), ("link", spec.link), ("order", spec.order)]
        is_first = spec.parent == self.top and self.tables[self.top].drop
        flags = {"link": " or by --person", "order": " or by --order"} if is_first else {}
        for role, column in (*roles, *(("lookup", x) for x in spec.lookups)):
            if column is not None and column not in columns:
                raise SchemaError(
                    f"The table {name!r} has no column {column!r}, which is its {role} in the "
                    f"schema{flags.get(role, '')}. {suggest(column, columns)}"
                )


def tree_of(schema: Schema, catalogue: Catalogue, said: Said | None = None) -> Tree:
    """The schema's tables, with what it leaves unsaid taken from the database's declared keys."""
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
    linked = {name for key in catalogue.foreign for name in (key.table, key.parent)}
    unnamed = [x for x in catalogue.tables if x in linked or len(catalogue.tables) == 1]
    named = {name: TableSpec() for name in unnamed} | dict(schema.tables)
    specs = {name: spec for name, spec in named.items() if not spec.drop}
    if len(specs) > MOST_TABLES:
        raise SchemaError(
            f"There are {len(specs)} tables, and the limit is {MOST_TABLES}. They share one "
            "budget, so give the others drop = true."
        )
    for key in (x for x in catalogue.foreign if x.table in specs and specs[x.table].public):
        is_kept = any(specs[key.table].schema.spec(x).type != "drop" for x in key.columns)
        if is_kept and key.parent in specs and not specs[key.parent].public:
            raise SchemaError(
                f"The table {key.table!r} is public, and would be released whole, but it links to "
                f"the people in {key.parent!r}. Take public = true from it, or drop it."
            )
    specs = {name: _with_declared(name, specs, catalogue) for name in specs}
    specs = dict(dropped.with_people(specs, named, catalogue, said or Said()))
    specs = {name: _checked(name, specs) for name in specs}
    public = {name: spec for name, spec in specs.items() if spec.public}
    tables = _in_order({n: x for n, x in specs.items() if not x.public}, catalogue.name)
    top = next(iter(tables))
    doubtful = {
        name: [
            column
            for column, other in dropped.loose_links(name, named, catalogue)
            if column not in (spec.key, spec.link, *spec.lookups)
            if names.is_people(other) or not (spec.parent or names.is_thing(other))
            # The steward has chosen between two kinds of people by naming the parent.
            if not (names.is_unit(top) and (name == top or named[name].parent))
        ]
        for name, spec in tables.items()
    }
    return Tree(tables, public, tuple(x for x in catalogue.tables if x not in named), doubtful)


def _with_declared(name: str, specs: Mapping[str, TableSpec], catalogue: Catalogue) -> TableSpec:
    """A declared link does not count if the schema drops its table or one of its columns."""
    keys = [
        x
        for x in catalogue.foreign
        if x.table in specs and x.parent in specs and not specs[x.table].public
        if all(specs[x.table].schema.spec(column).type != "drop" for column in x.columns)
    ]
    used = [x.parent_columns for x in keys if x.parent == name]
    own = next((x[0] for x in (*used, catalogue.primary.get(name, ())) if len(x) == 1), None)
    spec = replace(specs[name], key=specs[name].key or own)
    for key in keys:
        if key.parent == name and len(key.columns) == 1 and key.parent_columns != (spec.key,):
            raise SchemaError(
                f"{key.table!r} links to {key.parent_columns[0]!r} of {name!r}, whose key is "
                f"{spec.key!r}, but a table has one key. Make that column its key in the schema, "
                f'or give {key.columns[0]!r} type = "drop".'
            )
        if key.table == name:
            spec = _with_link(spec, key, specs[key.parent])
    return spec


def _with_link(spec: TableSpec, key: ForeignKey, other: TableSpec) -> TableSpec:
    if len(key.columns) > 1:
        raise SchemaError(
            f"{key.table!r} links to {key.parent!r} by several columns, "
            f"{', '.join(key.columns)}, which is not supported. Join them into one."
        )
    (column,) = key.columns
    if other.public:
        return replace(spec, lookups={column: key.parent, **spec.lookups})
    if (
        spec.parent in (None, key.parent)
        and spec.link in (None, column)
        and key.parent != key.table
    ):
        return replace(spec, parent=key.parent, link=column)
    problem = f"has two links to tables about people, {spec.parent!r} and {key.parent!r}"
    raise SchemaError(
        f"The table {key.table!r} {'links to itself' if key.parent == key.table else problem}, "
        "but the tables must form a tree. If one holds nothing private, give it public = true in "
        f'the schema; or give a link such as {column!r} type = "drop".'
    )


def _checked(name: str, specs: Mapping[str, TableSpec]) -> TableSpec:
    """A link that is not named is called what the parent's key is."""
    spec = specs[name]

    def refuse(problem: str) -> TabveilError:
        return SchemaError(f"In the schema, the table {name!r} {problem}")

    for other in filter(None, (spec.parent, *spec.lookups.values())):
        if other not in specs:
            raise refuse(f"links to {other!r}, which is not listed. {suggest(other, specs)}")
        if specs[other].key is None:
            raise refuse(f'links to {other!r}, which has no key. Give it one, as in key = "id".')
    if private := [x for x in spec.lookups.values() if not specs[x].public]:
        raise refuse(
            f"looks up {private[0]!r}, which is not public. A table has one parent among the "
            "tables about people. If the other holds nothing private, give it public = true."
        )
    if spec.public and spec.key is not None and spec.schema.spec(spec.key).type == "drop":
        if any(name in other.lookups.values() for other in specs.values()):
            raise refuse(f"is looked up by {spec.key!r}, which is dropped. Keep that column.")
        spec = replace(spec, key=None)
    if spec.parent is None:
        if spec.link or spec.order or spec.max_rows:
            raise refuse("has no parent, which link, order and max_rows need. Name it.")
        return spec
    if spec.public:
        raise refuse("is public, and would be released whole, but has a parent. Remove one.")
    if specs[spec.parent].public:
        raise refuse(
            f"has the public table {spec.parent!r} as its parent. Name it in lookups instead, as "
            f'in lookups = {{ {spec.link or "code"} = "{spec.parent}" }}.'
        )
    spec = replace(spec, link=spec.link or specs[spec.parent].key)
    if spec.order is not None and spec.order in (spec.key, spec.link):
        raise refuse(
            "is in the order of its key or link, which is made anew. Name a date or number."
        )
    if spec.order is not None and spec.schema.spec(spec.order).type == "drop":
        raise refuse(f"is in the order of {spec.order!r}, which is dropped. Keep that column.")
    return replace(spec, max_rows=1) if spec.key == spec.link else spec


def _in_order(specs: Mapping[str, TableSpec], source: object) -> dict[str, TableSpec]:
    if not specs:
        raise SchemaError(
            f"Say how the tables of {source} are linked, with [tables.NAME] in a schema. "
            "tabveil schema drafts one."
        )
    order = [name for name, spec in specs.items() if spec.parent is None]
    if len(order) > 1:
        raise SchemaError(
            f"The tables {', '.join(map(repr, order))} have no parent, but only one may be at the "
            "top. Give each other a parent, public = true or drop = true in the schema."
        )
    for parent in order:
        order += [name for name, spec in specs.items() if spec.parent == parent]
    if cycle := [name for name in specs if name not in order]:
        raise SchemaError(
            f"The parents of {', '.join(map(repr, cycle))} lead round in a cycle, but the tables "
            "must form a tree. Take the parent from the table whose rows are the people."
        )
    return {name: specs[name] for name in order}
