"""Long jobs on threads of their own, beside the caller's work and each other."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

from tabveil.runtime.events import Notice, Stage, report, watch
from tabveil.runtime.executor import cores

T = TypeVar("T")
_MOST_THREADS, _POLL = 4, 0.2  # Each job holds a copy of many rows; seconds between reports.


class Pool:
    """The jobs' mean progress is reported as `stage`, by the thread that waits for a result.

    Leaving the pool stops them at their next checkpoints. They may give no warning.
    """

    def __init__(self, stage: str) -> None:
        self._stage, self._shares, self._stop = stage, list[float](), threading.Event()
        self._threads = ThreadPoolExecutor(min(cores(), _MOST_THREADS))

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

        return self._threads.submit(run)

    def result(self, started: Future[T]) -> T:
        while True:
            is_done = wait([started], _POLL).done
            report(self._stage, sum(self._shares) / len(self._shares))
            if is_done:
                return started.result()
