"""Every shape of tree, its rules and analyses, and its files."""

import contextlib
import json
import sqlite3
import warnings
import zipfile
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import tabveil
from support.clinic_tables import LINKS, clinic
from support.quick import quick_fits
from support.runs import read_text, synth
from support.shop_tables import SCHEMA, shop
from tabveil import TabveilError, TabveilWarning
from tabveil.synth.linked import drawing

REAL, STORED = shop(), Path(__file__).parents[2] / "stored" / "linked-synthesis-1.tvl"


@pytest.fixture(scope="module")
def release():
    with quick_fits(4000, 8):
        return synth(REAL, 30.0, schema=SCHEMA)


@pytest.fixture(scope="module")
def fake(release):
    return release.sample(seed=0)


def check_links(tables):
    for child, link, parent, key in [
        ("cards", "id", "customers", "id"),
        ("orders", "customer", "customers", "id"),
        ("lines", "order_id", "orders", "order_id"),
        ("lines", "product", "products", "code"),
        ("calls", "id", "customers", "id"),
    ]:
        assert tables[parent][key].is_unique().all()
        assert len(tables[child]) and set(tables[child][link]) <= set(tables[parent][key])
    assert tables["cards"]["id"].is_unique().all()


def joined(tables):
    orders = tables["orders"].join(tables["customers"], left_on="customer", right_on="id")
    return tables["lines"].join(orders, on="order_id")


def test_every_link_is_valid_and_every_table_has_its_size(fake):
    check_links(fake)
    assert fake["products"].equals(REAL["products"])
    assert {n: len(x) for n, x in fake.items()} == pytest.approx(
        {n: len(x) for n, x in REAL.items()}, rel=0.1
    )
    assert fake["lines"].group_by("order_id").len()["len"].max() == 3


def test_rules_hold_across_generations(fake):
    rows = joined(fake)
    assert (rows["day"] >= rows["joined"]).all() and (rows["paid"] <= rows["credit"]).all()
    assert (rows["day"] - rows["joined"]).dt.total_days().median() < 60
    assert (fake["orders"]["day"].dt.weekday() == 1).mean() > 0.9


def test_siblings_share_what_they_shared(release, fake):
    kinds = fake["lines"].group_by("order_id").agg(pl.col("carrier", "product").n_unique()).max()
    assert kinds.select("carrier", "product").row(0) == (1, 3)
    assert release.notes["lines.carrier"].startswith("the same for siblings")


def test_an_analysis_names_an_ancestors_column(release):
    slope = release.estimate().row(
        by_predicate=pl.col("term") == "customers.credit / 10", named=True
    )
    assert 4 < slope["low"] < 5 < slope["high"] < 6
    unmeasured = release.estimate("paid ~ carrier")
    assert unmeasured["se"].is_null().all() and "not measured" in unmeasured["note"][0]
    top = release.estimate("credit ~ 1", level=0.99).row(0, named=True)
    assert top["low"] < REAL["customers"]["credit"].mean() < top["high"] < 1.2 * top["low"]
    assert "credit" in release.table1("customers.credit > 50")["column"]
    assert release.estimate(shares=["tier"])["estimate"].sum() == pytest.approx(1, abs=0.02)


def test_all_of_the_budget_is_spent_once(release):
    assert 0.97 < sum(x.rho for x in release.guarantee.charges) / release.guarantee.rho <= 1


def test_a_saved_release_draws_the_same_people(release, fake, tmp_path):
    release.save(tmp_path / "r.tvl")
    loaded = tabveil.load(tmp_path / "r.tvl")
    assert all(x.equals(fake[name]) for name, x in loaded.sample(seed=0).items())
    assert loaded.estimate().equals(release.estimate()) and loaded.card() == release.card()


def test_the_stored_file_of_format_1_opens():
    release = tabveil.load(STORED)
    check_links(release.sample(300, seed=0))
    assert release.guarantee.top == "customers" and len(release.estimate()) == 2


@pytest.mark.parametrize("name", ["out", "out.xlsx", "out.sqlite"])
def test_many_blocks_go_into_any_kind_of_database(release, name, tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "_BLOCK_ROWS", 200)
    path = tmp_path / name
    assert release.write(path, 120, seed=0) == 120
    if name == "out":
        tables = {x.stem: read_text(x) for x in path.iterdir()}
    elif name == "out.xlsx":
        tables = pl.read_excel(path, sheet_id=0)
    else:
        with contextlib.closing(sqlite3.connect(path)) as base:
            tables = {x: pl.read_database(f"SELECT * FROM {x}", base) for x in REAL}
            assert len(base.execute("PRAGMA foreign_key_list(lines)").fetchall()) == 2
            assert not base.execute("PRAGMA foreign_key_check").fetchall()
    check_links(tables)
    assert len(tables["customers"]) == 120 and "=1+1" in set(tables["cards"]["tier"])


def test_a_sqlite_file_needs_no_schema(release, tmp_path):
    release.write(tmp_path / "in.sqlite", 300, seed=0)
    dropped = {"tables": {x: {"drop": True} for x in ["orders", "lines", "products", "calls"]}}
    with quick_fits(1000, 2):
        made = synth(tmp_path / "in.sqlite", 30.0, schema=dropped).sample(seed=0)
    assert list(made) == ["customers", "cards"] and made["cards"]["id"].is_unique().all()


def test_pandas_goes_in_and_comes_out_and_odd_rows_are_counted():
    frames = {name: x.to_pandas() for name, x in clinic(300, 0).items() if name != "labs"}
    frames["visits"].loc[:2, "patient_id"] = -1
    schema = {"tables": {name: LINKS["tables"][name] for name in frames}}
    schema["rules"] = {"always": ["visits.fee < patients.age - 1000"]}
    with (
        quick_fits(1000, 2),
        pytest.warns(TabveilWarning, match="Confidential.* 3 rows link to no"),
    ):
        release = synth(frames, 30.0, schema=schema)
    with pytest.warns(TabveilWarning, match="hardly ever meets the rules of 'visits'"):
        made = release.sample(50, seed=0)
    assert isinstance(made["visits"], pd.DataFrame) and made["patients"]["id"].dtype == "int64"
    rows = made["visits"].merge(made["patients"], left_on="patient_id", right_on="id")
    assert not (rows["fee"] >= rows["age"] - 1000).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"person": "who"}, "no column 'who'"),
        ({"output": "out.csv"}, "cannot hold several tables"),
        ({"analyses": ["tier ~ paid"]}, "neither descends"),
        ({"analyses": ["paid ~ cost"]}, "not a released column"),
        ({"target": "price"}, "No table has a released column 'price'"),
        ({"schema": SCHEMA | {"rules": {"always": ["orders.id > 0"]}}}, "cannot be read"),
        ({"schema": SCHEMA | {"rules": {"always": ["paid <"]}}}, "not a SQL condition"),
    ],
)
def test_a_mistake_costs_no_budget(options, message, tmp_path):
    with pytest.raises(TabveilError, match=message):
        synth(REAL, 1.0, **{"schema": SCHEMA, **options}, ledger=tmp_path / "ledger")
    assert not (tmp_path / "ledger").exists()


def test_a_public_table_may_not_link_to_people(release, tmp_path):
    release.write(tmp_path / "in.sqlite", 20, seed=0)
    with pytest.raises(TabveilError, match=r"'cards' is public.* links to the people"):
        synth(tmp_path / "in.sqlite", schema={"tables": {"cards": {"public": True}}})


def test_what_a_linked_release_cannot_do_is_named(release):
    with pytest.raises(TabveilError, match="same for a whole person"):
        release.sample(given={"carrier": "van"})
    with pytest.raises(TabveilError, match="--order goes with --person"):
        synth(REAL["orders"], order="day")


def view_of(document):
    return document["members"][-1]["chain"]["outcomes"][-1]["terms"][-1][0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda x: view_of(x).update(column=200),
        lambda x: view_of(x)["cells"].append(0),
        lambda x: x["members"][-1].update(parent="lines"),
        lambda x: x["members"][0]["layout"]["columns"].pop(0),
        lambda x: x["members"][0].update(key=None),
        lambda x: x["members"][1].update(link="absent"),
        lambda x: x["public"]["products"].update(key="absent"),
        lambda x: x["members"][1].update(suffix="/../x.csv"),
        lambda x: (
            x["members"][2]["chain"]["scale"].reverse()
            or x["members"][2]["chain"]["scale"][0].update(code=99)
        ),
        lambda x: x["members"][2]["sizes"]["scale"][-1].update(high=1e12),
        lambda x: x["public"]["products"]["texts"]["code"].pop(),
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    with zipfile.ZipFile(STORED) as old, zipfile.ZipFile(tmp_path / "r.tvl", "w") as new:
        damage(document := json.loads(old.read("release.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "release.json" else old.read(name))
    with warnings.catch_warnings(action="ignore"), pytest.raises(TabveilError, match="damaged"):
        tabveil.load(tmp_path / "r.tvl")
