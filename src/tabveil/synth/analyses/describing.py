"""A Table 1: each column described in each group, with the intervals of `undeclared`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.fields import Field
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses.design import MOST_GROUPS, Named, groups_of, terms_of
from tabveil.synth.analyses.projection import Factors
from tabveil.synth.analyses.results import Design
from tabveil.synth.analyses.undeclared import Answer, Estimator, Statistics, concentration
from tabveil.synth.analyses.variables import value_of, variables_of

TABLE_ONE = "Table 1"
ALL, MEAN, DEVIATION, MISSING = "all", "mean", "standard deviation", "missing"
_MOST_LABELS, _FEW_NUMBERS = 8, 5
"""The commonest labels get a line each, and so do the values of a column with few numbers."""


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
    lines = []
    for name in names:
        outcomes = dict(_outcomes(estimator, estimator.fields[name]))
        if outcomes:
            # A column's shares within its own groups are 0 or 1.
            own = members[:1] if [name] == terms.columns else members
            answers = estimator.answers(
                _means(outcomes, own, estimator.drawn), [name, *terms.columns]
            )
            lines += [
                Line(name, statistic, answers[k * len(own) : (k + 1) * len(own)])
                for k, statistic in enumerate(x for x, _ in outcomes)
            ]
    sizes = members[:, : estimator.drawn].mean(axis=1) * estimator.count
    return Description([name for name, _ in groups], sizes.tolist(), lines)


def groups_in(estimator: Estimator, by: str) -> list[Named]:
    return groups_of(Analysis(TABLE_ONE, by), by, estimator.fields)


def usual_group(estimator: Estimator) -> str | None:
    """The first column that has a few groups, none of them small."""
    for field in estimator.fields.values():
        if 1 < len(field.levels) <= MOST_GROUPS // 2:
            shares = [x for (_, kind), x in _outcomes(estimator, field) if kind == "label"]
            if shares and np.nanmean(shares, axis=1).min() > 0.1:
                return field.name
    return None


def _outcomes(estimator: Estimator, field: Field) -> Iterator[tuple[tuple[str, str], Array]]:
    """Each statistic's name and kind, and what it is a mean of. That is NaN in a row without it."""
    if not (field.notation or field.levels):
        return
    value, drawn = value_of(field, estimator.columns, estimator.rows), estimator.drawn
    absent = np.isnan(value.numbers) if value.missing is None else value.missing
    if absent[:drawn].all():
        return
    if field.notation and 0 < len(field.levels) <= _FEW_NUMBERS:
        for level in field.levels:
            yield (level, "label"), np.where(absent, np.nan, value.numbers == float(level))
    elif field.notation and value.kind == "number":
        yield (MEAN, MEAN), value.numbers
        yield (DEVIATION, DEVIATION), value.numbers
    if value.labels:
        texts = value.labels()
        common = set(texts[:drawn].drop_nulls().value_counts(sort=True).to_series()[:_MOST_LABELS])
        for level in (x for x in (field.words if field.notation else field.levels) if x in common):
            yield (level, "label"), np.where(absent, np.nan, (texts == level).fill_null(False))
    if absent[:drawn].any():
        yield (MISSING, MISSING), absent.astype(float)


def _means(outcomes: dict[tuple[str, str], Array], members: Array, drawn: int) -> Statistics:
    """Each outcome in each group. A deviation's influence is that of the variance over twice it."""
    values, influence, tails, leverage, left = [], [], [], [], []
    for (_, kind), outcome in outcomes.items():
        inside = members & ~np.isnan(outcome)
        shares = np.maximum(inside[:, :drawn].mean(axis=1, keepdims=True), 1e-9)

        def centred(
            x: Array, inside: Array = inside, shares: Array = shares
        ) -> tuple[Array, Array]:
            mean = np.where(inside, x, 0)[:, :drawn].mean(axis=1, keepdims=True) / shares
            return mean, np.where(inside, x - mean, 0)

        value, gaps = centred(outcome)
        tail = concentration(gaps[0, :drawn])
        if kind == DEVIATION:
            variance, gaps = centred(gaps**2)
            value, tail = np.sqrt(variance), np.sqrt(tail * concentration(gaps[0, :drawn]))
            gaps = gaps / np.where(value > 0, 2 * value, np.inf)
        values.append(value[:, 0])
        influence.append(gaps / shares)
        tails.append(np.full(len(members), tail))
        leverage.append(1 / shares[:, 0])
        left.append(gaps[0])
    kinds = np.repeat([kind for _, kind in outcomes], len(members))
    return Statistics(
        np.repeat([name for name, _ in outcomes], len(members)).tolist(),
        np.concatenate(values),
        np.vstack(influence),
        np.concatenate(tails),
        np.concatenate(leverage),
        Factors(np.array(left), members[1:] if len(members) > 1 else np.array(left[:1])),
        ~np.isin(kinds, (MEAN, DEVIATION)),
    )
