"""Adam (Kingma and Ba) on NumPy arrays. These fits end sooner than JAX could compile them."""

import numpy as np

from tabveil.hiding.inputs import Weights

_MOMENTUM, _MEMORY = 0.7, 0.97  # Judgements, for fits of a few hundred steps.


class InPlaceAdam:
    """It changes `weights` in place."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._steps = weights, 0
        self._moments = {n: (np.zeros_like(a), np.zeros_like(a)) for n, a in weights.items()}

    def descend(self, slopes: Weights, rate: float, floor: float = 1e-6) -> None:
        """A weight whose slopes stay below `floor` moves less than `rate`."""
        self._steps += 1
        rate /= 1 - _MOMENTUM**self._steps
        for name, slope in slopes.items():
            mean, square = self._moments[name]
            mean += (1 - _MOMENTUM) * (slope - mean)
            square += (1 - _MEMORY) * (slope * slope + floor**2 - square)
            self._weights[name] -= rate * mean / np.sqrt(square / (1 - _MEMORY**self._steps))
