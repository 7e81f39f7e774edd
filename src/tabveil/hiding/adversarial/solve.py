"""The adversarial method on a table's rows."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from tabveil.hiding import discrete
from tabveil.hiding.adversarial import mixed, networks, tables
from tabveil.hiding.adversarial.game import Goal
from tabveil.hiding.discrete import MOST_ENTRIES, DiscreteProblem
from tabveil.hiding.problem import Channel, HideProblem, length, resample
from tabveil.hiding.release import least_within, release, with_barred_pairs
from tabveil.leakage import mutual_information
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError
from tabveil.runtime.events import report

_SAMPLE, _AIM, _STEEPEST = 20_000, 0.98, 19.0
"""Judgements: rows that find a tilt, the share of the budget to aim at, and the most tilt."""
_RESTARTS = 8  # Of the privacy funnel. A judgement.


def solve(
    problem: HideProblem, budgets: Sequence[float], rng: np.random.Generator
) -> list[Channel]:
    report("Training networks", 0)
    small, goals = discrete.is_small(problem.roles), [_goal(problem, b) for b in budgets]
    if problem.retain_bits is not None:
        channels = [_funnel(problem, problem.retain_bits, small, rng)]
    elif small:
        fitted = discrete.tabulate(problem, problem.fitted)
        trained = tables.train([(fitted, goal) for goal in goals], problem.training, rng)
        channels = [discrete.as_channel(fitted, table) for table in trained]
    elif not all(field.continuous for field in problem.roles.free):
        channels = [Channel("chooser", arrays) for arrays in mixed.train(problem, goals, rng)]
    else:
        channels = [Channel("network", arrays) for arrays in networks.train(problem, goals, rng)]
    if not all(np.isfinite(a).all() for channel in channels for a in channel.arrays.values()):
        raise SettingError(
            "The adversarial training diverged. Lower the learning rate, or check that a custom "
            "loss is finite for every probability.",
            "training",
        )
    report("Training networks", 1)
    pairs = zip(channels, budgets, strict=True)
    return [_tilted(c, problem, b, rng) if c.kind == "chooser" else c for c, b in pairs]


def _tilted(
    channel: Channel, problem: HideProblem, budget: float, rng: np.random.Generator
) -> Channel:
    """Training ends near its budget, and does not know what making rows possible adds to it.

    Giving up the dearest changes then leaks far less than leaving whole rows as they were.
    """
    roles, seed = problem.roles, rng.integers(2**63)
    rows = resample(problem.rows, min(_SAMPLE, 4 * length(problem.rows)), rng)

    def at(tilt: float) -> Channel:
        return replace(channel, arrays=channel.arrays | {"tilt": np.array([tilt])})

    def excess(tilt: float) -> float:
        after = release(
            with_barred_pairs(at(tilt), problem), roles, rows, np.random.default_rng(seed)
        )
        return float(roles.distortion(rows, after).mean() - _AIM * budget)

    return at(least_within(excess, _STEEPEST, 0.02)) if budget else channel


def _goal(problem: HideProblem, budget: float) -> Goal:
    measure, penalty = problem.measure, problem.training.penalty or 0
    return Goal(float(budget), measure.alpha, measure.worst_prior, float(penalty))


def _funnel(problem: HideProblem, bits: float, small: bool, rng: np.random.Generator) -> Channel:
    """Keep I(Y;Z) above a floor, on all rows. That is not convex, so it tries several starts."""
    roles = problem.roles
    if not small or roles.rules or roles.logic or any(f.pooled for f in roles.useful):
        raise SettingError(
            f"retain_bits needs discrete columns whose channel has at most {MOST_ENTRIES:,} "
            "entries, no rare labels and no rules. Give a distortion instead.",
            "retain_bits",
        )
    fitted, whole = (discrete.tabulate(problem, rows) for rows in (problem.fitted, problem.rows))
    entropy = retained_bits(whole, np.eye(len(whole.costs)))
    if bits > entropy:
        raise SettingError(
            f"The changeable columns hold only {entropy:.4f} bits. Lower retain_bits to that.",
            "retain_bits",
        )
    goal = _goal(problem, (entropy - bits) * math.log(2))
    trained = tables.train([(fitted, goal)] * _RESTARTS, problem.training, rng, funnel=True)
    feasible = [_retaining(whole, fitted.completed(table), bits) for table in trained]
    best = min(feasible, key=lambda table: fitted.leakage(table, problem.measure))
    return Channel("lookup", {"table": best})


def retained_bits(problem: DiscreteProblem, table: Array) -> float:
    return mutual_information((problem.seen[..., None] * table).sum((0, 1)), unit="bits")


def _retaining(problem: DiscreteProblem, table: Array, bits: float) -> Array:
    """Mixed with as little of the identity as the floor needs, under its best names for z."""
    pairs = (problem.seen[..., None] * table).sum((0, 1))
    names = linear_sum_assignment(pairs, maximize=True)[1]
    return discrete.mixed(table[..., names], _share(pairs[:, names], bits))


def retaining(channel: Channel, problem: HideProblem, bits: float) -> Channel:
    """Folds that each keep the floor may not do so together, as they may confuse other values."""
    return replace(channel, strength=_share(discrete.pairs(channel, problem), bits))


def _share(pairs: Array, bits: float) -> float:
    """The most of a channel, whose joint of (y, z) is `pairs`, that keeps the floor."""
    low, high, identity = 0.0, 1.0, np.diag(pairs.sum(1))
    for _ in range(30):
        middle = (low + high) / 2
        enough = mutual_information(middle * pairs + (1 - middle) * identity, unit="bits") >= bits
        low, high = (middle, high) if enough else (low, middle)
    return low
