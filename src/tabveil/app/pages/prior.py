"""A public table, or an earlier release, that the next release starts from."""

import os
from pathlib import Path

from starlette.responses import Response

from tabveil.app import jobs, sources, starting
from tabveil.app.choices import Source
from tabveil.app.visit import Visit
from tabveil.runtime.errors import SettingError

_UNPROTECTED = (
    "and a prior is not protected. Choose a table that is public already, or “An earlier release”."
)


def prior(visit: Visit) -> Response:
    shown = {"releases": visit.workspace.releases(), "ticket": starting.ticket(visit.project)}
    return visit.page("prior.html", {"where": "upload"}, **shown)


def choose(visit: Visit) -> Response:
    project, action = visit.project, visit.text("action")
    if action == "rehearse" and project.choices.prior and project.choices.people:
        return starting.start(visit, jobs.rehearsal(project, project.choices.prior))
    project.choices.prior = None if action == "remove" else _entered(visit)
    project.save()
    return visit.go("prior")


def _entered(visit: Visit) -> Source:
    if visit.text("where") == "release":
        saved = visit.picked("release", visit.workspace.releases())
        saved = visit.needed("release", saved, "Choose a release.")
        return Source(os.path.relpath(saved, visit.project.folder))  # They may be moved together.
    source, field = sources.entered(visit), "path" if visit.text("where") == "path" else "files"
    place, workspace = Path(source.place), visit.workspace
    if place.is_relative_to(workspace.folder) and not place.is_relative_to(workspace.uploads):
        raise SettingError(f"That file belongs to a project, {_UNPROTECTED}", field)
    if place.suffix.lower() != ".tvl":
        marks = sources.marks(source, sources.outlined(visit, source, source.place))
        for other in workspace.sharing(marks):
            raise SettingError(
                f"That is the private data of the project {other.name!r}, {_UNPROTECTED}", field
            )
    remedy = "A prior is not protected. Tick this only if anyone may have it already."
    visit.needed("is_public", visit.ticked("is_public"), remedy)
    return sources.kept(visit, source, visit.project.folder, "prior")
