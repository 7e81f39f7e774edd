import contextlib
import datetime
import sqlite3
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from support.cells import read_table
from tabveil import TabveilError, TabveilWarning
from tabveil.columns.schema import load_schema
from tabveil.columns.tree import tree_of
from tabveil.columns.verbatim import CellsPage
from tabveil.io.output import Outline, OutTable, output_for
from tabveil.io.read.cells import joined
from tabveil.io.read.database import is_database, open_database
from tabveil.io.read.keys import Keys, Link
from tabveil.runtime import limits

PEOPLE = pl.DataFrame(
    {
        "id": [1, 2, 3],
        'a "note"': ["=1+1", "007", None],
        "born": [datetime.date(1990, 1, 2), None, datetime.date(2001, 5, 6)],
    }
)
VISITS = pl.DataFrame({"person": [1, 1, 3], "fee": [1.5, None, 20.25]})


def out(name, frame, suffix=".csv", key=None, links=None):
    lookups = tuple(Link((x,), table, (y,)) for x, (table, y) in (links or {}).items())
    keys = Keys((key,) if key else (), None, lookups)
    return OutTable(name, lambda: [CellsPage(read_table(frame))], suffix, keys)


def clinic():
    links = {"person": ("people", "id")}
    return [
        out("people", PEOPLE, ".csv.gz", "id"),
        out("my visits", VISITS, ".parquet", None, links),
    ]


def texts(source):
    table = joined(list(source.tables()))
    return {name: x.texts.gather(x.index).to_list() for name, x in table.cells.items()}


def made(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def asked(path, query):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def contents(path):
    return {x.name: x.read_bytes() for x in path.iterdir()} if path.is_dir() else path.read_bytes()


@pytest.mark.parametrize("name", ["out", "out.xlsx", "what? #1.sqlite"])
def test_a_database_comes_back_as_it_was_written_and_in_the_same_bytes(tmp_path, name):
    output_for(tmp_path / name).write(clinic())
    first, database = contents(tmp_path / name), open_database(tmp_path / name)
    assert sorted(database.catalogue.tables) == ["my visits", "people"]
    assert texts(database.source("people")) == {
        "id": ["1", "2", "3"],
        'a "note"': ["=1+1", "007", ""],
        "born": ["1990-01-02", "", "2001-05-06"],
    }
    assert texts(database.source("my visits"))["fee"] == ["1.5", "", "20.25"]
    output_for(tmp_path / name).write(clinic())
    assert contents(tmp_path / name) == first
    assert [x.name for x in tmp_path.iterdir()] == [name]


def test_sqlite_gets_keys_and_types_that_it_can_check(tmp_path):
    output_for(path := tmp_path / "a.db").write(clinic())
    catalogue = open_database(path).catalogue
    link = Link(("person",), "people", ("id",))
    assert catalogue.keys == {"people": Keys(("id",)), "my visits": Keys(lookups=(link,))}
    assert asked(path, "PRAGMA foreign_key_check") == []
    assert asked(path, 'SELECT * FROM "my visits"') == VISITS.rows()
    assert asked(path, "SELECT strftime('%Y', born) FROM people") == [("1990",), (None,), ("2001",)]


@pytest.mark.parametrize("keys", [[1, 1], [1, None]])
def test_rows_that_break_their_key_are_kept(tmp_path, keys):
    frame = pl.DataFrame({"id": keys, "ID": [5, 6]})
    with pytest.warns(TabveilWarning, match="without PRIMARY KEY"):
        output_for(tmp_path / "a.db").write([out("t", frame, key="id")])
    assert asked(tmp_path / "a.db", "SELECT id, ID_2 FROM t") == frame.rows()


def test_no_cell_of_sqlite_has_a_say_in_the_layout_or_in_another_cell(tmp_path):
    table = "CREATE TABLE t (a INT, b VARCHAR(3), c DOUBLE, d, e DATE);"
    plain = "INSERT INTO t VALUES (1, 'x', 2.5, 7, '2020-01-01');"
    odd = "INSERT INTO t VALUES ('many', CAST(x'ff' AS TEXT), x'00ff', 7.0, 1e999);"
    alone = open_database(made(tmp_path / "a", table + plain)).source("t")
    beside = open_database(made(tmp_path / "b", table + odd + plain)).source("t")
    assert [x.family for x in alone.layout.columns] == ["free", "text", "real", "free", "free"]
    assert beside.layout == alone.layout
    assert {name: cells[1:] for name, cells in texts(beside).items()} == texts(alone)
    assert [cells[0] for cells in texts(beside).values()] == ["many", "\ufffd", "00ff", "7", "inf"]


def test_declared_keys_are_found_however_they_are_spelled(tmp_path):
    script = """
        CREATE TABLE People (Id INTEGER PRIMARY KEY AUTOINCREMENT);
        CREATE TABLE a (who REFERENCES people, gone REFERENCES nowhere (id));
        CREATE TABLE b (Who, FOREIGN KEY (who) REFERENCES PEOPLE (ID));
        CREATE VIEW everyone AS SELECT count(*) FROM People;
    """
    catalogue = open_database(made(tmp_path / "a", script)).catalogue
    assert catalogue.tables == ("People", "a", "b")
    tree = tree_of(load_schema(None), catalogue)
    links = (Link((x,), "People", ("Id",)) for x in ("who", "Who"))
    assert list(tree.keys.values()) == [Keys(("Id",)), *(Keys(link=x) for x in links)]
    with pytest.raises(TabveilError, match="Spell it 'People'"):
        tree_of(load_schema({"tables": {"PEOPLE": {}}}), catalogue)
    tree = tree_of(load_schema({"tables": {"People": {"key": "name"}}}), catalogue)
    assert tree.keys["People"].candidates == (("name",), ("Id",))


@pytest.mark.parametrize("ending", ["", "WITHOUT ROWID"])
def test_a_large_sqlite_table_streams_in_one_order_as_it_stood(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(limits, "PART_CELLS", 40)
    rows = ", ".join(f"({i * i - 50}, {-i})" for i in range(35))
    script = f"""
        PRAGMA journal_mode = WAL;
        CREATE TABLE t (k INTEGER PRIMARY KEY, rowid INT) {ending};
        CREATE INDEX backwards ON t (rowid);
        INSERT INTO t VALUES {rows};
    """
    source = open_database(path := made(tmp_path / "a", script)).source("t", most_cells=10)
    assert source.table is None
    with contextlib.closing(sqlite3.connect(path)) as writer:
        writer.executescript("UPDATE t SET rowid = 0")
    assert texts(source)["rowid"] == [str(-i) for i in range(35)]


def test_a_sqlite_file_that_is_read_without_locks_must_not_change(tmp_path):
    script = "PRAGMA journal_mode = WAL; CREATE TABLE a (x); CREATE TABLE b (x)"
    database = open_database(path := made(tmp_path / "a", script))
    database.source("a")
    with contextlib.closing(sqlite3.connect(path)) as writer:
        writer.executescript("INSERT INTO b VALUES (1)")
        with pytest.raises(TabveilError, match="changed while it was being read"):
            database.source("b")


def test_a_folder_has_a_table_for_each_file_that_can_be_one(tmp_path):
    for name in ("a.v2.CSV", "a.v2.txt", "b.tab", ".c.csv", "~$d.xlsx", "README.txt", "s.toml"):
        (tmp_path / name).write_text("x\n1\n")
    for name in ("parts", "figures"):
        (tmp_path / name).mkdir()
    VISITS.write_parquet(tmp_path / "parts" / "0.parquet")
    database = open_database(tmp_path)
    assert database.suffixes == {"a.v2": ".csv", "b": ".tsv", "parts": ".parquet"}
    assert texts(database.source("parts"))["person"] == ["1", "1", "3"]
    (tmp_path / "b.csv").write_text("x\n2\n")
    with pytest.raises(TabveilError, match="could be the table 'b'"):
        open_database(tmp_path)


def test_what_counts_as_a_database(tmp_path):
    made(tmp_path / "data.bin", "CREATE TABLE t (a)")
    VISITS.write_csv(tmp_path / "one.csv")
    assert is_database(tmp_path / "data.bin", False)
    assert is_database({"a": VISITS}, False)
    assert not any(is_database(x, False) for x in (VISITS, tmp_path, tmp_path / "one.csv", "no"))
    database = open_database({"a": pd.DataFrame({"x": [1]}), "b": tmp_path / "one.csv"})
    assert [database.source(name).layout.origin for name in "ab"] == ["pandas", "file"]
    assert database.inputs == [tmp_path / "one.csv"]
    for data, message in [
        (VISITS, "Give a dictionary"),
        (tmp_path / "one.csv", "is one table"),
        (tmp_path / "none", "does not exist"),
        ({"age": [1, 2]}, "'age' is a list"),
        ({}, "holds no table"),
    ]:
        with pytest.raises(TabveilError, match=message):
            open_database(data)


@pytest.mark.parametrize(
    ("output", "names", "message"),
    [
        ("real/db", ["a"], "is, holds or lies inside"),
        ("real", ["a"], "is, holds or lies inside"),
        ("real/db/out", ["a"], "is, holds or lies inside"),
        ("real/db/out.xlsx", ["a"], "would overwrite an input"),
        ("out.csv", ["a"], "cannot hold several tables"),
        ("no/out", ["a"], "folder does not exist"),
        ("out", ["../a"], "cannot be a file's"),
        ("out.xlsx", ["a" * 32], "cannot be a sheet's"),
        ("out.db", ["a", "A"], "differ only in case"),
        ("older", ["a"], "as a second table 'a'"),
        ("older/a", ["a"], "is a file"),
        ("older/b.db", ["a"], "is open in another program"),
    ],
)
def test_an_output_that_would_fail_is_refused_first(tmp_path, output, names, message):
    (tmp_path / "real" / "db").mkdir(parents=True)
    (tmp_path / "older").mkdir()
    for name in ("a.tsv", "a", "b.db-wal"):
        (tmp_path / "older" / name).write_text("x\n")
    with pytest.raises(TabveilError, match=message):
        output_for(tmp_path / output).check_place(
            dict.fromkeys(names, Outline()), [tmp_path / "real" / "db"]
        )


@pytest.mark.parametrize("name", ["out", "out.xlsx", "out.db"])
def test_a_failure_leaves_nothing(tmp_path, name):
    def pages():
        yield CellsPage(read_table(VISITS))
        raise OSError(28, "No space left on device")

    with pytest.raises(TabveilError, match="Free some space"):
        output_for(tmp_path / name).write([out("people", PEOPLE), OutTable("visits", pages)])
    assert not list(tmp_path.iterdir())


def test_a_folder_keeps_its_other_files_and_gets_all_new_ones_or_none(tmp_path, monkeypatch):
    older = {"people.csv.gz": b"old", "my visits.parquet": b"older", "notes.md": b"mine"}
    for name, content in older.items():
        (tmp_path / name).write_bytes(content)
    rename = Path.rename

    def failing(self, goal):
        if goal == tmp_path / "my visits.parquet":
            raise OSError(5, "Input/output error")
        return rename(self, goal)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", failing)
        with pytest.raises(TabveilError, match="Cannot write"):
            output_for(tmp_path).write(clinic())
    assert contents(tmp_path) == older
    output_for(tmp_path).write(clinic())
    assert [name for name, x in contents(tmp_path).items() if x == older[name]] == ["notes.md"]
