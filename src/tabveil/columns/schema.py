"""The schema: what the steward declares about the table. It is public, and may be partial."""

import datetime
import math
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar, cast, get_args

import numpy as np
import polars as pl

from tabveil.columns.analysis import Analysis, ModelName
from tabveil.columns.encode.column import MAX_DECIMALS
from tabveil.io.read import dates, numbers
from tabveil.io.read.keys import Key, Keys, Link
from tabveil.runtime import limits
from tabveil.runtime.errors import SchemaError, about, is_count, suggest
from tabveil.runtime.files import PathLike, unreadable

Type = Literal["category", "integer", "real", "date", "datetime", "time", "drop"]
T = TypeVar("T")
Value = str | int | bool
TEMPORAL = ("date", "datetime", "time")

_ANY = {"missing", "derived", "asked_if", "description", "public"}
_RANGE = {"min", "max", "cuts"} | _ANY
_KEYS: dict[str | None, set[str]] = {
    None: _ANY | {"cuts"},
    "category": {"values", "values_file", "ordered", "other"} | _ANY,
    "integer": _RANGE | {"unit"},
    "real": _RANGE | {"decimals", "unit"},
    **dict.fromkeys(TEMPORAL, _RANGE | {"format"}),
}
MOST_ROWS = 100_000
"""Of one person. It keeps their effect on a selection score, and on the moments, within 64 bits."""
_MOST_CUTS = 60
_OWN_KEYS = {"columns", "rules", "analyses"}
"""Of a table, whether it is the only one or not."""


@dataclass(frozen=True)
class Spec:
    """One column's entry. None means not declared. Bounds on dates are seconds since 1970."""

    type: Type | None = None
    low: float | None = None
    high: float | None = None
    decimals: int | None = None
    format: str | None = None
    values: tuple[Value, ...] | None = None
    ordered: bool = False
    missing: tuple[str, ...] | None = None
    other: str | None = None
    cuts: tuple[float, ...] = ()
    unit: str | None = None
    derived: str | None = None
    asked_if: str | None = None
    description: str | None = None
    public: bool = False
    """In a public table: though it looks as if it identified people."""

    @property
    def is_numeric(self) -> bool:
        """Whether cells may be read as numbers."""
        has_integers = any(type(x) is int for x in self.values or ())
        return has_integers or self.type in (None, "integer", "real")

    @property
    def is_full(self) -> bool:
        """Whether the column's domain is declared: its values, or both of its bounds."""
        return self.values is not None or (self.low is not None and self.high is not None)


@dataclass(frozen=True)
class Imprint:
    """Who publishes the release, for its card."""

    title: str | None = None
    publisher: str | None = None
    contact: str | None = None
    by: str | None = None
    """The groups of its Table 1."""


@dataclass(frozen=True)
class Schema:
    columns: Mapping[str, Spec] = field(default_factory=dict)
    rules: tuple[str, ...] = ()
    drafted: bool = False
    """Whether `tabveil schema` wrote it from the data, with no noise."""
    reviewed: bool = False
    files: tuple[Path, ...] = ()
    """Those that it was read from."""
    analyses: tuple[Analysis, ...] = ()
    imprint: Imprint = Imprint()
    tables: Mapping[str, "TableSpec"] = field(default_factory=dict)
    """Of a database. The columns are then in these entries."""

    @property
    def categories(self) -> list[str]:
        return [name for name, spec in self.columns.items() if spec.type == "category"]

    def spec(self, name: str) -> Spec:
        return self.columns.get(name, Spec())


@dataclass(frozen=True)
class TableSpec:
    """One table's entry."""

    schema: Schema = field(default_factory=Schema)
    """Its own columns, rules and analyses."""
    keys: Keys = field(default_factory=Keys)
    order: str | None = None
    max_rows: int | None = None
    """For each row of the parent."""
    public: bool = False
    drop: bool = False

    @property
    def parent(self) -> str | None:
        return self.keys.parent

    def keeps(self, columns: Iterable[str]) -> bool:
        return all(self.schema.spec(name).type != "drop" for name in columns)


class _Problem(Exception):
    """A fault in the schema, before it is known where."""


@about("schema")
def load_schema(source: PathLike | Mapping[str, Any] | Schema | None) -> Schema:
    """From a TOML file, or from a dictionary of the same shape."""
    if source is None or isinstance(source, Schema):
        return source or Schema()
    name = "The schema" if isinstance(source, Mapping) else f"The schema {source}"
    try:
        if isinstance(source, Mapping):
            return _schema(source, [], Path())
        return _schema(tomllib.loads(_text(Path(source))), [Path(source)], Path(source).parent)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SchemaError(f"{name} is not valid TOML: {error}. Correct it there.") from None
    except _Problem as problem:
        raise SchemaError(f"{name}: {problem}") from None


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(limits.SCHEMA_BYTES + 1)
    except OSError as error:
        raise unreadable(path, error) from None
    if len(raw) > limits.SCHEMA_BYTES:
        raise _Problem(
            f"{path} is over {limits.SCHEMA_BYTES:,} bytes, which is the limit. Shorten it."
        )
    try:
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeError:
        text = raw.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _table(value: Any, where: str, keys: set[str] | None = None) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise _Problem(f"{where} must be a table of keys and values.")
    for key in value:
        if keys is not None and key not in keys:
            raise _Problem(f"{where} has an unknown key {key!r}. {suggest(str(key), sorted(keys))}")
    return value


def _schema(document: Mapping[str, Any], files: list[Path], folder: Path) -> Schema:
    _table(document, "the top level", _OWN_KEYS | {"draft", "card", "tables"})
    tables = _entries(document, "tables", "table", lambda _, x: _table_spec(x, files, folder))
    if tables and document.get("columns"):
        raise _Problem("with [tables], each column stands in its table: [tables.NAME.columns.X].")
    columns = _entries(document, "columns", "column", lambda _, x: _spec(x, files, folder))
    rules = _table(document.get("rules", {}), "[rules]", {"always"})
    draft = _table(document.get("draft", {}), "[draft]", {"reviewed"})
    always = _list(rules, "always", str) or ()
    _check_meaning(always)
    analyses = tuple(_entries(document, "analyses", "analysis", _analysis).values())
    card = _table(document.get("card", {}), "[card]", {"title", "publisher", "contact", "by"})
    imprint = Imprint(**{key: _string(card, key) for key in card})
    drafted, reviewed = "draft" in document, _flag(draft, "reviewed")
    return Schema(columns, always, drafted, reviewed, tuple(files), analyses, imprint, tables)


def _entries(
    document: Mapping[str, Any], key: str, noun: str, parse: Callable[[str, Any], T]
) -> dict[str, T]:
    found = {}
    for name, entry in _table(document.get(key, {}), f"[{key}]").items():
        try:
            found[str(name)] = parse(str(name), entry)
        except _Problem as problem:
            raise _Problem(f"in {noun} {name!r}, {problem}") from None
    return found


def _table_spec(value: Any, files: list[Path], folder: Path) -> TableSpec:
    names = ("key", "parent", "link", "order", "max_rows", "public", "lookups", "drop")
    entry = _table(value, "its entry", {*_OWN_KEYS, *names})
    if isinstance(entry.get("parent"), list | tuple):
        raise _Problem("a table has one parent. Name the other tables in lookups.")
    cap = entry.get("max_rows")
    if cap is not None and not (is_count(cap) and 1 <= cap <= MOST_ROWS):
        raise _Problem(f"max_rows must be a whole number from 1 to {MOST_ROWS:,}.")
    link = Link(_key(entry, "link"), _string(entry, "parent") or "")
    lookups = _table(entry.get("lookups", {}), "lookups")
    keys = Keys(
        _key(entry, "key"),
        link if link.columns or link.table else None,
        tuple(_lookup(lookups, name) for name in lookups),
    )
    own = _schema({name: entry[name] for name in _OWN_KEYS if name in entry}, files, folder)
    order, flags = _string(entry, "order"), (_flag(entry, x) for x in ("public", "drop"))
    return TableSpec(own, keys, order, cap and int(cap), *flags)


def _key(entry: Mapping[str, Any], key: str) -> Key:
    """One column's name, or a list of them."""
    found = _list(entry, key, str)
    if found is not None and not (all(map(str.strip, found)) and 0 < len(found) == len({*found})):
        raise _Problem(f'{key} must name a column, or several once each, as in ["site", "number"].')
    return found or ()


def _lookup(lookups: Mapping[str, Any], name: str) -> Link:
    if not isinstance(lookups[name], Mapping):
        return Link((str(name),), str(_string(lookups, name)))
    entry = _table(lookups[name], f"the lookup {name!r}", {"table", "by"})
    if not (table := _string(entry, "table")):
        raise _Problem(f'the lookup {name!r} needs its table, as in table = "teams".')
    return Link(_key(entry, "by") or (str(name),), table)


def _analysis(name: str, value: Any) -> Analysis:
    entry = _table(value, "its entry", {"formula", "model", "y", "x", "where", "time", "by"})
    model, y, where, time, by = (_string(entry, k) for k in ("model", "y", "where", "time", "by"))
    model = model.strip().lower() if model else "survival" if time else None
    if model not in (None, *get_args(ModelName)):
        raise _Problem(f"model {model!r} is unknown. {suggest(str(model), get_args(ModelName))}")
    if formula := _string(entry, "formula"):
        if {"y", "x", "time"} & set(entry):
            raise _Problem("formula stands for y, x and time. Remove those, or the formula.")
        from tabveil.columns.formula import from_formula  # It needs SQLGlot.

        found = from_formula(formula)
        if model and found.model not in (None, model) and (found.x or found.time):
            raise _Problem(f"the formula is of a {found.model} model. Remove the key model.")
        if by and found.model != "survival":
            raise _Problem("by goes with a formula of Surv(time, event). Remove it.")
        where = " AND ".join(f"({x})" for x in (found.where, where) if x) or None
        kind = cast(ModelName | None, model) or found.model
        return replace(found, name=name, model=kind, where=where, by=by)
    if y is None:
        raise _Problem('y is needed, as in y = "status = 1", or else a formula.')
    if model == "survival" and time is None:
        raise _Problem('a survival model needs the time of follow-up, as in time = "days".')
    if model != "survival" and (time or by):
        raise _Problem('time and by go with model = "survival". Remove them, or set the model.')
    x = _list(entry, "x", str) or ()
    return Analysis(name, y, x, cast(ModelName | None, model), where, time, by)


def _spec(value: Any, files: list[Path], folder: Path) -> Spec:
    entry = _table(value, "its entry", {"type"}.union(*_KEYS.values()))
    kind = entry.get("type", "category" if {"values", "values_file"} & set(entry) else None)
    if kind == "drop":
        return Spec("drop")
    if not isinstance(kind, str | None) or kind not in _KEYS:
        raise _Problem(f"the type {kind!r} is unknown. {suggest(str(kind), get_args(Type))}")
    for key in sorted(set(entry) - _KEYS[kind] - {"type"}):
        fits = " or ".join(repr(other) for other, keys in _KEYS.items() if key in keys)
        raise _Problem(f"{key} needs type = {fits}. Set the type, or remove {key}.")
    missing = _list(entry, "missing", str, int, float)
    spec = Spec(
        cast(Type | None, kind),
        low=_bound(entry, "min", kind),
        high=_bound(entry, "max", kind),
        decimals=_decimals(entry),
        format=_format(entry),
        values=_values(entry, files, folder),
        ordered=_flag(entry, "ordered"),
        missing=None if missing is None else tuple(dict.fromkeys(map(str, missing))),
        other=entry.get("other"),
        cuts=_cuts(entry, kind),
        unit=_string(entry, "unit"),
        derived=_string(entry, "derived"),
        asked_if=_string(entry, "asked_if"),
        description=_string(entry, "description"),
        public=_flag(entry, "public"),
    )
    _check_meaning([spec.derived, spec.asked_if])
    if spec.unit is not None and not re.fullmatch(f" ?{numbers.UNIT}", spec.unit):
        raise _Problem('unit must be the word after each number, as in unit = " kg".')
    if spec.asked_if and (spec.missing == () or spec.derived):
        raise _Problem(
            "asked_if leaves cells empty, so it goes with neither derived nor missing = []."
        )
    if spec.asked_if and spec.missing is None and spec.is_full:
        spec = replace(spec, missing=("",))
    if spec.derived and kind == "category" and spec.values is None:
        raise _Problem("a derived category needs its values. List them.")
    if spec.low is not None and spec.high is not None and spec.low > spec.high:
        raise _Problem("min is above max. Swap them.")
    if spec.ordered and spec.values is None:
        raise _Problem("ordered = true needs values, listed in their order.")
    if spec.other is not None and not (isinstance(spec.other, str) and spec.other):
        raise _Problem('other must be a name in quotes, such as other = "(other)".')
    labels = [*map(label_of, spec.values or ()), *(spec.missing or ()), *filter(None, [spec.other])]
    if len(set(labels)) < len(labels):
        repeated = pl.Series(labels).filter(pl.Series(labels).is_duplicated())[0]
        raise _Problem(f"{repeated!r} stands twice among values, missing and other. Keep one.")
    return spec


def _check_meaning(texts: Iterable[str | None]) -> None:
    for text in filter(None, texts):
        from tabveil.columns.slips import slip_in  # Only a schema with rules needs SQLGlot.

        if slip := slip_in(text):
            raise _Problem(f"{text[:200]!r} {slip}")


def label_of(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _string(entry: Mapping[str, Any], key: str) -> str | None:
    if key in entry and not (isinstance(entry[key], str) and entry[key].strip()):
        raise _Problem(f"{key} must be text in quotes.")
    return entry.get(key)


def _cuts(entry: Mapping[str, Any], kind: str | None) -> tuple[float, ...]:
    cuts = entry.get("cuts", ())
    if not isinstance(cuts, list | tuple) or len(cuts) > _MOST_CUTS or None in cuts:
        raise _Problem(f"cuts must be a list of at most {_MOST_CUTS} values, such as [18, 65].")
    return tuple(sorted({_bound({"cuts": cut}, "cuts", kind) or 0.0 for cut in cuts}))


def _flag(entry: Mapping[str, Any], key: str) -> bool:
    if not isinstance(value := entry.get(key, False), bool):
        raise _Problem(f"{key} must be true or false, without quotes.")
    return value


def _list(entry: Mapping[str, Any], key: str, *kinds: type) -> tuple[Any, ...] | None:
    if key not in entry:
        return None
    items = entry[key].tolist() if isinstance(entry[key], np.ndarray) else entry[key]
    items = [items] if isinstance(items, str) and key != "values" else items
    if isinstance(items, list | tuple | range):
        items = [item.item() if isinstance(item, np.generic) else item for item in items]
        if all(isinstance(item, kinds) for item in items):
            return tuple(items)
    what = "strings, integers or booleans" if key == "values" else "strings"
    raise _Problem(f'{key} must be a list of {what}, such as {key} = ["a", "b"].')


def _values(entry: Mapping[str, Any], files: list[Path], folder: Path) -> tuple[Value, ...] | None:
    values = _list(entry, "values", str, int)
    if "values_file" in entry:
        if values is not None or not isinstance(entry["values_file"], str | Path):
            raise _Problem("give either values, or values_file with the name of a file.")
        files.append(folder / entry["values_file"])
        values = tuple(dict.fromkeys(filter(None, map(str.strip, _text(files[-1]).split("\n")))))
    if values is not None and not 0 < len(values) <= limits.DECLARED_VALUES:
        raise _Problem(
            f"there are {len(values):,} values. List from 1 to {limits.DECLARED_VALUES:,}."
        )
    return values


def _bound(entry: Mapping[str, Any], key: str, kind: str | None) -> float | None:
    value = entry.get(key)
    if value is None:
        return None
    if kind in TEMPORAL:
        return _timestamp(value, key, kind)
    value = value.item() if isinstance(value, np.generic) else value
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and abs(value) <= numbers.LARGEST):
        raise _Problem(f"{key} must be a number within ±{numbers.LARGEST:g}, without quotes.")
    if kind == "integer" and value != math.floor(value):
        raise _Problem(f"{key} must be a whole number, or the type must be 'real'.")
    return float(value)


def _timestamp(value: Any, key: str, kind: str) -> float:
    expected: Any = datetime.time if kind == "time" else datetime.date
    try:
        if isinstance(value, str):
            parser = datetime.datetime if kind != "time" and len(value) > 10 else expected
            value = parser.fromisoformat(value)
        if not isinstance(value, expected):
            raise ValueError
        seconds = dates.seconds_of(value)
    except (ValueError, OverflowError):
        example = "08:30:00" if kind == "time" else "2020-12-31"
        raise _Problem(f"{key} must be written like {key} = {example}.") from None
    whole_day = kind == "datetime" and key == "max" and not isinstance(value, datetime.datetime)
    return seconds + dates.DAY - 1 if whole_day else seconds


def _decimals(entry: Mapping[str, Any]) -> int | None:
    value = entry.get("decimals")
    if value is not None and (type(value) is not int or not 0 <= value <= MAX_DECIMALS):
        raise _Problem(f"decimals must be a whole number from 0 to {MAX_DECIMALS}.")
    return value


def _format(entry: Mapping[str, Any]) -> str | None:
    pattern = entry.get("format")
    if pattern is None:
        return None
    try:
        # Python's microseconds, in Polars' spelling.
        pattern = pattern.replace(".%f", "%.6f").replace("%f", "%6f")
        back = dates.seconds_in_format(dates.spell(np.array([1.7e9]), pattern), pattern)
        suits_type = dates.has_date(pattern) == (entry["type"] != "time")
        if suits_type and "%" in pattern and not np.isnan(back[0]):
            return pattern
    except (AttributeError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        pass
    raise _Problem(
        f'the format {pattern!r} cannot be read back. Use strftime codes, as in "%d/%m/%Y".'
    )
