"""One audit: each table, then the links and whole persons, then the limits and the verdict.

One table is a database of one with no links, and a table of histories has links to its people.
"""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import structs

from tabveil.auditing import coverage, models
from tabveil.auditing.ceilings import check_limits, load_limits, of_limits
from tabveil.auditing.figures import collected
from tabveil.auditing.linked.audit import LinkedAudit
from tabveil.auditing.needs import Need, unmet_by
from tabveil.auditing.options import ONLY, AuditOptions
from tabveil.auditing.profiles import profiles_of
from tabveil.auditing.results.audits import (
    AuditInputs,
    AuditResults,
    DatabaseAudit,
    DatabaseResults,
    ReleaseAudit,
    Results,
    TableInputs,
    figures_in,
)
from tabveil.auditing.results.findings import of_risk
from tabveil.auditing.results.links import of_links
from tabveil.auditing.results.risk import of_attacks
from tabveil.auditing.results.verdict import grade, verdict
from tabveil.auditing.sides import Side, Sides, read
from tabveil.auditing.study import AuditTables, load
from tabveil.auditing.table import examine_table
from tabveil.runtime.errors import TabveilError
from tabveil.runtime.events import as_part, noting, report
from tabveil.runtime.files import PathLike


def examine(
    real: Any,
    releases: Mapping[str, Any],
    holdout: Any,
    options: AuditOptions,
    limits: PathLike | Mapping[str, Any] | None,
) -> Results:
    unmet = unmet_by(options, holdout is not None)
    ceilings, studies, notes_on = load_limits(limits, unmet), {}, dict[str, list[str]]()
    report("Reading", 0)
    with noting() as notes:
        sides = read(real, releases, holdout, options)
        report("Reading", 0.7)
        for name, own in options.by_table(sides.real.tables).items():
            with _about(name), noting() as notes_on[name]:
                studies[name] = load(sides, own, name)
    report("Reading", 1)
    tables, shown = {}, {}
    cells = [0, *itertools.accumulate(len(x.real) * len(x.own) for x in studies.values())]
    for i, (name, study) in enumerate(studies.items()):
        with _about(name), as_part(cells[i] / cells[-1], cells[i + 1] / cells[-1]):
            tables[name] = found = examine_table(study, unmet)
        inputs = _inputs(sides, name, study, notes if name == ONLY else notes_on[name])
        shown[name] = TableInputs(inputs, profiles_of(study, found, list(releases)))
    linked, audits = LinkedAudit(sides, studies, options.order) if options.is_linked else None, []
    for i, side in enumerate(sides.releases):
        with as_part(i / len(sides.releases), (i + 1) / len(sides.releases)):
            audits.append(_whole(sides, side, tables, linked, options, ceilings, unmet))
    if options.tree is None:
        return AuditResults(releases=audits, **structs.asdict(shown[ONLY]))
    inputs = AuditInputs(
        sides.real.name,
        sides.real.size,
        sum(len(sides.real.tables[name].cells) for name in options.tree.written),
        sides.holdout.name if sides.holdout else None,
        sides.holdout.size if sides.holdout else None,
        options.target,
        next((x.inputs.downstream for x in shown.values() if x.inputs.downstream), None),
        list(options.sensitive),
        None,
        False,
        [f"{name}.{x}" for name, study in studies.items() for x in study.identifiers],
        notes,
    )
    return DatabaseResults(releases=audits, inputs=inputs, tables=shown)


@contextlib.contextmanager
def _about(table: str) -> Iterator[None]:
    try:
        yield
    except TabveilError as error:
        raise error if table == ONLY else error.within(f"In the table {table!r}") from None


def _inputs(sides: Sides, name: str, study: AuditTables, notes: list[str]) -> AuditInputs:
    options, holdout = study.options, study.holdout
    is_number = options.target is not None and models.is_regression(study.real, options.target)
    return AuditInputs(
        sides.real.name,
        len(study.real),
        len(study.own),
        sides.holdout.name if sides.holdout and holdout else None,
        len(holdout) if holdout else None,
        options.target,
        "root mean squared error" if is_number else "error rate" if options.target else None,
        list(options.sensitive),
        "(person)" if sides.tree and name != sides.tree.top else options.person,
        options.paired,
        study.identifiers,
        notes,
        options.order,
    )


def _whole(
    sides: Sides,
    side: Side,
    tables: Mapping[str, Mapping[str, ReleaseAudit]],
    linked: LinkedAudit | None,
    options: AuditOptions,
    ceilings: Mapping[str, float],
    unmet: Sequence[Need],
) -> Any:
    """The audit of one release: a `DatabaseAudit`, or the `ReleaseAudit` of its only table."""
    parts = {name: audits[side.name] for name, audits in tables.items() if side.name in audits}
    links, persons = linked.measure(side) if linked else (None, None)
    unseen, sampling = coverage.of_samples(sides, side, options)
    unseen += [Need.ROWS] if len(parts) < len(tables) else []
    values, reasons = collected(figures_in(parts.values(), links, persons), [*unmet, *unseen])
    limits, linking = check_limits(ceilings, values), [*of_links(links)] if links else []
    findings = [*of_limits(limits), *(of_attacks(persons, whole=True) if persons else ())]
    if links and not persons:
        findings.append(of_risk("unknown", "No whole person could be attacked."))
    findings += [*sampling, *linking]
    if options.tree:
        findings += coverage.of_tables(parts, bool(persons and persons.membership))
        findings += coverage.of_unexamined(options.tree, side, sides.holdout, tables, parts)
    else:
        findings += parts[ONLY].verdict.findings
    judged = verdict(findings, options.paired, grade(linking) if links else None)
    if links and options.tree:
        return DatabaseAudit(
            side.name, side.size, values, reasons, judged, limits, links, persons, parts
        )
    whole = {"figures": values, "unmeasured": reasons, "verdict": judged, "limits": limits}
    return structs.replace(parts[ONLY], **whole, links=links, persons=persons)
