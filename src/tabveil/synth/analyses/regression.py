"""One regression's estimates: those that can be had with an interval, and why the others cannot."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from tabveil.columns.encode.fields import Field, Variables
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses import fitting
from tabveil.synth.analyses.design import terms_of
from tabveil.synth.analyses.newton import (
    Allowance,
    Collinear,
    Diverged,
    Newton,
    Separated,
    Solution,
)
from tabveil.synth.analyses.ordinary import obstacle_to
from tabveil.synth.analyses.pool import FLAT, Pool
from tabveil.synth.analyses.results import Design, Estimate

_HIDDEN = 3.0
"""Deviations of a count's noise: so many rows can be missing from a synthetic tail."""
_PERIODS, _MOST_PERIODS, _EVENTS_FOR_A_PERIOD = 8, 30, 60
"""More than the usual periods need so many events each for a deviation of noise, and at least 5."""
_POOL_WORK, _LEAST_POOL = 5e6, 3000
"""The most products in a pass over the pool."""
_INVOLVED = 0.15
"""Of the largest standardised weight in a linear relation between terms."""
_TOO_FEW = 0.9
"""The most relative 95% margin of a term's information. At 1 Fieller's interval has no ends."""
_CURVED = 0.22
"""`Pool.left` when a group's events are within two standard errors of none."""
_INFINITE = 15.0
_FALLING = 0.4
"""A rise in a coefficient's log variance over the last step, below which the fit is near to
linear."""
_NO_ROWS = "not estimated: too few rows for this budget"
_EMPTY = "not estimated: no rows, or too few to tell from noise, have this term"
_COLLINEAR = "not estimated: it cannot be told apart from {}. Leave one out"
_SEPARATED = "not estimated: its rows have one outcome, or too few with the other for this budget"
_OUTLIERS = (
    "not estimated: many real rows lie far beyond the synthetic ones. Check the columns' units, "
    "declare their min and max, or raise epsilon"
)
_WIDENED = "few rows have the rarer outcome, so the interval is doubled"
_HEAVY = (
    "heavy tails: a few extreme rows, which noise hides, could move this, and the interval allows "
    "for them. Declaring min and max clamps them"
)


@dataclass(frozen=True)
class Synthetic:
    """The synthetic rows that are complete for an analysis."""

    rows: Variables
    each: float
    """The real rows that each stands for."""
    sigma: float
    """The noise on the counts that they were made from."""
    is_of_people: bool = False
    """Whether they stand for people, though they were made from counts of rows."""


@dataclass(frozen=True)
class Fit:
    estimates: tuple[Estimate, ...]
    coefficients: tuple[float, ...] = ()


def measure(
    allowance: Allowance, design: Design, fields: Mapping[str, Field], synthetic: Synthetic
) -> Fit:
    """Terms that the rows cannot tell apart are taken out."""
    names, rows = [name for name, _ in design.terms], synthetic.rows
    is_survival, notes = design.model == "survival", dict[int, str]()
    if obstacle := obstacle_to(design, rows):
        return unestimated(design, f"not estimated: {obstacle}")
    periods = _periods(synthetic, allowance.sigma(1)) if is_survival else ()
    plain, (rows, origin, back) = rows, fitting.centred(design, rows)
    kept, sigma = ~fitting.aliased(rows, is_survival), allowance.sigma(1) / allowance.subsampling
    for j in np.flatnonzero(~kept).tolist():
        relation = back @ fitting.relation(rows, kept, j, is_survival)
        notes |= _aliased(names, plain, relation, is_survival)
    values, errors = np.zeros(kept.size), np.zeros(kept.size)
    while kept.any():
        terms = terms_of(design, fields, [design.terms[j] for j in np.flatnonzero(kept)])
        terms = replace(terms, origin=tuple(origin[kept].tolist()))
        part = replace(synthetic, rows=rows._replace(x=rows.x[kept]))
        try:
            solution = Newton(allowance, terms, _pool(design, part, periods, sigma)).solve()
        except Collinear as found:
            direction = np.zeros(kept.size)
            direction[kept] = found.args[0][len(periods) :]
            aliased = _aliased(names, plain, back @ direction, is_survival)
            notes, kept[max(aliased)] = notes | aliased, False
            continue
        except Diverged:
            return unestimated(design, _OUTLIERS)
        except Separated as found:
            # A group with one outcome tells nothing of the other terms, so its rows can go.
            ends = np.zeros(kept.size)
            ends[kept] = np.sign(found.args[0][len(periods) :])
            lost = np.flatnonzero(ends).tolist()
            rest = np.flatnonzero(abs(plain.x[lost]).sum(axis=0) == 0)
            kept[lost], values[lost] = False, _INFINITE * ends[lost]
            rows, plain = rows.take(rest), plain.take(rest)
            notes |= dict.fromkeys(lost, _SEPARATED)
            if obstacle_to(design, rows) or fitting.aliased(rows, is_survival)[kept].any():
                return unestimated(design, _SEPARATED)
            outside = (f"({design.terms[j][1]}) = 0" for j in lost)
            design = replace(design, where=" AND ".join([design.where, *outside]))
            continue
        own = back[np.ix_(kept, kept)]
        values[kept] = own @ solution.last.target[len(periods) :]
        errors[kept], remarks = _errors(solution, synthetic, own)
        said = dict(zip(np.flatnonzero(kept).tolist(), remarks, strict=True)) | notes
        if not np.isfinite(values).all():
            return unestimated(design)
        if design.is_share:
            values = np.clip(values, 0, 1)
        estimates = (_estimate(design, j, values[j], errors[j], said[j]) for j in range(kept.size))
        return Fit(tuple(estimates), tuple(values.tolist()))
    return Fit(tuple(Estimate(name, None, None, notes[j]) for j, name in enumerate(names)))


def unestimated(design: Design, note: str = _NO_ROWS) -> Fit:
    return Fit(tuple(Estimate(name, None, None, note) for name, _ in design.terms))


def _periods(synthetic: Synthetic, sigma: float) -> tuple[float, ...]:
    events = synthetic.rows.y.sum() * synthetic.each
    afforded = max(_PERIODS, events / (_EVENTS_FOR_A_PERIOD * sigma))
    count = min(afforded, _MOST_PERIODS, min(events, synthetic.rows.y.sum()) / 5)
    return fitting.periods_of(synthetic.rows, max(int(count), 1))


def _pool(design: Design, synthetic: Synthetic, periods: tuple[float, ...], sigma: float) -> Pool:
    """`sigma` is the noise on a count that the whole analysis could pay for."""
    rows = synthetic.rows
    work = (len(rows.x) + len(periods)) ** 2 / 2
    part = rows.take(slice(int(max(_POOL_WORK / work, _LEAST_POOL))))
    # A rare term may be missing from a part, and then all rows are needed.
    part = rows if fitting.aliased(part, bool(periods)).any() else part
    start = fitting.start(fitting.link_of(design), part, periods)
    each = synthetic.each * rows.rows / part.rows
    return Pool.of(part, start, design.is_binary, each, _HIDDEN * synthetic.sigma, _HIDDEN * sigma)


def _aliased(names: list[str], rows: Variables, relation: Array, centred: bool) -> dict[int, str]:
    """A note for each term that has a part in a linear relation among them."""
    spreads = rows.x.std(axis=1)
    is_constant = spreads == 0
    weights = abs(relation) * np.where(is_constant, 0 if centred else abs(rows.x[:, 0]), spreads)
    least = _INVOLVED * (weights[~is_constant].max(initial=0) or weights.max())
    involved = np.flatnonzero((weights >= least) & (weights > 0)).tolist()
    if len(involved) < 2:
        return {involved[0] if involved else int(abs(relation).argmax()): _EMPTY}
    return {j: _COLLINEAR.format(", ".join(names[k] for k in involved if k != j)) for j in involved}


def _errors(solution: Solution, synthetic: Synthetic, back: Array) -> tuple[Array, list[str]]:
    """For each term: a standard error, or NaN, and a note. `back` is as `fitting.centred` gives.

    The counts behind the pool also tell how many rows a term has, unless they proved wrong.
    """
    last, pool = solution.last, solution.pool
    private, plain = last.noise + last.bias, fitting.inverse(pool.information())
    first, covariance = len(pool.own.periods), private + last.sampling
    variances = np.r_[np.zeros(first), np.diag(back @ covariance[first:, first:] @ back.T)]
    if pool.is_binary and pool.own.link == "identity":  # A group with no event has an error too.
        variances = variances + np.diag(plain) ** 2
    precision = solution.sigma**-2
    if not (solution.was_surprised or synthetic.is_of_people):
        precision += synthetic.sigma**-2
    margins = 1.96 * solution.information_errors / precision**0.5
    errors = np.sqrt(variances / (1 - np.minimum(margins, _TOO_FEW) ** 2))
    there, notes = pool.towards(last.target), []
    fallen = np.log(np.diag(fitting.inverse(there.information())) / np.diag(plain))
    for j in range(first, pool.size):
        note = _HEAVY if last.is_heavy else ""
        # Where the step ends with fewer events, the same noise on their count is a larger error.
        at_end = (private + plain) * np.exp(2 * max(fallen[j], 0))
        if pool.own.link != "identity" and (
            not pool.left(at_end, j) >= FLAT or _runs_off(fallen[j], pool.left(private, j))
        ):
            note, errors[j] = _SEPARATED, np.nan
        elif last.has_outliers:
            note, errors[j] = _OUTLIERS, np.nan
        elif margins[j] >= _TOO_FEW or not solution.has_settled:
            note, errors[j] = _NO_ROWS, np.nan
        elif pool.own.link != "identity" and pool.left(private, j) < _CURVED:
            note, errors[j] = _WIDENED, 2 * errors[j]
        notes.append(note)
    numbers = [j for j, x in enumerate(pool.rows.x) if not np.isin(x, (0, 1)).all()]
    if any(notes[j] == _SEPARATED and fallen[first + j] > _FALLING for j in numbers):
        # A number's coefficient that is still running takes along those whose information it moves.
        for j in np.flatnonzero(abs(fallen[first:]) > _FALLING / 4).tolist():
            notes[j], errors[first + j] = _SEPARATED, np.nan
    return errors[first:], notes


def _runs_off(fallen: float, left: float) -> bool:
    """Whether the last step fits a group with no events, where each step goes 1 in log odds.

    `fallen` is how far it went, and `left` is what `Pool.left` gave before it.
    """
    return bool(fallen > _FALLING and fallen - 2 / 3 * np.log(left) > 1)


def _estimate(design: Design, j: int, value: float, error: float, note: str) -> Estimate:
    name = design.terms[j][0]
    if note.startswith("not estimated") or not np.isfinite(value + error):
        return Estimate(name, None, None, note or _NO_ROWS)
    return Estimate(name, float(value), float(error), note, design.is_share)
