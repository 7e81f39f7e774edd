"""Progress and messages, on standard error. Users' text is never read as markup."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeElapsedColumn
from rich.text import Text

from tabveil.runtime.errors import without_passwords
from tabveil.runtime.events import Notice, Stage, watch

if TYPE_CHECKING:
    from tabveil.privacy.ledger import Total

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Terminal:
    def __init__(self) -> None:
        self._open(quiet=False)

    def _open(self, quiet: bool) -> None:
        self._console = Console(stderr=True, soft_wrap=True)
        self._quiet = quiet
        self._tasks: dict[str, TaskID] = {}
        columns = ("{task.description:<21}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        self._bars = Progress(*columns, console=self._console, disable=quiet, refresh_per_second=5)

    def say(self, text: str) -> None:
        if not self._quiet:
            self._print("", "", text)

    def show(self, lines: Iterable[str]) -> None:
        """A command's result, on standard output."""
        encoding = sys.stdout.encoding or "utf-8"
        for line in lines:
            self._end_bars()
            print(_CONTROL.sub(" ", line).encode(encoding, "replace").decode(encoding), flush=True)

    def say_total(self, total: "Total | None", ledger: object) -> None:
        if total:
            from tabveil.privacy.accountant import rounded_up as up

            spent = f"for epsilon {up(total.epsilon)} and delta {up(total.delta)} in all"
            self.say(f"Runs in {ledger or 'its ledger'}: {total.runs}, {spent}.")

    def warn(self, text: str) -> None:
        self._print("Warning: ", "bold yellow", text)

    def error(self, text: str) -> None:
        self._print("Error: ", "bold red", text)

    def _print(self, label: str, style: str, text: str, running: bool = False) -> None:
        if not running:
            self._end_bars()
        self._console.print(
            Text.assemble((label, style), _CONTROL.sub(" ", without_passwords(text)))
        )

    def _hear(self, event: Stage | Notice) -> None:
        if isinstance(event, Notice):
            self._print("Warning: ", "bold yellow", event.message, running=True)
            return
        if event.name not in self._tasks:
            self._tasks[event.name] = self._bars.add_task(event.name, total=1)
        self._bars.update(self._tasks[event.name], completed=event.share)
        # Starting late keeps an early error from trailing an empty bar.
        if event.share:
            self._bars.start()

    @contextlib.contextmanager
    def working(self, quiet: bool) -> Iterator[None]:
        """Show a run's events as they come, and no warning of another library."""
        self._open(quiet)
        with warnings.catch_warnings(action="ignore"), watch(self._hear):
            try:
                yield
            except BaseException as error:
                for note in getattr(error, "__notes__", ()):
                    self.warn(note)
                raise
            finally:
                self._end_bars()

    def _end_bars(self) -> None:
        if self._bars.live.is_started:
            self._bars.stop()


terminal = Terminal()
"""Every command runs inside its `working`."""
