"""The training loop. It knows an `Arena`'s players only by the adversary's beliefs."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax

from tabveil.hiding.adversarial import tallies
from tabveil.hiding.adversarial.constraints import Multipliers, PlayedBatch
from tabveil.hiding.settings import Training
from tabveil.runtime.events import report

_CLIP, _DUAL_RATE = 0.5, 0.025  # SGD's longest gradient, and the multiplier's step. Judgements.
_ROUND = 100  # Steps between reports of progress.
_LEAST_PULL, _COOLING = 0.3, 0.7
"""Judgements: nats for a unit of the other constraints' charge when the budget is slack, and the
share of the heat that is gone by the end."""
_THESIS: Any = {"steps": 8000, "batch": 200, "rate": 1e-3, "pace": 1.0, "adversary_steps": 1}
"""The thesis's own schedule: 200 epochs of 8,000 rows."""


class GroupBelief(NamedTuple):
    logs: Any
    """(releases, values): the adversary's log-probabilities."""
    mass: Any
    """(releases, values): how often each value is the truth. It sums to 1."""
    prior: Any

    def mean(self, function: Callable[[Any], Any]) -> Any:
        """Of a function of the truth's log-probability."""
        return (self.mass * function(self.logs)).sum()

    def start(self) -> Any:
        return _log(self.prior)

    def leakage(self, alpha: Any, prior: Any) -> tuple[Any, Any]:
        """Alpha-leakage under a log-prior, up to a constant, and a log-prior that leaks more.

        That is one step of Arimoto's iteration, whose limit gives maximal alpha-leakage.
        """
        shift = jnp.where(self.prior > 0, prior - _log(self.prior), 0)
        tilted = jax.nn.log_softmax(alpha * (self.logs + shift))
        shares = jax.lax.stop_gradient(self.mass.sum(0))
        gains = (self.mass * jnp.expm1(_power(alpha) * tilted)).sum(0)
        means = jnp.maximum(gains / (shares + 1e-20), -1 + 1e-6)
        # A rare value is absent from many batches, which says nothing of it.
        worse = jnp.where(shares > 0, jnp.log1p(means) / (_power(alpha) * alpha), prior)
        value = jnp.log1p(jax.nn.softmax(shift + _log(shares)) @ means) / _power(alpha)
        return value, jnp.maximum(jax.nn.log_softmax(worse), -20)


class GaussianBelief(NamedTuple):
    """Both are (records, quantities)."""

    errors: Any
    log_variances: Any

    def _scores(self, alpha: Any) -> Any:
        """The density raised to `alpha` and rescaled is the same one, narrower."""
        spread = self.log_variances - jnp.log(alpha)
        return -(self.errors**2 * jnp.exp(-spread) + spread + jnp.log(2 * jnp.pi)).sum(1) / 2

    def mean(self, function: Callable[[Any], Any]) -> Any:
        return function(self._scores(1.0)).mean()

    def start(self) -> Any:
        return jnp.zeros(())

    def leakage(self, alpha: Any, prior: Any) -> tuple[Any, Any]:
        gain = jnp.expm1(_power(alpha) * self._scores(alpha)).mean()
        return jnp.log1p(jnp.maximum(gain, -1 + 1e-6)) / _power(alpha), prior


Belief = GroupBelief | GaussianBelief


def group_beliefs(scores: Any, groups: list[Any], priors: list[Any]) -> list[Belief]:
    """For each secret, from its next columns of `scores`, which are log-odds against the prior."""
    beliefs: list[Belief] = []
    for truth, prior in zip(groups, priors, strict=True):
        own, scores = scores[:, : len(prior)], scores[:, len(prior) :]
        mass = jax.nn.one_hot(truth, len(prior)) / len(truth)
        beliefs.append(GroupBelief(jax.nn.log_softmax(own + jnp.log(prior)), mass, prior))
    return beliefs


def _power(alpha: Any) -> Any:
    """(alpha - 1) / alpha. It stops short of 0, where log1p and expm1 already give the limit."""
    return jnp.maximum(1 - 1 / alpha, 1e-6)


def _log(chances: Any) -> Any:
    return jnp.log(chances + 1e-30)


class Goal(NamedTuple):
    """One game's problem. `play` takes arrays of these, and trains them side by side."""

    budget: Any
    alpha: Any
    worst_prior: Any
    penalty: Any
    seed: Any


class Arena(Protocol):
    """Hashable, as it is compiled in. Its arrays come as `data`."""

    def start(self, data: Any, key: Any) -> tuple[Any, Any]:
        """The privatizer's and the adversary's first weights."""

    def release(self, privatizer: Any, data: Any, key: Any) -> PlayedBatch: ...

    def guess(self, adversary: Any, data: Any, played: PlayedBatch) -> list[Belief]: ...


@dataclass(frozen=True, kw_only=True)
class GameSchedule:
    """An arena's usual settings. They are judgements, checked as a whole in benchmarks/thesis."""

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
    heat: float = 0.0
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


def play(arena: Arena, schedule: GameSchedule, data: Any, goals: Goal, shared: bool = True) -> Any:
    """A trained privatizer for each goal. Unless `shared`, each has its own `data` too."""
    data, goals = jax.device_put((data, goals))
    state = _for_each(_start, arena, schedule, shared, data, goals)
    for done in range(0, schedule.steps, _ROUND):
        report("Training networks", done / schedule.steps)
        steps = done, min(done + _ROUND, schedule.steps)
        state = _for_each(_train, arena, schedule, shared, data, goals, state, steps=steps)
        jax.block_until_ready(state)
    return state[0].weights


@functools.partial(jax.jit, static_argnums=range(4))
def _for_each(
    function: Any,
    arena: Arena,
    schedule: GameSchedule,
    shared: bool,
    data: Any,
    *own: Any,
    **same: Any,
) -> Any:
    """`function` for each game, of which the arrays in `own` have one on their first axis."""
    one = functools.partial(function, arena, schedule, **same)
    if len(own[0].budget) == 1 and shared:  # A batch of one would get slower matrix products.
        return jax.tree.map(lambda x: x[None], one(data, *jax.tree.map(lambda x: x[0], own)))
    return jax.vmap(one, (None if shared else 0, *[0] * len(own)))(data, *own)


class _Player(NamedTuple):
    weights: Any
    moments: Any

    def moved(self, optimizer: Any, slopes: Any) -> "_Player":
        updates, moments = optimizer.update(slopes, self.moments, self.weights)
        return _Player(optax.apply_updates(self.weights, updates), moments)


def _start(arena: Arena, schedule: GameSchedule, data: Any, goal: Goal) -> Any:
    key = jax.random.key(goal.seed)
    first, second = arena.start(data, key)
    played = arena.release(first, data, key)
    priors = [belief.start() for belief in arena.guess(second, data, played)]
    players = (
        _Player(x, y.init(x)) for x, y in zip((first, second), _optimizers(schedule), strict=True)
    )
    multipliers = jnp.log(schedule.first_price), Multipliers.start(played)
    state = (*players, priors, *multipliers, list(played.tallies))
    # With the types that a step gives back, or the second round would be compiled anew.
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), state)


def _train(
    arena: Arena, schedule: GameSchedule, data: Any, goal: Goal, state: Any, steps: tuple[Any, Any]
) -> Any:
    training, key = schedule.training, jax.random.key(goal.seed)
    hiding, seeking = _optimizers(schedule)
    # Heat alone moves about exp(-1 / heat) of the cells to each of some ten other levels.
    heat = jnp.minimum(schedule.heat, 1 / jnp.log(10 / jnp.clip(goal.budget, 1e-4, 1)))

    def guesses(adversary: Any, played: PlayedBatch) -> list[Belief]:
        return arena.guess(adversary, data, played)

    def learn(adversary: _Player, played: PlayedBatch) -> _Player:
        slopes = jax.grad(lambda w: _loss(training, goal, guesses(w, played)))
        return adversary.moved(seeking, slopes(adversary.weights))

    def step(number: Any, state: Any) -> Any:
        privatizer, adversary, priors, multiplier, others, counted = state
        keys = jax.random.split(jax.random.fold_in(key, number), schedule.adversary_steps + 1)
        alpha = jnp.minimum(goal.alpha, 3 * (schedule.sharpest / 3) ** (number / schedule.steps))

        def seek(player: _Player, key: Any) -> tuple[_Player, None]:
            return learn(player, arena.release(privatizer.weights, data, key)), None

        if schedule.adversary_steps:
            adversary = jax.lax.scan(seek, adversary, keys[1:])[0]

        def objective(weights: Any) -> tuple[Any, Any]:
            played = arena.release(weights, data, keys[0])
            beliefs = guesses(adversary.weights, played)
            pairs = [
                b.leakage(alpha, jnp.where(goal.worst_prior, worst, b.start()))
                for b, worst in zip(beliefs, priors, strict=True)
            ]
            leakage = sum(value for value, _ in pairs)
            if training.loss or training.penalty is not None:
                leakage = -_loss(training, goal, beliefs)
            leakage += tallies.charge(counted, played.tallies)
            charge, excess = _charge(schedule, goal, played, multiplier)
            reward = heat * (1 - _COOLING * number / schedule.steps) * played.entropy
            price = jnp.exp(jnp.minimum(multiplier, 12))
            charge += (price + _LEAST_PULL) * others.charge(played) - price * reward
            return leakage + charge, ([prior for _, prior in pairs], excess, played)

        slopes, (priors, excess, played) = jax.grad(objective, has_aux=True)(privatizer.weights)
        if schedule.simultaneous:
            adversary = learn(adversary, played)
        rise = _DUAL_RATE * jnp.clip(schedule.stiffness * excess, -2, 2)
        multiplier = jnp.maximum(multiplier + rise, jnp.log(schedule.price))
        privatizer = privatizer.moved(hiding, slopes)
        counted = tallies.renewed(counted, played.tallies)
        return privatizer, adversary, priors, multiplier, others.after(played), counted

    return jax.lax.fori_loop(*steps, step, state)


def _optimizers(schedule: GameSchedule) -> tuple[Any, Any]:
    """The privatizer's and the adversary's."""
    turns = schedule.adversary_steps + schedule.simultaneous
    return _optimizer(schedule, schedule.rate * schedule.pace, 1), _optimizer(
        schedule, schedule.rate, turns
    )


def _optimizer(schedule: GameSchedule, rate: float, turns: int) -> Any:
    training = schedule.training
    decayed = optax.cosine_decay_schedule(rate, max(1, schedule.steps * turns), 0.003)
    rates = decayed if training.penalty is None else rate
    if training.optimizer == "adam":
        rule = optax.adamw(
            rates,
            b1=schedule.momentum,
            b2=0.99 if training.penalty is None else 0.999,
            weight_decay=schedule.decay,
        )
    else:
        rule = optax.chain(optax.clip_by_global_norm(_CLIP), optax.sgd(rates))
    return optax.flatten(optax.chain(optax.add_decayed_weights(training.weight_decay), rule))


def _charge(
    schedule: GameSchedule, goal: Goal, played: PlayedBatch, multiplier: Any
) -> tuple[Any, Any]:
    """What the distortion adds to the privatizer's loss, and its excess as a share of the budget.

    By default this is the exponential method of multipliers on the batch's mean, which has one
    pace whatever the scale of the leakage. `multiplier` is a logarithm.
    """
    spent = played.shares @ played.costs
    excess = jnp.clip(jax.lax.stop_gradient(spent) / (goal.budget + 1e-9) - 1, -1, 1)
    push = jnp.clip(schedule.stiffness * excess, -3, 3)
    if schedule.training.penalty is not None:
        return goal.penalty * played.shares @ jax.nn.relu(played.costs - goal.budget) ** 2, 0.0
    return jnp.maximum(jnp.exp(jnp.minimum(multiplier, 12) + push), schedule.price) * spent, excess


def _loss(training: Training, goal: Goal, beliefs: list[Belief]) -> Any:
    """The adversary's. Log-loss serves every measure, as the best guess for any alpha follows from
    the true posterior. The thesis uses the alpha-loss itself."""

    def of(scores: Any) -> Any:
        if training.loss:
            return training.loss(jnp.exp(jnp.maximum(scores, -60)))
        if training.penalty is None:
            return -scores
        return -jnp.expm1(_power(goal.alpha) * scores) / _power(goal.alpha)

    return sum(belief.mean(of) for belief in beliefs)
