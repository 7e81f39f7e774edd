"""From a grid of text, as a CSV file or a sheet gives it, to a table.

Once the header is found, each row is kept or skipped by its own content alone. A rule such as
"drop what follows the last empty line" would let one person's row change the fate of others.
"""

import itertools
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from tabveil.io.read import numbers
from tabveil.io.read.cells import Cells, Keep, Layout, Remarks, Storage, Table
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.header import Header

OUTSIDE = ("", " rows have cells outside the header's columns; those cells were left out.")
_SKIPPED = ("", " rows were skipped as notes, units, totals or repeats of the header.")
_TOTAL = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt)\s*:?$"
_UNITS = ("-", "$", "€", "£", "%")
_NOTE = (
    r"(?i)^(#\s|```|\*+ ?\p{L}+ |©|\(?[0-9,]+ (rows|records)\b|page [0-9]|end of (report|data|file)"
    r"|(sources?|notes?|quelle|total|rows|records)\s*:|(export|generat|print|creat|updat)ed\b.*[0-9:])"
)
_SENTENCE = r"|^\p{L}\S*( \S+){3,}[\p{Ll}0-9]\.$"
"""A note that is kept is one odd row. A label that is skipped may be thousands of people."""
_ANY_NOTE = f"{_NOTE}{_SENTENCE}|{_TOTAL}"


def layout_of(header: Header, read_as: dict[str, str], dialect: Dialect) -> Layout:
    layout = Layout(tuple(map(Storage, header.names)), "file", read_as)
    layout.dialect["header_row"] = str(header.number)
    return layout.with_decimal(dialect.decimal) if dialect.decimal else layout


def frame_of(rows: Sequence[Sequence[str]], width: int) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else itertools.repeat((), width)
    return pl.DataFrame([pl.Series(str(i), x, dtype=pl.String) for i, x in enumerate(columns)])


def table_of(
    layout: Layout,
    written: list[str],
    grid: pl.DataFrame,
    names: Collection[str],
    typed: pl.DataFrame | None = None,
    keep: Keep | None = None,
) -> Table:
    """The columns `names`. `written` is the header's row, and `typed` is where no text is."""
    # Only its first cell can make a row a suspect, so the others are seldom looked at.
    first = grid.to_series().fill_null("").str.strip_chars()
    is_suspect = first.is_in(["", *_UNITS, *written[:1]]) | first.str.contains(_ANY_NOTE)
    suspects, kept, remarks = is_suspect.arg_true(), np.ones(grid.height, bool), Remarks()
    if len(suspects):
        batch = grid[suspects].select(pl.all().fill_null("").str.strip_chars())
        blanks = batch.select(pl.sum_horizontal(pl.all() == "")).to_series()
        skipped = _notes(batch, blanks, written)
        remarks[_SKIPPED] = int(skipped.sum())
        # In a text file of one column an empty row is a missing cell. A sheet stores no last one.
        if grid.width > 1 or typed is not None:
            skipped |= blanks == grid.width
        kept[suspects.filter(skipped)] = False
    if keep:
        kept[kept] = keep(int(kept.sum()))
    marks = [None] * grid.width if typed is None else typed.filter(kept).get_columns()
    columns = zip(layout.names, grid if kept.all() else grid.filter(kept), marks, strict=True)
    cells = {name: Cells.of(x, mark) for name, x, mark in columns if name in names}
    texts = pl.concat([first.clear(), *(x.texts for x in cells.values())])
    if not texts.equals(texts.str.strip_chars()):
        cells = {name: _stripped(x) for name, x in cells.items()}
    return Table(layout, cells, remarks)


def _stripped(cells: Cells) -> Cells:
    objects = None if cells.objects is None else pl.Series(cells.objects)
    return Cells.of(cells.texts.str.strip_chars(), objects).at(cells.index)


def _notes(batch: pl.DataFrame, blanks: pl.Series, written: list[str]) -> pl.Series:
    first, width = batch.to_series(), batch.width
    notes = first.is_null()
    if written:
        same = (pl.lit(column) == cell for column, cell in zip(batch, written, strict=False))
        notes |= pl.select(pl.all_horizontal(same)).to_series()
    if width == 1:
        return notes
    # With two columns, a free-text answer and a missing cell is an ordinary row.
    notes |= (blanks == width - 1) & first.str.contains(_NOTE + _SENTENCE if width > 2 else _NOTE)
    signs, dashes = (
        batch.select(pl.sum_horizontal(pl.all().is_in(x))).to_series() for x in (_UNITS, ["-"])
    )
    # Dashes alone may be a person's answers, unless most cells are empty.
    notes |= (signs + blanks == width) & ((signs > dashes) | ((dashes > 1) & (2 * blanks >= width)))
    for row in (first.str.contains(_TOTAL) & (blanks > 0)).arg_true():
        others = pl.Series([cell for cell in batch.row(row)[1:] if cell], dtype=pl.String)
        notes[row] = (
            numbers.plain(others, ",").fill_null(numbers.plain(others, ".")).null_count() == 0
        )
    return notes
