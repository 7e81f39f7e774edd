"""Fit one column's distribution given some other columns: a small network, stopped early."""

import copy
import math
from dataclasses import dataclass

import numpy as np

from tabveil.hiding.field import RealColumn
from tabveil.hiding.inputs import HIDDEN, Weights, normal
from tabveil.hiding.transport.channel import chances_of, layers
from tabveil.hiding.transport.layers import Descent, Design
from tabveil.runtime.adam import Adam
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint

_BATCH, _ROUND, _PATIENCE = 256, 60, 4  # Rows, steps and idle rounds. Judgements.
_FURTHER = 1.5  # Rounds on all rows, for each round that the best model took. A judgement.
_ADAM, _RATE, _DECAY = Adam(0.1, 0.001, 1e-30, 1e-8), 4e-3, 0.1  # AdamW's. Judgements.


@dataclass(frozen=True, eq=False)
class Examples:
    design: Design
    size: int
    """The design's columns. The last is the bias."""
    field: RealColumn
    levels: Array
    checks: int
    """The first rows, which are not trained on and say when to stop."""


class ColumnModel:
    """The running mean of the weights is what is checked and kept."""

    def __init__(self, examples: Examples, rng: np.random.Generator) -> None:
        """Train until the checked rows say to stop."""
        self._examples, self._rng, field = examples, rng, examples.field
        # The levels of a number learn together along its rank and the square of that, and those
        # of a continuous one only slowly each alone.
        self._trends = np.zeros((2, field.size), np.float32)
        ranks = field.scores[field.middles[: field.ordered]]
        self._trends[:, : field.ordered] = ranks, ranks**2 / 4
        self._freedom = 0.3 if field.continuous else 1.0
        rows, descent = len(examples.levels) - examples.checks, Descent(self._initial(), _ADAM)
        self._pace = min(1.0, math.sqrt(rows / 10_000))  # A small table is overfitted in one round.
        self._best, self._rounds, least, waited = descent, 0, np.inf, 0
        for done in range(int(np.clip(40 * rows / (_BATCH * _ROUND), 12, 120))):
            self._round(descent, examples.checks, 0.25 * done)
            loss = self._checked_loss(descent.mean)
            waited = 0 if loss < least - 2e-4 else waited + 1
            if loss < least:
                self._best, self._rounds, least = copy.deepcopy(descent), done + 1, loss
            if waited >= _PATIENCE + done // 8:
                break

    def finish(self) -> None:
        """Train on, with the checked rows too.

        Stopping for the best likelihood leaves out small differences between groups, which cost
        that little and serve an attacker well.
        """
        self._best.weights = copy.deepcopy(self._best.mean)
        for done in range(math.ceil(_FURTHER * self._pace**2 * self._rounds)):
            self._round(self._best, 0, 0.5 * done)

    def weights(self) -> Weights:
        return copy.deepcopy(self._applied(self._best.mean))

    def _initial(self) -> Weights:
        examples, rng = self._examples, self._rng
        counts = np.bincount(examples.levels, minlength=examples.field.size) + 0.5
        first = normal(rng, 0.1, examples.size, HIDDEN)
        first[-1] = 0
        return {
            "first": first,
            "inner": normal(rng, HIDDEN**-0.5, HIDDEN, HIDDEN),
            "shift": normal(rng, 0, HIDDEN),
            "outer": normal(rng, 0, HIDDEN, len(counts)),
            "trend": normal(rng, 0, HIDDEN, 2),
            "base": np.log(counts / counts.sum(), dtype=np.float32),
        }

    def _applied(self, trained: Weights) -> Weights:
        """The network's own weights."""
        outer = trained["outer"] * self._freedom + trained["trend"] @ self._trends
        return {name: x for name, x in trained.items() if name != "trend"} | {"outer": outer}

    def _checked_loss(self, trained: Weights) -> float:
        weights, count = self._applied(trained), self._examples.checks
        first = self._examples.design.rows(np.arange(count)).times(weights["first"])
        chances = chances_of(layers(weights, first)[-1])
        return -float(
            np.log(chances[self._examples.levels[:count], np.arange(count)] + 1e-30).mean()
        )

    def _round(self, descent: Descent, first: int, memory: float) -> None:
        checkpoint()
        rate, examples = _RATE * self._pace, self._examples
        decayed = [array for name, array in descent.weights.items() if name != "base"]
        for rows in self._rng.integers(first, len(examples.levels), (_ROUND, _BATCH)):
            slopes = self._slopes(
                descent.weights, examples.design.rows(rows), examples.levels[rows]
            )
            for array in decayed:
                array *= 1 - rate * _DECAY
            descent.step(slopes, rate, 1 / (8 + memory * _ROUND))

    def _slopes(self, trained: Weights, design: Design, levels: Array) -> Weights:
        """Of the mean log-loss, by backpropagation through `layers`."""
        weights = self._applied(trained)
        active, inner, hidden, scores = layers(weights, design.times(weights["first"]))
        errors = chances_of(scores)
        errors[levels, np.arange(len(levels))] -= 1
        errors /= len(levels)
        outer, at_hidden = hidden.T @ errors.T, errors.T @ weights["outer"].T
        at_inner = at_hidden * (inner > 0)
        at_first = at_hidden + (at_inner @ weights["inner"].T) * (active > 0)
        return {
            "first": design.slopes(at_first, len(weights["first"])),
            "inner": active.T @ at_inner,
            "shift": at_inner.sum(0),
            "outer": outer * self._freedom,
            "trend": outer @ self._trends.T,
            "base": errors.sum(1),
        }
