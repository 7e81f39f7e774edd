"""The columns of a large table that have so many distinct cells that they are learnt from a sample.

Each question about one would take a pass over the file. Which they are is private, so it is asked.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tabveil.privacy.curator import Curator
from tabveil.runtime.limits import MOST_ROOM
from tabveil.synth.budget import Most
from tabveil.synth.discover.asking import PrivateAsker

MOST_ROWS_TOGETHER = 300_000
"""Past it, each column is asked alone: a joint question has less noise, but takes a pass."""
_FULL, _NOISE = 0.8, 0.05
"""Of a column's room for distinct cells. One that overflows it is missed about once in 30,000."""


@dataclass(frozen=True)
class Crowding:
    names: frozenset[str] = frozenset()
    subsampling: int = 1

    @classmethod
    def of(cls, curator: Curator, names: Sequence[str], subsampling: int) -> "Crowding":
        enough = (MOST_ROOM * curator.sigma(1) / (_NOISE * curator.room)) ** 2
        rho = min(enough, Most.CROWDING * curator.accountant.budget.rho / len(names))
        if MOST_ROOM * curator.sigma(rho) > _FULL * curator.room / 4:  # It would be a guess.
            return cls()
        full = [x for x in names if curator.room_taken(x, rho) > _FULL * curator.room]
        return cls(frozenset(full), subsampling)

    def about(self, asker: PrivateAsker, *names: str) -> PrivateAsker:
        """For questions about these columns."""
        return (
            asker if self.names.isdisjoint(names) else replace(asker, subsampling=self.subsampling)
        )
