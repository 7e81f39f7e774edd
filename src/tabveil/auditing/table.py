"""The audit of one table: each release of it in turn is measured, attacked and judged."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from tabveil.auditing import (
    analyses,
    attacks,
    breaches,
    contrasts,
    copies,
    figures,
    impossible,
    models,
    outcomes,
    paired,
    tails,
    utility,
)
from tabveil.auditing.jobs import side_by_side
from tabveil.auditing.options import SEED, stream
from tabveil.auditing.results import Compared, Copies, Details, Finding, ReleaseAudit, Risk
from tabveil.auditing.rows import Points
from tabveil.auditing.study import AuditTables, ReleasedTable
from tabveil.auditing.utility import Comparison
from tabveil.auditing.verdict import risk as risk_findings
from tabveil.auditing.verdict import utility as utility_findings
from tabveil.auditing.verdict.analyses import of_analyses
from tabveil.auditing.verdict.contrasts import of_contrasts
from tabveil.auditing.verdict.details import of_details
from tabveil.auditing.verdict.summary import verdict
from tabveil.columns.names import is_person_id
from tabveil.columns.personal import kind_of
from tabveil.runtime.events import as_part


def examine_table(study: AuditTables, ruled_out: Mapping[str, str]) -> dict[str, ReleaseAudit]:
    """By the release's name. `ruled_out` is for the whole audit, which also checks the limits."""
    fits = [analyses.fit(study, analysis, stream(6)) for analysis in study.analyses]
    of_holdout = list(_holdout_findings(study))
    elsewhere = "It is measured only for the tables that the options or the schema name."
    reasons = dict.fromkeys(figures.ruled_out(study.options, True), elsewhere) | dict(ruled_out)
    audits = {}
    for i, released in enumerate(study.releases):
        with as_part(i / len(study.releases), (i + 1) / len(study.releases)):
            audits[released.name] = _release(study, released, fits, of_holdout, reasons)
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
    reasons: Mapping[str, str],
) -> ReleaseAudit:
    options, release = study.options, released.rows.select(study.compared)
    real = study.real.select(release.names)
    holdout = None if study.holdout is None else study.holdout.select(release.names)
    independent = real.independent(len(release), stream(1))
    comparison = Comparison(real, release, holdout, independent, options.paired)
    absent = [name for name in study.compared if name not in real.names]
    sample, secrets = (
        utility.real_sample(real, len(release), stream(2)),
        options.sensitive or absent,
    )
    explained = {options.target or "", *(name for x in fits for name in x.outcome_columns)}
    with side_by_side("Auditing") as jobs:
        if options.paired:
            hidden = jobs.start(
                paired.measure, study.real, released.rows, real.names, secrets, SEED
            )
        else:
            attacked = jobs.start(attacks.measure, comparison)
            inferred = jobs.start(attacks.inference, comparison, options.sensitive)
        measured = utility.start(jobs, comparison, sample, options.target)
        searched = jobs.start(
            contrasts.of_table, real, release, released.owners, explained, stream(7)
        )
        detailed = jobs.start(_details, study, released, comparison, sample, explained)
        copied = jobs.start(copies.exact, real, release, holdout, independent)
        named = jobs.drain(_identifiers(study, released))
    usefulness, between, details = measured(), searched.result(), detailed.result()
    compared, risk = analyses.compare(study, fits, released.name), Risk()
    if not options.paired:
        risk = structs.replace(attacked.result(), inference=inferred.result())
    risk = structs.replace(risk, exact=copied.result(), identifiers=dict(named.result()))
    if pairing := hidden.result() if options.paired else None:
        absent = [name for name in absent if name not in secrets]
        of_risk = risk_findings.of_paired(pairing, risk)
    else:
        of_risk = risk_findings.of_synthetic(risk, options.sensitive, holdout is not None)
    values = figures.collect(usefulness, details, between, compared, risk, pairing)
    findings = [
        *risk_findings.of_identifiers(risk, options.paired),
        *of_risk,
        *of_holdout,
        *of_analyses(compared),
        *utility_findings.of_prediction(usefulness, options.target),
        *of_contrasts(between, utility_findings.RELATED),
        *utility_findings.of_relations(usefulness),
        *of_details(details, len(release), len(real)),
        *utility_findings.of_marginals(usefulness),
        *utility_findings.of_shape(usefulness, absent, released.strangers, len(release), len(real)),
    ]
    judged = verdict(findings, options.paired)
    head = released.name, len(release), values, figures.unmeasured(values, reasons), judged
    return ReleaseAudit(*head, [], usefulness, risk, pairing, details, compared, between)


def _details(
    study: AuditTables,
    released: ReleasedTable,
    comparison: Comparison,
    sample: Points,
    explained: Collection[str],
) -> Details:
    """What averages hide. `explained` are the columns that some model has as its outcome."""
    real, release, independent = comparison.real, comparison.release, comparison.independent
    rng, errors = stream(5), dict[str, Compared | None]()
    tables = [release, sample, independent]
    rare, errors["rare_error"] = outcomes.measure(real, tables, explained)
    ends, errors["tail_error"] = tails.measure(real, tables)
    spans, errors["out_of_range"] = tails.ranges(real, release)
    pairs, errors["impossible_rows"] = impossible.measure(real, [release, independent], rng)
    rules, broken = breaches.measure(study.broken, released.broken, study.real, len(release))
    measures = {name: error for name, error in errors.items() if error}
    return Details(measures, rare, ends, spans, pairs, rules, broken)


def _identifiers(study: AuditTables, released: ReleasedTable) -> Iterator[tuple[str, Copies]]:
    personal = [name for name in study.own if _names_people(study, name)]
    for name in (x for x in released.rows.names if x in {*study.identifiers, *personal}):
        real, release = study.real.select([name]), released.rows.select([name])
        if name in personal:  # All the rows with one value are one person's.
            real = replace(real, owners=np.unique(real.keys, return_inverse=True)[1])
        known = study.holdout is not None and name in study.holdout.names
        holdout = study.holdout.select([name]) if study.holdout and known else None
        if found := copies.identifier(real, release, holdout):
            yield name, found


def _names_people(study: AuditTables, name: str) -> bool:
    """Whether it holds the ids of people, though no option says that these have several rows."""
    options, scale = study.options, study.real.scales[study.real.names.index(name)]
    if (
        study.real.repeats
        or options.said.unit
        or options.schema.spec(name).type not in (None, "drop")
    ):
        return False
    return is_person_id(name) or kind_of(scale.labels) == "e-mail addresses"
