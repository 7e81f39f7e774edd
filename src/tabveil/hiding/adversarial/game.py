"""The training loop. It knows an `Arena`'s players only by the adversary's beliefs.

Compiling takes longer than most training. So first weights and batches are drawn by NumPy, and one
compiled loop serves every round, fold and budget.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tabveil.hiding.adversarial import counting
from tabveil.hiding.adversarial.beliefs import Belief, power
from tabveil.hiding.adversarial.constraints import Multipliers, PlayedBatch
from tabveil.hiding.settings import Training
from tabveil.runtime.events import report

_CLIP, _DUAL_RATE = 0.5, 0.025  # SGD's longest gradient, and the multiplier's step. Judgements.
_ROUND = 100  # Steps between reports of progress.
_LEAST_PULL, _COOLING = 0.3, 0.7
"""Judgements: nats for a unit of the other constraints' charge when the budget is slack, and the
share of the temperature that is gone by the end."""
_THESIS: Any = {"steps": 8000, "batch": 200, "rate": 1e-3, "pace": 1.0, "adversary_steps": 1}
"""The thesis's own schedule: 200 epochs of 8,000 rows."""


class Goal(NamedTuple):
    budget: float
    alpha: float
    worst_prior: bool
    penalty: float


class Arena(Protocol):
    """A tree of arrays, in JAX's sense."""

    def release(self, weights: Any, batch: Any) -> PlayedBatch: ...

    def guess(self, weights: Any, played: PlayedBatch) -> list[Belief]: ...


class Game(NamedTuple):
    arena: Arena
    goal: Goal
    weights: tuple[Any, Any]
    """The privatizer's and the adversary's, to start from."""
    batches: Callable[[tuple[int, ...]], Any]
    """Draws the rows and the noise of an array of batches, of that shape."""


@dataclass(frozen=True, kw_only=True)
class GameSchedule:
    """An arena's usual settings. They are judgements, checked as a whole by benchmarks/thesis."""

    steps: int
    batch: int
    rate: float
    """The adversary's. The privatizer's is `pace` times as much."""
    pace: float = 1.0
    adversary_steps: int
    stiffness: float
    """How hard the multiplier answers one batch's excess. Noisy batches need less."""
    price: float
    """The least that a unit of distortion costs, in nats, so that none is spent for nothing."""
    first_price: float
    sharpest: float
    """The alpha that stands in for infinity at the end. Training starts from 3."""
    simultaneous: bool = False
    """Whether the adversary also learns from the privatizer's own batch, which costs no release."""
    momentum: float = 0.9
    temperature: float = 0.0
    """The first reward for a nat of entropy, in units of distortion."""
    decay: float = 0.0
    """Adam's own weight decay."""
    training: Training = field(default_factory=Training)

    def under(self, training: Training) -> "GameSchedule":
        """With the thesis's settings if its objective is asked for, and then the user's own."""
        usual = self if training.penalty is None else replace(self, **_THESIS)
        steps, batch = training.steps or usual.steps, training.batch or usual.batch
        rate = training.learning_rate or usual.rate
        return replace(usual, steps=steps, batch=batch, rate=rate, training=training)

    def optimizers(self) -> tuple[Any, Any]:
        """The privatizer's and the adversary's."""
        turns = self.adversary_steps + self.simultaneous
        return self._optimizer(self.rate * self.pace, 1), self._optimizer(self.rate, turns)

    def _optimizer(self, rate: float, turns: int) -> Any:
        training, is_thesis = self.training, self.training.penalty is not None
        rates = (
            rate if is_thesis else optax.cosine_decay_schedule(rate, self.steps * turns or 1, 0.003)
        )
        if training.optimizer == "adam":
            rule = optax.adamw(
                rates, self.momentum, 0.999 if is_thesis else 0.99, weight_decay=self.decay
            )
        else:
            rule = optax.chain(optax.clip_by_global_norm(_CLIP), optax.sgd(rates))
        return optax.flatten(optax.chain(optax.add_decayed_weights(training.weight_decay), rule))


def play(games: Sequence[Game], schedule: GameSchedule) -> list[Any]:
    """Each game's trained privatizer. They train side by side, so their arrays' shapes agree."""

    def stacked(trees: Any) -> Any:
        return jax.tree.map(lambda *parts: np.stack(parts), *trees)

    arena, _, weights, batches = games[0]
    shapes = jax.eval_shape(functools.partial(_state, schedule), arena, weights, batches(()))
    state = jax.tree.map(lambda x: np.zeros((len(games), *x.shape), x.dtype), shapes)
    fixed, weights = stacked(x[:2] for x in games), stacked(x.weights for x in games)
    fixed, weights, state = jax.device_put((fixed, weights, state))
    for done in range(0, schedule.steps, _ROUND):
        report("Training networks", done / schedule.steps)
        drawn = stacked(x.batches((_ROUND, schedule.adversary_steps + 1)) for x in games)
        steps = done, min(done + _ROUND, schedule.steps)
        weights, state = _rounds(
            schedule, steps, *fixed, drawn, jax.block_until_ready(weights), state
        )
    trained = jax.device_get(weights[0])
    return [jax.tree.map(lambda x, i=i: x[i], trained) for i in range(len(games))]


class _State(NamedTuple):
    """What training carries beside the weights. It all starts from 0."""

    moments: tuple[Any, Any]
    worst_priors: list[Any]
    log_price: Any
    """The multiplier of the budget, relative to the schedule's `first_price`."""
    multipliers: Multipliers
    moved: list[Any]
    """The counting adversary's running means."""


def _state(schedule: GameSchedule, arena: Arena, weights: Any, batch: Any) -> _State:
    """One with the right shapes."""
    played, (hiding, seeking) = arena.release(weights[0], batch), schedule.optimizers()
    return _State(
        (hiding.init(weights[0]), seeking.init(weights[1])),
        [belief.prior for belief in arena.guess(weights[1], played)],
        0.0,
        Multipliers.start(played),
        [counts.moved for counts in played.counts],
    )


@functools.partial(jax.jit, static_argnums=0)
def _rounds(schedule: GameSchedule, steps: tuple[Any, Any], *own: Any) -> Any:
    """Those `steps` of each game. The arrays in `own` have the game on their first axis."""

    def train(arena: Arena, goal: Goal, batches: Any, *start: Any) -> Any:
        def step(number: Any, carried: Any) -> Any:
            turns = jax.tree.map(lambda x: x[number - steps[0]], batches)
            return _step(schedule, arena, goal, turns, number / schedule.steps, *carried)

        return jax.lax.fori_loop(*steps, step, start)

    if len(own[1].budget) == 1:  # A batch of one would get slower matrix products.
        return jax.tree.map(lambda x: x[None], train(*jax.tree.map(lambda x: x[0], own)))
    return jax.vmap(train)(*own)


def _step(
    schedule: GameSchedule,
    arena: Arena,
    goal: Goal,
    turns: Any,
    done: Any,
    weights: Any,
    state: _State,
) -> tuple[Any, _State]:
    """`turns` are the privatizer's batch and then the adversary's. `done` is a share."""
    training, (hiding, seeking) = schedule.training, schedule.optimizers()
    privatizer, adversary = zip(weights, state.moments, strict=True)
    alpha = jnp.minimum(goal.alpha, 3 * (schedule.sharpest / 3) ** done)
    log_price = state.log_price + np.log(schedule.first_price)
    price = jnp.exp(jnp.minimum(log_price, 12))
    # Entropy alone moves about exp(-1 / temperature) of the cells to each of some ten other levels.
    hottest = 1 / jnp.log(10 / jnp.clip(goal.budget, 1e-4, 1))
    temperature = jnp.minimum(schedule.temperature, hottest) * (1 - _COOLING * done)

    def learn(player: Any, played: PlayedBatch) -> Any:
        slopes = jax.grad(lambda w: _loss(training, goal, arena.guess(w, played)))(player[0])
        return _updated(seeking, slopes, *player)

    def seek(player: Any, batch: Any) -> tuple[Any, None]:
        return learn(player, arena.release(privatizer[0], batch)), None

    if schedule.adversary_steps:
        adversary = jax.lax.scan(seek, adversary, jax.tree.map(lambda x: x[1:], turns))[0]

    def objective(weights: Any) -> tuple[Any, Any]:
        played = arena.release(weights, jax.tree.map(lambda x: x[0], turns))
        beliefs = arena.guess(adversary[0], played)
        pairs = zip(beliefs, state.worst_priors, strict=True)
        leaked, priors = zip(
            *(b.leakage(alpha, x, goal.worst_prior) for b, x in pairs), strict=True
        )
        is_custom = training.loss or training.penalty is not None
        leakage = -_loss(training, goal, beliefs) if is_custom else sum(leaked)
        leakage += counting.charge(state.moved, played.counts)
        charge, push = _charge(schedule, goal, played, price)
        charge += (price + _LEAST_PULL) * state.multipliers.charge(played)
        return leakage + charge - price * temperature * played.entropy, (priors, push, played)

    slopes, (priors, push, played) = jax.grad(objective, has_aux=True)(privatizer[0])
    if schedule.simultaneous:
        adversary = learn(adversary, played)
    weights, moments = zip(_updated(hiding, slopes, *privatizer), adversary, strict=True)
    least = np.log(schedule.price / schedule.first_price)
    log_price = jnp.maximum(state.log_price + _DUAL_RATE * jnp.clip(push, -2, 2), least)
    others = state.multipliers.after(played), counting.renewed(state.moved, played.counts)
    return weights, _State(moments, list(priors), log_price, *others)


def _updated(optimizer: Any, slopes: Any, weights: Any, moments: Any) -> tuple[Any, Any]:
    updates, moments = optimizer.update(slopes, moments, weights)
    return optax.apply_updates(weights, updates), moments


def _charge(schedule: GameSchedule, goal: Goal, played: PlayedBatch, price: Any) -> tuple[Any, Any]:
    """What the distortion adds to the privatizer's loss, and how hard its excess pushes the price.

    By default this is the exponential method of multipliers on the batch's mean, which has one
    pace whatever the scale of the leakage.
    """
    if schedule.training.penalty is not None:
        return goal.penalty * played.shares @ jax.nn.relu(played.costs - goal.budget) ** 2, 0.0
    spent = played.shares @ played.costs
    excess = jnp.clip(jax.lax.stop_gradient(spent) / (goal.budget + 1e-9) - 1, -1, 1)
    push = jnp.clip(schedule.stiffness * excess, -3, 3)
    return jnp.maximum(price * jnp.exp(push), schedule.price) * spent, push


def _loss(training: Training, goal: Goal, beliefs: list[Belief]) -> Any:
    """The adversary's. Log-loss serves every measure, as the best guess for any alpha follows from
    the true posterior. The thesis uses the alpha-loss itself."""

    def of(scores: Any) -> Any:
        if training.loss:
            return training.loss(jnp.exp(jnp.maximum(scores, -60)))
        if training.penalty is None:
            return -scores
        return -jnp.expm1(power(goal.alpha) * scores) / power(goal.alpha)

    return sum(belief.mean(of) for belief in beliefs)
