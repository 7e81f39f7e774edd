"""Long jobs on threads of their own, beside the caller's work and each other."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

from tabveil.runtime.compiled import all_cores
from tabveil.runtime.events import Notice, Stage, checkpoint, report, watch
from tabveil.runtime.executor import cores

T = TypeVar("T")
_MOST_THREADS, _POLL = 4, 0.2  # Each job holds a copy of many rows; seconds between reports.
_AUDIT_THREADS = 2  # An audit's memory is bounded, and each job holds its working arrays.


class Pool:
    """The jobs' mean progress is reported as `stage`, by the thread that waits for a result.

    Leaving the pool stops them at their next checkpoints. They may give no warning.
    """

    def __init__(self, stage: str, most_threads: int = _MOST_THREADS) -> None:
        self._stage, self._shares, self._stop = stage, list[float](), threading.Event()
        self._threads = ThreadPoolExecutor(min(cores(), most_threads))
        self.started: list[Future[Any]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._threads.shutdown(cancel_futures=True)

    def start(self, job: Callable[..., T], *arguments: Any, **options: Any) -> Future[T]:
        place = len(self._shares)
        self._shares.append(0.0)

        def hear(event: Stage | Notice) -> None:
            assert isinstance(event, Stage)
            self._shares[place] = event.share

        def run() -> T:
            with watch(hear, self._stop):
                result = job(*arguments, **options)
            self._shares[place] = 1.0
            return result

        self.started.append(self._threads.submit(run))
        return self.started[-1]

    def result(self, started: Future[T]) -> T:
        while True:
            is_done = wait([started], _POLL).done
            report(self._stage, sum(self._shares) / len(self._shares))
            if is_done:
                return started.result()


@contextlib.contextmanager
def side_by_side(stage: str) -> Iterator[Pool]:
    """Its end waits for the jobs, so start the longest first. None may call `all_cores`."""
    report(stage, 0)
    with all_cores(), Pool(stage, _AUDIT_THREADS) as pool:
        yield pool
        pending = set(pool.started)
        while pending:
            for future in wait(pending, _POLL, FIRST_COMPLETED).done:
                future.result()
                pending.remove(future)
                report(stage, 1 - len(pending) / len(pool.started))
            checkpoint()
