"""An engine's SQL as SQLGlot's syntax trees. Nothing is executed."""

import logging

import sqlglot
from sqlglot import exp

DIALECTS = {
    "postgresql": "postgres", "mysql": "mysql", "mssql": "tsql", "duckdb": "duckdb",
    "sqlite": "sqlite",
}  # fmt: skip


def parsed(text: str, engine: str) -> list[exp.Expr]:
    """One for each statement, or none if it cannot be parsed."""
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        return [x for x in sqlglot.parse(text, read=DIALECTS[engine]) if x is not None]
    except (sqlglot.errors.SqlglotError, RecursionError):
        return []
