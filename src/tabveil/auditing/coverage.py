"""The findings on each table of a database, as those of the whole, and on what was not seen."""

from collections.abc import Collection, Iterator, Mapping

from msgspec import structs

from tabveil.auditing.needs import Need
from tabveil.auditing.options import AuditOptions
from tabveil.auditing.results.analyses import of_analyses
from tabveil.auditing.results.audits import ReleaseAudit
from tabveil.auditing.results.findings import (
    DESCRIBING,
    Finding,
    listed,
    of_risk,
    of_use,
    percent,
    unchecked,
)
from tabveil.auditing.results.links import JOINS
from tabveil.auditing.results.risk import of_membership
from tabveil.auditing.sides import Side, Sides
from tabveil.columns.tree import Tree


def of_tables(tables: Mapping[str, ReleaseAudit], attacked: bool) -> Iterator[Finding]:
    """`attacked`: whether an attack on whole persons decides on membership.

    Then it is no gap in the check that a narrow table's rows are too common to attack.
    """
    holders: dict[Finding, list[str]] = {}
    has_analyses = any(audit.analyses for audit in tables.values())
    for name, audit in tables.items():
        moot = set(of_analyses([])) if has_analyses else set()
        if attacked and audit.risk.membership:
            moot |= {x for x in [of_membership(audit.risk.membership)] if x.level == "unknown"}
        for finding in audit.verdict.findings:
            if finding not in moot and (finding.topic, finding.level) != ("risk", "ok"):
                holders.setdefault(finding, []).append(name)
    for finding, names in holders.items():
        is_general = len(names) == len(tables) > 1 or (finding.use and "analys" in finding.use)
        text = f"In {listed(map(repr, names))}: {finding.text[0].lower()}{finding.text[1:]}"
        yield finding if is_general else structs.replace(finding, text=text)
    worried = {name for x, names in holders.items() if x.topic == "risk" for name in names}
    if quiet := [repr(name) for name in tables if name not in worried]:
        yield of_risk("ok", f"No attack on single rows found a leak in {listed(quiet)}.")


def of_unexamined(
    tree: Tree, release: Side, holdout: Side | None, real: Collection[str], held: Collection[str]
) -> Iterator[Finding]:
    """`real` are the tables that can be examined, and `held` those that the release has rows in."""
    for name in tree.tables:
        table = release.tables[name]
        if name in real and name not in held:
            yield of_use("bad", DESCRIBING, f"The table {name!r} has no rows.")
        if name not in real and table.rows and set(table.cells) - tree.made(name):
            text = f"The columns of {name!r} were not examined: the real table has none to compare."
            yield of_risk("unknown", text)
    if names := listed(map(repr, release.others)):
        text = f"It has tables that the schema does not link, and they were not examined: {names}."
        yield of_risk("unknown", text)
    if names := listed(map(repr, tree.public)):
        yield Finding("warn", "context", f"Declared public, and not examined: {names}.")
    if names := listed(repr(x) for x in real if holdout and not holdout.tables[x].rows):
        yield Finding("warn", "context", f"The holdout has no rows in {names}.")


def of_samples(
    sides: Sides, release: Side, options: AuditOptions
) -> tuple[list[Need], list[Finding]]:
    """What the figures lack because the data is large, and the findings that say so."""
    large = {x.name: x.sample for x in (sides.real, release, sides.holdout) if x and x.share < 1}
    texts = (f"The figures of {x} are from {y}, as it is large." for x, y in large.items())
    unmet, findings = [], [Finding("warn", "context", text) for text in texts]
    if min(sides.real.share, release.share) < 1 and not options.paired:
        unit = "people" if options.is_linked else "rows"
        text = (
            f"The attacks saw only a sample of the {unit}, and miss any copy among the others. To "
            f"judge the risk, make and audit a release of fewer {unit} by the same method."
        )
        findings.append(of_risk("unknown", text))
        unmet.append(Need.WHOLE_DATA)
        if options.is_linked or release.share < 1:
            unmet.append(Need.WHOLE_RELEASE)
    if release.checked < 1:
        text = f"Keys and links were checked for a random {percent(release.checked)} of its people."
        findings.append(unchecked(JOINS, text))
        unmet.append(Need.ALL_KEYS)
    return unmet, findings
