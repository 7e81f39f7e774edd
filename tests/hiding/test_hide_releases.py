"""What a release holds: types, grids, rules, unseen values, and saved mechanisms."""

import datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from support.hiding import coins, drawn, fitted, hidden, problem_of, spent, staff
from tabveil import TabveilError, TabveilWarning


def test_values_stay_in_their_type_and_on_their_grid(staff_mechanism):
    table = staff()
    release = staff_mechanism.apply(table, seed=0)
    assert release.schema == table.drop("group").schema
    assert release["bonus"].equals(table["bonus"])
    for name in ("job", "hours", "pay", "leave"):
        assert set(release[name]) <= set(table[name])
        assert (release[name] != table[name]).mean() > 0.1
    missing = (release["leave"] == "NA").to_numpy()
    minor = (table["group"] == "b").to_numpy()
    assert missing[minor].mean() == pytest.approx(missing[~minor].mean(), abs=0.06)


def test_fresh_rows_get_the_same_distortion_and_keep_the_rules(staff_mechanism, tmp_path):
    fresh = staff(seed=1).with_columns(
        hours=pl.when(pl.int_range(4000) < 5).then(10).otherwise("hours")
    )
    assert fresh.filter(job="pilot", hours=10).height
    reached = staff_mechanism.write(fresh, tmp_path / "out.parquet", seed=0)
    assert reached == pytest.approx(staff_mechanism.report.distortion, rel=0.1)
    assert pl.read_parquet(tmp_path / "out.parquet").filter(job="pilot")["hours"].min() >= 30


def test_randomness_comes_from_the_system_unless_seeded(staff_mechanism):
    table = staff(300)
    assert staff_mechanism.apply(table, seed=1).equals(staff_mechanism.apply(table, seed=1))
    assert not staff_mechanism.apply(table).equals(staff_mechanism.apply(table))


def test_sorted_rows_are_released_only_shuffled(staff_mechanism):
    table = staff(1000).sort("group")
    with pytest.raises(TabveilError, match="shuffle=True"):
        staff_mechanism.apply(table)
    release = staff_mechanism.apply(table, shuffle=True, seed=0)
    assert release["bonus"].sum() == table["bonus"].sum()
    assert not release["bonus"].equals(table["bonus"])


def test_an_order_that_undoes_a_change_gets_a_warning(staff_mechanism):
    table = staff(1000).with_columns(group=pl.lit("b")).sort("pay")
    with pytest.warns(TabveilWarning) as caught:
        staff_mechanism.apply(table, seed=0)
    assert any("true values of 'pay'" in str(warning.message) for warning in caught)


def test_unseen_values_are_replaced_and_unseen_secrets_reported(staff_mechanism):
    table = staff(200, seed=1)
    with pytest.warns(TabveilWarning) as caught:
        odd = table.with_columns(site=pl.lit("convent"), pay=pl.col("pay") + 500)
        release = staff_mechanism.apply(odd, seed=0)
    said = " ".join(str(warning.message) for warning in caught)
    assert "site: 200 cells" in said and "pay: 200 cells" in said and "over the budget" in said
    assert set(release["site"]) == {"east", "west"}
    assert release["pay"].max() <= staff()["pay"].max()
    with pytest.warns(TabveilWarning, match="does not hide it"):
        staff_mechanism.apply(table.with_columns(group=pl.lit("c")), seed=0)


def test_columns_must_match_the_mechanism(staff_mechanism):
    table = staff(100)
    with pytest.raises(TabveilError, match="needs a column 'group'"):
        staff_mechanism.apply(table.drop("group"))
    with pytest.raises(TabveilError, match="without the column 'title'"):
        staff_mechanism.apply(table.with_columns(title="group"))
    assert "title" not in staff_mechanism.apply(table.with_columns(title="group"), drop="title")
    with pytest.raises(TabveilError, match="releases 'job'"):
        staff_mechanism.apply(table, drop="job")


def test_frames_come_back_as_they_were_given(staff_mechanism):
    table = staff(100)
    frame = table.to_pandas().astype({"job": "category", "hours": "int16"})
    release = staff_mechanism.apply(frame, seed=0)
    assert release.dtypes.astype(str).equals(frame.drop(columns="group").dtypes.astype(str))
    assert staff_mechanism.apply(table.to_arrow(), seed=0).num_columns == 6


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.usefixtures("rough_fits")
def test_no_distortion_gives_back_every_cell_of_every_type(keep):
    index = np.arange(100) % 7
    start = datetime.datetime(2024, 3, 30, 12, 0, 0, 250)
    typed = {
        "big": pl.Series(index + (2**60 if keep else 0)),
        "real": pl.Series(
            [1e-20, 0.1 + 0.2, None, float("nan"), -1.5, 2e30 if keep else 9, 3]
        ).gather(index),
        "day": pl.Series([datetime.date(2020, 1, 1 + int(i)) for i in index]),
        "zoned": pl.Series(
            [start + datetime.timedelta(int(i)) for i in index]
        ).dt.replace_time_zone("Europe/Paris"),
        "money": pl.Series([Decimal(f"{i}.50") for i in index]),
        "code": pl.Series(["007", "NA", "=1+1", None, "é", "x y", "1.0"]).gather(index),
        "empty": pl.Series([None] * 100, dtype=pl.Int8),
    }
    table = coins(100).with_columns(**typed)
    mechanism = hidden(table, sensitive="x", keep=list(typed) * keep, distortion=0)
    assert mechanism.apply(table).equals(table.drop("x"))


@pytest.mark.usefixtures("rough_fits")
def test_a_spelling_cannot_carry_the_secret(tmp_path):
    table = coins(200, flip=0.5).with_columns(
        y=pl.format("{}{}", "y", pl.when(x=1).then(pl.lit(".0")).otherwise(pl.lit("")))
    )
    table.write_csv(tmp_path / "in.csv")
    hidden(tmp_path / "in.csv", sensitive="x", distortion=0.1).write(
        tmp_path / "in.csv", tmp_path / "out.csv"
    )
    assert pl.read_csv(tmp_path / "out.csv", infer_schema=False)["y"].n_unique() == 2


def test_rules_that_need_arithmetic_hold_within_the_budget():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=1500)
    a, b = rng.integers(3, size=1500) + x, rng.integers(4, size=1500)
    table = pl.DataFrame({"x": x, "a": a, "b": b, "total": a + b})
    problem = problem_of(table, "x", "b", schema={"rules": {"always": ["total = a + b"]}})
    (choice,) = fitted(problem, "exact", 0.1)
    rows = drawn(problem, choice)
    b, a, total = (f.values[rows[f.name]] for f in problem.roles.released)
    assert (total == a + b).all()
    assert 0.09 < spent(problem, choice) <= 0.102


def test_real_rows_that_break_a_rule_are_mended_or_refused():
    table, schema = staff(200), {"rules": {"always": ["hours >= 30"]}}
    problem = problem_of(table, "group", schema=schema)
    with pytest.raises(TabveilError, match="Raise --distortion"):
        fitted(problem, "auto", 0)
    with pytest.raises(TabveilError, match="out of --keep"):
        fitted(problem_of(table, "group", "hours", schema=schema), "auto", 0.1)
