"""The privatizer for continuous columns: a shift and noise for each, both functions of the row.

A mechanism of format 1 may have other columns too, each with a distribution over its levels.
"""

from typing import Any

import numpy as np
from scipy.special import softmax

from tabveil.hiding.field import Field, Rows
from tabveil.hiding.inputs import Batch, InputEncoder, Weights, first_layer, relu, section
from tabveil.hiding.problem import Roles, choose, length, take
from tabveil.runtime.arrays import Array

_CHUNK = 8192  # Rows drawn at once. A judgement, for memory.


def split(roles: Roles) -> tuple[list[Field], list[Field]]:
    """The continuous changeable columns, and the others."""
    return [f for f in roles.free if f.continuous], [f for f in roles.free if not f.continuous]


def outputs(weights: Weights, batch: Batch) -> Any:
    """(rows, outputs): the shifts, the noise's scales, then each other column's `logits`."""
    hidden = relu(first_layer(weights, batch))
    return hidden @ weights["outer"] + batch.numbers @ weights["direct"] + weights["base"]


def moved(result: Any, before: Any, noise: Any) -> Any:
    size = before.shape[1]
    return before + result[:, :size] + result[:, size : 2 * size] * noise


def logits(result: Any, start: int, own: Any, costs: Any) -> Any:
    """`own` is each row's level, one-hot, and `costs` is its cost of going to each level."""
    size = own.shape[1]
    stay, thrift = result[:, start : start + 1], result[:, start + 1 : start + 2]
    return result[:, start + 2 : start + 2 + size] + stay * own - abs(thrift) * costs


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    inputs, weights = InputEncoder(roles.observed, smooth=True), section(arrays, "net.")
    parts = []
    for start in range(0, length(rows), _CHUNK):
        part = take(rows, slice(start, start + _CHUNK))
        result = outputs(weights, inputs.read(part))
        parts.append(_release(result, roles, part, rng))
    return {f.name: np.concatenate([part[f.name] for part in parts]) for f in roles.free}


def _release(result: Array, roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    (continuous, others), released = split(roles), {}
    if continuous:
        before = np.column_stack([f.standard[rows[f.name]] for f in continuous])
        after = moved(result, before, rng.normal(size=before.shape))
        released = {f.name: f.nearest(z) for f, z in zip(continuous, after.T, strict=True)}
    start = 2 * len(continuous)
    for field in others:
        levels = field.levels[rows[field.name]]
        scores = logits(result, start, np.eye(field.size)[levels], field.level_costs()[levels])
        chosen = choose(softmax(scores, axis=1), rng)
        # A number that kept its own digits would show that it had not moved.
        stays = (chosen == levels) & (not field.numeric)
        released[field.name] = np.where(stays, rows[field.name], field.members(chosen, rng))
        start += 2 + field.size
    return released
