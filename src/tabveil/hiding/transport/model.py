"""Fit one column's distribution given some other columns: a small network, stopped early."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from tabveil.hiding.field import RealColumn
from tabveil.hiding.inputs import HIDDEN, Batch, Weights, normal
from tabveil.hiding.transport.channel import logits
from tabveil.runtime.arrays import Array

_WIDTHS = (16, 48, 128, 256, 640)  # Outputs are padded to these, so few shapes are compiled.
_BATCH, _ROUND, _PATIENCE = 256, 60, 4  # Rows, steps and idle rounds. Judgements.
_FURTHER = 1.5  # Rounds on all rows, for each round that the best model took. A judgement.
_OPTIMIZER = optax.adamw(4e-3, weight_decay=0.1)  # Judgements.


@dataclass(frozen=True, eq=False)
class Examples:
    batch: Batch
    masks: Batch
    field: RealColumn
    levels: Array
    checks: int
    """The first rows, which are not trained on and say when to stop."""


class _WeightMap(NamedTuple):
    """What turns the trained weights into the network's own."""

    masks: Batch
    trends: Any
    """(2, levels): a number's rank and its square, along which all its levels learn together."""
    freedom: float
    """How fast each level learns alone."""

    def applied(self, weights: Weights) -> Weights:
        return {name: array for name, array in weights.items() if name != "trend"} | {
            "table": weights["table"] * self.masks.codes,
            "slopes": weights["slopes"] * self.masks.numbers,
            "outer": weights["outer"] * self.freedom + weights["trend"] @ self.trends,
        }


class ColumnModel:
    """The running mean of the weights is what is checked and kept: it is far less noisy."""

    def __init__(self, examples: Examples, rng: np.random.Generator) -> None:
        """Train until the checked rows say to stop."""
        self._examples, self._rng = examples, rng
        self._form, weights = _initial(examples, rng)
        self._data = jax.device_put((examples.batch, examples.levels.astype(np.int32)))
        self._checked = jax.tree.map(lambda part: part[: examples.checks], self._data)
        rows, state = (
            len(examples.levels) - examples.checks,
            (weights, weights, _OPTIMIZER.init(weights)),
        )
        self._pace = min(1.0, math.sqrt(rows / 10_000))  # A small table is overfitted in one round.
        self._best, self._rounds, least, waited = state, 0, np.inf, 0
        for done in range(int(np.clip(40 * rows / (_BATCH * _ROUND), 12, 120))):
            state, loss = self._round(state, examples.checks, 0.25 * done)
            waited = 0 if loss < least - 2e-4 else waited + 1
            if loss < least:
                self._best, self._rounds, least = state, done + 1, loss
            if waited >= _PATIENCE + done // 8:
                break

    def _round(self, state: Any, first: int, memory: float) -> Any:
        picks = self._rng.integers(first, len(self._examples.levels), (_ROUND, _BATCH), np.int32)
        rates = (self._pace, 1 / (8 + memory * _ROUND))
        return _round(state, self._data, self._form, picks, rates, self._checked)

    def finish(self) -> None:
        """Train on, with the checked rows too.

        Stopping for the best likelihood leaves out small differences between groups, which cost
        that little and serve an attacker well.
        """
        state = (self._best[1], *self._best[1:])
        for done in range(math.ceil(_FURTHER * self._pace**2 * self._rounds)):
            state = self._best = self._round(state, 0, 0.5 * done)[0]

    def weights(self) -> Weights:
        result, size = self._form.applied(jax.device_get(self._best[1])), self._examples.field.size
        return result | {name: result[name][..., :size] for name in ("outer", "base")}


def _initial(examples: Examples, rng: np.random.Generator) -> tuple[_WeightMap, Weights]:
    field = examples.field
    width = next(w for w in _WIDTHS if w >= field.size)
    base, trends = np.full(width, -30, np.float32), np.zeros((2, width), np.float32)
    counts = np.bincount(examples.levels, minlength=field.size) + 0.5
    base[: field.size] = np.log(counts / counts.sum())
    ranks = field.scores[field.middles[: field.ordered]]
    trends[:, : field.ordered] = ranks, ranks**2 / 4
    weights = {
        "table": normal(rng, 0.1, len(examples.masks.codes), HIDDEN),
        "slopes": normal(rng, 0.1, len(examples.masks.numbers), HIDDEN),
        "bias": normal(rng, 0, HIDDEN),
        "inner": normal(rng, HIDDEN**-0.5, HIDDEN, HIDDEN),
        "shift": normal(rng, 0, HIDDEN),
        "outer": normal(rng, 0, HIDDEN, width),
        "trend": normal(rng, 0, HIDDEN, 2),
        "base": base,
    }
    return _WeightMap(examples.masks, trends, 0.3 if field.continuous else 1.0), weights


def _loss(weights: Weights, form: _WeightMap, data: tuple[Batch, Any]) -> Any:
    batch, levels = data
    scores = logits(form.applied(weights), batch)
    return optax.softmax_cross_entropy(scores, jax.nn.one_hot(levels, scores.shape[1])).mean()


@jax.jit
def _round(state: Any, data: Any, form: _WeightMap, picks: Any, rates: Any, checked: Any) -> Any:
    pace, forgetting = rates

    def step(state: Any, rows: Any) -> tuple[Any, None]:
        weights, mean, moments = state
        slopes = jax.grad(_loss)(weights, form, jax.tree.map(lambda part: part[rows], data))
        updates, moments = _OPTIMIZER.update(slopes, moments, weights | {"base": 0.0})
        weights = jax.tree.map(lambda old, update: old + pace * update, weights, updates)
        return (weights, optax.incremental_update(weights, mean, forgetting), moments), None

    state = jax.lax.scan(step, state, picks)[0]
    return state, _loss(state[1], form, checked)
