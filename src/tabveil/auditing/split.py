"""Set a holdout aside before a release is made, so that an audit has people to compare with."""

import contextlib
import numbers
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from tabveil.columns.verbatim import CellsPage
from tabveil.io import write
from tabveil.io.read import parquet
from tabveil.io.read.cells import Layout, Table, remark_lines
from tabveil.privacy.unit import PrivacyUnit
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError, OutputError, SettingError
from tabveil.runtime.events import warn
from tabveil.runtime.files import PathLike, replacing

Writer = Callable[[BinaryIO, PathLike], None]


def check_share(share: float) -> None:
    if not isinstance(share, numbers.Real) or not 0 < share < 1:
        raise SettingError(
            f"The share must lie between 0 and 1, not {share!r}. Write 20% as 0.2.", "share"
        )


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
        raise InputError(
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
    else:
        check_flat(path, table.layout)
        write.write_pages(file, suffix, [CellsPage(table).keep(rows)])


def _as_polars(frame: Any) -> pl.DataFrame:
    try:
        return pl.DataFrame(frame)
    except (TypeError, ValueError):
        raise OutputError(
            "Some column mixes values of several types, which Parquet cannot hold. Give each "
            "column one type, or write the parts as .csv."
        ) from None


def check_flat(path: PathLike, layout: Layout) -> None:
    for nested in (x.name for x in layout.columns if x.family == "opaque" and x.dtype != "Null"):
        raise OutputError(
            f"Column {nested!r} holds lists, records or bytes, which {path} cannot. "
            "Write the parts as .parquet."
        )


def is_typed(layout: Layout) -> bool:
    """Of the files that are read, only Parquet has types that text would lose."""
    return any(storage.family not in ("free", "text") for storage in layout.columns)


def text_frame(table: Table, pointed: Collection[str] | None = None) -> pl.DataFrame:
    """Of a part of a file, `pointed` names the columns that have decimal commas in the whole."""
    return CellsPage(table, pointed).spelled()
