"""`verify`, and `estimate` on a saved release: all that their commands do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from tabveil.api.one_table import check_one_table
from tabveil.api.saved import load_release
from tabveil.columns.schema import load_schema
from tabveil.io.read.database import Database, chosen, open_database, places_of
from tabveil.io.read.dialect import Dialect
from tabveil.privacy.ledger import read_ledger
from tabveil.privacy.noise import ExactNoise
from tabveil.runtime.errors import BudgetError, SettingError, TabveilError
from tabveil.runtime.events import Progress, entry_point, quiet
from tabveil.runtime.files import PathLike, check_outputs, path_of
from tabveil.synth.analyses import table as estimates
from tabveil.synth.analyses.describing import Description
from tabveil.synth.analyses.results import Result
from tabveil.synth.receipt import Receipt
from tabveil.synth.request import Request
from tabveil.synth.run.release import Release
from tabveil.synth.run.verification import Verification, Verified


def estimate_saved(
    saved: PathLike,
    analyses: Sequence[str],
    shares: Sequence[str],
    level: float,
    output: PathLike | None,
    since: PathLike | None = None,
) -> list[Result]:
    """Each of `shares` is the names of some columns, with commas between them."""
    release, earlier = _loaded(saved, since, level, output)
    tables = [
        [text] if text in release.columns else [name.strip() for name in text.split(",")]
        for text in shares
    ]
    results = release._results(analyses, tables, earlier)
    if output is not None:
        estimates.save(estimates.frame_of(results, level), output)
    return results


def table_one_saved(
    saved: PathLike,
    by: str | None,
    level: float,
    output: PathLike | None,
    since: PathLike | None = None,
) -> Description:
    release, earlier = _loaded(saved, since, level, output)
    found = release._table_one(by, earlier)
    if output is not None:
        estimates.save(estimates.frame_of_groups(found, level), output)
    return found


def _loaded(
    saved: PathLike, since: PathLike | None, level: float, output: PathLike | None
) -> tuple[Release, Release | None]:
    estimates.check_level(level)
    estimates.check_format(output)
    check_outputs([output], [saved, since])
    return load_release(saved), None if since is None else load_release(since)


@entry_point
def verify(
    release: Release | PathLike,
    data: Any,
    analyses: str | Sequence[str] = (),
    *,
    epsilon: float,
    delta: float | None = None,
    schema: PathLike | Mapping[str, Any] | None = None,
    ledger: PathLike | None = None,
    unit: Literal["row", "person"] | None = None,
    level: float = 0.95,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    dialect: Dialect | None = None,
    output: PathLike | None = None,
    progress: Progress = quiet,
) -> Any:
    """Measure models on the real table, for more budget. The estimates may be published.

    Args:
        release: What `synthesize` gave for this table, or its .tvl file.
        data: The table or the linked tables, as `synthesize` takes them.
        analyses: Formulas, such as "died ~ age + sex". They share the budget.
        epsilon, delta: The budget of this call. By default, delta is the release's.
        schema: A TOML file, or a dictionary of that shape. Only its analyses are used.
        ledger: A file with the running total of all releases from this table. By default it is
            the release's, and another is refused: give it if the file has moved.
        unit: As in `synthesize`. By default, as the release was made.
        level: Of the intervals.
        table, query: Of a SQL database: one table or view, some of its tables, or a SELECT.
        dialect: How to read a file, where that cannot be worked out.
        output: A file for the estimates. It is checked before any budget is spent.
        progress: Called with the name of a stage and the share of it that is done.
    """
    found = verified(release, data, locals())
    return estimates.as_given(estimates.frame_of(found.results, level), found.layout)


@entry_point
def verified(saved: Release | PathLike, data: Any, options: Mapping[str, Any]) -> Verified:
    """`options` are the other arguments of `verify`."""
    level, output, schema = options["level"], options["output"], load_schema(options["schema"])
    estimates.check_level(level)
    estimates.check_format(output)
    release = saved if isinstance(saved, Release) else load_release(saved)
    before, record = release.guarantee, release._record
    ledger = _ledger_of(release, options["ledger"])
    if record.layout:
        usual = record.layout.definition.name if record.layout.definition else ""
        data = chosen(data, options["table"], options["query"], False, usual)
        check_one_table("This release", data, schema, "Give the table that it was made from.")
    else:
        data = _database(chosen(data, options["table"], options["query"], True))
    inputs = places_of(*([data] if record.layout else data.data.values()))
    check_outputs([output, ledger], [path_of(saved), *inputs, *schema.files])
    if not (asked := record.placed(schema, options["analyses"])):
        raise SettingError(
            'There is nothing to verify. Give --analysis "died ~ age + sex".', "analyses"
        )
    person = before.person if record.layout or before.person_declared else None
    vouched = "row" if person is None else "person"
    request = Request(
        epsilon=options["epsilon"],
        delta=before.delta if options["delta"] is None else options["delta"],
        person=person,
        max_rows=None if person is None else before.max_rows,
        unit=options["unit"] or (vouched if before.unit_declared else None),
        ledger=ledger,
        dialect=options["dialect"] or Dialect(),
    )
    verification, receipt = Verification(release._fitted(), asked), Receipt()
    with receipt.accounting(request.epsilon, ledger):
        found = verification.run(data, request, ExactNoise(), receipt, output)
        note = f"verified at {found.guarantee}, beside the release's budget"
        results = tuple(
            replace(x, design=replace(x.design, notes=(*x.design.notes, note))) if x.design else x
            for x in found.results
        )
        if output is not None:
            estimates.save(estimates.frame_of(results, level), output)
    return found._replace(results=results)


def _database(data: Any) -> Database:
    try:
        return open_database(data)
    except TabveilError as refusal:
        refusal.add_note(
            "Here the release stands for the schema. Give the tables it was made from."
        )
        raise


def _ledger_of(release: Release, given: PathLike | None) -> PathLike | None:
    """A release that was charged to a ledger is verified under the same one."""
    total, path = release.guarantee.total, release._record.ledger if given is None else Path(given)
    if total is None or (path and path.is_file() and read_ledger(path).holds(total)):
        return path
    problem = "which is no longer where it was" if given is None else f"and {given} is not that one"
    raise BudgetError(
        f"This release was charged to a ledger, {problem}. What verify spends adds to the same "
        "total, so give that ledger with --ledger FILE."
    )
