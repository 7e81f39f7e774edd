"""Apply a fitted transport.

Each step models one column given the secrets, the kept columns and the columns already released.
A row's cell then moves to follow that model at the *anchor*, the commonest value of the secrets.
Rows at the anchor stay as they are, and all others come to look like them.
"""

from typing import Any

import numpy as np
from scipy.special import softmax

from tabveil.hiding.field import Field
from tabveil.hiding.inputs import Batch, InputEncoder, Weights, first_layer, relu, section
from tabveil.hiding.problem import Roles, Rows, length, take
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel

_CHUNK, _BARRED = 4096, 14.0  # Rows at once, and nats off a pair that no row has. Judgements.
LONG_MOVE, _LONGEST = 9.0, 100.0  # Three and ten standard deviations, squared. Judgements.
"""A move that costs more, such as to or from an outlier, is the first that a budget gives up.
One of over ten standard deviations is never made: a single row could spend the whole budget."""
_TINY = 1e-30  # Guards a division, within the range of 32-bit floats.


def logits(weights: Weights, batch: Batch) -> Any:
    hidden = first_layer(weights, batch)
    hidden = hidden + relu(relu(hidden) @ weights["inner"] + weights["shift"])
    return hidden @ weights["outer"] + weights["base"]


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    mover = ColumnMover(roles, arrays["anchor"])
    changed: Rows = {}
    for j in arrays["order"]:
        field, step = roles.useful[j], section(arrays, f"{j}.")
        changed[field.name] = mover.step(field, step, arrays["width"][0], rows | changed, rng)
    return changed


class ColumnMover:
    def __init__(self, roles: Roles, anchor: Array) -> None:
        self.roles, self.inputs = roles, InputEncoder(roles.observed)
        self._anchor = {f.name: cell for f, cell in zip(roles.secrets, anchor, strict=True)}

    def away(self, rows: Rows) -> Array:
        """The rows that are not at the anchor."""
        differs = [rows[name] != cell for name, cell in self._anchor.items()]
        return np.flatnonzero(np.any(differs, axis=0))

    def anchored(self, rows: Rows) -> Rows:
        return rows | {name: np.full(length(rows), cell) for name, cell in self._anchor.items()}

    def chances(self, field: Field, step: Weights, rows: Rows) -> tuple[Array, Array]:
        """The column's distribution in each row: as it is, and as it would be at the anchor."""
        source, target = (logits(step, self.inputs.read(r)) for r in (rows, self.anchored(rows)))
        for j, other in enumerate(self.roles.released):
            if (barred := step.get(f"barred{j}")) is not None:
                target -= _BARRED * barred[other.levels[rows[other.name]]].astype(np.float32)
        return softmax(source, axis=1), softmax(target, axis=1)

    def step(
        self, field: Field, step: Weights, width: float, rows: Rows, rng: np.random.Generator
    ) -> Array:
        """Every row draws anew within its level, or the digits would show which rows moved."""
        levels = field.levels[rows[field.name]]
        away = self.away(rows) if "outer" in step else np.arange(0)
        longest = max(LONG_MOVE, 1 / max(width, 1 / _LONGEST)) if field.costs is None else np.inf
        for start in range(0, len(away), _CHUNK):
            part = away[start : start + _CHUNK]
            source, target = self.chances(field, step, take(rows, part))
            reach, uniform = float(width * step["price"][0]), rng.random((len(part), 3))
            moved = couple(source, target, levels[part], field.ordered, reach, uniform)
            cost = field.cost(field.middles[levels[part]], field.middles[moved])
            levels[part] = np.where(cost > longest, levels[part], moved)
        return field.members(levels, rng)


@kernel
def couple(
    source: Array, target: Array, levels: Array, ordered: int, width: float, uniform: Array
) -> Array:
    """New levels, by the least change, for rows whose `levels` follow their rows of `source`.

    They follow `target` if `width` is 0. Otherwise they follow the nearest distribution whose
    ratios to `target` are within exp(`width`) of each other, which removes the most telling values
    first. The first `ordered` levels are numbers. `uniform` is (rows, 3).
    """
    result, goal = np.empty_like(levels), np.empty(source.shape[1])
    for i in range(len(levels)):
        _clip(source[i], target[i], width, goal)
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
