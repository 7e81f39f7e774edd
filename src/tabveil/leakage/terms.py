"""What the measures share: their names, their units, and the checks on their arguments."""

import math
import numbers
from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError, suggest

Unit = Literal["bits", "nats"]
Name = Literal["mi", "maximal", "alpha", "maximal-alpha"]


@dataclass(frozen=True)
class Measure:
    """All four measures are alpha-leakage: under the secret's own prior, or under the worst one."""

    alpha: float = 1.0
    worst_prior: bool = False

    @classmethod
    def named(cls, name: str, alpha: float | None = None) -> Self:
        if name not in get_args(Name):
            raise SettingError(
                f"The leakage measure {name!r} is unknown. {suggest(str(name), get_args(Name))}"
            )
        if name in ("mi", "maximal"):
            if alpha is not None:
                raise SettingError(
                    f"The measure {name!r} takes no alpha. Choose 'alpha' or 'maximal-alpha'.",
                    "alpha",
                )
            return cls(math.inf, True) if name == "maximal" else cls()
        if alpha is None:
            raise SettingError(
                f"The measure {name!r} needs an alpha. Give one from 1 to inf.", "alpha"
            )
        order = checked_alpha(alpha)
        return cls(order, name == "maximal-alpha" and order > 1)

    def __str__(self) -> str:
        if self.alpha == 1:
            return "mutual information"
        if self.worst_prior and self.alpha == math.inf:
            return "maximal leakage"
        return f"{'maximal ' if self.worst_prior else ''}alpha-leakage (alpha = {self.alpha:g})"


def checked_alpha(alpha: float) -> float:
    if not isinstance(alpha, numbers.Real) or not float(alpha) >= 1:
        raise SettingError(f"Alpha must be a number from 1 to inf, not {alpha!r}.", "alpha")
    return float(alpha)


def in_unit(nats: float, unit: str) -> float:
    """Rounding can leave a measure just below zero, and a poor attacker far below."""
    if unit not in get_args(Unit):
        raise SettingError(f"The unit must be 'bits' or 'nats', not {unit!r}.", "unit")
    return max(0.0, float(nats)) / (math.log(2) if unit == "bits" else 1)


def finite(values: ArrayLike, what: str) -> Array:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not array.size or not np.isfinite(array).all():
        raise SettingError(f"{what} must be an array of finite numbers. Remove any missing value.")
    return array


def checked_joint(joint: ArrayLike) -> Array:
    """Probabilities or counts, scaled to sum to 1."""
    table = finite(joint, "A joint distribution")
    if table.ndim != 2 or table.min() < 0 or table.sum() == 0:
        raise SettingError(
            "A joint distribution must be a matrix of probabilities or counts, none negative and "
            "not all zero, with a row for each value of the secret."
        )
    return table / table.sum()


def log(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(values)


def log_norm(logs: Array, order: float, axis: int = 0) -> Array:
    """The logarithm of the `order`-norm of exp(`logs`), with no overflow at any order."""
    top = logs.max(axis)
    if order == math.inf:
        return top
    return top + np.log(np.exp(order * (logs - np.expand_dims(top, axis))).sum(axis)) / order
