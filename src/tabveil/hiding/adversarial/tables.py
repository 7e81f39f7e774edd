"""The game on a small discrete problem. Both players are tables, and z is summed over exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tabveil.hiding.adversarial import game
from tabveil.hiding.adversarial.constraints import PlayedBatch
from tabveil.hiding.adversarial.game import GameSchedule, Goal, play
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


class _TableData(NamedTuple):
    joint: Any
    costs: Any
    moves: Any
    rows: Any
    levels: Any
    groups: Any


@dataclass(frozen=True)
class _TableArena:
    full: bool
    funnel: bool
    """Whether the distortion is H(Y|Z) in nats."""
    solved: bool
    """Whether the adversary is the exact posterior, which is where log-loss would take it."""
    batch: int
    plain: bool
    """Whether the privatizer starts at random, and not near the identity."""

    def start(self, data: _TableData, key: Any) -> tuple[Any, Any]:
        secrets, kept, size = data.joint.shape
        noise = jax.random.normal(key, (secrets if self.full else 1, kept, size, size))
        near = 0 if self.plain else (1 + np.log(size)) * jnp.eye(size)
        return noise * (1 if self.funnel else 0.3) + near, jnp.zeros((kept * size, secrets))

    def release(self, privatizer: Any, data: _TableData, key: Any) -> PlayedBatch:
        """Without batches, each round redraws the joint within its sampling error. A channel that
        only just hides the counted rows would leak on the next ones."""
        joint = data.joint
        error = jax.random.normal(key, joint.shape) * jnp.sqrt(joint / data.rows)
        likely = jnp.maximum(joint + error, joint / 10)
        if self.batch:
            edges = jnp.cumsum(joint.ravel())
            below = (jax.random.uniform(key, (self.batch, 1)) * edges[-1] < edges).mean(0)
            joint = likely = jnp.diff(below, prepend=0).reshape(joint.shape)
        table = _table(privatizer, data.moves)
        costs = data.costs
        if self.funnel:
            pairs = (joint[..., None] * table).sum((0, 1)) + 1e-20
            costs = jnp.log(pairs.sum(0) / pairs)
        released = (likely[..., None] / likely.sum() * table).sum(2).reshape(len(joint), -1).T
        spent = jnp.broadcast_to((table * costs).sum(3), joint.shape)
        drift = groups = None
        if data.levels is not None:
            moved = (joint[..., None] * table).sum((0, 1, 2)) - joint.sum((0, 1))
            drift = moved @ data.levels / data.levels[0].sum() ** 0.5
        if data.groups is not None:
            groups = jnp.repeat(data.groups, joint[0].size, axis=0)
        return PlayedBatch(released, spent.ravel(), joint.ravel(), drift=drift, groups=groups)

    def guess(self, adversary: Any, data: _TableData, played: PlayedBatch) -> list[game.Belief]:
        logs = jax.lax.stop_gradient(jnp.log(played.view + 1e-20)) if self.solved else adversary
        prior = jax.lax.stop_gradient(played.view.sum(0))
        return [game.GroupBelief(jax.nn.log_softmax(logs), played.view, prior)]


def _table(weights: Any, moves: Any) -> Any:
    return jax.nn.softmax(jnp.where(moves, weights, -1e9))


def train(
    problems: Sequence[DiscreteProblem], goals: Goal, training: Training, funnel: bool = False
) -> Array:
    """A channel for each problem and goal, from one compiled loop. It may be over its budget."""
    thesis, schedule = training.penalty is not None, _SCHEDULE.under(training)
    solved = not thesis and training.loss is None
    schedule = replace(schedule, adversary_steps=0) if solved else schedule
    arena = _TableArena(problems[0].full, funnel, solved, schedule.batch, thesis)
    each = (_TableData(*(getattr(p, name) for name in _TableData._fields)) for p in problems)
    data = jax.tree.map(lambda *parts: np.stack(parts), *each)
    weights = np.asarray(play(arena, schedule, data, goals, shared=False), dtype=float)
    chances = np.exp(weights - weights.max(-1, keepdims=True)) * data.moves[:, None]
    return chances / chances.sum(-1, keepdims=True)
