"""Maximum likelihood on rows that are at hand: synthetic ones, or those of an audit."""

from dataclasses import replace

import numpy as np

from tabveil.columns.encode.fields import Variables
from tabveil.columns.encode.scores import Link, Regression
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses.results import Design

_STEPS, _SETTLED = 40, 1e-7
_LONGEST_STEP = 2.0
"""In a typical row's log odds or log rate. Newton's method overshoots on longer ones."""
_ALIASED = 1e-9
"""The share of a term's square that the earlier terms may leave unexplained."""


def link_of(design: Design) -> Link:
    links: dict[str, Link] = {"logistic": "logit", "poisson": "log", "survival": "log"}
    return links.get(design.model, "identity")


def centred(design: Design, rows: Variables) -> tuple[Variables, Array, Array]:
    """The rows with each number's median taken off; those medians; and the matrix that turns
    coefficients for such rows into the design's.

    Far from zero, as a timestamp is, a term's squares would lose its spread to rounding.
    """
    origin, back = np.zeros(len(rows.x)), np.eye(len(rows.x))
    if rows.rows:
        is_number = ~np.isin(rows.x, (0, 1)).all(axis=1)
        origin[is_number] = np.median(rows.x[is_number], axis=1)
    if design.model != "survival":
        back[0] -= origin
    return rows._replace(x=rows.x - origin[:, None]), origin, back


def periods_of(rows: Variables, count: int) -> tuple[float, ...]:
    """Starts of at most `count` periods, with about as many events in each.

    Many events at time 0 get one more before it, since all rows were at risk of them.
    """
    times = rows.time[(rows.y == 1) & (rows.time > 0)]
    if not times.size:
        return (0.0,)
    starts = np.quantile(times, np.arange(1, count) / count, method="lower")
    many_at_zero = rows.y[rows.time == 0].sum() > times.size / count / 4
    before = [-float(times.min())] if many_at_zero else []
    return (*before, 0.0, *np.unique(starts[starts < times.max()]).tolist())


def ties_of(rows: Variables, periods: tuple[float, ...]) -> tuple[float, ...]:
    """Efron's method for ties, as one shift of the events' times in each period.

    Rows that have the event at one time leave the risk set one by one. So where they are a share a
    of it, each bears f = -1 / ln(1 - a) - (1 - a) / a of a survivor's hazard at that time: about a
    half. That is the same as leaving earlier, by 1 - f of the gap since the time before. Efron,
    "The efficiency of Cox's likelihood function for censored data".
    """
    times, index, leaving = np.unique(rows.time, return_inverse=True, return_counts=True)
    events = np.bincount(index, rows.y, times.size)
    a = np.clip(events / np.cumsum(leaving[::-1])[::-1], 1e-6, 1 - 1e-6)
    shifts = (1 + 1 / np.log1p(-a) + (1 - a) / a) * np.diff(times, prepend=periods[0])
    last = np.searchsorted(periods[1:], times)
    tied = np.maximum(events - 1, 0)  # A lone event is not shifted.
    sums, counts = (np.bincount(last, x, len(periods)) for x in (tied * shifts, events))
    return tuple((sums / np.maximum(counts, 1)).tolist())


def information(model: Regression, rows: Variables, weights: Array | float = 1.0) -> Array:
    slopes = np.array([slope for _, slope in model.cells(rows)]) * weights
    main = (rows.x * slopes.sum(axis=0)) @ rows.x.T
    if not model.periods:
        return main
    cross = slopes @ rows.x.T
    return np.block([[np.diag(slopes.sum(axis=1)), cross], [cross.T, main]])


def aliased(rows: Variables, with_constant: bool) -> Array:
    """The terms that are zero, or follow from those before them."""
    x = np.vstack([np.ones((int(with_constant), rows.rows)), rows.x])
    left = x @ x.T
    squares, found = np.diag(left).copy(), np.zeros(len(x), bool)
    for j in range(len(x)):
        found[j] = left[j, j] <= _ALIASED * squares[j]
        if not found[j]:
            left = left - np.outer(left[j], left[j]) / left[j, j]
    return found[int(with_constant) :]


def relation(rows: Variables, kept: Array, j: int, with_constant: bool) -> Array:
    """Weights under which the aliased term `j` and the `kept` ones cancel."""
    x = rows.x - rows.x.mean(axis=1, keepdims=True) if with_constant else rows.x
    weights = np.zeros(kept.size)
    weights[j], weights[kept] = -1, solve(x[kept] @ x[kept].T, x[kept] @ x[j])
    return np.where(abs(weights) * abs(x).max(axis=1) < 1e-6 * abs(x[j]).max(), 0, weights)


def start(link: Link, rows: Variables, periods: tuple[float, ...]) -> Regression:
    """A model in which every row has the same mean, as near as the terms allow."""
    events = rows.y.sum() + 0.5
    if periods:
        rates = np.full(len(periods), np.log(events / max(rows.time.sum(), 1e-300)))
        return Regression(
            link, np.r_[rates, np.zeros(len(rows.x))], periods, ties_of(rows, periods)
        )
    level = np.log(events / (rows.time.sum() + 1e-300)) if link == "log" else 0.0
    return Regression(link, level * solve(rows.x @ rows.x.T, rows.x.sum(axis=1)))


def fit(
    model: Regression, rows: Variables, prior: float = 0.0, weights: Array | float = 1.0
) -> Regression:
    """`prior` holds the fit towards `model` with the weight of so many rows."""
    origin, first = model.coefficients, information(model, rows, weights)
    pull = first * (prior / max(rows.rows, 1))
    for _ in range(_STEPS):
        slope = (model.scores(rows) * weights).sum(axis=1) - pull @ (model.coefficients - origin)
        curvature = information(model, rows, weights) + pull
        step = solve(curvature, slope)
        model = replace(model, coefficients=model.coefficients + damped(model, curvature, step))
        if model.link == "identity" or step @ first @ step < _SETTLED:
            break
    return model


def damped(model: Regression, curvature: Array, step: Array) -> Array:
    """`step`, or less of it. The first coefficients, of the constant or periods, give the scale."""
    if model.link == "identity":
        return step
    total = np.diag(curvature)[: len(model.periods) or 1].sum()
    length = np.sqrt(max(step @ curvature @ step, 0) / max(total, 1e-300))
    return step / max(length / _LONGEST_STEP, 1)


def inverse(matrix: Array) -> Array:
    """Of a symmetric matrix, whatever the units of its terms."""
    scale = 1 / np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    return np.linalg.pinv(matrix * scale * scale[:, None], 1e-15, True) * scale * scale[:, None]


def solve(matrix: Array, vector: Array) -> Array:
    return inverse(matrix) @ vector
