"""What a SQL database declares of a table. It is public, and a release keeps it.

Nothing in it comes from the rows: no statistics, no value of a sequence, no bound of a partition.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

Engine = Literal["postgresql", "mysql", "mssql", "duckdb", "sqlite"]
Kind = Literal[
    "free", "boolean", "integer", "decimal", "real", "text", "date", "time", "datetime", "zoned",
    "uuid", "binary", "json", "other",
]  # fmt: skip
"""A type, whatever the engine. "free" is none, and "other" is such as an array or an interval."""
NUMBERS, MOMENTS = ("integer", "decimal", "real"), ("date", "time", "datetime", "zoned")
_KINDS: dict[Kind, str] = {
    "free": "$",
    "other": r".*\]$|timetz|time\b.* with time zone",
    "boolean": "bool",
    "integer": r"u?(tiny|small|medium|big|huge)?int(eger|[248])?\b|year\b",
    "decimal": "numeric|decimal|(small)?money",
    "real": "real|float|double",
    "zoned": "timestamp.* with time zone|timestamptz|datetimeoffset",
    "datetime": "timestamp|(small)?datetime",
    "date": "date$",
    "time": r"time\b",
    "uuid": "uuid|uniqueidentifier",
    "binary": r"bytea|\w*blob|(var)?binary|image",
    "json": "json",
    "text": r"\w*(char|text|clob)|enum\b",
}
"""The start of a type's name. The first that matches counts."""
_BITS = {"tiny": 8, "small": 16, "int2": 16, "year": 16, "big": 64, "int8": 64, "huge": 64}


@dataclass(frozen=True)
class SqlColumn:
    name: str
    type: str
    """As its engine spells it. Of a domain, the base type."""
    kind: Kind
    required: bool = False
    default: str | None = None
    generated: str | None = None
    """The expression by which the engine works it out."""
    levels: tuple[str, ...] = ()
    """Of an enum, or of a set."""
    named: str = ""
    """The name of its enum or domain."""
    counter: Literal["", "default", "always"] = ""
    """Whether the engine numbers new rows, and whether it always does."""
    sequence: str = ""
    """The name of the sequence that does so."""
    refreshed: bool = False
    """MySQL's ON UPDATE CURRENT_TIMESTAMP."""

    @property
    def sizes(self) -> list[int]:
        """A length, or a precision and a scale."""
        found = re.match(r"[\w ]+\((\d+(, ?\d+)?)\)", self.type)
        return [int(x) for x in found[1].split(",")] if found else []

    @property
    def length(self) -> int | None:
        return self.sizes[0] if self.sizes and self.kind in ("text", "binary") else None

    @property
    def dtype(self) -> str:
        """Of an integer: the narrowest Polars type that holds it."""
        name = self.type.lower()
        bits = next((bits for word, bits in _BITS.items() if word in name), 32)
        return f"{'U' if re.search('^u|unsigned', name) else ''}Int{bits}"

    @property
    def most(self) -> int:
        """Of an integer: a value that it can count up to."""
        return 2 ** min(int(self.dtype.lstrip("UInt")) - self.dtype.startswith("I"), 62) - 1


@dataclass(frozen=True)
class Constraint:
    kind: Literal["primary", "unique", "check", "foreign", "index", "unique index"]
    """A unique index is one on expressions, or on some of the rows."""
    name: str = ""
    columns: tuple[str, ...] = ()
    condition: str = ""
    """Of a check, or of an index on some of the rows."""
    terms: tuple[str, ...] = ()
    """Of an index on expressions."""
    table: str = ""
    key: tuple[str, ...] = ()
    actions: str = ""
    """With `table` and `key`, of a foreign key: such as ON DELETE CASCADE."""
    method: str = ""
    """Of an index that is no B-tree: such as gin, or FULLTEXT."""

    def __post_init__(self) -> None:
        if self.kind == "foreign" and not 0 < len(self.columns) == len(self.key):
            raise ValueError("a foreign key must have a column for each of the key's")

    def __str__(self) -> str:
        words = {"primary": "PRIMARY KEY", "foreign": "FOREIGN KEY"}.get(self.kind, self.kind)
        inside = ", ".join(self.terms or self.columns) or self.condition
        return f"{words.upper()} {self.name}".strip() + f" ({inside[:200]})"


@dataclass(frozen=True)
class Definition:
    engine: Engine
    name: str
    """Empty for a query."""
    columns: tuple[SqlColumn, ...]
    constraints: tuple[Constraint, ...] = ()
    home: str = field(default="", compare=False)
    """A digest of where it is kept, so that no output replaces it."""

    @property
    def is_strict(self) -> bool:
        """Whether the engine holds cells to their column's type."""
        return self.engine != "sqlite"

    @property
    def by_name(self) -> dict[str, SqlColumn]:
        return {column.name: column for column in self.columns}

    @property
    def primary(self) -> tuple[str, ...]:
        return next((x.columns for x in self.of("primary")), ())

    def of(self, *kinds: str) -> list[Constraint]:
        return [x for x in self.constraints if x.kind in kinds]


def kind_of(type_name: str) -> Kind:
    return next((kind for kind, x in _KINDS.items() if re.match(x, type_name.lower())), "other")
