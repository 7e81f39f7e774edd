"""CSV and its relatives. The separator and the line end are the header's; rows can only veto."""

import contextlib
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tabveil.io.read import grid, header
from tabveil.io.read.blocks import Body, FileSpan
from tabveil.io.read.dialect import LINE_ENDS, Dialect
from tabveil.io.read.header import Expected, Header
from tabveil.io.read.parts import Part, Stream
from tabveil.io.read.records import SEPARATORS, Records
from tabveil.io.read.text import Opener, opened
from tabveil.runtime.errors import InputError, TabveilError

_QUOTED = r'(?<![^,;\t|\r\n]) *"(?:[^"]|"")*+'
"""A quoted cell, up to its closing mark."""
_APPENDED = (
    " on, the line end is LF and not the header's CRLF. Each line was read as a row. If they are "
    "all one record, give --line-end crlf; if not, --line-end any."
)


def stream(
    path: Path, opener: Opener, dialect: Dialect, expected: Expected, size: int = 0
) -> Stream:
    """With the `size` of a file that each worker can open and seek in, parts read themselves."""
    with opened(path, opener, dialect, "\n") as text:
        start = text.take(4096)
    if len(re.findall("[\x00-\x08\x0e-\x1a]", start[:4096])) > max(2, len(start[:4096]) / 25):
        raise InputError(
            f"{path} is not a text file. Save it as CSV, Parquet or xlsx, or give its --encoding."
        )
    end = LINE_ENDS.get(dialect.line_end or "") or _line_end(start, dialect)
    appended = _appended_at(path, opener, dialect) if end == "\r\n" else 0
    end = "\n" if appended else end
    with opened(path, opener, dialect, end) as text:
        found, records, ending = _opening(path, text.lines(), dialect, expected)
    read_as = {"encoding": text.encoding, "separator": records.separator}
    layout = grid.layout_of(found, read_as, dialect)

    body = Body(path, opener, dialect, end, layout, found.written)
    index: list[FileSpan] = []

    def parts() -> Iterator[Part]:
        if index:
            yield from index
            return
        with opened(path, opener, dialect, end) as text:
            for _ in range(records.number):
                text.take()
            if appended:
                text.remarks["From line ", _APPENDED] = appended
            elif ending.endswith("\r") and end == "\n" and not dialect.line_end:
                raise InputError(
                    f"The header of {path} has another line end than the line above it. "
                    "Delete that line, or give --line-end any."
                )
            reader = Records(path, dialect, records.separator, records.number, len(found.names))
            spans = yield from body.parts(text, reader, indexed=size > 0)
        index[:] = spans

    cells = size * len(found.names) * start.count(end[-1]) / max(len(start), 1)
    return Stream(path, layout, parts, cells=cells)


def _appended_at(path: Path, opener: Opener, dialect: Dialect) -> int:
    with opener() as raw:
        raw.seek(max(raw.seek(0, os.SEEK_END) - 2, 0))
        if dialect.line_end or dialect.header_row == 0 or not re.match(b"[^\r]\n", raw.read()):
            return 0
    with opened(path, opener, dialect, "\n") as text:
        return text.appended_at()


def _line_end(start: str, dialect: Dialect) -> str:
    """The first break outside quotation marks."""
    quoted = f'{_QUOTED}"|' if dialect.multiline is not False else ""
    found = re.match(f"(?:{quoted}[^\r\n])*+(\r*\n|\r)", start)
    return found[1][-2:] if found else "\n"


def _unquoted(line: str) -> str:
    return re.sub(f'{_QUOTED}"', "x", line)


def _is_open(line: str) -> bool:
    return bool(re.search(_QUOTED, _unquoted(line)))


def _separator(line: str) -> tuple[str, bool]:
    """The commonest mark of a line, and whether it stands as in a table and not as in prose."""
    bare = _unquoted(line)
    firm = re.sub(r"(?<=\d),(?=\d)|[,;|] ", "", bare)
    marks = ["\t"] if "\t" in firm.strip() else [mark for mark in SEPARATORS if mark in firm]
    return max(marks, key=bare.count) if marks else max(",;|", key=bare.count), bool(marks)


def _opening(
    path: Path, lines: Iterator[str], dialect: Dialect, expected: Expected
) -> tuple[Header, Records, str]:
    """The header, a reader that stands just after it, and its last line."""
    lines, ahead = itertools.tee(lines)
    hint = re.fullmatch('"?sep=(.)"?\\s*', next(ahead, ""))  # From Excel.
    given = dialect.separator or (hint[1] if hint and dialect.header_row != 0 else None)
    lenient = dialect.multiline is not False
    if hint:
        lines = itertools.chain([""], ahead)
    del ahead
    if dialect.header_row == 0:
        lines, ahead = itertools.tee(lines)
        records = Records(path, dialect, given or _shared_separator(path, ahead, expected))
        body = _sample(records, lines)
        found = header.absent(path, [row for _, row in body], expected)
        _check_separator(path, given, records.separator, len(found.names), body)
        return found, replace(records, number=int(bool(hint))), ""
    records = Records(path, dialect, ",")
    for number in itertools.count(1):
        if (line := next(lines, None)) is None:
            break
        lines, ahead = itertools.tee(lines)
        # A quoted name may hold a break, and the separators come after it.
        whole = line
        while lenient and _is_open(whole) and len(whole) < 10_000:
            whole += next(ahead, '"')
        mark, firm = (given, True) if given else _separator(whole)
        records = Records(path, dialect, mark, records.number)
        row = [cell.strip() for cell in records.read(line, lines)]
        lines, ahead = itertools.tee(lines)
        scout = replace(records, dialect=replace(dialect, multiline=lenient))
        voters = _voters(scout, ahead, 0 if firm else len(row))
        if header.is_header(path, number, row, voters, dialect.header_row, expected):
            body = _sample(replace(records, width=len(row)), lines)
            _check_separator(path, given, mark, len(row), body)
            rows = [cells for _, cells in body]
            return (
                header.named(path, number, row, rows, dialect.header_row, expected),
                records,
                line,
            )
    raise header.missing(path, dialect.header_row)


def _records(records: Records, lines: Iterator[str]) -> Iterator[tuple[str, list[str]]]:
    """The first line and the cells of each record that is not empty."""
    for line in lines:
        row = [cell.strip() for cell in records.read(line, lines)]
        if any(row):
            yield line, row


def _sample(records: Records, lines: Iterator[str]) -> list[tuple[str, list[str]]]:
    return list(itertools.islice(_records(records, lines), header.SAMPLE_ROWS))


def _voters(records: Records, lines: Iterator[str], prose: int) -> Iterator[list[str]]:
    """The rows below a line. Prose shows no separator, though it may fall into `prose` pieces.

    Below it, a row that has a separator of its own is cut at that, and weighed against one piece.
    If the line is the header, a fault that ends this reading will come up again.
    """
    with contextlib.suppress(TabveilError):
        for line, row in _records(records, lines):
            mark = _separator(line)[0] if prose else records.separator
            other = mark != records.separator and (prose == 1 or len(row) != prose)
            yield _unquoted(line).split(mark) * prose if other else row


def _shared_separator(path: Path, lines: Iterator[str], expected: Expected) -> str:
    opening = list(itertools.islice(filter(str.strip, lines), header.SAMPLE_ROWS))
    mark = header.agreed([_separator(line)[0] for line in opening], ",", expected)
    if mark is None or any(map(_is_open, opening)) or expected.person:
        raise InputError(
            f"With no header, {path} does not show its separator. Give --separator.", "dialect"
        )
    return mark


def _check_separator(
    path: Path, given: str | None, mark: str, width: int, body: list[tuple[str, list[str]]]
) -> None:
    lines = [_unquoted(line) for line, _ in body]
    fitting = sum(len(row) == width for _, row in body)
    for other in SEPARATORS.replace(mark, "") if not given else ():
        even = max(
            Counter(line.count(other) for line in lines if other in line).values(), default=0
        )
        if even > max(fitting + len(body) / 4, 2):
            raise InputError(
                f"The first row of {path} is divided by {mark!r}, but the others fit {other!r} "
                "better. Give --separator, or --header-row if the first row is a title."
            )
