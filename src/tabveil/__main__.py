"""The `tabveil` program, and `python -m tabveil`."""

import atexit
import contextlib
import gc
import os
import signal
import sys


def program() -> None:
    # First, as the imports take a moment. Leaving by an exception removes any half-written file.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    gc.set_threshold(100_000)  # Searching the libraries' objects for cycles is wasted here.
    status: list[int] = []
    atexit.register(_leave, status)  # The first to be registered is the last to run.
    from tabveil.cli.main import main

    try:
        main()
        status.append(0)
    except SystemExit as leaving:
        status += [leaving.code] if isinstance(leaving.code, int) else []
        raise


def _leave(status: list[int]) -> None:
    """Without taking the libraries apart, which is a tenth of a small run. All files are closed."""
    with contextlib.suppress(OSError, ValueError, AttributeError):  # Python will say so itself.
        sys.stdout.flush()
        sys.stderr.flush()
        if status:
            os._exit(status[0])


if __name__ == "__main__":
    program()
