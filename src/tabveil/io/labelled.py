"""Write a Stata or an SPSS file."""

import errno
import itertools
import os
import re
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from tabveil.io import variables
from tabveil.io.read.labelled import library
from tabveil.io.variables import Stored, Variable
from tabveil.runtime import limits
from tabveil.runtime.errors import OutputError

FORMATS = (".dta", ".sav")
_SPSS_STRING_BYTES = 32_767
_STATA_NAME_BYTES = 129
_STATA_WORDS = (
    r"(_all|_b|_coef|_cons|_n|_N|_pi|_pred|_rc|_se|_skip|byte|double|float|if|in|int|long|strL"
    r"|using|with|str\d.*)"
)
_SPSS_WORDS = "(?i)ALL|AND|BY|EQ|GE|GT|LE|LT|NE|NOT|OR|TO|WITH"


def check_size(suffix: str, rows: int, columns: int = 1) -> None:
    if rows * columns > limits.OUTPUT_CELLS:
        raise OutputError(
            f"A {suffix} file is made in memory, so it holds at most {limits.OUTPUT_CELLS:,} "
            "cells. Ask for fewer --rows, or write CSV or Parquet."
        )


def write(file: BinaryIO, suffix: str, pages: Iterable[Sequence[Variable]]) -> None:
    """The library cannot add to a file, so all the pages are held."""
    pyreadstat, stata, whole = library(f"Writing {suffix}"), suffix == ".dta", _whole(suffix, pages)
    given = [variable.name for variable in whole]
    columns = [variables.stored(variable, stata) for variable in whole]
    for name, column in zip(given, columns, strict=True):
        check_strings(suffix, name, column.cells)
    names = _legal_names(given, stata)
    drafts = [f"v{i}_" for i in range(len(names))] if stata else names  # See `_rename`.
    named = dict(zip(drafts, columns, strict=True))
    frame = pl.DataFrame({name: column.cells for name, column in named.items()})
    options: dict[str, Any] = {
        "column_labels": [_label(v, name, stata) for v, name in zip(whole, names, strict=True)],
        "variable_value_labels": {name: dict(c.labels) for name, c in named.items() if c.labels},
        "variable_format": {name: c.shown for name, c in named.items() if c.shown},
    }
    if stata:
        options["version"] = 14  # The first with Unicode. Later ones only add room for columns.
        options["missing_user_values"] = {n: list(c.missing) for n, c in named.items() if c.missing}
    else:
        options["missing_ranges"] = {n: _ranges(c.missing) for n, c in named.items() if c.missing}
        options["variable_measure"] = dict(zip(names, map(_measure, whole, columns), strict=True))
    writer = pyreadstat.write_dta if stata else pyreadstat.write_sav
    try:
        _by_path(file, lambda path: writer(frame, path, **options))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise OSError(errno.EIO, str(error)) from None
    _reset_clock(file, stata)
    if stata:
        _rename(file, names)


def _whole(suffix: str, pages: Iterable[Sequence[Variable]]) -> list[Variable]:
    held, rows = [], 0
    for page in pages:
        rows += len(page[0].values)
        check_size(suffix, rows, len(page))
        held.append(page)
    return [variables.joined(column) for column in zip(*held, strict=True)]


def check_strings(suffix: str, name: str, cells: pl.Series) -> None:
    """Stata's long strings have no limit that a cell could reach."""
    is_limited = suffix == ".sav" and cells.dtype == pl.String
    if is_limited and (cells.str.len_bytes() > _SPSS_STRING_BYTES).any():
        raise OutputError(
            f"A cell of column {name!r} has more than {_SPSS_STRING_BYTES:,} bytes, which is "
            f"the limit for a string in a {suffix} file. Drop the column, or write CSV or Parquet."
        )


def _legal_names(given: Sequence[str], stata: bool) -> list[str]:
    """A name that is legal already has the first claim to itself."""
    fold: Callable[[str], str] = str if stata else str.casefold
    claimed = {fold(name) for name in given if _legal(name, "", stata) == name}
    names, taken = [], set[str]()
    for name in given:
        for n in itertools.count(1):
            new = _legal(name, f"_{n}" if n > 1 else "", stata)
            if fold(new) not in taken and (new == name or fold(new) not in claimed):
                break
        names.append(new)
        taken.add(fold(new))
    return names


def _legal(name: str, ending: str, stata: bool) -> str:
    others = "0123456789_" if stata else "0123456789_.@#$"
    name = "".join(c if c.isalpha() or c in others else "_" for c in name)
    starts_well = name[:1].isalpha() or (stata and name[:1] == "_")
    if not starts_well or re.fullmatch(_STATA_WORDS if stata else _SPSS_WORDS, name):
        name = f"v_{name}"
    name = name[: 32 - len(ending)] if stata else _cut(name, 64 - len(ending))
    return re.sub(r"\.$", "_", name + ending)


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _label(variable: Variable, name: str, stata: bool) -> str | None:
    given = variable.name
    label = ": ".join(filter(None, ["" if given == name else given, variable.label]))
    return (label[:80] if stata else _cut(label, 255)) or None


def _ranges(missing: Sequence[Any]) -> list[Any]:
    return list(missing) if len(missing) <= 3 else [{"lo": min(missing), "hi": max(missing)}]


def _measure(variable: Variable, column: Stored) -> str:
    if variable.ordered:
        return "ordinal"
    is_label = variable.values.dtype in (pl.Null, pl.Boolean) or column.cells.dtype == pl.String
    return "nominal" if is_label else "scale"


def _by_path(file: BinaryIO, write_to: Callable[[str], None]) -> None:
    """The library wants a path, and a draft has none. Unix gives each open file one."""
    if (own := Path(f"/dev/fd/{file.fileno()}")).exists():
        write_to(str(own))
        return
    with tempfile.TemporaryDirectory() as folder:
        write_to(str(path := Path(folder, "draft")))
        with path.open("rb") as draft:
            shutil.copyfileobj(draft, file)


def _rename(file: BinaryIO, names: Sequence[str]) -> None:
    """Give a .dta file's columns their names, and each set of labels that of its column.

    The library would name a set by its column and a count, which can pass Stata's 32 characters or
    repeat another. Names are fields of one width, in sections that the file's map points to.
    """
    file.seek(0)
    file.seek(file.read(512).index(b"<map>") + len("<map>"))
    starts = struct.unpack("=14Q", file.read(14 * 8))
    fields = [name.encode().ljust(_STATA_NAME_BYTES, b"\0") for name in names]
    file.seek(starts[3] + len("<varnames>"))
    file.write(b"".join(fields))
    file.seek(start := starts[6] + len("<value_label_names>"))
    sets = [file.read(_STATA_NAME_BYTES).partition(b"\0")[0] for _ in names]
    new = dict(zip(sets, fields, strict=True)) | {b"": bytes(_STATA_NAME_BYTES)}
    file.seek(start)
    file.write(b"".join(new[name] for name in sets))
    file.seek(starts[11] + len("<value_labels>"))
    while file.read(len("<lbl>")) == b"<lbl>":
        (size,), start = struct.unpack("=i", file.read(4)), file.tell()
        name = file.read(_STATA_NAME_BYTES).partition(b"\0")[0]
        file.seek(start)
        file.write(new[name])
        file.seek(3 + size + len("</lbl>"), os.SEEK_CUR)  # Three bytes of padding.


def _reset_clock(file: BinaryIO, stata: bool) -> None:
    """The header's time would tell how long the run took."""
    file.seek(0)
    file.seek(file.read(512).index(b"<timestamp>") + 12 if stata else 92)
    file.write(b"01 Jan 2000 00:00" if stata else b"01 Jan 0000:00:00")
