"""The couplings, and whole transports on tables with known secrets."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from support.hiding import drawn, fitted, problem_of, score, spent, staff
from tabveil.hiding.coupling import couple

SOURCE, TARGET = np.array([0.4, 0.1, 0.1, 0.35, 0.05]), np.array([0.1, 0.2, 0.4, 0.1, 0.2])


def coupled(ordered, width, rows=100_000):
    rng = np.random.default_rng(0)
    before = rng.choice(5, rows, p=SOURCE)
    source, target = (np.tile(p, (rows, 1)).astype(np.float32) for p in (SOURCE, TARGET))
    after = couple(source, target, before, ordered, np.full(rows, width), rng.random((rows, 3)))
    return before, after, np.bincount(after) / rows


@pytest.mark.parametrize("ordered", [0, 3, 5])
def test_a_coupling_reaches_its_target(ordered):
    assert coupled(ordered, 0.0)[2] == pytest.approx(TARGET, abs=0.005)


def test_labels_change_as_rarely_as_possible_and_numbers_as_little():
    before, after, _ = coupled(0, 0.0)
    assert (before != after).mean() == pytest.approx(np.abs(SOURCE - TARGET).sum() / 2, abs=0.005)
    before, after, _ = coupled(5, 0.0)
    assert all(after[before == v].max() <= after[before == v + 1].min() for v in range(4))


def test_a_partial_coupling_bounds_the_likelihood_ratios():
    ratios = coupled(0, 1.0)[2] / TARGET
    assert np.log(ratios.max() / ratios.min()) == pytest.approx(1, abs=0.05)
    before, after, _ = coupled(0, 5.0)
    assert (before != after).mean() < 0.001


def test_more_budget_hides_more_and_none_is_overspent_or_wasted():
    problem = problem_of(staff(), "group", "bonus")
    some, plenty = fitted(problem, "transport", 0.05, 5)
    aucs = [
        score(problem, rows).auc
        for rows in (problem.rows, drawn(problem, some), drawn(problem, plenty))
    ]
    assert aucs[0] > aucs[1] + 0.05 > aucs[2] + 0.1
    assert aucs[2] < 0.65
    assert 0.045 < spent(problem, some) <= 0.05
    assert spent(problem, plenty) < 0.25
    assert (drawn(problem, plenty)["site"] == problem.rows["site"]).all()


def test_several_secrets_with_many_values_or_numeric():
    rng = np.random.default_rng(0)
    faith, age = rng.choice(4, 4000, p=[0.4, 0.3, 0.2, 0.1]), rng.integers(18, 90, 4000)
    meal = np.where(rng.random(4000) < 0.6, faith, rng.integers(4, size=4000))
    table = {"faith": faith.astype(str), "age": age, "meal": np.array(list("wxyz"))[meal]}
    table["pulse"] = np.rint(rng.normal(90 - age / 3, 6) / 2).astype(int)
    problem = problem_of(pl.DataFrame(table), ["faith", "age"])
    rows = drawn(problem, *fitted(problem, "transport", 1))
    for secret in (0, 1):
        assert score(problem, problem.rows, secret).auc > 0.7
        assert score(problem, rows, secret).auc < 0.56


def test_a_secret_in_the_low_digits_is_found_and_blurred_away():
    rng = np.random.default_rng(0)
    secret = rng.integers(2, size=4000)
    problem = problem_of(
        pl.DataFrame({"x": secret, "y": 2 * rng.integers(500, size=4000) + secret}), "x"
    )
    (choice,) = fitted(problem, "transport", 0.05)
    assert score(problem, problem.rows).auc > 0.9
    assert score(problem, drawn(problem, choice)).auc < 0.56
    assert choice.distortion < 0.01


def test_a_secret_that_only_a_pair_of_columns_tells_is_hidden():
    """No linear model finds it, so the networks' hidden layers must have learnt."""
    a, b = np.random.default_rng(0).integers(3, size=(2, 3000))
    table = pl.DataFrame({"x": a == b, "a": a.astype(str), "b": np.array(list("uvw"))[b]})
    for observe in ("full", "useful"):
        problem = problem_of(table, "x", observe=observe)
        assert score(problem, problem.rows).auc > 0.99
        assert score(problem, drawn(problem, *fitted(problem, "transport", 5))).auc < 0.58


def test_a_small_table_is_hidden_too():
    problem = problem_of(staff(600).select("group", "pay"), "group")
    rows = drawn(problem, *fitted(problem, "transport", 1))
    pay = problem.roles.useful[0].standard
    before, after = (
        abs(np.corrcoef(rows["group"], pay[r["pay"]])[0, 1]) for r in (problem.rows, rows)
    )
    assert after < before / 3


def test_outliers_do_not_eat_the_budget():
    table = staff().select("group", "job", "hours")
    far = (pl.int_range(4000) % 200 == 0) & (pl.col("group") == "b")
    problem = problem_of(
        table.with_columns(hours=pl.when(far).then(5000).otherwise("hours")), "group"
    )
    rows = drawn(problem, *fitted(problem, "transport", 0.12))
    assert score(problem, rows).auc < 0.58


def test_a_far_value_that_marks_a_group_is_not_spared_as_an_outlier():
    rng = np.random.default_rng(0)
    x = rng.random(2000) < 0.05
    table = {"x": x, "fee": np.where(x, 0.3, rng.choice([1, 1.01], 2000))}
    problem = problem_of(pl.DataFrame(table), "x")
    (choice,) = fitted(problem, "transport", 5)
    short = replace(choice.channel, arrays=choice.channel.arrays | {"width": np.array([0.2])})
    assert (drawn(problem, replace(choice, channel=short))["fee"] == 0).sum() < 5
