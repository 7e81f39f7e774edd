"""What the card says of undeclared analyses: a Table 1, and how precise this release is."""

import contextlib
from dataclasses import dataclass

import numpy as np

from tabveil.columns.analysis import Analysis
from tabveil.runtime.errors import TabveilError
from tabveil.runtime.executor import Threads
from tabveil.runtime.randomness import seeded
from tabveil.synth.analyses import describing
from tabveil.synth.analyses.describing import THREADS, Description
from tabveil.synth.analyses.design import design_of
from tabveil.synth.analyses.results import INTERCEPT, Design
from tabveil.synth.analyses.undeclared import Estimator
from tabveil.synth.analyses.variables import value_of
from tabveil.synth.release.card_estimates import spelled

_COLUMNS = 30
"""The most that the card describes. Its time grows with them."""
_REGRESSIONS, _TERMS, _TRIES = 6, 3, 20
_TOO_WIDE = 10.0
"""An interval so many times as wide as the real one is worth a hundredth of the rows."""


@dataclass(frozen=True)
class Precision:
    """A width is the median, over that from the real rows. It is None if most have no interval."""

    of_means: float | None
    of_regressions: float | None
    least_rows: float
    silent: list[str]
    """The columns that the release cannot speak of."""
    table: Description
    cells: list[list[tuple[str, str]]]
    """For each line and group: the figure and its interval, as text."""
    more: int
    """The columns that the table leaves out for its length."""

    @classmethod
    def of(cls, estimator: Estimator, by: str | None) -> "Precision":
        names = [name for name in estimator.fields if _is_filled(estimator, name)]
        table = describing.describe(estimator, by, names[:_COLUMNS])
        widths: dict[str, list[float]] = {}
        for line in table.lines:
            if line.statistic not in (describing.DEVIATION, describing.MISSING):
                widths.setdefault(line.column, []).append(line.cells[0].width)
        vague = {name for name, own in widths.items() if min(own) > _TOO_WIDE}
        return cls(
            _median([x for own in widths.values() for x in own]),
            _median(_regressions(estimator, [x for x in widths if x not in vague])),
            estimator.least_rows,
            [name for name in estimator.fields if name in vague or name not in names],
            table,
            [[spelled(x.estimate) for x in line.cells] for line in table.lines],
            max(len(names) - _COLUMNS, 0),
        )


def _is_filled(estimator: Estimator, name: str) -> bool:
    field = estimator.fields[name]
    if not (field.notation or field.levels):
        return False
    if field.notation:
        value = value_of(field, estimator.columns, estimator.rows)
        absent = np.isnan(value.numbers) if value.missing is None else value.missing
    else:
        labels = next(x.labels for x in estimator.columns if x.name == name)
        absent = np.array([x.text in field.missing for x in labels])[estimator.rows.pieces[name]]
    return bool((1 - absent.mean()) * estimator.count >= estimator.least_rows)


def _regressions(estimator: Estimator, names: list[str]) -> list[float]:
    """The widths of the terms of some random ones, among numbers and columns of a few labels."""
    fields, rng = estimator.fields, seeded(0)
    names = [x for x in names if fields[x].notation or len(fields[x].levels) <= 5]
    designs = list[Design]()
    for _ in range(_TRIES if len(names) > 1 else 0):
        y, *x = (names[j] for j in rng.permutation(len(names))[: 1 + _TERMS])
        with contextlib.suppress(TabveilError):  # As when y has three labels.
            designs.append(design_of(Analysis("", y, tuple(x)), fields))
        if len(designs) == _REGRESSIONS:
            break
    answers = (x for _, own in Threads(THREADS).map(estimator.answer, designs) for x in own)
    return [x.width for x in answers if x.estimate.term != INTERCEPT]


def _median(widths: list[float]) -> float | None:
    return float(np.median(widths)) if widths and np.median(widths) < np.inf else None
