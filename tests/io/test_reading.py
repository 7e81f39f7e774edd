"""Files as people save them give the clean file's cells."""

import gzip
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

from support.cells import read_table
from tabveil import Dialect, TabveilError
from tabveil.runtime import limits

NAMES = ["town", "fee", "visits"]
TOWNS, FEES = ["Zürich", "Köln", "Nice, Sud"] * 10, [1234.5, 0.25, 17.75] * 10
CLEAN = {"town": TOWNS, "fee": FEES, "visits": list(range(30))}


def text(separator=",", fee=str, end="\n", pad=""):
    rows = [NAMES, *([t, fee(f), str(v)] for t, f, v in zip(*CLEAN.values(), strict=True))]
    quoted = ([f'"{c}"' if separator in c else pad + c + pad for c in row] for row in rows)
    return "".join(separator.join(row) + end for row in quoted)


def values(path, **dialect):
    """Each column as numbers if it is all numbers, and otherwise as text."""
    return {
        name: (
            cells.texts.gather(cells.index).to_list()
            if np.isnan(cells.numbers[cells.index]).any()
            else cells.numbers[cells.index].tolist()
        )
        for name, cells in read_table(path, Dialect(**dialect)).cells.items()
    }


def continental(fee):
    return f"{fee:,.2f}".translate(str.maketrans(",.", ".,"))


VARIANTS = {
    "plain": text().encode(),
    "semicolons": text(";").encode(),
    "tabs": text("\t").encode(),
    "pipes": text("|").encode(),
    "decimal commas": text(";", continental).encode(),
    "quoted decimal commas": text(",", continental).encode(),
    "thousands marks": text(",", "{:,.2f}".format).encode(),
    "byte-order mark": text().encode("utf-8-sig"),
    "utf-16": text("\t", end="\r\n").encode("utf-16"),
    "utf-16 with no mark": text().encode("utf-16-be"),
    "cp1252": text().encode("cp1252"),
    "carriage returns": text(end="\r").encode(),
    "no last line end": text().rstrip().encode(),
    "title rows": ("Visits by town\nExported 2020-01-01,,\n\n" + text()).encode(),
    "a title with a comma": ("Visits, by town\n" + text(";")).encode(),
    "doubled carriage returns": text(end="\r\r\n").encode(),
    "two files joined": text().replace("\n", "\r\n", 9).encode(),
    "padding with NUL": text().replace("n,", "n\0\0,").encode(),
    "footer rows": (text() + "\nTotal,,435\nSource: the register\n").encode(),
    "a row of units": text().replace("\n", "\n,$,-\n", 1).encode(),
    "full-width digits": text().replace("7", "\uff17").encode(),
    "empty rows": text(end="\n,,\n\n").encode(),
    "stray spaces": text(pad=" ").encode(),
    "trailing separators": text(end=",\n").encode(),
    "Excel's hint": ("sep=;\n" + text(";")).encode(),
    "gzip": gzip.compress(text().encode()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_cells(variant, tmp_path):
    (tmp_path / "t.csv").write_bytes(VARIANTS[variant])
    assert values(tmp_path / "t.csv") == CLEAN


def test_duplicate_and_empty_names_are_told_apart(tmp_path):
    (tmp_path / "t.csv").write_text("a,a,,a_2\n1,2,3,4\n")
    assert values(tmp_path / "t.csv") == {"a": [1], "a_3": [2], "column_3": [3], "a_2": [4]}


def test_a_first_row_that_may_be_a_person_is_refused_without_being_shown(tmp_path):
    (tmp_path / "t.csv").write_bytes(text().partition("\n")[2].encode())
    with pytest.raises(TabveilError, match="--header-row 0") as refusal:
        values(tmp_path / "t.csv")
    assert "Zürich" not in str(refusal.value)
    assert list(values(tmp_path / "t.csv", header_row=0).values()) == list(CLEAN.values())


@pytest.mark.parametrize(
    ("first", "usual"),
    [
        ("Zelda,HIV,Ripon,47", "N{a},flu,York,{i}"),
        ("name,,,age\nZelda,HIV,Ripon,47", "N{a},flu,York,{i}"),
        ("Zelda Quill,HIV,<50", "N{a},flu,{i}"),
        ("Zelda Quill,HIV,80 kg", "N{a},flu,{i}"),
        ("Zelda,Quill", "N{a},M{a}"),
    ],
)
def test_an_unusual_person_does_not_pass_for_a_header(first, usual, tmp_path):
    rows = (usual.format(i=i, a="a" * i + "b") for i in range(40))
    (tmp_path / "t.csv").write_text("\n".join([first, *rows]))
    with pytest.raises(TabveilError, match="may be data"):
        values(tmp_path / "t.csv")


def test_a_name_that_is_also_a_label_is_no_reason_to_refuse(tmp_path):
    (tmp_path / "t.csv").write_text("smoker,age,pulse\n" + "smoker,40,70\nnever,50,60\n" * 20)
    assert list(values(tmp_path / "t.csv")) == ["smoker", "age", "pulse"]


def test_a_stray_quote_never_swallows_rows_unasked(tmp_path):
    (tmp_path / "t.csv").write_text('a,note,n\nx,"dizzy,1\ny,well,2\nz,5ft 11",3\n')
    with pytest.raises(TabveilError, match="--no-multiline"):
        values(tmp_path / "t.csv")
    assert values(tmp_path / "t.csv", multiline=False)["n"] == [1, 2, 3]
    assert values(tmp_path / "t.csv", multiline=True)["n"] == [3]


def test_two_cells_do_not_settle_the_decimal_mark_for_a_whole_column(tmp_path):
    (tmp_path / "t.csv").write_text("pay,kids\n" + '"18,518",1\n' * 900 + '"18,518","1,2"\n' * 2)
    with pytest.raises(TabveilError, match="--decimal"):
        values(tmp_path / "t.csv")


def test_a_remark_in_the_margin_of_a_sheet_is_no_column(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for j, (column, cells) in enumerate(CLEAN.items(), 1):
            sheet.write_column(0, j, [column, *cells])
        sheet.write(5, 0, "check")
    assert values(tmp_path / "t.xlsx") == CLEAN


def test_an_ambiguous_mark_names_the_option_that_settles_it(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\nx;1.234\ny;5.678\n")
    with pytest.raises(TabveilError, match="--decimal"):
        values(tmp_path / "t.csv")
    assert values(tmp_path / "t.csv", decimal=",")["b"] == [1234, 5678]


def workbook(path, sheets):
    with xlsxwriter.Workbook(path) as book:
        for name in sheets:
            sheet = book.add_worksheet(name)
            sheet.write(0, 0, "Visits by town")
            for j, (column, cells) in enumerate(CLEAN.items()):
                sheet.write_column(2, j, [column, *cells])
    return path


def test_a_workbook_with_a_title_and_a_choice_of_sheet(tmp_path):
    assert values(workbook(tmp_path / "one.xlsx", ["2020"])) == CLEAN
    assert values(workbook(tmp_path / "one.xlsx", ["Read me", "2020"])) == CLEAN
    two = workbook(tmp_path / "two.xlsx", ["2020", "2021"])
    with pytest.raises(TabveilError, match=r"several sheets.*--sheet"):
        values(two)
    assert values(two, sheet="2021") == values(two, sheet=2) == CLEAN


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels_take_the_place_of_codes(suffix, tmp_path):
    frame, path = pd.DataFrame(CLEAN | {"town": [1, 2, 3] * 10}), tmp_path / f"t.{suffix}"
    labels = {"town": dict(zip([1, 2, 3], TOWNS, strict=False))}
    getattr(pyreadstat, f"write_{suffix}")(frame, path, variable_value_labels=labels)
    assert values(path) == CLEAN


def test_a_sas_transport_file(tmp_path):
    pyreadstat.write_xport(pd.DataFrame(CLEAN), tmp_path / "t.xpt")
    assert values(tmp_path / "t.xpt") == CLEAN


def test_a_folder_of_parquet_parts(tmp_path):
    pl.DataFrame(CLEAN)[:12].write_parquet(tmp_path / "a.parquet")
    pl.DataFrame(CLEAN)[12:].write_parquet(tmp_path / "b.parquet")
    assert values(tmp_path) == CLEAN
    pl.DataFrame(CLEAN)[:1].with_columns(drug=1).write_parquet(tmp_path / "c.parquet")
    with pytest.raises(TabveilError, match="parts whose columns differ"):
        values(tmp_path)


def test_reading_makes_no_temporary_file(tmp_path, monkeypatch):
    paths = [workbook(tmp_path / "t.xlsx", ["a"]), tmp_path / "t.csv.gz"]
    paths[1].write_bytes(gzip.compress(text().encode("utf-16")))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    assert [values(path) for path in paths] == [CLEAN, CLEAN]
    assert set(tmp_path.iterdir()) == set(paths)


REFUSALS = {
    "is empty": ("t.csv", b"\n\n"),
    "not a text file": ("t.csv", bytes(range(256)) * 9),
    "truncated gzip": ("t.csv.gz", gzip.compress(text().encode())[:-20]),
    "not an xlsx workbook": ("t.xlsx", b"PK\x03\x04 and no more"),
    "not Parquet": ("t.parquet", b"a,b\n1,2\n"),
    "damaged": ("t.dta", b"a,b\n1,2\n"),
    "old or password-protected": ("t.xls", b"\xd0\xcf\x11\xe0 and so on"),
    "Line 2 .* quotation mark": ("t.csv", b'a,b\n"x,1\ny,2\n'),
    "Line 2 .* longer than": ("t.csv", b"a,b\n" + b"x" * (limits.LINE_CHARACTERS + 9)),
    "more than 1,000 columns": ("t.csv", b",".join(b"c%d" % i for i in range(1001))),
    "decompresses to more": ("t.gz", gzip.compress(b"a,b\n" + (b"x" * 9999 + b",1\n") * 4000)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message, tmp_path):
    name, content = REFUSALS[message]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TabveilError, match=message):
        read_table(tmp_path / name)


def test_a_sheet_with_two_cells_far_apart_is_refused_before_it_is_loaded(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "a")
        sheet.write(1_000_000, 16_000, "b")
    with pytest.raises(TabveilError, match="spans more than"):
        read_table(tmp_path / "t.xlsx")
