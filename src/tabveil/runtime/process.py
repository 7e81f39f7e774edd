"""Settings for a process that is all ours: the program's, or that of one of the app's runs."""

import ctypes
import gc
import os
import sys

from tabveil.runtime.device import choose_platform


def set_up_process(synthesizes: bool, uses_gpu: bool) -> None:
    """Call it before NumPy or JAX is imported."""
    # Searching the libraries' objects for cycles is wasted. A synthesis imports fewer than that.
    gc.set_threshold(500_000 if synthesizes else 100_000)
    if synthesizes:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Small matrices; idle threads spin.
    _set_up_malloc()
    choose_platform(uses_gpu)


def _set_up_malloc() -> None:
    """Left alone, glibc comes to keep arrays of up to 32 MB in each thread's heap, and what one
    step has freed then adds to the peak of the next."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(-3, 8 << 20)  # M_MMAP_THRESHOLD
        mallopt(-8, ((os.cpu_count() or 1) + 1) // 2)  # M_ARENA_MAX
        mallopt(-1, 32 << 20)  # M_TRIM_THRESHOLD
