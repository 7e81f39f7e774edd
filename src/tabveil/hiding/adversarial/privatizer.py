"""The privatizer for continuous columns: a shift and noise for each, both functions of the row."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import Batch, InputEncoder, Weights, first_layer, relu, section
from tabveil.hiding.problem import Roles, chunks, length, take
from tabveil.runtime.arrays import Array


def outputs(weights: Weights, batch: Batch) -> Any:
    """(rows, outputs): the shifts, and then the noise's scales."""
    hidden = relu(first_layer(weights, batch))
    return hidden @ weights["outer"] + batch.numbers @ weights["direct"] + weights["base"]


def moved(result: Any, before: Any, noise: Any) -> Any:
    size = before.shape[1]
    return before + result[:, :size] + result[:, size : 2 * size] * noise


def shifted(result: Array, fields: list[RealColumn], rows: Rows, rng: np.random.Generator) -> Rows:
    before = np.column_stack([f.standard[rows[f.name]] for f in fields])
    after = moved(result, before, rng.normal(size=before.shape))
    return {f.name: f.nearest(z) for f, z in zip(fields, after.T, strict=True)}


def in_chunks(
    arrays: dict[str, Array], roles: Roles, rows: Rows, release: Callable[..., Rows]
) -> Rows:
    """`release` takes the network's outputs for some rows, the free columns, and those rows."""
    inputs, weights = InputEncoder(roles.observed, smooth=True), section(arrays, "net.")
    parts = (take(rows, part) for part in chunks(length(rows)))
    each = [release(outputs(weights, inputs.read(x)), list(roles.free), x) for x in parts]
    return {f.name: np.concatenate([part[f.name] for part in each]) for f in roles.free}


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    return in_chunks(arrays, roles, rows, partial(shifted, rng=rng))
