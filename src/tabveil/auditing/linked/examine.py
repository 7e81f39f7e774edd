"""One audit of linked tables, or of one table of histories: each table, the links, the persons."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from tabveil import __version__
from tabveil.auditing import figures
from tabveil.auditing.ceilings import check_limits, load_limits
from tabveil.auditing.linked import asked, reading
from tabveil.auditing.linked.people import People
from tabveil.auditing.linked.reading import Side
from tabveil.auditing.linked.tables import Examined, Sides, examine_long, examine_table
from tabveil.auditing.results import (
    AuditInputs,
    AuditResults,
    DatabaseAudit,
    DatabaseResults,
    Finding,
    Links,
    ReleaseAudit,
    Risk,
    TableInputs,
)
from tabveil.auditing.study import AuditOptions, name_of
from tabveil.auditing.verdict.links import of_links
from tabveil.auditing.verdict.risk import of_persons
from tabveil.auditing.verdict.summary import grade, of_limits, verdict
from tabveil.auditing.verdict.tables import of_tables
from tabveil.auditing.verdict.words import listed, of_use
from tabveil.columns.dropped import Said
from tabveil.columns.tree import Tree
from tabveil.io.read.dialect import Dialect
from tabveil.runtime.errors import InputError, TabveilError
from tabveil.runtime.events import noting
from tabveil.runtime.files import PathLike
from tabveil.runtime.progress import Progress

Ceilings = PathLike | Mapping[str, Any] | None
_OF_SINGLE_PEOPLE = (*figures.OF_ALL_ROWS, *(x for x in figures.OF_LINKED if "person_" in x))


def examine_database(
    real: Any,
    releases: Mapping[str, Any],
    holdout: Any,
    tree: Tree,
    said: Said,
    options: AuditOptions,
    ceilings: Ceilings,
    progress: Progress,
) -> DatabaseResults:
    ruled_out = figures.ruled_out(asked.of_all(options, tree), holdout is not None, linked=True)
    checked = load_limits(ceilings, ruled_out)

    def read(name: str, data: Any, dialect: Dialect) -> Side:
        return reading.read_database(name, data, tree, dialect, said if data is real else None)

    with noting() as notes:
        sides = _read(real, releases, holdout, options, progress, read)
        names = asked.names_in(tree, sides.real)
        own = asked.by_table(options, tree, names)
        tables: dict[str, Examined] = {}
        for i, name in enumerate(tree.tables):
            with _about(name):
                part = partial(_part, progress, i, len(own))
                if found := examine_table(sides, tree, name, own[name], names.above(name), part):
                    tables[name] = found
    people, audits = People.of_database(sides, tree, tables), []
    for i, side in enumerate(sides.releases, 1):
        links, persons = people.measure(sides, side, own[tree.top].sensitive)
        parts = {
            name: _explained(x, ruled_out, figures.ruled_out(own[name], holdout is not None))
            for name, table in tables.items()
            for x in table.results.releases
            if x.name == side.name
        }
        findings = [*of_tables(parts, bool(persons and persons.membership))]
        findings += _of_shape(side, sides, tree, tables, parts)
        lacking = len(parts) < len(tables)
        audits.append(
            _judged(sides, side, parts, links, persons, findings, lacking, checked, ruled_out)
        )
        progress("Following the links", i / len(sides.releases))
    shown = {name: _shown(table.results, sides) for name, table in tables.items()}
    inputs = _inputs(sides, tree, options, shown, notes)
    return DatabaseResults(tabveil=__version__, releases=audits, inputs=inputs, tables=shown)


def examine_histories(
    real: Any,
    releases: Mapping[str, Any],
    holdout: Any,
    order: str,
    options: AuditOptions,
    ceilings: Ceilings,
    progress: Progress,
) -> AuditResults:
    ruled_out = figures.ruled_out(options, holdout is not None, linked=True)
    checked = load_limits(ceilings, ruled_out)
    with noting() as notes:
        sides = _read(real, releases, holdout, options, progress, partial(_long, options, order))
        table = examine_long(sides, options, progress)
    people, audits = People.of_long(sides, table, order), []
    for i, (side, rows) in enumerate(zip(sides.releases, table.results.releases, strict=True), 1):
        links, persons = people.measure(sides, side, options.sensitive)
        findings = rows.verdict.findings
        whole = _judged(
            sides, side, {"": rows}, links, persons, findings, False, checked, ruled_out
        )
        shared = ("figures", "unmeasured", "verdict", "limits", "links", "persons")
        audits.append(structs.replace(rows, **{name: getattr(whole, name) for name in shared}))
        progress("Following the links", i / len(sides.releases))
    inputs = structs.replace(table.results.inputs, order=order, notes=notes)
    return structs.replace(table.results, releases=audits, inputs=inputs)


def _long(options: AuditOptions, order: str, name: str, data: Any, dialect: Dialect) -> Side:
    return reading.read_long(name, data, options, order, dialect)


def _read(
    real: Any,
    releases: Mapping[str, Any],
    holdout: Any,
    options: AuditOptions,
    progress: Progress,
    read: Callable[[str, Any, Dialect], Side],
) -> Sides:
    progress("Reading", 0)
    truth, control = read(name_of(real, "the real data"), real, options.dialect), None
    if holdout is not None:
        control = read(name_of(holdout, "the holdout"), holdout, options.dialect)
        if both := int(np.isin(control.ids, truth.ids).sum()):
            raise InputError(
                f"{both:,} people are in both the holdout and the real data. An attack could then "
                "not tell who took part, however much leaked. Give as REAL only the part that the "
                "release was made from, as `tabveil split` writes it.",
                "holdout",
            )
    for side in filter(None, (truth, control)):
        if np.unique(np.append(next(iter(side.owners.values())), -1)).size < 3:
            raise InputError(
                f"Fewer than two people have a key of their own in {side.name}. Check that it is "
                "the right data, and the right column for the key."
            )
    made = [
        reading.read_release(name, data, options.dialect, partial(read, name, data))
        for name, data in releases.items()
    ]
    progress("Reading", 1)
    return Sides(truth, control, made)


@contextlib.contextmanager
def _about(table: str) -> Iterator[None]:
    try:
        yield
    except TabveilError as error:
        raise error.within(f"In the table {table!r}") from None


def _part(progress: Progress, i: int, count: int, stage: str, done: float) -> None:
    if stage != "Reading":
        progress(stage, (i + done) / count)


def _explained(
    audit: ReleaseAudit, whole: Mapping[str, str], own: Mapping[str, str]
) -> ReleaseAudit:
    """What the options rule out for all tables is said once, for the whole."""
    elsewhere = "It is measured only for the tables that the options or the schema name."
    reasons = {
        name: whole.get(name, elsewhere if name in own else figures.FIGURES[name].lacking)
        for name in audit.unmeasured
    }
    return structs.replace(audit, unmeasured=reasons)


def _of_shape(
    side: Side,
    sides: Sides,
    tree: Tree,
    tables: Mapping[str, Examined],
    parts: Mapping[str, ReleaseAudit],
) -> Iterator[Finding]:
    for name in (name for name in tables if name not in parts):
        yield of_use("bad", "describing columns", f"The table {name!r} has no rows.")
    for name, spec in ((name, spec) for name, spec in tree.tables.items() if name not in tables):
        if side.tables[name].rows and set(side.tables[name].cells) - {spec.key, spec.link}:
            text = f"The columns of {name!r} were not examined: the real table has none to compare."
            yield Finding("unknown", "risk", text)
    if side.others:
        names = listed(map(repr, side.others))
        text = f"It has tables that the schema does not link, and they were not examined: {names}."
        yield Finding("unknown", "risk", text)
    if tree.public:
        text = f"Declared public, and not examined: {listed(map(repr, tree.public))}."
        yield Finding("warn", "context", text)
    if sides.holdout and (empty := [x for x in tables if not sides.holdout.tables[x].rows]):
        text = f"The holdout has no rows in {listed(map(repr, empty))}."
        yield Finding("warn", "context", text)


def _judged(
    sides: Sides,
    side: Side,
    parts: dict[str, ReleaseAudit],
    links: Links,
    persons: Risk | None,
    of_rows: Sequence[Finding],
    lacks_a_table: bool,
    ceilings: Mapping[str, float],
    ruled_out: Mapping[str, str],
) -> DatabaseAudit:
    values, reasons = figures.collect_linked([*parts.values()], links, persons), dict(ruled_out)
    findings = [*of_persons(persons)] if persons else []
    if persons is None:
        findings.append(Finding("unknown", "risk", "No whole person could be attacked."))
    unseen: dict[str, str] = {}
    if lacks_a_table:
        useful = (
            x
            for x, y in figures.FIGURES.items()
            if y.part in ("utility", "details", "contrasts", "analyses")
        )
        unseen |= dict.fromkeys(useful, "A table of the release has no rows.")
    if sampled := [x for x in (sides.real, side) if x.share < 1]:
        unseen |= dict.fromkeys(_OF_SINGLE_PEOPLE, "A sample of the people may understate it.")
        findings += _of_samples(sampled)
    values |= dict.fromkeys(unseen)
    reasons = unseen | reasons
    unmeasured = {
        x: reasons.get(x, figures.FIGURES[x].lacking) for x in values if values[x] is None
    }
    limits, linking = check_limits(ceilings, values), list(of_links(links))
    judged = verdict([*of_limits(limits), *findings, *linking, *of_rows], False)
    judged = structs.replace(judged, links=grade(linking))
    return DatabaseAudit(
        side.name, side.people, values, unmeasured, judged, limits, links, persons, parts
    )


def _of_samples(sampled: Sequence[Side]) -> Iterator[Finding]:
    for side in sampled:
        text = f"The figures of {side.name} are from a random {figures.percent(side.share)} of its "
        yield Finding("warn", "context", f"{text}{side.people:,} people, as it is large.")
    yield Finding(
        "unknown",
        "risk",
        "The attacks saw only a sample of the people, and miss any copy among the others. To "
        "judge the risk, make and audit a release of fewer people by the same method.",
    )


def _shown(results: AuditResults, sides: Sides) -> TableInputs:
    """A release with no rows in this table keeps its place, and so its colour."""
    names, profiles = [release.name for release in results.releases], []
    for profile in results.profiles:
        shares = dict(zip(names, profile.released, strict=True))
        profiles.append(
            structs.replace(profile, released=[shares.get(x.name) for x in sides.releases])
        )
    return TableInputs(results.inputs, profiles)


def _inputs(
    sides: Sides,
    tree: Tree,
    options: AuditOptions,
    tables: Mapping[str, TableInputs],
    notes: list[str],
) -> AuditInputs:
    return AuditInputs(
        sides.real.name,
        sides.real.people,
        sum(len(sides.real.tables[name].cells) for name in tree.written),
        sides.holdout.name if sides.holdout else None,
        sides.holdout.people if sides.holdout else None,
        options.target,
        next((x.inputs.downstream for x in tables.values() if x.inputs.downstream), None),
        list(options.sensitive),
        None,
        False,
        [f"{name}.{x}" for name, table in tables.items() for x in table.inputs.identifiers],
        notes,
    )
