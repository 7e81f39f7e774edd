"""The keys of a database: what is declared of them, and how cells are read as one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from tabveil.io.read.cells import Cells, Table
from tabveil.io.read.numbers import NO_ID
from tabveil.runtime.errors import suggest

Key = tuple[str, ...]
"""The names of one column or several."""


class Link(NamedTuple):
    """A foreign key: `columns` hold the `key` of a row of `table`."""

    columns: Key
    table: str
    key: Key = ()
    required: bool = False
    """Whether it is declared never to be blank."""


@dataclass(frozen=True)
class Keys:
    """One table's keys and foreign keys."""

    primary: Key = ()
    link: Link | None = None
    """To the parent, which says whose the rows are."""
    lookups: tuple[Link, ...] = ()
    """Every other foreign key. To a database that declares them, all are such."""
    unique: tuple[Key, ...] = ()
    """Further keys."""

    @property
    def parent(self) -> str | None:
        return self.link.table or None if self.link else None

    @property
    def links(self) -> tuple[Link, ...]:
        return (self.link, *self.lookups) if self.link else self.lookups

    @property
    def candidates(self) -> tuple[Key, ...]:
        """All that name one row."""
        return (self.primary, *self.unique) if self.primary else self.unique

    @property
    def is_one_to_one(self) -> bool:
        """Whether a parent has one row at most."""
        return any(set(key) <= set(self.inherited) for key in self.candidates)

    @property
    def inherited(self) -> Key:
        """The columns that hold the parent's key."""
        return self.link.columns if self.link else ()

    @property
    def columns(self) -> list[str]:
        """All that have a part in any of these."""
        keys = (*self.candidates, *(x.columns for x in self.links))
        return list(dict.fromkeys(x for key in keys for x in key))

    def among(self, tables: Collection[str]) -> "Keys":
        """Without the links to other tables than these."""
        lookups = tuple(x for x in self.lookups if x.table in tables)
        return replace(self, link=self.link if self.parent in tables else None, lookups=lookups)

    def own(self, lookup: Link) -> Key:
        """The columns that a lookup alone decides: of (patient, visit_no), the second."""
        taken = self.inherited if lookup.required else (*self.inherited, *self.primary)
        return tuple(x for x in lookup.columns if x not in taken)


@dataclass(frozen=True)
class Catalogue:
    """What a database says of itself. No row has a say in it."""

    name: object
    tables: tuple[str, ...]
    keys: Mapping[str, Keys] = field(default_factory=dict)
    unread: Mapping[str, str] = field(default_factory=dict)
    """What is there by these names, and why it is no table."""
    excluded: tuple[str, ...] = ()
    """The tables that the steward did not choose. They count as dropped."""

    def keys_of(self, table: str) -> Keys:
        return self.keys.get(table, Keys())

    def hint(self, name: str) -> str:
        """What to do about a name that is none of the tables'."""
        if twin := next((x for x in self.tables if x.casefold() == name.casefold()), None):
            return f"Spell it {twin!r}, in that case."
        reasons = (why for x, why in self.unread.items() if x.casefold() == name.casefold())
        return next(reasons, None) or suggest(name, self.tables)


def as_keys(texts: pl.Series) -> pl.Series:
    """7.0 is 7, as a gap makes a column real."""
    return texts.str.strip_chars().str.replace(r"^(-?[0-9]+)\.0+$", "${1}")


def keys_of(cells: Cells) -> Cells:
    """Each row's key, which is empty if it has none."""
    texts = as_keys(cells.texts)
    keys = Cells.of(texts.set(texts.str.to_lowercase().is_in(NO_ID), ""))
    return Cells(keys.texts, keys.index[cells.index])


def keys_in(columns: Sequence[str], table: Table) -> Cells:
    """`keys_of` one column or several. As in SQL, a key with a blank part is no key."""
    first, *others = parts = [keys_of(table.cells[name]) for name in columns]
    if not others:
        return first
    # Each part has its length before it, so that (1, 23) is not (12, 3).
    marked = (x.texts.str.len_bytes().cast(pl.String) + ":" + x.texts for x in parts)
    texts = [y.set(x.texts == "", None).gather(x.index) for x, y in zip(parts, marked, strict=True)]
    return Cells.of(pl.select(pl.concat_str(texts)).to_series())
