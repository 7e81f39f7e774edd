"""Who answers questions about a column: the curator with noise, or the rows without."""

from dataclasses import dataclass
from typing import Protocol

from tabveil.columns.encode.questions import Histogram, Keys
from tabveil.measurements.significance import CLEAR, stands_out, threshold
from tabveil.runtime.arrays import Array


@dataclass(frozen=True)
class Answer:
    counts: Array
    sigma: float

    def stands_out(self, rate: float = CLEAR) -> Array:
        """Which cells hold rows, with false alarms at that rate among all of them."""
        return stands_out(self.counts, self.sigma, rate)

    def threshold(self, rate: float, cells: int = 1) -> float:
        return threshold(self.sigma, rate, cells)


class Asker(Protocol):
    """`part` is the share of a column's allowance that a question uses."""

    def histogram(self, question: Histogram, part: float) -> Answer: ...

    def frequent(self, question: Keys, part: float) -> dict[str, int]: ...

    def variety(self, question: Keys, most: float, part: float) -> int: ...

    def sigma(self, part: float) -> float: ...

    def scaled(self, part: float) -> "Asker": ...
