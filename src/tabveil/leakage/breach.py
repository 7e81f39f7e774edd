"""The (rho1, rho2) check of "Limiting Privacy Breaches in Privacy Preserving Data Mining"
(Evfimievski, Gehrke and Srikant)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tabveil.leakage.terms import checked_joint
from tabveil.runtime.errors import SettingError


@dataclass(frozen=True)
class Breach:
    """Seeing column `release` of the joint moves belief in row `secret` from prior to posterior."""

    secret: int
    release: int
    prior: float
    posterior: float


def breaches(joint: ArrayLike, rho1: float, rho2: float) -> list[Breach]:
    """Each belief in a value, or in its absence, that rises from under `rho1` to over `rho2`."""
    if not 0 < rho1 < rho2 < 1:
        raise SettingError(f"A breach needs 0 < rho1 < rho2 < 1, not {rho1!r} and {rho2!r}.")
    table = checked_joint(joint)
    prior, seen = table.sum(1, keepdims=True), table.sum(0)
    posterior = table / np.where(seen > 0, seen, 1)
    upward = (prior < rho1) & (posterior > rho2)
    downward = (prior > 1 - rho1) & (posterior < 1 - rho2) & (seen > 0)
    return [
        Breach(x, z, float(prior[x, 0]), float(posterior[x, z]))
        for x, z in np.argwhere(upward | downward).tolist()
    ]
