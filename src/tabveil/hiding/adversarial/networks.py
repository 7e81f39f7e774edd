"""The game between two networks, on sampled rows and sampled releases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tabveil.hiding.adversarial import game, privatizer
from tabveil.hiding.adversarial.game import GameSchedule, Goal, PlayedBatch, play
from tabveil.hiding.field import Field
from tabveil.hiding.inputs import HIDDEN, Batch, InputEncoder, Weights, first_layer, relu
from tabveil.hiding.problem import HideProblem, Rows, length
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
_MOST_GAUSSIAN_ALPHA = 4  # A judgement.
"""Past it, and under the worst prior, the adversary guesses a quantity's group instead."""


class _EncodedRows(NamedTuple):
    seen: Batch
    kept: Batch
    numbers: Any
    levels: list[Any]
    groups: list[Any]
    quantities: Any


class _NetworkData(NamedTuple):
    rows: _EncodedRows
    costs: list[Any]
    places: list[Any]
    """Each level as a number, so that the adversary need not learn their order."""
    priors: list[Any]


@dataclass(frozen=True)
class _NetworkArena:
    seen: int
    kept: int
    """The sizes of two embedding tables."""
    hidden: int
    batch: int
    plain: bool

    def start(self, data: _NetworkData, key: Any) -> tuple[Weights, Weights]:
        rows, keys = data.rows, iter(jax.random.split(key, 16 + len(data.costs)))
        size, sizes = rows.numbers.shape[1], [len(costs) for costs in data.costs]

        def random(scale: float, *shape: int) -> Any:
            return scale * jax.random.normal(next(keys), shape)

        def layers(table: int, inputs: int, outputs: int, spread: float) -> Weights:
            return {
                "table": random(0.2, table, self.hidden),
                "slopes": random(max(inputs, 4) ** -0.5, inputs, self.hidden),
                "bias": random(0.3, self.hidden),
                "outer": random(spread, self.hidden, outputs),
                "direct": jnp.zeros((inputs, outputs)),
                "base": jnp.zeros(outputs),
            }

        base = [np.zeros(size), np.full(size, 0.1)]
        base += [np.append([0 if self.plain else 2 + np.log(n), 1], np.zeros(n)) for n in sizes]
        first = layers(self.seen, rows.seen.numbers.shape[1], sum(map(len, base)), 0.1 * self.plain)
        guessed = 2 * rows.quantities.shape[1] + sum(map(len, data.priors))
        second = layers(self.kept, rows.kept.numbers.shape[1] + size + len(sizes), guessed, 0)
        second["levels"] = [random(0.2, n, self.hidden) for n in sizes]
        if sizes:
            second["inner"] = random(self.hidden**-0.5, self.hidden, self.hidden)
        return first | {"base": jnp.array(np.concatenate(base))}, second

    def release(self, weights: Weights, data: _NetworkData, key: Any) -> PlayedBatch:
        """A drawn level passes its gradient straight through to the chances that it came from."""
        picking, shaking, drawing = jax.random.split(key, 3)
        picks = jax.random.randint(picking, (self.batch,), 0, len(data.rows.numbers))
        rows = jax.tree.map(lambda column: column[picks], data.rows)
        result, size = privatizer.outputs(weights, rows.seen), rows.numbers.shape[1]
        numbers = privatizer.moved(
            result, rows.numbers, jax.random.normal(shaking, rows.numbers.shape)
        )
        spent, start, drawn = (result[:, : 2 * size] ** 2).sum(1), 2 * size, []
        uniform = jax.random.uniform(drawing, (len(rows.levels), self.batch, 1))
        for levels, costs, share in zip(rows.levels, data.costs, uniform, strict=True):
            own = jax.nn.one_hot(levels, len(costs))
            chances = jax.nn.softmax(privatizer.logits(result, start, own, costs[levels]))
            chosen = jnp.minimum((jnp.cumsum(chances, 1) < share).sum(1), len(costs) - 1)
            soft = chances - jax.lax.stop_gradient(chances)
            drawn.append(jax.nn.one_hot(chosen, len(costs)) + soft)
            spent, start = spent + (chances * costs[levels]).sum(1), start + 2 + len(costs)
        even = jnp.full(self.batch, 1 / self.batch)
        return PlayedBatch((rows, numbers, drawn), spent / (size + len(drawn)), even)

    def guess(self, weights: Weights, data: _NetworkData, played: PlayedBatch) -> list[game.Belief]:
        rows, numbers, drawn = played.view
        if not self.plain:  # Shrinking a column would fool a slow adversary, and hide nothing.
            numbers = (numbers - numbers.mean(0)) / jnp.sqrt(numbers.var(0) + 1e-6)
        places = [hot @ place for hot, place in zip(drawn, data.places, strict=True)]
        batch = Batch(rows.kept.codes, jnp.column_stack([rows.kept.numbers, numbers, *places]))
        embedded = (hot @ table for hot, table in zip(drawn, weights["levels"], strict=True))
        hidden = jax.nn.silu(first_layer(weights, batch) + sum(embedded))
        if "inner" in weights:
            hidden = hidden + relu(hidden @ weights["inner"])
        result = hidden @ weights["outer"] + batch.numbers @ weights["direct"] + weights["base"]
        size = rows.quantities.shape[1]
        start, spread = 2 * size, jnp.clip(result[:, size : 2 * size], -7, 3)
        beliefs: list[game.Belief] = []
        if size:
            beliefs.append(game.GaussianBelief(rows.quantities - result[:, :size], spread))
        for groups, prior in zip(rows.groups, data.priors, strict=True):
            logs = jax.nn.log_softmax(result[:, start : start + len(prior)] + jnp.log(prior))
            beliefs.append(
                game.GroupBelief(logs, jax.nn.one_hot(groups, len(prior)) / self.batch, prior)
            )
            start += len(prior)
        return beliefs


def train(problem: HideProblem, goals: Goal) -> list[dict[str, Array]]:
    """A privatizer's weights for each goal, all in one compiled loop."""
    training, data, roles = problem.training, _data(problem), problem.roles
    has_levels = bool(data.costs)
    schedule = replace(_SCHEDULE, rate=0.01 if has_levels else _SCHEDULE.rate).under(training)
    sizes = (InputEncoder(fields, smooth=True).size for fields in (roles.observed, roles.kept))
    hidden, thesis = HIDDEN if has_levels else 16, training.penalty is not None
    arena = _NetworkArena(next(sizes), next(sizes), hidden, schedule.batch, thesis)
    trained = jax.device_get(play(arena, schedule, data, goals))
    return [{name: array[i] for name, array in trained.items()} for i in range(len(goals.budget))]


def _data(problem: HideProblem) -> _NetworkData:
    roles, rows, measure = problem.roles, problem.fitted, problem.measure
    continuous, others = privatizer.split(roles)
    smooth = measure.alpha <= _MOST_GAUSSIAN_ALPHA and not measure.worst_prior
    smooth = smooth or problem.training.penalty is not None
    quantities = [f for f in roles.secrets if f.is_quantity and f.ordered == f.size and smooth]
    grouped = [f for f in roles.secrets if f not in quantities]
    groups = [f.groups[rows[f.name]] for f in grouped]
    counts = [np.bincount(f.groups, f.counts) for f in grouped]
    return _NetworkData(
        _EncodedRows(
            InputEncoder(roles.observed, smooth=True).read(rows),
            InputEncoder(roles.kept, smooth=True).read(rows),
            _columns(continuous, [f.standard for f in continuous], rows),
            [f.levels[rows[f.name]] for f in others],
            groups,
            _columns(quantities, [f.scores for f in quantities], rows),
        ),
        [f.level_costs() for f in others],
        [f.scores[f.middles] * f.numeric for f in others],
        [count / count.sum() for count in counts],
    )


def _columns(fields: Sequence[Field], values: Sequence[Array], rows: Rows) -> Array:
    columns = [value[rows[f.name]] for f, value in zip(fields, values, strict=True)]
    return np.column_stack([np.zeros((length(rows), 0)), *columns])
