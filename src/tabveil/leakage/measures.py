"""The four leakage measures of a discrete joint distribution.

Maximal leakage is from "An Operational Measure of Information Leakage" (Issa, Kamath and Wagner),
and the alpha family from "Tunable Measures for Information Leakage and Applications to
Privacy-Utility Tradeoffs" (Liao et al.).
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from tabveil.leakage.terms import (
    Measure,
    Unit,
    checked_alpha,
    checked_joint,
    in_unit,
    log,
    log_norm,
)
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError

_NEAR_ONE = 1e-7  # Near the square root of a float's precision.
"""Closer to alpha = 1 than this, rounding costs more than taking the limit does."""
_GAP, _MOST_STEPS = 1e-9, 5000  # Nats left to the capacity, and steps to it. Judgements.


def mutual_information(joint: ArrayLike, *, unit: Unit) -> float:
    """I(X;Z): how much Z lowers an attacker's log-loss on X."""
    table = checked_joint(joint)
    x, z = np.nonzero(table)
    ratio = np.log(table[x, z]) - np.log(table.sum(1)[x]) - np.log(table.sum(0)[z])
    return in_unit(table[x, z] @ ratio, unit)


def maximal_leakage(joint: ArrayLike, *, unit: Unit) -> float:
    """The log of the most that Z multiplies the chance of guessing any function of X."""
    return in_unit(math.log(_channel(joint).max(0).sum()), unit)


def alpha_leakage(joint: ArrayLike, alpha: float, *, unit: Unit) -> float:
    """Arimoto's information: Shannon's at alpha = 1, and the gain in guessing X itself at ∞."""
    if checked_alpha(alpha) - 1 < _NEAR_ONE:
        return mutual_information(joint, unit=unit)
    table = _support(joint)
    after = log_norm(log_norm(log(table), alpha), 1)
    before = log_norm(log(table.sum(1)), alpha)
    return in_unit(float(after - before) / (1 - 1 / alpha), unit)


def maximal_alpha_leakage(joint: ArrayLike, alpha: float, *, unit: Unit) -> float:
    """The most alpha-leakage about any function of X.

    It is mutual information at alpha = 1, jumps to the channel's capacity just above, and rises to
    maximal leakage at ∞.
    """
    if checked_alpha(alpha) == 1:
        return mutual_information(joint, unit=unit)
    if alpha > 1 / _GAP:
        return maximal_leakage(joint, unit=unit)
    return in_unit(_capacity(log(_channel(joint)), max(alpha, 1 + _NEAR_ONE)), unit)


def leakage_of(joint: ArrayLike, measure: Measure, unit: Unit) -> float:
    function = maximal_alpha_leakage if measure.worst_prior else alpha_leakage
    return function(joint, measure.alpha, unit=unit)


def joint_from_samples(secret: ArrayLike, release: ArrayLike) -> Array:
    """The empirical joint distribution, with values in sorted order.

    Either argument may have several columns, which then count as one value. A measure of it is
    too high by about (|X| - 1)(|Z| - 1) / 2n nats or more, so use `leakage_from_guesses` when most
    released rows are unique.
    """
    x, z = _codes(secret), _codes(release)
    if len(x) != len(z):
        raise SettingError(
            f"The secret has {len(x):,} rows and the release {len(z):,}. Give one of each per row."
        )
    counts = np.zeros((x.max() + 1, z.max() + 1))
    np.add.at(counts, (x, z), 1)
    return counts / len(x)


def _codes(samples: ArrayLike) -> Array:
    array = np.asarray(samples)
    if array.ndim not in (1, 2) or not array.size:
        raise SettingError("Samples must be a list of values, or a table with a row for each.")
    columns = (array.astype(str) if array.dtype == object else array).reshape(len(array), -1).T
    return combined((np.unique(x, return_inverse=True)[1] for x in columns), len(array))


def combined(codes: Iterable[Array], count: int) -> Array:
    """One code from 0 for each combination that occurs in `count` rows."""
    result = np.zeros(count, np.int64)
    for column in codes:
        result = np.unique(result * (column.max() + 1) + column, return_inverse=True)[1]
    return result


def _support(joint: ArrayLike) -> Array:
    table = checked_joint(joint)
    return table[table.any(1)][:, table.any(0)]


def _channel(joint: ArrayLike) -> Array:
    table = _support(joint)
    return table / table.sum(1, keepdims=True)


def _capacity(channel: Array, alpha: float) -> float:
    """Sibson's information at its best prior, by Arimoto's iteration with an adaptive step.

    `channel` holds logarithms. The largest divergence bounds the capacity from above.
    """

    def evaluate(prior: Array) -> tuple[float, Array]:
        output = log_norm(prior[:, None] / alpha + channel, alpha)
        total = log_norm(output, 1)
        powered = channel + (1 / alpha - 1) * (output - total)
        return float(total) / (1 - 1 / alpha), log_norm(powered, alpha, 1) / (1 - 1 / alpha)

    prior, step = np.full(len(channel), -math.log(len(channel))), 1.0
    value, divergences = evaluate(prior)
    for _ in range(_MOST_STEPS):
        if divergences.max() - value < _GAP or step < 1e-6:
            break
        moved = prior + step * (divergences - divergences.max())
        moved -= log_norm(moved, 1)
        higher, slopes = evaluate(moved)
        if higher > value:
            prior, value, divergences, step = moved, higher, slopes, step * 1.5
        else:
            step /= 4
    return value
