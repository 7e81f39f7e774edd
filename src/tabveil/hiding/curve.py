"""Leakage at each of several budgets, beside the optimum where that is known."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from tabveil.hiding import discrete, methods
from tabveil.hiding.assess import Attacks, changes_of, unlimited
from tabveil.hiding.attack import subsampled
from tabveil.hiding.exact import solve as exact
from tabveil.hiding.findings import Group
from tabveil.hiding.problem import HideProblem, UnsuitedMethod, tracked
from tabveil.hiding.release import release

POINTS = 6  # Of a curve. A judgement, for time: each is a fit.


@dataclass(frozen=True)
class CurvePoint:
    """One sensitive column at one budget. Bits and AUCs are fresh attackers', on held-out rows."""

    sensitive: str
    budget: float
    distortion: float
    method: str
    leakage_bits: float
    auc: float
    auc_margin: float
    before_bits: float
    before_auc: float
    floor_bits: float
    floor_auc: float
    optimum_bits: float | None
    """The least leakage within the budget, for the table's own distribution, if it is known."""
    largest_shift: float
    """How far the share that moves most does, in any column."""
    shifted_column: str
    groups: tuple[Group, ...]


def trace(
    problem: HideProblem, method: str, given: Sequence[float], rng: np.random.Generator
) -> tuple[CurvePoint, ...]:
    """One budget is the last of `POINTS` steps from 0. With none, the last hides all it can."""
    roles, budgets, points = problem.roles, sorted(set(given)), []
    few = subsampled(problem, rng, thorough=True)
    with Attacks(few, rng) as attacks:
        budgets = budgets if len(budgets) > 1 else _spaced(problem, budgets, rng)
        choices, started = methods.fit(problem, method, budgets, rng), []
        for choice in tracked("Drawing a release", choices):
            released = release(choice.channel, roles, few.rows, rng)
            started.append((changes_of(few, released), attacks.on(released, knowing=False)))
        optima = _optima(problem, budgets) or [None] * len(budgets)
        for budget, choice, optimum, (changes, exposures) in zip(
            budgets, choices, optima, started, strict=True
        ):
            shifts = (("", 0.0), *((x.column, abs(x.shift or 0)) for x in changes))
            name, most = max(shifts, key=lambda pair: pair[1])
            for found in exposures:
                after, before, floor = found.after, found.before, found.floor
                where = found.column, budget, choice.distortion, choice.method
                figures = after.bits, after.auc, after.margin, before.bits, before.auc
                least, change = (floor.bits, floor.auc, optimum), (most, name, found.groups)
                points.append(CurvePoint(*where, *figures, *least, *change))
    return tuple(points)


def _spaced(problem: HideProblem, given: Sequence[float], rng: np.random.Generator) -> list[float]:
    top = given[0] if given else unlimited(problem, rng)[1]
    budgets = sorted({float(f"{b:.6g}") for b in np.linspace(0, top, POINTS)})
    declared = problem.roles.rules or problem.roles.in_force(())  # Mending may cost something.
    return budgets[1:] if declared and len(budgets) > 1 else budgets


def _optima(problem: HideProblem, budgets: Sequence[float]) -> Sequence[float | None]:
    """In bits, for the distribution of all the rows. It is known for one secret, if the alphabets
    are small beside the rows or every column looks Gaussian. Otherwise there are none."""
    roles, measure = problem.roles, problem.measure
    if len(roles.secrets) > 1 or roles.rules or roles.logic:
        return ()
    with contextlib.suppress(UnsuitedMethod):
        if discrete.is_small(roles) and not any(f.pooled for f in roles.fields):
            from tabveil.hiding.exact.program import optimal_tables  # It loads CVXPY.

            whole = discrete.tabulate(problem, problem.rows)
            if 20 * np.count_nonzero(whole.joint) > len(problem.held_out):
                return ()
            tables = optimal_tables(whole, measure, budgets)
            return [whole.leakage(table, measure) / math.log(2) for table in tables]
        if exact.is_gaussian(roles, measure) and _looks_gaussian(problem):
            optima = exact.gaussian_optima(problem, budgets)
            return [bits if math.isfinite(bits) else None for bits in optima]
    return ()


def _looks_gaussian(problem: HideProblem) -> bool:
    """Each column does, and so does each sum and difference of two."""
    columns = [f.standard[problem.rows[f.name][:20_000]] for f in problem.roles.fields]
    pairs = [(a, b) for i, a in enumerate(columns) for b in columns[:i]]
    normal = ndtri((np.arange(len(columns[0])) + 0.5) / len(columns[0]))
    mixes = [*columns, *(a + b for a, b in pairs), *(a - b for a, b in pairs)]
    return all(np.ptp(x) > 0 and np.corrcoef(np.sort(x), normal)[0, 1] > 0.997 for x in mixes)
