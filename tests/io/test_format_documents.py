"""Statistics files, workbooks and Parquet, as their own documents describe them."""

import datetime as dt
import zipfile

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import tabveil
from support.cells import read_table
from tabveil import TabveilError
from tabveil.columns.verbatim import CellsPage
from tabveil.io.read.database import open_database
from tabveil.io.write import write_table

DAY, HOUR = 86_400_000, 3_600_000


def texts(data):
    return {n: x.texts.gather(x.index).to_list() for n, x in read_table(data).cells.items()}


def training(data, path):
    tabveil.split(data, 0.2, seed=0, output=path, holdout=path.with_stem("held"))
    return path


@pytest.mark.parametrize(
    ("formats", "value", "expected"),
    [
        ("DTHCAUS TIMEPT YEARGRP HOURSF DATEFLG YYN TODO DAYS MONTHF BEST12 DOLLAR8.2", 3, "3"),
        ("EURDFDD10 DEUDFWKX MONNAME DOWNAME WEEKV DAY QTRR YYQRC JULDAY NENGO", 60, "1960-03-01"),
        ("date9 DDMMYYP10 E8601DA NLDATEYQ MINGUO WORDDATX YYWEEKU YEAR4", 60, "1960-03-01"),
        ("DTDATE9 EURDFDT E8601DN E8601LX NLDATMAP DATETIME22.3", 60, "1960-01-01T00:01:00"),
        ("TIMEAMPM TOD8 E8601LZ B8601TM NLTIME NLTIMAP MMSS TIME11.2", 60, "00:01:00"),
        ("TOD8", 21915 * 86_400 + 60, "2020-01-01T00:01:00"),
    ],
)
def test_sas_formats_count_by_their_whole_name(formats, value, expected, tmp_path):
    shown = {f"V{i}": x for i, x in enumerate(formats.split())}
    frame = pd.DataFrame({name: [float(value)] for name in shown})
    pyreadstat.write_xport(frame, tmp_path / "t.xpt", variable_format=shown)
    assert texts(tmp_path / "t.xpt") == {name: [expected] for name in shown}


@pytest.mark.parametrize(
    ("shown", "value", "expected"),
    [
        ("%tC", 21915 * DAY + 27_000, "2020-01-01T00:00:00"),
        ("%tCDDmonCCYY_HH:MM", 4565 * DAY - 1000, "1972-06-30T23:59:59"),
        ("%tC", 4565 * DAY + 1000, "1972-07-01T00:00:00"),
        ("%tc", 8.5 * HOUR, "1960-01-01T08:30:00"),
        ("%tcHH:MM:SS.sss", 8.5 * HOUR, "08:30:00"),
        ("%-tchh:MM_am", -21915 * DAY + 8.5 * HOUR, "08:30:00"),
        ("%tcHH:MM", 36 * HOUR, "36:00:00"),
        ("%ty", 2020, "2020"),
        ("%tg", 7, "7"),
    ],
)
def test_statas_clocks(shown, value, expected, tmp_path):
    frame = pd.DataFrame({"x": [float(value)]})
    pyreadstat.write_dta(frame, tmp_path / "t.dta", variable_format={"x": shown})
    assert texts(tmp_path / "t.dta") == {"x": [expected]}


@pytest.mark.parametrize("suffix", ["dta", "sav", "xlsx"])
def test_dates_and_times_that_were_written_are_read_back(suffix, tmp_path):
    stamp = dt.datetime(2020, 3, 4, 5, 6, 7, 100_000)
    frame = pl.DataFrame({"on": [stamp.date()], "clock": [dt.time(8, 30)], "stamp": [stamp]})
    write_table(path := tmp_path / f"t.{suffix}", [CellsPage(read_table(frame))])
    on, clock, read = (cells[0] for cells in texts(path).values())
    assert (on, clock, dt.datetime.fromisoformat(read)) == ("2020-03-04", "08:30:00", stamp)


@pytest.mark.parametrize("source", ["dta", "sav"])
@pytest.mark.parametrize("goal", ["dta", "sav"])
def test_blank_and_repeated_labels_lose_no_answer(source, goal, tmp_path):
    labels = {1: "Other", 2: "", 3: "Other", 4: " ", 5: "6"}
    frame = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6] * 9, "y": [1, 2, 3, 4, 5, 6] * 9})
    path = tmp_path / f"t.{source}"
    getattr(pyreadstat, f"write_{source}")(frame, path, variable_value_labels={"x": labels})
    assert texts(path)["x"][:6] == ["Other", "2", "Other", "4", "6", "6"]
    out, about = getattr(pyreadstat, f"read_{goal}")(training(path, tmp_path / f"out.{goal}"))
    assert out.x.tolist() == out.y.tolist()
    assert about.variable_value_labels == {"x": {1: "Other", 3: "Other", 5: "6"}}


def test_a_split_keeps_the_codes_of_spss_strings(tmp_path):
    frame, labels = pd.DataFrame({"x": ["M", "F", "X"] * 9}), {"x": {"M": "Male", "F": "Female"}}
    pyreadstat.write_sav(frame, path := tmp_path / "t.sav", variable_value_labels=labels)
    out, about = pyreadstat.read_sav(training(path, tmp_path / "out.sav"))
    assert (set(out.x), about.variable_value_labels) == ({"M", "F", "X"}, labels)
    assert set(pd.read_stata(training(path, tmp_path / "out.dta")).x) == {"Male", "Female", "X"}


def rows_of(path):
    return set(list(openpyxl.load_workbook(path).active.values)[1:])


def test_a_split_keeps_each_cell_of_a_sheet_in_its_type(tmp_path):
    rows = [
        (dt.datetime(2020, 3, 4), 0.123456789012, True, dt.time(8, 30), "007"),
        ("2020-03-05", 12345678901, "true", dt.timedelta(hours=36), "12"),
        (dt.datetime(2020, 3, 4, 5, 6), "n/a", False, None, 12),
    ]
    book = openpyxl.Workbook()
    for row in [tuple("abcde"), *rows * 9]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert rows_of(training(tmp_path / "t.xlsx", tmp_path / "out.xlsx")) == set(rows)


def test_a_split_of_text_or_typed_columns_gives_a_sheet_dates_and_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("on,n,zip\n" + "2020-03-04,1.5,01234\nNA,NA,12345\n" * 9)
    expected = {(dt.datetime(2020, 3, 4), 1.5, "01234"), ("NA", "NA", "12345")}
    assert rows_of(training(tmp_path / "t.csv", tmp_path / "out.xlsx")) == expected
    frame = pl.DataFrame({"on": [dt.date(2020, 3, 4)] * 20, "n": 27.3, "code": "12"})
    frame = frame.cast({"n": pl.Float32})
    assert rows_of(training(frame, tmp_path / "out.xlsx")) == {
        (dt.datetime(2020, 3, 4), 27.3, "12")
    }


def test_a_workbook_says_where_its_main_part_is(tmp_path):
    pd.DataFrame({"x": ["a", "b"], "y": [1, 2]}).to_excel(tmp_path / "t.xlsx", index=False)
    path = tmp_path / "moved.xlsx"
    with zipfile.ZipFile(tmp_path / "t.xlsx") as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"xl/workbook.xml", b"xl/book2.xml")
            new.writestr(name.replace("workbook.xml", "book2.xml"), content)
    assert texts(path) == {"x": ["a", "b"], "y": ["1", "2"]}
    assert open_database(path).catalogue.tables == ("Sheet1",)


def extension(name, cells, kind):
    field = pa.field("x", kind, metadata={"ARROW:extension:name": name})
    return pa.table([cells], schema=pa.schema([field]))


@pytest.mark.parametrize("beside", [pa.int8(), pa.timestamp("s", "+05:30")])
def test_an_extension_of_arrow_is_read_as_its_storage_but_for_periods(beside, tmp_path):
    def forms(table):
        table = table.append_column("y", pa.array([0, 0], beside))
        pq.write_table(table, tmp_path / "t.parquet")
        return table, tmp_path / "t.parquet"

    for data in forms(extension("arrow.r.vctrs", [1.0, 2.0], pa.float64())):
        assert texts(data)["x"] == ["1.0", "2.0"]
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 5], pa.int8()))
    for data in forms(pa.table({"x": flags})):
        assert texts(data)["x"] == ["false", "true"]
    periods, _ = forms(extension("pandas.period", [600, 601], pa.int64()))
    assert read_table(periods).layout.columns[0].family == "opaque"


def test_a_logical_type_of_the_future_spoils_only_its_own_column(tmp_path):
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"u": ["a", "b"], "x": [1, 2]}), path, store_schema=False)
    # In Thrift: the column u, as UTF8 and STRING; and as the logical type number 2555 alone.
    string, unknown = b"\x01u\x25\x00\x4c\x1c\x00\x00", b"\x01u\x6c\x0c\xf6\x27\x00\x00"
    path.write_bytes(path.read_bytes().replace(string, unknown))
    assert [x.family for x in read_table(path).layout.columns] == ["opaque", "integer"]
    assert texts(path)["x"] == ["1", "2"]


def test_an_ordered_dictionary_needs_one_order():
    kind = pa.dictionary(pa.int32(), pa.string(), ordered=True)
    chunks = [pa.array(cells).dictionary_encode().cast(kind) for cells in (["b"], ["a", "b"])]
    with pytest.raises(TabveilError, match="chunks have different levels"):
        read_table(pa.table({"x": pa.chunked_array(chunks)}))
