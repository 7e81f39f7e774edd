"""The door to one window: a table's rows, each with features of its ancestors and its siblings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.measurements.evidence import Marginal
from tabveil.measurements.queries import Query, View, shape_of
from tabveil.privacy.accountant import Charge
from tabveil.privacy.contributions import STEPS
from tabveil.privacy.curator import MarginalCurator
from tabveil.privacy.noise import Calibration
from tabveil.runtime.arrays import Array

_PARTS, _WEIGHTS = 256, 16
"""Chances and weights are whole numbers of so many. With 10^10 rows, a score fits 64 bits."""
_LARGEST_PENALTY = 1e10


@dataclass(frozen=True, eq=False)
class Conditional:
    """Of a marginal's last view, given the others. Its score is weight * (L1 error - `penalty`)."""

    query: Query
    chances: Array
    """(cells of the other views, cells of the last). Each row adds up to 1, or less."""
    penalty: float
    weight: float
    """From 0 to 1."""


class WindowCurator(MarginalCurator):
    _scores: dict[tuple[Conditional, int], int] = {}  # noqa: RUF012  (replaced, never changed)

    def among(self, view: View, query: Query) -> "WindowCurator":
        """For `query` on the rows that lie in the cell 1 of `view`, with the same budget."""
        assert self._people is not None
        people = self._people.where(view, query)
        return WindowCurator(self.accountant, self._noise, self._max_rows, people)

    def clipped(self, query: Query, radius: float, rho: float) -> Marginal:
        """With each person cut to `radius`."""
        self.accountant.charge(Charge("links", rho))
        assert self._people is not None
        calibration = Calibration(round(max(radius, 1) * STEPS), rho)
        counts = self._noise.add(self._people.clipped(query, calibration.sensitivity), calibration)
        return Marginal(query, counts.reshape(shape_of(query)) / STEPS, calibration.scale / STEPS)

    def worst(self, predictions: Sequence[Conditional], rows: float, rho: float) -> int:
        """The place of a bad one, where all rows of a person together count for `rows` at most.

        A row adds its weight to one cell, and the same again to what is predicted for its cells.
        """
        self.accountant.charge(Charge("selection", rho))
        most = max(round(rows * STEPS), STEPS)
        calibration, known = Calibration(2 * most * _PARTS * _WEIGHTS, rho), self._scores
        new = [x for x in predictions if (x, most) not in known]
        assert self._people is not None
        exact = self._people.marginals([x.query for x in new], most)
        known = known | {(x, most): _score(x, n) for x, n in zip(new, exact, strict=True)}
        self._scores = {(x, most): known[x, most] for x in predictions}
        return self._noise.best(np.array([known[x, most] for x in predictions]), calibration)


def _score(prediction: Conditional, exact: Array) -> int:
    counts = exact.reshape(-1, prediction.query[-1].size)
    chances = np.fmax(prediction.chances, 0).reshape(counts.shape)
    ends = np.rint(np.cumsum(chances, axis=1).clip(0, 1) * _PARTS)
    parts = np.diff(ends.astype(np.int64), prepend=0)
    error = int(np.abs(counts * _PARTS - counts.sum(axis=1, keepdims=True) * parts).sum())
    penalty = round(min(_LARGEST_PENALTY, max(0, prediction.penalty)) * STEPS * _PARTS)
    return (error - penalty) * round(min(1, max(0, prediction.weight)) * _WEIGHTS)
