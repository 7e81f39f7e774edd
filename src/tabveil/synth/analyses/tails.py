"""How long the real rows' scores are: the pool's lengths, corrected by a noisy histogram."""

from dataclasses import dataclass

import numpy as np

from tabveil.runtime.arrays import Array

RADII = 2.0 ** (np.arange(-16, 25) / 2)
"""The edges of that histogram, whose cells are called shells."""
_SHIFTS = 2.0 ** (np.arange(-72, 73) / 8)
_MISFIT = 0.2
"""The usual relative error of the pool's count in a shell."""


@dataclass(frozen=True)
class Tail:
    lengths: Array
    counts: Array

    def excess(self, radius: float) -> float:
        """Σ max(length - radius, 0): the most by which clipping at `radius` can move a sum."""
        return float(self.counts @ np.maximum(self.lengths - radius, 0))

    def reach(self, radius: float) -> float:
        """From 0 for a tail that ends soon after `radius`, to 1 for one that hardly falls."""
        return self.excess(2 * radius) / max(self.excess(radius), 1e-300)

    def kept(self, radius: float) -> float:
        """Σ length min(length, radius) / Σ length²: the slope that clipping leaves a sum of
        scores."""
        pull = self.counts * self.lengths
        return float(pull @ np.minimum(self.lengths, radius) / max(pull @ self.lengths, 1e-300))


def stretch(pool: Tail, noisy: Array, sigma: float) -> tuple[float, bool]:
    """What to multiply the pool's lengths by, so that they fill the shells as the real do; and
    whether they then do. They cannot where the fit is so far off that most have one size."""
    order = np.argsort(pool.lengths)
    below = np.r_[0, np.cumsum(pool.counts[order])]
    edges = below[np.searchsorted(pool.lengths[order], RADII / _SHIFTS[:, None], "right")]
    counts = np.diff(edges, prepend=0, append=below[-1])
    # Student's t for each shell and for the shift, so that one odd shell does not decide.
    variance = sigma**2 + (_MISFIT * np.maximum(noisy, 0)) ** 2 + (0.002 * below[-1]) ** 2
    misfit = np.log1p((counts - noisy) ** 2 / variance / 4).sum(axis=1) * 5
    misfit += np.log1p((np.log(_SHIFTS) / 0.2) ** 2) * 2
    # If no shift fits well, that loss would rather move the pool far from all real rows.
    distances = abs(np.cumsum(counts - noisy, axis=1)).max(axis=1)
    is_near = distances <= distances.min() + below[-1] / 4 + 3 * sigma * noisy.size**0.5
    return float(_SHIFTS[is_near][misfit[is_near].argmin()]), bool(is_near[misfit.argmin()])


def measured(pool: Tail, noisy: Array, sigma: float, unit: float) -> Tail:
    """The pool's tail, with each shell's count drawn towards the measured one.

    `unit` is the length, on the scale of `RADII`, of a score that is 1 in `pool`.
    """
    shells = np.searchsorted(RADII, pool.lengths * unit)
    expected = np.bincount(shells, pool.counts, noisy.size)
    prior = (2 * _MISFIT * expected) ** 2
    counts = np.maximum(expected + (noisy - expected) * prior / (prior + sigma**2), 0)
    return Tail(pool.lengths, pool.counts * (counts / np.maximum(expected, 1e-300))[shells])
