"""The commands. Each is a thin wrapper, and imports what it needs only when it runs."""

import atexit
import gc
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import tabveil
from tabveil.cli import audit, flags, hide
from tabveil.errors import TabveilError
from tabveil.files import check_outputs, replacing
from tabveil.methods import GENERATORS, METHODS
from tabveil.options import Dialect

app = typer.Typer(
    help="Share a table about people: make a private copy, hide a column, audit a release.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # A rich traceback could show private cells.
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(text: str, metavar: str, panel: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tabveil {tabveil.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def synth(
    data: flags.Data,
    output: flags.Output,
    epsilon: Annotated[float, _option("The budget. Smaller is more private.", "E", "Privacy")],
    delta: Annotated[float, _option("Keep it far below 1 / rows.", "D", "Privacy")] = 1e-9,
    schema: Annotated[
        Path | None, _option("What is public. The rest is learnt privately.", "S.toml")
    ] = None,
    rows: flags.Rows = None,
    method: Annotated[str, _option("How to measure and fit.", "|".join(METHODS))] = "auto",
    target: Annotated[
        str | None, _option("Spend more on what predicts this column.", "COLUMN")
    ] = None,
    rare: Annotated[
        str, _option("What becomes of rare undeclared categories.", "bucket|omit")
    ] = "bucket",
    save: Annotated[
        Path | None, _option("Save the release, to sample more for free.", "R.tvl")
    ] = None,
    card: Annotated[
        Path | None, _option("Write a page to publish with the release.", "CARD.html")
    ] = None,
    seed: Annotated[
        int | None, _option("Fixes post-processing only, never the noise.", "S")
    ] = None,
    person: Annotated[
        str | None, _option("Protect all rows that share this id.", "COLUMN", "Privacy")
    ] = None,
    max_rows: Annotated[
        int | None, _option("Rows to use from each person.", "K", "Privacy")
    ] = None,
    ledger: Annotated[
        Path | None, _option("Keep the total of all runs on this table.", "FILE", "Privacy")
    ] = None,
    cap: Annotated[
        float | None, _option("Store a limit on the ledger's total epsilon.", "E", "Privacy")
    ] = None,
    cap_delta: Annotated[
        float | None, _option("The cap's delta. Default: 10 x --delta.", "D", "Privacy")
    ] = None,
    cluster: Annotated[
        str | None, _option("A Dask scheduler. Its workers see private rows.", "ADDRESS")
    ] = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    header_row: flags.HeaderRow = None,
    sheet: flags.Sheet = None,
    date_order: flags.DateOrder = None,
    multiline: flags.Multiline = None,
    quiet: flags.Quiet = False,
) -> None:
    """Make a differentially private synthetic copy of a table."""
    from tabveil.cli.terminal import Terminal
    from tabveil.privacy.account import read_account
    from tabveil.privacy.noise import ExactNoise
    from tabveil.release.release import check_rows
    from tabveil.request import Request
    from tabveil.synthesis import run
    from tabveil.table.schema import load_schema
    from tabveil.table.write import format_of

    if cap_delta is not None and cap is None:
        raise TabveilError("--cap-delta goes with --cap. Give both.")
    check_rows(rows)
    format_of(output, rows)
    declared = load_schema(schema)
    check_outputs([output, save, card, ledger], [data, *declared.files])
    dialect = Dialect(encoding, separator, decimal, header_row, sheet, date_order, multiline)  # type: ignore[arg-type]
    limit = cap if cap is None or cap_delta is None else (cap, cap_delta)
    request = Request(
        epsilon, delta, declared, method, target, None, person, max_rows, rare, dialect,
        ledger, limit, seed, save=save, cluster=cluster,
    )  # fmt: skip
    terminal = Terminal(quiet)
    with terminal.working():
        release = run(data, request, ExactNoise(), terminal.progress)
        written = release.write(output, rows, seed=seed, progress=terminal.progress)
        if card:
            release.card(card)
    notes = {name: note for name, note in release.notes.items() if not note.endswith("as declared")}
    for name, note in notes.items():
        if quiet and note.startswith("left empty"):
            terminal.warn(f"{name}: {note}")
        terminal.say(f"  {name:<{min(28, max(map(len, notes)))}}  {note}")
    terminal.say(f"Wrote {written:,} rows to {output}: {release.guarantee}.")
    if ledger:
        account = read_account(ledger)
        terminal.say(
            "Runs in {}: {}, for epsilon {:.3g} and delta {:.3g} in all.".format(
                ledger, len(account.runs), *account.total()
            )
        )


@app.command()
def sample(
    saved: Annotated[Path, typer.Argument(metavar="R.tvl", help="A release from `synth --save`.")],
    output: flags.Output,
    rows: flags.Rows = None,
    given: Annotated[
        list[str] | None, _option("Only rows with this value. May be repeated.", "COLUMN=VALUE")
    ] = None,
    generator: Annotated[
        str | None, _option("Fit the measurements anew.", "|".join(GENERATORS))
    ] = None,
    seed: Annotated[int | None, _option("The same seed gives the same rows.", "S")] = None,
    quiet: flags.Quiet = False,
) -> None:
    """Draw rows from a saved release. It spends no budget."""
    from tabveil.cli.terminal import Terminal
    from tabveil.release.release import load
    from tabveil.table.write import format_of

    format_of(output, rows)
    check_outputs([output], [saved])
    release, terminal = load(saved), Terminal(quiet)
    conditions = _conditions(given or [], release.columns)
    with terminal.working():
        if generator:
            release = release.refit(generator, seed=seed, progress=terminal.progress)
        written = release.write(
            output, rows, given=conditions, seed=seed, progress=terminal.progress
        )
    terminal.say(f"Wrote {written:,} rows to {output}: {release.guarantee}. No budget was spent.")


def _conditions(given: list[str], columns: list[str]) -> dict[str, object]:
    """A name or a value may itself hold "=", as in income=<=50K."""
    conditions: dict[str, object] = {}
    for text in given:
        if "=" not in text:
            raise TabveilError(f"--given takes COLUMN=VALUE, not {text!r}.")
        name = max(
            (c for c in columns if text.startswith(f"{c}=")),
            key=len,
            default=text.partition("=")[0],
        )
        value = text[len(name) + 1 :]
        if conditions.setdefault(name, value) != value:
            raise TabveilError(
                f"The condition is impossible: {name!r} is given two values. Give one."
            )
    return conditions


@app.command()
def schema(
    data: flags.Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="S.toml", help="The draft.")],
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    header_row: flags.HeaderRow = None,
    sheet: flags.Sheet = None,
    date_order: flags.DateOrder = None,
    multiline: flags.Multiline = None,
) -> None:
    """Draft a schema to edit. It reads the data without noise, so review it before use."""
    from tabveil.cli.terminal import Terminal
    from tabveil.draft import draft_schema
    from tabveil.table.cells import told
    from tabveil.table.read import read_table

    check_outputs([output], [data])
    dialect = Dialect(encoding, separator, decimal, header_row, sheet, date_order, multiline)  # type: ignore[arg-type]
    table = read_table(data, dialect)
    text, warnings = draft_schema(table, date_order)
    with replacing(output) as file:
        file.write(text.encode())
    terminal = Terminal()
    for warning in (*told(table.remarks), *warnings):
        terminal.warn(warning)
    terminal.say(
        f"Wrote {output}. It is confidential until you have reviewed it: see its first lines."
    )


app.command()(hide.hide)
app.command()(hide.apply)
app.command()(hide.tradeoff)
app.command()(audit.split)
app.command()(audit.audit)


def main() -> None:
    # Leaving by an exception removes any half-written file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="tabveil")
    except TabveilError as error:
        from tabveil.cli.terminal import Terminal

        Terminal().error(str(error))
        sys.exit(2)


def program() -> None:
    """`main` as a whole process, where searching the libraries' objects for cycles is wasted."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    main()
