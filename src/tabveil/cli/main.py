"""The commands. Each is a thin wrapper, and imports what it needs only when it runs."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import tabveil
from tabveil.cli import audit, estimate, hide, ledger, plan, synth
from tabveil.cli.app import app as open_app
from tabveil.cli.terminal import terminal
from tabveil.runtime.errors import TabveilError, without_passwords


class _PlainHelp:
    def get_help_option(self, context: Any) -> Any:
        """Typer would show that it takes a <bool>."""
        option = super().get_help_option(context)  # type: ignore[misc]
        option.metavar = ""
        return option


class _Command(_PlainHelp, TyperCommand):
    def invoke(self, context: Any) -> Any:
        with terminal.working(context.params.get("quiet", False)):
            return super().invoke(context)


class _Group(_PlainHelp, TyperGroup):
    def invoke(self, context: Any) -> Any:
        """Typer's complaint about an argument quotes it."""
        try:
            return super().invoke(context)
        except Exception as error:
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = without_passwords(message)
            raise


app = typer.Typer(
    cls=_Group,
    help="Share a table about people: make a private copy, hide a column, audit a release.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # A rich traceback could show private cells.
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tabveil {tabveil.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, help="Show the version.", metavar=""),
    ] = False,
) -> None:
    pass


for _command in (
    open_app,
    plan.plan,
    *(synth.synth, synth.sample, synth.schema),
    *(estimate.estimate, estimate.verify),
    ledger.ledger,
    *(hide.hide, hide.apply, hide.tradeoff),
    *(audit.split, audit.audit),
):
    app.command(cls=_Command)(_command)


def main() -> None:
    try:
        app(prog_name="tabveil")
    except TabveilError as error:
        terminal.error(str(error))
        sys.exit(2)
