"""A run as it goes and when it has ended, and all that can be done with a release."""

import csv
import re
import tomllib
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from tabveil.app import formulas, jobs, sources, spending, starting, wording
from tabveil.app.pages import files, hiding
from tabveil.app.runs import SAVED, Run
from tabveil.app.visit import Visit
from tabveil.runtime.errors import SettingError

_PICTURES = 24
_PAGES = {
    "data": ("data", "dialect", "table", "query"),
    "people": ("person", "max_rows", "order", "unit"),
    "columns": ("schema",),
    "analyses": ("analyses",),
    "prior": ("prior",),
}
"""Where each setting is entered. The others are on the page that starts the run."""
_STARTS = {"release": "budget", "hide": "hide", "tradeoff": "hide", "audit": "audit"}


def runs(visit: Visit) -> Response:
    return visit.page("runs.html", runs=visit.project.runs())


def shown(visit: Visit, template: str, values: Any = None, **more: Any) -> Response:
    run = visit.run
    spent = 0.0 if run.is_active else spending.spent_by(visit.balance, run)
    return visit.page(template, values, run=run, spent=spent, downloads=files.offered(run), **more)


def run(visit: Visit) -> Response:
    run = visit.run
    if run.is_active:
        return shown(visit, "busy.html")
    if run.status.state != "done":
        return shown(visit, "ended.html", can_finish=starting.can_finish(visit), mend=_mend(visit))
    if run.job.kind in ("estimate", "verify"):
        return shown(visit, "estimates.html", tables=_estimates(run))
    if run.job.kind not in ("release", "audit"):
        ticket = starting.ticket(visit.project)
        return shown(visit, f"done-{run.job.kind}.html", {"where": "upload"}, ticket=ticket)
    audit, wanted = run.result("audit"), visit.asked("find").casefold()
    found = [x for x in audit["profiles"] if wanted in f"{x['table']}.{x['column']}".casefold()]
    profiles, number, pages = visit.page_of(found, _PICTURES)
    paging = {"profiles": profiles, "number": number, "pages": pages}
    return shown(visit, "release.html", verdict=audit["verdict"], **paging)


def _mend(visit: Visit) -> str:
    """The page on which the cause of a failure can be corrected."""
    run, url = visit.run, visit.project.url
    if run.job.release is not None:
        tab = {"sample": "/rows", "apply": ""}.get(run.job.kind, "/estimate")
        return f"{visit.project.run(run.job.release).url}{tab}?problem={run.number}"
    page = next((x for x, settings in _PAGES.items() if run.status.setting in settings), None)
    return f"{url}/{page or _STARTS.get(run.job.kind, 'prior')}?problem={run.number}"


def _estimates(run: Run) -> dict[str, list[dict[str, str]]]:
    """The file's rows, by analysis. A quote that keeps a spreadsheet from a formula is dropped."""

    def bare(text: str) -> str:
        return re.sub("^'(?=[-=+@])", "", text)

    tables: dict[str, list[dict[str, str]]] = {}
    with (run.folder / jobs.ESTIMATES).open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            row = {bare(key): bare(cell) for key, cell in row.items()}
            tables.setdefault(row.get("analysis", ""), []).append(row)
    return tables


def progress(visit: Visit) -> Response:
    status = visit.run.status
    stage, share = next(reversed(status.stages.items()), ("Starting", 0))
    shown = {"stage": stage, "share": share, "seconds": round(status.seconds), "done": status.done}
    return JSONResponse(
        shown | {"active": visit.run.is_active, "charges": len(visit.balance.entries)}
    )


def act(visit: Visit) -> Response:
    if visit.text("action") == "finish":
        return starting.finish(visit)
    if visit.text("action") == "apply" and visit.run.has_done("hide"):
        return hiding.apply(visit)
    if visit.text("action") == "cancel" and visit.run.is_active:
        visit.run.cancel()
    return visit.go(visit.run.url)


def _release(visit: Visit) -> Run:
    if not visit.run.has_done("synth") or visit.run.leaks:
        raise HTTPException(404)
    return visit.run


def report(visit: Visit) -> Response:
    name = visit.request.path_params["report"]
    files.report_of(visit.run, name)
    return shown(visit, "report.html", name=name)


def method(visit: Visit) -> Response:
    return shown(visit, "method.html")


def sign_off(visit: Visit) -> Response:
    audit = _release(visit).result("audit")
    hidden = [x.number for x in visit.project.runs() if x.has_done("hide")]
    return shown(visit, "sign-off.html", verdict=audit and audit["verdict"], hidden=hidden)


def _asking(visit: Visit, *kinds: str) -> dict[str, Any]:
    """For a form that uses the release, beside the earlier runs of those kinds that did."""
    project, number, names = visit.project, _release(visit).number, visit.run.job.names
    earlier = [x for x in project.runs() if x.job.release == number and x.job.kind in kinds]
    return {"names": list(names), "ticket": starting.ticket(project), "earlier": earlier}


def _formats(run: Run) -> dict[str, str]:
    return jobs.formats(any(table for table, _ in run.job.names.values()))


def rows(visit: Visit) -> Response:
    values, formats = {"rows": _release(visit).result("synth")["rows"]}, _formats(visit.run)
    return shown(visit, "rows.html", values, formats=formats, **_asking(visit, "sample"))


def draw(visit: Visit) -> Response:
    offered, given = _formats(visit.run), {}
    if column := visit.picked("given", visit.run.job.names):
        given[column] = visit.needed("value", visit.text("value"), "Give the value.")
    suffix = visit.picked("format", offered) or next(iter(offered))
    return starting.start(visit, jobs.sample(_release(visit), suffix, visit.whole("rows"), given))


def estimate(visit: Visit) -> Response:
    schema = tomllib.loads(_release(visit).job.schema)
    declared = any(x.get("analyses") for x in (schema, *schema.get("tables", {}).values()))
    values = {"what": "declared" if declared else "model", "epsilon": 0.3}
    more = _asking(visit, "estimate", "verify") | {"others": _other_releases(visit)}
    return shown(visit, "estimate.html", values, declared=declared, **more)


def _other_releases(visit: Visit) -> dict[str, str]:
    own = str(visit.run.folder / SAVED)
    return {path: name for path, name in visit.workspace.releases().items() if path != own}


def ask(visit: Visit) -> Response:
    run, names, what = _release(visit), visit.run.job.names, visit.text("what")
    options: dict[str, Any] = {}
    if what == "model" and visit.text("action") == "verify":
        epsilon = visit.needed("epsilon", visit.number("epsilon"), "Give an ε, such as 0.3.")
        if epsilon <= 0:
            raise SettingError(f"ε must be above 0, not {wording.figure(epsilon)}.", "epsilon")
        sources.check_unchanged(visit.project)
        job = jobs.verify(visit.project, run, formulas.formula(visit, names), epsilon)
        return starting.start(visit, job, is_final=True)
    if what == "model":
        options = {"analyses": [formulas.formula(visit, names)]}
    elif what == "shares":
        columns = visit.needed("shares", visit.several("shares", names), "Choose some columns.")
        options = {"shares": [",".join(columns)]}
    elif what == "table1":
        options = {"table1": True, "by": visit.picked("by", names)}
    options["since"] = visit.picked("since", _other_releases(visit))
    return starting.start(visit, jobs.estimate(run, options))
