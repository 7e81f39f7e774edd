"""The findings on each table of a database, as those of the whole."""

from collections.abc import Iterator, Mapping

from msgspec import structs

from tabveil.auditing.results import Finding, ReleaseAudit
from tabveil.auditing.verdict.analyses import of_analyses
from tabveil.auditing.verdict.risk import of_membership
from tabveil.auditing.verdict.words import listed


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
        yield Finding("ok", "risk", f"No attack on single rows found a leak in {listed(quiet)}.")
