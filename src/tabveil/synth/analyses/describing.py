"""A Table 1: each column described in each group, with the intervals of `undeclared`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.fields import Field
from tabveil.runtime.arrays import Array
from tabveil.runtime.executor import Threads
from tabveil.synth.analyses.design import MOST_GROUPS, Named, groups_of, terms_of
from tabveil.synth.analyses.projection import Factors
from tabveil.synth.analyses.results import Design, Estimate
from tabveil.synth.analyses.undeclared import Answer, Estimator, Statistics, concentration
from tabveil.synth.analyses.variables import value_of, variables_of

TABLE_ONE = "Table 1"
ALL, MEAN, DEVIATION, MISSING = "all", "mean", "standard deviation", "missing"
_OF_THE_POOL = "of the synthetic rows, with no interval: it runs low where a tail is long"
THREADS = 2
"""Each holds a few arrays of (figures, rows)."""
_MOST_LABELS, _FEW_NUMBERS = 8, 5
"""The commonest labels get a line each, and so do the values of a column with few numbers."""


class _Outcome(NamedTuple):
    name: str
    values: Array
    """NaN in a row that does not count."""
    is_share: bool = True


class Line(NamedTuple):
    column: str
    statistic: str
    """A label stands for its share of the cells that are not missing."""
    cells: list[Answer]


@dataclass(frozen=True)
class Description:
    groups: list[str]
    """The first is `ALL`."""
    rows: list[float]
    """In each group, roughly."""
    lines: list[Line]


def describe(estimator: Estimator, by: str | None, names: Sequence[str]) -> Description:
    """`by` is a column or a condition. Rows that lack it count only in `ALL`."""
    groups = [(ALL, "TRUE"), *(groups_in(estimator, by) if by else ())]
    terms = terms_of(Design("mean", "1", ()), estimator.fields, groups)
    found, complete = variables_of(terms, estimator.columns, estimator.rows)
    members = np.zeros((len(groups), complete.size), bool)
    members[0], members[:, complete] = True, found.x

    def lines_of(name: str) -> list[Line]:
        # A column's shares within its own groups are 0 or 1.
        own = members[:1] if [name] == terms.columns else members
        return list(_lines(estimator, name, own, terms.columns))

    lines = [line for own in Threads(THREADS).map(lines_of, names) for line in own]
    sizes = members[:, : estimator.drawn].mean(axis=1) * estimator.count
    return Description([name for name, _ in groups], sizes.tolist(), lines)


def groups_in(estimator: Estimator, by: str) -> list[Named]:
    return groups_of(Analysis(TABLE_ONE, by), by, estimator.fields)


def usual_group(estimator: Estimator) -> str | None:
    """The first column that has a few groups, none of them small."""
    for field in estimator.fields.values():
        if 1 < len(field.levels) <= MOST_GROUPS // 2:
            shares = [x.values for x in _outcomes(estimator, field) if x.name != MISSING]
            if shares and np.nanmean(shares, axis=1).min() > 0.1:
                return field.name
    return None


def _lines(estimator: Estimator, name: str, members: Array, by: list[str]) -> Iterator[Line]:
    outcomes, drawn = list(_outcomes(estimator, estimator.fields[name])), estimator.drawn
    answers = estimator.answers(_means(outcomes, members, drawn), [name, *by]) if outcomes else []
    for k, outcome in enumerate(outcomes):
        cells = answers[k * len(members) : (k + 1) * len(members)]
        yield Line(name, outcome.name, cells)
        if not outcome.is_share:
            parts = (outcome.values[:drawn][inside[:drawn]] for inside in members)
            yield Line(name, DEVIATION, list(map(_deviation, parts, cells)))


def _deviation(values: Array, mean: Answer) -> Answer:
    if mean.estimate.value is None:
        return mean
    return Answer(Estimate(DEVIATION, float(np.nanstd(values)), None, _OF_THE_POOL))


def _outcomes(estimator: Estimator, field: Field) -> Iterator[_Outcome]:
    if not (field.notation or field.levels):
        return
    value, drawn = value_of(field, estimator.columns, estimator.rows), estimator.drawn
    absent = np.isnan(value.numbers) if value.missing is None else value.missing
    if absent[:drawn].all():
        return
    if field.notation and 0 < len(field.levels) <= _FEW_NUMBERS:
        for level in field.levels:
            yield _Outcome(level, np.where(absent, np.nan, value.numbers == float(level)))
    elif field.notation and value.kind == "number":
        yield _Outcome(MEAN, value.numbers, is_share=False)
    if value.labels:
        texts = value.labels()
        counts = texts[:drawn].drop_nulls().alias("label").value_counts()
        common = set(counts.sort("count", "label").tail(_MOST_LABELS)["label"])
        for level in (x for x in (field.words if field.notation else field.levels) if x in common):
            yield _Outcome(level, np.where(absent, np.nan, (texts == level).fill_null(False)))
    if absent[:drawn].any():
        yield _Outcome(MISSING, absent.astype(float))


def _means(outcomes: list[_Outcome], members: Array, drawn: int) -> Statistics:
    """Of each outcome in each group. The arrays here are (outcomes, groups, rows)."""
    values = np.array([x.values for x in outcomes])[:, None]
    inside = members & ~np.isnan(values)
    shares = np.maximum(inside[..., :drawn].mean(axis=2, keepdims=True), 1e-9)
    means = np.where(inside, values, 0)[..., :drawn].mean(axis=2, keepdims=True) / shares
    gaps, groups = np.where(inside, values - means, 0), len(members)
    return Statistics(
        np.repeat([x.name for x in outcomes], groups).tolist(),
        means.ravel(),
        (gaps / shares).reshape(means.size, -1),
        concentration(gaps[:, 0, :drawn]).repeat(groups),
        1 / shares.ravel(),
        Factors(gaps[:, 0], members[1:] if groups > 1 else gaps[:1, 0]),
        np.repeat([x.is_share for x in outcomes], groups),
    )
