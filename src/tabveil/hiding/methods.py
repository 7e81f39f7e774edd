"""The three solvers by name, and the choice among them."""

import contextlib
import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from tabveil.hiding import discrete, folds
from tabveil.hiding.attack import quick_bits, subsampled
from tabveil.hiding.drawbacks import DrawbackMeter
from tabveil.hiding.findings import Drawbacks
from tabveil.hiding.problem import Channel, HideProblem, UnsuitedMethod, tracked
from tabveil.hiding.release import calibrate, release
from tabveil.leakage.terms import Measure
from tabveil.runtime.events import as_part

SOLVERS = ("exact", "transport", "adversarial")
"""Each is a package with a `solve` module. `auto` tries them in this order, the quickest first."""
_ENOUGH, _ENOUGH_FOR_NO_NETWORK, _TIE = 0.05, 0.15, 0.02  # Judgements.
"""Shares of the leakage above the floor: with less left, no further method is tried; the same for
a network; and candidates that are closer than this are tied."""
_SPENT = 0.9  # Of a budget, for that to be what limits a method. A judgement.
_ODD_ROWS, _PREDICTION = 2.0, 0.5
"""Judgements: the shares of that leakage which weigh as much as a share of each drawback."""


@dataclass(frozen=True, eq=False)
class FittedChannel:
    method: str
    channel: Channel
    distortion: float
    tried: dict[str, float] = field(default_factory=dict)
    drawbacks: dict[str, Drawbacks] = field(default_factory=dict)

    def spends(self, budget: float) -> bool:
        """Whether the budget is what limits it."""
        return self.distortion >= _SPENT * budget or self.channel.strength < 1


def fit(
    problem: HideProblem,
    method: str,
    budgets: Sequence[float],
    rng: np.random.Generator,
) -> list[FittedChannel]:
    """A channel for each budget, which it is known to meet."""
    if method == "auto":
        return _best(problem, budgets, rng)
    if not problem.roles.free:
        return [FittedChannel("none", *calibrate(Channel(), problem, b, rng)) for b in budgets]
    solve = importlib.import_module(f"tabveil.hiding.{method}.solve").solve
    if problem.roles.full or method == "transport":
        channels = solve(problem, budgets, rng)
    else:
        slow = method == "adversarial" and not discrete.is_small(problem.roles)
        each = folds.without_each(problem, 2 if slow else folds.MOST)
        found = []
        for i, part in enumerate(each):
            with as_part(i / len(each), (i + 1) / len(each)):
                found.append(solve(part, budgets, rng))
        channels = [folds.joined(parts) for parts in zip(*found, strict=True)]
        if problem.retain_bits is not None:
            from tabveil.hiding.adversarial.solve import retaining

            channels = [retaining(c, problem, problem.retain_bits) for c in channels]
    pairs = zip(tracked("Checking the budget", channels), budgets, strict=True)
    return [FittedChannel(method, *calibrate(c, problem, b, rng)) for c, b in pairs]


class _Candidate(NamedTuple):
    choice: FittedChannel
    bits: float
    """Its leakage to a quick attacker, on held-out rows."""


def _best(
    problem: HideProblem, budgets: Sequence[float], rng: np.random.Generator
) -> list[FittedChannel]:
    roles, few = problem.roles, subsampled(problem, rng, thorough=False)

    def scored(choice: FittedChannel) -> _Candidate:
        released = release(choice.channel, roles, few.rows, rng)
        return _Candidate(choice, quick_bits(few, released, rng, roles.visible))

    nothing = scored(FittedChannel("none", *calibrate(Channel(), problem, min(budgets), rng)))
    floor = quick_bits(few, few.rows, rng, roles.kept)
    whole = nothing.bits - floor
    tie = max(_TIE * whole, 1 / few.held_out.sum())

    def is_worth_trying(method: str, budget: float, found: list[_Candidate]) -> bool:
        enough = _ENOUGH
        if method == "adversarial" and not roles.full and problem.measure == Measure():
            # The other two then minimise the same leakage, so a network gains only where they
            # leave both leakage and budget.
            if any(c.choice.spends(budget) for c in found):
                return False
            enough = _ENOUGH_FOR_NO_NETWORK
        # A linear map takes the columns for Gaussian, so it is always given a rival.
        least = min(
            c.bits for c in found if c.choice.channel.kind != "linear" or method != "transport"
        )
        return budget > 0 and least > floor + max(tie, enough * whole)

    found = [[nothing] for _ in budgets]
    for method in SOLVERS:
        open_ = [i for i, b in enumerate(budgets) if is_worth_trying(method, b, found[i])]
        with contextlib.suppress(UnsuitedMethod):
            if open_:
                choices = fit(problem, method, [budgets[i] for i in open_], rng)
                for i, choice in zip(tracked("Testing the fit", open_), choices, strict=True):
                    found[i].append(scored(choice))
    meter = cache(lambda: DrawbackMeter(few, rng))

    def winner(candidates: list[_Candidate]) -> FittedChannel:
        hiding = [c for c in candidates if c.bits < nothing.bits - tie] or candidates[:1]
        costs = {}
        if len(hiding) > 1:
            costs = {
                c.choice.method: meter()(release(c.choice.channel, roles, few.rows, rng))
                for c in hiding
            }
        charges = {method: whole * _charge(each) for method, each in costs.items()}
        best = least_distorted(
            [(c.bits + charges.get(c.choice.method, 0), c.choice) for c in hiding], tie
        )
        return replace(best, tried={c.choice.method: c.bits for c in candidates}, drawbacks=costs)

    return list(map(winner, found))


def _charge(costs: Drawbacks) -> float:
    """As a share of the leakage above the floor."""
    return _ODD_ROWS * costs.odd_rows + _PREDICTION * costs.prediction_lost


def least_distorted(candidates: list[tuple[float, FittedChannel]], tie: float) -> FittedChannel:
    """The least distortion, among those within `tie` of the fewest bits."""
    least = min(bits for bits, _ in candidates)
    return min((c for bits, c in candidates if bits <= least + tie), key=lambda c: c.distortion)
