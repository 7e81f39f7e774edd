"""The settings that all Numba kernels share."""

import contextlib
import functools
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from threadpoolctl import ThreadpoolController

from tabveil.runtime.environment import check_process

_OPTIONS = {"fastmath": True, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
_IN_USE = threading.RLock()

Kernel = Callable[..., Any]


def kernel(function: Kernel) -> Kernel:
    return _compiled(function, parallel=False)


def parallel_kernel(function: Kernel) -> Kernel:
    """A kernel with `prange` loops. Call it inside `all_cores()`.

    Only those loops are made parallel: array expressions too would take far longer to compile.
    """
    passes = (
        "comprehension",
        "reduction",
        "inplace_binop",
        "setitem",
        "numpy",
        "stencil",
        "fusion",
    )
    only_prange = dict.fromkeys(passes, False) | {"prange": True}
    return _compiled(function, numba.core.cpu_options.ParallelOptions(only_prange))


def _compiled(function: Kernel, parallel: Any) -> Kernel:
    """Cached beside the package, or else in the user's cache folder, or else not at all."""
    compiled: Any = numba.njit(parallel=parallel, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's own imports the whole compiler and SciPy before it loads any machine code, which is a
    tenth of a small run. The code needs only the runtime, and compiling still imports the rest."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def is_cached(compiled: Any) -> bool:
    """Whether the cache has heard of a kernel, or there is no cache to put it in."""
    if (folder := compiled.stats.cache_path) is None:
        return True
    code, python = compiled.py_func.__code__, sys.version_info
    name = f"{code.co_name}-{code.co_firstlineno}.py{python.major}{python.minor}"
    return any(Path(folder).glob(f"*.{name}*.nbi"))


@contextlib.contextmanager
def compiling_beside(module: str) -> Iterator[None]:
    """Run a module that fills the cache, in another process, as compiling holds Python's lock.

    Nothing waits for it: a kernel that is not in the cache in time is compiled here as usual.
    """
    nothing = subprocess.DEVNULL
    command = [sys.executable, "-P", "-m", module]
    with subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing) as helper:
        try:
            yield
        finally:
            helper.terminate()


@functools.cache
def _pools() -> Any:
    return ThreadpoolController()


@contextlib.contextmanager
def all_cores() -> Iterator[int]:
    """Give the cores to the kernels, and say how many threads they have.

    BLAS is held to one thread, as its own would spin beside them. Callers take turns,
    as Numba's fallback thread pool aborts the process when two use it at once.
    """
    check_process()
    with _IN_USE, _pools().limit(limits=1, user_api="blas"):
        yield numba.get_num_threads()
