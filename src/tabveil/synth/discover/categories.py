"""Columns of labels: those found in the data, and long lists that the schema declares."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns import declared
from tabveil.columns.asking import Answer, Asker
from tabveil.columns.encode.column import Column, Holds, Label
from tabveil.columns.encode.questions import Listed, Unlisted
from tabveil.columns.forms import Sketch
from tabveil.columns.names import is_id
from tabveil.columns.schema import label_of
from tabveil.io.read import numbers
from tabveil.measurements.evidence import nearest_counts
from tabveil.measurements.queries import MAX_CODES
from tabveil.measurements.significance import CLEAR, HINT, stands_out
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.crowding import MOST_ROWS_TOGETHER
from tabveil.synth.discover.grouping import label_codes

OTHER = "(other)"
_VALUE_CODES = MAX_CODES - 2
_UNLISTED = 0.3
"""Of the rows: the most that earlier columns of a batch may hide from a later one."""


def withheld(name: str, spelling: str = "") -> Column:
    """A column that comes out empty."""
    return Column(name, "category", labels=(Label(spelling, 0, role="missing"),), holds="text")


def long_list(column: Sketch, asker: Asker, rows: float, light: float) -> Column:
    plain = declared.stand_in(column.storage, column.spec)
    texts = tuple(map(label_of, column.spec.values or ()))
    tally = asker.histogram(Listed(column.name, texts, plain.holds), 1)
    weights = _denoised(tally.counts[:-1], tally.sigma, rows - max(tally.counts[-1], 0))
    codes = label_codes(
        weights, _VALUE_CODES, max(light, tally.threshold(CLEAR)), column.spec.ordered
    )
    labels = _labels(list(texts), codes, weights)
    extras = enumerate(plain.labels[len(texts) :], int(codes.max()) + 1)
    return replace(plain, labels=(*labels, *(replace(label, code=code) for code, label in extras)))


def _denoised(counts: Array, sigma: float, total: float) -> Array:
    """Counts that stand out stay as they are. What is left of `total` is shared among the rest."""
    clear = stands_out(counts, sigma, HINT)
    weights = np.where(clear, counts, 0.0)
    if not clear.all():
        left = (
            np.mean([total - weights.sum(), counts[~clear].sum()])
            if counts.size < 200
            else total - weights.sum()
        )
        weights[~clear] = nearest_counts(counts[~clear] / 2, max(float(left), 1e-3))
    return weights + 1e-3


def _labels(texts: list[str], codes: Array, weights: Array) -> list[Label]:
    rows = zip(texts, codes.tolist(), weights.tolist(), strict=True)
    return [Label(text, code, round(weight, 3)) for text, code, weight in rows]


def batches(columns: Sequence[Sketch], rows: float) -> list[list[Sketch]]:
    """Columns whose rarer labels are sought in one question, as few rows have two of them.

    A row counts for the first column in which it has one, so those with the fewest go first.
    """
    found, held = list[list[Sketch]](), np.inf
    for column in sorted(columns, key=unlisted):
        if held > _UNLISTED * rows or rows > MOST_ROWS_TOGETHER:
            found.append([])
            held = 0.0
        found[-1].append(column)
        held += unlisted(column)
    return found


def unlisted(column: Sketch) -> float:
    """About how many rows have none of the labels that were found."""
    assert column.rest is not None
    return max(float(column.rest.counts[0]), 0)


def find_rarer(columns: Sequence[Sketch], asker: PrivateAsker) -> None:
    """A fifth of the allowance shows whether these columns have any further labels."""
    known = (tuple(dict.fromkeys([*c.keys, *(c.spec.missing or ())])) for c in columns)
    question = Unlisted(tuple(Listed(c.name, x) for c, x in zip(columns, known, strict=True)))
    answer = asker.histogram(question, 0.2)
    found: dict[str, dict[str, int]] = {c.name: {} for c in columns}
    if answer.stands_out(HINT).any() or asker.curator.samples_people:
        share = float(np.clip(answer.counts.sum() / max(asker.curator.noisy_rows, 1), 0, 1))
        for key, count in asker.frequent(replace(question, share=share), 0.8).items():
            name, text = question.cell_of(key)
            found[name][text] = count
    for column, count in zip(columns, answer.counts, strict=True):
        column.keys |= found[column.name]
        column.rest = Answer(np.array([count - sum(found[column.name].values())]), answer.sigma)


def found_category(column: Sketch, light: float, keep_rare: bool) -> tuple[Column, str]:
    """From the frequent cells, and a count of the others. Also what to tell the steward."""
    spec, family, keys, rest = column.spec, column.storage.family, column.keys, column.rest
    assert rest is not None
    texts, boolean = sorted(keys, key=natural), _is_boolean(column)
    blanks = {"", *(spec.missing or ())}
    if boolean and family != "text":
        blanks |= {text for text in texts if text.lower() in numbers.MISSING_WORDS}
    absent = sorted((t for t in texts if t in blanks), key=lambda text: -keys[text])
    texts = [text for text in texts if text not in blanks]
    if not texts and absent and not rest.stands_out()[0]:
        return withheld(column.name, absent[0]), "empty"
    if not texts:
        return withheld(
            column.name
        ), "left empty: no value is common enough (an id, free text, or too few rows)"
    if spec.type is None and is_id(column.name) and rest.counts[0] > sum(keys.values()):
        return withheld(column.name), "left empty: it looks like an id. If not, declare its type"
    weights = np.array([keys[text] for text in texts], dtype=float)
    labels = _labels(texts, label_codes(weights, _VALUE_CODES, light, False), weights)
    absent = list(dict.fromkeys([*(spec.missing or ()), *absent]))
    if absent or spec.asked_if:
        blank = absent[0] if absent else ""
        labels.append(Label(blank, max(x.code for x in labels) + 1, role="missing"))
    shown = keep_rare and family in ("free", "object", "text") and not boolean
    name, spare = spec.other or OTHER, max(label.code for label in labels) + 1
    while name in keys:
        name = f"({name})"
    labels.append(Label(name, spare, role="other" if shown else "omitted"))
    holds: Holds = "boolean" if boolean else "text"
    made = Column(
        column.name, "category", (), tuple(labels), holds=holds, missing=tuple(absent[1:])
    )
    return replace(made, spare=spare), f"category of {len(texts)} value{'s' if texts[1:] else ''}"


def in_order(column: Column, order_of: Callable[[str, Sequence[str]], list[str]]) -> Column:
    """The values of an ordered categorical in its order."""
    values = {label.text: label for label in column.labels if label.role == "value"}
    others = [label for label in column.labels if label.role != "value"]
    if not values or column.ordered:
        return column
    texts = order_of(column.name, list(values))
    weights = np.array([values[text].weight for text in texts])
    labels = _labels(texts, label_codes(weights, _VALUE_CODES, 0, True), weights)
    labels += [replace(x, code=code) for code, x in enumerate(others, labels[-1].code + 1)]
    spare = None if column.spare is None else labels[-1].code
    return replace(column, labels=tuple(labels), ordered=True, spare=spare)


def _is_boolean(column: Sketch) -> bool:
    truths = {text.lower() for text in column.keys} - numbers.MISSING_WORDS
    spelled_so = bool(truths) and truths <= {"true", "false"} and not column.as_text
    return column.storage.family == "boolean" or spelled_so


def natural(text: str) -> list[tuple[int, str]]:
    """An order that owes nothing to the rows, with A2 before A10."""
    return [(len(run) * run.isdigit(), run) for run in re.split("([0-9]+)", text)]
