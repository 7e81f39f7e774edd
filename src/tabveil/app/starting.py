"""Start a run once, however often its form is sent.

A form carries the number that its run is to have, and a digest of the job that its page showed.
"""

from starlette.responses import Response

from tabveil.app import spending
from tabveil.app.projects import Project
from tabveil.app.runs import Job
from tabveil.app.visit import Visit
from tabveil.runtime.errors import SettingError


def ticket(project: Project, job: Job | None = None) -> str:
    """With no `job` if the form itself says what is to be done."""
    latest = next((run.number for run in project.runs()), 0)
    return f"{latest + 1}-{job.digest if job else ''}"


def start(visit: Visit, job: Job, is_final: bool = False) -> Response:
    """A run that `is_final` cannot be taken back, and so needs the steward's confirmation."""
    project, (text, _, shown) = visit.project, (visit.text("ticket") or "").partition("-")
    next_number = int(ticket(project)[:-1])
    number = int(text) if text.isdecimal() and len(text) < 10 else 0
    run = project.run(number)
    if run.folder.is_dir() and run.job.digest == job.digest:
        return visit.go(run.url)
    if not is_final:
        run = project.run(next_number)
    elif number != next_number or shown not in ("", job.digest):
        raise SettingError(
            "The project has changed since this page was shown, so nothing was started. Read the "
            "page again, and confirm anew.",
            "confirm",
        )
    else:
        visit.needed("confirm", visit.ticked("confirm"), "Tick the box to confirm.")
    if job.epsilon:
        spending.check(visit.balance, job.epsilon)
    passwords = _passwords(visit, job)
    if run.create(job):
        run.launch(passwords)
    return visit.go(run.url)


def finish(visit: Visit) -> Response:
    run = visit.run
    if can_finish(visit):
        run.resume(_passwords(visit, Job(run.job.kind, run.job.calls[-1:])))
    return visit.go(run.url)


def can_finish(visit: Visit) -> bool:
    """Whether a run stopped with its measurements saved. What is left of it spends nothing."""
    return visit.run.status.state in ("failed", "cancelled", "stopped") and visit.run.is_measured


def _passwords(visit: Visit, job: Job) -> dict[str, str]:
    source, known = visit.project.source, visit.workspace.passwords
    if not (source.has_password and any(source.place in x.arguments for x in job.calls)):
        return {}
    if source.place not in known:
        raise SettingError(
            "The server's password is forgotten whenever the app stops. Enter it again on the "
            "Data page.",
            "password",
        )
    return {source.place: known[source.place]}
