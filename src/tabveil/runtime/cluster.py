"""A Dask cluster as the executor. Its workers see private rows, and return exact counts."""

import contextlib
import functools
import importlib.metadata
import ipaddress
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tabveil.runtime.errors import SettingError, SetupError, about
from tabveil.runtime.events import checkpoint
from tabveil.runtime.executor import A, Executor, T, Threads, in_order
from tabveil.runtime.files import fingerprint

CONNECT_SECONDS, WORKER_SECONDS = 5, 60
_SHARED_PACKAGES = ("tabveil", "polars")
"""A worker with another version of one might read a row differently."""


@contextlib.contextmanager
def executor_for(cluster: Any) -> Iterator[Executor]:
    """From None, a scheduler's address, or a Dask client, which is left open."""
    if cluster is None:
        yield Threads()
        return
    try:
        import distributed
    except ImportError:
        raise SetupError(
            'A cluster needs Dask. Install it: pip install ".[dask]"', "cluster"
        ) from None
    if isinstance(cluster, distributed.Client):
        yield Workers(cluster)
        return
    if not isinstance(cluster, str) or not cluster.strip():
        raise SettingError(
            f"The cluster must be a scheduler's address or a Dask client, not {cluster!r}.",
            "cluster",
        )
    _check_guarded(cluster)
    with _unlogged(), _connected(cluster) as client:
        yield Workers(client)


@about("cluster")
def _check_guarded(address: str) -> None:
    """Rows may cross no network in the clear. No name is looked up, so only localhost is local."""
    scheme, _, place = address.strip().rpartition("://")
    host = re.sub(r":[0-9]*/?$", "", place).strip("[]").lower()
    with contextlib.suppress(ValueError):
        host = "localhost" if ipaddress.ip_address(host).is_loopback else host
    if scheme not in ("tls", "wss", "inproc") and host != "localhost":
        raise SettingError(
            f"The cluster uses {address}, which is neither on loopback nor under TLS, so others on "
            "the network could read the rows. Run the scheduler and every worker with tls://, or "
            "bind them to 127.0.0.1."
        )


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """Our own client's faults become one message. Dask would log their tracebacks too."""
    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError):
        raise SetupError(
            f"No Dask scheduler answers at {address}. Check that it is running, that the address "
            "has the form tcp://HOST:PORT or tls://HOST:PORT, and any TLS settings.",
            "cluster",
        ) from None
    try:
        yield client
    finally:
        with contextlib.suppress(OSError):
            client.close(timeout=CONNECT_SECONDS)


class Workers:
    """If a worker dies, the scheduler gives its parts to another."""

    def __init__(self, client: Any) -> None:
        self._client = client
        with _explained():
            if client.scheduler is not None:  # A closed client fails just below.
                _check_guarded(client.scheduler.address)
                _check_guarded(client.scheduler_info()["address"])
            self._threads()
            for name in _SHARED_PACKAGES:
                own = importlib.metadata.version(name)
                found = client.run(importlib.metadata.version, name, on_error="return")
                if any(version != own for version in found.values()):
                    raise SetupError(
                        f"Not every worker has {name} {own}, as is used here. Install it there."
                    )
            try:
                client.run_on_scheduler(importlib.metadata.version, "tabveil")
            except importlib.metadata.PackageNotFoundError:
                raise SetupError(
                    "The scheduler lacks tabveil, and could not unpack the jobs. Install it there."
                ) from None

    def map(self, job: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
        def submit(item: A) -> Any:
            return self._client.submit(functools.partial(_run, job, item), pure=False)

        with _explained():
            yield from in_order(submit, self._result, items, 2 * self._threads() + 1)

    def all_have(self, path: Path) -> bool:
        with _explained():
            found = self._client.run(fingerprint, path, on_error="return")
        own = fingerprint(path)
        return all(theirs == own for theirs in found.values())

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:
                self._threads()

    def _threads(self) -> int:
        """Of all the workers, once there is one."""
        deadline = time.monotonic() + WORKER_SECONDS
        checkpoint()
        while not (threads := self._client.nthreads()):
            checkpoint()
            if time.monotonic() > deadline:
                raise SetupError(
                    f"The cluster has had no worker for {WORKER_SECONDS} seconds. Start some."
                )
            time.sleep(0.2)
        for address in threads:
            _check_guarded(address)
        return sum(threads.values())


def _run(job: Callable[[A], T], item: A) -> T:
    """Dask names a task after its function, and logs the name. This one's shows no cell."""
    return job(item)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker
    from distributed.client import ClosedClientError

    try:
        yield
    except KilledWorker:
        raise SetupError(
            "Several workers died on the same part of the table. Give them more memory."
        ) from None
    except (CancelledError, ClosedClientError, OSError):
        raise SetupError(
            "The connection to the Dask scheduler was lost. Check the cluster, and run again."
        ) from None
