"""A table as a sequence of parts, each of which fits in memory and can be read on its own."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from tabveil.io.read.cells import Keep, Layout, Table
from tabveil.runtime.errors import InputError, TabveilError


class Part(Protocol):
    """Some consecutive rows. It may be sent to another machine."""

    def read(self, names: Collection[str]) -> Table:
        """At least these columns. Reading again gives the same rows."""


class Sparing(ABC):
    """A part that can pass over rows and columns before it sorts out their cells, which is dear."""

    @abstractmethod
    def pick(self, names: Collection[str], keep: Keep | None, others: Collection[str]) -> Table:
        """See `picked`."""

    def read(self, names: Collection[str]) -> Table:
        return self.pick(names, None, ())


def picked(
    part: Part, names: Collection[str], keep: Keep | None = None, others: Collection[str] = ()
) -> Table:
    """Only the columns `names`, of the rows to `keep`. Damage in the `others` is refused too."""
    if isinstance(part, Sparing):
        return part.pick(names, keep, others).only(names)
    table = part.read([*names, *others]).only(names)
    return table.keep(keep(table.rows)) if keep else table


@dataclass(frozen=True)
class Held:
    """A part that is in memory already."""

    table: Table

    def read(self, names: Collection[str]) -> Table:
        return self.table


@dataclass(frozen=True)
class Stream:
    name: object
    layout: Layout
    parts: Callable[[], Iterable[Part]]
    """One or more, the same each time that it is called."""
    in_memory: bool = False
    is_local: bool = False
    """Whether only this process can read its parts."""
    cells: float = 0
    """A guess, which only saves trying to hold a table that is far too large."""

    @classmethod
    def of(cls, name: object, table: Table) -> "Stream":
        return cls(name, table.layout, lambda: [Held(table)], in_memory=True)

    def guarded(self, files: Sequence[Path]) -> "Stream":
        """Counts from two versions of a file would not be those of any one table."""

        def stamps() -> list[tuple[int, int] | None]:
            found = (file.stat() if os.path.isfile(file) else None for file in files)  # noqa: PTH113
            return [status and (status.st_size, status.st_mtime_ns) for status in found]

        first = stamps()

        def parts() -> Iterator[Part]:
            check()
            yield from self.parts()
            check()

        def check() -> None:
            if stamps() != first:
                raise changed(self.name)

        return replace(self, parts=parts)


def changed(name: object) -> TabveilError:
    return InputError(f"{name} changed while it was being read. Run again on a finished file.")
