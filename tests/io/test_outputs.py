"""What an output cannot hold is known beforehand, and a draft has no name while it is written."""

import contextlib
import os
import sqlite3
import stat
import sys
import tempfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest

from support.cells import read_table
from tabveil import TabveilError
from tabveil.columns.verbatim import CellsPage
from tabveil.io.output import Outline, OutTable, output_for
from tabveil.io.read.keys import Keys, Link
from tabveil.io.write import write_table
from tabveil.runtime import files

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files with no name")


def page(**columns):
    return CellsPage(read_table(pl.DataFrame(columns)))


def checked(path, *names):
    output_for(path).check_place(dict.fromkeys(names, Outline()), [])


@pytest.mark.parametrize("name", ["x" * 300, "x" * 300 + ".db", "é" * 130, "x" * 300 + "/out"])
def test_a_name_that_the_disk_cannot_hold(name, tmp_path):
    with pytest.raises(TabveilError, match="the name is too long"):
        checked(tmp_path / name, "a")
    checked(tmp_path / ("x" * 255), "a")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["history", "History", "'a", "a'", "😀" * 16, "a\uffff", "\udce9"])
def test_names_that_excel_does_not_take_for_a_sheet(name, tmp_path):
    checked(tmp_path / "out.xlsx", "history of care", "a'b", "é" * 31)
    with pytest.raises(TabveilError, match="cannot be a sheet's"):
        checked(tmp_path / "out.xlsx", name)


def test_a_table_of_another_run_may_not_stay_in_the_folder(tmp_path):
    for name in ("patients.csv", "visits.parquet", "notes.txt", "card.html", "README.csv"):
        (tmp_path / name).write_text("id\n1\n")
    with pytest.raises(TabveilError, match=r"visits\.parquet is no table of this run"):
        checked(tmp_path, "patients")
    (tmp_path / "visits.parquet").unlink()
    checked(tmp_path, "patients")


def test_a_file_that_windows_would_not_replace(tmp_path, monkeypatch):
    def locked(*_):
        raise PermissionError(13, "The process cannot access the file")

    (path := tmp_path / "out.xlsx").touch()
    monkeypatch.setattr(files, "_MOVES_OPEN_FILES", False)
    files.check_outputs([path], [])
    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(TabveilError, match="open in another program"):
        files.check_outputs([path], [])


@linux
def test_another_users_file_in_a_shared_folder(tmp_path, monkeypatch):
    (path := tmp_path / "out.csv").touch()
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    files.check_outputs([path], [])
    tmp_path.chmod(0o700 | stat.S_ISVTX)
    with pytest.raises(TabveilError, match="only its owner may replace it"):
        files.check_outputs([path], [])


WIDE = [f"c{i}" for i in range(1000)]


@pytest.mark.parametrize(
    ("suffix", "table", "message"),
    [
        (".xlsx", Outline(WIDE, rows=2**20), "at most 1,048,575 rows"),
        (".xlsx", Outline(["x" * 2**15]), "column 1 has more than 32,767"),
        (".xlsx", Outline(WIDE, texts={"c2": ["x" * 2**15]}), "column 3 has more than 32,767"),
        (".sav", Outline(WIDE, texts={"c2": ["é" * 2**14]}), "'c2' has more than 32,767 bytes"),
        (".parquet", Outline(["a\0"]), "cannot hold the name"),
        (".dta", Outline(WIDE, rows=2**20), "made in memory"),
    ],
)
def test_what_a_format_cannot_hold_is_known_from_an_outline(suffix, table, message):
    with pytest.raises(TabveilError, match=message):
        output_for(f"out{suffix}", several=False).check_contents({"": table})
    with pytest.raises(TabveilError, match=f"In the table 't': .*{message}"):
        output_for("out/").check_contents({"t": table._replace(suffix=suffix)})
    output_for("out.csv", several=False).check_contents({"": table})
    output_for("out.db").check_contents({"t": table._replace(suffix=suffix)})


def test_pages_of_128_bit_integers_go_to_parquet(tmp_path):
    columns = {"^a$": pl.Series([2**70], dtype=pl.Int128), "*": ["x"]}
    write_table(tmp_path / "t.parquet", [page(**columns)] * 2)
    assert pl.read_parquet(tmp_path / "t.parquet").rows() == [(2**70, "x")] * 2


def test_a_sheet_has_each_cell_in_its_type_and_text_as_text(tmp_path):
    columns = {
        "=name": ["=1+1", "<r>a</r>", " b & 'c' ", "http://example.invalid", None],
        "{0}": [1, -2, None, 10**15, 1],
        "fee": [0.1, 1e-7, float("inf"), 1.0, 2.5],
        "paid": [True, False, None, True, True],
        "day": [date(2020, 2, 29), date(1899, 1, 1), None, None, date(1900, 3, 1)],
        "at": [datetime(2020, 1, 2, 3, 4, 5)] * 5,
        "clock": [time(13, 30)] * 5,
        "took": [timedelta(days=61, minutes=1)] * 5,
    }
    write_table(tmp_path / "t.xlsx", [page(**columns)] * 2)
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    columns["{0}"][3], columns["fee"][2] = "1000000000000000", "inf"
    columns["day"] = [datetime(2020, 2, 29), "1899-01-01", None, None, datetime(1900, 3, 1)]
    assert {name.value: [x.value for x in cells] for name, *cells in sheet.columns} == {
        name: cells * 2 for name, cells in columns.items()
    }
    assert {x.data_type for x in sheet["A"][:5]} == {"s"} and sheet["D2"].value is True
    assert sheet["A1"].font.b and not sheet["H11"].font.b and sheet.freeze_panes == "A2"
    assert openpyxl.load_workbook(tmp_path / "t.xlsx", True).active.max_row == 11


def test_stata_takes_labels_on_names_of_full_length(tmp_path):
    names = ["x" * 32, "名" * 32, "x" * 40, "a1", *(f"c{i}" for i in range(9)), "a"]
    columns = {name: [f"{i}a", f"{i}b"] for i, name in enumerate(names)}
    write_table(tmp_path / "t.dta", [page(n=[1, 2], **columns)])
    with pd.read_stata(tmp_path / "t.dta", iterator=True) as reader:
        out, sets = reader.read(), reader.value_labels()
    assert list(out)[1:] == list(sets) == [*names[:2], "x" * 30 + "_2", *names[3:]]
    assert list(out.to_dict("list").values()) == [[1, 2], *columns.values()]


def test_a_key_keeps_its_name_beside_a_twin_in_sqlite(tmp_path):
    people = OutTable("people", lambda: [page(ID=["a", "b"], id=[1, 2])], keys=Keys(("id",)))
    keys = Keys(link=Link(("who",), "people", ("id",)))
    visits = OutTable("visits", lambda: [page(who=[2])], keys=keys)
    output_for(tmp_path / "a.db").write([people, visits])
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as db:
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
        assert db.execute("SELECT ID_2 FROM people JOIN visits ON id = who").fetchall() == [("b",)]


@linux
@pytest.mark.parametrize("name", ["out", "out.xlsx", "out.db"])
def test_a_kill_while_a_database_is_written_would_leave_nothing(name, tmp_path, monkeypatch):
    def pages():
        for _ in range(2):
            yield page(x=[1, 2])
            seen.append(os.listdir(tmp_path))  # noqa: PTH208

    def copying(*given):
        seen.append(os.listdir(tmp_path))  # noqa: PTH208
        copy(*given)

    seen, copy = [], files.shutil.copyfileobj
    monkeypatch.setattr(files.shutil, "copyfileobj", copying)
    output_for(tmp_path / name).write([OutTable("a", pages), OutTable("b", pages)])
    assert len(seen) >= 4 and not any(seen)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
@pytest.mark.parametrize("can_link", [True, False])
def test_a_file_gets_the_usual_permissions_or_those_of_the_older(can_link, tmp_path, monkeypatch):
    if not can_link:
        monkeypatch.setattr(files, "nameless", lambda _: tempfile.TemporaryFile())  # noqa: SIM115
    (tmp_path / "usual").touch()
    (tmp_path / "closed").touch(0o600)
    for name in ("new", "closed"):
        with files.replacing(tmp_path / name) as file:
            file.write(b"rows")
        assert (tmp_path / name).read_bytes() == b"rows"
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {"usual": modes["usual"], "new": modes["usual"], "closed": 0o600}
