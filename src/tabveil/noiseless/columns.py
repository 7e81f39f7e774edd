"""A column's type and spelling, from exact counts."""

from dataclasses import dataclass

import numpy as np

from tabveil.columns import forms
from tabveil.columns.asking import Answer
from tabveil.columns.encode.codes import match
from tabveil.columns.encode.questions import Histogram, Keys
from tabveil.columns.schema import Spec
from tabveil.io.read import numbers
from tabveil.io.read.cells import Storage, Table


@dataclass(frozen=True)
class ExactAsker:
    """Answers with no noise, so that the types follow the same votes as a synthesis."""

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


def sketch_of(table: Table, storage: Storage, spec: Spec, date_order: str | None) -> forms.Sketch:
    rows = int(table.counts(storage.name).sum())
    return forms.sketch(storage, spec, rows, ExactAsker(table), date_order)


def is_code_list(table: Table, sketch: forms.Sketch) -> bool:
    """Numbers among many different words are codes, as 250.01 is beside V27 and E849."""
    cells, counts = table.cells[sketch.name], table.counts(sketch.name)
    is_missing = cells.texts.str.strip_chars().str.to_lowercase().is_in(numbers.MISSING_WORDS)
    words = np.isnan(sketch.notation.read(cells)) & ~is_missing.to_numpy() & (counts > 0)
    words &= match(cells, sketch.spec.missing or (), "value") < 0
    return bool(words.sum() > 8 and counts[words].sum() > 0.01 * counts.sum())
