"""The row of column names, and the columns.

Rows have a say in two things only: whether a line is a title, and whether there are columns with no
name. Each is a vote that is refused when it is close, so no one person can turn it. Every other
look at the rows can only end in a refusal.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from tabveil.io.read import numbers
from tabveil.io.read.cells import Cells
from tabveil.io.read.keys import keys_of
from tabveil.io.read.moments import Moments
from tabveil.runtime import limits
from tabveil.runtime.errors import InputError, SettingError, TabveilError, suggest

T = TypeVar("T", int, str)
Row = Sequence[str]
SAMPLE_ROWS = 500
_TITLE_ROWS = 20
_STRONG = 3
_MEASURE = r"[<>≤≥~=]+ ?[0-9.,]+|[0-9.,]+(\+| [^\W\d]{1,4})"
"""A limit, or a number with a unit. Beside a name such as 18-64 it is a band, and a name too."""


@dataclass(frozen=True)
class Expected:
    """The names in the schema, and that of the person's id. They are public."""

    names: Collection[str] = ()
    person: str | None = None
    categories: Collection[str] = ()
    """Pandas periods in these columns are read as labels, such as 2020Q1, and not as dates."""
    distant: bool = False
    """Whether `person` is a grandchild's link, so that one person may have any number of them."""
    any_order: bool = False
    """Whether the order of the rows has no effect, so that a server need not sort them."""
    links: Collection[str] | None = None
    """If given, the only columns that may take their spelling from the row that they name."""

    def knows(self, row: Row) -> bool:
        return self.person in row or 2 * sum(name in self.names for name in row) > _width(row)


NOTHING = Expected()


@dataclass(frozen=True)
class Header:
    number: int
    """Of its row, counted from 1. 0: there is none."""
    names: list[str]
    written: list[str]
    margin: int = 0
    """The columns of a sheet that lie to the left of the table."""


def agreed(votes: Sequence[T], default: T, expected: Expected) -> T | None:
    """The median, unless one more vote could move it. A person may cast any number of them.

    Where all of them could be one person's, they can only confirm the `default`.
    """
    if expected.distant:
        return default if set(votes) <= {default} else None
    ranked = sorted(votes) + ([default] if len(votes) < 2 else [])
    middle = (len(ranked) - 1) // 2
    near = ranked if expected.person else ranked[max(middle - 1, 0) : middle + 2]
    return near[0] if near[0] == near[-1] else None


def is_header(
    name: object, number: int, row: Row, below: Iterable[Row], chosen: int | None, known: Expected
) -> bool:
    """Whether the titles end at `row`. A title is much narrower than most rows `below` it."""
    if chosen is not None or not any(row):
        return number == chosen and any(row)
    if known.knows(row) or known.person in unique_names(row):
        return True
    filled, indexed = sum(map(bool, row)), not row[0] and _width(row) == 2
    voters = list(itertools.islice(below, SAMPLE_ROWS))
    wider = [
        2 * sum(map(bool, other)) > 3 * filled and not (indexed and _width(other) == 2)
        for other in voters
    ]
    # Names over the last columns alone are a header, as pandas writes one over an index.
    flush = _margin(row) > 0 and 2 * sum(_width(other) == _width(row) for other in voters) > len(
        voters
    )
    if 2 * sum(wider) > max(len(wider), 2) and not flush:
        return False
    if 4 * sum(wider) > len(wider) or any(wider[:_TITLE_ROWS]):
        raise InputError(
            f"Row {number} of {name} may be the header or a title, as some rows below it have many "
            "more cells. Give the number of the row with the column names: --header-row N."
        )
    return True


def missing(name: object, chosen: int | None) -> TabveilError:
    if chosen:
        return InputError(f"Row {chosen} of {name} is empty. Give another --header-row.")
    return InputError(f"{name} is empty. It needs at least a row of column names.")


def absent(name: object, body: Sequence[Row], known: Expected, sheet: bool = False) -> Header:
    """The columns of a table with no header."""
    if not body:
        raise missing(name, None)
    left = agreed([_margin(row) for row in body], 0, known) if sheet else 0
    right = agreed([_width(row) if sheet else len(row) for row in body], 0, known)
    names = _voted_names(name, [""] * (right or 0), left, right, body, known)
    return Header(0, names, [], left or 0)


def named(
    name: object,
    number: int,
    row: Row,
    body: Sequence[Row],
    chosen: int | None,
    known: Expected,
    sheet: bool = False,
) -> Header:
    """A nameless column at the edge counts only if most rows fill it."""
    first, last = _margin(row) if sheet else 0, _width(row)
    limits.check_shape(name, last - first)
    body = [other for other in body if other != row]
    if chosen is None and not known.knows(row) and _may_be_data(row, body):
        raise InputError(
            f"Row {number} of {name} may be data and not column names, and names are published "
            f"as they are. If it is the header, say so with --header-row {number}; if the file "
            "has none, use --header-row 0."
        )
    if len(body) >= 5 and 2 * sum(_width(other) > len(row) for other in body) > len(body):
        raise InputError(
            f"The header of {name} has {len(row)} names, but most rows have more cells. "
            "Name every column, or give the right --separator or --header-row."
        )
    if (first, last) == (0, len(row)):
        return Header(number, unique_names(row), list(row))
    left = agreed([min(_margin(other), first) for other in body], first, known)
    right = agreed([min(max(_width(other), last), len(row)) for other in body], last, known)
    names = _voted_names(name, row, left, right, body, known)
    return Header(number, names, list(row[left:right]), left or 0)


def _voted_names(
    name: object,
    row: Row,
    left: int | None,
    right: int | None,
    body: Sequence[Row],
    known: Expected,
) -> list[str]:
    if left is not None and right is not None:
        limits.check_shape(name, right - left)
        names = unique_names(row[left:right])
        if known.person is None or not body:
            return names
        at = left + position(name, known.person, names)
        ids = pl.Series([other[at] for other in body if at < len(other)], dtype=pl.String)
        people = set(keys_of(Cells.of(ids)).texts) - {""}
        if len(people) > 1 and (not left or known.person in row):
            return names
    raise InputError(
        f"The first rows of {name} do not settle whether it has columns with no name, and one "
        "person must not decide that. Give every column a name in the header, or delete it."
    )


def position(name: object, person: str, names: list[str]) -> int:
    """Of the column that `--person` names."""
    if person not in names:
        raise SettingError(
            f"{name} has no column {person!r} for --person. {suggest(person, names)}", "person"
        )
    return names.index(person)


def unique_names(names: Sequence[str]) -> list[str]:
    """A nameless column is called after its position, and a repeated name gets a number."""
    taken, result = set(names), dict[str, None]()
    for place, name in enumerate(names, 1):
        candidate, number = name or f"column_{place}", 1
        while candidate in result or (candidate != name and candidate in taken):
            number += 1
            candidate = f"{name or f'column_{place}'}_{number}"
        result[candidate] = None
    return list(result)


def _width(row: Row) -> int:
    return next((i for i in range(len(row), 0, -1) if row[i - 1]), 0)


def _margin(row: Row) -> int:
    return next((i for i, cell in enumerate(row) if cell), 0)


def _may_be_data(names: Row, body: Sequence[Row]) -> bool:
    """Weigh the cells that look like their column's data against those that stand out from it."""
    below = itertools.zip_longest(names, *body, fillvalue="")
    columns = [(name, Counter(filter(None, cells))) for name, *cells in below if name]
    texts = list({cell for name, column in columns for cell in (name, *column)})
    values = set(itertools.compress(texts, _are_values(texts)))
    if not any(re.fullmatch(r"\d+ ?[-\u2013] ?\d+", name) for name in names):
        values.update(name for name in names if re.fullmatch(_MEASURE, name))
    verdicts = [_resemblance(name, column, values) for name, column in columns]
    if any(verdicts):
        return sum(verdicts) >= 0
    # Only names, addresses and the like: one more of them cannot be told from a header.
    return all(column.total() >= 20 and _has_usual_shape(name, column) for name, column in columns)


def _resemblance(name: str, column: Counter[str], values: set[str]) -> int:
    """Positive if `name` looks like a cell of `column`, negative if it stands out, or else 0.

    A label that no other row has counts for little, as it may be one person's rare illness.
    """
    if column[name] > 1 or name.lower() in numbers.NO_ID | {"refused", "not known", "declined"}:
        return _STRONG
    if name in values:
        return 0 if _is_year(name) and column and _share(_is_year, column) < 0.1 else _STRONG
    if _share(values.__contains__, column) > 0.5:
        return -_STRONG
    is_varied = 4 * len(column) >= column.total()
    if column[name] or (re.search("[9 ]", _shape(name)) and _has_usual_shape(name, column)):
        return _STRONG if column[name] or is_varied else 0
    return 0 if is_varied else -1


def _share(test: Callable[[str], bool], column: Counter[str]) -> float:
    return sum(count for cell, count in column.items() if test(cell)) / max(column.total(), 1)


def _has_usual_shape(name: str, column: Counter[str]) -> bool:
    shape = _shape(name)
    return _share(lambda cell: _shape(cell) == shape, column) > 0.5


def _are_values(cells: list[str]) -> np.ndarray:
    texts = pl.Series(cells, dtype=pl.String)
    number = numbers.plain(texts, ".").is_not_null() | numbers.plain(texts, ",").is_not_null()
    address = texts.str.contains(r"^\S+@\S+\.\S+$")
    return (number | address).to_numpy() | Moments(texts).found


def _is_year(cell: str) -> bool:
    return bool(re.fullmatch("(19|20)[0-9][0-9]", cell))


def _shape(cell: str) -> str:
    return re.sub("[0-9]+", "9", re.sub(r"[^\W\dA-Z_]+", "a", re.sub("[A-Z]+", "A", cell)))
