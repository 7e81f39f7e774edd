"""From bytes to exact answers: one more person moves each by at most the cap, or is refused."""

import gzip
import tempfile
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from support.answers import exact_view
from support.replay import Leak, private
from tabveil import Dialect, TabveilError
from tabveil.io.read import decimals, header, records
from tabveil.io.read.cells import Cells

PIECES = ['"', '""', "\r", "\n", "\r\n", ",", ";", "\t", "|", " ", "é", "\ufeff", "\x1a", "1,5"]
PIECES += ["2.5", "1.250", "id", "age", "Total", "sep=;", "x", "", "\n7,a,b,c" * 4, "\r7;a;b" * 4]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=3).map("".join)
CAP = 2


@dataclass
class Case:
    top: list[list[str]]
    rows: list[list[str]]
    record: list[str]
    times: int
    at: int
    person: bool
    separator: str
    end: str
    encoding: str
    quoting: bool
    packed: bool
    multiline: bool | None

    def line(self, row, quoting=False):
        """A careless writer quotes nothing, and takes only its own line end out of a cell."""
        if quoting:
            row = ['"{}"'.format(x.replace('"', '""')) if not x.isalnum() else x for x in row]
        line = self.separator.join(row)
        return line if quoting and self.multiline is not False else line.replace(self.end, "_")

    def write(self, path, extra):
        lines = [self.line(row) for row in self.rows]
        lines[self.at : self.at] = [self.line(row, self.quoting) for row in extra]
        text = "".join(line + self.end for line in [*map(self.line, self.top), *lines])
        content = text.encode(self.encoding, "replace")
        path.write_bytes(gzip.compress(content) if self.packed else content)


@st.composite
def cases(draw):
    names, count = ["id", "ill", "level"], draw(st.sampled_from([0, 1, 2, 3, 8, 8, 24, 24]))
    top = draw(st.sampled_from([[names], [names], [[*names, ""]], [["Visits"], [], names], []]))
    tails = st.sampled_from([["1.250"], ["1.250", "x"], [], ['5"']])
    usual, other = draw(tails), draw(tails)
    rows = [[str(i), "flu", *(usual if i % 2 else other)] for i in range(count)]
    person = draw(st.booleans())
    cells = st.lists(HOSTILE, max_size=6).map(lambda cells: ["999", *cells])
    return Case(
        top,
        rows,
        draw(cells),
        draw(st.sampled_from([1, 3, 40, 600])) if person else 1,
        draw(st.sampled_from([0, 0, count // 2, count])),
        person,
        draw(st.sampled_from(",;\t|")),
        draw(st.sampled_from(["\n", "\r\n", "\r"])),
        draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])),
        draw(st.booleans()),
        draw(st.booleans()),
        draw(st.sampled_from([None, None, False])),
    )


def compare(write, name, extra, person, dialect, may_join=False):
    """Returns whether both files were read."""
    views, cap = [], CAP if person else 1
    with tempfile.TemporaryDirectory() as folder:
        for rows in ([], extra):
            write(Path(folder, name), rows)
            try:
                views.append(exact_view(Path(folder, name), dialect, person, cap))
            except TabveilError:
                return False
    (layout, first, _), (other_layout, second, remarks) = views
    if may_join and "--no-multiline" in remarks:
        return False
    private(layout == other_layout, "what is public changed")
    for question, counts in first.items():
        moves = [
            second[question].get(key, 0) - counts.get(key, 0) for key in counts | second[question]
        ]
        private(min(moves, default=0) >= 0 and sum(moves) <= cap, f"{question} moved too far")
    return True


def search(examples):
    read = []

    @settings(max_examples=examples, phases=[Phase.generate], report_multiple_bugs=False)
    @given(cases())
    def check(case):
        person = ("id" if case.top else "column_1") if case.person else None
        dialect = Dialect(multiline=case.multiline)
        if not case.top:  # These cannot be left to the first person.
            encoding = "utf-16" if case.encoding == "utf-16" else None
            separator = case.separator if person else None
            dialect = Dialect(encoding, separator, header_row=0, multiline=case.multiline)
        extra = [case.record] * case.times
        read.append(compare(case.write, "t.csv", extra, person, dialect, not case.quoting))

    check()
    return sum(read) / len(read)


def test_one_more_record_or_person_in_any_dialect():
    assert search(200) > 0.4, "a reader that refuses every file would pass too"


def a_close_vote_stands(patch):
    patch.setattr(
        header, "agreed", lambda votes, default, _: sorted(votes or [default])[len(votes) // 2]
    )


def any_break_ends_a_row(patch):
    patch.setattr(Dialect, "line_end", property(lambda _: "any", lambda *_: None))


def quotes_join_rows_in_silence(patch):
    patch.setattr(records.Records, "_look_like_rows", lambda *_: False)
    patch.setattr(records.Records, "_remark", lambda *_: None)


@pytest.mark.parametrize(
    "plant", [a_close_vote_stands, any_break_ends_a_row, quotes_join_rows_in_silence]
)
def test_the_search_finds_a_planted_fault(plant, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(Leak):
        search(3000)


@pytest.mark.parametrize("person", [None, "id"])
@pytest.mark.parametrize("filled", [0, 1, 9, 10, 11, 20])
@pytest.mark.parametrize("margin", [0, 5])
def test_a_remark_in_a_sheets_margin_adds_no_column(margin, filled, person):
    def write(path, extra):
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 1, ["id", "ill", "age"])
            for i, row in enumerate([*extra, *([i, "flu", 40] for i in range(20))], 1):
                sheet.write_row(i, 1, row)
                if i <= len(extra) + filled:
                    sheet.write(i, margin, "check")

    extra = [[99, "gout", 50]] * (30 if person else 1)
    read = compare(write, "t.xlsx", extra, person, Dialect())
    assert read or 0 < filled < 20 or person


ROWS = "".join(f"p{i},{i % 7},x\n" for i in range(100))
FOUND = {
    "a header that ends in a separator": ('id,n,"notes, "\n', "q,1," + "|" * 3000 + "\n", ROWS, {}),
    "a header over an index": (
        ",,ill\n",
        "Bath,U,HIV\n",
        "Hull,X,gout\n" + "York,F,flu\n" * 99,
        {},
    ),
    "a hint": ("", "sep=;\n", ROWS, {"header_row": 0}),
    "a byte-order mark": ("", "\udcfe\udcffa,1,xy\0\n", ROWS, {"header_row": 0}),
    "very many marks": ("id,n,x\n", "\ufeff" * 7_000_010 + "q,1,x\n", ROWS, {"header_row": 1}),
    "a line feed after the header": ("age\r", "\n5\r", "40\r" * 99, {}),
}


@pytest.mark.parametrize("name", FOUND)
def test_first_records_that_could_set_the_dialect(name):
    top, record, rest, options = FOUND[name]

    def write(path, extra):
        path.write_bytes("".join([top, *extra, rest]).encode(errors="surrogateescape"))

    assert compare(write, "t.csv", [record], None, Dialect(**options)) == (name in [*FOUND][:3:2])


def test_one_person_cannot_pass_for_many_under_another_separator():
    def write(path, extra):
        path.write_text("".join(extra) + ROWS)

    extra = [f"C,{i};a;b;c;d,x\n" for i in range(500)]
    assert not compare(write, "t.csv", extra, "column_1", Dialect(header_row=0))
    assert compare(write, "t.csv", extra[:99], "column_1", Dialect(header_row=0, separator=","))


@pytest.mark.parametrize(("first", "last"), [([-0.0], []), ([], [44])])
def test_one_cell_of_a_sheet_neither_respells_zeros_nor_brings_back_empty_rows(first, last):
    def write(path, extra):
        with xlsxwriter.Workbook(path) as book:
            cells = ["age", *first * len(extra), *[0] * 30, *[None] * 50, *last * len(extra)]
            book.add_worksheet().write_column(0, 0, cells)

    assert compare(write, "t.xlsx", [1], None, Dialect())


@pytest.mark.parametrize("decimal", [".", ",", decimals.POINT_FIRST])
@given(st.lists(st.text("0159.,- eE$%\uff0c", max_size=9), min_size=2, max_size=4, unique=True))
def test_a_cell_is_the_same_number_beside_any_others(decimal, texts):
    def read(texts):
        return Cells.each(pl.Series(texts), decimal).spelled.to_list()

    texts += [",5", "1,5"]
    assert read(texts) == [read([text])[0] for text in texts]
