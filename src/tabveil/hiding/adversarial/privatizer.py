"""The privatizer for continuous columns: a shift and noise for each, both functions of the row."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import Batch, InputEncoder, Weights, first_layer, relu, section
from tabveil.hiding.problem import Roles
from tabveil.runtime.arrays import Array


def outputs(weights: Weights, batch: Batch, activation: Callable[[Any], Any] = relu) -> Any:
    """(rows, outputs). A privatizer's are the shifts, and then the noise's scales."""
    hidden = activation(first_layer(weights, batch))
    return hidden @ weights["outer"] + batch.numbers @ weights["direct"] + weights["base"]


def moved(result: Any, before: Any, noise: Any) -> Any:
    size = before.shape[1]
    return before + result[:, :size] + result[:, size : 2 * size] * noise


def outputs_for(arrays: Weights, roles: Roles, rows: Rows) -> Array:
    return outputs(section(arrays, "net."), InputEncoder(roles.observed, smooth=True).read(rows))


def shifted(
    result: Array, fields: Sequence[RealColumn], rows: Rows, rng: np.random.Generator
) -> Rows:
    before = np.column_stack([f.standard[rows[f.name]] for f in fields])
    after = moved(result, before, rng.normal(size=before.shape))
    return {f.name: f.nearest(z) for f, z in zip(fields, after.T, strict=True)}


def draw(arrays: Weights, roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    return shifted(outputs_for(arrays, roles, rows), roles.free, rows, rng)
