"""A SQLite file means what SQLite takes it to mean."""

import contextlib
import sqlite3
from pathlib import PurePosixPath, PureWindowsPath

import pytest

import tabveil
from support.runs import synth
from tabveil import TabveilError
from tabveil.columns.schema import Schema, TableSpec
from tabveil.columns.tree import tree_of
from tabveil.io.read.database import open_database
from tabveil.io.read.sql import sqlite


def made(path, script):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def asked(path, query):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def column(path, table, name):
    cells = open_database(path).source(table).table.cells[name]
    return cells.texts.gather(cells.index).to_list()


def counting(rows):
    return f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {rows})"


def test_an_integer_column_keeps_fractions_and_words(tmp_path):
    script = f"""
        CREATE TABLE t (id INTEGER PRIMARY KEY, fee INTEGER, sex INT, age BIGINT, wide INT);
        {counting(2000)} INSERT INTO t SELECT i, 0.25 + i % 2, iif(i % 2, 'F', 'M'), 20 + i % 3,
            (1 << 62) + i % 2 FROM n;
    """
    path, out = made(tmp_path / "a.db", script), tmp_path / "out.db"
    synth(path, 8, output=out)
    tabveil.split(path, output=tmp_path / "train.db", holdout=tmp_path / "held.db", seed=0)
    for file in (out, tmp_path / "train.db"):
        types = "SELECT type FROM pragma_table_info('t')"
        assert asked(file, types) == asked(path, types)
        for name in ("fee", "sex", "age", "wide"):
            query = f"SELECT {name} FROM t GROUP BY 1 HAVING count(*) > 50"
            assert asked(file, query) == asked(path, query)


@pytest.mark.parametrize(
    ("key", "link", "stored", "written", "read"),
    [
        ("TEXT PRIMARY KEY COLLATE NOCASE", "TEXT", "'Ab'", "'aB'", "Ab"),
        ("TEXT COLLATE NOCASE UNIQUE", "", "'Ab'", "'aB'", "Ab"),
        ("TEXT PRIMARY KEY COLLATE NOCASE", "TEXT", "'É'", "'é'", "é"),
        ("TEXT PRIMARY KEY COLLATE RTRIM", "TEXT", "'a'", "'a  '", "a"),
        ("TEXT PRIMARY KEY", "TEXT COLLATE NOCASE", "'Ab'", "'aB'", "aB"),
        ("INTEGER PRIMARY KEY", "TEXT", "7", "'007'", "7"),
        ("NUMERIC PRIMARY KEY", "VARCHAR(9)", "1.5", "'1.50'", "1.5"),
        ("TEXT PRIMARY KEY", "INTEGER", "'007'", "7", "7"),
    ],
)
def test_a_link_names_the_row_that_sqlite_says(key, link, stored, written, read, tmp_path):
    script = f"""
        CREATE TABLE own (id {key});
        CREATE TABLE parent (id {link} REFERENCES own (id));
        INSERT INTO own VALUES ({stored});
        INSERT INTO parent VALUES ({written}), (NULL);
    """
    path = made(tmp_path / "a.db", script)
    assert column(path, "parent", "id") == [read, ""]
    assert (column(path, "own", "id") == [read]) == (not asked(path, "PRAGMA foreign_key_check"))


def test_a_key_that_may_repeat_has_no_say_in_another_persons_link(tmp_path):
    script = """
        CREATE TABLE people (id TEXT COLLATE NOCASE, n, UNIQUE (id, n));
        CREATE TABLE visits (who TEXT REFERENCES people (id));
        INSERT INTO people VALUES ('AB', 1), ('ab', 2);
        INSERT INTO visits VALUES ('ab');
    """
    assert column(made(tmp_path / "a.db", script), "visits", "who") == ["ab"]


def test_a_file_in_wal_mode_is_read_with_its_log_and_nothing_is_left(tmp_path):
    script = "PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1);"
    path = made(tmp_path / "a.db", script)
    assert column(path, "t", "x") == ["1"]
    assert list(tmp_path.iterdir()) == [path]
    with contextlib.closing(sqlite3.connect(path)) as writer:
        writer.executescript("INSERT INTO t VALUES (2)")
        assert column(path, "t", "x") == ["1", "2"]


@pytest.mark.parametrize(
    ("path", "address"),
    [
        (PureWindowsPath(r"\\server\share\a b.db"), "file:////server/share/a%20b.db"),
        (PureWindowsPath(r"C:\data\a.db"), "file:///C:/data/a.db"),
        (PurePosixPath("/data/50%?.db"), "file:///data/50%25%3F.db"),
    ],
)
def test_an_address_has_no_host(path, address):
    assert sqlite._address(path) == address


def test_what_is_there_but_is_no_table_is_explained(tmp_path):
    path = made(tmp_path / "a.db", "CREATE TABLE t (x); CREATE VIEW recent AS SELECT * FROM t")
    for name in ("license.csv", "notice.txt", "_visits.csv", "labs.xls"):
        (tmp_path / name).write_text("x\n1\n")
    assert open_database(tmp_path).catalogue.tables == ("license",)
    for data, name, message in [
        (path, "Recent", "It is a view"),
        (tmp_path, "notice", "notice.txt is passed over"),
        (tmp_path, "_visits", "_visits.csv is passed over"),
        (tmp_path, "labs", "labs.xls is in no format that is read"),
    ]:
        with pytest.raises(TabveilError, match=message):
            open_database(data).source(name)


def test_no_comment_is_kept_with_a_declaration(tmp_path):
    script = """
        CREATE TABLE t (a INT /* secret */ UNSIGNED, b DEFAULT ('-- kept' /* secret */ || 'x'),
            c CHECK (c > 0 -- Jo's secret
            AND c < 9));
        CREATE UNIQUE INDEX i ON t (a /* secret */ + 1) WHERE b -- secret
    """
    table = open_database(made(tmp_path / "a.db", script)).tables["t"].definition
    assert "secret" not in repr(table) and "'-- kept'" in table.by_name["b"].default
    assert " ".join(table.of("check")[0].condition.split()) == "c > 0 AND c < 9"


def test_a_synthesis_takes_no_spelling_from_a_row_that_may_be_another_persons(tmp_path):
    tables = ("patients", "drugs", "wards")
    script = "".join(
        f"CREATE TABLE {x} (id TEXT PRIMARY KEY COLLATE NOCASE); INSERT INTO {x} VALUES ('Ab');"
        for x in tables
    )
    script += f"CREATE TABLE visits ({', '.join(f'{x} TEXT REFERENCES {x}' for x in tables)});"
    path = made(tmp_path / "a.db", script + "INSERT INTO visits VALUES ('aB', 'aB', 'aB')")
    schema = Schema(tables={"drugs": TableSpec(public=True), "wards": TableSpec(drop=True)})
    database = open_database(path)
    expected = tree_of(schema, database.catalogue).expected("visits")
    cells = database.source("visits", expected=expected).table.cells
    assert [cells[x].texts.item() for x in tables] == ["Ab", "Ab", "aB"]
