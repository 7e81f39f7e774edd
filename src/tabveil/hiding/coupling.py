"""Ways to move each row's level from one distribution to another, or about within one."""

import numpy as np
from scipy.special import ndtr, ndtri

from tabveil.hiding.problem import choose
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel

_TINY = 1e-30  # Guards a division, within the range of 32-bit floats.


def stir(
    target: Array, levels: Array, ordered: int, rates: Array, rng: np.random.Generator
) -> Array:
    """New levels that follow `target` if `levels` do: change for its own sake.

    A label is drawn afresh with the chance in `rates`. A number's rank is shaken, so that it keeps
    a correlation of 1 - rate. Either costs about that share of drawing every cell afresh.
    """
    rows = np.arange(len(levels))
    fresh, redrawn = choose(target, rng), rng.random(len(rows)) < rates
    result = np.where(redrawn & ((levels >= ordered) | (fresh >= ordered)), fresh, levels)
    if ordered:
        own, total = np.minimum(levels, ordered - 1), np.cumsum(target[:, :ordered], 1, float)
        ranks = (total[rows, own] - rng.random(len(rows)) * target[rows, own]) / (
            total[:, -1] + _TINY
        )
        noise = np.sqrt(rates * (2 - rates)) * rng.normal(size=len(rows))
        ranks = ndtr((1 - rates) * ndtri(ranks.clip(1e-9, 1 - 1e-9)) + noise)
        shaken = (total < ranks[:, None] * total[:, -1:]).sum(1)
        result = np.where((result < ordered) & (levels < ordered) & (rates > 0), shaken, result)
    return result


@kernel
def couple(
    source: Array, target: Array, levels: Array, ordered: int, widths: Array, uniform: Array
) -> Array:
    """New levels, by the least change, for rows whose `levels` follow their rows of `source`.

    They follow `target` if their width is 0. Otherwise they follow the nearest distribution whose
    ratios to `target` are within exp(width) of each other, which removes the most telling values
    first. The first `ordered` levels are numbers. `uniform` is (rows, 3).
    """
    result, goal = np.empty_like(levels), np.empty(source.shape[1])
    for i in range(len(levels)):
        _clip(source[i], target[i], widths[i], goal)
        result[i] = _move(source[i], goal, levels[i], ordered, uniform[i])
    return result


@kernel
def _clip(source: Array, target: Array, width: float, goal: Array) -> None:
    low, high, ratio = -width, 0.0, np.exp(width)
    total = 1.0
    for _ in range(12 if width > 0 else 1):
        middle, total = (low + high) / 2, 0.0
        floor = np.exp(middle)
        for v in range(len(goal)):
            goal[v] = min(max(source[v], floor * target[v]), floor * ratio * target[v])
            total += goal[v]
        low, high = (low, middle) if total > 1 else (middle, high)
    for v in range(len(goal)):
        goal[v] /= total


@kernel
def _move(source: Array, goal: Array, level: int, ordered: int, uniform: Array) -> int:
    """A maximal coupling, in which all numbers count as one label, then a monotone map of those."""
    have, want = source[:ordered].sum(), goal[:ordered].sum()
    if level < ordered and uniform[0] * have <= want:
        rank = (source[:level].sum() + uniform[1] * source[level]) / (have + _TINY)
        return _quantile(goal[:ordered], rank * want)
    if level >= ordered and uniform[0] * source[level] <= goal[level]:
        return level
    room = np.empty(len(goal) - ordered + 1)
    room[0] = max(want - have, 0.0) if ordered else 0.0
    for v in range(ordered, len(goal)):
        room[v - ordered + 1] = max(goal[v] - source[v], 0.0)
    if room.sum() <= _TINY:
        return level
    chosen = _quantile(room, uniform[1] * room.sum())
    return ordered + chosen - 1 if chosen else _quantile(goal[:ordered], uniform[2] * want)


@kernel
def _quantile(masses: Array, below: float) -> int:
    last = 0
    for v in range(len(masses)):
        if masses[v] > 0:
            last, below = v, below - masses[v]
            if below < 0:
                break
    return last
