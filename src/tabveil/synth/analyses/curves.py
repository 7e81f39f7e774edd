"""Kaplan-Meier curves from a table of events and departures, with or without noise."""

import numpy as np

from tabveil.columns.encode.fields import Variables
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses.results import Curve, Design

_LEAST_AT_RISK = 4.0
"""In deviations of its noise. With fewer rows at risk, a hazard is a ratio of two noises."""
_LAST = 0.95
"""The quantile of follow-up at which curves end, as few rows are left after it."""


def times_of(rows: Variables, count: int) -> tuple[float, ...]:
    """0, and at most `count` round times at equal steps. Or all times, if there are so few."""
    distinct = np.unique(rows.time[rows.time > 0])
    if distinct.size <= count:
        return (0.0, *(distinct.tolist() or [1.0]))
    end = float(np.quantile(rows.time[rows.time > 0], _LAST))
    steps = 10 ** np.floor(np.log10(end / count)) * np.array([1, 2, 2.5, 5, 10])
    step = steps[end / steps < count + 1][0]
    return tuple(float(f"{k * step:.6g}") for k in range(int(end / step) + 1))


def curves_of(
    design: Design, times: tuple[float, ...], cells: Array, sigma: float = 0.0
) -> tuple[Curve, ...]:
    """From the cells of a `LifeTable`, with noise of `sigma` on each."""
    groups = zip(design.groups, cells.reshape(len(design.groups), -1), strict=True)
    return tuple(_curve(name, times, own, sigma) for (name, _), own in groups)


def _curve(group: str, times: tuple[float, ...], cells: Array, sigma: float) -> Curve:
    """The variance is Greenwood's, plus that of the noise by the delta method.

    Where people's rows share their weight, that is an upper bound. The curve ends where the rows at
    risk can no longer be told from none.
    """
    count = len(times) - 1
    period = np.arange(count)[:, None]
    is_event = np.arange(cells.size) == period
    is_at_risk = np.hstack([np.arange(count) >= period, np.arange(count + 1) > period])
    at_risk = is_at_risk @ cells
    enough = at_risk > np.maximum(_LEAST_AT_RISK * sigma * np.sqrt(is_at_risk.sum(axis=1)), 0.25)
    end = int(np.append(enough, False).argmin())
    at_risk, hazard = at_risk[:end], np.minimum(cells[:end] / at_risk[:end], 1 - 1e-9)
    survival = np.cumprod(1 - hazard)
    survivors = at_risk * (1 - hazard)
    steps = (is_event[:end] - hazard[:, None] * is_at_risk[:end]) / survivors[:, None]
    slopes = np.cumsum(steps, axis=0)
    greenwood = np.cumsum(np.maximum(hazard, 0) / survivors)
    se = survival * np.sqrt(greenwood + sigma**2 * (slopes**2).sum(axis=1))
    return Curve(group, times[1 : end + 1], tuple(_falling(survival)), tuple(se.tolist()))


def _falling(survival: Array) -> list[float]:
    from scipy.optimize import isotonic_regression

    fitted = isotonic_regression(survival, increasing=False).x if survival.size else survival
    return np.clip(fitted, 0, 1).tolist()
