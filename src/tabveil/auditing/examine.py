"""One audit: each release in turn is measured, attacked and judged."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tabveil import __version__
from tabveil.auditing import (
    analyses,
    attacks,
    contrasts,
    copies,
    details,
    figures,
    models,
    paired,
    utility,
)
from tabveil.auditing.ceilings import check_limits, load_limits
from tabveil.auditing.profiles import profiles
from tabveil.auditing.results import AuditInputs, AuditResults, Copies, Finding, ReleaseAudit, Risk
from tabveil.auditing.study import AuditOptions, AuditTables, ReleasedTable, load, name_of
from tabveil.auditing.utility import Comparison
from tabveil.auditing.verdict import risk as risk_findings
from tabveil.auditing.verdict import utility as utility_findings
from tabveil.auditing.verdict.analyses import of_analyses
from tabveil.auditing.verdict.contrasts import of_contrasts
from tabveil.auditing.verdict.details import of_details
from tabveil.auditing.verdict.summary import of_limits, verdict
from tabveil.runtime.events import noting
from tabveil.runtime.files import PathLike
from tabveil.runtime.progress import Progress

TARGETS = 4000  # A judgement, for time.
"""The most members, and the most holdout people, whose neighbours are searched for."""
_SEED = 0x7AB7E11
"""Fixed, so that the same tables give the same figures: nobody can retry until a limit is met."""
_STEPS = 7  # Calls of `step` for each release.


def examine(
    real: Any,
    releases: Mapping[str, Any],
    holdout: Any,
    options: AuditOptions,
    ceilings: PathLike | Mapping[str, Any] | None,
    progress: Progress,
) -> AuditResults:
    checked = load_limits(ceilings, figures.ruled_out(options, holdout is not None))
    progress("Reading", 0)
    with noting() as notes:
        study = load(real, releases, holdout, options)
    progress("Reading", 1)
    done = itertools.count(1)

    def step() -> None:
        progress("Auditing", next(done) / (_STEPS * len(study.releases)))

    fits = [analyses.fit(study, analysis, _rng(6)) for analysis in study.analyses]
    of_holdout = list(_holdout_findings(study))
    audits = [_release(study, x, fits, checked, of_holdout, step) for x in study.releases]
    inputs, shown = _inputs(study, real, holdout, notes), profiles(study, audits)
    return AuditResults(tabveil=__version__, releases=audits, inputs=inputs, profiles=shown)


def _inputs(study: AuditTables, real: Any, holdout: Any, notes: list[str]) -> AuditInputs:
    options = study.options
    is_number = options.target is not None and models.is_regression(study.real, options.target)
    return AuditInputs(
        name_of(real, "the real table"),
        len(study.real),
        len(study.real.scales),
        None if holdout is None else name_of(holdout, "the holdout"),
        None if study.holdout is None else len(study.holdout),
        options.target,
        "root mean squared error" if is_number else "error rate" if options.target else None,
        list(options.sensitive),
        options.person,
        options.paired,
        [name for name in study.real.names if name not in study.compared],
        notes,
    )


def _rng(stream: int) -> np.random.Generator:
    """Each part has its own, so that its figures do not depend on which other parts are run."""
    return np.random.default_rng([_SEED, stream])


def _holdout_findings(study: AuditTables) -> Iterator[Finding]:
    if study.holdout is None:
        return
    real, holdout = (rows.select(study.compared) for rows in (study.real, study.holdout))
    if (auc := models.classifier_auc(real, holdout, _rng(0))) and auc.low > 0.55:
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
    ceilings: Mapping[str, float],
    of_holdout: list[Finding],
    step: Callable[[], None],
) -> ReleaseAudit:
    options, comparison = study.options, _comparison(study, released)
    absent = [name for name in study.compared if name not in comparison.real.names]
    usefulness = utility.measure(comparison, options.target, _rng(2), step)
    explained = {options.target or "", *(name for x in fits for name in x.outcome_columns)}
    detail = details.measure(study, released, comparison, explained, _rng(5))
    between = contrasts.of_table(
        comparison.real, comparison.release, released.owners, explained, _rng(7)
    )
    compared = analyses.compare(study, fits, released.name)
    step()
    risk, pairing = _risk(study, released, comparison), None
    step()
    if options.paired:
        secrets = options.sensitive or absent
        pairing = paired.measure(study.real, released.rows, comparison.real.names, secrets, _SEED)
        absent = [name for name in absent if name not in secrets]
    step()
    values = figures.collect(usefulness, detail, between, compared, risk, pairing)
    ruled_out = figures.ruled_out(options, study.holdout is not None)
    if (released.sampled or study.whole.share < 1) and not options.paired:
        unseen = figures.OF_ALL_ROWS if released.sampled else figures.OF_COPIES
        values |= dict.fromkeys(unseen)
        ruled_out |= dict.fromkeys(unseen, "A sample of the rows may understate it.")
    unmeasured = {
        name: ruled_out.get(name, figures.FIGURES[name].lacking)
        for name, value in values.items()
        if value is None
    }
    checked = check_limits(ceilings, values)
    sizes = len(comparison.release), len(comparison.real)
    findings = [
        *of_limits(checked),
        *risk_findings.of_identifiers(risk, options.paired),
        *(
            risk_findings.of_paired(pairing, risk)
            if pairing
            else risk_findings.of_synthetic(risk, study)
        ),
        *of_holdout,
        *_of_samples(study, released),
        *of_analyses(compared),
        *utility_findings.of_prediction(usefulness, options.target),
        *of_contrasts(between, utility_findings.RELATED),
        *utility_findings.of_relations(usefulness),
        *of_details(detail, *sizes),
        *utility_findings.of_marginals(usefulness),
        *utility_findings.of_shape(usefulness, absent, released.strangers, *sizes),
    ]
    return ReleaseAudit(
        released.name,
        len(comparison.release),
        values,
        unmeasured,
        verdict(findings, options.paired),
        checked,
        usefulness,
        risk,
        pairing,
        detail,
        compared,
        between,
    )


def _of_samples(study: AuditTables, released: ReleasedTable) -> Iterator[Finding]:
    if study.whole.share < 1:
        text = f"The real table is large. The figures are from {study.whole.note}."
        yield Finding("warn", "context", text)
    if released.sampled:
        yield Finding("warn", "context", f"The figures of the release are from {released.sampled}.")
    if (released.sampled or study.whole.share < 1) and not study.options.paired:
        yield Finding(
            "unknown",
            "risk",
            "The attacks saw only a sample of the rows, and miss any copy among the others. To "
            "judge the risk, make and audit a release of a smaller table by the same method.",
        )


def _comparison(study: AuditTables, released: ReleasedTable) -> Comparison:
    release = released.rows.select(study.compared)
    real = study.real.select(release.names)
    holdout = None if study.holdout is None else study.holdout.select(release.names)
    independent = real.independent(len(release), _rng(1))
    return Comparison(real, release, holdout, independent, study.options.paired)


def _risk(study: AuditTables, released: ReleasedTable, comparison: Comparison) -> Risk:
    real, release, holdout, rng = comparison.real, comparison.release, comparison.holdout, _rng(3)
    exact = copies.exact(real, release, holdout, comparison.independent)
    identifiers = dict(_identifiers(study, released))
    if comparison.paired:
        return Risk(exact, identifiers=identifiers)
    members = copies.AttackedPeople.of(real.people(TARGETS, rng), release)
    outsiders = (
        None if holdout is None else copies.AttackedPeople.of(holdout.people(TARGETS, rng), release)
    )
    sensitive = [name for name in study.options.sensitive if name in release.names]
    return Risk(
        exact,
        copies.near(real, len(release), members, outsiders, rng),
        identifiers,
        attacks.membership(comparison, members, outsiders, rng) if outsiders else None,
        [guess for name in sensitive for guess in attacks.inference(comparison, name, _rng(4))],
        copies.same_rows(real, release),
    )


def _identifiers(study: AuditTables, released: ReleasedTable) -> Iterator[tuple[str, Copies]]:
    for name in (name for name in released.rows.names if name not in study.compared):
        real, release = study.real.select([name]), released.rows.select([name])
        known = study.holdout is not None and name in study.holdout.names
        holdout = study.holdout.select([name]) if study.holdout and known else None
        if found := copies.identifier(real, release, holdout):
            yield name, found
