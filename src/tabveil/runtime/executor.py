"""Where the parts of a table are read and counted: in this process, or on a cluster."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import Any, Protocol, TypeVar

from tabveil.runtime.events import checkpoint

A = TypeVar("A")
T = TypeVar("T")

_MOST_THREADS = 16
"""Each holds a part in memory."""
_LEAST_SLICE = 1500  # Rows. A judgement.


class Executor(Protocol):
    def map(self, job: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        """One result for each item, in order. Only a few items are taken up at a time."""

    def all_have(self, path: Path) -> bool:
        """Whether every job can open this file at this path."""


class Threads:
    """All the cores of this machine. Polars, NumPy and the kernels release Python's lock."""

    def __init__(self, most: int = _MOST_THREADS) -> None:
        self._most = most

    def map(self, job: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        if isinstance(items, list) and len(items) == 1:
            yield job(items[0])
            return
        threads = min(cores(), self._most)
        with ThreadPoolExecutor(threads) as pool:
            submit = functools.partial(_submit, pool, job)
            yield from in_order(submit, Future.result, items, threads + 1)

    def all_have(self, path: Path) -> bool:
        return True


def _submit(pool: ThreadPoolExecutor, job: Callable[..., T], *arguments: Any) -> Future[T]:
    """In the caller's context, so that the job's notices reach whoever watches the run."""
    return pool.submit(copy_context().run, job, *arguments)


def each_on_a_thread(job: Callable[..., T], count: int, *arguments: Any) -> list[T]:
    """`job(i, *arguments)` for each i below `count`. The threads are kept, so it starts quickly."""
    others = [_kept_threads().submit(job, i, *arguments) for i in range(1, count)]
    return [job(0, *arguments), *(future.result() for future in others)]


def in_slices(job: Callable[[slice], None], rows: int) -> None:
    """Share the rows among the cores, if they are enough to pay for that."""
    if rows < 2 * _LEAST_SLICE:
        job(slice(0, rows))
        return
    count = min(cores(), _MOST_THREADS, rows // _LEAST_SLICE)
    each_on_a_thread(lambda i: job(slice(rows * i // count, rows * (i + 1) // count)), count)


@functools.cache
def _kept_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS)


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order(
    submit: Callable[[A], Any], result: Callable[[Any], T], items: Iterable[A], window: int
) -> Iterator[T]:
    """Each item's future is asked for its result once, so nothing is counted twice."""
    pending: deque[Any] = deque()
    try:
        for item in items:
            checkpoint()
            pending.append(submit(item))
            if len(pending) >= window:
                yield result(pending.popleft())
        while pending:
            yield result(pending.popleft())
    finally:
        for future in pending:
            future.cancel()
