"""One request for a page: what it names, what its form holds, and the page that answers it."""

import functools
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlencode

import jinja2
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

import tabveil
from tabveil.app import pictures, spending, wording
from tabveil.app.choices import listed
from tabveil.app.projects import Project, Workspace
from tabveil.app.runs import Run
from tabveil.report.pages import printable
from tabveil.runtime import limits
from tabveil.runtime.errors import SettingError, TabveilError

T = TypeVar("T")
Handler = Callable[["Visit"], Response]
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tabveil.app"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(pictures=pictures, wording=wording, version=tabveil.__version__)
_TEMPLATES.globals.update(upload_limit=limits.UPLOAD_BYTES)
_TEMPLATES.filters.update(figure=wording.figure, percent=wording.percent, listed=listed)
_TEMPLATES.filters.update(shown=lambda name, visit: "".join(visit.shown(name)))


@dataclass
class Visit:
    request: Request
    form: QueryParams
    """What was posted."""
    problem: TabveilError | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    """What the page's fields hold, where nothing was posted."""

    @property
    def workspace(self) -> Workspace:
        return self.request.app.state.workspace

    @functools.cached_property
    def project(self) -> Project:
        project = self.workspace.project(self.request.path_params["project"])
        if project is None or project.record.source is None:
            raise HTTPException(404)
        return project

    @functools.cached_property
    def run(self) -> Run:
        run = self.project.run(self.request.path_params["run"])
        if not run.folder.is_dir():
            raise HTTPException(404)
        return run

    @functools.cached_property
    def balance(self) -> spending.Balance:
        return spending.balance(self.project)

    def asked(self, name: str) -> str:
        """From the address."""
        return self.request.query_params.get(name, "")

    def text(self, name: str) -> str | None:
        return self.form.get(name, "").strip() or None

    def picked(self, name: str, among: Any) -> str | None:
        return next(reversed(self.several(name, among)), None)

    def several(self, name: str, among: Any) -> list[str]:
        """What a list or some boxes give, which must be among those that were offered."""
        offered = {printable(x).replace("\n", "\r\n"): x for x in among}
        try:
            return [offered[x] for x in self.form.getlist(name) if x]
        except KeyError:
            raise SettingError(
                "That is no longer one of the choices. Choose again.", name
            ) from None

    def ticked(self, name: str) -> bool:
        return any(self.form.getlist(name))

    def whole(self, name: str) -> int | None:
        """From 1 up. Its digits may be grouped in threes, by any mark."""
        if (text := self.text(name)) is None:
            return None
        if (number := wording.whole_number(text)) is None:
            raise SettingError(f"Give a whole number from 1 up, such as 500, not {text!r}.", name)
        return number

    def number(self, name: str) -> float | None:
        if (text := self.text(name)) is None:
            return None
        if (number := wording.number(text)) is None or not math.isfinite(number):
            raise SettingError(
                f"Give a number such as 0.5 or 2500, with no mark for thousands, not {text!r}.",
                name,
            )
        return number

    def needed(self, name: str, value: T | None, remedy: str) -> T:
        if value is None or value == [] or value is False:
            raise SettingError(remedy, name)
        return value

    def shown(self, name: str) -> list[str]:
        """In a field of the page."""
        if name in self.form:
            return self.form.getlist(name)
        values = (x for x in listed(self.values.get(name)) if x is not False)
        return [f"{x:.12g}" if isinstance(x, float) else str(x) for x in values]

    def page_of(self, items: list[T], size: int) -> tuple[list[T], int, int]:
        """The items on the page that was asked for, its number, and the number of pages."""
        pages = max(math.ceil(len(items) / size), 1)
        number = min(wording.whole_number(self.asked("page")) or 1, pages)
        return items[(number - 1) * size : number * size], number, pages

    def link(self, **query: Any) -> str:
        """To this page, with these changes."""
        asked = {**self.request.query_params, **query}
        return f"{self.request.url.path}?{urlencode(asked)}"

    def page(
        self, template: str, values: Mapping[str, Any] | None = None, **shown: Any
    ) -> Response:
        self.values, project = values or {}, self.__dict__.get("project")
        if project and self.problem is None and self.asked("problem").isdecimal():
            failed = project.run(int(self.asked("problem"))).status
            self.problem = TabveilError(failed.error, failed.setting) if failed.error else None
        shown |= {"visit": self, "project": project, "problem": self.problem}
        shown["balance"] = project and self.balance
        text = _TEMPLATES.get_template(template).render(shown)
        return HTMLResponse(printable(text), 422 if self.problem and self.form else 200)

    def go(self, place: str) -> Response:
        """To an address, or to another page of the project."""
        return RedirectResponse(place if place[0] == "/" else f"{self.project.url}/{place}", 303)


def endpoint(
    show: Handler, take: Handler | None = None
) -> Callable[[Request], Awaitable[Response]]:
    """If `take` refuses a form, the page is shown again as it was filled in, with the reason."""

    def answer(request: Request, form: QueryParams) -> Response:
        problem = None
        if take and request.method == "POST":
            try:
                return take(Visit(request, form))
            except TabveilError as refusal:
                problem = refusal
            except OSError as error:
                problem = TabveilError(wording.of_disk(error))
        return show(Visit(request, form, problem))

    async def respond(request: Request) -> Response:
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > limits.SCHEMA_BYTES:
                raise HTTPException(413)
        return await run_in_threadpool(answer, request, QueryParams(bytes(body)))

    return respond


def failure(request: Request, error: Exception) -> Response:
    """The page for what no form can mend."""
    status = error.status_code if isinstance(error, HTTPException) else 500
    status = 409 if isinstance(error, TabveilError) else status
    message = str(error) if isinstance(error, TabveilError) else wording.FAILURES.get(status)
    page = Visit(request, QueryParams()).page("failure.html", message=message)
    page.status_code = status
    return page
