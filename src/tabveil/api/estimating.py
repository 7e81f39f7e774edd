"""`verify`, and `estimate` on a saved release: all that their commands do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tabveil.api.one_table import check_one_table
from tabveil.api.saved import load_release
from tabveil.columns.analysis import all_analyses
from tabveil.columns.schema import load_schema
from tabveil.io.read.dialect import Dialect
from tabveil.privacy.noise import ExactNoise
from tabveil.runtime.errors import TabveilError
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


def verify(
    release: Release | PathLike,
    data: Any,
    analyses: str | Sequence[str] = (),
    *,
    epsilon: float,
    delta: float | None = None,
    schema: PathLike | Mapping[str, Any] | None = None,
    ledger: PathLike | None = None,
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
        ledger: A file with the running total of all releases from this table.
        level: Of the intervals.
        dialect: How to read a file, where that cannot be worked out.
        output: A file for the estimates. It is checked before any budget is spent.
        progress: Called with the name of a stage and the share of it that is done.
    """
    found = verified(
        release, data, analyses, epsilon, delta, schema, ledger, level, dialect, output, progress
    )
    return table.as_given(table.frame_of(found.results, level), found.layout)


def verified(
    saved: Release | PathLike,
    data: Any,
    formulas: str | Sequence[str],
    epsilon: float,
    delta: float | None,
    schema: PathLike | Mapping[str, Any] | None,
    ledger: PathLike | None,
    level: float,
    dialect: Dialect | None,
    output: PathLike | None,
    progress: Progress,
) -> verification.Verified:
    table.check_level(level)
    table.check_format(output)
    declared = load_schema(schema)
    check_outputs([output, ledger], [path_of(saved), path_of(data), *declared.files])
    release = saved if isinstance(saved, Release) else load_release(saved)
    if release.guarantee.top:
        raise TabveilError(
            "verify does not take a release of linked tables or histories. Declare the analyses "
            "when it is made, with --analysis or in the schema."
        )
    check_one_table("verify", data, declared, "Give the table that the release was made from.")
    analyses = all_analyses(declared.analyses, formulas, release.columns)
    if not analyses:
        raise TabveilError('There is nothing to verify. Give --analysis "died ~ age + sex".')
    before, record = release.guarantee, release._record
    request = Request(
        epsilon=epsilon,
        delta=before.delta if delta is None else delta,
        person=before.person,
        max_rows=None if before.person is None else before.max_rows,
        ledger=ledger,
        dialect=dialect or Dialect(),
    )
    measured, guarantee, layout = verification.verify(
        data, record, release._start(analyses), analyses, request, ExactNoise(), progress
    )
    note = f"verified at {guarantee}, beside the release's budget"
    results = tuple(
        replace(x, design=replace(x.design, notes=(*x.design.notes, note))) if x.design else x
        for x in measured
    )
    if output is not None:
        table.save(table.frame_of(results, level), output)
    return verification.Verified(results, guarantee, layout)
