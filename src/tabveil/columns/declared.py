"""What is known of a column for free: its entry in the schema, narrowed by its storage type."""

import math
import re
from dataclasses import replace

import numpy as np
import polars as pl

from tabveil.columns import render
from tabveil.columns.encode.column import Bin, Column, Formula, Holds, Label, Notation
from tabveil.columns.schema import TEMPORAL, Schema, Spec, label_of
from tabveil.io.read import dates, header, numbers
from tabveil.io.read.cells import Layout, Storage
from tabveil.runtime.errors import InputError, SchemaError, suggest

MAX_BINS = 32
SHORT_LIST = 64
"""A declared list of more values than this has its rare ones pooled."""
_ISO = {"date": dates.ISO_DATE, "datetime": dates.ISO_DATETIME, "time": dates.ISO_TIME}
_FITTING = {
    **dict.fromkeys(("integer", "real"), ("integer", "real")),
    **dict.fromkeys(("date", "datetime"), ("date", "datetime")),
    "time": ("time",),
    **dict.fromkeys(("boolean", "opaque"), ()),
}
"""The types that each kind of storage can have, beside a category."""
_STEPS = {"1f": 0.1, "2f": 0.01, "3f": 1e-3, "f": 1e-6, "%[STXs+]": 1, "%[MR]": 60, "%H": 3600}


def released_storage(layout: Layout, schema: Schema, person: str | None) -> list[Storage]:
    """The columns that will be released, once the schema is known to fit the table."""
    for name in schema.columns:
        if name not in layout.names:
            raise SchemaError(
                f"The schema has a column {name!r}, but the table has none. "
                f"{suggest(name, layout.names)}"
            )
    if person is not None:
        header.position("The table", person, layout.names)
    kept = [s for s in layout.columns if s.name != person and schema.spec(s.name).type != "drop"]
    if not kept:
        raise SchemaError("Every column is dropped. Keep at least one in the schema.")
    for storage in kept:
        _check(storage, schema.spec(storage.name))
    return kept


def check_supported(storage: Storage) -> None:
    if storage.family == "opaque" and storage.dtype != "Null":
        raise InputError(
            f"Column {storage.name!r} is stored as bytes, periods, lists or records, which are "
            'not supported. Convert it to text, or give it type = "drop" in the schema.'
        )


def _check(storage: Storage, spec: Spec) -> None:
    problem, fitting = None, _FITTING.get(storage.family)
    if fitting is not None and spec.type not in (None, "category", *fitting):
        problem = f"be of type {spec.type!r}"
    elif fitting is not None and spec.values is not None:
        texts = pl.Series([*map(label_of, spec.values), *filter(None, [spec.other])])
        odd = texts.filter(render.from_texts(texts, render.storage_dtype(storage)).is_null())
        problem = f"hold the value {odd[0]!r}" if len(odd) else None
    if problem:
        raise SchemaError(
            f"Column {storage.name!r} is stored as {storage.dtype}, so it cannot {problem}. "
            "Change its entry in the schema, or convert the column."
        )
    if spec.is_full and spec.values is None:
        low, high = bounds(storage, spec, finest_notation(storage, spec, None))
        if low is not None and high is not None and low > high:
            raise SchemaError(
                f"Column {storage.name!r} has no value between its min and max. Widen them."
            )


def finest_notation(
    storage: Storage, spec: Spec, date_order: str | None, kind: str | None = None
) -> Notation:
    """The notation as far as it is declared, on the finest grid that the column may need."""
    kind = kind or spec.type
    if kind in TEMPORAL:
        pattern = spec.format or _ISO["date" if storage.family == "date" else str(kind)]
        month, day = (pattern.replace("%-", "%").find(code) for code in ("%m", "%d"))
        day_first = not 0 <= month < day if spec.format else date_order != "mdy"
        step = dates.DAY if kind == "date" or storage.family == "date" else step_of(pattern)
        return Notation(
            True, step, pattern=pattern, declared=bool(spec.format), day_first=day_first
        )
    whole = kind == "integer" or storage.family == "integer"
    decimals = 0 if whole else 6 if spec.decimals is None else spec.decimals
    if storage.scale is not None:
        decimals = min(decimals, storage.scale)
    return Notation(False, 10.0**-decimals, decimals, decimals, "{}" + (spec.unit or ""))


def step_of(pattern: str) -> float:
    """The smallest difference that a strftime pattern shows, in seconds."""
    codes = pattern.replace("%-", "%")
    return next((step for code, step in _STEPS.items() if re.search(code, codes)), dates.DAY)


def bounds(storage: Storage, spec: Spec, notation: Notation) -> tuple[float | None, float | None]:
    """In ticks, rounded inwards."""
    lows, highs = ([] if x is None else [x] for x in (spec.low, spec.high))
    if limits := _storage_limits(storage, notation):
        lows.append(limits[0])
        highs.append(limits[1])
    low = float(math.ceil(round(max(lows) / notation.step, 6))) if lows else None
    high = float(math.floor(round(min(highs) / notation.step, 6))) if highs else None
    return low, high


def _storage_limits(storage: Storage, notation: Notation) -> tuple[float, float] | None:
    if storage.family == "datetime" and storage.unit == "ns":
        return -9.2e9, 9.2e9
    if storage.family == "integer":
        is_other = storage.dtype in ("Duration", "Int128", "UInt128")
        info = np.iinfo(np.dtype("int64" if is_other else storage.dtype.lower()))
        return float(info.min), float(info.max - (info.max >> 52))
    if storage.dtype == "Decimal":
        limit = min(10.0 ** ((storage.precision or 38) - (storage.scale or 0)), numbers.LARGEST)
        return -limit * (1 - 1e-15) + notation.step / 2, limit * (1 - 1e-15) - notation.step / 2
    return (-65504, 65504) if storage.dtype == "Float16" else None


def missing_labels(spec: Spec, code: int) -> tuple[Label, ...]:
    return (Label(spec.missing[0], code, role="missing"),) if spec.missing else ()


def holds_of(spec: Spec, storage: Storage) -> Holds:
    kinds = {type(value) for value in spec.values or ()}
    if storage.family in ("integer", "real", "boolean"):
        return "boolean" if storage.family == "boolean" else "integer"
    if spec.other is None and kinds == {bool}:
        return "boolean"
    fits = kinds == {int} and all(abs(int(value)) < 2**53 for value in spec.values or ())
    return "integer" if spec.other is None and fits else "text"


def stand_in(storage: Storage, spec: Spec, date_order: str | None = None) -> Column:
    """A fully declared column with no help from the data: equal bins, or a code for each value.

    Past `SHORT_LIST` values they share codes in turn, so the result serves only to try rules.
    """
    further = (spec.missing or ())[1:]
    if spec.derived:
        return derived(storage, spec, finest_notation(storage, spec, date_order))
    if spec.values is not None:
        labels = [Label(label_of(value), i % SHORT_LIST) for i, value in enumerate(spec.values)]
        labels += missing_labels(spec, min(len(labels), SHORT_LIST))
        if spec.other:
            labels.append(Label(spec.other, max(x.code for x in labels) + 1, role="other"))
        return replace(_category(storage, spec, labels), ordered=spec.ordered, missing=further)
    assert spec.type not in (None, "drop")
    notation = finest_notation(storage, spec, date_order)
    low, high = bounds(storage, spec, notation)
    assert low is not None and high is not None
    bins = tuple(Bin(a, b, code) for code, (a, b) in enumerate(equal_ranges(low, high, MAX_BINS)))
    column = Column(storage.name, spec.type, bins, notation=notation, low=low, high=high)
    holds = "text" if spec.unit else column.holds
    return replace(column, labels=missing_labels(spec, len(bins)), missing=further, holds=holds)


def _category(storage: Storage, spec: Spec, labels: list[Label]) -> Column:
    return Column(storage.name, "category", (), tuple(labels), holds=holds_of(spec, storage))


def derived(storage: Storage, spec: Spec, notation: Notation) -> Column:
    """It has one code, so the model spends nothing on it."""
    assert spec.derived is not None
    formula = Formula(spec.derived, True)
    blank = Label((spec.missing or ("",))[0], 0, role="missing")
    if spec.values is not None:
        labels = [*(Label(label_of(value), 0) for value in spec.values), blank]
        return replace(_category(storage, spec, labels), formula=formula)
    whole = notation.decimals == 0 and storage.family != "real"
    stored = storage.family if storage.family in TEMPORAL else "integer" if whole else "real"
    column = Column(storage.name, spec.type or stored, (Bin(0, 0, 0),), (blank,), notation)  # type: ignore[arg-type]
    low, high = bounds(storage, spec, notation)
    return replace(
        column, low=low, high=high, formula=formula, holds="text" if spec.unit else "value"
    )


def equal_ranges(low: float, high: float, count: int) -> list[tuple[float, float]]:
    starts = np.unique(
        np.minimum(np.ceil(low + np.arange(count) * ((high - low + 1) / count) - 1e-9), high)
    )
    return list(zip(starts.tolist(), [*(starts[1:] - 1).tolist(), high], strict=True))


def is_settled(storage: Storage, spec: Spec) -> bool:
    """Whether `stand_in` is the column itself, so that nothing needs to be asked."""
    if spec.derived:
        return spec.type not in (None, "real") or spec.decimals is not None
    if spec.values is not None:
        return len(spec.values) <= SHORT_LIST
    if not spec.is_full or (spec.type == "real" and spec.decimals is None):
        return False
    low, high = bounds(storage, spec, finest_notation(storage, spec, None))
    return low is not None and high is not None and high - low < MAX_BINS
