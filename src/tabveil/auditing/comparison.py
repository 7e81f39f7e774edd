"""One release of a table beside the real rows and the baselines."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.auditing.rows import Points
from tabveil.measurements.queries import Clique
from tabveil.runtime.arrays import Array

MOST_PAIRS = 5000  # A judgement, for time. 100 columns have 4,950.


@dataclass(frozen=True, eq=False)
class Comparison:
    """All have the release's columns. The two baselines stand for tables of its size."""

    real: Points
    release: Points
    sample: Points
    """A stand-in for a second real sample."""
    independent: Points
    holdout: Points | None
    paired: bool

    @property
    def others(self) -> list[Points]:
        """In the order of `Compared`."""
        return [self.release, self.sample, self.independent]

    @property
    def all(self) -> list[Points]:
        return [self.real, *self.others]

    def shares(self, clique: Sequence[int]) -> Array:
        """The marginal of each of `all`."""
        return np.stack([rows.shares(clique) for rows in self.all])


def cliques(width: int, order: int, most: int, rng: np.random.Generator) -> list[Clique]:
    """All sets of `order` columns, or `most` of them at random."""
    if math.comb(width, order) <= most:
        return list(itertools.combinations(range(width), order))
    chosen: set[Clique] = set()
    while len(chosen) < most:
        chosen.add(tuple(sorted(rng.choice(width, order, replace=False).tolist())))
    return sorted(chosen)
