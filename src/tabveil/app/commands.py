"""Each command of a run, by the product's function. It returns what the pages show of it."""

import dataclasses
import hashlib
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tabveil
from tabveil.app.runs import PUBLIC, Call
from tabveil.app.sources import with_password
from tabveil.runtime.errors import BudgetError

Shown = dict[str, Any] | None
_SHOWN_ROWS = 6


def made(call: Call, passwords: Mapping[str, str]) -> Shown:
    options = dict(call.options)
    if "dialect" in options:
        options["dialect"] = tabveil.Dialect(**options["dialect"])
    arguments = [with_password(x, passwords.get(x)) for x in call.arguments]
    return _COMMANDS[call.command](*arguments, **options)


def _spend_once() -> None:
    try:
        Path("spending").touch(exist_ok=False)
    except FileExistsError:
        raise BudgetError("This run has had its turn to spend. Start a new one.") from None


def _all_options(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    bound = inspect.signature(function).bind_partial(**options)
    bound.apply_defaults()
    return bound.arguments


def _split(data: str, **options: Any) -> Shown:
    from tabveil.api.auditing import split_parts

    split_parts(data, _all_options(tabveil.split, options))
    return None


def _synth(data: str, **options: Any) -> Shown:
    """A run that stopped after it had measured is finished from what it saved."""
    if Path(options["save"]).exists():
        release = tabveil.load(options["save"])
        release.write(options["output"], options.get("rows"), replace=True)
        release.card(options["card"])
    else:
        _spend_once()
        release = tabveil.synthesize(data, **options)
    drawn = release.sample(_SHOWN_ROWS)
    return {
        "guarantee": str(release.guarantee),
        "rows": release.rows,
        "notes": release.notes,
        "logic": release.logic,
        "first": {
            name: [table.columns, *table.head(_SHOWN_ROWS).cast(str).fill_null("").rows()]
            for name, table in (drawn if isinstance(drawn, dict) else {"": drawn}).items()
        },
        "checksums": {
            path.relative_to(PUBLIC).as_posix(): _checksum(path)
            for path in sorted(Path(PUBLIC).rglob("*"))
            if path.is_file()
        },
    }


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _audit(real: str, release: str, **options: Any) -> Shown:
    found = tabveil.audit(real, release, **options).to_dict()
    tables = found.get("tables", {"": found})
    profiles = [x | {"table": name} for name, table in tables.items() for x in table["profiles"]]
    return {"verdict": found["releases"][0]["verdict"], "profiles": profiles}


def _sample(saved: str, output: str, rows: int | None = None, given: Any = None) -> Shown:
    return {"rows": tabveil.load(saved).write(output, rows, given=given, replace=True)}


def _estimate(saved: str, output: str, since: str | None = None, **options: Any) -> Shown:
    from tabveil.api.estimating import estimate_saved, table_one_saved

    analyses, shares = options.get("analyses", ()), options.get("shares", ())
    if options.get("table1"):
        table_one_saved(saved, options.get("by"), 0.95, output, since)
        return _ratios([])
    results = estimate_saved(saved, analyses, shares, 0.95, output, since)
    return _ratios([] if since else results)


def _verify(saved: str, data: str, **options: Any) -> Shown:
    from tabveil.api.estimating import verified

    _spend_once()
    return _ratios(verified(saved, data, _all_options(tabveil.verify, options)).results)


def _ratios(results: Any) -> Shown:
    """What the exponential of each analysis's estimates is called, if it means something."""
    return {"ratios": {result.analysis.name: result.ratio for result in results}}


def _plan(schema: str, rows: int, **options: Any) -> Shown:
    planned = tabveil.plan(schema, rows, **options)
    guesses = dict(planned.table.select("epsilon", "best_guess").rows())
    errors = [dataclasses.asdict(x) | {"best_guess": guesses[x.epsilon]} for x in planned.rehearsed]
    return {"errors": errors}


def _hide(data: str, **options: Any) -> Shown:
    report = tabveil.hide(data, **options).report
    Path(options["save"]).with_name("report.txt").write_text(f"{report}\n", encoding="utf-8")
    return dataclasses.asdict(report)


def _apply(saved: str, data: str, output: str, **options: Any) -> Shown:
    return {"distortion": tabveil.load(saved).write(data, output, **options)}


def _tradeoff(data: str, **options: Any) -> Shown:
    return {"points": [dataclasses.asdict(x) for x in tabveil.tradeoff(data, **options).points]}


_COMMANDS: dict[str, Callable[..., Shown]] = {
    "split": _split,
    "synth": _synth,
    "audit": _audit,
    "sample": _sample,
    "estimate": _estimate,
    "verify": _verify,
    "plan": _plan,
    "hide": _hide,
    "apply": _apply,
    "tradeoff": _tradeoff,
}
