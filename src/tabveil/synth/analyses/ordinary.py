"""An analysis as an analyst would run it on a table: no noise, and robust standard errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.fields import Field, Variables
from tabveil.columns.encode.scores import LifeTable, Regression
from tabveil.io.read.cells import Table
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses import fitting
from tabveil.synth.analyses.curves import curves_of, times_of
from tabveil.synth.analyses.design import design_of, terms_of
from tabveil.synth.analyses.results import Curve, Design, Estimate, Result

MOST_PERIODS = 40
"""With so many, hazard ratios are Cox's to within about a twentieth of a standard error."""
_EVENTS_IN_A_PERIOD = 5
_LEAST_ROWS = 5
"""Synthetic rows for each coefficient."""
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


@dataclass(frozen=True, eq=False)
class Fit:
    """By maximum likelihood. A term with a note has no estimate, and its figures are 0."""

    model: Regression
    kept: Array
    """Which terms `model` has."""
    origin: Array
    values: Array
    bread: Array
    """(terms, the model's coefficients): from a score to the move that it makes in `values`."""
    notes: list[str]

    @classmethod
    def of(cls, design: Design, rows: Variables) -> "Fit":
        is_survival = design.model == "survival"
        rows, origin, back = fitting.centred(design, rows)
        kept = ~fitting.aliased(rows, is_survival)
        rows = rows._replace(x=rows.x[kept])
        count = int(np.clip(rows.y.sum() / _EVENTS_IN_A_PERIOD, 1, MOST_PERIODS))
        periods = fitting.periods_of(rows, count) if is_survival else ()
        start = fitting.start(fitting.link_of(design), rows, periods)
        prior = 0.0 if start.link == "identity" else _PRIOR
        model = fitting.fit(start, rows, prior)
        first, last = (fitting.information(x, rows) for x in (start, model))
        inverse, running = fitting.inverse(last + first * prior / rows.rows), ~kept
        grown = np.diag(inverse) > _RUNNING * np.diag(fitting.inverse(first))
        running[kept] = grown[len(periods) :] | (is_survival and not rows.y.any())
        back = back[:, kept] * ~running[:, None]
        notes = np.where(kept, np.where(running, SEPARATED, ""), ALIASED).tolist()
        values, bread = back @ model.coefficients[len(periods) :], back @ inverse[len(periods) :]
        return cls(model, kept, origin, values, bread, notes)

    def centred(self, rows: Variables) -> Variables:
        """As `model` takes them."""
        return rows._replace(x=(rows.x - self.origin[:, None])[self.kept])

    def influence(self, rows: Variables) -> Array:
        """(terms, rows): how far one more such row would move each value."""
        return self.bread @ self.model.scores(self.centred(rows))

    def leverage(self, rows: Variables) -> Array:
        """Likewise, for a residual of one deviation."""
        rows, count = self.centred(rows), len(self.model.periods)
        slopes = sum(slope for _, slope in self.model.cells(rows))
        x = rows.x - np.average(rows.x, 1, slopes)[:, None] if count else rows.x
        return self.bread[:, count:] @ x * np.sqrt(slopes)


def fit_rows(design: Design, rows: Variables) -> tuple[Estimate, ...]:
    if not rows.rows or not design.terms:
        return tuple(Estimate(x, None, None, "no row is complete") for x, _ in design.terms)
    fit = Fit.of(design, rows)
    errors = np.linalg.norm(fit.influence(rows), axis=1)
    return tuple(
        Estimate(name, None if note else value, None if note else se, note, design.is_share)
        for (name, _), value, se, note in zip(
            design.terms, fit.values.tolist(), errors.tolist(), fit.notes, strict=True
        )
    )


def obstacle_to(design: Design, rows: Variables) -> str | None:
    """Why the synthetic `rows` give no start, if they do not."""
    if rows.rows < _LEAST_ROWS * max(len(design.terms), 2):
        return "next to no synthetic row is complete and meets its conditions. Check their values"
    if design.model == "survival" and not (rows.y.any() and rows.time.any()):
        return "no synthetic row has the event after some time. Check y and time"
    if (design.model == "logistic" or not design.is_binary) and not np.ptp(rows.y):
        return "y has one value in the synthetic rows: any others are too rare for this budget"
    return None


def kaplan_meier(design: Design, members: Variables, times: tuple[float, ...]) -> tuple[Curve, ...]:
    table = LifeTable(len(design.groups), times)
    blocks = (members.take(slice(at, at + _BLOCK)) for at in range(0, members.rows, _BLOCK))
    cells = sum((table.vectors(block).sum(axis=1) for block in blocks), np.zeros(table.size))
    return curves_of(design, times, cells)
