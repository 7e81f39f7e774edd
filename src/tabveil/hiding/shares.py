"""How far a release moves each column's shares, and the last step that moves them back.

That step redraws a cell by its released value alone, so it cannot add to the leakage. Every method
aims at the real shares itself, which leaves the step little to do.
"""

from collections.abc import Callable

import numpy as np

from tabveil.hiding.coupling import couple
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.problem import Roles, length
from tabveil.runtime.arrays import Array

PREFIX = "shares/"
_NEGLIGIBLE, _ROUNDS, _CHUNK = 0.002, 3, 8192
"""Judgements: a shift that is left alone, rounds that allow for the cells which are changed
afterwards to make a row possible, and rows moved at once."""


def largest_shift(field: RealColumn, before: Array, after: Array) -> tuple[float, str]:
    """The share that moves most, of one value or of the numbers up to one, and what it is of."""
    size, count = len(field.texts), len(field.values) * field.numeric
    moved = (np.bincount(after, minlength=size) - np.bincount(before, minlength=size)) / len(before)
    shifts = np.append(moved, np.cumsum(moved[:count]))
    at = int(np.abs(shifts).round(12).argmax())
    value = field.texts[at % size] or "(empty)"
    return float(shifts[at]), f"up to {value}" if at >= size else value


def fit(
    roles: Roles,
    before: Rows,
    drawn: Rows,
    finish: Callable[[Rows], Rows],
    rng: np.random.Generator,
) -> dict[str, Array]:
    """For each column that `drawn` shifts: the shares that its levels have, and are to have.

    They allow for what `finish` then does to the rows.
    """
    arrays: dict[str, Array] = {}
    for _ in range(_ROUNDS):
        after, is_kept = finish(before | drawn | restore(arrays, roles, drawn, rng)), True
        for j, field in ((j, f) for j, f in enumerate(roles.free) if f.name in drawn):
            error = _shares(field, after) - _shares(field, before)
            if np.abs(np.append(error, np.cumsum(error[: field.ordered]))).max() > _NEGLIGIBLE:
                source, goal = arrays.get(f"{PREFIX}{j}", [_shares(field, drawn)] * 2)
                goal, is_kept = np.maximum(goal - error, 0), False
                arrays[f"{PREFIX}{j}"] = np.array([source, goal / goal.sum()])
        if is_kept:
            break
    return arrays


def _shares(field: RealColumn, rows: Rows) -> Array:
    return np.bincount(field.levels[rows[field.name]], minlength=field.size) / length(rows)


def restore(arrays: dict[str, Array], roles: Roles, drawn: Rows, rng: np.random.Generator) -> Rows:
    """New cells for the columns that `fit` found shifted, by the least change."""
    result = {}
    for j, field in enumerate(roles.free):
        if (pair := arrays.get(f"{PREFIX}{j}")) is not None:
            levels = field.levels[drawn[field.name]]
            parts = np.array_split(levels, 1 + len(levels) // _CHUNK)
            moved = np.concatenate([_moved(field, pair, part, rng) for part in parts])
            result[field.name] = field.moved(drawn[field.name], moved, rng)
    return result


def _moved(field: RealColumn, pair: Array, levels: Array, rng: np.random.Generator) -> Array:
    count = len(levels)
    source, goal = (np.tile(x.astype(np.float32).reshape(field.size), (count, 1)) for x in pair)
    return couple(source, goal, levels, field.ordered, np.zeros(count), rng.random((count, 3)))
