"""Training against an adversary reaches the optimum, and holds the budget."""

import itertools
import math

import jax
import numpy as np
import polars as pl
import pytest

from support.hiding import bells, coins, drawn, fitted, problem_of, score, spent, staff
from tabveil import TabveilError, Training, leakage
from tabveil.hiding import discrete, support
from tabveil.hiding.adversarial import counting, solve, tables
from tabveil.hiding.adversarial.game import Goal
from tabveil.hiding.discrete import DiscreteProblem
from tabveil.hiding.exact.program import optimal_tables
from tabveil.hiding.release import changes
from tabveil.leakage.terms import Measure
from tabveil.runtime.events import watch

SKEWED = np.array([[0.5, 0.1, 0.05], [0.03, 0.12, 0.05], [0.01, 0.02, 0.12]])
MEASURES = [Measure(a, worst) for a in (1.001, 2.0, math.inf) for worst in (False, True)]


def raw_table(problem, budget):
    (channel,) = solve.solve(problem, [budget], np.random.default_rng(0))
    return discrete.tabulate(problem, problem.rows), channel.arrays["table"]


@pytest.mark.parametrize("full", [True, False])
def test_every_measure_and_budget_reaches_its_optimum_in_one_batch(full):
    problem = DiscreteProblem(SKEWED[:, None], 1 - np.eye(3), full)
    games = list(itertools.product([Measure(), *MEASURES], [0.03, 0.15]))
    goals = [(problem, Goal(budget, m.alpha, m.worst_prior, 0.0)) for m, budget in games]
    trained = tables.train(goals, Training(), np.random.default_rng(0))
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


def test_networks_hide_mixed_columns_in_possible_rows_without_seeing_the_secret(caplog):
    table, heard = staff().drop("site", "pay"), []
    problem = problem_of(table, "group", "bonus", observe="useful", training=Training(steps=300))
    with watch(heard.append), jax.log_compiles():
        (choice,) = fitted(problem, "adversarial", 0.35)
    rows, moving = drawn(problem, choice), ["job", "hours"]
    assert score(problem, rows).auc < score(problem, problem.rows).auc - 0.15
    assert spent(problem, choice, draws=5) <= 0.3505

    barred = support.of(problem.roles, choice.channel.arrays)
    loose = problem.rows | changes(
        choice.channel, problem.roles, problem.rows, np.random.default_rng(0)
    )
    assert barred.impossible(loose, moving).any() and not barred.impossible(rows, moving).any()
    job, hours, _ = problem.roles.useful
    pilots = (hours.values[x["hours"]][x["job"] == job.texts.index("pilot")] for x in (loose, rows))
    assert [25 in own for own in pilots] == [True, False]  # Many others work 25 hours.

    shares = [event.share for event in heard if event.name == "Training networks"]
    assert shares == sorted(shares) and len(set(shares)) == 7
    assert caplog.text.count("Compiling jit(_rounds)") == 1  # Once for all rounds and folds.


def test_the_counting_adversary_charges_the_slope_of_the_mutual_information():
    groups, levels = np.nonzero(SKEWED)
    rows = np.rint(1e6 * SKEWED[groups, levels]).astype(int)
    known = counting.LevelCounts.of(groups.repeat(rows), levels.repeat(rows)[:, None], (1, 3, 3))
    batch = jax.jit(known.in_batch)(np.array([1]), np.array([[1e-4, -1e-4, 0]]))
    assert batch.moved.tolist()[0] == [[0] * 3, pytest.approx([1e-4, -1e-4, 0]), [0] * 3]
    before, after = (
        leakage.mutual_information(SKEWED + x * np.array(batch.moved)[0], unit="nats")
        for x in (0, 1)
    )
    moved = [known.moved]
    assert jax.jit(counting.charge)(moved, [batch]) == pytest.approx(after - before, rel=0.01)
    for _ in range(200):
        moved = counting.renewed(moved, [jax.device_get(batch)])
    assert np.allclose(moved[0], batch.moved, rtol=0.01)


@pytest.mark.parametrize(
    "options", [{"optimizer": "lion"}, {"steps": 0}, {"penalty": -1}, {"learning_rate": math.nan}]
)
def test_bad_training_settings_are_refused(options):
    with pytest.raises(TabveilError, match=next(iter(options))):
        Training(**options)
