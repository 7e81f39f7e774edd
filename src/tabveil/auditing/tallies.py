"""How many real rows have something and how many released ones, and whether luck explains the gap.

If a release is a second sample of the population, each row that has the thing is a released one
with the same chance. That binomial test needs no estimate of how common the thing is.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import betainc

from tabveil.auditing.results import Compared, Tally, TallyState
from tabveil.auditing.rows import Rows
from tabveil.noiseless.intervals import CONFIDENCE
from tabveil.runtime.arrays import Array

STEADY_ROWS = 30  # With fewer, sampling alone moves a count by a fifth or more.
_DISTORTED = 1.5  # A judgement: a factor of this size changes what a reader concludes.
_VANISHED = 0.1  # A judgement: with a tenth of its rows, an outcome cannot be studied.


def clustering(classes: Array, owners: Array, size: int) -> Array:
    """For each class, how many of its rows count as one trial, as they are one person's."""
    pairs, rows = np.unique(owners.astype(np.int64) * size + classes, return_counts=True)
    sums, squares = (np.bincount(pairs % size, rows**power, size) for power in (1, 2))
    return np.maximum(squares / np.maximum(sums, 1), 1)


def trials_of(marked: Array, real: Rows) -> float:
    """`clustering` of the real rows that are marked."""
    return float(clustering(marked.astype(int), real.owners, 2)[1]) if real.repeats else 1.0


def exceeds(count: float, other: float, sizes: tuple[int, int], tries: int = 1) -> bool:
    """Whether `count` of `sizes[0]` rows is clearly a larger share than `other` of `sizes[1]`."""
    luck = betainc(count, other + 1, sizes[0] / sum(sizes)) if count > 0 else 1.0
    return bool(luck < (1 - CONFIDENCE) / (2 * tries))


def state(
    real: int, released: int, sizes: tuple[int, int], together: float, tries: int
) -> TallyState:
    """`sizes` are the rows of the two tables, and `together` is the thing's `clustering`."""
    expected = real * sizes[1] / sizes[0]
    trials = real / together, released / together
    if released < expected / _DISTORTED and exceeds(*trials, sizes, tries):
        return "vanished" if released <= _VANISHED * expected else "too few"
    if released > expected * _DISTORTED and exceeds(trials[1], trials[0], sizes[::-1], tries):
        return "too many"
    return "kept"


def mean_error(counts: Sequence[Array], real: Rows, tables: Sequence[Rows]) -> Compared | None:
    """The mean relative error of shares, each at most 1.

    Each of `counts` has the real table's, and then one for each of `tables`.
    """
    steady = np.array([count for count in counts if count[0] >= STEADY_ROWS])
    if not steady.size:
        return None
    shares = steady / [len(rows) for rows in (real, *tables)]
    return Compared.of(np.minimum(abs(shares[:, 1:] / shares[:, :1] - 1), 1).mean(0))


def worst_first(tally: Tally) -> tuple[bool, bool, float]:
    """A key for sorting. The last part is the gap in standard errors, roughly."""
    gap = abs(tally.released_rows**0.5 - tally.expected_rows**0.5)
    return tally.state != "vanished", tally.state == "kept", -gap
