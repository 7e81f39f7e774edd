"""The optimum for a distribution that is known, with no table."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tabveil.hiding.discrete import DiscreteProblem
from tabveil.hiding.settings import OBSERVATIONS, check_amount, check_choice
from tabveil.leakage.gaussian import checked_covariance, gaussian_information
from tabveil.leakage.terms import Measure, Unit, checked_joint, finite, in_unit
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import LimitError, SettingError

MOST_ENTRIES = 250_000  # Of the channel. A judgement, for the solver's time.


@dataclass(frozen=True, eq=False)
class Optimum:
    """The least leakage within a budget, and a mechanism that reaches it."""

    leakage: float
    distortion: float
    """What the mechanism spends. It is less than the budget if more would buy nothing."""
    channel: Array
    """Discrete: P(z | x, y) at [x, y, z], or P(z | y) at [y, z]. Gaussian: the matrix that the
    observed vector, (X, Y) or Y, is multiplied by."""
    noise: Array | None = None
    """Gaussian: the covariance of the noise that is then added."""


def optimal_channel(
    joint: ArrayLike,
    distortion: float,
    *,
    unit: Unit,
    leakage: str = "mi",
    alpha: float | None = None,
    observe: str = "full",
    costs: ArrayLike | None = None,
) -> Optimum:
    """The best release of Y for the distribution `joint[x, y]`.

    `costs[y, z]` is the distortion of releasing z for y. By default any change costs 1.
    """
    from tabveil.hiding.exact.program import optimal_tables

    table, measure = checked_joint(joint), Measure.named(leakage, alpha)
    check_choice("observe", observe, OBSERVATIONS)
    size = table.shape[1]
    if table.size * size > MOST_ENTRIES:
        raise LimitError(
            f"The channel would have more than {MOST_ENTRIES:,} entries. Merge some values, or "
            "give rows to `tabveil.hide` with method='transport' or 'adversarial'."
        )
    prices = 1 - np.eye(size) if costs is None else finite(costs, "The costs")
    if prices.shape != (size, size) or prices.min() < 0 or prices.diagonal().any():
        raise SettingError(
            f"The costs must be a {size} by {size} matrix, none negative, with 0 on its diagonal."
        )
    discrete = DiscreteProblem(table[:, None, :], prices, observe == "full")
    (best,) = optimal_tables(discrete, measure, [check_amount("distortion", distortion)])
    reached = in_unit(discrete.leakage(best, measure), unit)
    return Optimum(reached, discrete.distortion(best), best[:, 0] if discrete.full else best[0, 0])


def optimal_gaussian(
    covariance: ArrayLike, sensitive: int, distortion: float, *, unit: Unit, observe: str = "full"
) -> Optimum:
    """The release of Y with the least mutual information, when (X, Y) is Gaussian with mean 0.

    X is the first `sensitive` coordinates. The distortion is the mean over Y's coordinates of the
    squared error, in Y's own units.
    """
    from tabveil.hiding.exact.program import optimal_maps, released_covariance, squared_error

    matrix = checked_covariance(covariance, sensitive)
    check_choice("observe", observe, OBSERVATIONS)
    budgets = [check_amount("distortion", distortion)]
    ((gain, noise),) = optimal_maps(matrix, sensitive, observe == "full", budgets)
    leakage = gaussian_information(released_covariance(matrix, gain, noise), sensitive, unit=unit)
    return Optimum(leakage, squared_error(matrix, gain, noise), gain, noise @ noise.T)
