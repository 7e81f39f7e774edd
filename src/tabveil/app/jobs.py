"""From a project's choices to the calls of each kind of run."""

from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from tabveil.app.choices import Source
from tabveil.app.projects import Project
from tabveil.app.runs import CARD, CONFIDENTIAL, HIDDEN, PUBLIC, SAVED, SCHEMA, Call, Job, Run

AUDIT, CURVE = f"{CONFIDENTIAL}/audit.html", f"{CONFIDENTIAL}/tradeoff.html"
ESTIMATES = f"{PUBLIC}/estimates.csv"
_MECHANISM = f"{CONFIDENTIAL}/mechanism.tvl"
_TABLE_FORMATS = {
    ".csv": "CSV",
    ".xlsx": "Excel workbook",
    ".parquet": "Parquet",
    ".dta": "Stata",
    ".sav": "SPSS",
    ".sqlite": "SQLite database",
}
_DATABASE_FORMATS = {
    "": "A file for each table",
    ".xlsx": "Excel workbook",
    ".sqlite": "SQLite database",
}


def formats(is_linked: bool) -> dict[str, str]:
    """The first is the default."""
    return _DATABASE_FORMATS if is_linked else _TABLE_FORMATS


def _format(project: Project) -> str:
    return project.choices.format or next(iter(formats(project.outline.is_linked)))


def _reading(source: Source) -> dict[str, Any]:
    return {"table": source.table, "query": source.query, "dialect": source.dialect}


def _job(project: Project, kind: str, calls: list[Call]) -> Job:
    return Job(kind, calls, tomli_w.dumps(project.choices.declared()) or "\n")


def release(project: Project) -> Job:
    choices, source = project.choices, project.source
    data, reading = project.place(source), _reading(source)
    calls, holdout, rows = [], None, f"{PUBLIC}/synthetic{_format(project)}"
    if choices.holdout:
        train, holdout = (
            f"{CONFIDENTIAL}/{x}{_split_format(project)}" for x in ("train", "holdout")
        )
        parts = {"output": train, "holdout": holdout, "person": choices.person}
        calls.append(
            Call("split", [data], reading | parts | {"unit": choices.unit, "schema": SCHEMA})
        )
        # The parts are plain files, in which only the dates are still spelled as they came.
        kept = {x: y for x, y in project.source.dialect.items() if x == "date_order"}
        data, reading = train, {"dialect": kept}
    files = {
        "schema": SCHEMA,
        "prior": choices.prior and project.place(choices.prior),
        "ledger": str(project.ledger),
        "save": SAVED,
        "card": CARD,
        "rows": choices.rows,
        "output": rows,
    }
    calls.append(Call("synth", [data], reading | choices.options() | files))
    calls.append(Call("audit", [data, rows], reading | _auditing(project) | {"holdout": holdout}))
    return msgspec.structs.replace(_job(project, "release", calls), names=project.names())


def _split_format(project: Project) -> str:
    """One that keeps what the input declares."""
    if project.outline.is_sql:
        return ".sqlite"
    if project.outline.is_linked:
        return ""
    suffix = Path(project.source.place).suffix.lower()
    return suffix if suffix in (".parquet", ".dta", ".sav") else ".csv"


def _auditing(project: Project) -> dict[str, Any]:
    choices = project.choices
    checks = {"schema": SCHEMA, "target": choices.target, "sensitive": choices.sensitive}
    return choices.unit_options() | checks | {"output": AUDIT, "json": f"{CONFIDENTIAL}/audit.json"}


def audit(project: Project, other: Source, paired: bool) -> Job:
    """Of a release that was made elsewhere."""
    options = _reading(project.source) | _auditing(project) | {"paired": paired or None}
    places = [project.place(project.source), project.place(other)]
    return _job(project, "audit", [Call("audit", places, options)])


def sample(run: Run, suffix: str, rows: int | None, given: dict[str, str]) -> Job:
    options = {"rows": rows, "given": given, "output": f"{PUBLIC}/synthetic{suffix}"}
    return Job("sample", [Call("sample", [str(run.folder / SAVED)], options)], release=run.number)


def estimate(run: Run, options: dict[str, Any]) -> Job:
    call = Call("estimate", [str(run.folder / SAVED)], options | {"output": ESTIMATES})
    return Job("estimate", [call], release=run.number)


def verify(project: Project, run: Run, formula: str, epsilon: float) -> Job:
    places = [str(run.folder / SAVED), project.place(project.source)]
    options = {"analyses": [formula], "epsilon": epsilon, "ledger": str(project.ledger)}
    call = Call("verify", places, _reading(project.source) | options | {"output": ESTIMATES})
    return Job("verify", [call], release=run.number)


def planning(project: Project) -> dict[str, Any]:
    """Keywords of `plan`, apart from the schema."""
    choices = project.choices
    return {
        "rows": choices.people,
        "delta": choices.delta,
        "person": choices.person,
        "max_rows": choices.max_rows,
        "order": choices.order,
        "rows_each": {x: y for x, y in choices.rows_each.items() if choices.is_measured(x)} or None,
    }


def rehearsal(project: Project, prior: Source) -> Job:
    options = planning(project) | {"schema": SCHEMA, "prior": project.place(prior)}
    return _job(project, "rehearsal", [Call("plan", [], options)])


def _hiding(project: Project) -> dict[str, Any]:
    options = {
        x: y for x, y in project.choices.hiding.items() if x not in ("distortion", "shuffle")
    }
    return _reading(project.source) | options | {"schema": SCHEMA}


def tradeoff(project: Project) -> Job:
    call = Call("tradeoff", [project.place(project.source)], _hiding(project) | {"output": CURVE})
    return _job(project, "tradeoff", [call])


def hide(project: Project) -> Job:
    hiding = project.choices.hiding
    # The command has no --no-shuffle.
    own = {"distortion": hiding.get("distortion"), "shuffle": hiding.get("shuffle") or None}
    own |= {"save": _MECHANISM, "output": f"{HIDDEN}/hidden{_format(project)}"}
    call = Call("hide", [project.place(project.source)], _hiding(project) | own)
    return _job(project, "hide", [call])


def apply(project: Project, run: Run, rows: Source) -> Job:
    places = [str(run.folder / _MECHANISM), project.place(rows)]
    options = {"shuffle": True, "output": f"{HIDDEN}/hidden{_format(project)}"}
    return Job("apply", [Call("apply", places, options)], release=run.number)
