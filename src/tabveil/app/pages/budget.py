"""Choosing epsilon from a forecast, the one confirmation that spends it, and the ledger."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from starlette.responses import Response

import tabveil
from tabveil.api import METHODS
from tabveil.app import jobs, sources, spending, starting
from tabveil.app.pages.analyses import analyses_of, rules_of
from tabveil.app.projects import Project
from tabveil.app.visit import Visit
from tabveil.runtime.errors import TabveilError, about

_OFFERED = (0.1, 0.3, 1.0, 3.0, 10.0)


class Forecast(NamedTuple):
    """Of a database, for its table of people."""

    epsilon: float
    best_guess: float
    share_error: float
    smallest_group: float
    swamped: list[str]
    """The tables in which noise is larger than the data. A lone one has no name."""
    widest: float | None
    """Of the declared analyses' intervals, over the real ones."""


def forecasts(project: Project, epsilons: Iterable[float]) -> list[Forecast]:
    schema, found = project.choices.declared(), []
    for table, column in project.names().values():
        entry = schema["tables"][table] if table else schema
        entry.setdefault("columns", {}).setdefault(column, {})
    planned = tabveil.plan(schema, epsilon=epsilons, **jobs.planning(project))
    for row in planned.table.iter_rows(named=True):

        def figures(kind: str, row: dict[str, Any] = row) -> dict[str, Any]:
            named = ((key.partition(" of "), value) for key, value in row.items())
            return {table: x for (key, _, table), x in named if key == kind and x is not None}

        groups = figures("smallest_unlisted_group") or figures("smallest_listed_group")
        error, group = (next(iter(x.values())) for x in (figures("share_error"), groups))
        swamped = [table for table, x in figures("swamped").items() if x]
        widest = max(figures("width").values(), default=None)
        found.append(Forecast(row["epsilon"], row["best_guess"], error, group, swamped, widest))
    return found


def budget(visit: Visit) -> Response:
    project, choices = visit.project, visit.project.choices
    if choices.people is None:
        return visit.go("people")
    offered = []
    try:
        offered = forecasts(project, {*_OFFERED, choices.epsilon or 1.0})
    except TabveilError as refusal:
        visit.problem = visit.problem or refusal
    values = msgspec.structs.asdict(choices) | {"epsilon": None}
    values["choice"] = visit.asked("choice") or choices.epsilon
    shown = {
        "names": list(project.names()),
        "methods": METHODS,
        "formats": jobs.formats(project.outline.is_linked),
    }
    return visit.page("budget.html", values, forecasts=offered, **shown)


def choose(visit: Visit) -> Response:
    project, choices, names = visit.project, visit.project.choices, visit.project.names()
    field = "epsilon" if visit.text("epsilon") else "choice"
    choices.epsilon = visit.needed(field, visit.number(field), "Choose an ε.")
    choices.delta = visit.needed("delta", visit.number("delta"), "Give a δ, such as 1e-9.")
    choices.method = visit.picked("method", METHODS) or "auto"
    choices.target, choices.rows = visit.picked("target", names), visit.whole("rows")
    choices.sensitive = visit.several("sensitive", names)
    choices.format = visit.picked("format", jobs.formats(project.outline.is_linked))
    choices.rare = visit.picked("rare", ("bucket", "omit")) or "bucket"
    choices.logic, choices.holdout = visit.ticked("logic"), visit.ticked("holdout")
    project.check()
    with about(field):
        spending.check(visit.balance, choices.epsilon)  # Read only now, at the new delta.
    project.save()
    return visit.go("review")


def review(visit: Visit) -> Response:
    project, choices = visit.project, visit.project.choices
    if choices.people is None or choices.epsilon is None:
        return visit.go("budget")
    job, forecast = jobs.release(project), None
    try:
        project.check()
        sources.check_unchanged(project)
        spending.check(visit.balance, choices.epsilon)
        (forecast,) = forecasts(project, [choices.epsilon])
    except TabveilError as refusal:
        visit.problem = refusal
    made = [x for x in project.runs() if x.job.kind == "release" and (x.is_active or x.is_measured)]
    return visit.page(
        "review.html",
        job=job,
        forecast=forecast,
        ticket=starting.ticket(project, job),
        made=made,
        schema=choices.declared(),
        analyses=[name for _, name in analyses_of(choices)],
        rules=list(rules_of(choices)),
        prior=visit.workspace.prior_name(project),
    )


def release(visit: Visit) -> Response:
    if visit.project.choices.epsilon is None:
        return visit.go("budget")
    sources.check_unchanged(visit.project)
    return starting.start(visit, jobs.release(visit.project), is_final=True)


def ledger(visit: Visit) -> Response:
    return visit.page("ledger.html", visit.balance._asdict())


def set_cap(visit: Visit) -> Response:
    cap = visit.needed("cap", visit.number("cap"), "Give the cap, such as 3.")
    delta = visit.needed("cap_delta", visit.number("cap_delta"), "Give its δ, such as 1e-8.")
    with about("cap"):
        spending.set_cap(visit.project, cap, delta)
    return visit.go("budget" if visit.project.choices.people else "ledger")
