"""What the steward has entered for a project, and the options and the schema that it stands for."""

import copy
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

Entry = dict[str, Any]
"""A table of a schema: its top level, one of its `[tables]`, or one column."""
Names = dict[str, tuple[str, str]]
"""The table and the column of each name that an analysis may use."""


class Source(Struct):
    """An input, as the steward named it."""

    place: str
    """A path, from the project's folder if it is a copy. Or a server's URL, with no password."""
    table: str | None = None
    query: str | None = None
    dialect: dict[str, Any] = {}
    has_password: bool = False

    @property
    def is_server(self) -> bool:
        return "://" in self.place


class Choices(Struct):
    """All of it is typed or picked by the steward, or proposed from names. No row has a say."""

    people: int | None = None
    """A round figure, for the forecast."""
    rows_each: dict[str, float] = {}
    person: str | None = None
    max_rows: int | None = None
    order: str | None = None
    unit: str | None = None
    schema: Entry = {}
    """It also keeps what is entered for columns and links that are left out for now."""
    dropped: dict[str, list[str]] = {}
    """The columns that are left out, by table."""
    prior: Source | None = None
    epsilon: float | None = None
    delta: float = 1e-9
    method: str = "auto"
    target: str | None = None
    sensitive: list[str] = []
    rare: str = "bucket"
    logic: bool = True
    rows: int | None = None
    format: str | None = None
    holdout: bool = False
    hiding: dict[str, Any] = {}
    """Keywords of `hide`."""

    def entry(self, table: str) -> Entry:
        """The part of the schema with that table's columns. A lone table has no name."""
        return self.schema["tables"].setdefault(table, {}) if table else self.schema

    @property
    def tables(self) -> dict[str, Entry]:
        return self.schema.get("tables", {})

    def is_measured(self, table: str) -> bool:
        return not (self.entry(table).get("drop") or self.entry(table).get("public"))

    def is_dropped(self, table: str, column: str) -> bool:
        return (
            column in self.dropped.get(table, ()) or self.spec(table, column).get("type") == "drop"
        )

    def spec(self, table: str, column: str) -> Entry:
        return self.entry(table).get("columns", {}).get(column, {})

    def declared(self) -> Entry:
        """The schema of a run."""
        schema = copy.deepcopy(self.schema)
        tables = schema.get("tables", {"": schema})
        absent = {name for name, entry in tables.items() if entry.get("drop")}
        for name, entry in tables.items():
            for column in self.dropped.get(name, ()):
                entry.setdefault("columns", {})[column] = {"type": "drop"}
            for label, (columns, other) in lookups_of(entry).items():
                if absent & {name, other} or any(self.is_dropped(name, x) for x in columns):
                    del entry["lookups"][label]
        return schema

    def leave_out_others(self, tables: Iterable[str]) -> None:
        """Those that the schema does not name."""
        for name in {*tables} - {"", *self.tables}:
            self.entry(name)["drop"] = True

    def unit_options(self) -> dict[str, Any]:
        return {"person": self.person, "order": self.order, "unit": self.unit}

    def options(self) -> dict[str, Any]:
        """Keywords of `synthesize`, apart from its files."""
        return self.unit_options() | {
            "max_rows": self.max_rows,
            "epsilon": self.epsilon,
            "delta": self.delta,
            "method": self.method,
            "target": self.target,
            "rare": self.rare,
            "logic": None if self.logic else False,
        }


def lookups_of(entry: Entry) -> dict[str, tuple[list[str], str]]:
    """The columns of each of a table's lookups, and the table that they point to."""
    return {
        label: (listed(x.get("by", label)), x["table"]) if isinstance(x, dict) else ([label], x)
        for label, x in entry.get("lookups", {}).items()
    }


def listed(value: Any) -> list[Any]:
    """A schema may give one name where it takes a list."""
    return [] if value is None else list(value) if isinstance(value, list) else [value]
