"""The one test of whether a noisy count stands out from its noise.

It is a one-sided z-test against zero, set by its rate of false alarms: the chance that any of the
empty cells under test passes. The rate is chosen by what a false alarm would cost.
"""

from statistics import NormalDist

import numpy as np

from tabveil.runtime.arrays import Array

HINT = 1 / 20
"""It costs a further question, which then decides."""
LIKELY = 1 / 200
"""It misplaces a few rows, beside values that are known."""
CLEAR = 1 / 2_000
"""It releases a value that may be far from any real one."""
SURE = 1 / 20_000
"""It changes how a whole column or table is treated."""


def threshold(sigma: float, rate: float, cells: int = 1) -> float:
    """The count that noise passes at that rate in any of `cells` cells, by Bonferroni's bound."""
    return -NormalDist().inv_cdf(rate / max(cells, 1)) * sigma


def stands_out(counts: Array, sigma: Array | float, rate: float) -> Array:
    """A mask, by Holm's step-down method: a cell that has passed is no longer under test."""
    passed = np.zeros(np.shape(counts), bool)
    while (more := counts > sigma * threshold(1, rate, int((~passed).sum()))).sum() > passed.sum():
        passed = more
    return passed
