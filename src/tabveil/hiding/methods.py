"""The three solvers by name, and the choice among them."""

import contextlib
import importlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tabveil.hiding import discrete, folds
from tabveil.hiding.attack import AttackerView, attack
from tabveil.hiding.field import Field, Rows
from tabveil.hiding.problem import Channel, HideProblem, UnsuitedMethod
from tabveil.hiding.release import calibrate, release
from tabveil.runtime.progress import Progress

SOLVERS = ("exact", "transport", "adversarial")
"""Each is a package with a `solve` module. `auto` tries them in this order, the quickest first."""
_ENOUGH, _TIE = 0.05, 0.02  # Judgements.
"""Shares of the leakage above the floor: little enough to stop at, and too little to pay for."""


@dataclass(frozen=True, eq=False)
class FittedChannel:
    method: str
    channel: Channel
    distortion: float
    tried: dict[str, float] = field(default_factory=dict)


def fit(
    problem: HideProblem,
    method: str,
    budgets: Sequence[float],
    rng: np.random.Generator,
    progress: Progress,
) -> list[FittedChannel]:
    """A channel for each budget, which it is known to meet."""
    if method == "auto":
        return _best(problem, budgets, rng, progress)
    if not problem.roles.free:
        return [FittedChannel("none", *calibrate(Channel(), problem, b, rng)) for b in budgets]
    solve = importlib.import_module(f"tabveil.hiding.{method}.solve").solve
    if problem.roles.full or method == "transport":
        channels = solve(problem, budgets, rng, progress)
    else:
        slow = method == "adversarial" and not discrete.is_small(problem.roles)
        each = folds.without_each(problem, 2 if slow else folds.MOST)
        found = [
            solve(
                part, budgets, rng, lambda what, done, i=i: progress(what, (i + done) / len(each))
            )
            for i, part in enumerate(each)
        ]
        channels = [folds.joined(parts) for parts in zip(*found, strict=True)]
        if problem.retain_bits is not None:
            from tabveil.hiding.adversarial.solve import retaining

            channels = [retaining(c, problem, problem.retain_bits) for c in channels]
    calibrated = (calibrate(c, problem, b, rng) for c, b in zip(channels, budgets, strict=True))
    return [FittedChannel(method, *pair) for pair in calibrated]


def _best(
    problem: HideProblem, budgets: Sequence[float], rng: np.random.Generator, progress: Progress
) -> list[FittedChannel]:
    """The least held-out leakage wins, and among equals the least distortion, even none."""
    roles = problem.roles

    def leakage(fields: Sequence[Field], rows: Rows) -> float:
        view = AttackerView(fields, rows)
        return sum(attack(problem, s, view, rng, thorough=False).score.bits for s in roles.secrets)

    def leakage_of(choice: FittedChannel) -> float:
        return leakage(roles.visible, release(choice.channel, roles, problem.rows, rng))

    nothing = FittedChannel("none", *calibrate(Channel(), problem, min(budgets), rng))
    before, floor = leakage_of(nothing), leakage(roles.kept, problem.rows)
    tie = max(_TIE * (before - floor), 1 / problem.held_out.sum())
    found = [[(before, nothing)] for _ in budgets]
    for method in SOLVERS:
        enough = floor + max(tie, _ENOUGH * (before - floor))
        open_ = [i for i, b in enumerate(budgets) if b > 0 and min(x for x, _ in found[i]) > enough]
        with contextlib.suppress(UnsuitedMethod):
            if open_:
                choices = fit(problem, method, [budgets[i] for i in open_], rng, progress)
                for i, choice in zip(open_, choices, strict=True):
                    found[i].append((leakage_of(choice), choice))
    return [gentlest(candidates, tie) for candidates in found]


def gentlest(candidates: list[tuple[float, FittedChannel]], tie: float) -> FittedChannel:
    least = min(bits for bits, _ in candidates)
    best = min((c for bits, c in candidates if bits <= least + tie), key=lambda c: c.distortion)
    return replace(best, tried={choice.method: bits for bits, choice in candidates})
