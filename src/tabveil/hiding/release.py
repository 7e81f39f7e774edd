"""Pass rows through a channel of any kind, and hold a channel to its budget."""

import importlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import brentq
from threadpoolctl import threadpool_limits

from tabveil.hiding import discrete, folds, rules, shares, support
from tabveil.hiding.choice import nearest
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import section
from tabveil.hiding.logic.relations import enforced
from tabveil.hiding.output import TextColumn
from tabveil.hiding.problem import (
    Channel,
    HideProblem,
    Roles,
    chunks,
    length,
    resample,
    take,
    tracked,
)
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError

KINDS = {
    "lookup": "discrete",
    "linear": "exact.solve",
    "network": "adversarial.privatizer",
    "mixed network": "stored.upgrade",
    "chooser": "adversarial.chooser",
    "transport": "transport.channel",
    "potentials": "transport.potentials",
}
"""The module whose `draw` reads each kind of channel. None needs JAX or CVXPY."""
_PART = 16_384  # Rows between reports of progress. A judgement.
_DRAWS, _ERRORS = 150_000, 3.5
"""Rows drawn to estimate a distortion, a judgement for time; and the standard errors of margin,
which a normal estimate passes about once in 4,300 times."""


def changes(
    channel: Channel, roles: Roles, rows: Rows, rng: np.random.Generator, stage: str = ""
) -> Rows:
    """New cells for the free columns that the channel may change. Progress is that of `stage`."""
    if channel.kind == "none":
        return {}
    parts, drawn = list(chunks(length(rows), _PART)), []
    with threadpool_limits(1, "blas"):  # The products are so small that threads would only wait.
        for part in tracked(stage, parts) if stage else parts:
            drawn.append(_changes(channel, roles, take(rows, part), rng))
    return {name: np.concatenate([cells.pop(name) for cells in drawn]) for name in list(drawn[0])}


def _changes(channel: Channel, roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    module = importlib.import_module(f"tabveil.hiding.{KINDS[channel.kind]}")
    passed = rng.random(length(rows)) < channel.strength
    drawn: Rows = {}
    for which, arrays in folds.parts(channel, rows):
        for name, cells in module.draw(arrays, roles, take(rows, which), rng).items():
            drawn.setdefault(name, rows[name].copy())[which] = cells
    result = {name: np.where(passed, cells, rows[name]) for name, cells in drawn.items()}
    for field, spread in zip(roles.free, channel.arrays.get("spreads", ()), strict=False):
        if spread:
            pair = rows[field.name], drawn[field.name]
            result[field.name] = _damped(field, *pair, channel.strength, spread, rng)
    return result | shares.restore(channel.arrays, roles, result, rng)


def _damped(
    field: RealColumn,
    before: Array,
    after: Array,
    share: float,
    spread: float,
    rng: np.random.Generator,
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
    every = () if channel.kind == "none" else range(len(roles.free))
    drawn = [roles.free[j] for j in channel.arrays.get("order", every)]
    names = {field.name for field in (*drawn, *rules.ruled(roles))}
    return names | {relation.field.name for relation in roles.in_force(names)}


def release(
    channel: Channel,
    roles: Roles,
    rows: Rows,
    rng: np.random.Generator,
    kept: Sequence[TextColumn] = (),
    stage: str = "",
) -> Rows:
    """`kept` are the kept columns as they will be published, if `rows` only stand in for them."""
    finish = RowRepair(channel, roles, rng)

    def draw(part: Rows, stage: str = "") -> Rows:
        return finish(part | changes(channel, roles, part, rng, stage))

    mender = rules.RuleMender(roles, finish.logic, kept, rng, finish.support, finish.moving)
    return mender.mend(rows, draw(rows, stage), lambda which: draw(take(rows, which)))


class RowRepair:
    """Makes drawn rows possible, and works out the columns that follow from them."""

    def __init__(self, channel: Channel, roles: Roles, rng: np.random.Generator) -> None:
        self.moving, self.support = moving(channel, roles), support.of(roles, channel.arrays)
        self.logic, self._roles, self._rng = roles.in_force(self.moving), roles, rng

    def __call__(self, rows: Rows) -> Rows:
        rows = enforced(self.logic, rows)
        if not self.support:
            return rows
        repaired = nearest(self.support, self._roles, rows, self.moving, self._rng)
        return enforced(self.logic, rows | repaired)


def with_barred_pairs(channel: Channel, problem: HideProblem) -> Channel:
    """With the pairs of values that it may not release."""
    return replace(channel, arrays=channel.arrays | {support.KEY: problem.barred})


def least_within(excess: Callable[[float], float], most: float, tolerance: float) -> float:
    """The least x from 0 to `most` at which a falling `excess` is at most 0, or else `most`.

    The root is sought in log(1 + x), to within `tolerance`.
    """
    at, top = cache(lambda place: excess(math.expm1(place))), math.log1p(most)
    if at(0.0) <= 0:
        return 0.0
    return most if at(top) >= 0 else math.expm1(brentq(at, 0, top, xtol=tolerance))


def calibrate(
    channel: Channel, problem: HideProblem, budget: float, rng: np.random.Generator
) -> tuple[Channel, float]:
    """A channel whose expected distortion over all the rows is within the budget, and that figure.

    It is computed for a look-up table. For the others it is sampled, with a margin for the error.
    """
    roles = problem.roles
    if budget > 0 and channel.kind != "none":
        channel = _keeping_shares(with_barred_pairs(channel, problem), problem, rng)
    is_bare = not (roles.rules or roles.logic or section(channel.arrays, shares.PREFIX))
    if channel.kind == "lookup" and is_bare and not problem.barred.size:
        spent = float((discrete.pairs(channel, problem) * discrete.costs_of(problem)).sum())
        strength = channel.strength
        strength = strength if strength * spent <= budget else budget / spent * (1 - 1e-12)
        return replace(channel, strength=strength), strength * spent
    if budget == 0 or channel.kind == "none":
        return Channel(), _mending(problem, budget, rng)
    for draws in (_DRAWS // 5, _DRAWS):  # Most channels are clearly within their budget.
        spent, most = _estimate(channel, problem, rng, draws)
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
        channel = _keeping_shares(channel, problem, rng)
        spent, most = _estimate(channel, problem, rng)
        if most <= budget:
            return channel, spent
    return Channel(), least


def _keeping_shares(channel: Channel, problem: HideProblem, rng: np.random.Generator) -> Channel:
    """With the last step that restores the shares, if they are to be kept."""
    if not problem.keep_shares or channel.kind == "potentials":  # Those hold the shares themselves.
        return channel
    own = {name: a for name, a in channel.arrays.items() if not name.startswith(shares.PREFIX)}
    rows = resample(problem.rows, _DRAWS, rng)
    drawn = changes(replace(channel, arrays=own), problem.roles, rows, rng)
    finish = RowRepair(channel, problem.roles, rng)
    return replace(channel, arrays=own | shares.fit(problem.roles, rows, drawn, finish, rng))


def _spreads(channel: Channel, problem: HideProblem, rng: np.random.Generator) -> Array:
    """Each continuous column's mean squared shift, and 0 for the others."""
    rows = resample(problem.rows, _DRAWS // 10, rng)
    drawn = changes(channel, problem.roles, rows, rng)
    costs = [f.cost(rows[f.name], drawn[f.name]).mean() for f in problem.roles.free]
    return np.array(costs) * [f.continuous for f in problem.roles.free]


def _estimate(
    channel: Channel, problem: HideProblem, rng: np.random.Generator, draws: int = _DRAWS
) -> tuple[float, float]:
    """The expected distortion, and a bound on it."""
    count = length(problem.rows)
    repeats = draws // count
    rows = resample(problem.rows, repeats * count or draws, rng)
    costs = problem.roles.distortion(rows, release(channel, problem.roles, rows, rng))
    # If every row is drawn equally often, only the channel's own randomness is an error.
    variance = costs.reshape(repeats, count).var(0, ddof=1).mean() if repeats > 1 else costs.var()
    return float(costs.mean()), float(costs.mean() + _ERRORS * math.sqrt(variance / len(costs)))


def _mending(problem: HideProblem, budget: float, rng: np.random.Generator) -> float:
    """What it costs only to mend the real rows that break a rule."""
    roles, rows = problem.roles, problem.rows
    worked = enforced(roles.in_force(()), rows)
    count = int((rules.broken(roles, rows) | (roles.distortion(rows, worked) > 0)).sum())
    spent, most = _estimate(Channel(), problem, rng) if count else (0.0, 0.0)
    if most > budget:
        raise SettingError(
            f"{count:,} real rows break the schema's logic, and mending them takes a distortion of "
            f"up to {most:.2g}. Raise --distortion, or correct those rows or the schema.",
            "distortion",
        )
    return spent
