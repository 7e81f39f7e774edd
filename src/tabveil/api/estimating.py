"""`verify`, and `estimate` on a saved release: all that their commands do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from tabveil.api.one_table import check_one_table
from tabveil.api.saved import load_release
from tabveil.columns.analysis import all_analyses
from tabveil.columns.schema import load_schema
from tabveil.io.read.dialect import Dialect
from tabveil.privacy.ledger import read_ledger
from tabveil.privacy.noise import ExactNoise
from tabveil.runtime.errors import BudgetError, SettingError
from tabveil.runtime.events import entry_point
from tabveil.runtime.files import PathLike, check_outputs, path_of
from tabveil.runtime.progress import Progress, quiet
from tabveil.synth import verification
from tabveil.synth.analyses import table
from tabveil.synth.analyses.results import Result
from tabveil.synth.release.release import Release
from tabveil.synth.request import Request


def estimate_saved(
    saved: PathLike,
    analyses: Sequence[str],
    shares: Sequence[str],
    level: float,
    output: PathLike | None,
) -> list[Result]:
    """Each of `shares` is the names of some columns, with commas between them."""
    table.check_level(level)
    table.check_format(output)
    check_outputs([output], [saved])
    release = load_release(saved)
    tables = [
        [text] if text in release.columns else [name.strip() for name in text.split(",")]
        for text in shares
    ]
    results = release._results(analyses, tables)
    if output is not None:
        table.save(table.frame_of(results, level), output)
    return results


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
    dialect: Dialect | None = None,
    output: PathLike | None = None,
    progress: Progress = quiet,
) -> Any:
    """Measure models on the real table, for more budget. The estimates may be published.

    Args:
        release: What `synthesize` gave for this table, or its .tvl file.
        data: A path, or a pandas, Polars or Arrow table.
        analyses: Formulas, such as "died ~ age + sex". They share the budget.
        epsilon, delta: The budget of this call. By default, delta is the release's.
        schema: A TOML file, or a dictionary of that shape. Only its analyses are used.
        ledger: A file with the running total of all releases from this table. By default it is
            the release's, and another is refused: give it if the file has moved.
        unit: As in `synthesize`. By default, as the release was made.
        level: Of the intervals.
        dialect: How to read a file, where that cannot be worked out.
        output: A file for the estimates. It is checked before any budget is spent.
        progress: Called with the name of a stage and the share of it that is done.
    """
    options = (schema, ledger, unit, level, dialect, output, progress)
    found = verified(release, data, analyses, epsilon, delta, *options)
    return table.as_given(table.frame_of(found.results, level), found.layout)


def verified(
    saved: Release | PathLike,
    data: Any,
    formulas: str | Sequence[str],
    epsilon: float,
    delta: float | None,
    schema: PathLike | Mapping[str, Any] | None,
    ledger: PathLike | None,
    unit: str | None,
    level: float,
    dialect: Dialect | None,
    output: PathLike | None,
    progress: Progress,
) -> verification.Verified:
    table.check_level(level)
    table.check_format(output)
    declared = load_schema(schema)
    release = saved if isinstance(saved, Release) else load_release(saved)
    if release.guarantee.top:
        raise SettingError(
            "verify does not take a release of linked tables or histories. Declare the analyses "
            "when it is made, with --analysis or in the schema.",
            "release",
        )
    ledger = _ledger_of(release, ledger)
    check_outputs([output, ledger], [path_of(saved), path_of(data), *declared.files])
    check_one_table("verify", data, declared, "Give the table that the release was made from.")
    analyses = all_analyses(declared.analyses, formulas, release.columns)
    if not analyses:
        raise SettingError(
            'There is nothing to verify. Give --analysis "died ~ age + sex".', "analyses"
        )
    before, record = release.guarantee, release._record
    if unit is None and before.unit_declared:
        unit = "row" if before.person is None else "person"
    request = Request(
        epsilon=epsilon,
        delta=before.delta if delta is None else delta,
        person=before.person,
        max_rows=None if before.person is None else before.max_rows,
        unit=unit,
        ledger=ledger,
        dialect=dialect or Dialect(),
    )
    start = release._start(analyses)
    with request.receipt.accounting(epsilon, ledger):
        found = verification.verify(data, record, start, analyses, request, ExactNoise(), progress)
        note = f"verified at {found.guarantee}, beside the release's budget"
        results = tuple(
            replace(x, design=replace(x.design, notes=(*x.design.notes, note))) if x.design else x
            for x in found.results
        )
        if output is not None:
            table.save(table.frame_of(results, level), output)
    return found._replace(results=results)


def _ledger_of(release: Release, given: PathLike | None) -> PathLike | None:
    """A release that was charged to a ledger is verified under the same one."""
    total, path = release.guarantee.total, release._ledger if given is None else Path(given)
    if total is None or (path and path.is_file() and read_ledger(path).holds(total)):
        return path
    problem = "which is no longer where it was" if given is None else f"and {given} is not that one"
    raise BudgetError(
        f"This release was charged to a ledger, {problem}. What verify spends adds to the same "
        "total, so give that ledger with --ledger FILE."
    )
