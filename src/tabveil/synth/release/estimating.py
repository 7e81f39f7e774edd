"""What a release says of an analysis: the measured estimates, or else what its marginals tell."""

from collections.abc import Sequence
from dataclasses import replace

from tabveil.columns.analysis import Analysis
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.synth.analyses.design import design_of, terms_of
from tabveil.synth.analyses.ordinary import fit_rows
from tabveil.synth.analyses.results import Design, Estimate, Result
from tabveil.synth.analyses.undeclared import Estimator
from tabveil.synth.analyses.variables import fields_of, variables_of


def answer(analysis: Analysis, measured: Sequence[Result], estimator: Estimator) -> Result:
    design = design_of(analysis, estimator.fields)
    if found := same_model(design, measured):
        return replace(found, analysis=analysis)
    if not design.terms:
        note = "not estimated: survival curves must be declared, or measured with tabveil verify"
        return Result(analysis, design.model, (Estimate("curves", None, None, note),))
    design, answers = estimator.answer(design)
    return Result(analysis, design.model, tuple(x.estimate for x in answers), design=design)


def figure(
    analysis: Analysis,
    measured: Sequence[Result],
    columns: Sequence[Column],
    drawn: DecodedRows,
    reason: str,
) -> Result:
    """Where there is no interval, for `reason`: the fit on the synthetic rows."""
    fields = fields_of(columns, drawn)
    design = design_of(analysis, fields)
    if found := same_model(design, measured):
        return replace(found, analysis=analysis)
    rows = variables_of(terms_of(design, fields, design.terms), columns, drawn)[0]
    note = (
        f"not measured: the synthetic rows' figure, with no interval, as {reason}. It can be far "
        "off, even in sign. The steward can measure it with tabveil verify"
    )
    estimates = (
        replace(x, se=None, note="; ".join(filter(None, [x.note, note])))
        for x in fit_rows(design, rows)
    )
    return Result(analysis, design.model, tuple(estimates), design=design)


def same_model(design: Design, measured: Sequence[Result]) -> Result | None:
    return next((x for x in measured if x.design and _key(x.design) == _key(design)), None)


def _key(design: Design) -> tuple[object, ...]:
    """What makes two designs one model, whatever the order of their terms."""
    terms = frozenset(text for _, text in design.terms)
    return design.model, design.y, design.time, terms, frozenset(design.where.split(" AND "))
