"""The public table itself. No function of this folder is ever handed the private table's rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from tabveil.io.read.source import Source
from tabveil.runtime.errors import SettingError
from tabveil.synth.release.model import TableModel


@dataclass(frozen=True, eq=False)
class Prior:
    """What the steward says is public already. It is read without noise, and is not protected."""

    name: str
    table: Source | TableModel
    """Rows, or one table of a saved release."""

    @property
    def names(self) -> list[str]:
        if isinstance(self.table, Source):
            return self.table.layout.names
        return [column.name for column in self.table.record.released]

    def matched(self, names: Sequence[str]) -> dict[str, str]:
        """For those of the private table's columns that it has, its own name, in whatever case."""
        own = self.names
        loose = {name.strip().casefold(): name for name in own if name not in names}
        found = {x: x if x in own else loose.pop(x.strip().casefold(), None) for x in names}
        return {name: own for name, own in found.items() if own is not None}

    def check(self, names: Sequence[str]) -> None:
        if not self.matched(names):
            raise SettingError(
                f"The prior {self.name} has none of the table's columns. Give its columns the "
                "same names, in any case, or leave out --prior.",
                "prior",
            )
