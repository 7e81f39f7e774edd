"""Polars, pandas and Arrow tables, read into cells. Column types are public; levels are not."""

import datetime
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import polars as pl
from polars.exceptions import PanicException, PolarsError

from tabveil.io.read import header
from tabveil.io.read.cells import Cells, Family, Layout, Storage, Table
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, TabveilError

Origin = Literal["file", "polars", "pandas", "arrow"]
_PLAIN_NUMBERS = (
    pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64,
    pl.Float32, pl.Float64,
)  # fmt: skip
_PERIOD, _BOOL8 = "pandas.period", "arrow.bool8"
"""Arrow's extensions that are not read as the type that stores them."""
MOST_DIGITS = 38


def read(data: Any, categories: Collection[str] = ()) -> Table:
    library = next(
        (
            kind.__module__.split(".")[0]
            for kind in type(data).__mro__
            if kind.__name__ in ("DataFrame", "Table", "RecordBatch")
            and kind.__module__.split(".")[0] in ("pandas", "pyarrow")
        ),
        None,
    )
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        frame = data.lazy().collect()
        levels = [x.categories.to_list() if isinstance(x, pl.Enum) else None for x in frame.dtypes]
        return _with_levels(from_polars("The table", frame, "polars"), levels)
    if library == "pandas":
        given = [(x, data.iloc[:, i]) for i, x in enumerate(data.columns)]
        given = [(x, _as_labels(cells) if str(x) in categories else cells) for x, cells in given]
        columns = [_read(_from_pandas, *pair) for pair in given]
        levels = [_read(_pandas_levels, *pair) for pair in given]
    elif library == "pyarrow":
        given = arrow_columns(data)
        columns = [_read(_from_arrow, *pair) for pair in given]
        for i, field in enumerate(data.schema):
            if any(key.startswith(b"_PL_ENUM") for key in field.metadata or ()):
                columns[i] = replace(columns[i][0], dtype="Enum"), columns[i][1]
        levels = [_read(_arrow_levels, *pair) for pair in given]
    else:
        raise InputError(
            f"Cannot read a {type(data).__name__}. Give a path, or a pandas, Polars or Arrow table."
        )
    origin: Origin = "pandas" if library == "pandas" else "arrow"
    table = table_of("The table", [s for s, _ in columns], [c for _, c in columns], origin)
    return _with_levels(table, levels)


def _with_levels(table: Table, levels: list[list[str] | None]) -> Table:
    """None is for a column that is no ordered categorical."""
    found = {n: x for n, x in zip(table.layout.names, levels, strict=True) if x is not None}
    columns = tuple(replace(s, ordered=s.name in found) for s in table.layout.columns)
    return replace(table, layout=replace(table.layout, columns=columns), levels=found)


def _pandas_levels(label: object, column: Any) -> list[str] | None:
    """They are read as a column of their own, so that they are spelled as the cells are."""
    import pandas as pd

    if not getattr(column.dtype, "ordered", False):
        return None
    each = pd.Categorical.from_codes(range(len(column.cat.categories)), dtype=column.dtype)
    return _texts(_from_pandas(label, pd.Series(each))[1])


def _arrow_levels(name: str, column: Any) -> list[str] | None:
    import pyarrow as pa

    if not getattr(column.type, "ordered", False):
        return None
    each = [chunk.dictionary for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    if not all(levels.equals(each[0]) for levels in each):  # Joined, the rows would order them.
        raise InputError(
            f"Column {name!r} is ordered, but its chunks have different levels. Give all the same "
            "dictionary, or convert the column to text."
        )
    return _texts(_from_arrow(name, pa.chunked_array(each[:1], column.type.value_type).unique())[1])


def _texts(cells: Cells) -> list[str]:
    return cells.texts.gather(cells.index).to_list()


def _read(reader: Callable[..., object], name: object, column: Any) -> Any:
    try:
        return reader(name, column)
    except TabveilError:
        raise
    except (ValueError, NotImplementedError, PolarsError, PanicException):
        raise InputError(
            f"Column {name!r} has a type that is not supported, or is damaged. "
            "Convert it to text or to a plain number, or leave it out."
        ) from None


def from_polars(name: object, frame: pl.DataFrame, origin: Origin) -> Table:
    limits.check_shape(name, frame.width)
    columns = list(map(_unwrapped, frame))
    return table_of(name, list(map(_storage, columns)), list(map(_cells, columns)), origin)


def _unwrapped(column: pl.Series) -> pl.Series:
    """An extension, such as R's labelled numbers, as the type that stores it."""
    if not isinstance(dtype := column.dtype, pl.BaseExtension) or dtype.ext_name() == _PERIOD:
        return column
    return column.ext.storage() != 0 if dtype.ext_name() == _BOOL8 else column.ext.storage()


def arrow_columns(table: Any) -> list[tuple[str, Any]]:
    """Periods come as bytes. Until pandas has run, only a field's notes tell them from integers."""
    import pyarrow as pa

    columns = []
    for field, column in zip(table.schema, table.columns, strict=True):
        is_period = (field.metadata or {}).get(b"ARROW:extension:name") == _PERIOD.encode()
        columns.append((field.name, pa.nulls(len(column), pa.binary()) if is_period else column))
    return columns


def table_of(name: object, storage: list[Storage], cells: list[Cells], origin: Origin) -> Table:
    if not storage:
        raise InputError(f"{name} has no columns. Give a table with at least one.")
    limits.check_shape(name, len(storage))
    names = header.unique_names([column.name for column in storage])
    renamed = tuple(replace(column, name=n) for column, n in zip(storage, names, strict=True))
    return Table(Layout(renamed, origin), dict(zip(names, cells, strict=True)))


def text_of(value: object) -> str:
    """One Python object as a cell. No object makes this fail."""
    try:
        if value is None or value != value:
            return ""
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if isinstance(value, datetime.timedelta):
            hours, rest = divmod(abs(value), datetime.timedelta(hours=1))
            clock = (datetime.datetime.min + rest).time().isoformat()
            return f"{'-' if value.days < 0 else ''}{hours:02}{clock[2:]}"
        return str(value).encode(errors="replace").decode()
    except Exception:  # pandas.NA has no truth value, and an unknown object may raise anything.
        return ""


def positional(number: Any) -> str:
    """The shortest digits that give this float back, with no exponent. -0.0 is 0."""
    return np.format_float_positional(number + 0, trim="-")


def is_unusual(kind: Any) -> bool:
    """Whether an Arrow type needs `series_of`."""
    offset = (getattr(kind, "tz", None) or " ")[0] in "+-"
    return offset or hasattr(kind, "extension_name") or hasattr(kind, "precision")


def series_of(name: str, column: Any) -> pl.Series:
    """An Arrow column in a type that Polars has. One that is not supported comes as bytes."""
    import pyarrow as pa

    column.validate(full=True)
    kind = column.type
    if pa.types.is_dictionary(kind):
        series = series_of(name, column.cast(kind.value_type))
        return series.cast(pl.Categorical) if series.dtype == pl.String else series
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name in ("arrow.uuid", "arrow.json"):
            return pl.Series(name, [text_of(x) or None for x in column.to_pylist()], pl.String)
        if kind.extension_name != _PERIOD:
            series = series_of(name, column.cast(kind.storage_type))
            return series != 0 if kind.extension_name == _BOOL8 else series
        column = pa.nulls(len(column), pa.binary())
    elif pa.types.is_decimal(kind):  # Arrow takes a precision from the largest cell.
        fits = kind.precision <= MOST_DIGITS and 0 <= kind.scale <= MOST_DIGITS
        column = column.cast(pa.decimal128(MOST_DIGITS, kind.scale) if fits else pa.string())
    elif pa.types.is_timestamp(kind) and is_unusual(kind):
        column = column.cast(pa.timestamp(kind.unit, "UTC"))
    elif kind == pa.month_day_nano_interval() or pa.types.is_union(kind):
        column = pa.nulls(len(column), pa.binary())
    return pl.Series(name, column)


def _storage(column: pl.Series) -> Storage:
    dtype = column.dtype
    families: dict[Family, bool] = {
        "integer": dtype.is_integer() or dtype == pl.Duration,
        "real": dtype.is_float() or dtype.is_decimal(),
        "text": dtype in (pl.String, pl.Categorical, pl.Enum),
        "boolean": dtype == pl.Boolean,
        "date": dtype == pl.Date,
        "datetime": dtype == pl.Datetime,
        "time": dtype == pl.Time,
    }
    family: Family = next((family for family, fits in families.items() if fits), "opaque")
    return Storage(
        column.name,
        family,
        type(dtype).__name__,
        unit=getattr(dtype, "time_unit", None),
        zone=getattr(dtype, "time_zone", None),
        precision=getattr(dtype, "precision", None),
        scale=getattr(dtype, "scale", None),
        categorical=dtype in (pl.Categorical, pl.Enum),
    )


def _cells(column: pl.Series) -> Cells:
    column, family = column.alias(""), _storage(column).family  # A name may read as a pattern.
    if family == "opaque":  # Refused by name, unless the schema drops it.
        return Cells(pl.Series([""]), np.zeros(len(column), np.uint32))
    if family in ("date", "datetime"):
        # Through integers, as Polars cannot spell every value that it can hold.
        unit = getattr(column.dtype, "time_unit", "D")
        moments = column.to_physical().cast(pl.Int64).fill_null(-(2**63)).to_numpy()
        distinct, index = _distinct(moments)
        texts = pl.Series(np.datetime_as_string(distinct.view(f"M8[{unit}]")), dtype=pl.String)
        return Cells(texts.replace("NaT", ""), index)
    if column.dtype in _PLAIN_NUMBERS and column.count():
        return _numbers(column)
    if column.dtype.is_decimal():  # One cell's places must not lengthen the others.
        return Cells.of(column.cast(pl.String).str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "${1}"))
    if family == "time":
        return Cells.of(column.dt.strftime("%H:%M:%S%.f"))
    return Cells.of(
        (column.to_physical() if column.dtype == pl.Duration else column).cast(pl.String)
    )


def _distinct(keys: Array) -> tuple[Array, Array]:
    from tabveil.io.read.indexing import distinct  # Text files need no Numba.

    return distinct(keys)


def _numbers(column: pl.Series) -> Cells:
    """Only the distinct ones are spelled. They are told apart by their bits, as -0.0 equals 0.0."""
    values = column.drop_nulls().to_numpy()
    bits, index = _distinct(values.view(f"i{values.itemsize}").astype(np.int64, copy=False))
    texts = pl.Series(bits.astype(f"i{values.itemsize}").view(values.dtype)).cast(pl.String)
    if column.has_nulls():
        present, index = index, np.full(len(column), len(texts), np.uint32)
        index[column.is_not_null().to_numpy()] = present
        texts = texts.append(pl.Series([""]))
    return Cells.of(texts).at(index) if (texts == "NaN").sum() > 1 else Cells(texts, index)


def _from_arrow(name: str, column: Any) -> tuple[Storage, Cells]:
    import pyarrow as pa

    native, categorical = str(column.type), pa.types.is_dictionary(column.type)
    if categorical:  # The width of the indices would tell how many levels there are.
        column = column.cast(column.type.value_type)
        native = str(column.type)
    series = series_of(name, column)
    storage = _storage(series)
    # A struct's fields and a decimal's precision may come from cells.
    is_plain = not (pa.types.is_decimal(column.type) or hasattr(column.type, "extension_name"))
    native = native if is_plain and storage.family != "opaque" else ""
    return replace(storage, native=native, categorical=categorical), _cells(series)


def _from_pandas(label: object, column: Any) -> tuple[Storage, Cells]:
    import pandas as pd

    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    dtype = column.dtype.categories.dtype if categorical else column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "Oc":
        storage, cells = Storage(str(label), "object"), _objects(column.astype(object).tolist())
    else:
        import pyarrow as pa

        if isinstance(dtype, pd.PeriodDtype):
            array = pa.array(_starts(column.astype(dtype).array), from_pandas=True)
        elif isinstance(dtype, pd.IntervalDtype | pd.SparseDtype):
            array, dtype = pa.array(_spelled(column), pa.string()), "string"
        elif getattr(dtype, "storage", None) == "python":  # Arrow refuses a broken character.
            array = pa.array(_spelled(column), pa.string())
        else:
            array = pa.array(column, from_pandas=True)
        storage, cells = _from_arrow(str(label), array)
        if isinstance(dtype, pd.ArrowDtype) and storage.categorical:  # Less the indices' width.
            categorical, dtype = True, pd.ArrowDtype(array.type.value_type)
    number = int(label) if isinstance(label, int | np.integer) else None
    native = str(dtype) if storage.native or storage.family == "object" else ""
    return replace(storage, native=native, categorical=categorical, number=number), cells


def _as_labels(column: Any) -> Any:
    """Periods as they are printed. Any other column stays as it is."""
    if column.dtype == "category" and str(column.cat.categories.dtype).startswith("period["):
        return column.cat.rename_categories(column.cat.categories.astype("string"))
    return column.astype("string") if str(column.dtype).startswith("period[") else column


def _starts(periods: Any) -> Any:
    """Each period's first day, or its first moment if it is shorter than a day."""
    unit = "us" if periods.freq.rule_code in ("h", "min", "s", "ms", "us", "ns") else "D"
    return periods.asfreq(unit, "start").asi8.view(f"M8[{unit}]")


def _spelled(column: Any) -> list[str]:
    """Cell by cell. Converting a whole column, pandas respells every level if one is missing."""
    if column.dtype != "category":
        return [text_of(value) for value in column]
    levels = [*map(text_of, column.cat.categories), ""]
    return [levels[code] for code in column.cat.codes]


def _objects(values: list[object]) -> Cells:
    """Arrow would infer a type from the cells, and fail on an odd one."""
    texts = [x if type(x) is str and x.isascii() else text_of(x) for x in values]
    marks = pl.Series([not isinstance(x, str) for x in values], dtype=pl.Boolean)
    return Cells.of(pl.Series(texts, dtype=pl.String), marks)
