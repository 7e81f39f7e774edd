"""Measure what a channel changes and what fresh attackers learn: at one budget, or over several."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from tabveil.hiding import discrete, methods
from tabveil.hiding.attack import AttackPool, within_reach
from tabveil.hiding.exact import solve as exact
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.findings import ColumnChange, Exposure, Group, HideReport, Score, Shortfall
from tabveil.hiding.problem import Channel, HideProblem, UnsuitedMethod, tracked
from tabveil.hiding.release import release
from tabveil.hiding.shares import largest_shift
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import Stage, as_part, retold, warn

_FEWEST_SCORED = 10  # Held-out rows in and out of a group, for its AUC to be shown. A judgement.
_FEWEST_COMPARED = 500  # Rows of a group, for its distortion to be known well. A judgement.
LARGE_SHIFT = 0.02  # Of a share. A judgement.
_LEFT = 0.25  # Of the way from the floor to the true rows' AUC: more is not hidden. A judgement.
_ROOM = 1.05  # A budget over the distortion that it must allow, for a solver's margin. A judgement.
_SIZING = "Sizing the budget"
POINTS = 6  # Of a curve. A judgement, for time: each is a fit.


def measured(
    problem: HideProblem, method: str, budget: float | None, rng: np.random.Generator
) -> tuple[Channel, HideReport]:
    """The figures come from a new draw and new attackers, not from those that made the choice."""
    roles, rows = problem.roles, problem.rows
    with AttackPool(problem, rng) as pool:
        baselines = [_Baseline(pool, problem, secret) for secret in roles.secrets]
        (chosen,) = methods.fit(problem, method, [math.inf if budget is None else budget], rng)
        released = release(chosen.channel, roles, rows, rng, stage="Drawing a release")
        exposures = _exposures(pool, problem, baselines, released)
    shortfalls = _shortfalls(problem, exposures, budget, rng)
    for exposure in exposures:
        _warn_of_leak(exposure, budget, shortfalls.get(exposure.column))
        _warn_of(exposure, problem)
    found = HideReport(
        chosen.method,
        str(problem.measure),
        budget,
        chosen.distortion,
        len(problem.held_out),
        int(problem.held_out.sum()),
        tuple(exposures),
        tuple(_change(f, rows, released) for f in roles.useful),
        chosen.tried,
        tuple(dict.fromkeys(map(str, roles.logic))),
        chosen.drawbacks,
        tuple(shortfalls.values()),
    )
    _warn_of_shift(found, problem)
    return chosen.channel, found


class _Baseline:
    """The attacks on a secret that need no release, and so run beside the fit."""

    def __init__(self, pool: AttackPool, problem: HideProblem, secret: RealColumn) -> None:
        self._pool, self._before = pool, pool.attack(secret, problem.rows)
        self._floor = pool.attack(secret, problem.rows, fields=problem.roles.kept)

    def scores(self) -> tuple[Score, Score]:
        """Before hiding, and from the kept columns alone."""
        before, floor = (self._pool.result(x).score for x in (self._before, self._floor))
        return before.at_least(floor), floor


def _exposures(
    pool: AttackPool, problem: HideProblem, baselines: Sequence[_Baseline], released: Rows
) -> list[Exposure]:
    roles, rows, result = problem.roles, problem.rows, []
    attacks = [pool.attack(secret, released) for secret in roles.secrets]
    moves = [_moves(f, rows[f.name], released[f.name]) for f in roles.useful]
    changed, costs = np.count_nonzero(moves, axis=0), roles.distortion(rows, released)
    extra = [*moves, changed, costs]
    informed = [pool.attack(secret, rows, thorough=False, extra=extra) for secret in roles.secrets]
    for secret, baseline, *started in zip(roles.secrets, baselines, attacks, informed, strict=True):
        (before, floor), (after, knowing) = baseline.scores(), map(pool.result, started)
        score, groups = after.score.at_least(floor), []
        for code, auc in enumerate(after.by_group):
            members = secret.groups[rows[secret.name]] == code
            fewest = min(problem.held_out[side].sum() for side in (members, ~members))
            figures = float(costs[members].mean()), float((changed[members] > 0).mean())
            shown = float(auc) if fewest >= _FEWEST_SCORED else None
            groups.append(Group(_label(secret, code), int(members.sum()), *figures, shown))
        most = knowing.score.at_least(before).at_least(score)
        result.append(Exposure(secret.name, before, score, floor, most, tuple(groups)))
    return result


def _is_exposed(found: Exposure) -> bool:
    left, whole = (score.auc - found.floor.auc for score in (found.after, found.before))
    return left > max(_LEFT * whole, 2 * found.after.margin, 0.02)


def _shortfalls(
    problem: HideProblem,
    exposures: Sequence[Exposure],
    budget: float | None,
    rng: np.random.Generator,
) -> dict[str, Shortfall]:
    """For each secret that stays exposed, what a transport with no limit spends and leaves."""
    roles, result = problem.roles, {}
    exposed = [pair for pair in zip(roles.secrets, exposures, strict=True) if _is_exposed(pair[1])]
    if budget is None or not exposed:
        return {}
    with as_part(0, 0.7):
        whole, needed = _unlimited(problem, rng)
    few = within_reach(problem, rng, thorough=True)
    released = release(whole.channel, roles, few.rows, rng)
    with as_part(0.7, 1), retold(lambda x: Stage(_SIZING, x.share)), AttackPool(few, rng) as pool:
        attacks = [pool.attack(secret, released) for secret, _ in exposed]
        scores = [pool.result(started).score for started in attacks]
    for (secret, found), own in zip(exposed, scores, strict=True):
        score = own.at_least(found.floor)
        if whole.distortion > budget and score.auc < found.after.auc - score.margin:
            result[secret.name] = Shortfall(secret.name, needed, score.auc)
    return result


def _unlimited(
    problem: HideProblem, rng: np.random.Generator
) -> tuple[methods.FittedChannel, float]:
    """A transport that hides all it can, and a budget of two digits that has room for it."""
    with retold(lambda x: Stage(_SIZING, x.share) if x.name == "Fitting transport" else None):
        (whole,) = methods.fit(problem, "transport", [math.inf], rng)
    top = max(whole.distortion * _ROOM, 0.01)
    digits = 1 - math.floor(math.log10(top))
    return whole, math.ceil(top * 10**digits) / 10**digits


def _moves(field: RealColumn, before: Array, after: Array) -> Array:
    """0 for no change. Otherwise the shift of a number, or 1 more than the new level."""
    shift = field.standard[after] - field.standard[before]
    moves = np.where(np.isnan(shift), (before != after) * (1 + field.levels[after]), shift)
    return moves.astype(np.float32)


def _label(secret: RealColumn, code: int) -> str:
    cells = np.flatnonzero(secret.groups == code)
    first, last = secret.texts[cells[0]], secret.texts[cells[-1]]
    if len(cells) == 1:
        return first or "(empty)"
    return f"{first} to {last}" if cells[0] < len(secret.values) else f"({len(cells)} rarer values)"


def _change(field: RealColumn, before: Rows, after: Rows) -> ColumnChange:
    old, new = before[field.name], after[field.name]
    changed, cost = float((old != new).mean()), float(field.cost_in(before, after).mean())
    return ColumnChange(field.name, field.numeric, changed, cost, *largest_shift(field, old, new))


def _warn_of_shift(report: HideReport, problem: HideProblem) -> None:
    most = report.most_shifted
    if abs(most.shift or 0) > LARGE_SHIFT:
        remedy = "Leave out --no-keep-shares to keep every column's shares."
        if problem.keep_shares:
            remedy = (
                "Shares are kept only on average, and not in a column that is worked out from "
                "others. Put that column in --keep if its shares must be exact."
            )
        warn(f"A frequency table of the release is wrong: {most.describe_shift()}. {remedy}")


def _warn_of_leak(found: Exposure, budget: float | None, short: Shortfall | None) -> None:
    if not _is_exposed(found):
        return
    leak = (
        f"The release still gives much of {found.column!r} away (AUC {found.after.auc:.2f}, "
        f"against a floor of {found.floor.auc:.2f})."
    )
    if short:
        warn(
            f"A distortion of about {short.needed:g} would hide {found.column!r} (AUC "
            f"{short.auc:.2f}), and {budget:g} cannot. {leak} Raise --distortion, or --drop the "
            "columns that tell most.",
            "leak",
        )
    elif budget is None:
        warn(f"{leak} Lower retain_bits.", "leak")
    else:
        warn(
            f"{leak} No larger distortion was found to help. Leave out the columns that tell most "
            "with --drop, or try another --method.",
            "leak",
        )


def _warn_of(found: Exposure, problem: HideProblem) -> None:
    """Warn of what a steward who reads only the headline would miss."""
    name, after, floor = repr(found.column), found.after, found.floor
    exposed = [g.label for g in found.groups if (g.auc or 0) > max(0.8, after.auc + 0.1)]
    costs = [g.distortion for g in found.groups if g.rows >= _FEWEST_COMPARED] or [0.0]
    remedy = uneven = ""
    if problem.roles.full:
        remedy = "Leave out --observe full to prevent that."
        remedy += "" if problem.even else " With it, --even makes a change say less."
    else:
        uneven = (
            " A change that does not see the secret can follow only the group that a row looks "
            "like. --observe full can follow its true group, but a change then tells the secret."
        )
    problems = {
        f"The groups of {name} could not be changed evenly: their distortions run from "
        f"{min(costs):.3f} to {max(costs):.3f}.{uneven}": problem.even
        and max(costs) > 2 * min(costs),
        f"Too few rows are held out to measure what the release tells about {name}: its AUC is "
        f"known only to within {after.margin:.2f}.": after.margin > 0.1,
        f"The kept columns alone give {name} away (AUC {floor.auc:.2f}). Keep fewer.": floor.auc
        > 0.8,
        f"In {name}, attackers still pick out {', '.join(map(repr, exposed))} far better than the "
        "other groups.": bool(exposed),
        f"Someone who knows a person's true row learns {name} from how it was changed: AUC "
        f"{found.knowing_row.auc:.2f}, against {found.before.auc:.2f} without the release. "
        f"{remedy}".strip(): (found.knowing_row.auc - found.before.auc > max(0.02, after.margin)),
    }
    for message in (message for message, holds in problems.items() if holds):
        warn(message, "leak")


class GroupDistortion(NamedTuple):
    label: str
    rows: int
    distortion: float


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
    largest_shift: float = 0.0
    """How far the share that moves most does, in any column."""
    shifted_column: str = ""
    groups: tuple[GroupDistortion, ...] = ()


def trace(
    problem: HideProblem, method: str, given: Sequence[float], rng: np.random.Generator
) -> tuple[CurvePoint, ...]:
    """One budget is the last of `POINTS` steps from 0. With none, the last hides all it can."""
    roles, budgets, points = problem.roles, sorted(set(given)), []
    few = within_reach(problem, rng, thorough=True)
    with AttackPool(few, rng) as pool:
        baselines = [_Baseline(pool, few, secret) for secret in roles.secrets]
        budgets = budgets if len(budgets) > 1 else _spaced(problem, budgets, rng)
        choices, started = methods.fit(problem, method, budgets, rng), []
        for choice in tracked("Drawing a release", choices):
            released = release(choice.channel, roles, few.rows, rng)
            started.append((released, [pool.attack(x, released) for x in roles.secrets]))
        optima = _optima(problem, budgets) or [None] * len(budgets)
        for budget, choice, optimum, (released, attacks) in zip(
            budgets, choices, optima, started, strict=True
        ):
            costs = roles.distortion(few.rows, released)
            shifts = {f.name: abs(_change(f, few.rows, released).shift or 0) for f in roles.useful}
            name, most = max([("", 0.0), *shifts.items()], key=lambda pair: pair[1])
            for secret, baseline, after in zip(roles.secrets, baselines, attacks, strict=True):
                before, floor = baseline.scores()
                score = pool.result(after).score.at_least(floor)
                where = secret.name, budget, choice.distortion, choice.method
                figures = score.bits, score.auc, score.margin, before.bits, before.auc
                groups = _distortions(secret, few.rows, costs)
                point = CurvePoint(*where, *figures, floor.bits, floor.auc, optimum)
                points.append(
                    replace(point, largest_shift=most, shifted_column=name, groups=groups)
                )
    return tuple(points)


def _spaced(problem: HideProblem, given: Sequence[float], rng: np.random.Generator) -> list[float]:
    top = given[0] if given else _unlimited(problem, rng)[1]
    budgets = sorted({float(f"{b:.6g}") for b in np.linspace(0, top, POINTS)})
    declared = problem.roles.rules or problem.roles.in_force(())  # Mending may cost something.
    return budgets[1:] if declared and len(budgets) > 1 else budgets


def _distortions(secret: RealColumn, rows: Rows, costs: Array) -> tuple[GroupDistortion, ...]:
    """Those of the groups that `rows` hold, with their rows in the whole table."""
    codes, sizes = secret.groups[rows[secret.name]], np.bincount(secret.groups, secret.counts)
    return tuple(
        GroupDistortion(_label(secret, i), int(sizes[i]), float(costs[codes == i].mean()))
        for i in np.unique(codes)
    )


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
