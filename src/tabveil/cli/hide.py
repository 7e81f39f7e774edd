"""The commands `hide`, `apply` and `tradeoff`."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import tabveil
from tabveil.cli import flags
from tabveil.cli.declaring import argument, option
from tabveil.cli.terminal import terminal
from tabveil.hiding.settings import METHODS

_file, _column, _method = (
    partial(option, panel=panel) for panel in ("What to write", "Columns", "How to hide")
)
Release = Annotated[
    str,
    _file(
        "The release: .csv, .tsv, .csv.gz, .parquet, .xlsx, .dta, .sav, .sqlite, .duckdb or a "
        "database's URL.",
        "OUT",
        "--output",
        "-o",
    ),
]
Drop = Annotated[list[str] | None, _column("Leave it out. May be repeated.", "COLUMN")]
Shuffle = Annotated[bool, _file("Write the rows in a random order.", "", "--shuffle")]
Seed = Annotated[int | None, option("Repeats a run. A seed is a secret.", "S")]

_SEED = "Whoever knows or guesses the seed can replay the draws. For a real release, leave it out."


def _problem_flags(
    *,
    sensitive: Annotated[list[str], _column("What to hide. May be repeated.", "COLUMN")],
    keep: Annotated[list[str] | None, _column("Leave it as is. May be repeated.", "COLUMN")] = None,
    drop: Drop = None,
    schema: Annotated[Path | None, _column("Types, missing cells and rules.", "S.toml")] = None,
    method: Annotated[str, _method(f"One of {', '.join(METHODS)}.", "NAME")] = "auto",
    leakage: Annotated[str, _method("One of mi, maximal, alpha, maximal-alpha.", "NAME")] = "mi",
    alpha: Annotated[float | None, _method("For the alpha measures: from 1 to inf.", "A")] = None,
    observe: Annotated[
        str, _method("With 'full', changes depend on the secret, and can tell it.", "useful|full")
    ] = "useful",
    keep_shares: Annotated[
        bool, _method("Keep each column's own distribution.", "", "--keep-shares/--no-keep-shares")
    ] = True,
    even: Annotated[bool, _method("Change every group about as much.", "", "--even")] = False,
    device: flags.Device = "cpu",
    seed: Seed = None,
    table: flags.Table = None,
    query: flags.Query = None,
) -> None:
    """Each is the argument of that name in `tabveil.hide` and `tabveil.tradeoff`."""


def _with_problem_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command those flags and the file flags, in place of its `**problem`."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = inspect.signature(_problem_flags).parameters.values()
    vars(command)["__signature__"] = inspect.Signature([*own, *shared])
    return flags.with_file_flags(command)


@_with_problem_flags
def hide(
    data: flags.Data,
    output: Release,
    distortion: Annotated[float, _method("The most change: 0.05 is about 5% of the cells.", "D")],
    shuffle: Shuffle = False,
    save: Annotated[
        Path | None, _file("The mechanism, for `apply`. Confidential.", "M.tvl")
    ] = None,
    replace: flags.Replace = False,
    quiet: flags.Quiet = False,
    **problem: Any,
) -> None:
    """Change real rows so that a column is hard to infer. Not differential privacy."""
    mechanism = tabveil.hide(data, **flags.keywords_of(tabveil.hide, locals() | problem))
    for line in mechanism.report.lines():
        terminal.say(line)
    if problem["seed"] is not None:
        terminal.warn(_SEED)
    terminal.say(f"Wrote {mechanism.written}.")
    if save:
        terminal.say(f"Saved the mechanism to {save}. It is as confidential as the table.")


@flags.with_file_flags
def apply(
    saved: Annotated[Path, argument("From `hide --save`.", "M.tvl")],
    data: flags.Data,
    output: Release,
    drop: Drop = None,
    shuffle: Shuffle = False,
    seed: Seed = None,
    *,
    table: flags.Table = None,
    query: flags.Query = None,
    replace: flags.Replace = False,
    dialect: tabveil.Dialect,
    quiet: flags.Quiet = False,
) -> None:
    """Release new rows through a saved mechanism."""
    from tabveil.api.hiding import apply_saved
    from tabveil.hiding.findings import CAUTIONS

    options = flags.keywords_of(tabveil.Mechanism.write, locals())
    mechanism = apply_saved(saved, data, output, **options)
    for found in mechanism.report.exposures:
        terminal.say(
            f"When the mechanism was fitted, attackers inferred {found.column!r} with AUC "
            f"{found.after.auc:.3f}. That was not measured on these rows."
        )
    for caution in CAUTIONS:
        terminal.say(caution)
    if seed is not None:
        terminal.warn(_SEED)
    terminal.say(f"Wrote {mechanism.written}.")


@_with_problem_flags
def tradeoff(
    data: flags.Data,
    output: Annotated[Path, _file("The curve: .html, .png or .csv.", "CURVE", "--output", "-o")],
    distortion: Annotated[
        list[float] | None, _method("The largest budget or, if repeated, each budget.", "D")
    ] = None,
    quiet: flags.Quiet = False,
    **problem: Any,
) -> None:
    """Draw leakage against distortion, to choose a budget for `hide`."""
    curve = tabveil.tradeoff(data, distortion=distortion or (), output=output, **problem)
    for p in curve.points:
        terminal.say(
            f"  {p.sensitive} at {p.budget:<8g} AUC {p.auc:.3f}  {p.leakage_bits:.3f} bits  "
            f"largest shift {100 * p.largest_shift:.1f} points"
        )
    terminal.say(f"Wrote {output}. It is confidential, and its figures are lower bounds.")
