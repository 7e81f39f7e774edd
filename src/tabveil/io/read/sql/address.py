"""Where a SQL database is. An `Address` never shows its password."""

import contextlib
import importlib
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from tabveil.io.read.definition import Engine
from tabveil.runtime.errors import SettingError, SetupError

_ENGINES: dict[str, Engine] = {
    "postgresql": "postgresql", "postgres": "postgresql", "mysql": "mysql", "mariadb": "mysql",
    "mssql": "mssql", "sqlserver": "mssql", "duckdb": "duckdb", "sqlite": "sqlite",
}  # fmt: skip
_EXTRAS = {
    "postgresql": ("postgres", "sqlalchemy", "psycopg"),
    "mysql": ("mysql", "sqlalchemy", "pymysql"),
    "mssql": ("sqlserver", "sqlalchemy"),
    "duckdb": ("duckdb", "duckdb"),
}
"""The extra, and the packages that it brings."""
_DRIVERS = {"postgresql": "psycopg", "mysql": "pymysql", "mssql": "mssqlpython"}
_MARKS: dict[Engine, bytes] = {"sqlite": b"SQLite format 3\x00", "duckdb": b"(?s).{8}DUCK"}


@dataclass(frozen=True, eq=False)
class Address:
    engine: Engine
    given: Any = field(repr=False)
    """The path, the URL or the SQLAlchemy engine."""
    file: Path | None = None
    url: Any = field(default=None, repr=False)
    """Of a server, with the driver to use."""
    schema: str | None = None
    table: str | None = None
    may_replace: bool = False
    """Whether an output may replace tables there."""

    def __str__(self) -> str:
        options = (f"{x}={getattr(self, x)}" for x in ("schema", "table") if getattr(self, x))
        url, query = self.url, "&".join(options)
        place = self.file or url.create(self.engine, url.username, None, *url[3:6])
        return f"{place}?{query}" if query else str(place)


def address_of(given: Any, may_replace: bool = False) -> Address | None:
    """For a URL, a SQLAlchemy engine, a DuckDB file or a SQLite file that exists."""
    if isinstance(given, Address):
        return replace(given, may_replace=True) if may_replace else given
    if type(given).__module__.startswith("sqlalchemy."):
        text = getattr(given, "url", given).render_as_string(hide_password=False)
        options: Any = getattr(given, "get_execution_options", dict)()
        moved = options.get("schema_translate_map") or {}
        found = _of_url(text, given, moved.get(None))
    elif not isinstance(given, str | os.PathLike):
        return None
    elif isinstance(given, str) and re.match(r"[A-Za-z][\w+]+://", given):
        found = _of_url(given, given, None)
    elif engine := _engine_of(Path(given)):
        found = Address(engine, given, Path(given))
    else:
        return None
    need(found.engine)
    return replace(found, may_replace=may_replace)


def need(engine: Engine, *more: str) -> None:
    extra, *packages = _EXTRAS.get(engine, [""])
    try:
        for package in (*packages, *more):
            importlib.import_module(package)
    except ImportError:
        raise SetupError(
            f"This database needs {package}, which comes with the extra [{extra}]. "
            f'Install it: pip install ".[{extra}]"'
        ) from None


def _engine_of(path: Path) -> Engine | None:
    """A pipe is not looked at, as it can be read only once."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(16)
            if found := [engine for engine, x in _MARKS.items() if re.match(x, start)]:
                return found[0]
    return "duckdb" if path.suffix.lower() in (".duckdb", ".ddb") else None


def _of_url(text: str, given: Any, schema: str | None) -> Address:
    scheme, _, rest = text.partition("://")
    if (engine := _ENGINES.get(scheme.lower().partition("+")[0])) is None:
        raise SettingError(
            f"{scheme}:// is not supported. Give a file, or a URL that starts with postgresql://, "
            "mysql://, mariadb://, mssql://, duckdb:/// or sqlite:///."
        )
    path, _, query = rest.rpartition("@" if engine in _DRIVERS else "\0")[2].partition("?")
    options = dict(parse_qsl(query))
    chosen: dict[str, Any] = {
        "schema": options.get("schema", schema),
        "table": options.get("table"),
    }
    if engine in _DRIVERS:
        return Address(engine, given, url=_server_url(engine, text), **chosen)
    if path[:1] != "/" or path[1:] in ("", ":memory:"):
        raise SettingError(f"A {engine} database must be in a file, as in {engine}:///clinic.db.")
    return Address(engine, given, Path(path[1:]), **chosen)


def _server_url(engine: Engine, text: str) -> Any:
    need(engine)
    import sqlalchemy

    try:
        # An @ after the password's start would turn the password's end into the host's name.
        if re.search(r"://[^:/]*:[^@]*(@|[?&]\w+=).*@", text):
            raise ValueError
        url = sqlalchemy.make_url(text).difference_update_query(["schema", "table"])
    except (ValueError, sqlalchemy.exc.ArgumentError):
        raise SettingError(
            f"The URL cannot be read. Write it as {engine}://USER@HOST:PORT/DATABASE, and an @ in "
            "a password as %40. Better, leave the password to the driver's own file or variable."
        ) from None
    if engine == "mssql" and "+" in url.drivername:  # Any of its drivers will do.
        return url
    need(engine, *(["mssql_python"] if engine == "mssql" else []))
    return url.set(drivername=f"{engine}+{_DRIVERS[engine]}")
