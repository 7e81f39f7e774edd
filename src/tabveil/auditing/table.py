"""The audit of one table: each release of it in turn is measured, attacked and judged."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from tabveil.auditing import models
from tabveil.auditing.comparison import Comparison
from tabveil.auditing.figures import collected
from tabveil.auditing.needs import Need, unmet_by
from tabveil.auditing.options import stream
from tabveil.auditing.results.analyses import of_analyses
from tabveil.auditing.results.audits import ReleaseAudit, figures_in
from tabveil.auditing.results.contrasts import of_contrasts
from tabveil.auditing.results.details import Details, of_details
from tabveil.auditing.results.findings import TABULATING, Compared, Finding
from tabveil.auditing.results.paired import of_paired
from tabveil.auditing.results.risk import Copies, Risk, of_attacks, of_identifiers, of_unattacked
from tabveil.auditing.results.utility import (
    Utility,
    of_marginals,
    of_prediction,
    of_relations,
    of_shape,
)
from tabveil.auditing.results.verdict import verdict
from tabveil.auditing.risk import attacks, copies, paired
from tabveil.auditing.study import AuditTables, ReleasedTable
from tabveil.auditing.utility import (
    analyses,
    breaches,
    contrasts,
    counts,
    geometry,
    impossible,
    marginals,
    prediction,
)
from tabveil.columns.names import is_person_id
from tabveil.runtime.events import as_part
from tabveil.runtime.pool import Pool, side_by_side

_SUBGROUPS, _PICTURES = 10, 3  # How many are reported. Judgements, for the page.


def examine_table(study: AuditTables, unmet: Collection[Need]) -> dict[str, ReleaseAudit]:
    """By the release's name. `unmet` is for the whole audit, which also checks the limits."""
    fits = [analyses.fit(study, analysis, stream(6)) for analysis in study.analyses]
    of_holdout, audits = list(_holdout_findings(study)), {}
    elsewhere = "It is measured only for the tables that the options or the schema name."
    own = unmet_by(study.options, Need.HOLDOUT not in unmet)
    for i, released in enumerate(study.releases):
        with as_part(i / len(study.releases), (i + 1) / len(study.releases)):
            audit = _release(study, released, fits, of_holdout)
        values, reasons = collected(figures_in([audit], None, None), own)
        reasons |= {name: elsewhere for name, x in reasons.items() if x in {*own} - {*unmet}}
        audits[released.name] = structs.replace(audit, figures=values, unmeasured=reasons)
    return audits


def _holdout_findings(study: AuditTables) -> Iterator[Finding]:
    if study.holdout is None:
        return
    real, holdout = (rows.select(study.compared) for rows in (study.real, study.holdout))
    if (auc := models.classifier_auc(real, holdout, stream(0))) and auc.low > 0.55:
        yield Finding(
            "unknown",
            "context" if study.options.paired else "risk",
            f"The holdout is not like the real table: a classifier tells them apart with an AUC of "
            f"{auc.value:.2f}. Attacks may be picking up that difference. Split at random, with "
            "tabveil split.",
        )


def _release(
    study: AuditTables,
    released: ReleasedTable,
    fits: Sequence[analyses.Fitted],
    of_holdout: list[Finding],
) -> ReleaseAudit:
    options, release = study.options, released.rows.select(study.compared)
    real = study.real.select(release.names)
    holdout = study.holdout and study.holdout.select(release.names)
    baselines = real.resample(len(release), stream(2)), real.independent(len(release), stream(1))
    tables = Comparison(real, release, *baselines, holdout, options.paired)
    absent = [name for name in study.compared if name not in real.names]
    secrets = options.sensitive or (absent if options.paired else ())
    outcomes = {options.target or "", *(name for x in fits for name in x.outcome_columns)}
    with side_by_side("Auditing") as jobs:
        if options.paired:
            hidden = jobs.start(paired.measure, study.real, released.rows, real.names, secrets)
        else:
            attacked = jobs.start(attacks.measure, real, release, holdout)
            inferred = jobs.start(attacks.inference, real, release, holdout, secrets)
        measured = _start_utility(jobs, tables, options.target)
        searched = jobs.start(
            contrasts.of_table, real, release, released.owners, outcomes, stream(7)
        )
        detailed = jobs.start(_details, study, released, tables, outcomes)
        copied = jobs.start(copies.exact, real, release, holdout, tables.independent)
        named = jobs.start(_identifiers, study, released)
    usefulness, between, details = measured(), searched.result(), detailed.result()
    risk, pairing = Risk(copied.result(), identifiers=named.result()), None
    if options.paired:
        pairing, absent = hidden.result(), [name for name in absent if name not in secrets]
        dangers = [*of_paired(pairing, risk)]
    else:
        risk = structs.replace(attacked.result(), exact=risk.exact, identifiers=risk.identifiers)
        risk = structs.replace(risk, inference=inferred.result())
        dangers = [*of_attacks(risk), *of_unattacked(risk, secrets, holdout is not None)]
    compared = analyses.compare(study, fits, released)
    findings = [
        *of_identifiers(risk, options.paired),
        *dangers,
        *of_holdout,
        *of_analyses(compared),
        *of_prediction(usefulness, options.target),
        *of_contrasts(between, TABULATING),
        *of_relations(usefulness),
        *of_details(details, len(release), len(real)),
        *of_marginals(usefulness),
        *of_shape(usefulness, absent, released.extra_columns, len(release), len(real)),
    ]
    judged, parts = verdict(findings, options.paired), (usefulness, risk, pairing, details)
    return ReleaseAudit(released.name, len(release), {}, {}, judged, [], *parts, compared, between)


def _start_utility(jobs: Pool, tables: Comparison, target: str | None) -> Callable[[], Utility]:
    """Call the result once the jobs are done. A measure that cannot be had is left out."""
    predicted = jobs.start(prediction.measure, tables, target, stream(16))
    told = jobs.start(prediction.classifier, tables, stream(17))
    related = jobs.start(marginals.pairs, tables, stream(18))
    shapes = jobs.start(geometry.errors, tables.real, tables.others, stream(19))
    single, triple = (jobs.start(marginals.variation, tables, x, stream(20)) for x in (1, 3))

    def utility() -> Utility:
        pairs, (errors, model) = related.result(), predicted.result() or (None, None)
        measures = {
            "tv1": marginals.mean_error(single.result()),
            "tv2": marginals.mean_error(pairs.spots),
            "tv3": marginals.mean_error(triple.result()),
            "relations_lost": pairs.lost,
            **shapes.result(),
            "classifier_auc": told.result(),
            "downstream_error": errors,
        }
        slack = {"relations_lost": pairs.slack}
        if errors:
            tested = len(tables.holdout) if tables.holdout else len(tables.real) / 4
            slack["downstream_error"] = 3 * errors.independent / tested**0.5
        found = {name: errors for name, errors in measures.items() if errors}
        pictures = [marginals.picture(tables, spot) for spot in pairs.spots[:_PICTURES]]
        worst = single.result(), pairs.spots, pairs.subgroups[:_SUBGROUPS]
        return Utility(found, slack, pairs.related, *worst, pictures, model)

    return utility


def _details(
    study: AuditTables, released: ReleasedTable, tables: Comparison, outcomes: Collection[str]
) -> Details:
    """What averages hide. `outcomes` are the columns that some model explains."""
    errors = dict[str, Compared | None]()
    rare, errors["rare_error"] = counts.outcomes(tables, outcomes)
    ends, errors["tail_error"] = counts.tails(tables)
    spans, errors["out_of_range"] = impossible.ranges(tables.real, tables.release)
    pairs, errors["impossible_rows"] = impossible.pairs(tables, stream(5))
    rules, broken = breaches.measure(study.broken, released.broken, study.real, len(tables.release))
    measures = {name: error for name, error in errors.items() if error}
    return Details(measures, rare, ends, spans, pairs, rules, broken)


def _identifiers(study: AuditTables, released: ReleasedTable) -> dict[str, Copies]:
    personal, found = [name for name in study.own if _names_people(study, name)], {}
    for name in (x for x in released.rows.names if x in {*study.identifiers, *personal}):
        real, release = study.real.select([name]), released.rows.select([name])
        if name in personal:  # All the rows with one value are one person's.
            real = replace(real, owners=np.unique(real.keys, return_inverse=True)[1])
        held = study.holdout.select([name]) if study.holdout else None
        found[name] = copies.identifier(real, release, held if held and held.names else None)
    return {name: x for name, x in found.items() if x}


def _names_people(study: AuditTables, name: str) -> bool:
    """Whether it holds people's ids or e-mail addresses, and no option says whose a row is."""
    options, scale = study.options, study.real.scales[study.real.names.index(name)]
    if (
        study.real.repeats
        or options.said.unit
        or options.schema.spec(name).type not in (None, "drop")
    ):
        return False
    return is_person_id(name) or 2 * scale.labels.str.contains(r"\w@\w").sum() > len(scale.labels)
