"""Questions to the curator about one column, and answers that carry their noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabveil.columns.asking import Answer
from tabveil.columns.encode.questions import Histogram, Keys, Unlisted
from tabveil.columns.encode.relations import Relation
from tabveil.columns.encode.weighted import Weighted
from tabveil.privacy.curator import Curator
from tabveil.runtime.arrays import Array

_SCORE_STEPS = 1000
"""Scores are integers, so rounding moves one by 0.05% of the largest at most."""


@dataclass(frozen=True)
class PrivateAsker:
    curator: Curator
    rho: float
    delta: float
    """For each thresholded question."""
    purpose: str
    subsampling: int = 1
    """Above 1, a sample stands for all rows, except in a `total` or a `variety`."""

    @property
    def clips(self) -> bool:
        """Whether a person may have several rows."""
        return self.curator.max_rows > 1

    def expect(self, questions: Sequence[Histogram]) -> None:
        if self.subsampling == 1:
            self.curator.expect(questions)

    def histogram(self, question: Histogram, part: float) -> Answer:
        counts = self.curator.histogram(question, self.rho * part, self.purpose, self.subsampling)
        return Answer(counts * self.subsampling, self.sigma(part))

    def fine_histogram(self, question: Histogram, part: float) -> Answer:
        """Where people are clipped, its noise is less than `sigma` says, and its counts low."""
        if self.subsampling > 1:
            return self.histogram(question, part)
        return Answer(*self.curator.fine_histogram(question, self.rho * part, self.purpose))

    def weighted(self, question: Weighted, radius: int) -> Array:
        """For the whole allowance. Its noise is `radius` times that of a count."""
        sums = self.curator.weighted(question, radius, self.rho, self.purpose, self.subsampling)
        return sums * self.subsampling

    def total(self, question: Histogram, scores: Array, part: float) -> float:
        """For `scores` from -1 to 1, one of which is at an end. Its noise is that of a count."""
        whole = np.rint(scores * _SCORE_STEPS).astype(int).tolist()
        return self.curator.total(question, whole, self.rho * part, self.purpose) / _SCORE_STEPS

    def frequent(self, question: Keys | Unlisted, part: float) -> dict[str, int]:
        rho, subsampling = self.rho * part, self.subsampling
        found = self.curator.frequent(question, rho, self.delta, self.purpose, subsampling)
        return {key: count * subsampling for key, count in found.items()}

    def variety(self, question: Keys, most: float, part: float) -> int:
        # With one share of the keys for all crowded columns, one pass serves them.
        most = self.curator.noisy_rows if self.subsampling > 1 else most
        return self.curator.variety(question, most, self.rho * part, self.purpose)

    def sigma(self, part: float) -> float:
        return self.curator.sigma(self.rho * part) * self.subsampling

    def best_kept(self, relations: Sequence[Relation], part: float) -> int:
        return self.curator.best_kept(relations, self.rho * part, self.purpose, self.subsampling)

    def with_noise(self, sigma: float) -> "PrivateAsker":
        """With no more of its allowance than brings the noise down to `sigma`."""
        return self.scaled(min(1, (self.sigma(1) / max(sigma, 1e-9)) ** 2))

    def scaled(self, part: float) -> "PrivateAsker":
        return replace(self, rho=self.rho * part)
