"""Keys and links of every kind, read from a database, and true in its release."""

import contextlib
import sqlite3

import pytest

import tabveil
from support.quick import quick_fits
from support.runs import synth
from support.school_tables import LENT, PUBLIC, saved, school
from tabveil import Dialect, TabveilError
from tabveil.auditing import sides
from tabveil.auditing.options import AuditOptions
from tabveil.columns.schema import load_schema
from tabveil.columns.tree import tree_of
from tabveil.io.read.database import open_database
from tabveil.io.read.keys import Catalogue, Link
from tabveil.synth.linked import drawing

REAL = school(1000)
ORDERS = {"tables": PUBLIC["tables"] | {x: {"order": "day"} for x in ("visits", "notes")}}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("school")
    with quick_fits(2000, 3):
        synth(saved(folder / "in.db", REAL), 60.0, schema=ORDERS, save=folder / "r.tvl")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drawing, "_BLOCK_ROWS", 1000)
        tabveil.load(folder / "r.tvl").write(folder / "out.db", seed=0)
    return folder / "in.db", folder / "out.db"


@pytest.fixture(scope="module")
def ask(files):
    with contextlib.closing(sqlite3.connect(files[1])) as file:
        yield lambda sql: file.execute(sql).fetchall()


def test_the_output_declares_the_inputs_keys_and_keeps_them(files, ask):
    def declared(path):
        return {
            name: (x.candidates, {link[:3] for link in x.links})
            for name, x in open_database(path).catalogue.keys.items()
        }

    assert declared(files[1]) == declared(files[0]) and ask("PRAGMA foreign_key_check") == []
    sizes = {name: ask(f"SELECT count(*) FROM {name}")[0][0] for name in REAL}
    assert sizes == pytest.approx({name: len(rows) for name, rows in REAL.items()}, rel=0.06)


@pytest.mark.parametrize(
    ("table", "column"), [("notes", "visit"), ("loans", "visit"), ("visits", "before")]
)
def test_a_lookup_names_a_row_of_the_same_person(table, column, ask):
    same = "(a.site, a.pupil_no) = (b.site, b.pupil_no)"
    assert ask(f"SELECT avg({same}) FROM {table} a JOIN visits b ON a.{column} = b.visit") == [(1,)]


def test_a_lookup_is_blank_as_often_and_names_the_latest_row(ask):
    assert ask("SELECT avg(visit IS NULL) FROM notes")[0][0] == pytest.approx(0.25, abs=0.04)
    later = "SELECT 1 FROM visits c WHERE (c.site, c.pupil_no) = (b.site, b.pupil_no)"
    later += " AND c.day > b.day AND c.day <= a.day"
    assert ask(f"SELECT sum(EXISTS ({later})) FROM notes a JOIN visits b USING (visit)") == [(0,)]
    earlier = (
        "SELECT avg(b.day <= a.day), count(*) FROM visits a JOIN visits b ON a.before = b.visit"
    )
    assert ask(earlier) == [(1, pytest.approx(1000, rel=0.15))]


def test_a_counter_in_a_key_starts_anew_for_each_parent(ask):
    lines = "SELECT DISTINCT count(*) = max(line_no) FROM loans GROUP BY visit"
    assert ask(lines) == [(1,)]


def test_only_used_keys_come_back_with_the_columns_that_they_decide(ask):
    assert {x for (x,) in ask("SELECT book FROM loans")} == {x for x, *_ in LENT}
    assert ask("SELECT avg(a.price = b.price) FROM loans a JOIN books b USING (book)") == [(1,)]


def test_the_draft_has_the_same_keys(files, tmp_path):
    tabveil.draft_schema(files[0], tmp_path / "s.toml")
    text = (tmp_path / "s.toml").read_text().replace("\ndrop = true", "\npublic = true")
    (tmp_path / "s.toml").write_text(text.replace("# lookups", "lookups"))
    catalogue = open_database(files[0]).catalogue
    drafted, plain = (tree_of(load_schema(x), catalogue) for x in (tmp_path / "s.toml", PUBLIC))
    for name in REAL:
        own, wanted = drafted.spec(name).keys, plain.spec(name).keys
        assert (own.candidates, own.link, {*own.links}) == (
            wanted.candidates,
            wanted.link,
            {*wanted.links},
        )


def test_the_audit_finds_a_lookup_of_another_persons_row(files, tmp_path):
    swapped = [(*x[:3], y[3]) for x, y in zip(REAL["notes"], REAL["notes"][::-1], strict=True)]
    other = saved(tmp_path / "a.db", REAL | {"notes": swapped})
    catalogue = open_database(other).catalogue
    options = AuditOptions(
        load_schema(PUBLIC), Dialect(), tree=tree_of(load_schema(PUBLIC), catalogue)
    )
    good, bad = (sides._database("It", x, options, options.tree, False) for x in (files[1], other))
    assert not any(count for count, _ in good.faults.values())
    assert [place for place, (count, _) in bad.faults.items() if count] == [
        ("notes", "visit", "lookup")
    ]
    with pytest.raises(
        TabveilError, match="Most rows of notes name no row of their own person's in 'visits'"
    ):
        synth(other, schema=PUBLIC)


def tree(script, tmp_path, **tables):
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as file:
        file.executescript(script)
    return tree_of(load_schema({"tables": tables}), open_database(tmp_path / "a.db").catalogue)


@pytest.mark.parametrize(("null", "parent"), [("", "patients"), ("NOT NULL", "visits")])
def test_the_parent_is_the_nearest_table_whose_link_is_never_blank(null, parent, tmp_path):
    script = f"""CREATE TABLE labs (who REFERENCES patients, visit {null} REFERENCES visits);
        CREATE TABLE visits (id PRIMARY KEY, who REFERENCES patients);
        CREATE TABLE patients (id PRIMARY KEY, last_visit REFERENCES visits);"""
    parents = {name: x.parent for name, x in tree(script, tmp_path).keys.items()}
    assert parents == {"patients": None, "visits": "patients", "labs": parent}


@pytest.mark.parametrize("link", ["visits", "patients"])
def test_a_second_population_is_refused_by_name(link, tmp_path):
    script = f"""CREATE TABLE doctors (id PRIMARY KEY); CREATE TABLE patients (id PRIMARY KEY);
        CREATE TABLE visits (who REFERENCES patients);
        ALTER TABLE {link} ADD by_ REFERENCES doctors"""
    with pytest.raises(TabveilError, match=r"'patients' is taken.*second population.*'doctors'"):
        tree(script, tmp_path)


def test_a_schema_names_links_of_several_columns():
    season = {"table": "teams", "by": ["year", "team"]}
    salaries = {"key": ["player", "year", "team"], "parent": "people", "link": "player"}
    tables = {"people": {"key": "id"}, "salaries": salaries | {"lookups": {"season": season}}}

    def found(key):
        schema = load_schema({"tables": tables | {"teams": {"key": key, "public": True}}})
        return tree_of(schema, Catalogue("It", tuple(schema.tables)))

    good = found(["y", "t"])
    assert good.keys["salaries"].lookups == (Link(("year", "team"), "teams", ("y", "t"), True),)
    assert good.made("salaries") == {"player"}
    with pytest.raises(TabveilError, match="by year, team, but the key there is t"):
        found("t")
