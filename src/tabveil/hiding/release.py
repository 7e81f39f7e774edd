"""Pass rows through a channel of any kind, and hold a channel to its budget."""

import importlib
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabveil.hiding import discrete, rules
from tabveil.hiding.field import Field
from tabveil.hiding.output import Spelled
from tabveil.hiding.problem import Channel, HideProblem, Roles, Rows, length, resample, take
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import TabveilError

KINDS = {
    "lookup": "discrete",
    "linear": "exact.solve",
    "network": "adversarial.privatizer",
    "transport": "transport.channel",
}
"""The module whose `draw` reads each kind of channel. None needs JAX or CVXPY."""
_DRAWS, _ERRORS = 150_000, 3.5
"""Rows drawn to estimate a distortion, a judgement for time; and the standard errors of margin,
which a normal estimate passes about once in 4,300 times."""


def changes(channel: Channel, roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    """New cells for the columns that the channel may change."""
    if channel.kind == "none":
        return {}
    module = importlib.import_module(f"tabveil.hiding.{KINDS[channel.kind]}")
    passed = rng.random(length(rows)) < channel.strength
    drawn = module.draw(channel.arrays, roles, rows, rng)
    result = {name: np.where(passed, cells, rows[name]) for name, cells in drawn.items()}
    for field, spread in zip(roles.useful, channel.arrays.get("spreads", ()), strict=False):
        if spread:
            pair = rows[field.name], drawn[field.name]
            result[field.name] = _damped(field, *pair, channel.strength, spread, rng)
    return result


def _damped(
    field: Field, before: Array, after: Array, share: float, spread: float, rng: np.random.Generator
) -> Array:
    """Part of the way, with the noise that gives it the moments of leaving some rows alone.

    A row that was left alone would stand out among noisy ones. Going part of the way with no noise
    would be worse: it writes the true value, in small digits, into a column made constant.
    """
    start, noise = field.standard[before], rng.normal(size=len(before))
    shift = share * (field.standard[after] - start) + noise * np.sqrt(share * (1 - share) * spread)
    return field.nearest(start + shift)


def moving(channel: Channel, roles: Roles) -> set[str]:
    """The columns that `release` may change."""
    every = () if channel.kind == "none" else range(len(roles.useful))
    moved = [roles.useful[j] for j in channel.arrays.get("order", every)]
    return {field.name for field in (*moved, *rules.ruled(roles))}


def release(
    channel: Channel,
    roles: Roles,
    rows: Rows,
    rng: np.random.Generator,
    kept: Sequence[Spelled] = (),
) -> Rows:
    """`kept` are the kept columns as they will be published, if `rows` only stand in for them."""

    def redraw(which: Array) -> Rows:
        part = take(rows, which)
        return part | changes(channel, roles, part, rng)

    after = rows | changes(channel, roles, rows, rng)
    return rules.RuleMender(roles, kept, rng).mend(rows, after, redraw) if roles.rules else after


def calibrate(
    channel: Channel, problem: HideProblem, budget: float, rng: np.random.Generator
) -> tuple[Channel, float]:
    """A channel whose expected distortion over all the rows is within the budget, and that figure.

    It is computed for a look-up table. For the others it is sampled, with a margin for the error.
    """
    roles = problem.roles
    if channel.kind == "lookup" and not roles.rules:
        spent = discrete.expected_distortion(channel.arrays, roles, problem.rows)
        strength = 1.0 if spent <= budget else budget / spent * (1 - 1e-12)
        return replace(channel, strength=strength), strength * spent
    if budget == 0 or channel.kind == "none":
        return Channel(), _mending(problem, budget, rng)
    spent, most = _estimate(channel, problem, rng)
    if most <= budget:
        return channel, spent
    least = _mending(problem, budget, rng)
    if channel.kind in ("linear", "network"):
        spreads = _spreads(channel, problem, rng)
        channel = replace(channel, arrays=channel.arrays | {"spreads": spreads})
    # Rounding to the grid, and mending, bend the line from the identity to the whole channel.
    for slack in 0.002 * 2 ** np.arange(9):
        share = (1 - slack) * (budget - least) / (most - least)
        channel = replace(channel, strength=float(channel.strength * share))
        spent, most = _estimate(channel, problem, rng)
        if most <= budget:
            return channel, spent
    return Channel(), least


def _spreads(channel: Channel, problem: HideProblem, rng: np.random.Generator) -> Array:
    """Each continuous column's mean squared shift, and 0 for the others."""
    rows = resample(problem.rows, _DRAWS // 10, rng)
    drawn = changes(channel, problem.roles, rows, rng)
    costs = [f.cost(rows[f.name], drawn[f.name]).mean() for f in problem.roles.useful]
    return np.array(costs) * [f.continuous for f in problem.roles.useful]


def _estimate(
    channel: Channel, problem: HideProblem, rng: np.random.Generator
) -> tuple[float, float]:
    """The expected distortion, and a bound on it."""
    count = length(problem.rows)
    repeats = _DRAWS // count
    rows = resample(problem.rows, repeats * count or _DRAWS, rng)
    costs = problem.roles.distortion(rows, release(channel, problem.roles, rows, rng))
    # If every row is drawn equally often, only the channel's own randomness is an error.
    variance = costs.reshape(repeats, count).var(0, ddof=1).mean() if repeats > 1 else costs.var()
    return float(costs.mean()), float(costs.mean() + _ERRORS * math.sqrt(variance / len(costs)))


def _mending(problem: HideProblem, budget: float, rng: np.random.Generator) -> float:
    """What it costs only to mend the real rows that break a rule."""
    count = int(rules.broken(problem.roles, problem.rows).sum()) if problem.roles.rules else 0
    spent, most = _estimate(Channel(), problem, rng) if count else (0.0, 0.0)
    if most > budget:
        raise TabveilError(
            f"{count:,} real rows break the schema's rules, and mending them takes a distortion of "
            f"up to {most:.2g}. Raise --distortion, or correct those rows or the rules."
        )
    return spent
