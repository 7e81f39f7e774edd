"""The game on a small discrete problem. Both players are tables, and z is summed over exactly."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from tabveil.hiding.adversarial.beliefs import Belief, GroupBelief
from tabveil.hiding.adversarial.constraints import PlayedBatch
from tabveil.hiding.adversarial.game import Game, GameSchedule, Goal, play
from tabveil.hiding.discrete import DiscreteProblem
from tabveil.hiding.settings import Training
from tabveil.runtime.arrays import Array

_SCHEDULE = GameSchedule(
    steps=2500,
    batch=0,
    rate=0.08,
    adversary_steps=4,
    stiffness=20,
    price=1e-3,
    first_price=1e-3,
    sharpest=300,
)


class _TableArena(NamedTuple):
    """A `DiscreteProblem`'s arrays. With no `costs`, the distortion is H(Y|Z) in nats."""

    costs: Any
    moves: Any
    levels: Any
    groups: Any

    def release(self, weights: Any, batch: Any) -> PlayedBatch:
        joint, likely = batch
        table, costs = jax.nn.softmax(jnp.where(self.moves, weights, -1e9)), self.costs
        pairs = (joint[..., None] * table).sum((0, 1))
        if costs is None:
            costs = jnp.log((pairs + 1e-20).sum(0) / (pairs + 1e-20))
        released = (likely[..., None] * table).sum(2).reshape(len(joint), -1).T
        spent = jnp.broadcast_to((table * costs).sum(3), joint.shape)
        drift = groups = None
        if self.levels is not None:
            drift = (pairs.sum(0) - joint.sum((0, 1))) @ self.levels / self.levels[0].sum() ** 0.5
        if self.groups is not None:
            groups = jnp.repeat(self.groups, joint[0].size, axis=0)
        return PlayedBatch(released, spent.ravel(), joint.ravel(), drift=drift, groups=groups)

    def guess(self, weights: Any, played: PlayedBatch) -> list[Belief]:
        """With no weights it is the exact posterior, which is where log-loss would take it."""
        released = jax.lax.stop_gradient(played.view)
        logs = weights if weights.size else jnp.log(released + 1e-20)
        return [GroupBelief(jax.nn.log_softmax(logs), played.view, released.sum(0))]


def _joints(
    problem: DiscreteProblem, batch: int, rng: np.random.Generator, shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """For the distortion, and for the leakage. Without batches, the second is redrawn within its
    sampling error: a channel that only just hides the counted rows would leak on the next ones."""
    joint, whole = problem.joint, (*shape, *problem.joint.shape)
    if batch:
        return (rng.multinomial(batch, joint.ravel(), shape).reshape(whole) / batch,) * 2
    likely = np.maximum(rng.normal(joint, np.sqrt(joint / problem.rows), whole), joint / 10)
    return np.broadcast_to(joint, whole), likely / likely.sum((-3, -2, -1), keepdims=True)


def train(
    problems: Sequence[tuple[DiscreteProblem, Goal]],
    training: Training,
    rng: np.random.Generator,
    funnel: bool = False,
) -> list[Array]:
    """A channel for each problem. It may be over its budget."""
    is_thesis, schedule, games = training.penalty is not None, _SCHEDULE.under(training), []
    learns = is_thesis or training.loss is not None
    for problem, goal in problems:
        secrets, kept, size = problem.joint.shape
        privatizer = rng.normal(0, 1 if funnel else 0.3, (*problem.seen.shape, size))
        if not is_thesis:
            privatizer += (1 + np.log(size)) * np.eye(size)
        weights = privatizer, np.zeros((kept * size, secrets) if learns else 0)
        costs = None if funnel else problem.costs
        arena = _TableArena(costs, problem.moves, problem.levels, problem.groups)
        games.append(Game(arena, goal, weights, partial(_joints, problem, schedule.batch, rng)))
    trained = play(games, schedule if learns else replace(schedule, adversary_steps=0))
    pairs = zip(problems, trained, strict=True)
    return [softmax(np.where(x.moves, w.astype(float), -np.inf), -1) for (x, _), w in pairs]
