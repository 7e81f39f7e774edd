"""Compile the default method's later kernels into Numba's cache, by using them on a toy table.

On a first run the program starts this beside itself, and compiles only those that it needs early.
"""

import numpy as np

from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import Domain
from tabveil.runtime.compiled import is_cached
from tabveil.synth.generate.mixture import kernels
from tabveil.synth.generate.mixture.lanes import Lanes
from tabveil.synth.generate.mixture.losses import MarginalLoss
from tabveil.synth.generate.mixture.model import Mixture

_PARTICLES = 8


def is_due() -> bool:
    return not is_cached(kernels.descend)


def warm() -> None:
    domain = Domain((2, 2), (0, 0))
    evidence = Evidence(domain, [Marginal(domain.whole(0, 1), np.ones((2, 2)), 1.0)])
    lanes = Lanes(MarginalLoss(evidence, ()), None, _PARTICLES, 1)
    weights = np.full(_PARTICLES, 1 / _PARTICLES, np.float32)
    lanes.descend(np.zeros((4, 4, _PARTICLES), np.float32), weights, np.ones(7, np.float32))
    Mixture(domain, lanes.shares.copy(), weights).rows(10, np.random.default_rng(0))


if __name__ == "__main__":
    warm()
