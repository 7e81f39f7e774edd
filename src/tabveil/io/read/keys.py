"""The keys of a database: those that it declares, and how a cell is read as one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tabveil.io.read.cells import Cells
from tabveil.io.read.numbers import NO_ID
from tabveil.runtime.errors import suggest


class ForeignKey(NamedTuple):
    table: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]


@dataclass(frozen=True)
class Catalogue:
    """What a database says of itself. No row has a say in it."""

    name: object
    tables: tuple[str, ...]
    primary: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    foreign: tuple[ForeignKey, ...] = ()
    unread: Mapping[str, str] = field(default_factory=dict)
    """What is there by these names, and why it is no table."""

    def hint(self, name: str) -> str:
        """What to do about a name that is none of the tables'."""
        if twin := next((x for x in self.tables if x.casefold() == name.casefold()), None):
            return f"Spell it {twin!r}, in that case."
        reasons = (why for x, why in self.unread.items() if x.casefold() == name.casefold())
        return next(reasons, None) or suggest(name, self.tables)


def keys_of(cells: Cells) -> Cells:
    """Each row's key, which is empty if it has none. 7.0 is 7, as a gap makes a column real."""
    texts = cells.texts.str.strip_chars().str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
    keys = Cells.of(texts.set(texts.str.to_lowercase().is_in(NO_ID), ""))
    return Cells(keys.texts, keys.index[cells.index])
