"""Exact answers about a column, for the steward alone."""

from dataclasses import dataclass

import numpy as np

from tabveil.columns.asking import Answer
from tabveil.columns.encode.questions import Histogram, Keys
from tabveil.io.read.cells import Table


@dataclass(frozen=True)
class ExactAsker:
    """Answers with no noise, so that the draft's types follow the same votes as a synthesis."""

    table: Table

    def histogram(self, question: Histogram, part: float) -> Answer:
        classes = question.classes(self.table)
        counts = np.bincount(classes + 1, self.table.weights, question.size + 1)[1:]
        return Answer(counts.astype(np.int64), self.sigma(part))

    def frequent(self, question: Keys, part: float) -> dict[str, int]:
        return dict(question.counts(self.table).sort("key").iter_rows())

    def variety(self, question: Keys, most: float, part: float) -> int:
        return question.counts(self.table).height

    def sigma(self, part: float) -> float:
        return 0.1

    def scaled(self, part: float) -> "ExactAsker":
        return self
