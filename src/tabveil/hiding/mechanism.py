"""A fitted mechanism: what `tabveil.hide` returns."""

from typing import Any

from tabveil.hiding.applying import Releaser, WrittenRelease, check_output
from tabveil.hiding.findings import HideReport
from tabveil.hiding.settings import Names, names_of
from tabveil.hiding.stored import store
from tabveil.io.output import destination
from tabveil.io.read.database import chosen
from tabveil.io.read.dialect import Dialect
from tabveil.runtime.events import entry_point
from tabveil.runtime.files import PathLike, check_outputs
from tabveil.runtime.randomness import seeded


class Mechanism:
    """A random map from rows to rows that hide the sensitive columns.

    It was fitted without noise and lists the table's values, so it is as confidential as the table.
    `written` has the `path`, `rows` and `distortion` of the last release that it wrote.
    """

    def __init__(self, fitted: store.FittedMechanism, written: WrittenRelease | None = None):
        self._fitted, self.written = fitted, written

    @property
    def report(self) -> HideReport:
        """The distortion, and what fresh attackers learnt. Print it."""
        return self._fitted.report

    @entry_point
    def apply(
        self,
        data: Any,
        *,
        shuffle: bool = False,
        drop: Names = (),
        seed: int | None = None,
        table: str | None = None,
        query: str | None = None,
        dialect: Dialect | None = None,
    ) -> Any:
        """Every row, changed and without the sensitive columns, in the kind of table given.

        Each call draws anew, and two releases of the same rows leak more than one. Whoever knows
        `seed` can undo the draw, so leave it out or keep it secret.
        """
        data = chosen(data, table, query, several=False)
        releaser = Releaser(self._fitted, shuffle, seeded(seed))
        return releaser.frame(releaser.read(data, names_of(drop), dialect))

    @entry_point
    def write(
        self,
        data: Any,
        path: Any,
        *,
        replace: bool = False,
        shuffle: bool = False,
        drop: Names = (),
        seed: int | None = None,
        table: str | None = None,
        query: str | None = None,
        dialect: Dialect | None = None,
    ) -> float:
        """`apply`, into a file or a SQL database. It returns the distortion."""
        data, path = chosen(data, table, query, several=False), destination(path, replace)
        check_output(path, data, *self._fitted.inputs)
        releaser = Releaser(self._fitted, shuffle, seeded(seed))
        self.written = releaser.write(releaser.read(data, names_of(drop), dialect), path)
        return self.written.distortion

    def save(self, path: PathLike) -> None:
        """For `tabveil.load` and `tabveil apply`. Do not publish the file."""
        check_outputs([path], (file for file in self._fitted.inputs if file.suffix != ".tvl"))
        store.save(path, self._fitted)

    def __repr__(self) -> str:
        secrets = ", ".join(repr(f.name) for f in self._fitted.roles.secrets)
        return f"<Mechanism: {self.report.method}, hiding {secrets}; not differential privacy>"
