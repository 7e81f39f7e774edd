"""An analysis as an analyst would run it on a table: no noise, and robust standard errors."""

from collections.abc import Mapping, Sequence

import numpy as np

from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.fields import Field, Variables
from tabveil.columns.encode.scores import LifeTable
from tabveil.io.read.cells import Table
from tabveil.synth.analyses import fitting
from tabveil.synth.analyses.curves import curves_of, times_of
from tabveil.synth.analyses.design import design_of, terms_of
from tabveil.synth.analyses.results import Curve, Design, Estimate, Result

MOST_PERIODS = 40
"""With so many, hazard ratios are Cox's to within about a twentieth of a standard error."""
_EVENTS_IN_A_PERIOD = 5
_CURVE_TIMES, _BLOCK = 60, 20_000
_PRIOR, _RUNNING = 1e-6, 1e4
"""A millionth of a row keeps a fit finite. A coefficient that only this holds has a variance far
over `_RUNNING` times that at the start."""
ALIASED = "not estimated: the term is constant, or follows from the others"
SEPARATED = "not estimated: its rows have (nearly) only one outcome"


def fit_tables(
    analysis: Analysis, fields: Mapping[str, Field], tables: Sequence[Table]
) -> list[Result]:
    """The curves of all tables are at the first one's times."""
    design = design_of(analysis, fields)
    terms, groups = (terms_of(design, fields, x) for x in (design.terms, design.groups))
    results, times = [], None
    for table in tables:
        curves: tuple[Curve, ...] = ()
        if design.groups:
            members = groups.of_table(table)
            times = times or times_of(members, _CURVE_TIMES)
            curves = kaplan_meier(design, members, times)
        estimates = fit_rows(design, terms.of_table(table))
        results.append(Result(analysis, design.model, estimates, curves, design))
    return results


def fit_rows(design: Design, rows: Variables) -> tuple[Estimate, ...]:
    is_survival, is_share = design.model == "survival", design.is_share
    if not rows.rows or not design.terms:
        return tuple(Estimate(x, None, None, "no row is complete") for x, _ in design.terms)
    rows, _, back = fitting.centred(design, rows)
    kept = ~fitting.aliased(rows, is_survival)
    back = back[np.ix_(kept, kept)]
    found: list[tuple[float | None, float | None, str]] = [(None, None, ALIASED)] * kept.size
    rows = rows._replace(x=rows.x[kept])
    count = int(np.clip(rows.y.sum() / _EVENTS_IN_A_PERIOD, 1, MOST_PERIODS))
    periods = fitting.periods_of(rows, count) if is_survival else ()
    if kept.any():
        start = fitting.start(fitting.link_of(design), rows, periods)
        prior = 0.0 if start.link == "identity" else _PRIOR
        model = fitting.fit(start, rows, prior)
        first, last = (fitting.information(x, rows) for x in (start, model))
        bread = fitting.inverse(last + first * prior / rows.rows)
        errors = np.sqrt(((back @ bread[len(periods) :] @ model.scores(rows)) ** 2).sum(axis=1))
        running = (np.diag(bread) > _RUNNING * np.diag(fitting.inverse(first)))[len(periods) :]
        running |= is_survival and not rows.y.any()
        values = back @ model.coefficients[len(periods) :]
        for j, value, se, lost in zip(np.flatnonzero(kept), values, errors, running, strict=True):
            found[j] = (None, None, SEPARATED) if lost else (float(value), float(se), "")
    return tuple(Estimate(name, *found[j], is_share) for j, (name, _) in enumerate(design.terms))


def kaplan_meier(design: Design, members: Variables, times: tuple[float, ...]) -> tuple[Curve, ...]:
    table = LifeTable(len(design.groups), times)
    blocks = (members.take(slice(at, at + _BLOCK)) for at in range(0, members.rows, _BLOCK))
    cells = sum((table.vectors(block).sum(axis=1) for block in blocks), np.zeros(table.size))
    return curves_of(design, times, cells)
