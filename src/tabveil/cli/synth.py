"""The commands `synth`, `sample` and `schema`."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import tabveil
from tabveil.cli import flags
from tabveil.cli.declaring import argument, option
from tabveil.cli.estimate import lines
from tabveil.cli.terminal import terminal
from tabveil.synth.methods import GENERATORS, METHODS

_file, _privacy, _method = (
    partial(option, panel=panel) for panel in ("What to write", "Privacy", "How to model")
)
_SHOWN_RULES = 12
Output = Annotated[
    str,
    _file(
        "The table: .csv, .tsv, .csv.gz, .parquet, .xlsx, .dta or .sav. For linked tables: a "
        "folder or .xlsx. For either: .sqlite, .duckdb or a database's URL.",
        "OUT",
        "--output",
        "-o",
    ),
]
Rows = Annotated[int | None, _file("Rows to write. By default, about as many as the input.", "N")]


def _compiling(method: str) -> AbstractContextManager[None]:
    """On a first run, another core compiles while the libraries load and the file is read."""
    from tabveil.runtime.compiled import compiling_beside
    from tabveil.runtime.executor import cores
    from tabveil.synth.generate.mixture import warm

    is_due = method == "auto" and cores() > 1 and warm.is_due()
    return compiling_beside(warm.__name__) if is_due else nullcontext()


@flags.with_file_flags
def synth(
    data: flags.Data,
    output: Output,
    epsilon: Annotated[float, _privacy("The budget. Smaller is more private.", "E")],
    delta: Annotated[float, _privacy("Keep it far below 1 / rows.", "D")] = 1e-9,
    person: Annotated[str | None, _privacy("Protect all rows with one id.", "COLUMN")] = None,
    max_rows: Annotated[int | None, _privacy("Rows to use from each person.", "K")] = None,
    order: Annotated[str | None, _privacy("Keep histories, in this order.", "COLUMN")] = None,
    unit: Annotated[
        str | None, _privacy("Each row, or each --person, is a person of its own.", "row|person")
    ] = None,
    ledger: Annotated[Path | None, _privacy("The total of all runs on this table.", "FILE")] = None,
    cap: Annotated[float | None, _privacy("Store a limit on the ledger's epsilon.", "E")] = None,
    cap_delta: Annotated[float | None, _privacy("Its delta. Default: 10 x --delta.", "D")] = None,
    rows: Rows = None,
    save: Annotated[Path | None, _file("The release, to sample more for free.", "R.tvl")] = None,
    card: Annotated[Path | None, _file("A page to publish with the release.", "CARD.html")] = None,
    schema: Annotated[Path | None, _method("What is public. The rest is learnt.", "S.toml")] = None,
    prior: Annotated[
        str | None, _method("A public table like DATA, or a saved release.", "PUBLIC")
    ] = None,
    method: Annotated[str, _method(f"One of {', '.join(METHODS)}.", "NAME")] = "auto",
    target: Annotated[str | None, _method("Spend more on what predicts it.", "COLUMN")] = None,
    analysis: Annotated[
        list[str] | None,
        _method('A model to measure, as "died ~ age + sex". May be repeated.', "FORMULA"),
    ] = None,
    rare: Annotated[str, _method("What becomes of rare categories.", "bucket|omit")] = "bucket",
    logic: Annotated[
        bool | None, _method("Find totals and skip patterns, and keep them.", "")
    ] = None,
    seed: Annotated[int | None, option("Fixes the fit, and never the noise.", "S")] = None,
    device: flags.Device = "cpu",
    cluster: Annotated[
        str | None, option("A Dask scheduler. Its workers see private rows.", "ADDRESS")
    ] = None,
    *,
    table: flags.Table = None,
    query: flags.Query = None,
    replace: flags.Replace = False,
    dialect: tabveil.Dialect,
    quiet: flags.Quiet = False,
) -> None:
    """Make a differentially private synthetic copy of a table, or of linked tables."""
    options = locals() | {"analyses": analysis, "cap": flags.cap_of(cap, cap_delta)}
    with _compiling(method):
        from tabveil.api.synthesis import synthesized
        from tabveil.io.output import output_for
        from tabveil.synth.request import Request

        release = synthesized(data, Request.of(options))
    notes = {name: note for name, note in release.notes.items() if not note.endswith("as declared")}
    for name, note in notes.items():
        if quiet and note.startswith("left empty"):
            terminal.warn(f"{name}: {note}")
        terminal.say(f"  {name:<{min(28, max(map(len, notes)))}}  {note}")
    if release.logic:
        terminal.say("Found with noise, and kept in every row (--no-logic turns this off):")
    for rule in release.logic[:_SHOWN_RULES]:
        terminal.say(f"  {rule}")
    if more := len(release.logic[_SHOWN_RULES:]):
        terminal.say(f"  and {more} more, which --card lists.")
    record, written = release._record, release.rows if rows is None else rows
    if record.layout:
        written = output_for(output, several=False).rows_held(written)
    terminal.say(f"Wrote {record.counted(written)} to {output}: {release.guarantee}.")
    if measured := record.analyses:
        if save:
            terminal.say(f"For the estimates and their intervals: tabveil estimate {save}")
        else:
            terminal.show(lines(measured, 0.95))
    terminal.say_total(release.guarantee.total, ledger)


def sample(
    saved: Annotated[Path, argument("A release from `synth --save`.", "R.tvl")],
    output: Output,
    rows: Rows = None,
    given: Annotated[
        list[str] | None, _file("Only rows with this value. May be repeated.", "COLUMN=VALUE")
    ] = None,
    generator: Annotated[
        str | None, option(f"Fit anew, with one of {', '.join(GENERATORS)}.", "NAME")
    ] = None,
    device: flags.Device = "cpu",
    seed: Annotated[int | None, option("The same seed gives the same rows.", "S")] = None,
    replace: flags.Replace = False,
    quiet: flags.Quiet = False,
) -> None:
    """Draw rows from a saved release. It spends no budget."""
    from tabveil.api.saved import sample_saved
    from tabveil.io.output import destination

    release, written = sample_saved(
        saved, destination(output, replace), rows, given or [], generator, device, seed
    )
    what = release._record.counted(written)
    terminal.say(f"Wrote {what} to {output}: {release.guarantee}. No budget was spent.")


@flags.with_file_flags
def schema(
    data: flags.Data,
    output: Annotated[Path, _file("The draft.", "S.toml", "--output", "-o")],
    people: Annotated[str | None, _privacy("The table whose rows are the people.", "TABLE")] = None,
    person: Annotated[str | None, _privacy("In one table, the people's ids.", "COLUMN")] = None,
    *,
    table: flags.Table = None,
    query: flags.Query = None,
    dialect: tabveil.Dialect,
) -> None:
    """Draft a schema to edit. It reads the data without noise, so review it before use."""
    tabveil.draft_schema(data, output, **flags.keywords_of(tabveil.draft_schema, locals()))
    terminal.say(
        f"Wrote {output}. It is confidential until you have reviewed it: see its first lines."
    )
