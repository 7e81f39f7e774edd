"""How many real rows have something and how many released ones, and whether luck explains the gap.

If a release is a second sample of the population, each row that has the thing is a released one
with the same chance. That binomial test needs no estimate of how common the thing is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from tabveil.auditing.results import Compared, RowTally, TallyState
from tabveil.auditing.rows import Points
from tabveil.noiseless.intervals import CONFIDENCE, ENOUGH
from tabveil.runtime.arrays import Array

DISTORTED = 1.5  # A judgement: a factor of this size changes what a reader concludes.
_VANISHED = 0.1  # A judgement: with a tenth of its rows, an outcome cannot be studied.


class Counted(NamedTuple):
    """The rows with one value of a column, or in one of its tails."""

    column: str
    value: str
    counts: Array
    """In the real table, in the release, and then in each yardstick."""
    together: float
    """Their `clustering`."""

    def tally(self, sizes: tuple[int, int], tries: int) -> RowTally:
        """`sizes` are the rows of the real table and of the release."""
        real, released = self.counts[:2].tolist()
        expected = real * sizes[1] / sizes[0]
        state: TallyState = "kept"
        trials = real / self.together, released / self.together
        if released < expected / DISTORTED and exceeds(*trials, sizes, tries):
            state = "vanished" if released <= _VANISHED * expected else "too few"
        elif released > expected * DISTORTED and exceeds(trials[1], trials[0], sizes[::-1], tries):
            state = "too many"
        return RowTally(self.column, self.value, real, released, expected, state)


def clustering(classes: Array, owners: Array, size: int) -> Array:
    """For each class, how many of its rows count as one trial, as they are one person's."""
    pairs, rows = np.unique(owners.astype(np.int64) * size + classes, return_counts=True)
    sums, squares = (np.bincount(pairs % size, rows**power, size) for power in (1, 2))
    return np.maximum(squares / np.maximum(sums, 1), 1)


def trials_of(marked: Array, real: Points) -> float:
    """`clustering` of the real rows that are marked."""
    rows = np.bincount(real.owners[marked]) if real.repeats else np.ones(1)
    return max(float(rows @ rows / max(rows.sum(), 1)), 1.0)


def exceeds(count: float, other: float, sizes: tuple[int, int], tries: int = 1) -> bool:
    """Whether `count` of `sizes[0]` rows is clearly a larger share than `other` of `sizes[1]`."""
    luck = betainc(count, other + 1, sizes[0] / sum(sizes)) if count > 0 else 1.0
    return bool(luck < (1 - CONFIDENCE) / (2 * tries))


def mean_error(found: Sequence[Counted], real: Points, tables: Sequence[Points]) -> Compared | None:
    """The mean relative error of shares, each at most 1."""
    common = np.array([x.counts for x in found if x.counts[0] >= ENOUGH])
    if not common.size:
        return None
    shares = common / [len(rows) for rows in (real, *tables)]
    return Compared.of(np.minimum(abs(shares[:, 1:] / shares[:, :1] - 1), 1).mean(0))


def worst_first(tally: RowTally) -> tuple[bool, bool, float]:
    """A key for sorting. The last part is the gap in standard errors, roughly."""
    gap = abs(tally.released_rows**0.5 - tally.expected_rows**0.5)
    return tally.state != "vanished", tally.state == "kept", -gap
