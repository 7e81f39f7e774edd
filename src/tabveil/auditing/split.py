"""Set a holdout aside before a release is made, so that an audit has people to compare with."""

import contextlib
import numbers
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from tabveil.columns import render
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column, Label
from tabveil.columns.render import DecodedPage
from tabveil.io import labelled, write
from tabveil.io.read import dates, parquet
from tabveil.io.read.cells import Cells, Layout, Storage, Table, remark_lines
from tabveil.io.variables import Variable
from tabveil.privacy.unit import PrivacyUnit
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import TabveilError, warn
from tabveil.runtime.files import PathLike, replacing

_PLAIN_NUMBER = r"^(0|-?[1-9][0-9]{0,8}|-?(0|[1-9][0-9]{0,6})\.[0-9]{0,6}[1-9])?$"
"""A sheet can hold it as a number, and show it as it was written."""
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?"
_SPELLINGS = {
    pl.Float64(): r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?",
    pl.Date(): "[0-9]{4}-[0-9]{2}-[0-9]{2}",
    pl.Datetime("us"): f"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([T ]{_CLOCK})?",
    pl.Time(): r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?",
    pl.Duration("us"): f"[0-9]{{0,2}}{_CLOCK}",
}
"""Those that have one meaning, so that a statistics file can store the value for the text."""

Writer = Callable[[BinaryIO, PathLike], None]


def check_share(share: float) -> None:
    if not isinstance(share, numbers.Real) or not 0 < share < 1:
        raise TabveilError(f"The share must lie between 0 and 1, not {share!r}. Write 20% as 0.2.")


def choose(
    table: Table, name: object, share: float, person: str | None, rng: np.random.Generator
) -> Array:
    """Which rows are held out.

    Each person has a coin of their own. With a holdout of a fixed size, one person's presence would
    move another across the split, and a guarantee for the first part would not cover the whole.
    """
    eligible = np.ones(table.rows, bool)
    if person is not None:
        ids = PrivacyUnit(person).ids(table, name)
        eligible = (ids.texts != "").to_numpy()[ids.index]
    held = eligible & (rng.random(table.rows) < share)[PrivacyUnit(person).owners(table, name)]
    nameless, remarks = int((~eligible).sum()), remark_lines(table.remarks)
    check_parts(name, share, table.rows, int(held.sum()), nameless, remarks)
    return held


def check_parts(
    name: object, share: float, rows: int, held: int, nameless: int, remarks: list[str]
) -> None:
    if held in (0, rows):
        raise TabveilError(
            f"{name} has too few people to hold out a share of {share:g}: one part would be empty. "
            "Give a larger table, or a --share nearer to 0.5."
        )
    for remark in remarks:
        warn(remark)
    if nameless:
        warn(f"{nameless:,} rows have no id, and none of them is held out.")


def frame_of(data: Any, table: Table) -> Any:
    """`data` in memory, as the kind of table that it is. A file becomes a Polars table."""
    if table.layout.origin == "file":
        return parquet.frame(Path(data)) if is_typed(table.layout) else text_frame(table)
    return data.lazy().collect() if table.layout.origin == "polars" else data


def write_parts(train: PathLike, holdout: PathLike, data: Any, table: Table, held: Array) -> None:
    write_both(train, holdout, *(partial(_write_part, data, table, rows) for rows in (~held, held)))


def write_both(
    train: PathLike, holdout: PathLike, write_train: Writer, write_holdout: Writer
) -> None:
    """Both are drafted in full first, so that most failures leave older files as they were.

    Then an older `train` goes, the holdout takes its place, and `train` comes last. So even after
    a kill, no training file stands without its holdout, or beside that of another split.
    """
    goal = Path(train).resolve()
    with contextlib.ExitStack() as undo:
        with replacing(train) as first:
            write_train(first, train)
            first.flush()  # A full disk must show now.
            with replacing(holdout) as second:
                write_holdout(second, holdout)
                second.flush()
                mode = goal.stat().st_mode if goal.exists() else None
                goal.unlink(missing_ok=True)
                undo.callback(Path(holdout).resolve().unlink, missing_ok=True)
                undo.callback(goal.unlink, missing_ok=True)
        if mode is not None:  # An older file may have been closed to other users.
            goal.chmod(mode)
        undo.pop_all()


def _write_part(data: Any, table: Table, rows: Array, file: BinaryIO, path: PathLike) -> None:
    """With every cell's value intact."""
    suffix = write.format_of(path, int(rows.sum()))
    if suffix == ".parquet":
        write.write_parquet(file, iter([_as_polars(frame_of(data, table)).filter(rows)]))
    elif suffix in labelled.FORMATS:
        check_flat(path, table.layout)
        labelled.write(file, suffix, [[_variable(table, s, rows) for s in table.layout.columns]])
    else:
        write.write_pages(file, suffix, [_page(path, table, rows)])


def _as_polars(frame: Any) -> pl.DataFrame:
    try:
        return pl.DataFrame(frame)
    except (TypeError, ValueError):
        raise TabveilError(
            "Some column mixes values of several types, which Parquet cannot hold. Give each "
            "column one type, or write the parts as .csv."
        ) from None


def check_flat(path: PathLike, layout: Layout) -> None:
    for nested in (storage.name for storage in layout.columns if storage.family == "opaque"):
        raise TabveilError(
            f"Column {nested!r} holds lists, records or bytes, which {path} cannot. "
            "Write the parts as .parquet."
        )


def _variable(table: Table, storage: Storage, rows: Array) -> Variable:
    """Its type and its codes come from the whole table, so that the two parts agree."""
    name, codes = storage.name, table.codes.get(storage.name, {})
    texts = _with_points(table.cells[name]).alias("").replace("", None)
    words, index = texts.clear(len(texts)), table.cells[name].index[rows]
    if render.keeps_strings(storage, table.layout):
        values = texts
    elif storage.family not in ("free", "object", "text"):
        values = render.from_texts(texts, render.storage_dtype(storage))
    else:
        bare = texts.set(texts.is_in(list(codes)).fill_null(False), None)
        values = _values(bare.clear(len(bare)) if storage.family == "text" else bare)
        words = texts.set(values.is_not_null(), None)
    held = set(words.drop_nulls())
    levels = [x for x in table.levels.get(name) or sorted(held) if x in held]
    cells = values.gather(index), words.gather(index)
    return Variable(name, *cells, levels, codes, storage.label, storage.ordered)


def _values(texts: pl.Series) -> pl.Series:
    """In the type that at least half of the distinct texts spell. With none, they are all words."""
    fits = {t: texts.str.contains(f"^{x}$").fill_null(False) for t, x in _SPELLINGS.items()}
    dtype = max(fits, key=lambda dtype: fits[dtype].sum())
    if 2 * fits[dtype].sum() < max(texts.count(), 1):
        return pl.Series(dtype=pl.Null).clear(len(texts))
    texts = texts.set(~fits[dtype], None)
    if dtype != pl.Duration:
        return render.from_texts(texts, dtype)
    stamps = dates.stamps(dates.seconds(dates.parts(texts), True))
    return stamps.to_physical().cast(dtype)


def _page(path: PathLike, table: Table, rows: Array) -> DecodedPage:
    check_flat(path, table.layout)
    columns, storage, decoded = [], [], DecodedRows()
    for name, cells in table.cells.items():
        texts = _with_points(cells)
        labels = tuple(Label(text, 0) for text in texts)
        columns.append(Column(name, "category", labels=labels, holds="text"))
        is_number = texts.str.contains(_PLAIN_NUMBER).all()
        storage.append(Storage(name, "real", "Float64") if is_number else Storage(name))
        decoded.pieces[name] = cells.index[rows]
    return DecodedPage(columns, replace(table.layout, columns=tuple(storage)), decoded)


def is_typed(layout: Layout) -> bool:
    """Of the files that are read, only Parquet has types that text would lose."""
    return any(storage.family not in ("free", "text") for storage in layout.columns)


def text_frame(table: Table, pointed: Collection[str] | None = None) -> pl.DataFrame:
    """Of a part of a file, `pointed` names the columns that have decimal commas in the whole."""
    frame = {}
    for name, cells in table.cells.items():
        texts = _with_points(cells, None if pointed is None else name in pointed)
        frame[name] = texts.replace("", None).gather(cells.index)
    return pl.DataFrame(frame)


def has_decimal_commas(cells: Cells, counts: Array) -> bool:
    """`counts` are the rows that have each text."""
    if cells.decimal == ".":
        return False
    has_digit = cells.texts.str.contains("[0-9]").to_numpy()
    return bool(2 * counts[~np.isnan(cells.numbers)].sum() > counts[has_digit].sum())


def _with_points(cells: Cells, has_commas: bool | None = None) -> pl.Series:
    """Decimal commas become points, since 1,250 in a part would be read as a whole number."""
    if has_commas is None:
        has_commas = has_decimal_commas(cells, np.bincount(cells.index, minlength=len(cells.texts)))
    if not has_commas:
        return cells.texts
    swapped = Cells(cells.texts.str.replace_many([",", "."], [".", ","]), cells.index)
    return swapped.texts.zip_with(pl.Series(swapped.numbers == cells.numbers), cells.texts)
