"""What does not fit in memory waits in a temporary file that has no name.

The system frees that file when the process ends, however it ends.
"""

import contextlib
import io
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import LimitError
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


def store_for(pieces: int) -> Spill | _Memory:
    """For something that is cut into so many pieces. If only one, it stays in memory."""
    return Spill() if pieces > 1 else _Memory()


@contextlib.contextmanager
def _room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LimitError(
            f"Cannot hold the rows in {tempfile.gettempdir()}: {error.strerror}. Free some space "
            "there, or set TMPDIR to another folder."
        ) from None
