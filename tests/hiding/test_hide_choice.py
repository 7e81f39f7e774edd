"""The attackers, what they report, and the choice that `auto` makes from it."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.hiding import bells, coins, fitted, hidden, problem_of, score
from tabveil import TabveilError, TabveilWarning
from tabveil.hiding import methods
from tabveil.hiding.problem import Channel


def test_attackers_show_the_true_leakage_and_no_more():
    noisy = problem_of(coins(10_000), "x")
    assert score(noisy, noisy.rows, thorough=True).bits == pytest.approx(0.531, abs=0.04)
    assert score(noisy, noisy.rows).auc == pytest.approx(0.9, abs=0.015)
    gaussian = problem_of(bells(), "x")
    assert score(gaussian, gaussian.rows).bits == pytest.approx(0.925, abs=0.1)
    fair = problem_of(coins(10_000, flip=0.5), "x")
    blind = score(fair, fair.rows, thorough=True)
    assert blind.bits < 0.003
    assert 0.5 <= blind.auc < 0.5 + blind.margin < 0.53


@pytest.mark.parametrize("thorough", [False, True])
def test_attackers_find_a_secret_that_no_value_tells_alone(thorough):
    """As in a release, each value has the same rate. On this chessboard the best AUC is 0.85."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(300, size=(2, 6000))
    x = rng.random(6000) < np.where((a // 30 + b // 30) % 2 == 0, 0.85, 0.15)
    problem = problem_of(pl.DataFrame({"x": x, "a": a / 2, "b": b / 2}), "x")
    assert score(problem, problem.rows, thorough=thorough).auc > (0.8 if thorough else 0.7)


def test_a_mechanism_that_hides_only_its_own_rows_is_caught():
    problem = problem_of(coins(6000, flip=0), "x")
    noise = np.random.default_rng(0).integers(2, size=6000)
    rows = problem.rows | {"y": np.where(problem.held_out, problem.rows["y"], noise)}
    assert score(problem, rows, thorough=True).bits > 0.9


def test_auto_changes_nothing_that_tells_nothing():
    table = coins(flip=0.5)
    mechanism = hidden(table, sensitive="x", distortion=0.3)
    assert (mechanism.report.method, mechanism.report.distortion) == ("none", 0)
    assert mechanism.apply(table).equals(table.drop("x"))


def test_auto_takes_the_least_leakage_and_then_the_least_distortion(monkeypatch):
    problem, real = problem_of(coins(6000, flip=0), "x"), methods.fit

    def choice_among(flips):
        def fit(problem, method, budgets, *rest):
            if method == "auto":
                return real(problem, method, budgets, *rest)
            flip, cost = flips[method]
            table = np.broadcast_to([[1 - flip, flip], [flip, 1 - flip]], (2, 1, 2, 2))
            return [methods.FittedChannel(method, Channel("lookup", {"table": table}), cost)]

        monkeypatch.setattr(methods, "fit", fit)
        return fitted(problem, "auto", 1)[0]

    choice = choice_among({"exact": (0.1, 0.1), "transport": (0.3, 0.3), "adversarial": (0.2, 0.2)})
    assert choice.method == "transport"
    assert list(choice.tried) == ["none", "exact", "transport", "adversarial"]
    choice = choice_among({"exact": (0.1, 0.1), "transport": (1, 0.9), "adversarial": (0, 0.0)})
    assert choice.method == "exact"
    same = [
        (0.20, methods.FittedChannel("a", Channel(), 0.3)),
        (0.21, methods.FittedChannel("b", Channel(), 0.1)),
    ]
    assert [methods.least_distorted(same, tie).method for tie in (0.02, 0.001)] == ["b", "a"]


def test_the_report_shows_who_pays_and_what_a_change_tells(staff_mechanism):
    report = staff_mechanism.report
    (found,) = report.exposures
    assert found.floor.auc - 0.02 < found.after.auc < 0.65 < 0.85 < found.before.auc
    assert found.knowing_row.auc > found.before.auc + 0.03
    major, minor = found.groups
    assert (major.label, major.rows + minor.rows) == ("a", 4000)
    assert major.distortion < 0.01 < 0.2 < minor.distortion
    overall = (major.rows * major.distortion + minor.rows * minor.distortion) / 4000
    assert overall == pytest.approx(report.distortion, rel=0.1)
    assert np.mean([change.distortion for change in report.changes]) == pytest.approx(overall)
    for words in ("not differential privacy", "only from below", "linked to people", "twice"):
        assert words in str(report)


@pytest.mark.usefixtures("rough_fits")
def test_a_mechanism_that_never_sees_the_secret_is_still_shaped_by_the_secrets():
    """Two tables that differ only in their secrets get different changes."""
    table = coins(600, flip=0.5).with_columns(y=pl.int_range(600).shuffle(0) % 3)
    options = {"sensitive": "x", "observe": "useful", "method": "exact", "distortion": 0.2}
    for telling in (0, 1):
        marked = table.with_columns(x=pl.col("y") == telling)
        release = hidden(marked, **options).apply(table.drop("x"), seed=0)
        moves = (release["y"] != table["y"]).to_numpy()
        touched = (release["y"] == telling) | (table["y"] == telling)
        assert moves.any() and touched.to_numpy()[moves].all()


def test_a_release_that_still_leaks_says_so():
    table = coins(flip=0).with_columns(k=coins(flip=0.15)["y"])
    with pytest.warns(TabveilWarning) as caught:
        tabveil.hide(table, sensitive="x", keep="k", distortion=0.01, method="exact", seed=0)
    said = " ".join(str(warning.message) for warning in caught)
    assert "still gives much of 'x' away" in said
    assert "kept columns alone give 'x' away" in said


def test_a_small_group_that_stays_exposed_is_named():
    x = np.random.default_rng(0).choice(["a", "b", "c"], 2000, p=[0.48, 0.47, 0.05])
    with pytest.warns(TabveilWarning) as caught:
        tabveil.hide(pl.DataFrame({"x": x, "y": x == "c"}), sensitive="x", distortion=0, seed=0)
    assert any("pick out 'c'" in str(warning.message) for warning in caught)


@pytest.mark.usefixtures("rough_fits")
def test_a_custom_cost_is_what_the_budget_limits():
    table = coins(flip=0)
    costs = {"y": lambda before, after: (after > before) + 100.0 * (after < before)}
    mechanism = hidden(table, sensitive="x", distortion=0.1, costs=costs, method="exact")
    change = mechanism.apply(table, seed=0)["y"] - table["y"]
    assert change.min() == 0
    assert change.mean() == pytest.approx(0.1, abs=0.02)
    with pytest.raises(TabveilError, match="0 for no change"):
        hidden(table, sensitive="x", distortion=0.1, costs={"y": np.add})
