"""Give synthetic rows the far tails that noise hid from the synthesis.

A least squares fit can hang on a few rows with extreme values. No private answer shows them, but
a tail that falls as a power law where it can be seen most likely goes on so.
"""

import numpy as np

from tabveil.columns.encode.fields import Variables
from tabveil.columns.encode.scores import Regression
from tabveil.runtime.arrays import Array
from tabveil.runtime.randomness import evenly_spread

_HEAVY = (1.2, 1.45)
"""A far quantile over that of an exponential tail: where extrapolation starts, and where it is in
full. On the benchmark's studies, body measurements stay near 1, and money is over 1.4."""
_POWERS = ((0, 0.27, 0.4, 0.6), (0, 0.4, 0.4, 0.6))
"""The Pareto exponent of value against rank, as estimated and as extrapolated. A synthesis thins a
tail, so low ones are raised; by how much was chosen on the benchmark's fares."""
_SPAN, _COPIES = 5, 8
_LEAST_HIDDEN, _MOST_HIDDEN = 60, 0.01
"""The bounds on the rows that are extrapolated: a number, and a share of all."""


def with_far_tails(
    rows: Variables, weights: Array, model: Regression, hidden: float
) -> tuple[Variables, Array]:
    """The `hidden` most extreme real rows of each term, and of the residual, are drawn anew.

    A row's residual grows with its term, as a line that misses it would miss it by more.
    """
    ((residuals, _),) = model.cells(rows)
    table = np.vstack([rows.x, residuals, rows.time, rows.y - residuals])
    last, hidden = len(rows.x), min(max(hidden, _LEAST_HIDDEN), _MOST_HIDDEN * weights.sum())
    for j in [last, *range(last if model.link == "identity" else 0)]:
        centre = np.median(table[j])
        top, factors = _extremes(abs(table[j] - centre), weights, hidden)
        copies = table[:, top]
        copies[last] *= factors
        if j < last:
            moves = (copies[j] - centre) * (factors - 1)
            copies[j] += moves
            copies[-1] += moves * model.coefficients[j]
        table = np.hstack([np.delete(table, top, axis=1), copies])
        weights = np.r_[np.delete(weights, top), weights[top] / _COPIES]
    return Variables(table[:last], table[last] + table[-1], table[-2]), weights


def _extremes(sizes: Array, weights: Array, hidden: float) -> tuple[Array, Array]:
    """Copies of the largest rows, and what to multiply each by. The power is Hill's estimate."""
    order = np.argsort(-sizes)
    ranks = np.cumsum(weights[order])
    varied = weights[sizes > 0].sum()
    near, far, usual = np.interp([hidden, _SPAN * hidden, varied / 10], ranks, sizes[order])
    top = np.tile(order[ranks <= hidden], _COPIES)
    if varied < 10 * hidden or np.unique(sizes[order[ranks <= _SPAN * hidden]]).size <= 2 * _SPAN:
        return top[:0], np.ones(0)
    belief = np.interp(near / max(usual * np.log10(varied / hidden), 1e-300), _HEAVY, (0, 1))
    if not belief:
        return top[:0], np.ones(0)
    power = np.interp(np.log(near / far) / np.log(_SPAN), *_POWERS)
    # Evenly spread ranks, in an order that has nothing to do with the rows' own.
    places = np.argsort(np.argsort(evenly_spread(top.size)))
    drawn = np.maximum((places + 0.5) / max(top.size, 1), 0.5 / hidden)
    return top, (near * drawn**-power / sizes[top]) ** belief
