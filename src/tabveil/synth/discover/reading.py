"""Two things about the file that bear on every row, and so are asked with noise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.asking import Answer
from tabveil.columns.encode.questions import Facet, Listed
from tabveil.columns.schema import Spec, label_of
from tabveil.io.read import decimals, numbers
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.crowding import Crowding

_EVIDENT = 5.0
"""Deviations above zero. Over 13 spellings in 100 columns, one run in 2,500 finds a false blank."""


def decimal_mark(
    names: Sequence[str], separator: str, asker: PrivateAsker, crowding: Crowding
) -> str:
    """Uses one whole allowance. With no evidence, each cell is read as it shows itself."""
    asker.expect([Facet(name, "mark") for name in names if name not in crowding.names])
    answers = [crowding.about(asker, x).histogram(Facet(x, "mark"), 1 / len(names)) for x in names]
    counts = [np.where(answer.sure, answer.counts, 0) for answer in answers]
    if mark := decimals.vote(counts)[0]:
        return mark
    has_lists = any(x[list(decimals.SHOWN).index("list")] for x in counts)
    return "," if separator == ";" else "." if has_lists else decimals.POINT_FIRST


def with_blanks(specs: Mapping[str, Spec], asker: PrivateAsker) -> dict[str, Spec]:
    """Declared columns that have no `missing` get the blanks that they evidently hold."""
    questions = [_blanks(name, spec) for name, spec in specs.items()]
    asker.expect(questions)
    answers = (asker.histogram(question, 1 / len(specs)) for question in questions)
    return {
        x.column: _with_evident(specs[x.column], x.texts, answer)
        for x, answer in zip(questions, answers, strict=True)
    }


def _blanks(name: str, spec: Spec) -> Listed:
    taken = {*map(label_of, spec.values or ()), spec.other}
    return Listed(name, tuple(text for text in numbers.USUAL_BLANKS if text not in taken))


def _with_evident(spec: Spec, texts: Sequence[str], answer: Answer) -> Spec:
    order = np.argsort(-answer.counts[:-1], kind="stable")
    found = tuple(texts[i] for i in order if answer.counts[i] > _EVIDENT * answer.sigma)
    return replace(spec, missing=found) if found else spec
