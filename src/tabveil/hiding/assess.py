"""Measure what a channel changes and what fresh attackers learn, and warn of what is left."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Future

import numpy as np

from tabveil.hiding import methods
from tabveil.hiding.attack import AttackPool, AttackResult, subsampled
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.findings import ColumnChange, Exposure, Group, HideReport, Shortfall
from tabveil.hiding.problem import Channel, HideProblem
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


def measured(
    problem: HideProblem, method: str, budget: float | None, rng: np.random.Generator
) -> tuple[Channel, HideReport]:
    """The figures come from a new draw and new attackers, not from those that made the choice."""
    with Attacks(problem, rng) as attacks:
        (chosen,) = methods.fit(problem, method, [math.inf if budget is None else budget], rng)
        released = release(
            chosen.channel, problem.roles, problem.rows, rng, stage="Drawing a release"
        )
        exposures = tuple(attacks.on(released, knowing=True))
    exposed, shortfalls = list(filter(_is_exposed, exposures)), {}
    # A transport that leaves some of its budget would do the same with no limit.
    if exposed and budget is not None and (chosen.method != "transport" or chosen.spends(budget)):
        shortfalls = _shortfalls(problem, exposed, budget, rng)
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
        exposures,
        changes_of(problem, released),
        chosen.tried,
        tuple(dict.fromkeys(map(str, problem.roles.logic))),
        chosen.drawbacks,
        tuple(shortfalls.values()),
    )
    _warn_of_shift(found, problem)
    return chosen.channel, found


class Attacks(AttackPool):
    """Those on the true rows and on the kept columns need no release, and so run beside the fit."""

    def __init__(self, problem: HideProblem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self._baselines = [
            (self.attack(x, problem.rows), self.attack(x, problem.rows, fields=problem.roles.kept))
            for x in problem.roles.secrets
        ]

    def on(self, released: Rows, knowing: bool) -> Iterator[Exposure]:
        """They start at once. With `knowing`, one more sees each true row and its change."""
        roles, rows = self.problem.roles, self.problem.rows
        moves = [_moves(f, rows[f.name], released[f.name]) for f in roles.useful]
        changed, costs = np.count_nonzero(moves, axis=0), roles.distortion(rows, released)
        extra, started = [*moves, changed, costs], []
        for secret, baselines in zip(roles.secrets, self._baselines, strict=True):
            after = self.attack(secret, released)
            informed = self.attack(secret, rows, thorough=False, extra=extra) if knowing else after
            started.append((secret, (*baselines, after, informed)))
        return (self._exposure(secret, own, changed, costs) for secret, own in started)

    def _exposure(
        self,
        secret: RealColumn,
        started: Sequence[Future[AttackResult]],
        changed: Array,
        costs: Array,
    ) -> Exposure:
        results, held_out, groups = list(map(self.result, started)), self.problem.held_out, []
        codes, sizes = (
            secret.groups[self.problem.rows[secret.name]],
            np.bincount(secret.groups, secret.counts),
        )
        for code in np.unique(codes):
            members = codes == code
            fewest = min(held_out[side].sum() for side in (members, ~members))
            figures = float(costs[members].mean()), float((changed[members] > 0).mean())
            auc = float(results[2].by_group[code]) if fewest >= _FEWEST_SCORED else None
            groups.append(Group(_label(secret, code), int(sizes[code]), *figures, auc))
        before, floor, after, knowing = (result.score for result in results)
        before, after = before.at_least(floor), after.at_least(floor)
        knowing = knowing.at_least(before).at_least(after)
        return Exposure(secret.name, before, after, floor, knowing, tuple(groups))


def _is_exposed(found: Exposure) -> bool:
    left, whole = (score.auc - found.floor.auc for score in (found.after, found.before))
    return left > max(_LEFT * whole, 2 * found.after.margin, 0.02)


def _shortfalls(
    problem: HideProblem, exposed: Sequence[Exposure], budget: float, rng: np.random.Generator
) -> dict[str, Shortfall]:
    """For each secret that stays exposed, what a transport with no limit spends and leaves."""
    with as_part(0, 0.7):
        whole, needed = unlimited(problem, rng)
    few, secrets = (
        subsampled(problem, rng, thorough=True),
        {f.name: f for f in problem.roles.secrets},
    )
    released, result = release(whole.channel, problem.roles, few.rows, rng), {}
    with as_part(0.7, 1), retold(lambda x: Stage(_SIZING, x.share)), AttackPool(few, rng) as pool:
        for found, started in [(x, pool.attack(secrets[x.column], released)) for x in exposed]:
            score = pool.result(started).score.at_least(found.floor)
            if whole.distortion > budget and score.auc < found.after.auc - score.margin:
                result[found.column] = Shortfall(found.column, needed, score.auc)
    return result


def unlimited(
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


def changes_of(problem: HideProblem, released: Rows) -> tuple[ColumnChange, ...]:
    def change(field: RealColumn) -> ColumnChange:
        old, new = problem.rows[field.name], released[field.name]
        figures = float((old != new).mean()), float(field.cost_in(problem.rows, released).mean())
        return ColumnChange(field.name, field.numeric, *figures, *largest_shift(field, old, new))

    return tuple(map(change, problem.roles.useful))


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
    name, after, floor, full = repr(found.column), found.after, found.floor, problem.roles.full
    costs = [g.distortion for g in found.groups if g.rows >= _FEWEST_COMPARED] or [0.0]
    if problem.even and max(costs) > 2 * min(costs):
        cause = (
            " A change that does not see the secret can follow only the group that a row looks "
            "like. --observe full can follow its true group, but a change then tells the secret."
        )
        warn(
            f"The groups of {name} could not be changed evenly: their distortions run from "
            f"{min(costs):.3f} to {max(costs):.3f}.{'' if full else cause}",
            "leak",
        )
    if after.margin > 0.1:
        warn(
            f"Too few rows are held out to measure what the release tells about {name}: its AUC is "
            f"known only to within {after.margin:.2f}.",
            "leak",
        )
    if floor.auc > 0.8:
        warn(f"The kept columns alone give {name} away (AUC {floor.auc:.2f}). Keep fewer.", "leak")
    if exposed := [repr(g.label) for g in found.groups if (g.auc or 0) > max(0.8, after.auc + 0.1)]:
        warn(
            f"In {name}, attackers still pick out {', '.join(exposed)} far better than the other "
            "groups.",
            "leak",
        )
    if found.knowing_row.auc - found.before.auc > max(0.02, after.margin):
        remedy = " Leave out --observe full to prevent that."
        remedy += "" if problem.even else " With it, --even makes a change say less."
        warn(
            f"Someone who knows a person's true row learns {name} from how it was changed: AUC "
            f"{found.knowing_row.auc:.2f}, against {found.before.auc:.2f} without the release."
            f"{remedy if full else ''}",
            "leak",
        )
