"""Rows that must be brought together, such as a key's or a person's, in bounded memory.

They are dealt into piles, and then each pile is worked on alone. What follows from a table in parts
waits in a temporary file that has no name. The system frees that however the process ends.
"""

import contextlib
import io
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tabveil.runtime import limits
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import LimitError
from tabveil.runtime.events import checkpoint
from tabveil.runtime.executor import T

Stored = Callable[[], T]
"""It reads something back."""


class Spill:
    """One such file. It lasts as long as anything is `Stored` in it."""

    def __init__(self) -> None:
        with _room():
            self._file, self._lock = tempfile.TemporaryFile(buffering=0), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def array(self, values: Array) -> Stored[Array]:
        rest = np.ascontiguousarray(values).view(np.uint8)
        with self._lock, _room():
            start = self._file.seek(0, io.SEEK_END)
            while rest.size:
                rest = rest[self._file.write(rest.data) :]
        return partial(self._read, start, values.dtype, values.size)

    def frame(self, frame: pl.DataFrame) -> Stored[pl.DataFrame]:
        read = self.array(np.frombuffer(frame.write_ipc_stream(None).getbuffer(), np.uint8))
        return lambda: pl.read_ipc_stream(read().tobytes())

    def _read(self, start: int, dtype: np.dtype[Any], size: int) -> Array:
        with self._lock:
            self._file.seek(start)
            return np.fromfile(self._file, dtype, size)


class _Memory:
    def array(self, values: T) -> Stored[T]:
        return lambda: values

    frame = array


def store_for(piles: int) -> Spill | _Memory:
    """One pile stays in memory."""
    return Spill() if piles > 1 else _Memory()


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


@contextlib.contextmanager
def _room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LimitError(
            f"Cannot hold the rows in {tempfile.gettempdir()}: {error.strerror}. Free some space "
            "there, or set TMPDIR to another folder."
        ) from None
