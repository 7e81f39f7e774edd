"""The transport method: fit the models, and find how far the budget lets each row move."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from threadpoolctl import threadpool_limits

from tabveil.hiding import shares
from tabveil.hiding.attack import quick_bits, subsampled
from tabveil.hiding.field import Rows
from tabveil.hiding.problem import EVEN_RATIO, Channel, HideProblem, resample, take
from tabveil.hiding.release import RowRepair, changes, least_within, release, with_barred_pairs
from tabveil.hiding.transport import dual
from tabveil.hiding.transport.fitting import TransportFitter
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import as_part, muted, report

_SAMPLE, _WIDEST, _AIM = 20_000, 40.0, 0.975
"""Judgements: rows that find the width, a width that moves next to nothing, and the share of the
budget to aim at, which leaves room for sampling error."""
_NEARLY, _CLEARLY = 0.5, 0.8
"""Judgements: the share of a whole transport's cost from which thinning it is tried, and the share
of the leakage that it must get under, as the other way has yet to be refitted."""
_MOST_STIR, _HALVINGS, _SAME = 8.0, 9, 0.1
"""Judgements: the hardest that a group is stirred, the steps that find each group's width, and a
change of width that calls for no new models."""


def solve(
    problem: HideProblem, budgets: Sequence[float], rng: np.random.Generator
) -> list[Channel]:
    with threadpool_limits(1, "blas"):  # The products are so small that threads would only wait.
        channels = (_coupled if problem.roles.full else dual.solve)(problem, budgets, rng)
    report("Fitting transport", 1)
    return channels


def _coupled(
    problem: HideProblem, budgets: Sequence[float], rng: np.random.Generator
) -> list[Channel]:
    fitter, within = TransportFitter(problem, rng), _evenly_within if problem.even else _within
    with as_part(0, 0.6):
        whole = fitter.fit(np.zeros(1))
    channels = []
    for budget in budgets:
        arrays, width = whole, within(whole, problem, budget, rng)
        if budget > 0 and width.any() and not problem.even:
            widened = Channel("transport", whole | {"width": width})
            if thinned := _thinned(whole, widened, problem, budget, rng):
                channels.append(thinned)
                continue
        # Each model must see the earlier columns as they will be.
        for _ in range(0 if budget == 0 else 2 if problem.even else 1):
            if np.abs(width - arrays["width"]).max() > _SAME:
                with muted("Fitting transport"):
                    arrays = fitter.fit(width)
                width = within(arrays, problem, budget, rng)
        channels.append(Channel("transport", arrays | {"width": width}))
        report("Fitting transport", 0.6 + 0.4 * len(channels) / len(budgets))
    return channels


def _thinned(
    whole: dict[str, Array],
    widened: Channel,
    problem: HideProblem,
    budget: float,
    rng: np.random.Generator,
) -> Channel | None:
    """The whole transport for as many rows as the budget allows, if that clearly leaks less.

    It does where each of several columns marks a group outright: a row that is moved in all but
    one of them is as exposed as before, and what it cost is wasted.
    """
    roles, sample = problem.roles, resample(problem.rows, _SAMPLE, rng)
    full = float(_costs(whole, problem, sample, int(rng.integers(2**63))).mean())
    if budget < _NEARLY * full:
        return None
    thinned = Channel("transport", whole, min(1.0, _AIM * budget / full))

    few = subsampled(problem, rng, thorough=False)

    def bits(channel: Channel) -> float:
        released = release(with_barred_pairs(channel, few), roles, few.rows, rng)
        return quick_bits(few, released, rng, roles.visible)

    return thinned if bits(thinned) < _CLEARLY * bits(widened) else None


def _costs(arrays: dict[str, Array], problem: HideProblem, rows: Rows, seed: int) -> Array:
    """Each row's distortion in one draw."""
    roles, rng = problem.roles, np.random.default_rng(seed)
    channel = with_barred_pairs(Channel("transport", arrays), problem)
    drawn, finish = changes(channel, roles, rows, rng), RowRepair(channel, roles, rng)
    if problem.keep_shares and not problem.even:  # An even sample is not of the pooled table.
        drawn |= shares.restore(shares.fit(roles, rows, drawn, finish, rng), roles, drawn, rng)
    return roles.distortion(rows, finish(rows | drawn))


def _within(
    arrays: dict[str, Array], problem: HideProblem, budget: float, rng: np.random.Generator
) -> Array:
    """The least width that the budget allows."""
    sample, seed = resample(problem.rows, _SAMPLE, rng), int(rng.integers(2**63))

    def excess(width: float) -> float:
        trial = arrays | {"width": np.array([width])}
        return float(_costs(trial, problem, sample, seed).mean() - _AIM * budget)

    return np.array([least_within(excess, _WIDEST, 3e-3) if budget else _WIDEST])


def _evenly_within(
    arrays: dict[str, Array], problem: HideProblem, budget: float, rng: np.random.Generator
) -> Array:
    """A width for each group. One that needs less change than the rest is stirred to make it up."""
    places, count = problem.roles.group_places(problem.rows), np.prod(problem.roles.group_counts)
    sizes = np.bincount(places, minlength=count)
    present = np.flatnonzero(sizes)
    each = max(_SAMPLE // len(present), 400)
    members = (np.resize(rng.permutation(np.flatnonzero(places == g)), each) for g in present)
    sample, seed = take(problem.rows, np.concatenate(list(members))), int(rng.integers(2**63))

    def widths(at: Array) -> Array:
        result = np.zeros(count)
        result[present] = np.sinh(at)
        return result

    def spent(at: Array) -> Array:
        return (
            _costs(arrays | {"width": widths(at)}, problem, sample, seed).reshape(-1, each).mean(1)
        )

    needed = spent(np.zeros(len(present)))
    goals = even_goals(needed, sizes[present] / sizes.sum(), _AIM * budget)
    low = np.where(goals > needed, -np.arcsinh(_MOST_STIR), 0)
    high = np.where(goals < needed, np.arcsinh(_WIDEST), 0)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        over = spent(middle) > goals
        low, high = np.where(over, middle, low), np.where(over, high, middle)
    return widths((low + high) / 2)


def even_goals(needed: Array, sizes: Array, budget: float) -> Array:
    """Each group's distortion: what it `needed`, as far as evenness and the budget allow.

    All have the most that any needs, if the budget covers that. `sizes` sum to 1.
    """

    def goals(least: float) -> Array:
        return needed.clip(least, EVEN_RATIO * least)

    if needed.max() <= budget:
        return goals(needed.max())
    return goals(brentq(lambda least: sizes @ goals(least) - budget, 0, needed.max()))
