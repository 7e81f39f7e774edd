"""Measure analyses on the real rows, starting from synthetic ones."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tabveil.columns.analysis import Analysis
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.fields import Field, Terms, Variables
from tabveil.columns.encode.scores import Count, LifeTable
from tabveil.privacy.curator import Curator
from tabveil.runtime.errors import SettingError, TabveilError
from tabveil.runtime.events import report
from tabveil.synth.analyses import regression
from tabveil.synth.analyses.curves import curves_of, times_of
from tabveil.synth.analyses.design import design_of, notes_of, terms_of
from tabveil.synth.analyses.newton import Allowance
from tabveil.synth.analyses.results import BY_PERSON, Curve, Design, Estimate, Result
from tabveil.synth.analyses.variables import fields_of, variables_of
from tabveil.synth.budget import Estimation

_POOL_ROWS, _COMPLETE_ROWS, _MOST_ROWS = (10_000, 40_000), 2_000, 300_000
"""A few more rows are drawn than are real, within the first range; and up to the last, if so few
would be complete."""
_SAMPLED_ROWS = 250_000
"""Of a table over twice as large, the preliminary questions count about so many."""
_MOST_MISFITS = 0.05
"""The share of synthetic rows that noise alone may give a y that the model cannot have."""
_CURVE_TIMES, _CURVE_EVENTS = (4, 60), 3.0
"""A curve has a time for every so many deviations of noise in a group's events."""


@dataclass(frozen=True)
class Start:
    """What the synthesis has shown. All of it is public."""

    columns: Sequence[Column]
    drawn: DecodedRows
    fields: Mapping[str, Field]
    rows: float
    sigma: float
    """The usual noise on its counts."""
    alike: int
    """The most rows of one person."""
    _variables: dict[object, tuple[Terms, Variables]] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        analyses: Sequence[Analysis],
        columns: Sequence[Column],
        draw: Callable[[int], DecodedRows],
        rows: float,
        sigma: float,
        alike: int,
    ) -> "Start":
        drawn = draw(int(np.clip(1.25 * rows, *_POOL_ROWS)))
        start = cls(columns, drawn, fields_of(columns, drawn), rows, sigma, alike)
        designs = (x for x in map(start.design, analyses) if isinstance(x, Design))
        least = min((start.variables(x, x.terms)[1].rows for x in designs), default=math.inf)
        wanted = min(len(drawn) * _COMPLETE_ROWS / max(least, 1), 4 * rows, _MOST_ROWS)
        return replace(start, drawn=draw(int(wanted))) if wanted > 1.5 * len(drawn) else start

    def design(self, analysis: Analysis) -> Design | TabveilError:
        try:
            design = design_of(analysis, self.fields)
        except TabveilError as refusal:
            return refusal
        whole, fitting = (
            self.variables(x, ())[1].rows for x in (replace(design, model="mean"), design)
        )
        if fitting < (1 - _MOST_MISFITS) * whole:
            wanted = "0 or more" if design.model == "poisson" else "0 or 1"
            return SettingError(
                f"In the analysis {analysis.name!r}, y must be {wanted}, and often is not. "
                "Give a condition as y, or choose another model.",
                "analyses",
            )
        return design

    def variables(self, design: Design, x: Sequence[tuple[str, str]]) -> tuple[Terms, Variables]:
        if (key := (design, tuple(x))) not in self._variables:
            terms = terms_of(design, self.fields, x)
            self._variables[key] = terms, variables_of(terms, self.columns, self.drawn)[0]
        return self._variables[key]

    def synthetic(self, design: Design) -> regression.Synthetic:
        rows = self.variables(design, design.terms)[1]
        return regression.Synthetic(rows, self.rows / len(self.drawn), self.sigma)


def measure(curator: Curator, analyses: Sequence[Analysis], start: Start) -> tuple[Result, ...]:
    """They share what the curator has left. One that cannot be set up leaves it to the others."""
    rho = curator.accountant.rho_left
    designs, results = list(map(start.design, analyses)), []
    sizes = [parameters(x) if isinstance(x, Design) else 0 for x in designs]
    subsampling = math.ceil(start.rows / _SAMPLED_ROWS) if start.rows > 2 * _SAMPLED_ROWS else 1
    for at, (analysis, design) in enumerate(zip(analyses, designs, strict=True)):
        report("Measuring analyses", at / len(analyses))
        if not isinstance(design, Design):
            results.append(refused(analysis, design))
            continue
        part = rho * sizes[at] / sum(sizes[at:])
        allowance = Allowance(curator, part, subsampling)
        results.append(_measured(allowance, analysis, design, start))
        rho = (rho - part + allowance.rho) * (1 - 1e-9)
    report("Measuring analyses", 1)
    return tuple(results)


def parameters(design: Design) -> int:
    """A survival model's baseline and curves cost about as much as three terms."""
    return len(design.terms) + (3 if design.model == "survival" else 0)


def refused(analysis: Analysis, reason: Exception) -> Result:
    return Result(analysis, None, (Estimate("", None, None, f"not measured. {reason}"),))


def _measured(allowance: Allowance, analysis: Analysis, design: Design, start: Start) -> Result:
    curves = _curves(allowance, design, start) if design.groups else ()
    synthetic, fit = start.synthetic(design), regression.Fit(())
    try:
        with np.errstate(all="ignore"):
            if design.terms:
                if allowance.curator.by_person:
                    synthetic = _for_people(allowance, design, start, synthetic)
                fit = regression.measure(allowance, design, start.fields, synthetic)
    except TabveilError:  # It is a ValueError too, but no fault of the fit.
        raise
    except (ArithmeticError, ValueError):  # What was paid for the rest must not be lost with it.
        fit = regression.unestimated(design, "not estimated: the fit broke down. Use fewer terms")
    used = synthetic.rows.rows / len(start.drawn)
    notes = [*design.notes, *notes_of(terms_of(design, start.fields, design.terms).fields, used)]
    if allowance.curator.by_person:
        notes.append(BY_PERSON)
    design = replace(design, notes=tuple(notes))
    return Result(analysis, design.model, fit.estimates, curves, design, fit.coefficients)


def _for_people(
    allowance: Allowance, design: Design, start: Start, synthetic: regression.Synthetic
) -> regression.Synthetic:
    """The synthetic rows show neither how many people have a complete row, nor who they are."""
    terms, sigma = terms_of(design, start.fields, design.terms), allowance.sigma(Estimation.COUNT)
    rows = max(synthetic.rows.rows, 1)
    noisy = float(allowance.ask(terms, Count(), 1.0, Estimation.COUNT)[0])
    people = min(max(noisy, sigma, synthetic.each * rows / start.alike / 2), start.rows)
    return replace(synthetic, each=people / rows, is_of_people=True)


def _curves(allowance: Allowance, design: Design, start: Start) -> tuple[Curve, ...]:
    terms, rows = start.variables(design, design.groups)
    rho = allowance.rho * (Estimation.CURVES if design.terms else 1)
    allowance.rho -= rho
    sigma = allowance.curator.sum_sigma(rho)
    events = rows.y.sum() * start.rows / len(start.drawn) / len(design.groups) / start.alike
    times = times_of(rows, int(np.clip(events / (_CURVE_EVENTS * sigma), *_CURVE_TIMES)))
    table = LifeTable(len(design.groups), times)
    cells = allowance.curator.clipped_sum(terms, table, 1.0, rho, "survival curves")
    return curves_of(design, times, cells, sigma)
