"""An audit as one page, and as a few lines of text."""

from collections.abc import Iterable, Iterator

from tabveil.auditing.figures import FIGURES, PARTS, Count, Share
from tabveil.auditing.results.audits import AuditResults, DatabaseAudit, ReleaseAudit, Results
from tabveil.auditing.results.contrasts import STATES, Contrast, Contrasts
from tabveil.auditing.results.findings import Finding, percent
from tabveil.auditing.results.verdict import Verdict
from tabveil.report import charts, estimates, pages

_MARKS = {"bad": "!!", "warn": " !", "unknown": " ?", "ok": "  "}
_SHOWN = (
    "effect_error",
    "tv2",
    "relations_lost",
    "reversed_contrasts",
    "invented_contrasts",
    "lost_contrasts",
    "downstream_error",
    "rare_error",
    "impossible_rows",
    "broken_links",
    "links_lost",
    "sibling_error",
    "ever_error",
    "same_time_error",
    "follows_error",
    "membership_auc",
    "exact_copies",
    "person_copies",
    "attacker_auc",
    "distortion",
)


def page(results: Results) -> str:
    parts = {"results": results, "inputs": results.inputs, "releases": results.releases}
    tools = {"percent": percent, "charts": charts, "estimates": estimates, "beside": _beside}
    tools |= {"contrasts_of": _contrasts, "FIGURES": FIGURES, "PARTS": PARTS}
    shares = [name for name, figure in FIGURES.items() if isinstance(figure, Share)]
    is_database = not isinstance(results, AuditResults)
    return pages.render("audit.html", **parts, **tools, SHARES=shares, is_database=is_database)


def _contrasts(searches: Iterable[tuple[str, Contrasts]]) -> tuple[list[tuple[str, Contrast]], int]:
    """What was found, with its place and the reversed first; and how many were compared."""
    found, compared = [], 0
    for place, search in searches:
        found += [(place, contrast) for contrast in search.found + search.lost]
        compared += search.compared
    return sorted(found, key=lambda x: [*STATES].index(x[1].state)), compared


def summary(results: Results) -> str:
    text = []
    for release in results.releases:
        verdict = release.verdict
        text += [f"{release.name}: {verdict.headline}"]
        if verdict.risk != "leak":  # What must not be published is fit for nothing.
            text += _uses(verdict)
        text += _others(verdict)
        text += [_figure(release, name) for name in _SHOWN if release.figures.get(name) is not None]
        text += [""]
    return pages.printable("\n".join([*text, results.notice]))


def _uses(verdict: Verdict) -> Iterator[str]:
    if fit := verdict.purposes("yes"):
        yield f"  Fit for: {'; '.join(fit)}."
    for use in (use for use in verdict.uses if use.fit != "yes"):
        yield f"  {'Not fit' if use.fit == 'no' else 'Not checked'} for {use.purpose}:"
        yield from _worries(finding for finding in verdict.findings if finding.use == use.purpose)


def _others(verdict: Verdict) -> list[str]:
    lines = _worries(f for f in verdict.findings if not f.use and f.topic != "limits")
    return ["  Privacy and caveats:", *lines] if lines else []


def _worries(findings: Iterable[Finding]) -> list[str]:
    return [f"    {_MARKS[x.level]} {x.text}" for x in findings if x.level != "ok"]


def _figure(release: ReleaseAudit | DatabaseAudit, name: str) -> str:
    digits = 0 if isinstance(FIGURES[name], Count) else 4
    line = f"  {name:<19}{release.figures[name]:>8.{digits}f}"
    yardsticks = ", ".join(
        f"{label} {value:.4f}" for label, value in _beside(release, name).items()
    )
    return f"{line}   {yardsticks}".rstrip()


def _beside(release: ReleaseAudit | DatabaseAudit, name: str) -> dict[str, float]:
    """A figure's yardsticks, the closest first. Of several tables, those of the one that set it."""
    if release.links and (errors := release.links.measures.get(name)):
        return {"real sample": errors.real_sample, "dealt out": errors.independent}
    if name == "person_copies" and release.persons and release.persons.exact:
        return {"by chance": release.persons.exact.chance.value}
    if name == "effect_error":
        return {"real sample": release.analyses[0].sample_error}
    for table in (
        x for x in release.tables.values() if x.figures.get(name) == release.figures[name]
    ):
        if (errors := table.utility.measures.get(name)) and not isinstance(FIGURES[name], Share):
            return {"real sample": errors.real_sample, "independent": errors.independent}
        if errors := table.details.measures.get(name):
            return {"real sample": errors.real_sample}
        if name == "exact_copies" and table.risk.exact and not table.paired:
            return {"by chance": table.risk.exact.chance.value}
    return {}


def alarms(results: Results) -> list[str]:
    said = []
    for release in results.releases:
        if release.verdict.risk == "leak":
            said.append(f"{release.name} leaks: see the report.")
        missed = (f for f in release.verdict.findings if (f.topic, f.level) == ("limits", "bad"))
        said += [f"{release.name}: {finding.text}" for finding in missed]
    return said
