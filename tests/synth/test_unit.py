"""The unit of privacy is a person in every format, or the run stops before it spends."""

import contextlib
import sqlite3
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import tabveil
from support.quick import quick_fits
from support.runs import synth
from tabveil import TabveilError
from tabveil.privacy.ledger import read_ledger

pytestmark = pytest.mark.filterwarnings("ignore::tabveil.TabveilWarning")
VISITS = pl.DataFrame(
    {
        "id": range(3300),
        "patient": [f"MRN{i // 2:06}" for i in range(3000)] + ["MRN777777"] * 300,
        "illness": ["flu", "cold", "gout"] * 1000 + ["unique"] * 300,
    }
)
NO_PATIENTS = {"tables": {"patients": {"drop": True}}}


@pytest.fixture(autouse=True, scope="module")
def short_fits():
    with quick_fits():
        yield


def database(path, script, **tables):
    with contextlib.closing(sqlite3.connect(path)) as file, file:
        file.executescript(script)
        for name, table in tables.items():
            marks = ", ".join("?" * table.width)
            file.executemany(f"INSERT INTO {name} VALUES ({marks})", table.rows())
    return path


def one_table(folder):
    script = "CREATE TABLE visits (id INTEGER PRIMARY KEY, patient TEXT, illness TEXT)"
    return database(folder / "in.db", script, visits=VISITS)


def two_tables(folder, more=""):
    script = f"""CREATE TABLE patients (id TEXT PRIMARY KEY); {more}
        CREATE TABLE visits (id INTEGER PRIMARY KEY, patient REFERENCES patients, illness TEXT)"""
    patients = VISITS.select("patient").unique(maintain_order=True)
    return database(folder / "in.db", script, patients=patients, visits=VISITS)


def as_csv(folder):
    VISITS.write_csv(folder / "in.csv")
    return folder / "in.csv"


def assert_protected(visits):
    assert len(visits) > 2000 and "unique" not in visits["illness"]
    assert "patient" not in visits or not visits["patient"].cast(str).str.contains("MRN7").any()


@pytest.mark.parametrize("saved", [as_csv, one_table, lambda _: VISITS])
def test_a_repeated_id_stops_the_run_until_the_steward_says_whose_it_is(saved, tmp_path):
    data = saved(tmp_path)
    with pytest.raises(TabveilError, match=r"--person patient.*--unit row") as refusal:
        synth(data, ledger=tmp_path / "l")
    assert "MRN" not in str(refusal.value) and not (tmp_path / "l").exists()
    rows = synth(data, person="patient", max_rows=2).sample(seed=0)
    assert_protected(rows["visits"] if isinstance(rows, dict) else rows)


def test_unit_row_is_taken_and_shown_on_the_card():
    visits = VISITS.drop("id").with_columns(fee=pl.int_range(pl.len()) % 9)
    release = tabveil.synthesize(visits, 1, unit="row")
    assert "declared that each row is a person of its own" in release.card()
    assert len(tabveil.verify(release, visits, "fee ~ 1", epsilon=1)) == 1


def test_a_finer_id_than_the_people_have_is_refused():
    visits = VISITS.rename({"id": "visit_id"})
    with pytest.raises(TabveilError, match=r"--person patient.*--unit person"):
        synth(visits, person="visit_id", max_rows=1)


def test_a_dropped_parent_stays_the_unit(tmp_path):
    options = {"schema": NO_PATIENTS, "ledger": tmp_path / "l", "save": tmp_path / "r.tvl"}
    synth(two_tables(tmp_path), output=tmp_path / "out.db", **options)
    release = tabveil.load(tmp_path / "r.tvl")
    (name, visits), *others = release.sample(seed=0).items()
    assert (name, others) == ("visits", [])
    assert_protected(visits)
    assert visits["patient"].unique_counts().median() == 2
    assert "for each patient, with all its rows" in str(replace(release.guarantee, private=True))
    ledger = read_ledger(tmp_path / "l")
    assert (ledger.table, ledger.person) == ("visits", "patient")
    with contextlib.closing(sqlite3.connect(tmp_path / "out.db")) as file:
        (script,), *others = file.execute("SELECT sql FROM sqlite_master WHERE type = 'table'")
    assert "patients" not in script and not others


def test_a_dropped_table_between_people_and_their_rows_is_refused(tmp_path):
    path = two_tables(tmp_path, "CREATE TABLE labs (visit REFERENCES visits, value);")
    with pytest.raises(TabveilError, match="nothing says whose they are"):
        synth(path, schema={"tables": {"visits": {"drop": True}}})


def test_people_below_the_top_are_refused():
    rng = np.random.default_rng(0)
    tables = {
        "films": pl.DataFrame({"film": range(500), "length": rng.integers(60, 99, 500)}),
        "rentals": pl.DataFrame(
            {"film": rng.integers(500, size=3000), "customer_id": rng.integers(300, size=3000)}
        ),
    }
    schema = {"tables": {"films": {"key": "film"}, "rentals": {"parent": "films"}}}
    with pytest.raises(TabveilError, match=r"'customer_id' of 'rentals'.*--people TABLE"):
        synth(tables, schema=schema)


@pytest.mark.parametrize("name", ["patients", "demographics", "accounts"])
def test_a_tables_name_does_not_vouch_for_its_rows(name):
    with pytest.raises(TabveilError, match="--person patient"):
        synth({name: VISITS}, schema={"tables": {name: {"key": "id"}}})


def test_a_column_that_is_called_as_the_key_of_dropped_people_is_refused():
    visits = pl.DataFrame({"pnr": np.random.default_rng(0).integers(900, size=3000)})
    schema = {"tables": {"visits": {}, "patients": {"drop": True, "key": "pnr"}}}
    with pytest.raises(TabveilError, match="--person pnr"):
        synth({"visits": visits}, schema=schema)


@pytest.mark.parametrize(
    ("dropped", "words"),
    [
        (["employees", "patients"], "several links to dropped people"),
        (["patients"], "'patient' of"),
    ],
)
def test_of_two_kinds_of_people_none_is_chosen_silently(dropped, words, tmp_path):
    script = """CREATE TABLE employees (id PRIMARY KEY); CREATE TABLE patients (id PRIMARY KEY);
        CREATE TABLE visits (seen_by REFERENCES employees, patient REFERENCES patients)"""
    visits = VISITS.select(pl.col("id") % 50, "patient")
    path = database(tmp_path / "in.db", script, employees=visits[:50, :1], visits=visits)
    with pytest.raises(TabveilError, match=words):
        synth(path, schema={"tables": {name: {"drop": True} for name in dropped}})
