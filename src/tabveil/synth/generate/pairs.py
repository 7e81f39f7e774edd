"""A model's marginals on all pairs of some views, in far fewer products than one for each."""

from collections.abc import Iterator, Sequence

import numpy as np

from tabveil.measurements.queries import Query, View
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.model import Model, Stacked


def dependence(model: Model, pair: Query) -> float:
    """The L1 distance of a pair's marginal from the product of its two margins."""
    joint = model.marginal(pair)
    return float(np.abs(joint - np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum())


def strips(model: Model, views: Sequence[View]) -> Iterator[tuple[Array, Array]]:
    """For each view but the last: its marginals with all later ones, side by side, and where each
    of those starts."""
    starts = np.cumsum([0, *(view.size for view in views)])
    stack = model.stack(views) if isinstance(model, Stacked) and views else None
    for i, view in enumerate(views[:-1]):
        if stack is None:
            strip = np.hstack([model.marginal((view, other)) for other in views[i + 1 :]])
        else:
            strip = stack[starts[i] : starts[i + 1]] @ stack[starts[i + 1] :].T
        yield strip, starts[i + 1 : -1] - starts[i + 1]


def shortfalls(model: Model, views: Sequence[View], part: float = 1.0) -> Array:
    """For each pair, in the order of `combinations`: the share of rows that its cells lack of
    `part` of what independent columns would put there. At 1 that is their total variation."""
    sums = [np.empty(0)]
    for strip, starts in strips(model, views):
        chance = np.outer(strip.sum(axis=1) / starts.size, strip.sum(axis=0))
        sums.append(np.add.reduceat(np.maximum(part * chance - strip, 0).sum(axis=0), starts))
    return np.concatenate(sums)
