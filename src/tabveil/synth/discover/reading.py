"""Two things about the file that bear on every row, and so are asked with noise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.questions import Facet, Listed
from tabveil.columns.schema import Spec, label_of
from tabveil.io.read import decimals, numbers
from tabveil.measurements.significance import CLEAR, SURE
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.crowding import Crowding


def decimal_mark(
    names: Sequence[str], separator: str, asker: PrivateAsker, crowding: Crowding
) -> str:
    """Uses one whole allowance. With no evidence, each cell is read as it shows itself."""
    asker.expect([Facet(name, "mark") for name in names if name not in crowding.names])
    answers = [crowding.about(asker, x).histogram(Facet(x, "mark"), 1 / len(names)) for x in names]
    counts = [np.where(x.stands_out(CLEAR / len(names)), x.counts, 0) for x in answers]
    if mark := decimals.vote(counts)[0]:
        return mark
    has_lists = any(x[list(decimals.SHOWN).index("list")] for x in counts)
    return "," if separator == ";" else "." if has_lists else decimals.POINT_FIRST


def with_blanks(specs: Mapping[str, Spec], asker: PrivateAsker) -> dict[str, Spec]:
    """Declared columns that have no `missing` get the blanks that they evidently hold."""
    questions = [_blanks(name, spec) for name, spec in specs.items()]
    asker.expect(questions)
    found = dict(specs)
    for question in questions:
        answer = asker.histogram(question, 1 / len(specs))
        seen = answer.stands_out(SURE / len(specs))
        order = np.argsort(-answer.counts[:-1], kind="stable")
        if blanks := tuple(question.texts[i] for i in order if seen[i]):
            found[question.column] = replace(specs[question.column], missing=blanks)
    return found


def _blanks(name: str, spec: Spec) -> Listed:
    taken = {*map(label_of, spec.values or ()), spec.other}
    return Listed(name, tuple(text for text in numbers.USUAL_BLANKS if text not in taken))
