"""Real rows with a column hidden, and the audit of a release that was made elsewhere."""

from starlette.responses import Response

from tabveil.api import HIDING_METHODS
from tabveil.app import jobs, sources, starting
from tabveil.app.visit import Visit
from tabveil.runtime.errors import SettingError

_LEAKAGES = {
    "mi": "Mutual information",
    "maximal": "Maximal leakage",
    "alpha": "Alpha leakage",
    "maximal-alpha": "Maximal alpha leakage",
}
_FIRST = {"distortion": 0.1, "keep_shares": True, "shuffle": True}


def hide(visit: Visit) -> Response:
    project = visit.project
    values = _FIRST | project.choices.hiding | dict(visit.request.query_params)
    values["full"] = values.get("observe") == "full"
    return visit.page(
        "hide.html",
        {key: value for key, value in values.items() if key != "confirm"},
        names=list(project.names()),
        methods=HIDING_METHODS,
        leakages=_LEAKAGES,
        ticket=starting.ticket(project),
        made=[x for x in project.runs() if x.has_done("hide")],
    )


def start(visit: Visit) -> Response:
    project, names = visit.project, visit.project.names()
    sources.check_unchanged(project)
    secrets = visit.needed("sensitive", visit.several("sensitive", names), "Choose a column.")
    if both := sorted({*secrets} & {*(keep := visit.several("keep", names))}):
        raise SettingError(f"{both[0]!r} is also to be hidden. Take it from one list.", "keep")
    hiding = {
        "sensitive": secrets,
        "keep": keep,
        "drop": [project.choices.person] if project.choices.person else [],
        "distortion": visit.number("distortion"),
        "method": visit.picked("method", HIDING_METHODS),
        "leakage": visit.picked("leakage", _LEAKAGES),
        "alpha": visit.number("alpha"),
        "observe": "full" if visit.ticked("full") else "useful",
        "keep_shares": visit.ticked("keep_shares"),
        "even": visit.ticked("even") or None,
        "shuffle": visit.ticked("shuffle"),
    }
    project.choices.hiding = {key: value for key, value in hiding.items() if value is not None}
    project.save()
    if visit.text("action") != "hide":
        return starting.start(visit, jobs.tradeoff(project))
    visit.needed("distortion", hiding["distortion"], "Say how much may change, such as 0.1.")
    return starting.start(visit, jobs.hide(project), is_final=True)


def apply(visit: Visit) -> Response:
    project, rows = visit.project, sources.entered(visit)
    if {*sources.marks(rows, sources.outlined(visit, rows, rows.place))} & {*project.record.marks}:
        raise SettingError(
            "Those are the rows that were released already, and a second release of them would "
            "leak more. Choose new rows.",
            "path" if visit.text("where") == "path" else "files",
        )
    rows = sources.kept(visit, rows, project.folder, "rows")
    return starting.start(visit, jobs.apply(project, visit.run, rows))


def audit(visit: Visit) -> Response:
    return visit.page("audit.html", {"where": "upload"}, ticket=starting.ticket(visit.project))


def examine(visit: Visit) -> Response:
    project, other = visit.project, sources.entered(visit)
    sources.outlined(visit, other, other.place)
    other = sources.kept(visit, other, project.folder, "release")
    return starting.start(visit, jobs.audit(project, other, visit.ticked("paired")))
