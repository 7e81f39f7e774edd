"""`tabveil.plan`."""

import dataclasses
import numbers
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from tabveil.api.one_table import check_one_table
from tabveil.columns.schema import load_schema
from tabveil.privacy.accountant import MAX_EPSILON, MIN_EPSILON
from tabveil.report.plan import Plan, renderer_of
from tabveil.runtime import limits
from tabveil.runtime.errors import SettingError, is_count
from tabveil.runtime.events import entry_point, warn
from tabveil.runtime.files import PathLike, check_outputs
from tabveil.synth.planning import Outline, outline, outlook
from tabveil.synth.request import Request

_EPSILONS = (0.1, 0.3, 1.0, 3.0, 10.0)
_MOST_EPSILONS, _MOST_ROWS = 50, 10**12


@entry_point
def plan(
    schema: PathLike | Mapping[str, Any] | None,
    rows: int,
    epsilon: float | Iterable[float] = (),
    *,
    delta: float = 1e-9,
    columns: int | None = None,
    max_rows: int | None = None,
    analyses: str | Iterable[str] = (),
    output: PathLike | None = None,
) -> Plan:
    """What `synthesize` would give at each `epsilon`. It reads no table and spends no budget.

    `rows` should be a public figure, such as a round one. If the schema leaves columns out,
    `columns` is the number of all that are released. `analyses` are formulas, besides the
    schema's. The plan is written to `output`: .html, .png or .csv.
    """
    is_single = isinstance(epsilon, numbers.Real | str) or not isinstance(epsilon, Iterable)
    given: Any = [epsilon] if is_single else epsilon
    epsilons, loaded = list(given) or list(_EPSILONS), load_schema(schema)
    remedy = "For a rough forecast, plan one of them, with its [columns] and --max-rows."
    check_one_table("plan", None, loaded, remedy)
    _check_count("--rows", rows, _MOST_ROWS)
    if columns is not None:
        _check_count("--columns", columns, limits.COLUMNS)
    if len(epsilons) > _MOST_EPSILONS:
        raise SettingError(
            f"A plan compares at most {_MOST_EPSILONS} epsilons. Give fewer.", "epsilons"
        )
    person = None if max_rows is None else ""
    requests = [Request(epsilon=x, delta=delta, person=person, max_rows=max_rows) for x in epsilons]
    if output is not None:
        renderer_of(output)
    check_outputs([output], loaded.files)
    formulas = [analyses] if isinstance(analyses, str) else list(analyses)
    table = outline(loaded, formulas, int(rows), requests[0].privacy_unit.max_rows, columns)
    for caution in requests[0].cautions():
        warn(caution, "setting")
    notes = tuple(_assumptions(table, delta, columns is not None))
    asked = tuple(sorted(set(map(float, epsilons))))
    planned = Plan(table.rows, notes, asked, partial(_figures, table, delta), loaded.files)
    if output is not None:
        planned.save(output)
    return planned


def _figures(table: Outline, delta: float, epsilon: float) -> dict[str, Any]:
    return dataclasses.asdict(outlook(table, min(max(epsilon, MIN_EPSILON), MAX_EPSILON), delta))


def _check_count(flag: str, value: Any, most: int) -> None:
    if not (is_count(value) and 1 <= value <= most):
        raise SettingError(
            f"{flag} must be a whole number from 1 to {most:,}, not {value!r}.", flag[2:]
        )


def _assumptions(table: Outline, delta: float, is_counted: bool) -> Iterator[str]:
    unit = "row" if table.max_rows == 1 else f"person, with up to {table.max_rows} rows"
    yield (
        f"For {table.rows:,} rows and {table.columns} measured column{'s' * (table.columns > 1)}, "
        f"{table.undeclared or 'none'} of them to be learnt; delta {delta:g} for each {unit}."
    )
    if not is_counted:
        yield "If the table has columns that the schema leaves out, give their total in --columns."
    if table.unknown:
        yield f"Not in the schema, and taken to be columns: {_some(table.unknown)}."
    if table.assumed:
        yield (
            f"Taken for one term each: {_some(table.assumed)}. A category of more than two "
            "values widens the intervals, so list its values."
        )
    if table.parameters:
        yield (
            "An analysis is taken to use every row. Missing cells, a where, a rare outcome or "
            "heavy tails widen its intervals further."
        )


def _some(names: tuple[str, ...]) -> str:
    return ", ".join(map(repr, names[:12])) + f" and {len(names) - 12} more" * (len(names) > 12)
