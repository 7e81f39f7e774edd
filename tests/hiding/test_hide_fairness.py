"""Shares that stay, groups that are changed alike, and changes that tell nothing."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import tabveil
from support.hiding import THESIS, bells, coins, drawn, fitted, hidden, problem_of, score, staff
from tabveil import TabveilError, TabveilWarning, Training
from tabveil.hiding import folds
from tabveil.hiding.coupling import stir
from tabveil.hiding.problem import EVEN_RATIO
from tabveil.hiding.shares import largest_shift
from tabveil.hiding.transport.solve import even_goals


def skewed(rows=6000):
    """A large group and two small ones, which `y` tells apart."""
    rng = np.random.default_rng(0)
    x = rng.choice(3, rows, p=[0.75, 0.15, 0.1])
    y = np.where(rng.random(rows) < 0.4, x, rng.integers(3, size=rows))
    return pl.DataFrame({"x": np.array(list("abc"))[x], "y": np.array(list("uvw"))[y]})


def worst_shift(problem, rows):
    fields = problem.roles.useful
    return max(abs(largest_shift(f, problem.rows[f.name], rows[f.name])[0]) for f in fields)


def unevenness(problem, rows):
    groups, costs = problem.roles.groups(problem.rows), problem.roles.distortion(problem.rows, rows)
    each = np.bincount(groups, costs) / np.bincount(groups)
    return each.max() / each.min()


@pytest.mark.parametrize("method", ["exact", "transport", "adversarial"])
def test_every_method_keeps_shares_and_evens_out_groups(method):
    training = Training(steps=1000) if method == "adversarial" else None
    problem = problem_of(skewed(), "x", keep_shares=True, even=True, training=training)
    (choice,) = fitted(problem, method, 0.4)
    rows = drawn(problem, choice)
    assert worst_shift(problem, rows) < 0.02
    assert unevenness(problem, rows) < 1.8
    assert score(problem, rows).auc < 0.55 < 0.65 < score(problem, problem.rows).auc
    assert choice.distortion <= 0.4


def test_in_the_thesis_setting_the_report_warns_of_both_costs():
    with pytest.warns(TabveilWarning) as caught:
        report = tabveil.hide(skewed(3000), sensitive="x", distortion=0.4, seed=0, **THESIS).report
    said = " ".join(str(warning.message) for warning in caught)
    assert "'u' in 'y' rises by" in said and "--no-keep-shares" in said and "--observe" in said
    assert report.most_shifted.shift == pytest.approx(0.1, abs=0.03)
    assert "Largest shift of a share: 'u' in 'y' rises" in str(report)


def test_the_shift_of_a_number_is_that_of_all_values_up_to_one():
    (field,) = problem_of(
        pl.DataFrame({"x": [0, 1] * 50, "y": np.arange(100) / 2}), "x"
    ).roles.useful
    cells = np.arange(100)
    assert largest_shift(field, cells, cells // 2 + 50) == (pytest.approx(-0.5), "up to 24.5")
    assert largest_shift(field, cells, cells // 2) == (pytest.approx(0.5), "up to 24.5")


def test_gaussian_columns_keep_their_spread_at_the_least_leakage():
    """Z at an angle t from Y has a distortion of 2 - 2 cos t, and is that much further from X."""
    problem = problem_of(bells(), "x", keep_shares=True)
    rows = drawn(problem, *fitted(problem, "exact", 0.3))
    x, z = (f.standard[rows[f.name]] for f in problem.roles.fields)
    least = np.cos(np.arccos(0.85) + np.arccos(1 - 0.3 / 2))
    assert np.corrcoef(x, z)[0, 1] == pytest.approx(least, abs=0.03)
    assert worst_shift(problem, rows) < 0.02
    with pytest.raises(TabveilError, match="With --even, use --method transport"):
        fitted(problem_of(bells(200), "x", even=True), "exact", 0.3)


def test_stirring_changes_cells_and_not_their_distribution():
    rng, target = np.random.default_rng(0), np.array([0.1, 0.2, 0.4, 0.1, 0.2])
    before = rng.choice(5, 50_000, p=target)
    after = stir(np.tile(target, (50_000, 1)), before, 3, np.full(50_000, 0.5), rng)
    assert np.bincount(after) / 50_000 == pytest.approx(target, abs=0.007)
    assert 0.3 < (after != before).mean() < 0.6


def test_a_tight_budget_is_shared_within_the_ratio():
    sizes = np.array([0.8, 0.15, 0.05])
    goals = even_goals(np.array([0.0, 0.11, 0.5]), sizes, 0.1)
    assert sizes @ goals == pytest.approx(0.1)
    assert (goals[1], goals[2] / goals[0]) == pytest.approx((0.11, EVEN_RATIO))


def test_what_cannot_be_even_or_kept_is_refused():
    table = staff(600).with_columns(a=pl.int_range(600) % 20, b=pl.int_range(600) // 30)
    with pytest.raises(TabveilError, match=r"400 groups.*Hide fewer columns"):
        hidden(table, sensitive=["a", "b"], distortion=0.1, even=True)
    with pytest.raises(TabveilError, match="Give a distortion"):
        hidden(coins(), sensitive="x", retain_bits=0.5, keep_shares=True)


def test_without_the_secret_no_row_is_released_by_a_channel_that_saw_its_own():
    """So whatever its secret is, a row's chances of each change are the same."""
    problem = problem_of(skewed(200), "x", observe="useful")

    def chances(problem):
        channel, result = fitted(problem, "exact", 0.2)[0].channel, np.zeros((200, 3))
        for which, arrays in folds.parts(channel, problem.rows):
            result[which] = arrays["table"][0, 0, problem.rows["y"][which]]
        return result

    row = np.flatnonzero(~problem.held_out & (problem.rows["x"] > 0))[0]
    secrets = np.where(np.arange(200) == row, 0, problem.rows["x"])
    moved = np.abs(chances(problem) - chances(replace(problem, rows=problem.rows | {"x": secrets})))
    assert moved[row].max() == 0
    assert moved.max() > 1e-3
