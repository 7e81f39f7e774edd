"""Rows that must be brought together, such as a key's or a person's, in bounded memory.

They are dealt into piles, which wait on disk, and then each pile is worked on alone.
"""

from collections.abc import Iterable, Iterator

import polars as pl

from tabveil.runtime import limits
from tabveil.runtime.events import checkpoint
from tabveil.runtime.spill import Stored, store_for


class Piles:
    def __init__(self, frames: Iterable[pl.DataFrame], by: pl.Expr, count: int) -> None:
        """Of one frame or more. Rows that are equal in `by` share a pile, and keep their order.

        A whole number says which, modulo `count`. Rows where it is null are left out.
        """
        self._piles = [list[Stored[pl.DataFrame]]() for _ in range(count)]
        put = store_for(count).frame
        for frame in _joined(frames):
            self._empty, lots = frame.clear(), frame.select(by).to_series()
            if lots.has_nulls():
                frame, lots = frame.filter(lots.is_not_null()), lots.drop_nulls()
            if count == 1:
                self._piles[0].append(put(frame))
                continue
            dealt = frame.with_columns(
                pile=(lots if lots.dtype.is_integer() else lots.hash()) % count
            )
            for (at,), rows in dealt.partition_by("pile", include_key=False, as_dict=True).items():
                self._piles[at].append(put(rows))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for pile in self._piles:
            checkpoint()
            yield pl.concat([read() for read in pile] or [self._empty], rechunk=True)


def _joined(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """To about the size of a pile, as each is cut into a piece for every pile."""
    waiting: list[pl.DataFrame] = []
    for frame in frames:
        if sum(map(len, waiting)) + len(frame) > limits.part_rows(frame.width) and waiting:
            yield pl.concat(waiting)
            waiting = []
        waiting.append(frame)
    yield pl.concat(waiting)
