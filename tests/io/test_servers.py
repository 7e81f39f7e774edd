"""From a database server and into one. All stand in one file, so that one worker starts them."""

import contextlib
import os
import sqlite3
import tempfile
import traceback
import warnings
import zipfile
from pathlib import Path

import duckdb
import polars as pl
import pytest
import sqlalchemy

import tabveil
from support import sql_clinic
from support.cells import read_table
from support.quick import quick_fits
from support.runs import clinic, synth
from support.servers import PASSWORD, MariaDb, Postgres, program
from support.shell import command
from tabveil import TabveilError, TabveilWarning
from tabveil.columns.verbatim import CellsPage
from tabveil.io.output import OutTable, destination, output_for
from tabveil.io.read.cells import joined
from tabveil.io.read.database import chosen, open_database
from tabveil.io.read.source import open_source
from tabveil.io.read.sql import session
from tabveil.io.read.sql.collation import check_spellings
from tabveil.runtime import limits

REFUSED = (sqlalchemy.exc.DBAPIError, sqlite3.Error, duckdb.Error)


def _started(kind):
    if program(kind.needs) is None:
        pytest.skip(
            f"{kind.__name__} is not installed. On Debian it is the package {kind.package}."
        )
    with kind.running() as server:
        yield server


@pytest.fixture(scope="module")
def postgres():
    yield from _started(Postgres)


@pytest.fixture(scope="module")
def mariadb():
    yield from _started(MariaDb)


@pytest.fixture(scope="module", params=["postgres", "mariadb"])
def server(request):
    return request.getfixturevalue(request.param)


def as_reader(url):
    return url.replace("admin:", "reader:")


def rows_of(data, **choice):
    table = joined(list(open_source(chosen(data, several=False, **choice)).tables()))
    return list(zip(*(x.texts.gather(x.index) for x in table.cells.values()), strict=True))


def out(frame, name=""):
    return OutTable(name, lambda: [CellsPage(read_table(frame))])


@pytest.fixture(scope="module")
def run(server, tmp_path_factory):
    """The clinic, from server to server by the command, with what that said and stored."""
    folder, real = tmp_path_factory.mktemp("run"), server.made(sql_clinic.script(server.scheme))
    files = {name: folder / name for name in ("r.tvl", "card.html", "ledger")}
    options = dict(zip(("save", "card", "ledger"), files.values(), strict=True))
    with quick_fits(), warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", TabveilWarning)
        synth(
            as_reader(real), 10, schema=sql_clinic.PUBLIC, output=(fake := server.made()), **options
        )
    return real, fake, files, [str(x.message) for x in said]


def check_clinic(ask):
    """What an application that ran on the real database counts on."""
    people, names, mails = ask(
        "SELECT count(*), count(DISTINCT last_name), count(DISTINCT email) FROM patients "
        "WHERE email LIKE '%@example.invalid' AND last_name <> 'Smith'"
    )[0]
    assert 1100 < people == names == mails < 1300
    assert ask("SELECT count(*) FROM patients WHERE died IS NOT NULL")[0][0] > 150
    joined_rows = (
        "SELECT count(*) FROM visits JOIN patients USING (patient_id) JOIN codes USING (code)"
    )
    assert ask(joined_rows) == ask("SELECT count(*) FROM visits") > [(2000,)]
    assert [float(x) for (x,) in ask("SELECT price FROM codes ORDER BY code")] == [1.5, 20, 0.07]
    insert = "INSERT INTO patients (mrn, last_name, email, sex, age, registered, died) VALUES "
    ask(insert + "('new', 'N', 'n@n', 'F', 30, '2020-01-01', NULL)")
    assert ask("SELECT patient_id FROM patients WHERE mrn = 'new'") == [(people + 1,)]
    for wrong in (
        "('new', 'N', 'o@n', 'F', 30, '2020-01-01', NULL)",
        "('a', NULL, 'a@n', 'F', 30, '2020-01-01', NULL)",
        "('b', 'N', 'no mail', 'F', 30, '2020-01-01', NULL)",
        "('c', 'N', 'c@n', 'X', 30, '2020-01-01', NULL)",
        "('d', 'N', 'd@n', 'F', 17, '2020-01-01', NULL)",
        "('e', 'N', 'e@n', 'F', 30, '2020-01-01', '2019-01-01')",
    ):
        with pytest.raises(REFUSED):
            ask(insert + wrong)
    insert = "INSERT INTO visits VALUES ('bbbbbbbb-0000-0000-0000-000000000000', "
    for wrong in ("99999, 'A0', 'phone', 1)", "1, 'A0', 'home', 1)", "1, 'A0', 'phone', 0)"):
        with pytest.raises(REFUSED):
            ask(insert + wrong)
    ask(insert + "1, 'A0', 'never used', 1)")


def test_the_clinic_goes_from_server_to_server_with_its_structure(server, run):
    real, fake, _, said = run

    def structure(url):
        inspector = sqlalchemy.inspect(server.engine(url))
        columns = inspector.get_multi_columns().items()
        return (
            {
                t: [(x["name"], str(x["type"]), x["nullable"], x["default"]) for x in c]
                for t, c in columns
            },
            inspector.get_multi_pk_constraint(),
            inspector.get_multi_foreign_keys(),
            inspector.get_multi_indexes(),
        )

    assert structure(fake) == structure(real)
    check_clinic(lambda sql: server.ask(fake, sql))
    (unsaid,) = [x for x in said if "cannot be said as a rule" in x]
    assert "email" in unsaid and not any("without" in x for x in said)


def test_the_declared_structure_is_a_free_schema(run):
    notes = tabveil.load(run[2]["r.tvl"]).notes
    assert notes["patients.sex"] == "category, as declared"
    assert notes["visits.setting"].endswith("category, as declared")
    assert all(
        notes[f"patients.{x}"].startswith("left empty") for x in ("mrn", "last_name", "photo")
    )


def test_nothing_published_holds_the_password_the_server_or_a_sequence(server, run):
    files = run[2]
    card, ledger = files["card.html"].read_text(), files["ledger"].read_text()
    assert "127.0.0.1" in ledger and PASSWORD not in ledger  # It names each run's input.
    manifest = zipfile.ZipFile(files["r.tvl"]).read("release.json").decode()
    for text in (card, manifest):
        assert not any(x in text for x in (PASSWORD, "127.0.0.1", "reader"))
    assert "The database's definitions" in card
    definition = str(tabveil.load(files["r.tvl"])._record.top.layout.definition)
    assert "lived" in definition and "1020" not in definition  # The next key is 10200.


def test_a_saved_release_writes_its_structure_to_other_engines(
    server, run, postgres, mariadb, tmp_path
):
    other = mariadb if server is postgres else postgres
    for place in (url := other.made(), tmp_path / "a.duckdb", tmp_path / "a.sqlite"):
        assert command("sample", run[2]["r.tvl"], "-o", place) == 0
    check_clinic(lambda sql: other.ask(url, sql))
    with duckdb.connect(tmp_path / "a.duckdb") as file:
        check_clinic(lambda sql: file.execute(sql).fetchall())
    with contextlib.closing(sqlite3.connect(tmp_path / "a.sqlite")) as file:
        file.execute("PRAGMA foreign_keys = ON")
        check_clinic(lambda sql: file.execute(sql).fetchall())


def test_existing_tables_are_refused_and_the_inputs_always(server, run, tmp_path):
    real, _, files, _ = run
    release, there = tabveil.load(files["r.tvl"]), server.made("CREATE TABLE visits (mine int)")
    with pytest.raises(TabveilError, match="has 'visits' already"):
        release.write(there, 20)
    for rows in (20, 30):
        release.write(there, rows, replace=True)
    assert server.tables(there) == ["codes", "patients", "visits"]
    assert server.ask(there, "SELECT count(*) FROM patients") == [(30,)]
    with pytest.raises(TabveilError, match="never replaced"):
        release.write(real, replace=True)
    options = {"schema": sql_clinic.PUBLIC, "ledger": tmp_path / "ledger", "replace": True}
    with pytest.raises(TabveilError, match="same database"):
        synth(as_reader(real), output=server.engine(real), **options)
    server.ask(
        there, "CREATE TABLE mine (who int, FOREIGN KEY (who) REFERENCES patients (patient_id))"
    )
    with pytest.raises(TabveilError, match=r"depend on|links to it"):
        synth(real, output=there, **options)
    with pytest.raises(TabveilError, match=r"a right is missing.*create and fill"):
        synth(real, output=as_reader(server.made()), **options)
    assert not list(tmp_path.iterdir())


def test_the_other_commands_take_a_url(postgres, tmp_path, capsys):
    real = postgres.made(sql_clinic.script("postgresql", 300))
    (schema := tmp_path / "s.toml").write_text("[tables.codes]\npublic = true")
    train, held = (f"{real}?schema={x}" for x in ("train", "held"))
    assert command("split", real, "--schema", schema, "-o", train, "--holdout", held) == 0
    for name in ("patients", "visits"):
        query = f"SELECT x::text FROM {{}}.{name} AS x"
        whole, *parts = (postgres.ask(real, query.format(x)) for x in ("public", "train", "held"))
        assert sorted(whole) == sorted(parts[0] + parts[1])
    assert command("plan", real, "--schema", schema, "--rows", 1000, "--epsilon", 1) == 0
    assert "1,000 people and 7 measured columns" in capsys.readouterr().err
    assert command("schema", train, "-o", tmp_path / "draft.toml") == 0
    assert 'parent = "patients"' in (tmp_path / "draft.toml").read_text()
    query = "SELECT sex, age / 30 AS age, registered FROM patients"
    hiding = "--sensitive", "sex", "--distortion", 0.1, "--method", "exact", "--drop", "registered"
    saved, hidden = tmp_path / "m.tvl", f"{real}?table=hidden"
    assert (
        command("hide", real, "--query", query, *hiding, "--shuffle", "-o", hidden, "--save", saved)
        == 0
    )
    assert (
        command("apply", saved, real, "--query", query, "--shuffle", "-o", tmp_path / "a.duckdb")
        == 0
    )
    assert len(rows_of(hidden)) == len(rows_of(tmp_path / "a.duckdb")) == 300
    assert postgres.ask(real, "SELECT pg_typeof(age)::text FROM hidden LIMIT 1") == [("integer",)]
    page = tmp_path / "report.html"
    (schema := tmp_path / "few.toml").write_text(
        'columns.died.type = "drop"\ncolumns.registered.type = "drop"'
    )
    found = tabveil.audit(train, held, table="patients", schema=schema, output=page)
    assert "last_name" in found.to_dict()["inputs"]["identifiers"]  # A synthesis makes it up.
    assert PASSWORD not in capsys.readouterr().err + page.read_text()


ODD = "a \"b\" `c`; 'd' %s :e"
VALUES = {
    "postgresql": {
        "bigint": "9007199254740993",
        "numeric(30, 10)": "12345678901234567890.0123456789",
        "numeric": "0.1234567890123456789012345678901234567890123",
        "double precision": "'-Infinity'",
        "real": "1e-7",
        "money": "1234.5",
        "boolean": "true",
        "text": "E'\\\\.\\n\\r\"é😀, \\\\N'",
        "timestamp": "'1999-12-31 23:59:59.999999'",
        "timestamptz": "'2020-06-01 12:00:00.5+02'",
        "date": "'0001-01-01'",
        "time": "'01:02:03.4'",
        "interval": "'1 year -3 days 04:05'",
        "uuid": "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
        "bytea": "'\\x00ff'",
        "jsonb": '\'{"a": [1, "b"]}\'',
        "text[]": "ARRAY['a b', NULL]",
        "inet": "'192.0.2.1'",
        "int GENERATED ALWAYS AS (id * 2) STORED": "DEFAULT",
    },
    "mysql": {
        "bigint unsigned": "18446744073709551615",
        "decimal(30, 10)": "12345678901234567890.0123456789",
        "double": "1e-300",
        "bit(1)": "1",
        "bit(12)": "257",
        "tinyint(1)": "1",
        "text": "'NULL'",
        "varchar(20)": "'\\\\N\\n\"é😀, '",
        "datetime(6)": "'1999-12-31 23:59:59.999999'",
        "timestamp NULL": "'2020-06-01 12:00:00'",
        "time": "'-100:02:03'",
        "year": "2001",
        "varbinary(4)": "x'00ff'",
        "json": '\'{"a": [1, "b"]}\'',
        "set('a', 'b''s', 'c\\\\d')": "'a,c\\\\d'",
        "int AS (id * 2) STORED": "DEFAULT",
    },
}


@pytest.mark.parametrize("by_engine", [False, True])
def test_every_type_and_any_name_comes_through_a_split(server, by_engine):
    quote = server.engine(server.url("")).dialect.identifier_preparer.quote_identifier
    name, values = quote(ODD).replace("%%", "%"), VALUES[server.scheme]
    columns = ", ".join(f"c{i} {kind}" for i, kind in enumerate(values))
    rows = [f"({i}, 'x', {', '.join(values.values())})" for i in range(20)]
    rows += [f"({i}, NULL{', DEFAULT' * len(values)})" for i in range(20, 40)]
    real = server.made(
        f"CREATE TABLE {name} (id int PRIMARY KEY, {name} text, {columns});\n"
        f"INSERT INTO {name} VALUES {', '.join(rows)}"
    )
    places = [real, server.made(), server.made()]
    data, train, held = map(server.engine, places) if by_engine else places
    tabveil.split(data, 0.5, output=train, holdout=held, seed=0)
    first, *parts = (server.ask(x, f"SELECT * FROM {name} ORDER BY id") for x in places)
    assert sorted(parts[0] + parts[1], key=lambda row: row[0]) == first
    types = (sqlalchemy.inspect(server.engine(x)).get_columns(ODD) for x in places[:2])
    assert [str(x["type"]) for x in next(types)] == [str(x["type"]) for x in next(types)]


def test_all_tables_are_seen_at_one_moment_and_read_once(server, monkeypatch):
    monkeypatch.setattr(limits, "PART_CELLS", 40)
    monkeypatch.setattr(session, "BATCH_BYTES", 50)
    rows = ", ".join(f"({i})" for i in range(100))
    url = server.made(
        f"CREATE TABLE a (x int PRIMARY KEY);\nCREATE TABLE b (x int);\nINSERT INTO a VALUES {rows}"
    )
    database = open_database(as_reader(url))
    first = database.source("a", most_cells=10)
    server.ask(url, "DELETE FROM a;\nINSERT INTO b VALUES (1)")
    assert database.source("b").value_counts.rows == 0
    database.close()
    assert len(first.value_counts.lengths) > 2
    cells = joined(list(first.tables())).cells["x"]
    assert cells.texts.gather(cells.index).to_list() == list(map(str, range(100)))


def test_a_row_too_long_for_the_servers_packet_is_refused_and_not_emptied(mariadb):
    url = mariadb.made("CREATE TABLE t (x int);\nINSERT INTO t VALUES (1)")
    half = "REPEAT('a', @@max_allowed_packet DIV 2)"
    with pytest.raises(TabveilError, match="max_allowed_packet"):
        rows_of(url, query=f"SELECT {half} AS a, {half} AS b FROM t")


def test_the_order_of_the_rows_is_not_the_servers(server):
    table = "CREATE TABLE t (who int, note varchar(9));\nINSERT INTO t VALUES "
    rows = ["(1, 'a')", "(1, 'A')", "(2, NULL)", "(1, 'b')", "(2, 'a')"]
    one, other = (server.made(table + ", ".join(x)) for x in (rows, rows[::-1]))
    assert rows_of(one) == rows_of(other)
    query = "SELECT * FROM t ORDER BY note DESC"
    assert rows_of(one, query=query) == rows_of(other)


def test_where_each_row_is_a_person_the_servers_order_has_no_say(postgres, tmp_path):
    rows = clinic(400)
    with quick_fits():
        for i, order in enumerate((rows, rows.reverse())):
            output_for(url := postgres.made(), several=False).write([out(order)])
            assert rows_of(url, table="data") and postgres.ask(url, "TABLE data") == order.rows()
            release = synth(url, 5, ledger=tmp_path / f"{i}", save=tmp_path / f"{i}.tvl")
    assert release.sample(50, seed=0).equals(tabveil.load(tmp_path / "0.tvl").sample(50, seed=0))
    found = tabveil.verify(release, url, "visits ~ age", epsilon=5)
    assert found["term"].to_list() == ["(intercept)", "age"]


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="It asks Linux for the open files.")
def test_the_rows_wait_in_a_file_with_no_name(postgres, tmp_path, monkeypatch):
    url = postgres.made("CREATE TABLE t AS SELECT generate_series(1, 1000) AS x")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stream = open_source(table := chosen(url)).stream
    held = [x for x in Path("/proc/self/fd").iterdir() if str(tmp_path) in os.path.realpath(x)]
    assert [x.stat().st_nlink for x in held] == [0] and not list(tmp_path.iterdir())
    assert stream.layout.names == ["x"] and not table.snapshot.close.alive


def test_a_link_to_a_partitioned_table_names_no_partition(postgres):
    """A partition may have been made for one row, and be named after it."""
    url = postgres.made(
        "CREATE TABLE people (town text PRIMARY KEY) PARTITION BY LIST (town);\n"
        "CREATE TABLE people_of_ely PARTITION OF people FOR VALUES IN ('Ely');\n"
        "CREATE TABLE visits (town text REFERENCES people)"
    )
    (database := open_database(url)).close()
    assert [x.table for x in database.tables["visits"].definition.of("foreign")] == ["people"]


def test_a_choice_of_tables_a_view_or_a_query(server):
    url = server.made(
        sql_clinic.script(server.scheme, 30)
        + ";\nCREATE VIEW women AS SELECT age FROM patients WHERE sex = 'F'"
        + ";\nCREATE VIEW ages AS SELECT age, count(*) AS n FROM patients GROUP BY age"
    )
    assert len(rows_of(url, table="women")) == len(rows_of(f"{url}?table=women")) == 15
    assert rows_of(url, query="SELECT price FROM codes WHERE code LIKE '%0'; ")[0][0].startswith(
        "1.5"
    )
    assert chosen(url, "women").owners == {"patients": ""}
    some = chosen(url, ["visits", "codes"])
    assert (list(some.tables), some.catalogue.excluded) == (["codes", "visits"], ("patients",))
    some.close()
    for choice, message in [
        ({"table": "ages"}, "one person could change many"),
        ({"query": "SELECT age, fee FROM patients JOIN visits USING (patient_id)"}, "Say whose"),
        ({"table": "visits"}, "belong to 'patients', by way of 'patient_id'"),
        ({"query": "SELECT fee FROM visits"}, "a person may have several"),
        ({"table": "Visit"}, "Did you mean 'visits'"),
        ({"table": ["women", "codes"]}, "It is a view"),
        ({"query": "DELETE FROM visits"}, "one SELECT"),
        ({"query": "SELECT nothing_here FROM visits"}, "nothing_here"),
    ]:
        with pytest.raises(TabveilError, match=message):
            synth(url, **choice)


def test_a_failure_leaves_the_database_as_it_was(server):
    url = server.made("CREATE TABLE a (mine int);\nINSERT INTO a VALUES (7)")
    frame = pl.DataFrame({"x": [1, 2]})

    def pages():
        yield CellsPage(read_table(frame))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        output_for(destination(url, replace=True)).write([out(frame, "a"), OutTable("b", pages)])
    assert (server.tables(url), server.ask(url, "SELECT mine FROM a")) == (["a"], [(7,)])


def test_no_connection_outlives_a_call(postgres, tmp_path):
    url = postgres.made("CREATE TABLE a (x int);\nCREATE TABLE b (x int)")
    with pytest.raises(TabveilError) as held:  # Its traceback keeps the call's objects alive.
        tabveil.split(url, output=f"{url}?schema=c", holdout=f"{url}?schema=d", table="a")
    assert "too few people" in str(held.value)
    with pytest.raises(TabveilError, match="how the tables") as held:
        synth(url, output=f"{url}?schema=c")
    postgres.ask(
        url, "SET lock_timeout = 5000;\nDROP TABLE a, b;\nCREATE SCHEMA c;\nCREATE SCHEMA d"
    )


def test_each_fault_has_one_message_and_none_shows_the_password(server, monkeypatch, tmp_path):
    url = server.made("CREATE TABLE a (x int);\nCREATE TABLE b (x int)")
    name, wrong = url.rpartition("/")[2], "wrong-Word"

    def message(call, *arguments):
        with pytest.raises(TabveilError) as caught:
            call(*arguments)
        shown = "".join(traceback.format_exception(caught.value))
        assert PASSWORD not in shown and wrong not in shown and shown.count("Traceback") == 1
        return str(caught.value)

    assert "refused the login" in message(open_database, server.url(name, password=wrong))
    assert "as %40" in message(open_database, server.url(name, password=f"a@{wrong}"))
    assert "***" in message(tabveil.load, url)
    database, is_postgres = open_database(url), server.scheme == "postgresql"
    asked = "SELECT pg_backend_pid()" if is_postgres else "SELECT connection_id()"
    ((number,),) = database.tables["a"].snapshot.session.run(asked)
    server.ask(
        url, f"SELECT pg_terminate_backend({number}, 9000)" if is_postgres else f"KILL {number}"
    )
    assert "the connection was lost" in message(database.source, "a")
    if is_postgres:
        server.ask(url, "REVOKE SELECT ON a FROM reader")
        assert "a right is missing" in message(open_database(as_reader(url)).source, "a")
    bare = url.replace(f":{PASSWORD}", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "refused the login" in message(open_database, bare)
    file = tmp_path / (".pgpass" if is_postgres else ".my.cnf")
    file.write_text(f"*:*:*:admin:{PASSWORD}" if is_postgres else f"[client]\npassword={PASSWORD}")
    file.chmod(0o600)
    assert rows_of(bare, table="b") == []
    file.unlink()
    monkeypatch.setenv("PGPASSWORD" if is_postgres else "MYSQL_PWD", PASSWORD)
    assert rows_of(bare, table="b") == []


def test_a_table_of_many_types_gets_values_that_its_types_accept(postgres, mariadb):
    real = postgres.made(
        """CREATE FUNCTION is_fine(text) RETURNS boolean IMMUTABLE AS 'SELECT true' LANGUAGE sql;
        CREATE TABLE t (
            id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
            number bigint GENERATED ALWAYS AS IDENTITY UNIQUE CHECK (number > 0),
            login varchar(2) NOT NULL UNIQUE,
            site uuid NOT NULL,
            tags text[] NOT NULL,
            notes jsonb NOT NULL,
            seen timestamptz NOT NULL CHECK (seen >= '2020-01-01'),
            stay interval,
            place polygon NOT NULL,
            smokes boolean NOT NULL,
            code varchar(4) NOT NULL CHECK (code ~ '^[A-Z][0-9]+$') CHECK (is_fine(code)),
            price numeric(4, 2) NOT NULL,
            packs smallint NOT NULL CHECK (packs IN (1, 2, 3)),
            cost numeric(6, 2) CHECK (cost = packs * price),
            half int GENERATED ALWAYS AS (packs / 2) STORED
        );
        ALTER TABLE t ADD EXCLUDE USING hash (login WITH =);
        CREATE UNIQUE INDEX once ON t (upper(login)) WHERE smokes;
        INSERT INTO t (login, site, tags, notes, seen, stay, place, smokes, code, price, packs,
            cost)
        SELECT chr(19968 + i), md5(i::text)::uuid, ARRAY['a', CASE WHEN i % 2 = 0 THEN i::text END],
            to_jsonb(i), timestamptz '2020-01-01' + i * interval '7 hours',
            i % 2 * interval '1 mon', polygon(box(point(0, 0), point(i, i))), i % 3 = 0,
            'A' || CASE WHEN i % 2 = 0 THEN i ELSE 1 END,
            1 + i % 90 / 7.0, 1 + i % 3, (1 + i % 3) * round(1 + i % 90 / 7.0, 2)
        FROM generate_series(1, 600) AS i"""
    )
    with quick_fits(), pytest.warns(TabveilWarning) as said:
        release = synth(real, 20, output=(fake := postgres.made()), unit="row")
    lacking = [str(x.message) for x in said if "is written without" in str(x.message)]
    assert [sum(x in y for y in lacking) for x in ("place", "is_fine", "EXCLUDE", "")] == [
        1,
        1,
        1,
        3,
    ]
    names = "SELECT conname FROM pg_constraint WHERE conrelid = 't'::regclass"
    assert len({*postgres.ask(real, names)} - {*postgres.ask(fake, names)}) == 2
    assert postgres.ask(fake, "SELECT DISTINCT code FROM t") == [("A1",)]
    assert postgres.ask(fake, "SELECT count(DISTINCT price) > 30, count(cost) > 500 FROM t") == [
        (True, True)
    ]
    release.write(other := mariadb.made())
    assert mariadb.ask(other, "SELECT DISTINCT smokes FROM t ORDER BY 1") == [(0,), (1,)]


def test_ids_that_only_the_servers_collation_equates_are_refused(server):
    is_mysql = server.scheme == "mysql"
    url = server.made(
        f"""{"SELECT 1" if is_mysql else "CREATE EXTENSION citext"};
        CREATE TABLE people (id {(text := "varchar(9)" if is_mysql else "citext")} PRIMARY KEY);
        CREATE TABLE visits (who {text}, x int, FOREIGN KEY (who) REFERENCES people (id));
        INSERT INTO people VALUES ('ab');
        INSERT INTO visits VALUES ('ab', 1), ('AB', 2)"""
    )
    one = {"person": "who", "max_rows": 2}
    for options in ({}, {"table": "visits", **one}, {"query": "SELECT * FROM visits", **one}):
        with pytest.raises(TabveilError, match="spelt in two ways"):
            tabveil.synthesize(as_reader(url), epsilon=1, **options)
    server.ask(url, "UPDATE visits SET who = 'ab'")
    tables = (database := open_database(url)).tables
    check_spellings([(tables["people"], ("id",)), (tables["visits"], ("who",))])
    database.close()
