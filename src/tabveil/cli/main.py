"""The commands. Each is a thin wrapper, and imports what it needs only when it runs."""

import signal
import sys
from typing import Any

import click

import tabveil
from tabveil.cli import app, audit, estimate, hide, ledger, plan, synth
from tabveil.cli.declaring import Command
from tabveil.cli.terminal import terminal
from tabveil.runtime.errors import TabveilError, without_passwords


class _Group(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, context: click.Context) -> Any:
        """Click's complaint about an argument quotes it."""
        try:
            return super().invoke(context)
        except click.ClickException as error:
            vars(error)["message"] = without_passwords(error.message)
            raise
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(tabveil.__version__, message="tabveil %(version)s", help="Show the version.")
def commands() -> None:
    """Share a table about people: make a private copy, hide a column, audit a release."""


for _function in (
    app.app,
    plan.plan,
    *(synth.synth, synth.sample, synth.schema),
    *(estimate.estimate, estimate.verify),
    ledger.ledger,
    *(hide.hide, hide.apply, hide.tradeoff),
    *(audit.split, audit.audit),
):
    commands.add_command(Command(_function))


def main() -> None:
    try:
        commands(prog_name="tabveil")
    except TabveilError as error:
        terminal.error(str(error))
        sys.exit(2)
