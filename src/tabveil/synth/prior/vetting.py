"""Whether the private cells fit a column that the prior offers. It is asked with noise.

A column that fails is surveyed as if there were no prior. So the first counts need only find what
would have changed that survey: another spelling, another scale, or a common value that is new.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns import forms
from tabveil.columns.asking import Answer
from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.columns.encode.questions import Facet, Listed, Pieces
from tabveil.columns.encode.weighted import Weighted
from tabveil.columns.forms import Sketch
from tabveil.io.read.cells import Table
from tabveil.measurements.significance import CLEAR, HINT, LIKELY, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.budget import Look
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.grouping import seen_bins

_GROWTH = 3
"""A class may have so many times its share in the prior, which reweighting can make up."""
_MOST_FOREIGN = 0.3
"""Of the rows: those that may have none of the prior's values, where none of theirs is common."""
_WHOLE = 256
"""A row's weight, which its unforeseen cells share."""
_SNAPPED = 0.01
_GROSS = 1 / 25
"""The noise that will do, as a share of the rows, for what many of them would show."""


def fits(
    column: Column, sketch: Sketch, public: Table, asker: PrivateAsker, date_order: str | None
) -> bool:
    """It uses about one allowance. A category's `sketch` gains the count of its other cells."""
    rows, rough = sketch.present, asker.with_noise(_GROSS * sketch.present)
    if not column.bins:
        answer = rough.histogram(Listed(column.name, tuple(sketch.keys)), 1)
        sketch.rest = Answer(answer.counts[-1:], answer.sigma)
        return bool(answer.counts[-1] < _MOST_FOREIGN * rows + answer.threshold(LIKELY))

    def has_excess(
        question: Facet | Pieces, asker: PrivateAsker, most: Array | None = None
    ) -> bool:
        """Whether a class has over `most` of the rows. One that may is counted again."""
        most = _GROWTH * _shares(question, public) if most is None else most
        first = asker.histogram(question, 1)
        suspects = first.counts - most * rows > first.threshold(HINT, most.size)
        if not suspects.any():
            return False
        second = asker.histogram(question, Look.RECOUNT)
        return bool((second.counts - most * rows > second.threshold(CLEAR))[suspects].any())

    if column.notation.temporal or column.notation.pattern != "{}":
        own = forms.sketch(
            sketch.storage, sketch.spec, rows, asker.scaled(Look.RECOUNT), date_order
        )
        sketch.warnings = own.warnings
        is_alike = (own.kind, own.notation) == (column.kind, column.notation)
    else:
        facets = [Facet(column.name, "form", column.notation.unit)]
        facets += [Facet(column.name, "places")] if column.kind == "real" else []
        is_alike = not any(has_excess(facet, rough.scaled(Look.FORM)) for facet in facets)
    classes = _classes(column)
    foreign = replace(classes, sets=tuple(int(x >= column.size) for x in classes.sets), size=2)
    return (
        is_alike
        and not has_excess(foreign, rough.scaled(Look.FOREIGN), np.array([2, _MOST_FOREIGN]))
        and not has_excess(classes, asker)
    )


def unforeseen(
    columns: Sequence[Column], public: Table, rows: float, asker: PrivateAsker
) -> dict[str, float]:
    """The columns of numbers that have more cells in some gap of the prior's values, or beyond
    them, than it would; and the share of the rows in the fullest.

    Few rows have two such cells, so one count of all columns has far less noise than `fits` has.
    What it suspects is counted again, with twice the allowance.
    """
    questions = tuple(_classes(column) for column in columns)
    owners = np.repeat([x.name for x in columns], [x.size for x in questions])
    most = _GROWTH * rows * np.concatenate([_shares(x, public) for x in questions])
    most += rows * np.concatenate([_snapped(x) for x in columns])
    suspects = np.concatenate([_is_foreign(x) for x in questions])
    for part, rate in ((1, LIKELY), (Look.RECOUNT, CLEAR)):
        weights = np.split(_WHOLE * suspects, np.cumsum([x.size for x in questions])[:-1])
        vectors = Weighted(questions, tuple(tuple(x.tolist()) for x in weights))
        excess = asker.scaled(part).weighted(vectors, _WHOLE) / _WHOLE - most
        suspects &= excess > threshold(asker.sigma(part), rate)
        if not suspects.any():
            break
    return {
        x: float(excess[suspects & (owners == x)].max() / rows) for x in owners[suspects].tolist()
    }


def _shares(question: Facet | Pieces, public: Table) -> Array:
    classes = question.classes(public)
    return np.bincount(classes[classes >= 0], minlength=question.size) / public.rows


def _snapped(column: Column) -> Array:
    """For each of `_classes`, the share that may lie in gaps whose values take the nearest."""
    shares = np.zeros(2 * column.size + 3)
    gaps = [a.code for a, b in itertools.pairwise(column.bins) if a.high + 1 < b.low]
    shares[column.size + np.array(gaps, int)] = _SNAPPED
    return shares


def _is_foreign(classes: Pieces) -> Array:
    """For each class, whether it is one of the further ones, and can hold a cell."""
    numbers = np.arange(classes.size)
    return (numbers >= (classes.size - 3) // 2) & np.isin(numbers, classes.sets)


def _classes(column: Column) -> Pieces:
    """Each code's known values. Then the gaps after each code's, those at both ends, and text."""
    known, size = seen_bins(column), column.size
    gaps = {
        Bin(a.high + 1, b.low - 1, 0): size + a.code
        for a, b in itertools.pairwise(known)
        if a.high + 1 < b.low
    }
    gaps[Bin(-np.inf, known[0].low - 1, 0)] = 2 * size
    gaps[Bin(known[-1].high + 1, np.inf, 0)] = 2 * size + 1
    bins = sorted([*known, *gaps], key=lambda b: b.low)
    labels = (*column.labels, Label("", 0, role="other"))
    sets = [*(gaps.get(b, b.code) for b in bins), *(x.code for x in column.labels), 2 * size + 2]
    return Pieces(replace(column, bins=tuple(bins), labels=labels), tuple(sets), 2 * size + 3, None)
