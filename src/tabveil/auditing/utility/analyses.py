"""The declared analyses, fitted as an analyst would on the real rows and on a release."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabveil.auditing.results.analyses import AnalysisAudit
from tabveil.auditing.scales import Scale
from tabveil.auditing.study import AuditTables, ReleasedTable
from tabveil.auditing.utility import effects
from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.fields import Field
from tabveil.columns.schema import Spec
from tabveil.columns.summaries import is_summary
from tabveil.io.read.cells import Cells, Table
from tabveil.noiseless import intervals
from tabveil.rules.parse import columns_of
from tabveil.synth.analyses.design import trees_of
from tabveil.synth.analyses.ordinary import fit_tables
from tabveil.synth.analyses.results import INTERCEPT, Result

_LEVEL_ROWS = 10  # With fewer, a term's robust standard error is itself little more than a guess.
_HALVES = 30  # They give a standard error to within about an eighth.


@dataclass(frozen=True, eq=False)
class Fitted:
    """One analysis, on the real table and on each release that has its columns."""

    real: Result
    released: Mapping[str, Result]
    columns: list[str]
    outcome_columns: list[str]
    widening: Sequence[float]
    """For each term, how much larger its standard error is when people are the trials."""


def fit(study: AuditTables, analysis: Analysis, rng: np.random.Generator) -> Fitted:
    names, schema = study.real.names, study.options.schema
    hidden = {study.options.person, *(x for x in names if schema.spec(x).type == "drop")}
    trees = trees_of(analysis, [name for name in names if name not in hidden])
    columns = list(dict.fromkeys(name for tree in trees for name in columns_of(tree)))
    scales = [scale for scale in study.real.scales if scale.name in columns]
    fields = {scale.name: _field(scale, schema.spec(scale.name), study) for scale in scales}
    able = [x for x in study.releases if set(columns) <= set(x.rows.names)]
    tables = [_respelled(x, scales) for x in (study.table, *(x.table for x in able))]
    real, *others = fit_tables(analysis, fields, tables)
    widening = [1.0] * len(real.estimates)
    if study.real.repeats:
        halves = (study.real.person_ranks(rng) < 0.5 for _ in range(_HALVES))
        fits = [fit_tables(analysis, fields, [tables[0].keep(half)])[0] for half in halves]
        widening = _widening(real, fits)
    released = {x.name: result for x, result in zip(able, others, strict=True)}
    return Fitted(real, released, columns, columns_of(trees[0]), widening)


def _field(scale: Scale, spec: Spec, study: AuditTables) -> Field:
    from tabveil.synth.discover.categories import natural  # It brings in all of discovery.

    if scale.notation:
        seen = study.real.counts([study.real.names.index(scale.name)])[: scale.lows.size] > 0
        is_short = scale.is_short and not scale.notation.temporal
        values = scale.notation.values(scale.lows[seen]).tolist() if is_short else []
        levels = tuple(repr(value).removesuffix(".0") for value in values)
        return Field(scale.name, scale.notation, levels, ("", *scale.missing))
    listed = np.arange(len(scale.labels)) < len(spec.values or ())
    blank = scale.blanks & ~listed if spec.missing is None else (scale.labels == "").to_numpy()
    used = ~blank & (scale.tally > 0)
    if (common := used & (listed | (scale.tally >= _LEVEL_ROWS))).sum() > 1:
        used = common
    found = sorted(scale.labels.filter(used & ~listed), key=natural)
    levels = (*scale.labels.filter(used & listed), *found)
    return Field(scale.name, None, levels, ("", *scale.labels.filter(blank)))


def _respelled(table: Table, scales: Sequence[Scale]) -> Table:
    """Only these columns, with each label as the real table spells it."""
    cells = {scale.name: table.cells[scale.name] for scale in scales}
    for scale in (scale for scale in scales if not scale.notation):
        column = cells[scale.name]
        cells[scale.name] = Cells(scale.respelled(column)[1], column.index, column.decimal)
    return replace(table, cells=cells)


def _widening(real: Result, halves: Sequence[Result]) -> list[float]:
    """Fits on half of the people scatter about the whole's as that does about the truth."""
    factors = []
    for j, whole in enumerate(real.estimates):
        values = [x for half in halves if (x := half.estimates[j].value) is not None]
        factors.append(max(float(np.std(values)) / whole.se, 1) if values and whole.se else 1.0)
    return factors


def compare(
    study: AuditTables, fits: Sequence[Fitted], release: ReleasedTable
) -> list[AnalysisAudit]:
    """Each analysis on the real table, beside the same on the release."""
    # The standard deviation of a second real sample's distance from the real fit, in its errors.
    spread = (1 + len(study.real) / len(release.rows)) ** 0.5
    terms = sum(len(_shown(x)) for x in fits)
    clustering, audits = study.real.design_effect() ** 0.5, []
    for x in fits:
        real, other, declared = x.real, x.released.get(release.name), x.real.analysis
        bar = intervals.z(max(terms, 1)) * spread
        compared = [effects.of_term(real, other, j, x.widening[j], bar) for j in _shown(x)]
        curves = [
            effects.of_curve(real, other, j, clustering, spread) for j in range(len(real.curves))
        ]
        notes = list(real.design.notes) if real.design else []
        head = declared.name, real.model, declared.y, declared.time, real.ratio, notes
        absent = [column for column in x.columns if column not in release.rows.names]
        audits.append(
            AnalysisAudit(*head, compared, curves, spread * math.sqrt(2 / math.pi), absent)
        )
    return audits


def _shown(fitted: Fitted) -> list[int]:
    """An intercept is no effect, and is left out unless it is all there is.

    It stays if the outcome is a summary of a person, whose level no column's figures show.
    """
    estimates, is_apart = fitted.real.estimates, any(map(is_summary, fitted.outcome_columns))
    terms = [j for j, x in enumerate(estimates) if is_apart or x.term != INTERCEPT]
    return terms or list(range(len(estimates)))
