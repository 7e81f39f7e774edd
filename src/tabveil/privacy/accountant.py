"""The budget of one run, in approximate zero-concentrated differential privacy (rho, delta)."""

import decimal
import functools
import math
import numbers
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from tabveil.privacy.noise import epsilon_of
from tabveil.runtime.errors import SettingError, TabveilError

MIN_EPSILON, MAX_EPSILON = 1e-6, 1e9
MIN_DELTA = 1e-100


@dataclass(frozen=True)
class Charge:
    """One answer's cost. `delta` is the chance of a thresholded release going wrong."""

    purpose: str
    rho: float
    delta: float = 0.0


@dataclass(frozen=True)
class Budget:
    """The user's (epsilon, delta), and the (rho, threshold_delta) that implies it."""

    epsilon: float
    delta: float
    rho: float
    threshold_delta: float

    @classmethod
    def of(cls, epsilon: float, delta: float, *, thresholds: bool) -> "Budget":
        """With `thresholds`, half of delta is set aside for them; the conversion gets the rest."""
        check_guarantee(epsilon, delta)
        aside = delta / 2 if thresholds else 0.0
        return cls(float(epsilon), float(delta), rho_of(epsilon, delta - aside), aside)


def check_guarantee(epsilon: float, delta: float) -> None:
    if not _is_number(epsilon) or not MIN_EPSILON <= epsilon <= MAX_EPSILON:
        raise SettingError(
            f"epsilon must be a positive number, from {MIN_EPSILON:g} to {MAX_EPSILON:g}, not "
            f"{epsilon!r}. Smaller is more private; 1 is a common choice.",
            "epsilon",
        )
    if not _is_number(delta) or not MIN_DELTA <= delta < 1:
        raise SettingError(
            f"delta must lie strictly between 0 and 1 (at least {MIN_DELTA:g}), not {delta!r}. "
            "Keep it far below 1 / rows; the default is 1e-9.",
            "delta",
        )


def rounded_up(value: float) -> str:
    """A budget to four digits, never understated."""
    return f"{float(decimal.Context(4, decimal.ROUND_CEILING).create_decimal(f'{value:.9g}')):g}"


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


@functools.cache
def rho_of(epsilon: float, delta: float) -> float:
    """The largest rho that OpenDP converts to at most `epsilon` at `delta`."""
    log = -math.log(delta)
    # Bun and Steinke's closed form, rho + 2 √(rho ln(1/δ)), is valid but loose.
    loose = (epsilon / (math.sqrt(log + epsilon) + math.sqrt(log))) ** 2 * (1 - 1e-9)
    if epsilon > 1000:  # The two agree closely here, and OpenDP's arithmetic overflows further on.
        return loose
    # Canonne, Kamath and Steinke's conversion at its best Rényi order, which is 1 + `above`.
    low, high = 0.01, 1e15
    for _ in range(4):
        above = np.geomspace(low, high, 300)
        rhos = (epsilon - (log - np.log1p(above)) / above + np.log1p(1 / above)) / (1 + above)
        low, high = above.take(rhos.argmax() + np.array([-1, 1]), mode="clip")
    rho, margin = min(float(rhos.max()), 4 * loose), 1e-10  # More would rest on delta alone.
    while epsilon_of(rho := rho * (1 - margin), delta) > epsilon:
        margin = min(4 * margin, 0.5)
    return rho


class Accountant:
    """Adds up charges exactly, and refuses the one that would pass the budget."""

    def __init__(self, budget: Budget, whole: "Accountant | None" = None) -> None:
        self.budget, self._whole = budget, whole
        self.charges: list[Charge] = []
        self._rho = Fraction(budget.rho)
        self._delta = Fraction(budget.threshold_delta)

    @property
    def rho_left(self) -> float:
        """Slightly under the truth, so that rounded shares of it never add up to more."""
        return float(self._rho) * (1 - 1e-9)

    @property
    def delta_left(self) -> float:
        return float(self._delta) * (1 - 1e-9)

    def part(self, rho: float, delta: float = 0.0) -> "Accountant":
        """For a step that may spend so much. Its charges are made here too."""
        return Accountant(replace(self.budget, rho=rho, threshold_delta=delta), self)

    def charge(self, charge: Charge) -> None:
        if not (0 < charge.rho < math.inf and 0 <= charge.delta < 1):
            raise TabveilError(f"{charge} is not a valid cost: rho must be positive and finite.")
        if Fraction(charge.rho) > self._rho or Fraction(charge.delta) > self._delta:
            raise TabveilError(
                f"The budget is overdrawn: {charge.purpose} asked for rho {charge.rho:.6g} and "
                f"delta {charge.delta:.3g}, but rho {float(self._rho):.6g} and delta "
                f"{float(self._delta):.3g} are left."
            )
        if self._whole is not None:
            self._whole.charge(charge)
        self._rho -= Fraction(charge.rho)
        self._delta -= Fraction(charge.delta)
        self.charges.append(charge)
