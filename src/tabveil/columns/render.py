"""Decoded rows as a table: spelled as the input was, or in the input's types."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.io.read import dates, numbers
from tabveil.io.read.cells import Code, Layout, Storage
from tabveil.io.variables import Variable
from tabveil.runtime.arrays import Array

_ROWS_FOR_A_TEXT = 100


def label_texts(column: Column, pieces: Array, blank: Collection[int] = ()) -> pl.Series:
    """Null where the piece is a bin, or a label in `blank`. It has no name, as Polars may take
    one for a pattern."""
    texts = [
        None if x.role == "loose" or i in blank else x.text for i, x in enumerate(column.labels)
    ]
    return pl.Series([None] * len(column.bins) + texts, dtype=pl.String)[pieces]


def spelled(column: Column, decoded: DecodedRows, compact: bool = False) -> pl.Series:
    """As a text file has it. An empty cell is null. If `compact`, it may be an Enum."""
    texts, places = _spellings(column, decoded)
    return (compacted(texts, places.size) if compact else texts)[places].alias(column.name)


def compacted(texts: pl.Series, rows: int) -> pl.Series:
    """Rows that repeat a few texts are written far sooner as an Enum than as strings."""
    is_few = rows > _ROWS_FOR_A_TEXT * (len(texts) + _ROWS_FOR_A_TEXT)
    return texts.cast(pl.Enum(texts.drop_nulls().unique())) if is_few else texts


def _spellings(column: Column, decoded: DecodedRows) -> tuple[pl.Series, Array]:
    """Some texts, and each row's place among them."""
    pieces, blank = decoded.pieces[column.name], [not x.text for x in column.labels]
    texts = label_texts(column, np.arange(column.codes.size), np.flatnonzero(blank).tolist())
    if not (column.bins or column.boxes):
        return texts, pieces
    # Each distinct value is spelled once, and stands after the labels.
    values, index = np.unique(np.nan_to_num(decoded.values[column.name]), return_inverse=True)
    if column.boxes:
        separator, *boxes = column.boxes
        lists = (separator.join(x for i, x in enumerate(boxes) if int(m) >> i & 1) for m in values)
        own = pl.Series([x or column.labels[0].text or None for x in lists], dtype=pl.String)
        return own, index
    has_value = (pieces < len(column.bins)) | column.has_role("loose")[pieces]
    places = np.where(has_value, len(texts) + index, pieces)
    return texts.append(column.notation.spell(values)), places


def is_missing(column: Column, decoded: DecodedRows) -> pl.Series:
    if column.boxes:
        return pl.Series(decoded.values[column.name] == 0)
    return pl.Series(column.has_role("missing")[decoded.pieces[column.name]])


def typed(column: Column, storage: Storage, decoded: DecodedRows) -> pl.Series:
    """In the input's type if it had one, and otherwise in the type that suits the column."""
    dtype = _dtype(column, storage)
    if column.bins and dtype != pl.String:
        series = _from_values(column, decoded.values[column.name], dtype)
        if column.labels and storage.family in ("integer", "real"):  # Such as -1 for missing.
            each = from_texts(label_texts(column, np.arange(len(column.pieces))), dtype)
            series = series.fill_null(each[decoded.pieces[column.name]])
    elif not (column.bins or column.boxes):
        # A column of strings keeps its own spelling of missing.
        blanks = () if storage.family == "text" else ("missing",)
        blank = {i for i, x in enumerate(column.labels) if x.role in blanks or not x.text}
        each = label_texts(column, np.arange(len(column.labels)), blank)
        series = from_texts(each, dtype)[decoded.pieces[column.name]]
    else:
        series = spelled(column, decoded).alias("")
        if storage.family != "text":
            series = series.set(is_missing(column, decoded), None)
        series = from_texts(series, dtype)
    return series.alias(column.name)


def storage_dtype(storage: Storage) -> Any:
    if storage.dtype in ("Datetime", "Duration"):
        zone = [storage.zone] if storage.dtype == "Datetime" else []
        return getattr(pl, storage.dtype)(storage.unit, *zone)
    if storage.dtype == "Decimal":
        return pl.Decimal(storage.precision, storage.scale or 0)
    if storage.family in ("text", "opaque"):
        return pl.String()
    dtype = getattr(pl, storage.dtype, None)
    if not (isinstance(dtype, type) and issubclass(dtype, pl.DataType)):
        raise ValueError(f"{storage.dtype!r} is not a type")
    return dtype()


def _dtype(column: Column, storage: Storage) -> Any:
    if storage.dtype == "Decimal" and storage.scale is None:  # The input's scale is private.
        places = [len(x.text.partition(".")[2]) for x in column.labels if x.role == "value"]
        return pl.Decimal(storage.precision, max([column.notation.decimals, *places]))
    if storage.family not in ("free", "object"):
        return storage_dtype(storage)
    if column.holds != "value":
        return {"text": pl.String(), "integer": pl.Int64(), "boolean": pl.Boolean()}[column.holds]
    if column.kind == "integer":
        ends = [(b.low, b.high) for b in (column.anchor.own_bins if column.anchor else column.bins)]
        return pl.Int64() if np.abs(ends).max() * column.notation.step < 2**63 else pl.Float64()
    zone = "UTC" if column.notation.zone else None
    time = pl.Duration("us") if column.notation.elapsed else pl.Time()
    kinds = {"date": pl.Date(), "datetime": pl.Datetime("us", zone), "time": time}
    return kinds.get(column.kind, pl.Float64())


def from_texts(texts: pl.Series, dtype: Any) -> pl.Series:
    """Null where a text is no value of `dtype`."""
    if dtype == pl.Boolean:
        return texts.str.to_lowercase().replace_strict(
            {"true": True, "false": False}, default=None, return_dtype=pl.Boolean
        )
    if dtype in (pl.Date, pl.Datetime, pl.Time):
        return _from_seconds(dates.seconds(dates.parts(texts), True), dtype)
    if dtype == pl.Duration:
        return texts.cast(pl.Int64, strict=False).cast(dtype)
    return texts.cast(dtype, strict=False)


def _from_values(column: Column, values: Array, dtype: Any) -> pl.Series:
    if column.notation.temporal and dtype.is_temporal():
        return _from_seconds(values - column.notation.offset, dtype)
    if column.notation.temporal:  # A stamp that was stored as an integer.
        return column.notation.spell(values).cast(dtype, strict=False)
    series = pl.Series(values, nan_to_null=True)
    if dtype.is_decimal():
        places = min(dtype.scale, column.notation.decimals)
        texts = numbers.spell_all(np.nan_to_num(values), places, 0, "{}")
        return texts.set(series.is_null(), None).cast(dtype, strict=False)
    if dtype.is_float():
        return series.cast(dtype)
    return series.cast(pl.Int64 if dtype == pl.Duration else dtype, strict=False).cast(dtype)


def _from_seconds(seconds: Array, dtype: Any) -> pl.Series:
    stamps = dates.stamps(seconds)
    if dtype == pl.Duration:
        return stamps.to_physical().cast(dtype)
    if zone := getattr(dtype, "time_zone", None):
        stamps = stamps.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return stamps.cast(dtype)


def typed_frame(columns: Sequence[Column], layout: Layout, decoded: DecodedRows) -> pl.DataFrame:
    result = []
    for column, storage in zip(columns, storage_of(columns, layout), strict=True):
        series = typed(column, storage, decoded)
        if storage.dtype == "Enum":  # The input's list of levels is private; this one is not.
            series = series.cast(
                pl.Enum(list(dict.fromkeys(x.text for x in column.labels)))
                if not column.bins
                else pl.Categorical
            )
        elif storage.categorical and series.dtype == pl.String:
            series = series.cast(pl.Categorical)
        result.append(series)
    return pl.DataFrame(result)


def keeps_strings(storage: Storage, layout: Layout) -> bool:
    """A string of a statistics file stays one, as the analyst's code compares it with text."""
    return layout.origin == "file" and storage.native == "string"


def _variable(page: "DecodedPage", column: Column, storage: Storage) -> Variable:
    """For Stata and SPSS, which can keep words among numbers as labels."""
    decoded, codes = page.decoded, page.codes.get(column.name, {})
    untyped = storage.family in ("free", "object")
    is_mixed = untyped and bool(column.bins) and not column.notation.unit
    values = typed(replace(column, holds="value") if is_mixed else column, storage, decoded)
    name, values = column.name, values.alias("")  # A name may read as a pattern.
    is_category = values.dtype == pl.String and not (
        column.bins or column.boxes or keeps_strings(storage, page.layout)
    )
    words = label_texts(column, decoded.pieces[name])
    if not (is_mixed or is_category):
        return Variable(name, values, words.clear(len(words)), label=storage.label)
    if is_category:
        values = pl.Series(dtype=pl.Null).clear(len(words))
    missing = [x.text for x in column.labels if x.role == "missing"]
    blanks = ["", *(x for x in missing if x.strip().lower() in numbers.MISSING_WORDS)]
    words = words.set(words.is_in(blanks).fill_null(False) | values.is_not_null(), None)
    shown = (x.text for x in column.labels if x.role in ("value", "other") and x.text)
    levels = list(dict.fromkeys(shown)) if is_category else []
    own = {text: Code(codes.get(text, Code()).value, True) for text in missing}
    ordered = is_category and (storage.ordered or column.ordered)
    return Variable(name, values, words, levels, {**codes, **own}, storage.label, ordered)


class DecodedPage(NamedTuple):
    """Decoded rows, as `io.write` takes them."""

    columns: Sequence[Column]
    layout: Layout
    decoded: DecodedRows
    codes: Mapping[str, Mapping[str, Code]] = {}
    """The input's own. A synthesis has none: see `Table.codes`."""

    def spelled(self, compact: bool = False) -> pl.DataFrame:
        return pl.DataFrame([spelled(column, self.decoded, compact) for column in self.columns])

    def typed(self) -> pl.DataFrame:
        return typed_frame(self.columns, self.layout, self.decoded)

    def for_sheet(self) -> Iterator[tuple[pl.Series, int]]:
        columns, layout, decoded, _ = self
        for column, storage in zip(columns, storage_of(columns, layout), strict=True):
            values = typed(column, storage, decoded)
            if (
                column.bins
                and not (column.notation.temporal or column.notation.unit)
                and storage.family == "free"
            ):
                values = pl.Series(decoded.values[column.name], nan_to_null=True)
            yield values, column.notation.min_decimals

    def variables(self) -> list[Variable]:
        pairs = zip(self.columns, storage_of(self.columns, self.layout), strict=True)
        return [_variable(self, column, storage) for column, storage in pairs]


def storage_of(columns: Sequence[Column], layout: Layout) -> list[Storage]:
    by_name = {storage.name: storage for storage in layout.columns}
    return [by_name[column.name] for column in columns]


def as_given(frame: pl.DataFrame, columns: Sequence[Column], layout: Layout) -> Any:
    """The same kind of table as the input was. A file gives Polars."""
    pairs = list(zip(columns, storage_of(columns, layout), strict=True))
    if layout.origin == "pandas":
        import pandas as pd

        labels = [s.name if s.number is None else s.number for _, s in pairs]
        series = [_to_pandas(frame[c.name], c, s) for c, s in pairs]
        return pd.DataFrame(dict(zip(labels, series, strict=True)))
    if layout.origin == "arrow":
        import pyarrow as pa

        return pa.table({c.name: _to_arrow(frame[c.name], c, s) for c, s in pairs})
    enums = {
        c.name: _ranked(frame[c.name], c, s)[0] for c, s in pairs if s.ordered or s.dtype == "Enum"
    }
    return pl.DataFrame(
        [x.cast(pl.String).cast(pl.Enum(enums[x.name])) if x.name in enums else x for x in frame]
    )


def _ranked(series: pl.Series, column: Column, storage: Storage) -> tuple[pl.Series, pl.Series]:
    """An ordered categorical's levels, and each row's place among them.

    They are the column's values, and then whatever else a row holds, such as "(other)".
    """
    series = _plain(series).alias("")
    pieces = np.flatnonzero(column.has_role("value") & (not column.bins))
    each = DecodedRows({column.name: pieces}, {column.name: np.full(pieces.size, np.nan)})
    levels = pl.concat([typed(column, storage, each).alias(""), series.unique().sort()])
    levels = levels.drop_nulls().unique(maintain_order=True)
    places = levels.to_frame("level").with_row_index("place")
    found = series.to_frame("level").join(places, "level", "left", maintain_order="left")
    return levels, found["place"].cast(pl.Int32)


def _plain(series: pl.Series) -> pl.Series:
    return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series


def _to_pandas(series: pl.Series, column: Column, storage: Storage) -> Any:
    import pandas as pd

    if storage.categorical and (storage.ordered or column.ordered):
        levels, places = _ranked(series, column, storage)
        dtype = pd.CategoricalDtype(pd.Index(_pandas_values(levels, storage)), ordered=True)
        return pd.Series(pd.Categorical.from_codes(places.fill_null(-1).to_numpy(), dtype=dtype))
    result = _pandas_values(_plain(series), storage)
    return result.astype("category") if storage.categorical else result


def _pandas_values(series: pl.Series, storage: Storage) -> Any:
    import pandas as pd

    native = storage.native
    if storage.family == "object":
        return pd.Series(series.to_list(), dtype=object)
    if native.startswith("period["):  # Whatever moment was drawn lies in some period.
        return pd.Series(pd.PeriodIndex(series.to_pandas(), dtype=native)).rename(None)
    result = series.to_pandas(use_pyarrow_extension_array=True)
    if series.has_nulls() and native.islower() and "[" not in native:  # NumPy's have no null.
        native = {"bool": "boolean"}.get(
            native, native.replace("uint", "UInt").replace("int", "Int")
        )
    with contextlib.suppress(TypeError, ValueError, NotImplementedError):
        result = (
            result if "pyarrow" in native or series.dtype.is_integer() else series.to_pandas()
        ).astype(native)
    return result.rename(None)


def _to_arrow(series: pl.Series, column: Column, storage: Storage) -> Any:
    import pyarrow as pa

    if storage.ordered:
        levels, places = _ranked(series, column, storage)
        values = _arrow_values(levels, storage)
        return pa.DictionaryArray.from_arrays(places.to_arrow(), values, ordered=True)
    array = _arrow_values(_plain(series), storage)
    return array.dictionary_encode() if storage.categorical else array


def _arrow_values(series: pl.Series, storage: Storage) -> Any:
    import pyarrow as pa

    array = series.to_arrow()
    with contextlib.suppress(ValueError, NotImplementedError):  # Then the type is right already.
        zoned = storage.family == "datetime" and storage.native.startswith("timestamp[s")
        array = array.cast(
            pa.timestamp("s", storage.zone) if zoned else pa.type_for_alias(storage.native)
        )
    return array
