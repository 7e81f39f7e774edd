"""Rows that the real table may have, though the pool lacks them and noise hides them.

No private answer shows a few rows. So the clipping radius and the interval allow for those that
would move a coefficient most: one set of them for each term.
"""

from collections.abc import Iterator

import numpy as np

from tabveil.columns.encode.fields import Variables
from tabveil.runtime.arrays import Array

_SPAN, _RATIOS = 5, (1.2, 2.0)
"""A tail is judged by its value at one rank over that at five times the rank. The ratio is about
1.2 for a normal tail, 1.4 for an exponential one, and 2 where the variance is barely finite."""
_MOST_SHARE = 0.01
"""The largest share of the rows that counts as a tail."""
_DRAWN = 500
"""So many synthetic rows are enough to stand for a group."""


def groups_of(rows: Variables) -> dict[int, Array]:
    """For each term that is 0 or 1: which rows have its rarer value."""
    flags = (j for j, x in enumerate(rows.x) if np.isin(x, (0, 1)).all() and np.ptp(x))
    return {j: rows.x[j] == (rows.x[j].mean() <= 0.5) for j in flags}


def hidden_rows(
    rows: Variables, weights: Array, is_binary: bool, count: float
) -> Iterator[tuple[Variables, Array]]:
    """Sets of about `count` real rows, as synthetic rows with weights.

    In a group, they have the other outcome, or its most extreme outcomes lie further out. For a
    number, its most extreme values lie further out, and their outcomes do not follow. A row that is
    moved also stands where it was, with a negative weight.
    """
    groups, gaps = groups_of(rows), rows.y - np.median(rows.y)
    growth = 1.0 if is_binary else _growth(gaps, weights, count)
    for j, x in enumerate(rows.x):
        if j not in groups and np.ptp(x):
            own = x - np.median(x)
            top = _top(own, weights, min(count, _MOST_SHARE * weights.sum()))
            part = rows.take(np.r_[top, top])
            part.x[j, : top.size] += own[top] * (_growth(own, weights, count) - 1)
            yield part, np.r_[weights[top], -weights[top]]
            continue
        members = np.flatnonzero(groups.get(j, x != 0))
        most = min(count, weights[members].sum() / 2)
        if is_binary:
            part = rows.take(members[:_DRAWN])
            yield part._replace(y=1 - part.y), np.full(part.rows, most / part.rows)
        else:
            top = members[_top(gaps[members], weights[members], most)]
            part = rows.take(np.r_[top, top])
            part.y[: top.size] += gaps[top] * (growth - 1)
            yield part, np.r_[weights[top], -weights[top]]


def _top(gaps: Array, weights: Array, count: float) -> Array:
    """The rows that lie furthest out, as many as stand for `count` real ones."""
    order = np.argsort(-abs(gaps))
    return order[np.cumsum(weights[order]) <= count]


def _growth(gaps: Array, weights: Array, count: float) -> float:
    """How much further out the last `count` rows may lie: 1 for a normal tail, and at most 2.8."""
    order, count = np.argsort(-abs(gaps)), min(count, _MOST_SHARE * weights.sum())
    near, far = np.interp([count, _SPAN * count], np.cumsum(weights[order]), abs(gaps[order]))
    return float(np.clip(near / max(far, 1e-300), *_RATIOS) / _RATIOS[0]) ** 2
