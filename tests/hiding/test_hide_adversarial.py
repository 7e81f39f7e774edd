"""Training against an adversary reaches the optimum, and holds the budget."""

import itertools
import math

import numpy as np
import polars as pl
import pytest

from support.hiding import bells, coins, drawn, fitted, problem_of, score, spent, staff
from tabveil import TabveilError, Training, leakage
from tabveil.hiding import discrete
from tabveil.hiding.adversarial import solve, tables, tallies
from tabveil.hiding.adversarial.game import Goal
from tabveil.hiding.discrete import DiscreteProblem
from tabveil.hiding.exact.program import optimal_tables
from tabveil.leakage.terms import Measure

SKEWED = np.array([[0.5, 0.1, 0.05], [0.03, 0.12, 0.05], [0.01, 0.02, 0.12]])
MEASURES = [Measure(a, worst) for a in (1.001, 2.0, math.inf) for worst in (False, True)]


def raw_table(problem, budget):
    (channel,) = solve.solve(problem, [budget], np.random.default_rng(0))
    return discrete.tabulate(problem, problem.rows), channel.arrays["table"]


@pytest.mark.parametrize("full", [True, False])
def test_every_measure_and_budget_reaches_its_optimum_in_one_batch(full):
    problem = DiscreteProblem(SKEWED[:, None], 1 - np.eye(3), full)
    games = list(itertools.product([Measure(), *MEASURES], [0.03, 0.15]))
    rows = [(budget, m.alpha, m.worst_prior, 0.0, 0) for m, budget in games]
    goals = Goal(*map(np.array, zip(*rows, strict=True)))
    trained = tables.train([problem] * len(games), goals, Training())
    for (measure, budget), table in zip(games, trained, strict=True):
        least = problem.leakage(optimal_tables(problem, measure, [budget])[0], measure)
        reached = problem.leakage(problem.within(table, budget), measure)
        assert -1e-3 < reached - least < 0.005, measure


def test_the_thesis_objective_ends_over_budget_until_it_is_calibrated():
    training = Training(penalty=2, optimizer="sgd", learning_rate=0.1, steps=1500)
    problem = problem_of(coins(flip=0), "x", training=training)
    whole, table = raw_table(problem, 0.1)
    assert whole.distortion(table) > 0.15
    assert fitted(problem, "adversarial", 0.1)[0].distortion <= 0.1


def test_a_custom_loss_decides_what_is_hidden():
    """Counting only errors, nothing leaks while the commoner value always stays the likelier."""
    counts = [1500, 300, 20, 180]
    table = pl.DataFrame({"x": np.repeat([0, 0, 1, 1], counts), "y": np.repeat([0, 1] * 2, counts)})

    def left_by(loss):
        whole, channel = raw_table(problem_of(table, "x", training=Training(loss, steps=600)), 0.1)
        return whole.leakage(channel, Measure()) / whole.leakage(np.eye(2), Measure())

    assert left_by(lambda p: 1 - p) > 0.7
    assert left_by(lambda p: (1 - p) ** 2) < 0.1


def test_the_privacy_funnel_keeps_the_bit_that_is_not_the_secret():
    y = np.random.default_rng(0).integers(4, size=2000)
    table = pl.DataFrame({"x": y // 2, "y": np.array(list("abcd"))[y]})
    problem = problem_of(table, "x", observe="useful", retain_bits=0.95)
    whole, channel = raw_table(problem, math.inf)
    assert solve.retained_bits(whole, channel) >= 0.95
    assert whole.leakage(channel, Measure()) < 0.005
    with pytest.raises(TabveilError, match=r"hold only 1\.99"):
        raw_table(problem_of(table, "x", retain_bits=3), math.inf)
    with pytest.raises(TabveilError, match="needs discrete columns"):
        raw_table(problem_of(bells(), "x", retain_bits=1), math.inf)


def test_networks_reach_the_gaussian_optimum():
    table = bells(10_000)
    problem = problem_of(table, "x", training=Training(steps=500))
    (choice,) = fitted(problem, "adversarial", 0.3)
    y = problem.roles.useful[0].values[drawn(problem, choice)["y"]]
    found = leakage.gaussian_information_from_samples(table["x"], y, unit="nats")
    assert found == pytest.approx(0.0984, abs=0.015)
    assert spent(problem, choice) <= 0.3005


def test_networks_hide_mixed_columns_without_seeing_the_secret():
    options = {"leakage": "maximal-alpha", "alpha": 2, "training": Training(steps=300)}
    problem = problem_of(staff().drop("site"), "group", "bonus", observe="useful", **options)
    (choice,) = fitted(problem, "adversarial", 0.35)
    assert score(problem, drawn(problem, choice)).auc < score(problem, problem.rows).auc - 0.15
    assert spent(problem, choice) <= 0.3505


def test_the_counting_adversary_charges_the_slope_of_the_mutual_information():
    groups, levels = np.nonzero(SKEWED)
    rows = np.rint(1e6 * SKEWED[groups, levels]).astype(int)
    known = tallies.LevelCounts.of(groups.repeat(rows), levels.repeat(rows)[:, None], (1, 3, 3))
    batch = known.in_batch(np.array([1]), np.array([[1e-4, -1e-4, 0]]))
    assert batch.moved[0].tolist() == [[0] * 3, pytest.approx([1e-4, -1e-4, 0]), [0] * 3]
    before, after = (
        leakage.mutual_information(SKEWED + x * batch.moved[0], unit="nats") for x in (0, 1)
    )
    assert tallies.charge([known], [batch]) == pytest.approx(after - before, rel=0.01)
    for _ in range(200):
        (known,) = tallies.renewed([known], [batch])
    assert np.allclose(known.moved, batch.moved, rtol=0.01)


@pytest.mark.parametrize(
    "options", [{"optimizer": "lion"}, {"steps": 0}, {"penalty": -1}, {"learning_rate": math.nan}]
)
def test_bad_training_settings_are_refused(options):
    with pytest.raises(TabveilError, match=next(iter(options))):
        Training(**options)
