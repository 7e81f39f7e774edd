"""The measures of an audit, side by side. Each has its own random stream, so no figure varies."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import Any, TypeVar

from tabveil.runtime.compiled import all_cores
from tabveil.runtime.events import checkpoint, report, watch
from tabveil.runtime.executor import cores

T = TypeVar("T")

_MOST_THREADS = 2  # Each holds a measure's working arrays, and memory is bounded.
_LOOK = 0.1  # Seconds between looks at whether the run is to stop.


class Jobs:
    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool, self.stop, self.started = pool, threading.Event(), list[Future[Any]]()

    def start(self, job: Callable[..., T], *arguments: Any) -> Future[T]:
        """Start the longest first. A job must not wait for another, nor call `all_cores`."""
        with watch(cancel=self.stop):
            self.started.append(self._pool.submit(copy_context().run, job, *arguments))
        return self.started[-1]


@contextlib.contextmanager
def side_by_side(stage: str) -> Iterator[Jobs]:
    """Its end waits for the jobs, and reports the share of them that is done, on this thread."""
    report(stage, 0)
    with all_cores(), ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
        jobs = Jobs(pool)
        try:
            yield jobs
            pending = set(jobs.started)
            while pending:
                for future in wait(pending, _LOOK, FIRST_COMPLETED).done:
                    future.result()
                    pending.remove(future)
                    report(stage, 1 - len(pending) / len(jobs.started))
                checkpoint()
        finally:
            jobs.stop.set()
            pool.shutdown(cancel_futures=True)
