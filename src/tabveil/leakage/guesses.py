"""Leakage as an attacker's guesses show it, and the loss that scores them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tabveil.leakage.terms import Measure, Name, Unit, checked_alpha, finite, in_unit, log, log_norm
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError

_LEAST = 1e-9  # A judgement.
"""One guess of exactly 0 for the truth would otherwise cancel all the others."""
_PRIOR_STEPS = 60  # Of Arimoto's iteration. A judgement: any prior gives a lower bound.


def alpha_loss(probability: ArrayLike, alpha: float) -> Array:
    """The loss for giving `probability` to the truth: -log p (nats) at alpha = 1, 1 - p at ∞."""
    chance, power = finite(probability, "A probability"), 1 - 1 / checked_alpha(alpha)
    if chance.min() < 0 or chance.max() > 1:
        raise SettingError("A probability must lie between 0 and 1.")
    return -np.expm1(power * log(chance)) / power + 0.0 if power else -log(chance) + 0.0


def leakage_from_guesses(
    secret: ArrayLike,
    guesses: ArrayLike,
    measure: Name = "mi",
    alpha: float | None = None,
    *,
    unit: Unit,
) -> float:
    """A lower bound on the leakage, up to sampling error. It is tight for a perfect attacker.

    `secret` (rows,) holds codes from 0. `guesses` (rows, codes) holds an attacker's probabilities
    for rows that it was not trained on.
    """
    return in_unit(shown_by(secret, guesses, Measure.named(measure, alpha)), unit)


def shown_by(secret: ArrayLike, guesses: ArrayLike, measure: Measure) -> float:
    """`leakage_from_guesses` in nats. It is negative for guesses worse than none."""
    truth, logs = _checked(secret, guesses)
    own = np.log(np.bincount(truth) / len(truth))
    if not measure.worst_prior:
        return _information(truth, _tilted(logs, truth, measure.alpha), own, measure.alpha)
    members = [np.flatnonzero(truth == x) for x in range(len(own))]
    prior, power = np.zeros(len(own)), 1 - 1 / measure.alpha
    for _ in range(1 if measure.alpha == math.inf else _PRIOR_STEPS):
        scores = _tilted(logs - own + prior, truth, measure.alpha)
        means = np.array([_log_power_mean(scores[m], power) for m in members])
        if measure.alpha < math.inf:
            prior = means / measure.alpha
    return float(log_norm(means, 1)) if means.max() > -math.inf else -math.inf


def _information(truth: Array, scores: Array, prior: Array, alpha: float) -> float:
    """The attacker's score, less that of one who knows only the prior."""
    blind = _tilted(np.broadcast_to(prior, (len(truth), len(prior))), truth, alpha)
    return _log_power_mean(scores, 1 - 1 / alpha) - _log_power_mean(blind, 1 - 1 / alpha)


def _log_power_mean(logs: Array, power: float) -> float:
    """log(mean of exp(logs)^power) / power. At power 0 that is the mean of `logs`."""
    top, weights = logs.max(), np.full(len(logs), 1 / len(logs))
    if power == 0 or top == -math.inf:
        return float(weights @ logs)
    with np.errstate(divide="ignore"):
        return float(top + np.log1p(max(weights @ np.expm1(power * (logs - top)), -1)) / power)


def _tilted(logs: Array, truth: Array, alpha: float) -> Array:
    """The truth's log-probability under the best strategy for alpha-loss: Q^alpha, rescaled."""
    gaps = logs - logs.max(1, keepdims=True)
    sharp = np.where(gaps > -1e-12, 0.0, -np.inf) if alpha == math.inf else alpha * gaps
    return sharp[np.arange(len(truth)), truth] - log_norm(sharp, 1, 1)


def _checked(secret: ArrayLike, guesses: ArrayLike) -> tuple[Array, Array]:
    """Without the codes that no row has."""
    codes, chances = finite(secret, "The secret"), finite(guesses, "The guesses")
    if chances.ndim != 2 or codes.shape != chances.shape[:1] or chances.min() < 0:
        raise SettingError("The guesses must be a matrix of probabilities, a row for each secret.")
    if not np.isin(codes, np.arange(chances.shape[1])).all():
        raise SettingError(
            f"The secret must hold codes from 0 to {chances.shape[1] - 1}, one for each column of "
            "the guesses."
        )
    present, truth = np.unique(codes.astype(int), return_inverse=True)
    return truth, np.log(np.maximum(chances[:, present], _LEAST))
