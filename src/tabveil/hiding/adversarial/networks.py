"""The game on continuous columns, in which the privatizer shifts each number and adds noise."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tabveil.hiding.adversarial import privatizer
from tabveil.hiding.adversarial.beliefs import Belief, GaussianBelief, group_beliefs
from tabveil.hiding.adversarial.constraints import PlayedBatch
from tabveil.hiding.adversarial.game import Game, GameSchedule, Goal, play
from tabveil.hiding.adversarial.rows import Options, TrainingRows, priors_of
from tabveil.hiding.inputs import Batch, InputEncoder, Weights, normal
from tabveil.hiding.problem import HideProblem, length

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


class _NetworkArena(NamedTuple):
    """A batch's `own` are the free columns and the secret quantities, in standard deviations."""

    weights: Any
    priors: list[Any]
    options: Options

    def release(self, weights: Weights, batch: Any) -> PlayedBatch:
        """To keep shares, a column keeps its mean and variance. A last step does the rest."""
        rows, noise = batch
        result, before = privatizer.outputs(weights, rows.seen), rows.own[0]
        shifts, noises = jnp.split(result, 2, axis=1)
        costs = shifts**2 + noises**2
        moments = jnp.stack([shifts, before * shifts + costs / 2]).mean(1) * self.weights**0.5
        view = rows, privatizer.moved(result, before, noise)
        return self.options.played(view, rows, costs @ self.weights, moments.ravel() / 3)

    def guess(self, weights: Weights, played: PlayedBatch) -> list[Belief]:
        rows, numbers = played.view
        if not self.options.is_thesis:
            # Shrinking a column would fool a slow adversary, and hide nothing.
            numbers = (numbers - numbers.mean(0)) / jnp.sqrt(numbers.var(0) + 1e-6)
        batch = Batch(rows.kept.codes, jnp.column_stack([rows.kept.numbers, numbers]))
        result, size = privatizer.outputs(weights, batch, jax.nn.silu), rows.own[1].shape[1]
        beliefs = group_beliefs(result[:, 2 * size :], rows.secrets, self.priors)
        if not size:
            return beliefs
        spread = jnp.clip(result[:, size : 2 * size], -7, 3)
        return [GaussianBelief(rows.own[1] - result[:, :size], spread), *beliefs]


def train(problem: HideProblem, goals: Sequence[Goal], rng: np.random.Generator) -> list[Weights]:
    """A privatizer's arrays for each goal."""
    roles, fitted, measure = problem.roles, problem.fitted, problem.measure
    options, schedule = Options.of(problem), _SCHEDULE.under(problem.training)
    smooth = options.is_thesis or (
        measure.alpha <= _MOST_GAUSSIAN_ALPHA and not measure.worst_prior
    )
    quantities = [f for f in roles.secrets if f.is_quantity and f.ordered == f.size and smooth]
    grouped, size = [f for f in roles.secrets if f not in quantities], len(roles.free)
    own = (
        np.column_stack([f.standard[fitted[f.name]] for f in roles.free]),
        np.reshape([f.scores[fitted[f.name]] for f in quantities], (-1, length(fitted))).T,
    )
    seen, kept = (InputEncoder(fields, smooth=True) for fields in (roles.observed, roles.kept))
    rows = TrainingRows.of(problem, seen, kept, grouped, own)
    arena = _NetworkArena(problem.weights, priors_of(grouped), options)

    def layers(table: int, inputs: int, base: Any, spread: float) -> Weights:
        return {
            "table": normal(rng, 0.2, table, _UNITS),
            "slopes": normal(rng, max(inputs, 4) ** -0.5, inputs, _UNITS),
            "bias": normal(rng, 0.3, _UNITS),
            "outer": normal(rng, spread, _UNITS, len(base)),
            "direct": np.zeros((inputs, len(base))),
            "base": base,
        }

    def weights() -> tuple[Weights, Weights]:
        guessed = np.zeros(2 * len(quantities) + sum(map(len, arena.priors)))
        moves, spread = np.repeat([0, 0.1], size), 0.1 * options.is_thesis
        first = layers(seen.size, rows.seen.numbers.shape[1], moves, spread)
        return first, layers(kept.size, rows.kept.numbers.shape[1] + size, guessed, 0)

    batches = partial(rows.batches, schedule.batch, size, rng)
    trained = play([Game(arena, goal, weights(), batches) for goal in goals], schedule)
    return [{f"net.{name}": array for name, array in found.items()} for found in trained]
