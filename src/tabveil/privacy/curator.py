"""The only door to the private rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.measurements import Array, Embedding, Marginal, Moments, Query, shape_of
from tabveil.privacy.exact import Tally, moments_sensitivity
from tabveil.privacy.ledger import Charge, Ledger
from tabveil.privacy.noise import Dose, Noise, Threshold
from tabveil.privacy.people import Person, cap_rows
from tabveil.table.cells import Table
from tabveil.table.column import Column
from tabveil.table.encode import encode
from tabveil.table.questions import Histogram, Keys

_FRACTIONS = 16
"""Scores are integers in sixteenths of a row, as a model expects less than a row in many cells."""
_WEIGHT_STEPS = 64
_LARGEST_COUNT = 1e10


@dataclass(frozen=True, eq=False)
class Candidate:
    """A marginal that might be measured. Its score is weight * (L1 error of `guess` - `toll`)."""

    query: Query
    guess: Array
    toll: float
    weight: float
    """From 0 to 1."""


class Curator:
    """Holds the rows and the ledger. Every answer is charged first, then computed, then noised."""

    def __init__(
        self, table: Table, ledger: Ledger, noise: Noise, person: Person | None = None
    ) -> None:
        self._table = table if person is None else cap_rows(table, person)
        self._max_rows = 1 if person is None else person.max_rows
        self._remarks = list(self._table.remarks)
        self._tally = Tally(np.empty((0, 0), np.uint8))
        self._noise = noise
        self.ledger = ledger

    def sigma(self, rho: float) -> float:
        """The noise that a count would get for `rho`. It depends on no row."""
        return Dose(self._max_rows, rho).scale

    def confidential_remarks(self) -> list[str]:
        """Exact counts of skipped rows and odd cells. They go to the steward and nowhere else."""
        return list(self._remarks)

    def count(self, rho: float) -> int:
        dose = self._pay(Charge("row count", rho), 1)
        return int(self._noise.add(np.array([self._table.rows]), dose)[0])

    def histogram(self, question: Histogram, rho: float, purpose: str) -> Array:
        dose = self._pay(Charge(purpose, rho), 1)
        classes = question.classes(self._table)
        return self._noise.add(np.bincount(classes[classes >= 0], minlength=question.size), dose)

    def frequent(self, question: Keys, rho: float, delta: float, purpose: str) -> dict[str, int]:
        """The keys that many rows share, with noisy counts. See `Threshold`."""
        dose = self._pay(Charge(purpose, rho, delta), 1)
        threshold = Threshold.of(dose, delta)
        counts = question.counts(self._table)
        eligible = dict(counts.filter(counts["count"] >= threshold.floor).iter_rows())
        return self._noise.above(eligible, dose, threshold.bar)

    def variety(self, question: Keys, rho: float, purpose: str) -> int:
        """How many different keys there are. A row adds at most one."""
        dose = self._pay(Charge(purpose, rho), 1)
        return int(self._noise.add(np.array([question.counts(self._table).height]), dose)[0])

    def encode(self, columns: Sequence[Column]) -> None:
        """Fix the codes that the questions below are about. It reveals nothing, so it is free."""
        codes, remarks = encode(self._table, columns)
        self._tally = Tally(codes)
        self._remarks += remarks

    def marginal(self, query: Query, rho: float, purpose: str) -> Marginal:
        dose = self._pay(Charge(purpose, rho), 1)
        counts = self._noise.add(self._tally.marginal(query), dose)
        return Marginal(query, counts.reshape(shape_of(query)), dose.scale)

    def moments(self, embedding: Embedding, rho: float) -> Moments:
        dose = self._pay(Charge("second moments", rho), moments_sensitivity(embedding))
        upper = np.zeros(embedding.gains.shape)
        upper[np.triu_indices_from(upper)] = self._noise.add(self._tally.moments(embedding), dose)
        return Moments(embedding, (upper + np.triu(upper, 1).T) / embedding.gains, dose.scale)

    def choose(self, candidates: Sequence[Candidate], picks: int, rho: float) -> list[Query]:
        """Up to `picks` badly guessed marginals, no two with the same pair, for `rho` each."""
        weights = [round(min(max(c.weight, 0), 1) * _WEIGHT_STEPS) for c in candidates]
        pairs = [_pairs(candidate.query) for candidate in candidates]
        remaining, sensitivity = list(range(len(candidates))), _FRACTIONS * max(*weights, 1)
        scores, chosen = None, list[Query]()
        while remaining and len(chosen) < picks:
            dose = self._pay(Charge("selection", rho), sensitivity)
            if scores is None:
                scores = np.array([self._error(c) for c in candidates]) * np.array(weights)
            best = remaining[self._noise.best(scores[remaining], dose)]
            chosen.append(candidates[best].query)
            remaining = [i for i in remaining if pairs[i].isdisjoint(pairs[best])]
        return chosen

    def _error(self, candidate: Candidate) -> int:
        exact = self._tally.marginal(candidate.query) * _FRACTIONS
        error = np.abs(exact - _in_fractions(candidate.guess.ravel())).sum()
        return int(error) - round(min(_LARGEST_COUNT, max(0, candidate.toll)) * _FRACTIONS)

    def _pay(self, charge: Charge, row_sensitivity: int) -> Dose:
        self.ledger.charge(charge)
        return Dose(row_sensitivity * self._max_rows, charge.rho)


def _in_fractions(counts: Array) -> Array:
    return np.rint(np.fmin(np.fmax(counts, 0), _LARGEST_COUNT) * _FRACTIONS).astype(np.int64)


def _pairs(query: Query) -> set[tuple[int, int]]:
    columns = [view.column for view in query]
    return {(a, b) for a in columns for b in columns if a < b} or {(columns[0], columns[0])}
