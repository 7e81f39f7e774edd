"""What `hide` refuses, and the ordinary tables that it must not."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.hiding import coins, problem_of, staff
from tabveil import TabveilError, TabveilWarning
from tabveil.hiding.order import check_order

pytestmark = pytest.mark.usefixtures("rough_fits")

RNG = np.random.default_rng(0)


def check(table, sensitive="group", keep=()):
    tabveil.hide(table, sensitive=sensitive, keep=keep, distortion=0, output="out.csv", seed=0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "arrange",
    [
        lambda t: t.sort("group"),
        lambda t: t.head(60).sort("group"),
        lambda t: t.sort("job"),
        lambda t: t.sort("bonus", "group"),
        lambda t: t.with_columns(n=pl.int_range(4000) // 10).sort("n", "group").drop("n"),
        lambda t: t.with_columns(group=pl.int_range(4000) % 2),
        lambda t: t.with_columns(group=t["group"].gather(np.arange(4000) // 2)),
    ],
    ids=["sorted", "small", "by a proxy", "within kept", "in runs", "alternating", "households"],
)
def test_an_order_that_tells_is_refused(arrange):
    with pytest.raises(TabveilError, match=r"order of the rows gives 'group' away.*--shuffle"):
        check(arrange(staff()), keep="bonus")


def test_an_order_by_a_numeric_secret_is_refused():
    with pytest.raises(TabveilError, match="--shuffle"):
        check(staff().sort("pay"), "pay")


def test_harmless_orders_pass():
    proxy = staff().select("group", "job", "site").sort("job", maintain_order=True)
    check(proxy, keep="job")
    with pytest.raises(TabveilError, match="--shuffle"):
        check(proxy)
    for seed in range(20):
        rows = np.random.default_rng(seed).choice([50, 300, 3000])
        rare = np.random.default_rng(seed).choice(4, rows, p=[0.8, 0.17, 0.02, 0.01])
        problem = problem_of(coins(rows, seed=seed).with_columns(x=rare), "x")
        check_order(problem.roles, problem.rows)


def test_with_no_output_hide_warns_of_the_order_as_apply_may_not_see_the_secret():
    options = {"sensitive": "x", "distortion": 0.1, "observe": "useful", "method": "exact"}
    for shuffle in (False, True):
        with pytest.warns(TabveilWarning) as caught:
            tabveil.hide(coins().sort("x"), shuffle=shuffle, seed=0, **options)
        assert any("order of the rows gives 'x'" in str(w.message) for w in caught) != shuffle


@pytest.mark.parametrize(
    ("paths", "words"),
    [
        ({"output": "in.csv"}, "overwrite an input"),
        ({"save": "in.csv"}, "overwrite an input"),
        ({"output": "out.csv", "save": "out.csv"}, "another output"),
        ({"output": "out.txt"}, "Cannot tell the format"),
        ({"output": "out.csv", "save": "nowhere/m.tvl"}, "folder does not exist"),
    ],
)
def test_bad_paths_are_refused_before_any_work(folder, paths, words):
    coins().write_csv("in.csv")
    with pytest.raises(TabveilError, match=words):
        tabveil.hide("in.csv", sensitive="x", distortion=0.1, progress=pytest.fail, **paths)
    assert [path.name for path in folder.iterdir()] == ["in.csv"]


def test_later_calls_do_not_overwrite_the_table_either():
    coins().write_csv("in.csv")
    options = {"sensitive": "x", "method": "exact", "distortion": 0, "seed": 0}
    mechanism, curve = tabveil.hide("in.csv", **options), tabveil.tradeoff("in.csv", **options)
    for write in (mechanism.save, curve.save, lambda path: mechanism.write(coins(), path)):
        with pytest.raises(TabveilError, match="overwrite an input"):
            write("in.csv")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("email", [f"user{i}@example.org" for i in range(500)]),
        ("n", RNG.permutation(500) + 1),
        ("contact", RNG.choice(9 * 10**8, 500, replace=False) + 10**8),
        ("patient_id", RNG.integers(100, size=500) * 37),
        ("household id", [f"H{i}" for i in RNG.integers(100, size=500)]),
    ],
)
def test_an_identifier_must_be_dropped_or_kept_on_purpose(name, values):
    table = coins(500).with_columns(pl.Series(name, values))
    with pytest.raises(TabveilError, match=rf"'{name}' looks like an identifier.*--drop.*--keep"):
        problem_of(table, "x")
    assert [f.name for f in problem_of(table, "x", drop=(name,)).roles.released] == ["y"]
    assert [f.name for f in problem_of(table, "x", name).roles.kept] == [name]
    schema = {"columns": {name: {"type": "drop"}}}
    assert len(problem_of(table, "x", schema=schema).roles.released) == 1
    with pytest.raises(TabveilError, match="never who a row is about"):
        problem_of(table, name)


def test_amounts_and_codes_are_no_identifiers():
    table = coins(500).with_columns(
        income=RNG.choice(200_000, 500, replace=False),
        height=RNG.normal(size=500),
        job=RNG.integers(40, size=500).astype(str).astype(object) + "x",
        note=np.where(RNG.random(500) < 0.9, "", "seen"),
    )
    assert len(problem_of(table, "x").roles.useful) == 5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sensitive": "grop"}, "Did you mean 'group'"),
        ({"sensitive": []}, "at least one"),
        ({"keep": "group"}, "both --sensitive and --keep"),
        ({"keep": ["job", "hours", "pay", "leave", "site", "bonus"]}, "none may change"),
        ({"distortion": -1}, "from 0 up"),
        ({"distortion": float("nan")}, "finite"),
        ({"distortion": "0.1"}, "must be a number"),
        ({"distortion": None}, "Give a distortion"),
        ({"method": "exakt"}, "Did you mean 'exact'"),
        ({"leakage": "alpha"}, "needs an alpha"),
        ({"alpha": 2}, "takes no alpha"),
        ({"observe": "all"}, "'full', 'useful'"),
        ({"seed": -1}, "seed"),
        ({"method": "exact", "training": tabveil.Training()}, "method='adversarial'"),
        ({"costs": {"group": np.subtract}}, "may not change"),
        ({"schema": {"columns": {"wage": {"type": "real"}}}}, "the table has none"),
        ({"schema": {"rules": {"always": ["wage > 0"]}}}, "names 'wage'"),
    ],
)
def test_a_mistake_is_named(options, words):
    with pytest.raises(TabveilError, match=words):
        tabveil.hide(staff(100), **{"sensitive": "group", "distortion": 0.1} | options)


def test_tables_with_nothing_to_learn_from_are_refused():
    with pytest.raises(TabveilError, match="at least 50"):
        problem_of(staff(20), "group")
    with pytest.raises(TabveilError, match="one value in every row"):
        problem_of(staff(100).with_columns(group=pl.lit("a")), "group")
    with pytest.raises(TabveilError, match="holds lists"):
        problem_of(staff(100).with_columns(tags=pl.lit([1, 2])), "group")


def test_a_rule_about_the_secret_is_set_aside_as_it_would_give_it_away():
    schema = {"rules": {"always": ["\"group\" = 'a' OR hours < 60"]}}
    with pytest.warns(TabveilWarning, match="'group' is not released"):
        assert problem_of(staff(100), "group", schema=schema).roles.rules == ()
