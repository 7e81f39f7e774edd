"""Split, synthesis and audit agree on the people of a database that has no table of them."""

import contextlib
import json
import sqlite3

import polars as pl
import pytest

import tabveil
from support.clinic_tables import clinic
from support.quick import quick_fits, token_fits
from support.shell import command
from tabveil import TabveilError

pytestmark = pytest.mark.usefixtures("rough_fits")

REAL = clinic(300, 0)
VISITS = REAL["visits"].drop("visit_id")
DROPPED = {
    "tables": {
        "patients": {"key": "id", "drop": True},
        "visits": {"parent": "patients", "link": "patient_id", "order": "day"},
    }
}


def write(path, link):
    """With a declared link, the column has a name that says nothing."""
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE visits ({link}, day INTEGER, ward TEXT, fee REAL)")
        connection.executemany("INSERT INTO visits VALUES (?, ?, ?, ?)", VISITS.rows())
        if "REFERENCES" in link:
            connection.execute("CREATE TABLE patients (id INTEGER PRIMARY KEY, age INTEGER)")
            rows = REAL["patients"].select("id", "age").rows()
            connection.executemany("INSERT INTO patients VALUES (?, ?)", rows)


def query(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


@pytest.mark.parametrize(
    ("link", "flags", "order"),
    [
        ("of_whom INTEGER REFERENCES patients (id)", ["--schema", "s.toml"], []),
        ("patient_id INTEGER", ["--person", "patient_id"], ["--order", "day"]),
    ],
)
def test_from_split_to_audit_in_sqlite(link, flags, order, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("all.db", link)
    (tmp_path / "s.toml").write_text("[tables.patients]\ndrop = true\n")
    parts = ["-o", "train.db", "--holdout", "held.db", "--share", 0.4, "--seed", 1]
    assert command("split", "all.db", *parts, *flags) == 0
    train, held = (query(x, "SELECT * FROM visits") for x in ("train.db", "held.db"))
    assert sorted(train + held) == sorted(VISITS.rows())
    members, others = ({row[0] for row in rows} for rows in (train, held))
    assert members.isdisjoint(others) and query("held.db", "PRAGMA foreign_key_check") == []
    assert not query("held.db", "SELECT * FROM sqlite_master WHERE sql LIKE '%age%'")
    with quick_fits(300, 2), token_fits():
        assert command("synth", "train.db", "--epsilon", 30, "-o", "fake.db", *flags, *order) == 0
    files = ["--holdout", "held.db", "-o", "a.html", "--json", "a.json"]
    assert command("audit", "train.db", "fake.db", "train.db", *files, *flags, *order) == 0
    results = json.loads((tmp_path / "a.json").read_text("utf-8"))
    inputs, (fake, copy) = results["inputs"], results["releases"]
    assert (inputs["rows"], inputs["holdout_rows"]) == (len(members), len(others))
    assert list(results["tables"]) == ["visits"] and inputs["columns"] == 4
    assert fake["figures"]["broken_links"] == fake["figures"]["person_copies"] == 0
    assert (fake["figures"]["gap_error"] is not None) == bool(order)
    assert copy["figures"]["person_copies"] == 1 and copy["figures"]["person_membership_auc"] > 0.95


def test_a_dropped_table_is_in_neither_part_and_is_named_if_a_release_has_it():
    tables = {"patients": REAL["patients"], "visits": VISITS}
    train, held = tabveil.split(tables, 0.5, schema=DROPPED, seed=0)
    assert list(train) == list(held) == ["visits"]
    assert set(train["visits"]["patient_id"]).isdisjoint(held["visits"]["patient_id"])
    audit = tabveil.audit(train, held | {"patients": REAL["patients"]}, schema=DROPPED)
    assert "were not examined: 'patients'" in repr(audit)


def test_visits_are_not_taken_for_people_unless_the_steward_says_so():
    tables = {"visits": VISITS}
    with pytest.raises(TabveilError, match="give --person patient_id"):
        tabveil.split(tables)
    with pytest.raises(TabveilError, match="give --person patient_id"):
        tabveil.audit(tables, tables)
    train, held = tabveil.split(tables, unit="row", seed=0)
    assert len(pl.concat([train["visits"], held["visits"]])) == len(VISITS)
    with pytest.raises(TabveilError, match="people are in both the holdout and the real data"):
        tabveil.audit(train, tables, holdout=held, person="patient_id")
