"""What a run has spent and what it has kept, so that one that stops can say so."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tabveil.privacy.accountant import rounded_up
from tabveil.privacy.curator import Curator
from tabveil.privacy.linked import LinkedCurator
from tabveil.runtime.errors import TabveilError
from tabveil.runtime.files import PathLike


@dataclass(eq=False)
class Receipt:
    spent: bool = False
    tested: float | None = None
    """If the run ended with the test of its prior: the epsilon of that, which is all it spent."""
    kept: dict[str, PathLike] = field(default_factory=dict)
    """The files that were written, by what they hold."""
    failures: dict[str, TabveilError] = field(default_factory=dict)

    def keep(self, what: str, path: PathLike | None, write: Callable[[PathLike], object]) -> None:
        """A file that cannot be written must not cost the others, so its error waits."""
        if path is None:
            return
        try:
            write(path)
        except TabveilError as error:
            self.failures[what] = error
        else:
            self.kept[what] = path
            self.failures.pop(what, None)

    def rescue(self, save: Callable[[PathLike], object]) -> None:
        """If a file failed, what was paid for outlives the run. A release holds nothing private."""
        if not self.failures or "release" in self.kept:
            return
        handle, path = tempfile.mkstemp(".tvl", "tabveil-")
        os.close(handle)
        try:
            save(path)
            self.kept["release"] = path
        except TabveilError:
            Path(path).unlink()

    @contextlib.contextmanager
    def accounting(self, epsilon: float, ledger: PathLike | None) -> Iterator[None]:
        """Raise what failed in the block, with a note of what was spent and kept."""
        try:
            yield
            if self.failures:
                first, *others = self.failures.values()
                for other in others:
                    first.add_note(str(other))
                raise first
        except BaseException as error:
            if self.spent:
                vars(error)["receipt"] = self
                error.add_note(self._account(epsilon, ledger))
            raise

    def _account(self, epsilon: float, ledger: PathLike | None) -> str:
        text = f"The run stopped after epsilon {epsilon:g} was spent"
        if self.tested is not None:
            text = f"Only epsilon {rounded_up(self.tested)}, for the test of the prior, was spent"
        text += "." if ledger is None else f" and charged to {ledger}."
        if not self.kept:
            return f"{text} Nothing was kept."
        text += f" It kept {' and '.join(f'the {x} in {path}' for x, path in self.kept.items())}."
        if "release" in self.kept and "rows" not in self.kept:
            text += (
                f" To finish and spend nothing more: tabveil sample {self.kept['release']} -o OUT"
            )
        return text


def confidential(curator: Curator | LinkedCurator) -> list[str]:
    return [f"Confidential, not for publication: {x}" for x in curator.confidential_remarks()]
