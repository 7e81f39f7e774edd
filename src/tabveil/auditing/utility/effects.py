"""How a released coefficient or survival curve stands to the real one."""

import math
from dataclasses import replace

import numpy as np

from tabveil.auditing.results.analyses import Coefficient, CurvePair, Effect, EffectState, Survival
from tabveil.noiseless import intervals
from tabveil.synth.analyses.results import Curve, Estimate, Result

_FARTHEST = 20.0  # Real standard errors. A judgement, so that one wild term is not the whole mean.
_USUAL = 1.96  # Standard errors at which an analyst would report an effect.
_SPARSE = 0.4
"""The standard error of a log ratio that rests on about six events. A second sample of such a term
may have none."""
_WELL_KNOWN = 0.05  # The largest standard error at which curves are compared. A judgement.
_NOTICEABLE = 0.01  # A gap in survival. A judgement: a plot does not show less.
_LOOKS = 10  # About how many independent chances to stray the points of one curve have.


def of_term(real: Result, released: Result | None, j: int, widening: float, bar: float) -> Effect:
    """`bar` is the error that a second real sample would seldom pass."""
    truth = real.estimates[j]
    first = _coefficient(truth, widening)
    if released is None:
        return Effect(truth.term, first, None, None, "untested", "the release lacks a column")
    other = released.estimates[j]
    second = _coefficient(other, widening)
    # A perfect fit has a standard error of rounding alone.
    if first is None or first.se <= 1e-9 * max(abs(first.value), 1e-3):
        note = f"in the real rows, {truth.note or 'it does not vary'}"
        return Effect(truth.term, first, second, None, "untested", note)
    if second is None:
        note = f"in the release, {other.note}"
        if real.ratio and first.se > _SPARSE and abs(first.value) < intervals.z() * first.se:
            return Effect(
                truth.term, first, None, None, "untested", f"{note}; few real rows bear on it"
            )
        return Effect(truth.term, first, None, _FARTHEST, "lost", note)
    error = min(abs(second.value - first.value) / first.se, _FARTHEST)
    state: EffectState = "off" if error > bar else "agrees"
    if real.model != "mean":
        state = _of_signs(first, second) or state
    elif truth.is_share and state == "off" and second.value * (1 - second.value) < 1e-9:
        return Effect(truth.term, first, second, error, "lost", "the release has only one outcome")
    return Effect(truth.term, first, second, error, state, "")


def _coefficient(estimate: Estimate, widening: float) -> Coefficient | None:
    if estimate.value is None or estimate.se is None:
        return None
    se = estimate.se * widening
    ends = replace(estimate, se=se).interval()
    return Coefficient(estimate.value, se, *ends) if ends and math.isfinite(se) else None


def _of_signs(real: Coefficient, released: Coefficient) -> EffectState | None:
    """An effect that is merely significant in one table and not in the other is no disagreement."""
    if abs(real.value) > intervals.z() * real.se and real.value * released.value < 0:
        return "flipped"
    is_shown = abs(released.value) > intervals.z() * released.se
    is_real = real.value * math.copysign(1, released.value) > _USUAL * real.se
    differs = abs(released.value - real.value) > intervals.z() * math.hypot(real.se, released.se)
    return "spurious" if is_shown and differs and not is_real else None


def of_curve(
    real: Result, released: Result | None, j: int, widening: float, spread: float
) -> CurvePair:
    """All curves are at the same times, and each ends where its group has no one left at risk."""
    truth = real.curves[j]
    first = _survival(truth, widening)
    if released is None:
        return CurvePair(truth.group, first, None, None, False)
    second = _survival(released.curves[j], widening)
    if not second.times:
        is_known = bool(first.times)
        return CurvePair(truth.group, first, None, 1.0 if is_known else None, is_known)
    count = min(len(first.times), len(second.times))
    gaps = abs(np.subtract(first.shares[:count], second.shares[:count]))
    errors, others = np.array(first.se[:count]), np.array(second.se[:count])
    if not (known := errors <= _WELL_KNOWN).any():
        return CurvePair(truth.group, first, second, None, False)
    noise = np.maximum(errors * spread, np.hypot(errors, others))
    bar = intervals.z(_LOOKS * len(real.curves)) * noise + _NOTICEABLE
    differs = bool((gaps > bar)[known].any())
    return CurvePair(truth.group, first, second, float(gaps[known].max()), differs)


def _survival(curve: Curve, widening: float) -> Survival:
    return Survival(list(curve.times), list(curve.survival), [x * widening for x in curve.se])
