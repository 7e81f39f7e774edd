"""An adversary's beliefs about one secret, and the leakage that they show."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class GroupBelief(NamedTuple):
    logs: Any
    """(releases, values): the adversary's log-probabilities."""
    mass: Any
    """(releases, values): how often each value is the truth. It sums to 1."""
    prior: Any

    def mean(self, function: Callable[[Any], Any]) -> Any:
        """Of a function of the truth's log-probability."""
        return (self.mass * function(self.logs)).sum()

    def leakage(self, alpha: Any, worst: Any, use_worst: Any) -> tuple[Any, Any]:
        """Alpha-leakage up to a constant, under the true prior or the log-prior `worst`; and a
        log-prior that leaks more.

        That is one step of Arimoto's iteration, whose limit gives maximal alpha-leakage.
        """
        shift = jnp.where(use_worst & (self.prior > 0), worst - _log(self.prior), 0)
        tilted = jax.nn.log_softmax(alpha * (self.logs + shift))
        shares = jax.lax.stop_gradient(self.mass.sum(0))
        gains = (self.mass * jnp.expm1(power(alpha) * tilted)).sum(0)
        means = jnp.maximum(gains / (shares + 1e-20), -1 + 1e-6)
        # A rare value is absent from many batches, which says nothing of it.
        worse = jnp.where(shares > 0, jnp.log1p(means) / (power(alpha) * alpha), worst)
        value = jnp.log1p(jax.nn.softmax(shift + _log(shares)) @ means) / power(alpha)
        return value, jnp.maximum(jax.nn.log_softmax(worse), -20)


class GaussianBelief(NamedTuple):
    """Both arrays are (records, quantities)."""

    errors: Any
    log_variances: Any
    prior: float = 0.0
    """It has no worst prior."""

    def _scores(self, alpha: Any) -> Any:
        """The density raised to `alpha` and rescaled is the same one, narrower."""
        spread = self.log_variances - jnp.log(alpha)
        return -(self.errors**2 * jnp.exp(-spread) + spread + jnp.log(2 * jnp.pi)).sum(1) / 2

    def mean(self, function: Callable[[Any], Any]) -> Any:
        return function(self._scores(1.0)).mean()

    def leakage(self, alpha: Any, worst: Any, use_worst: Any) -> tuple[Any, Any]:
        gain = jnp.expm1(power(alpha) * self._scores(alpha)).mean()
        return jnp.log1p(jnp.maximum(gain, -1 + 1e-6)) / power(alpha), worst


Belief = GroupBelief | GaussianBelief


def group_beliefs(scores: Any, groups: list[Any], priors: list[Any]) -> list[Belief]:
    """For each secret, from its next columns of `scores`, which are log-odds against the prior."""
    beliefs: list[Belief] = []
    for truth, prior in zip(groups, priors, strict=True):
        own, scores = scores[:, : len(prior)], scores[:, len(prior) :]
        mass = jax.nn.one_hot(truth, len(prior)) / len(truth)
        beliefs.append(GroupBelief(jax.nn.log_softmax(own + jnp.log(prior)), mass, prior))
    return beliefs


def power(alpha: Any) -> Any:
    """(alpha - 1) / alpha. It stops short of 0, where log1p and expm1 already give the limit."""
    return jnp.maximum(1 - 1 / alpha, 1e-6)


def _log(chances: Any) -> Any:
    return jnp.log(chances + 1e-30)
