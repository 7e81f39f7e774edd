"""Rows as a network reads them. The layers here run on NumPy and on JAX arrays alike."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.problem import length
from tabveil.runtime.arrays import Array

HIDDEN, _RANGES = 48, 12  # A network's widest layer, and a number's ranges. Judgements.
Weights = dict[str, Any]


class Batch(NamedTuple):
    codes: Any
    """(rows, slots): rows of one embedding table."""
    numbers: Any
    """(rows, numeric columns)"""


class InputEncoder:
    """A number is given as its rank and its range, and as itself if its values repeat.

    If `smooth`, a continuous one is given only as its value, which leaves less to overfit.
    """

    def __init__(self, fields: Sequence[RealColumn], smooth: bool = False) -> None:
        self.size = 0
        self._slots: list[tuple[str, Array]] = []
        plain = [f for f in fields if smooth and f.continuous]
        self._numbers = [
            (f.name, f.standard.astype(np.float32) if f in plain else f.scores)
            for f in fields
            if f.numeric
        ]
        for field in (f for f in fields if f not in plain):
            maps = [] if field.numeric and field.pooled else [field.levels]
            if field.ordered > _RANGES or not maps:
                maps.append(field.coarse(_RANGES))
            for codes in maps:
                self._slots.append((field.name, (codes + self.size).astype(np.int32)))
                self.size += int(codes.max()) + 1

    @property
    def slots(self) -> Array:
        """For each embedding, the column of `Batch.codes` that may name it."""
        starts = [codes.min() for _, codes in self._slots]
        return np.searchsorted(starts, np.arange(self.size), side="right") - 1

    def read(self, rows: Rows) -> Batch:
        codes = [slot[rows[name]] for name, slot in self._slots]
        numbers = [scores[rows[name]] for name, scores in self._numbers]
        count = length(rows)
        return Batch(_stacked(codes, count, np.int32), _stacked(numbers, count, np.float32))

    def entries(
        self, rows: Rows, names: Collection[str], blind: bool = False
    ) -> list[tuple[Any, Any]]:
        """Places and values for the columns in `names`, in one table: the embeddings, one more that
        stands for a column to which the network is `blind`, and a row for each number."""
        slots = (self.size if blind else x[rows[name]] for name, x in self._slots if name in names)
        return [(places, 1) for places in slots] + [
            (self.size + 1 + j, 0 if blind else scores[rows[name]])
            for j, (name, scores) in enumerate(self._numbers)
            if name in names
        ]

    @cached_property
    def owners(self) -> Array:
        """The column of each row of that table, or None."""
        counts = [int(codes.max() - codes.min()) + 1 for _, codes in self._slots]
        embedded = np.repeat(np.array([name for name, _ in self._slots], object), counts)
        return np.array([*embedded, None, *(name for name, _ in self._numbers)], object)


def _stacked(columns: list[Array], count: int, dtype: Any) -> Array:
    return np.stack(columns, axis=1) if columns else np.zeros((count, 0), dtype)


def first_layer(weights: Weights, batch: Batch) -> Any:
    embedded = weights["table"][batch.codes].sum(1) if batch.codes.shape[1] else 0
    return embedded + batch.numbers @ weights["slopes"] + weights["bias"]


def relu(values: Any) -> Any:
    return values * (values > 0)


def normal(rng: np.random.Generator, scale: float, *shape: int) -> Array:
    return rng.normal(0, scale, shape).astype(np.float32)


def section(arrays: dict[str, Array], prefix: str) -> Weights:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
