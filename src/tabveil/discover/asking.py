"""Questions to the curator about one column, and answers that carry their noise."""

from dataclasses import dataclass, replace
from typing import Protocol

from tabveil.measurements import Array
from tabveil.privacy.curator import Curator
from tabveil.table.questions import Histogram, Keys

SURE = 4.0
"""Deviations above zero at which a noisy count is believed: wrong about once in 30,000."""


@dataclass(frozen=True)
class Answer:
    counts: Array
    sigma: float

    @property
    def sure(self) -> Array:
        return self.counts > SURE * self.sigma


class Asker(Protocol):
    """`part` is the share of a column's allowance that a question uses."""

    def histogram(self, question: Histogram, part: float) -> Answer: ...

    def frequent(self, question: Keys, part: float) -> dict[str, int]: ...

    def variety(self, question: Keys, most: float, part: float) -> int: ...

    def sigma(self, part: float) -> float: ...

    def scaled(self, part: float) -> "Asker": ...


@dataclass(frozen=True)
class PrivateAsker:
    curator: Curator
    rho: float
    delta: float
    """For each thresholded question."""
    purpose: str

    def histogram(self, question: Histogram, part: float) -> Answer:
        return Answer(
            self.curator.histogram(question, self.rho * part, self.purpose), self.sigma(part)
        )

    def frequent(self, question: Keys, part: float) -> dict[str, int]:
        return self.curator.frequent(question, self.rho * part, self.delta, self.purpose)

    def variety(self, question: Keys, most: float, part: float) -> int:
        return self.curator.variety(question, most, self.rho * part, self.purpose)

    def sigma(self, part: float) -> float:
        return self.curator.sigma(self.rho * part)

    def scaled(self, part: float) -> "PrivateAsker":
        return replace(self, rho=self.rho * part)
