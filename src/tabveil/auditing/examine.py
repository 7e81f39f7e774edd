"""One audit: each table, then the links and whole persons, then the limits and the verdict.

One table is a database of one with no links, and a table of histories has links to its people.
"""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import structs

from tabveil import __version__
from tabveil.auditing import figures, models
from tabveil.auditing.ceilings import check_limits, load_limits
from tabveil.auditing.figures import percent
from tabveil.auditing.linked.people import People
from tabveil.auditing.options import ONLY, AuditOptions
from tabveil.auditing.profiles import profiles
from tabveil.auditing.results import (
    AuditInputs,
    AuditResults,
    DatabaseAudit,
    DatabaseResults,
    Finding,
    ReleaseAudit,
    Results,
    TableInputs,
)
from tabveil.auditing.sides import Side, Sides, read
from tabveil.auditing.study import AuditTables, load
from tabveil.auditing.table import examine_table
from tabveil.auditing.verdict.links import of_links
from tabveil.auditing.verdict.risk import of_persons
from tabveil.auditing.verdict.summary import grade, of_limits, verdict
from tabveil.auditing.verdict.tables import of_samples, of_tables, of_unexamined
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
    ruled_out = figures.ruled_out(options, holdout is not None)
    ceilings, studies, notes_on = load_limits(limits, ruled_out), {}, dict[str, list[str]]()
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
            tables[name] = found = examine_table(study, ruled_out)
        inputs = _inputs(sides, name, study, notes if name == ONLY else notes_on[name])
        shown[name] = TableInputs(inputs, profiles(study, found, list(releases)))
    people, audits = People.of(sides, studies, options.order) if options.is_linked else None, []
    for i, side in enumerate(sides.releases):
        with as_part(i / len(sides.releases), (i + 1) / len(sides.releases)):
            audits.append(_whole(sides, side, tables, people, options, ceilings, ruled_out))
    if options.tree is None:
        inputs, pictures = structs.astuple(shown[ONLY])
        return AuditResults(tabveil=__version__, releases=audits, inputs=inputs, profiles=pictures)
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
    return DatabaseResults(tabveil=__version__, releases=audits, inputs=inputs, tables=shown)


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
    people: People | None,
    options: AuditOptions,
    ceilings: Mapping[str, float],
    ruled_out: Mapping[str, str],
) -> Any:
    """The audit of one release: a `DatabaseAudit`, or the `ReleaseAudit` of its only table."""
    parts = {name: audits[side.name] for name, audits in tables.items() if side.name in audits}
    links, persons = people.measure(side) if people else (None, None)
    findings, linking, unseen = list[Finding](), list[Finding](), dict[str, str]()
    if links:
        values = figures.collect_linked([*parts.values()], links, persons)
        findings, linking = list(of_persons(persons)), list(of_links(links))
    else:
        values = parts[ONLY].figures
    if len(parts) < len(tables):
        unseen |= dict.fromkeys(figures.OF_UTILITY, "A table of the release has no rows.")
    if samples := {x.name: x.sample for x in (sides.real, side) if x.share < 1}:
        unit = "people" if links else "rows"
        findings += of_samples(samples, unit, options.paired)
        missed = figures.OF_ALL_ROWS if links or side.share < 1 else figures.OF_COPIES
        if not options.paired:
            unseen |= dict.fromkeys(missed, f"A sample of the {unit} may understate it.")
    if side.checked < 1:
        text = f"Keys and links were checked for a random {percent(side.checked)} of its people."
        linking.append(Finding("unknown", "context", text, "joining rows to their people"))
        unseen |= dict.fromkeys(["broken_links", "repeated_keys"], text)
    values = {name: None if name in unseen else value for name, value in values.items()}
    if options.tree:
        of_rows = [*of_tables(parts, bool(persons and persons.membership))]
        of_rows += of_unexamined(options.tree, side, sides.holdout, tables, parts)
    else:
        of_rows = parts[ONLY].verdict.findings
    limits = check_limits(ceilings, values)
    judged = verdict([*of_limits(limits), *findings, *linking, *of_rows], options.paired)
    whole: dict[str, Any] = {
        "figures": values,
        "unmeasured": figures.unmeasured(values, unseen | dict(ruled_out)),
        "verdict": structs.replace(judged, links=grade(linking) if links else None),
        "limits": limits,
        "links": links,
        "persons": persons,
    }
    if options.tree:
        return DatabaseAudit(side.name, side.size, **whole, tables=parts)
    return structs.replace(parts[ONLY], **whole)
