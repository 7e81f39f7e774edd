"""What the real rows have beyond the clipping radius that the pool lacks.

A step measures the scores in `Shells`. Counting all shells would add the noise of the outermost,
and counting only the first would trust the pool for all that lies outside. So each outer shell
counts as far as its sum differs from the pool's by more than noise explains: the posterior mean
under a spike-and-slab prior (Johnstone and Silverman, "Needles and straw in haystacks").
"""

from typing import NamedTuple

import numpy as np

from tabveil.columns.encode.scores import SHELL_RATIO
from tabveil.measurements.significance import LIKELY, threshold
from tabveil.runtime.arrays import Array

_FIRST, _FALL, _FOLLOWS = 0.03, 16.0, 0.08
"""The prior chance that the pool is wrong in the first outer shell; by what factor that falls with
each further one; and what it gains from a wrong shell before. A shell's noise has nine times the
variance of the last, so the chances must fall faster than that for the errors to add up."""
_SCALES = np.array([0, 2, 6, 20, 100, 1e4])[:, None]
_WEIGHTS = np.array([0.4, 0.2, 0.2, 0.1, 0.05, 0.05])[:, None]
"""In a wrong shell: the deviation of a coordinate's gap, in those of its noise, and its chance."""
_GOES_ON = 0.2
"""A tail seldom ends at a shell's edge. So any shell's gap also has a deviation of this share of
the last one's, as in a Pareto tail of index 1.5. Half of that variance is in any direction."""


class Surplus(NamedTuple):
    """For each coordinate, in units of the radius."""

    total: Array
    variance: Array
    is_endless: bool
    """Whether the last shell differs. It clips, so its sum is only a part of what is there."""


def surplus_of(gaps: Array, errors: Array) -> Surplus:
    """Both are (outer shells, coordinates): measured less expected, and its error by chance."""
    total, variance, chance = np.zeros(gaps.shape[1]), np.zeros(gaps.shape[1]), 0.0
    before = np.zeros_like(total)
    for k, (gap, error) in enumerate(zip(gaps, errors, strict=True)):
        prior, z = _FIRST / _FALL**k + _FOLLOWS * chance, gap / error
        carried = _GOES_ON**2 * (before**2 + np.mean(before**2)) / 2
        # The first row is for a shell in which the pool is not wrong anew.
        shrink = 1 - 1 / (1 + _SCALES**2 + carried / error**2)
        likelihoods = (z**2 * shrink + np.log1p(-shrink)) / 2
        logs = np.log(_WEIGHTS) + likelihoods - likelihoods[0]
        factors = np.logaddexp.reduce(logs)
        chance = float(np.exp(-np.logaddexp(0, np.log((1 - prior) / prior) - factors.sum())))
        posterior = chance * np.exp(logs - factors)
        posterior[0] += 1 - chance
        kept = (posterior * shrink).sum(axis=0)
        unsure = np.maximum((posterior * shrink**2).sum(axis=0) - kept**2, 0)
        scale, before = SHELL_RATIO ** (k + 1), kept * gap
        total += scale * before
        # Each row adds at most 1, so a sum is about its own sampling variance.
        variance += scale**2 * (error**2 * (kept + unsure * z**2) + abs(before))
    goes_on = (abs(before) > threshold(1, LIKELY, before.size) * errors[-1]).any()
    return Surplus(total, variance, chance > 0.5 or bool(goes_on))
