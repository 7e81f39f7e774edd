"""A cell that a file stores as a number, a time or a kind of missing is read as that."""

import datetime as dt
import uuid
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

import tabveil
from support.cells import read_table
from support.runs import read_text, synth
from tabveil import Dialect, TabveilError

ROWS = 3000


def texts(data, name="x", **dialect):
    cells = read_table(data, Dialect(**dialect)).cells[name]
    return cells.texts.gather(cells.index).to_list()


def released(path, **options):
    """The column x of a synthesis, as text. Its saved release must open again."""
    synth(path, 5, output=path.with_name("out.csv"), save=path.with_name("r.tvl"), **options)
    assert len(tabveil.load(path.with_name("r.tvl")).sample(7)) == 7
    return read_text(path.with_name("out.csv"))["x"]


def sheet(folder, cells, style="General", beside=None, **options):
    with xlsxwriter.Workbook(folder / "t.xlsx", options) as book:
        grid = book.add_worksheet()
        grid.write_row(0, 0, ["x", "y"])
        grid.write_column(1, 0, cells, book.add_format({"num_format": style}))
        grid.write_column(1, 1, beside or [1] * len(cells))
    return folder / "t.xlsx"


@pytest.mark.parametrize(
    ("cells", "style", "expected"),
    [
        ([3e-10, 0.1 + 0.2, 12], "General", ["0.0000000003", "0.3", "12"]),
        ([True, "007"], "General", ["true", "007"]),
        ([0.5, 1.5], "[h]:mm", ["12:00:00", "36:00:00"]),
        ([dt.time(8, 30), dt.time(0, 0)], "hh:mm", ["08:30:00", "00:00:00"]),
        ([dt.date(2020, 3, 4)], "dd/mm/yy", ["2020-03-04"]),
        ([dt.datetime(2020, 3, 4, 5, 6, 7)], "dd/mm/yy hh:mm", ["2020-03-04 05:06:07"]),
    ],
)
@pytest.mark.parametrize("date_1904", [False, True])
def test_the_cells_of_a_sheet(cells, style, expected, date_1904, tmp_path):
    assert texts(sheet(tmp_path, cells, style, date_1904=date_1904), header_row=1) == expected


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_sheets_numbers_ignore_the_decimal_mark_of_its_text(decimal, tmp_path):
    path = sheet(tmp_path, [1.255, 1.505] * 1500, beside=["1,5", "20,25"] * 1500)
    assert set(released(path, dialect=Dialect(decimal=decimal))) == {"1.255", "1.505"}
    assert set(read_text(tmp_path / "out.csv")["y"]) == {"1.5", "20.25"}


def test_durations_pass_a_day_from_sheet_to_sheet(tmp_path):
    minutes = np.random.default_rng(0).integers(600, 6000, ROWS)
    release = synth(sheet(tmp_path, (minutes / 1440).tolist(), "[h]:mm"), 5)
    hours = release.sample()["x"].dt.total_minutes() / 60
    assert [hours.quantile(q) for q in (0.1, 0.9)] == pytest.approx([19, 91], abs=4)
    release.write(tmp_path / "out.xlsx")
    cells = [row[0] for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active.values][1:]
    assert np.median(cells) / dt.timedelta(hours=1) == pytest.approx(55, abs=4)


def test_a_formula_is_its_stored_value_and_is_refused_with_none(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, 2], ["=B3*2", 3]):
        book.active.append(row)
    book.create_sheet("plain").append(["x"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(TabveilError, match=r"Cell A3 .* never computed"):
        texts(tmp_path / "t.xlsx")
    assert texts(tmp_path / "t.xlsx", sheet="plain", header_row=1) == []
    with pytest.raises(TabveilError, match="never computed"):
        texts(sheet(tmp_path, [1, "=B3*2"]))
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        grid = book.add_worksheet()
        grid.write_column(0, 1, ["y", 1, 2, 3])
        grid.write(0, 0, "x")
        for row, value in enumerate([6, "#N/A", "#DIV/0!"], 1):
            grid.write_formula(row, 0, "=B2*6", None, value)
    with (
        zipfile.ZipFile(tmp_path / "t.xlsx") as old,
        zipfile.ZipFile(tmp_path / "u.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#DIV/0!", b"#SPILL!"))
    assert texts(tmp_path / "u.xlsx") == ["6", "", ""]


def test_a_written_sheet_holds_no_clock_and_cuts_no_text(clinic_release, tmp_path):
    clinic_release.write(tmp_path / "out.xlsx", 5)
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").properties.created.year == 2000
    long = "x" * 32_768
    release = synth(
        pl.DataFrame({"x": [long] * 99}), 9, schema={"columns": {"x": {"values": [long]}}}
    )
    with pytest.raises(TabveilError, match="32,767 characters"):
        release.write(tmp_path / "long.xlsx", 1)
    assert not (tmp_path / "long.xlsx").exists()


@pytest.mark.parametrize(
    ("suffix", "shown", "value", "expected"),
    [
        ("dta", "%tdDD/NN/CCYY", 21915, "2020-01-01"),
        ("dta", "%-tcHH:MM", 21915 * 86_400_000 + 1000, "2020-01-01T00:00:01"),
        ("dta", "%tm", 721, "2020-02-01"),
        ("dta", "%tq", -1, "1959-10-01"),
        ("dta", "%td", 1e12, "not a date (1000000000000)"),
        ("dta", "%9.0g", 3e-10, "0.0000000003"),
        ("sav", "TIME8", 36 * 3600, "36:00:00"),
        ("sav", "EDATE10", 13_797_216_000, "2020-01-01"),
        ("sav", "MOYR8", 13_797_216_000, "2020-01-01"),
        ("sav", "DATETIME20", 13_797_216_060, "2020-01-01T00:01:00"),
        ("xport", "YYMMDD10", 21915, "2020-01-01"),
        ("xport", "DATETIME20", 60, "1960-01-01T00:01:00"),
        ("xport", "TIME8", 36 * 3600, "36:00:00"),
    ],
)
def test_a_display_format_tells_the_type(suffix, shown, value, expected, tmp_path):
    path, frame = (
        tmp_path / f"t.{suffix.replace('xport', 'xpt')}",
        pd.DataFrame({"x": [value, None]}),
    )
    getattr(pyreadstat, f"write_{suffix}")(frame, path, variable_format={"x": shown})
    assert texts(path) == [expected, ""]


def test_a_four_byte_float_has_the_digits_that_were_typed(tmp_path):
    pd.DataFrame({"x": np.float32([27.3, 0.1])}).to_stata(tmp_path / "t.dta", write_index=False)
    assert texts(tmp_path / "t.dta") == ["27.3", "0.1"]


def test_kinds_of_missing_stay_apart_and_are_never_numbers(tmp_path):
    ages = np.random.default_rng(0).integers(20, 60, ROWS)
    frame = pd.DataFrame({"x": [*ages, *[98.0] * ROWS, *[99.0] * ROWS]})
    labels, ranges = {"x": {98: "Not asked"}}, {"x": [{"lo": 98, "hi": 99}]}
    pyreadstat.write_sav(
        frame, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges=ranges
    )
    cells = released(tmp_path / "t.sav")
    assert [(cells == x).mean() for x in ("Not asked", "missing (99)")] == pytest.approx(
        [1 / 3] * 2, abs=0.02
    )
    assert cells.cast(pl.Float64, strict=False).mean() == pytest.approx(39.5, abs=1)
    frame = pd.DataFrame({"x": [1, "a", "b", None]})
    pyreadstat.write_dta(frame, tmp_path / "t.dta", missing_user_values={"x": ["a", "b"]})
    assert texts(tmp_path / "t.dta") == ["1", ".a", ".b", ""]


def test_the_encodings_of_statistics_files(tmp_path):
    pd.DataFrame({"x": ["é"]}).to_stata(tmp_path / "t.dta", write_index=False, version=114)
    assert texts(tmp_path / "t.dta", encoding="latin-1") == ["é"]
    pyreadstat.write_por(pd.DataFrame({"X": [1.5]}), tmp_path / "t.por")
    assert texts(tmp_path / "t.por", "X") == ["1.5"]
    with pytest.raises(TabveilError, match="Leave out --encoding"):
        texts(tmp_path / "t.por", encoding="cp1252")


CODES = [2**53 + 1, 2**53 + 2, -(2**62) - 1]
SITES = [uuid.UUID(int=10**30), uuid.UUID(int=7)]
ARROW = {
    "offset": (pa.array([0], pa.timestamp("ms", "+05:30")), ["1970-01-01 00:00:00Z"]),
    "long codes": (pa.array(CODES), list(map(str, CODES))),
    "uuid": (pa.array([x.bytes for x in SITES], pa.uuid()), list(map(str, SITES))),
    "decimal256": (pa.array([Decimal("1.25")], pa.decimal256(50, 2)), ["1.25"]),
    "18 places": (pa.array([Decimal("1.25")], pa.decimal128(38, 18)), ["1.25"]),
}


@pytest.mark.parametrize("kind", ARROW)
def test_arrows_types_in_parquet(kind, tmp_path):
    cells, expected = ARROW[kind]
    pq.write_table(pa.table({"x": pa.concat_arrays([cells] * ROWS)}), tmp_path / "t.parquet")
    assert set(released(tmp_path / "t.parquet")) == set(expected)


def test_old_timestamps_reach_the_year_9999_in_every_part(tmp_path, small_parts):
    stamps = [dt.datetime(2020, 1, 1) + dt.timedelta(i) for i in range(2999)] + [
        dt.datetime(9999, 12, 31)
    ]
    options = {
        "use_deprecated_int96_timestamps": True,
        "store_schema": False,
        "row_group_size": 700,
    }
    pq.write_table(pa.table({"x": stamps}), tmp_path / "t.parquet", **options)
    assert list(map(dt.datetime.fromisoformat, texts(tmp_path / "t.parquet"))) == stamps


@pytest.mark.parametrize("cells", [[b"a"], [[1]], pd.period_range("2020-01", periods=1, freq="M")])
def test_a_type_that_is_not_supported_is_refused_by_name(cells, tmp_path):
    pd.DataFrame({"odd": [*cells] * 9, "x": 1}).to_parquet(path := tmp_path / "t.parquet")
    for job in (lambda: synth(path), lambda: tabveil.audit(path, path)):
        with pytest.raises(TabveilError, match="'odd' is stored as"):
            job()
    assert synth(path, schema={"columns": {"odd": {"type": "drop"}}}).columns == ["x"]
    assert '[columns.odd]\ntype = "drop"' in tabveil.draft_schema(path)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"odd": np.ones(2, np.longdouble)}),
        pd.DataFrame({"odd": np.ones(2, ">f8")}),
        pa.table({"odd": pa.array([0], pa.timestamp("s", "Mars/Olympus"))}),
        pa.table({"odd": pa.array([b"\xff"]).view(pa.string())}),
    ],
)
def test_a_column_that_arrow_or_polars_cannot_take_is_refused_by_name(table):
    with pytest.raises(TabveilError, match="'odd' has a type"):
        read_table(table)
