"""The game on continuous columns, in which the privatizer shifts each number and adds noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tabveil.hiding.adversarial import game, privatizer
from tabveil.hiding.adversarial.constraints import PlayedBatch
from tabveil.hiding.adversarial.game import GameSchedule, Goal, play
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import Batch, InputEncoder, Weights, first_layer
from tabveil.hiding.problem import HideProblem, length, take
from tabveil.runtime.arrays import Array

_SCHEDULE = GameSchedule(
    steps=1500,
    batch=256,
    rate=0.03,
    pace=0.5,
    adversary_steps=3,
    stiffness=2,
    price=0.02,
    first_price=1.0,
    sharpest=10,
)
_UNITS = 16  # Of each hidden layer. A judgement.
_MOST_GAUSSIAN_ALPHA = 4  # A judgement.
"""Past it, and under the worst prior, the adversary guesses a quantity's group instead."""


class _NetworkRows(NamedTuple):
    seen: Batch
    kept: Batch
    numbers: Any
    groups: list[Any]
    joint_groups: Any
    quantities: Any


class _NetworkData(NamedTuple):
    rows: _NetworkRows
    weights: Any
    priors: list[Any]
    count: Any
    """How many of `rows` are real. Padding lets all folds share one compiled loop."""


@dataclass(frozen=True)
class _NetworkArena:
    seen: int
    kept: int
    """The sizes of two embedding tables."""
    batch: int
    plain: bool
    keep_shares: bool
    groups: int
    """How many must be even, or 0."""

    def start(self, data: _NetworkData, key: Any) -> tuple[Weights, Weights]:
        rows, keys, size = data.rows, iter(jax.random.split(key, 16)), len(data.weights)

        def random(scale: float, *shape: int) -> Any:
            return scale * jax.random.normal(next(keys), shape)

        def layers(table: int, inputs: int, outputs: int, spread: float) -> Weights:
            return {
                "table": random(0.2, table, _UNITS),
                "slopes": random(max(inputs, 4) ** -0.5, inputs, _UNITS),
                "bias": random(0.3, _UNITS),
                "outer": random(spread, _UNITS, outputs),
                "direct": jnp.zeros((inputs, outputs)),
                "base": jnp.zeros(outputs),
            }

        first = layers(self.seen, rows.seen.numbers.shape[1], 2 * size, 0.1 * self.plain)
        guessed = 2 * rows.quantities.shape[1] + sum(map(len, data.priors))
        second = layers(self.kept, rows.kept.numbers.shape[1] + size, guessed, 0)
        return first | {"base": jnp.repeat(jnp.array([0, 0.1]), size)}, second

    def release(self, weights: Weights, data: _NetworkData, key: Any) -> PlayedBatch:
        """To keep shares, a column keeps its mean and variance. A last step does the rest."""
        picking, shaking, _ = jax.random.split(key, 3)
        picks = jax.random.randint(picking, (self.batch,), 0, data.count)
        rows = jax.tree.map(lambda column: column[picks], data.rows)
        result, before = privatizer.outputs(weights, rows.seen), rows.numbers
        numbers = privatizer.moved(result, before, jax.random.normal(shaking, before.shape))
        shifts, noises = jnp.split(result, 2, axis=1)
        costs = shifts**2 + noises**2
        moments = jnp.stack([shifts, before * shifts + costs / 2]).mean(1) * data.weights**0.5
        return PlayedBatch(
            (rows, numbers),
            costs @ data.weights,
            jnp.full(self.batch, 1 / self.batch),
            drift=moments.ravel() / 3 if self.keep_shares else None,
            groups=jax.nn.one_hot(rows.joint_groups, self.groups) if self.groups else None,
        )

    def guess(self, weights: Weights, data: _NetworkData, played: PlayedBatch) -> list[game.Belief]:
        rows, numbers = played.view
        if not self.plain:  # Shrinking a column would fool a slow adversary, and hide nothing.
            numbers = (numbers - numbers.mean(0)) / jnp.sqrt(numbers.var(0) + 1e-6)
        batch = Batch(rows.kept.codes, jnp.column_stack([rows.kept.numbers, numbers]))
        hidden = jax.nn.silu(first_layer(weights, batch))
        result = hidden @ weights["outer"] + batch.numbers @ weights["direct"] + weights["base"]
        size = rows.quantities.shape[1]
        beliefs = game.group_beliefs(result[:, 2 * size :], rows.groups, data.priors)
        if not size:
            return beliefs
        spread = jnp.clip(result[:, size : 2 * size], -7, 3)
        return [game.GaussianBelief(rows.quantities - result[:, :size], spread), *beliefs]


def train(problem: HideProblem, goals: Goal) -> list[dict[str, Array]]:
    """A privatizer's weights for each goal, all in one compiled loop."""
    training, data, roles = problem.training, _data(problem), problem.roles
    schedule = _SCHEDULE.under(training)
    sizes = (InputEncoder(fields, smooth=True).size for fields in (roles.observed, roles.kept))
    thesis, groups = training.penalty is not None, problem.even_groups
    arena = _NetworkArena(
        next(sizes), next(sizes), schedule.batch, thesis, problem.keep_shares, groups
    )
    trained = jax.device_get(play(arena, schedule, data, goals))
    return [{name: array[i] for name, array in trained.items()} for i in range(len(goals.budget))]


def _data(problem: HideProblem) -> _NetworkData:
    roles, measure, count = problem.roles, problem.measure, length(problem.fitted)
    rows = take(problem.fitted, np.arange(length(problem.rows)) % count)
    smooth = measure.alpha <= _MOST_GAUSSIAN_ALPHA and not measure.worst_prior
    smooth = smooth or problem.training.penalty is not None
    quantities = [f for f in roles.secrets if f.is_quantity and f.ordered == f.size and smooth]
    grouped = [f for f in roles.secrets if f not in quantities]
    groups = [f.groups[rows[f.name]] for f in grouped]
    counts = [np.bincount(f.groups, f.counts) for f in grouped]
    return _NetworkData(
        _NetworkRows(
            InputEncoder(roles.observed, smooth=True).read(rows),
            InputEncoder(roles.kept, smooth=True).read(rows),
            _columns(roles.free, [f.standard for f in roles.free], rows),
            groups,
            roles.groups(rows),
            _columns(quantities, [f.scores for f in quantities], rows),
        ),
        problem.weights,
        [count / count.sum() for count in counts],
        count,
    )


def _columns(fields: Sequence[RealColumn], values: Sequence[Array], rows: Rows) -> Array:
    columns = [value[rows[f.name]] for f, value in zip(fields, values, strict=True)]
    return np.column_stack([np.zeros((length(rows), 0)), *columns])
