"""Every address of the app."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from tabveil.app.guard import Guard
from tabveil.app.pages import analyses, budget, columns, files, hiding, home, people, prior, results
from tabveil.app.projects import Workspace
from tabveil.app.visit import Handler, endpoint, failure
from tabveil.runtime.errors import TabveilError

_PROJECT = "/projects/{project}"
_RUN = _PROJECT + "/runs/{run:int}"
_PAGES: dict[str, tuple[Handler, Handler | None]] = {
    "/": (home.home, home.try_example),
    "/new": (home.new, home.create),
    _PROJECT: (home.project, None),
    _PROJECT + "/data": (home.data, home.read_again),
    _PROJECT + "/people": (people.people, people.say_who),
    _PROJECT + "/columns": (columns.columns, columns.choose),
    _PROJECT + "/column": (columns.column, columns.describe),
    _PROJECT + "/analyses": (analyses.analyses, analyses.change),
    _PROJECT + "/prior": (prior.prior, prior.choose),
    _PROJECT + "/budget": (budget.budget, budget.choose),
    _PROJECT + "/review": (budget.review, budget.release),
    _PROJECT + "/ledger": (budget.ledger, budget.set_cap),
    _PROJECT + "/hide": (hiding.hide, hiding.start),
    _PROJECT + "/audit": (hiding.audit, hiding.examine),
    _PROJECT + "/delete": (home.deleting, home.delete),
    _PROJECT + "/runs": (results.runs, None),
    _RUN: (results.run, results.act),
    _RUN + "/progress": (results.progress, None),
    _RUN + "/rows": (results.rows, results.draw),
    _RUN + "/estimate": (results.estimate, results.ask),
    _RUN + "/method": (results.method, None),
    _RUN + "/sign-off": (results.sign_off, None),
    _RUN + "/schema.toml": (files.schema, None),
    _RUN + "/download/{kind}": (files.download, None),
    _RUN + "/{report}.html": (files.report, None),
    _RUN + "/{report}": (results.report, None),
}
"""What shows each page, and what takes its form. Showing a page changes nothing."""


def site(workspace: Workspace, port: int, token: str) -> Guard:
    routes: list[BaseRoute] = [
        Route(path, endpoint(show, take), methods=["GET", "POST"] if take else ["GET"])
        for path, (show, take) in _PAGES.items()
    ]
    routes.append(Route("/uploads/{batch}", files.upload, methods=["PUT"]))
    routes.append(Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))))
    failures = dict.fromkeys((HTTPException, TabveilError, Exception), failure)
    app = Starlette(routes=routes, exception_handlers=failures)
    app.state.workspace = workspace
    return Guard(app, port, token)
