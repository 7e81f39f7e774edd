"""What all SQL databases share, tried on DuckDB and SQLite, which need no server."""

import contextlib
import re
import sqlite3
import sys
from dataclasses import replace
from unittest import mock

import duckdb
import polars as pl
import pytest

import tabveil
from support.cells import read_table
from support.shell import command
from tabveil import TabveilError, TabveilWarning
from tabveil.columns.schema import Schema, Spec
from tabveil.columns.verbatim import CellsPage
from tabveil.io.output import Outline, OutTable, output_for
from tabveil.io.read.database import chosen, open_database
from tabveil.io.read.definition import Constraint, Definition, SqlColumn, kind_of
from tabveil.io.read.source import open_source
from tabveil.io.read.sql.collation import check_spellings
from tabveil.io.read.sql.tables import SqlDatabase
from tabveil.io.sql.placeholders import as_key
from tabveil.io.sql.types import column_for
from tabveil.rules.checks import with_definition
from tabveil.runtime.errors import without_passwords

TYPES = {"n": "integer", "fee": "numeric(5,2)", "day": "date", "end": "date", "ward": "varchar(9)"}
DAY = 86400


def table_with(check, engine="postgresql"):
    columns = tuple(SqlColumn(name, x, kind_of(x), name == "n") for name, x in TYPES.items())
    return Definition(engine, "t", columns, (Constraint("check", "c", condition=check),))


def declared(path, script):
    with duckdb.connect(path) as file:
        file.execute(script)
    database = open_database(path)
    database.close()
    return {name: table.definition for name, table in database.tables.items()}


def drawn(name, definition, *pages):
    def page(columns):
        table = read_table(pl.DataFrame(columns))
        return CellsPage(replace(table, layout=replace(table.layout, definition=definition)))

    return OutTable(name, lambda: map(page, pages), is_drawn=True)


def asked(path, query):
    connect = duckdb.connect if path.suffix == ".duckdb" else sqlite3.connect
    with contextlib.closing(connect(path)) as file:
        return file.execute(query).fetchall()


@pytest.mark.parametrize(
    ("check", "name", "spec"),
    [
        ("n >= '-1'::integer AND n < 9", "n", Spec("integer", -1, 8, missing=())),
        ("fee > 0::numeric", "fee", Spec("real", 0.01)),
        ("fee IS NULL OR fee BETWEEN 1 AND 2", "fee", Spec("real", 1, 2, missing=("",))),
        ("day > '1970-01-02'::date", "day", Spec("date", 2 * DAY)),
        ("n = ANY (ARRAY[1, 5])", "n", Spec("category", values=(1, 5), missing=())),
        (
            "ward::text = ANY (ARRAY['a'::character varying, 'b''s'::character varying]::text[])",
            "ward",
            Spec("category", values=("a", "b's"), missing=("",)),
        ),
    ],
)
def test_a_check_on_one_column_becomes_its_entry(check, name, spec):
    schema, unsaid = with_definition(Schema(), table_with(check), ())
    assert (schema.columns[name], schema.rules, unsaid) == (spec, (), [])


@pytest.mark.parametrize(
    ("engine", "check", "rule"),
    [
        (
            "postgresql",
            "\"end\" <= (day + '30 days'::interval)",
            '"end" <= ("day" + INTERVAL \'30\' DAY)',
        ),
        ("postgresql", "fee = (n::numeric * 2.5)", '"fee" = ("n" * 2.5)'),
        ("postgresql", "n <> ALL (ARRAY[3, 4])", 'NOT "n" IN (3, 4)'),
        ("mysql", "`ward` <> _utf8mb4'x' or `n` is null", '"ward" <> \'x\' OR "n" IS NULL'),
        ("mssql", "([fee]>=[n])", '"fee" >= "n"'),
        ("sqlite", 'N > 0 AND Ward <> "x"', '"n" > 0 AND "ward" <> \'x\''),
        ("postgresql", "length(ward::text) = 3", None),
        ("postgresql", "day <= CURRENT_DATE", None),
        ("postgresql", "is_fine(n)", None),
    ],
)
def test_any_other_check_is_a_rule_or_is_named(engine, check, rule):
    schema, unsaid = with_definition(Schema(), table_with(check, engine), ())
    assert (" AND ".join(schema.rules) or None, len(unsaid)) == (rule, int(rule is None))


def test_the_stewards_entry_stands_and_the_check_holds_beside_it():
    own = Schema({"ward": Spec("category", values=("a", "b", "c")), "n": Spec("integer", -5, 5)})
    schema, _ = with_definition(own, table_with("ward IN ('a', 'b') AND n >= 0"), ())
    assert (schema.spec("ward").values, schema.spec("n").low) == (("a", "b", "c"), 0)
    assert schema.rules == ("\"ward\" IN ('a', 'b')",)


@pytest.mark.parametrize("suffix", [".duckdb", ".sqlite"])
def test_a_drawn_row_that_repeats_a_key_goes_with_all_that_link_to_it(tmp_path, suffix):
    tables = declared(
        tmp_path / "real.duckdb",
        """CREATE TABLE beds (id int PRIMARY KEY, ward text NOT NULL, bed int NOT NULL, tag int,
            day date NOT NULL CHECK (day > '2010-01-01'), UNIQUE (ward, bed), UNIQUE (tag));
        CREATE TABLE stays (bed int NOT NULL REFERENCES beds (id),
            next int REFERENCES beds (id))""",
    )
    pages = [
        {"id": [1, 2], "ward": ["a", "a"], "bed": [1, 1], "tag": [7, 8]},
        {"id": [3, 4], "ward": ["a", "b"], "bed": [1, None], "tag": [9, 7]},
    ]
    stays = drawn("stays", tables["stays"], {"bed": [1, 2, 3, 4], "next": [3, 1, 1, 1]})
    with pytest.warns(TabveilWarning, match="2 rows of '(beds|stays)' are left out"):
        output_for(path := tmp_path / f"a{suffix}").write(
            [stays, drawn("beds", tables["beds"], *pages)]
        )
    beds = asked(path, "SELECT id, ward, bed, tag, CAST(day AS text) FROM beds ORDER BY id")
    assert beds == [(1, "a", 1, 7, "2010-01-02"), (4, "b", 1, None, "2010-01-02")]
    assert asked(path, "SELECT * FROM stays ORDER BY bed") == [(1, None), (4, 1)]


def test_new_keys_take_the_type_of_the_real_ones(tmp_path):
    types = {"a": "uuid", "b": "varchar(2)", "c": "binary(16)"}
    columns = tuple(SqlColumn(name, x, kind_of(x), True) for name, x in types.items())
    keys = tuple(Constraint("unique", columns=(name,)) for name in types)
    table = drawn("t", Definition("mysql", "t", columns, keys), dict.fromkeys(types, range(1, 301)))
    output_for(path := tmp_path / "a.sqlite").write([table])
    counts = "count(DISTINCT {0}), max(length({0}))"
    found = asked(path, f"SELECT {', '.join(map(counts.format, types))} FROM t")
    assert found == [(300, 36, 300, 2, 300, 16)]
    short = as_key(SqlColumn("d", "binary(2)", "binary"), pl.Series(["1", "65535", None]))
    assert short.to_list() == ["0001", "ffff", None]
    small = Definition(
        "mysql",
        "t",
        (SqlColumn("id", "tinyint", "integer"),),
        (Constraint("primary", columns=("id",)),),
    )
    with pytest.raises(TabveilError, match="cannot count so far"):
        output_for(tmp_path / "a.duckdb").check_contents({"t": Outline(rows=200, definition=small)})


def test_sql_in_a_release_is_never_passed_on(tmp_path):
    with duckdb.connect(path := tmp_path / "a.duckdb") as file:
        file.execute("CREATE TABLE mine AS SELECT 7 AS x")
    drop = "); DROP TABLE mine; --"
    columns = (
        SqlColumn("a", f"int{drop}", "integer", default=f"1{drop}"),
        SqlColumn("b", "int", "integer", default="(SELECT x FROM mine)", generated="checkpoint()"),
        SqlColumn(f'c"{drop}', "enum", "text", levels=(f"'{drop}",)),
    )
    constraints = (
        Constraint("check", drop, condition=f"true{drop}"),
        Constraint("index", drop, terms=(drop,)),
    )
    with pytest.warns(TabveilWarning, match="a function or a syntax that is not known"):
        output_for(path).write(
            [drawn("t", Definition("duckdb", "t", columns, constraints), {"a": [1]})]
        )
    assert asked(path, "FROM mine, t") == [(7, 1, None, None)]


def test_a_duckdb_file_keeps_its_other_tables_and_a_failure_leaves_no_new_file(tmp_path):
    real = tmp_path / "real.duckdb"
    tables = declared(
        real,
        """CREATE SEQUENCE s START 500; CREATE TYPE mood AS ENUM ('low', 'it''s fine');
        CREATE TABLE t (id int PRIMARY KEY DEFAULT nextval('s'), mood mood, twice AS (2 * id));
        INSERT INTO t (mood) SELECT 'low' FROM range(40); CREATE INDEX by_mood ON t (mood)""",
    )
    assert not re.search(r"\b500\b", str(tables))  # The hash of a path may hold any digits.
    parts = {"output": tmp_path / "a.duckdb", "holdout": f"sqlite:///{tmp_path}/b"}
    tabveil.split(real, 0.5, seed=0, **parts)
    asked(parts["output"], "CREATE TABLE mine (x int)")
    with pytest.raises(TabveilError, match="Give --replace"):
        tabveil.split(real, 0.5, seed=0, **parts)
    tabveil.split(real, 0.5, seed=1, replace=True, **parts)
    both = [x for path in (parts["output"], tmp_path / "b") for x in asked(path, "SELECT * FROM t")]
    assert sorted(both) == asked(real, "FROM t") and asked(parts["output"], "FROM mine") == []
    (last,), (new,) = (
        asked(parts["output"], x)[0]
        for x in (
            "SELECT max(id) FROM t",
            "INSERT INTO t (mood) VALUES ('it''s fine') RETURNING id",
        )
    )
    assert new == last + 1
    with pytest.raises(TabveilError, match="would overwrite an input"):
        tabveil.split(real, output=real, holdout=tmp_path / "c.duckdb", replace=True)
    with pytest.raises(TabveilError, match="too few people"):
        tabveil.split(real, 1e-9, output=tmp_path / "c.duckdb", holdout=tmp_path / "d.duckdb")
    assert sorted(x.name for x in tmp_path.iterdir()) == ["a.duckdb", "b", "real.duckdb"]


@pytest.mark.parametrize(
    ("data", "package", "extra"),
    [
        ("postgresql://127.0.0.1/a", "psycopg", "postgres"),
        ("postgres://127.0.0.1/a", "sqlalchemy", "postgres"),
        ("mariadb://127.0.0.1/a", "pymysql", "mysql"),
        ("mssql://127.0.0.1/a", "mssql_python", "sqlserver"),
        ("a.duckdb", "duckdb", "duckdb"),
    ],
)
def test_a_missing_extra_is_named(data, package, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(TabveilError, match=rf"needs {package}.*\[{extra}\]"):
        tabveil.draft_schema(data)


@pytest.mark.parametrize(
    "arguments",
    [
        ["sample", "{}", "-o", "out.csv"],
        ["schema", "a.csv", "{}", "-o", "s.toml"],
        ["{}"],
        ["plan", "--rows", "100", "--schema", "{}"],
    ],
)
def test_a_url_in_the_wrong_place_shows_no_password(arguments, capsys):
    assert command(*(x.format("postgresql://me:hunter2@127.0.0.1/a") for x in arguments)) == 2
    said = capsys.readouterr().err
    assert "***" in said and "hunter2" not in said


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("mysql://me:two words@db/a", "mysql://me:***@db/a"),
        ("mysql://me@x:p@ss@db/a", "mysql://me@x:***@db/a"),
        ("mysql://db/a?ssl=1&password=p", "mysql://db/a?ssl=1&password=***"),
        ("host=db password=p user=me", "host=db password=*** user=me"),
        ("mysql://db:3306/a refused me@db", "mysql://db:3306/a refused me@db"),
    ],
)
def test_passwords_are_taken_out_of_text(text, shown):
    assert without_passwords(text) == shown


def test_the_people_of_one_table_get_an_id_each_and_a_blank_part_of_a_key_stays(tmp_path):
    with contextlib.closing(sqlite3.connect(real := tmp_path / "real.db")) as file:
        file.executescript(
            """CREATE TABLE patients (id INTEGER PRIMARY KEY);
            CREATE TABLE visits (who INT NOT NULL REFERENCES patients, day INT, ended DATE,
                UNIQUE (day, ended));
            CREATE UNIQUE INDEX open ON visits (who) WHERE (ended IS NULL)"""
        )
    definition = open_database(real).tables["visits"].definition
    output_for(path := tmp_path / "a.db", several=False).write(
        [drawn("", definition, {"day": [5, 5]})]
    )
    assert asked(path, "SELECT * FROM visits") == [(1, 5, None), (2, 5, None)]
    with pytest.raises(sqlite3.IntegrityError):
        asked(path, "INSERT INTO visits VALUES (1, 6, NULL)")


@pytest.fixture(scope="module")
def one_rare_case(tmp_path_factory):
    rows = "SELECT i AS id, i % 3 AS a, if(i = 7, 'kuru', 'flu') AS dx FROM range(9) AS r(i)"
    declared(path := tmp_path_factory.mktemp("rare") / "a.duckdb", f"CREATE TABLE t AS {rows}")
    return path


def test_no_cell_names_a_column_of_a_query(one_rare_case):
    for values in ("", "IN (SELECT dx FROM t)"):
        query = f"SELECT * FROM (PIVOT t ON dx {values})"
        with pytest.raises(TabveilError, match="name its columns after cells"):
            tabveil.synthesize(one_rare_case, epsilon=1, query=query, unit="row")
    listed = chosen(one_rare_case, query="SELECT * FROM (PIVOT t ON dx IN ('flu'))")
    assert open_source(listed).layout.names == ["id", "a", "flu"]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM t UNPIVOT (value FOR name IN (id, a))",
        "SELECT ARRAY(SELECT dx FROM t) AS everyones FROM t",
        "SELECT generate_series(1, a) AS turn FROM t",
        "SELECT id, random() AS lot FROM t",
    ],
)
def test_a_query_that_may_repeat_a_row_or_read_others_needs_its_unit(query, one_rare_case):
    with pytest.raises(TabveilError, match="Say whose they are"):
        tabveil.synthesize(one_rare_case, epsilon=1, query=query)


@pytest.mark.parametrize(
    ("engine", "query", "source"),
    [
        ("mysql", "SELECT @n := @n + 1 AS place FROM t", None),
        ("mysql", "SELECT DISTINCTROW a FROM t", None),
        ("mysql", "SELECT a FROM t /*! LIMIT 3 */", None),
        ("sqlite", "SELECT a FROM t WHERE a IN others", None),
        ("postgresql", "SELECT regexp_split_to_table(dx, ',') FROM t", None),
        ("postgresql", "SELECT a FROM t WHERE a = ANY (SELECT 1)", None),
        ("postgresql", "SELECT t.a::text, upper(dx) FROM t WHERE a = ANY (ARRAY[1, 2])", "t"),
        ("mysql", "SELECT *, year(day) y FROM t own WHERE a BETWEEN 1 AND 2 ORDER BY id", "t"),
        ("sqlite", "CREATE VIEW v AS SELECT CASE WHEN a IN (1) THEN dx || 'x' END FROM t", "t"),
    ],
)
def test_only_known_forms_pass_for_one_row_of_each_row(engine, query, source):
    database = mock.Mock(names=("t",), **{"_session.address.engine": engine})
    assert SqlDatabase._source(database, query) == source


@pytest.mark.parametrize("cell", ["dx", "id * 1000"])
def test_a_query_that_fails_on_a_cell_does_not_repeat_it(cell, one_rare_case):
    query = f"SELECT CAST({cell} AS TINYINT) AS x FROM t WHERE id = 7"
    with pytest.raises(TabveilError, match="Conversion Error") as refusal:
        tabveil.synthesize(one_rare_case, epsilon=1, query=query)
    assert "kuru" not in str(refusal.value) and "7000" not in str(refusal.value)


@pytest.mark.parametrize("suffix", [".duckdb", ".sqlite"])
def test_an_id_with_two_spellings_that_the_database_equates_is_refused(suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    connect = duckdb.connect if suffix == ".duckdb" else sqlite3.connect
    with contextlib.closing(connect(path)) as file:
        for name, ids in {"a": "('ab'), ('ab ')", "b": "('AB')", "c": "('ab'), ('AB')"}.items():
            file.execute(f"CREATE TABLE {name} (who TEXT COLLATE NOCASE, x INT)")
            file.execute(f"INSERT INTO {name} (who) VALUES {ids}")
        file.commit()
    for choice in ({"table": "c"}, {"query": "SELECT * FROM c"}):
        with pytest.raises(TabveilError, match="spelt in two ways"):
            tabveil.synthesize(path, epsilon=1, person="who", max_rows=2, **choice)
    below = {"parent": "people", "link": "who"}
    for top in ({"people": {"drop": True, "key": "who"}, "a": below}, {"a": {"key": "who"}}):
        tables = top | {"b": below | {"parent": next(iter(top))}}
        with pytest.raises(TabveilError, match=r"'a\.who', 'b\.who' are spelt in two ways"):
            tabveil.synthesize(path, epsilon=1, schema={"tables": tables})
    check_spellings([(chosen(path, "a"), ("who",))])
    check_spellings([(chosen(path, query="SELECT lower(who) AS who FROM c"), ("who",))])


def test_a_type_in_a_release_carries_no_constraint():
    def is_kept(name):
        column = SqlColumn("a", name, kind_of(name))
        return (
            column_for("mysql", Definition("mysql", "t", (column,)), column, None, True) is column
        )

    plain = ["int(10) unsigned zerofill", "varchar(9) COLLATE utf8mb4_bin", "DECIMAL (5, 2)"]
    plain += ["timestamp(3) with time zone", "character varying(9)[]", "interval day to second(2)"]
    assert all(map(is_kept, plain))
    assert not any(map(is_kept, ["int REFERENCES x", "int(9) UNIQUE", "int AS (1)", "CHECK(0)"]))
