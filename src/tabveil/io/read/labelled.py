"""Stata, SPSS and SAS files. Value labels replace their codes, and display formats tell dates."""

import codecs
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tabveil.io.read import display, frames
from tabveil.io.read.cells import Cells, Code, Storage, Table
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, SettingError, SetupError

READERS = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav", ".por": "read_por"}
READERS |= {".sas7bdat": "read_sas7bdat", ".xpt": "read_xport"}

_FORMATS = {".dta": display.STATA, ".sas7bdat": display.SAS, ".xpt": display.SAS}


class Coded(NamedTuple):
    """A column in which each labelled code has a word of its own, though labels may repeat."""

    cells: Cells
    codes: dict[str, Code]
    labels: dict[str, str]


@dataclass(frozen=True, eq=False)
class LabelledTable(Table):
    """In `cells`, codes with one label are one value.

    Were they told apart only where a label repeats, one person's label could respell others' cells.
    """

    coded: dict[str, Coded] = field(default_factory=dict)
    """The columns with value labels, for a copy that keeps every code."""

    def keep(self, rows: Array) -> "LabelledTable":
        coded = {name: x._replace(cells=x.cells.at(rows)) for name, x in self.coded.items()}
        return replace(self, cells=super().keep(rows).cells, coded=coded)


def library(task: str) -> Any:
    try:
        import pyreadstat
    except ImportError:
        raise SetupError(
            f"{task} files needs pyreadstat. Install it: pip install pyreadstat"
        ) from None
    return pyreadstat


def read(path: Path, encoding: str | None) -> Table:
    pyreadstat = library(f"Reading {path.suffix}")
    suffix = path.suffix.lower()
    if encoding and suffix == ".por":
        raise SettingError(f"{path} states its own characters. Leave out --encoding.", "dialect")
    reader = getattr(pyreadstat, READERS[suffix])
    # The library knows encodings by iconv's names, which Python's own mostly are.
    options: dict[str, Any] = {"encoding": codecs.lookup(encoding).name} if encoding else {}
    options["output_format"] = "dict"
    kinds = {} if suffix in (".por", ".xpt") else {"user_missing": True}
    try:
        about = reader(str(path), metadataonly=True, **options)[1]
        limits.check_shape(path, about.number_columns, about.number_rows or 0)
        columns, about = reader(str(path), disable_datetime_conversion=True, **kinds, **options)
        labels = dict(about.variable_value_labels)
        # SAS keeps labels in a catalogue beside the table.
        for catalogue in (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")):
            if suffix == ".sas7bdat" and catalogue.exists():
                sets = pyreadstat.read_sas7bcat(str(catalogue), **options)[1].value_labels
                labels |= {n: sets[f] for n, f in about.variable_to_label.items() if f in sets}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
        raise InputError(
            f"{path} is damaged, or its text is in another encoding. "
            "Save it again, or give --encoding."
        ) from None
    # These formats store whole numbers and dates as floats, so only "text" says anything.
    strings = {name for name, kind in about.readstat_variable_types.items() if kind == "string"}
    storage = [
        replace(
            Storage(n, "text", "String", native="string") if n in strings else Storage(n),
            label=about.column_names_to_labels.get(n) or "",
        )
        for n in columns
    ]
    formats = _FORMATS.get(suffix, display.SPSS)
    found = [_column(n, list(x), labels.get(n, {}), about, formats) for n, x in columns.items()]
    table = frames.table_of(path, storage, [cells for cells, _ in found], "file")
    coded = {name: x for name, (_, x) in zip(table.layout.names, found, strict=True) if x}
    codes = {  # Of a label's several codes, the first.
        name: {x.labels[word]: code for word, code in reversed(x.codes.items())}
        for (name, n) in zip(table.layout.names, columns, strict=True)
        if n not in strings and (x := coded.get(name))
    }
    return LabelledTable(table.layout, table.cells, codes=codes, coded=coded)


def _is_absent(about: Any, name: str, value: Any) -> bool:
    """Stata and SAS give a letter for a kind of missing, and SPSS a number that it lists."""
    if isinstance(value, str):
        return about.readstat_variable_types[name] != "string"
    ranges = about.missing_ranges.get(name, ())
    return value is not None and any(x["lo"] <= value <= x["hi"] for x in ranges)


def _column(
    name: str, values: list[Any], labels: dict[Any, str], about: Any, formats: display.Formats
) -> tuple[Cells, Coded | None]:
    stored = about.readstat_variable_types[name]
    moment = display.reading(formats, about.original_variable_types[name] or "")
    labels = {code: label for code, label in labels.items() if label.strip()}  # Still an answer.

    def unlabelled(value: Any) -> str:
        if value is None or value != value:
            return ""
        if isinstance(value, str):
            return f".{value}" if _is_absent(about, name, value) else value
        number = frames.positional(np.float32(value) if stored == "float" else float(value))
        if _is_absent(about, name, value):
            return f"missing ({number})"
        try:
            return frames.text_of(moment(value)) if moment else number
        except (OverflowError, ValueError):
            return f"not a date ({number})"

    places: dict[Any, int] = {}
    index = np.array([places.setdefault(value, len(places)) for value in values], np.uint32)
    absent = pl.Series([_is_absent(about, name, value) for value in places], dtype=pl.Boolean)

    def cells(words: dict[Any, str]) -> Cells:
        texts = pl.Series([words.get(x) or unlabelled(x) for x in places], dtype=pl.String)
        once = Cells.of(texts, absent if absent.any() else None)
        return Cells(once.texts, once.index[index], absent=once.objects)

    if not labels:
        return cells(labels), None
    words = {code: f"{label} ({code})" for code, label in labels.items()}
    codes = {word: Code(code, _is_absent(about, name, code)) for code, word in words.items()}
    return cells(labels), Coded(cells(words), codes, {words[x]: labels[x] for x in labels})
