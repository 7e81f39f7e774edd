"""The definition of a table that is to be written: the input's, in the output's dialect."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from tabveil.io import conditions
from tabveil.io.read.definition import Constraint, Definition, Engine, SqlColumn
from tabveil.io.read.keys import Keys
from tabveil.io.sql.placeholders import made_up
from tabveil.io.sql.target import Target
from tabveil.io.sql.types import column_for

_PLAIN_ACTIONS = r"( ?ON (UPDATE|DELETE) (CASCADE|RESTRICT|SET NULL|SET DEFAULT))*"
_DEFERRAL = r"( ?DEFERRABLE INITIALLY (DEFERRED|IMMEDIATE))?"
_UNKNOWN = "it uses a function or a syntax that is not known"


class Designer:
    """For the tables of one output. Each comes after those that it links to, but for cycles."""

    def __init__(self, target: Target) -> None:
        self._target, self._engine = target, target.session.address.engine
        self.tables: dict[str, Definition] = {}
        self.notes: list[str] = []
        """Where they differ from the input's."""

    def lacks(self, table: str, what: object, why: str) -> None:
        self.notes.append(f"The table {table!r} is written without {what}: {why}.")

    def add(self, name: str, source: Definition, first: pl.DataFrame, is_drawn: bool) -> Definition:
        """Constraints and sequences keep their names, unless those could be taken."""
        session, known = self._target.session, self._target.known_types(source)
        is_copy = (source.engine, source.name) == (
            self._engine,
            name,
        ) and source.home != session.home
        columns, constraints = [], list(self._constraints(name, source))
        for column in source.columns:
            is_known = known is None or bool(column.levels) or column.type in known
            cells = first.get_column(column.name, default=None)
            own = column_for(self._engine, source, column, cells, is_known)
            own = own if own is column else self._as_its_key(source, own, is_drawn)
            own = replace(
                own,
                default=self._sql(source, own.default, f"the default of {own.name!r}", name),
                generated=self._sql(source, own.generated, f"the formula of {own.name!r}", name),
                sequence=own.sequence if is_copy else "",
            )
            can_fill = made_up(own, pl.Series([1]), conditions.Allowed(), False).count()
            if own.required and not can_fill and (is_drawn or cells is None):
                self.lacks(name, f"NOT NULL on {own.name!r}", "no value of its type can be made up")
                own = replace(own, required=False)
            if own.levels and not (own.named or own.type.startswith(("enum", "set"))):
                among = (
                    f"{session.quoted(own.name)} IN ({', '.join(map(session.literal, own.levels))})"
                )
                constraints.append(Constraint("check", "", (own.name,), among))
            columns.append(own)
        named = tuple(x if is_copy else replace(x, name="") for x in constraints)
        self.tables[name] = Definition(self._engine, name, tuple(columns), named)
        return self.tables[name]

    def _as_its_key(self, source: Definition, column: SqlColumn, is_drawn: bool) -> SqlColumn:
        """A link whose type is ours to choose gets that of its key, as some engines insist."""
        links = (x for x in source.of("foreign") if column.name in x.columns)
        for link in (x for x in links if x.table in self.tables):
            key = self.tables[link.table].by_name.get(link.key[link.columns.index(column.name)])
            if key and (is_drawn or key.kind in (column.kind, "text")):
                return replace(column, type=key.type, kind=key.kind, levels=key.levels)
        return column

    def _constraints(self, name: str, source: Definition) -> Iterator[Constraint]:
        """One on a column that is not written goes with it."""
        for old in (x for x in source.constraints if {*x.columns} <= {*source.by_name}):
            if old.method and source.engine != self._engine:
                continue
            new = replace(old, actions=_actions_for(self._engine, old, source))
            trees = [conditions.tree_of(source, x) for x in old.terms]
            trees += [conditions.check_of(source, old)] if old.condition else []
            texts = [conditions.spelled(x, self._engine) or "" for x in trees]
            if not all(texts):
                self.lacks(name, old, _UNKNOWN + ", or a column that is not written")
            elif texts:
                used = (y for x in trees for y in conditions.columns_in(x))
                columns = (
                    old.columns if old.columns and not old.terms else tuple(dict.fromkeys(used))
                )
                condition = texts.pop() if old.condition else ""
                yield replace(new, columns=columns, condition=condition, terms=tuple(texts))
            else:
                yield new

    def _sql(self, source: Definition, sql: str | None, what: str, name: str) -> str | None:
        text = sql and conditions.spelled(conditions.tree_of(source, sql), self._engine)
        if sql and not text:
            self.lacks(name, what, _UNKNOWN)
        return text


def completed(declared: Definition | None, names: Sequence[str], keys: Keys) -> Definition:
    """The input's definition. Where that is a file's, the schema's keys are part of it."""
    table = declared or Definition("sqlite", "", tuple(SqlColumn(x, "", "free") for x in names))
    own = {(x.columns, x.table): x.key for x in keys.links}  # An implied table has its own key.
    given = (replace(x, key=own.get((x.columns, x.table), x.key)) for x in table.constraints)
    known = {(x.kind, x.columns) for x in table.constraints}
    more = (x for x in _constraints_of(keys, table) if (x.kind, x.columns) not in known)
    return replace(table, constraints=(*given, *([] if table.is_strict else more)))


def _constraints_of(keys: Keys, table: Definition) -> Iterator[Constraint]:
    for key in (x for x in keys.candidates if x != table.primary):
        is_primary = key == keys.primary and not table.primary
        yield Constraint("primary" if is_primary else "unique", columns=key)
    for link in keys.links:
        yield Constraint("foreign", columns=link.columns, table=link.table, key=link.key)


def renamed(source: Definition, engine: Engine) -> tuple[Definition, Mapping[str, str]]:
    """With names that the engine can tell apart. Also the new name of each that is changed."""
    keys = {x for key in source.of("primary", "unique") for x in key.columns}
    names = [] if engine == "postgresql" else list(source.by_name)
    legal = {old: new for old, new in _legal_names(names, keys).items() if old != new}
    columns = (replace(x, name=legal.get(x.name, x.name)) for x in source.columns)
    constraints = (
        replace(x, columns=tuple(legal.get(y, y) for y in x.columns)) for x in source.constraints
    )
    return replace(source, columns=tuple(columns), constraints=tuple(constraints)), legal


def _actions_for(engine: Engine, link: Constraint, table: Definition) -> str:
    """Those that this engine has. To set NULL where none may be is to refuse."""
    found = re.fullmatch(f"(?P<rules>{_PLAIN_ACTIONS}){_DEFERRAL}", link.actions)
    if not found or engine == "duckdb":
        return ""
    if engine in ("postgresql", "sqlite"):
        return link.actions
    lacking = ["RESTRICT" if engine == "mssql" else "SET DEFAULT"]
    lacking += ["SET NULL"] if any(table.by_name[x].required for x in link.columns) else []
    return re.sub("|".join(lacking), "NO ACTION", found["rules"])


def _legal_names(given: Sequence[str], keys: Collection[str]) -> Mapping[str, str]:
    """To most engines age is AGE, so one gets a number. Never a key, which other tables name."""
    names, taken = dict[str, str](), set[bytes]()
    claimed = {name.encode().lower() for name in given}
    for name in sorted(given, key=lambda name: name not in keys):
        plain = name.replace("\0", " ")
        numbered = (f"{plain}_{n}" for n in itertools.count(2))
        free = (x for x in numbered if x.encode().lower() not in claimed)
        choices = itertools.chain([plain], free)
        names[name] = next(x for x in choices if x.encode().lower() not in taken)
        taken.add(names[name].encode().lower())
    return names
