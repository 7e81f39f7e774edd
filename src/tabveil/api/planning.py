"""`tabveil.plan`."""

import dataclasses
import numbers
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tabveil.columns.dropped import Said
from tabveil.columns.schema import Schema, load_schema
from tabveil.io.read.database import Database, chosen, paths_among
from tabveil.io.read.sql.tables import SqlTable
from tabveil.privacy.accountant import MAX_EPSILON, MIN_EPSILON
from tabveil.report.plan import Plan, Rehearsed, renderer_of
from tabveil.runtime import limits
from tabveil.runtime.errors import SettingError, is_count
from tabveil.runtime.events import entry_point
from tabveil.runtime.files import PathLike, check_outputs
from tabveil.synth.budget import STAGES
from tabveil.synth.planning import PublicOutline, outline, outlook
from tabveil.synth.request import Request
from tabveil.synth.run.structure import outlined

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
    person: str | None = None,
    max_rows: int | None = None,
    order: str | None = None,
    rows_each: float | Mapping[str, float] | None = None,
    analyses: str | Iterable[str] = (),
    data: Any = None,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    prior: Any = None,
    output: PathLike | None = None,
) -> Plan:
    """What `synthesize` would give at each `epsilon`. It reads no private row, and is free.

    `rows` should be a public figure, such as a round one. For a database, or a long table with
    `order`, it is the number of people, and `rows_each` is the mean number of rows for each parent:
    one number, or one for each table by name. If the schema leaves columns out, `columns` is the
    number of all that are released. `analyses` are formulas, besides the schema's. The plan is
    written to `output`: .html, .png or .csv.

    `data` is a SQL database, with `table` and `query` as in `synthesize`. It gives its links, its
    columns and their checks, and none of its rows.

    `prior` is public data as `synthesize` takes it. It gives the columns and `rows_each`, and the
    release is rehearsed on it at each epsilon: see `Plan.rehearsed`.
    """
    is_single = isinstance(epsilon, numbers.Real | str) or not isinstance(epsilon, Iterable)
    given: Any = [epsilon] if is_single else epsilon
    epsilons, loaded = list(given) or list(_EPSILONS), load_schema(schema)
    _check_count("--rows", rows, _MOST_ROWS)
    if columns is not None:
        _check_count("--columns", columns, limits.COLUMNS)
    if len(epsilons) > _MOST_EPSILONS:
        raise SettingError(
            f"A plan compares at most {_MOST_EPSILONS} epsilons. Give fewer.", "epsilons"
        )
    if data is not None or table or query:
        said = Said(person, order, max_rows)
        loaded = _declared(chosen(data, table, query, bool(loaded.tables) or None), loaded, said)
    if person is None and not loaded.tables and (max_rows is not None or order is not None):
        if prior is not None:
            raise SettingError("Name the prior's id column too, with --person.", "person")
        person = ""  # The id column's name matters only if the schema lists it.
    for x in epsilons:
        request = Request(epsilon=x, delta=delta, person=person, max_rows=max_rows, order=order)
    if not loaded.tables and order is None:
        request.check_capped()
    if output is not None:
        renderer_of(output)
    formulas = [analyses] if isinstance(analyses, str) else list(analyses)
    public = prior.values() if isinstance(prior, Mapping) else [prior]
    inputs = (*loaded.files, *paths_among(*public))
    check_outputs([output], inputs)
    asked, is_counted = tuple(sorted(set(map(float, epsilons)))), columns or data is not None
    with tempfile.TemporaryDirectory() as folder:
        rehearsal, rehearsed, remarks = None, tuple[Rehearsed, ...](), tuple[str, ...]()
        if prior is not None:
            from tabveil.api.rehearsing import Rehearsal

            planned_run = dataclasses.replace(request, schema=loaded, analyses=formulas)
            rehearsal = Rehearsal(prior, int(rows), planned_run, Path(folder))
            loaded = loaded if is_counted else rehearsal.listed(loaded)
            rows_each = rehearsal.rows_each if rows_each is None else rows_each
        sizes = outline(loaded, formulas, int(rows), request.said, columns, rows_each)
        if rehearsal:
            rehearsed, remarks = tuple(rehearsal.run(asked)), (rehearsal.note,)
    notes = (*_assumptions(sizes, delta, bool(is_counted or rehearsal)), *remarks)
    figures = partial(_figures, sizes, delta)
    planned = Plan(sizes.rows, notes, rehearsed, asked, figures, STAGES, inputs)
    if output is not None:
        planned.save(output)
    return planned


def _declared(data: Any, schema: Schema, said: Said) -> Schema:
    if not isinstance(data, Database | SqlTable):
        raise SettingError(
            "A plan reads no rows, so its data must be a SQL database, which declares its columns. "
            "For a file, give --schema or --columns.",
            "data",
        )
    return outlined(data, schema, said)


def _figures(table: PublicOutline, delta: float, epsilon: float) -> dict[str, Any]:
    return dataclasses.asdict(outlook(table, min(max(epsilon, MIN_EPSILON), MAX_EPSILON), delta))


def _check_count(flag: str, value: Any, most: int) -> None:
    if not (is_count(value) and 1 <= value <= most):
        raise SettingError(
            f"{flag} must be a whole number from 1 to {most:,}, not {value!r}.", flag[2:]
        )


def _assumptions(sizes: PublicOutline, delta: float, is_counted: bool) -> Iterator[str]:
    top, *lower = tables = sizes.tables.values()
    columns, undeclared = sum(x.columns for x in tables), sum(x.undeclared for x in tables)
    unit, cap = "person" if lower else "row", top.place.max_rows or 1
    yield (
        f"For {sizes.rows:,} {'people' if lower else 'rows'} and {columns} measured "
        f"column{'s' if columns > 1 else ''}, {undeclared or 'none'} of them to be learnt; "
        f"delta {delta:g} for each {unit if cap == 1 else f'person, with up to {cap} rows'}."
    )
    means = [
        f"{x.each:.3g} in {name!r} for each in {x.place.parent!r}"
        if name
        else f"{x.each:.3g} for each person"
        for name, x in sizes.tables.items()
        if x.place.parent
    ]
    if means:
        yield f"Rows on average, which --rows-each sets: {'; '.join(means)}."
    if lower and "" in sizes.tables:
        yield "Every column is taken to vary among a person's rows. One that does not costs less."
    if not is_counted:
        yield "If the schema leaves columns out, give the number of all columns in --columns."
    elif lower and "" not in sizes.tables:
        yield "The columns that the schema leaves out are shared evenly among the tables."
    if sizes.unknown:
        yield f"Not in the schema, and taken to be columns: {_some(sizes.unknown)}."
    if assumed := tuple(term for x in tables for term in x.assumed):
        yield (
            f"Taken for one term each: {_some(assumed)}. A category of more than two "
            "values widens the intervals, so list its values."
        )
    if any(x.parameters for x in tables):
        yield (
            f"An analysis is taken to use every {unit}. Missing cells, a where, a rare outcome or "
            "heavy tails widen its intervals further."
        )


def _some(names: tuple[str, ...]) -> str:
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return ", ".join(map(repr, names[:12])) + more
