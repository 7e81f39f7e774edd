"""One sheet of an xlsx workbook. Each cell keeps its own type, so none decides a column's."""

import functools
import itertools
import posixpath
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from tabveil.io.read import frames, grid, header
from tabveil.io.read.cells import Table
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.header import Expected, Header
from tabveil.runtime import limits
from tabveil.runtime.errors import InputError, LimitError, SettingError, suggest

_CELL = rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]{1,3})([0-9]+)"[^>]*(?<!/)>'
_UNCOMPUTED = (
    rb'<c (?![^>]*t="str")[^>]*?\br="(\w+)"[^>]*><f\b[^<]*(?:</f>)?(?:<v ?/>|<v>%b</v>)?</c>'
)
_ABOUT = r"(?i)read[ _-]?me|about|info(rmation)?|instructions|legend|code ?book|metadata|contents"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, KeyError, SyntaxError)


def read(path: Path, dialect: Dialect, expected: Expected) -> Table:
    try:
        uncomputed = _scan(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            name = _choose_sheet(path, book, dialect.sheet)
            rows = sheet_of(book, name).to_python(skip_empty_area=False)
    except (*_DAMAGE, CalamineError):
        raise InputError(
            f"{path} is damaged or is not an xlsx workbook. Save it again as xlsx or CSV."
        ) from None
    except OverflowError:
        raise InputError(
            f"A cell of {path} is too large for its format of a date or a time. Correct it."
        ) from None
    if name in uncomputed:
        raise InputError(
            f"Cell {uncomputed[name]} of {path} is a formula that was never computed. "
            "Open the workbook in a spreadsheet, and save it again."
        )
    columns = list(zip(*rows, strict=True))
    texts = pl.DataFrame({str(i): _texts(column) for i, column in enumerate(columns)})
    found = _header(path, texts, dialect.header_row, expected)
    inside, body = range(found.margin, found.margin + len(found.names)), texts[found.number :]
    typed = pl.DataFrame({str(i): [type(x) is not str for x in columns[i]] for i in inside})
    layout = grid.layout_of(found, {"sheet": name}, dialect)
    cells = body.select(typed.columns)
    table = grid.table_of(layout, found.written, cells, found.names, typed[found.number :])
    if body.width > cells.width:
        outside = body.select(pl.any_horizontal(pl.exclude(typed.columns) != ""))
        table.remarks[grid.OUTSIDE] = outside.sum().item()
    return table


def sheet_of(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _texts(column: tuple[object, ...]) -> pl.Series:
    return pl.Series([*map(functools.lru_cache(None, True)(_text), column)], dtype=pl.String)


def _text(value: object) -> str:
    if isinstance(value, float):  # A spreadsheet shows 15 digits; the rest come from rounding.
        return frames.positional(value if value.is_integer() else float(f"{value:.15g}"))
    if isinstance(value, str | bool):
        return value.strip() if isinstance(value, str) else str(value).lower()
    return re.sub(r" 00:00:00$|(?<=\.[0-9]{3})000$", "", frames.text_of(value).replace("T", " "))


def _header(path: Path, texts: pl.DataFrame, chosen: int | None, expected: Expected) -> Header:
    def below(number: int) -> list[header.Row]:
        return list(itertools.islice(filter(any, texts[number:].iter_rows()), header.SAMPLE_ROWS))

    if chosen == 0:
        return header.absent(path, below(0), expected, sheet=True)
    for number, row in enumerate(texts.iter_rows(), 1):
        voters = itertools.chain.from_iterable(map(below, [number]))
        if header.is_header(path, number, row, voters, chosen, expected):
            return header.named(path, number, row, below(number), chosen, expected, sheet=True)
    raise header.missing(path, chosen)


def _scan(path: Path) -> dict[str, str]:
    """Check the size before anything is loaded. Returns each sheet's first formula with no value.

    A sheet is held as a full rectangle, so two cells far apart could fill the memory.
    """
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_size(path, unpacked)
        limits.check_expansion(path, unpacked, path.stat().st_size)
        main = main_part(archive)
        book, links = member_of(archive, main), _links(archive, main)
        files = {x.get("Id"): _file_name(x.get("Target", "")) for x in links}
        sheets = ElementTree.fromstring(book).iterfind(".//{*}sheet")
        names = {
            files.get(v): x.get("name", "") for x in sheets for k, v in x.items() if "}id" in k
        }
        # Some libraries store 0 for a formula, and ask the spreadsheet to compute it on opening.
        formula = re.compile(_UNCOMPUTED % (b"0?" if b'fullCalcOnLoad="1"' in book else b""))
        uncomputed: dict[str, str] = {}
        for member in (m for m in archive.namelist() if _file_name(m) in names):
            columns, rows, tail = {b"A"}, 0, b""
            with archive.open(member) as xml:
                while chunk := xml.read(1 << 22):
                    found = re.findall(_CELL, chunk := tail + chunk)
                    columns.update(letters for letters, _ in found)
                    rows, tail = max([rows, *(int(row) for _, row in found)]), chunk[-9000:]
                    if b"<f" in chunk and (cell := formula.search(chunk)):
                        uncomputed.setdefault(names[_file_name(member)], cell[1].decode())
            last = max(columns, key=lambda letters: (len(letters), letters))
            width = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(last)))
            if width * rows > limits.SHEET_CELLS:
                raise LimitError(
                    f"A sheet of {path} spans more than {limits.SHEET_CELLS:,} cells, which is the "
                    "limit. Delete stray cells far from the table, or save it as CSV."
                )
    return uncomputed


def main_part(archive: zipfile.ZipFile) -> str:
    """Where the list of sheets is. Most writers choose xl/workbook.xml, but the package says."""
    links = {x.get("Type", "").rpartition("/")[2]: x.get("Target", "") for x in _links(archive, "")}
    return links["officeDocument"]


def member_of(archive: zipfile.ZipFile, name: str) -> bytes:
    """A small one. In a package, names have no case."""
    members = {_plain(member): member for member in archive.namelist()}
    with archive.open(members[_plain(name)]) as file:
        return file.read(limits.SMALL_BYTES)


def _links(archive: zipfile.ZipFile, part: str) -> ElementTree.Element:
    folder, name = posixpath.split(_plain(part))
    return ElementTree.fromstring(member_of(archive, f"{folder}/_rels/{name}.rels"))


def _plain(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).as_posix().lstrip("/.").lower()


def _file_name(name: str) -> str:
    return posixpath.basename(_plain(name))


def data_sheets(book: CalamineWorkbook) -> list[str]:
    """The sheets that are shown, have rows, and are no notes. A lone sheet may be either."""
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    shown = [name for name in shown if not re.fullmatch(_ABOUT, name)] or shown
    return [name for name in shown if len(shown) == 1 or sheet_of(book, name).height > 1]


def _choose_sheet(path: Path, book: CalamineWorkbook, wanted: str | int | None) -> str:
    names = book.sheet_names
    if wanted is None:
        tables = data_sheets(book)
        if len(tables) != 1:
            raise InputError(
                f"{path} has several sheets: {', '.join(map(repr, tables or names))}. "
                "Choose one with --sheet. If they are linked tables, give [tables] in a schema.",
                "dialect",
            )
        return tables[0]
    if wanted in names:
        return str(wanted)
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise SettingError(f"{path} has no sheet {wanted!r}. {suggest(str(wanted), names)}", "dialect")
