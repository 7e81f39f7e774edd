"""Fit one column's distribution given some other columns: a small network, stopped early."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from tabveil.hiding.field import Field
from tabveil.hiding.inputs import HIDDEN, Batch, Weights, normal
from tabveil.hiding.transport.channel import logits
from tabveil.runtime.arrays import Array

_WIDTHS = (16, 48, 128, 256, 640)  # Outputs are padded to these, so few shapes are compiled.
_BATCH, _ROUND, _PATIENCE = 256, 60, 3  # Rows, steps and idle rounds. Judgements.
_OPTIMIZER = optax.adamw(4e-3, weight_decay=0.1)  # Judgements.


@dataclass(frozen=True, eq=False)
class Examples:
    batch: Batch
    masks: Batch
    field: Field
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


def fit(examples: Examples, rng: np.random.Generator) -> Weights:
    """The running mean of the weights is what is checked and kept: it is far less noisy."""
    train = np.arange(examples.checks, len(examples.levels))
    form, weights = _initial(examples, rng)
    state = (weights, weights, _OPTIMIZER.init(weights))
    data = jax.device_put((examples.batch, examples.levels.astype(np.int32)))
    checked = jax.tree.map(lambda part: part[: examples.checks], data)
    rounds = int(np.clip(40 * len(train) / (_BATCH * _ROUND), 12, 120))
    pace = min(1.0, math.sqrt(len(train) / 10_000))  # A small table is overfitted in one round.
    best, least, waited = weights, np.inf, 0
    for done in range(rounds):
        picks = rng.choice(train, (_ROUND, _BATCH)).astype(np.int32)
        rates = (pace, 1 / (8 + 0.25 * done * _ROUND))
        state, loss = _round(state, data, form, picks, rates, checked)
        waited = 0 if loss < least - 2e-4 else waited + 1
        if loss < least:
            best, least = state[1], loss
        if waited >= _PATIENCE + done // 8:
            break
    result = form.applied(jax.device_get(best))
    return result | {name: result[name][..., : examples.field.size] for name in ("outer", "base")}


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
