"""The `tabveil` program, and `python -m tabveil`."""

import _thread
import atexit
import contextlib
import os
import signal
import sys
import threading


def program() -> None:
    # First, as the imports take a moment. Leaving by an exception removes any half-written file.
    stops = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        stops.append(signal.SIGHUP)
    for stop in stops:
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    sys.unraisablehook = _stop_again
    status: list[int] = []
    atexit.register(_leave, status)  # The first to be registered is the last to run.
    from tabveil.runtime.process import set_up_process

    # Before the options are parsed, as opening a saved release may start JAX.
    set_up_process(sys.argv[1:2] == ["synth"], not {"gpu", "--device=gpu"}.isdisjoint(sys.argv))
    from tabveil.cli.main import main

    try:
        main()
        status.append(0)
    except SystemExit as leaving:
        status += [leaving.code] if isinstance(leaving.code, int) else []
        raise


def _stop_again(ignored: "sys.UnraisableHookArgs") -> None:
    """Python ignores an exception in a finaliser, so a signal that landed in one is sent again."""
    if isinstance(stop := ignored.exc_value, SystemExit) and isinstance(stop.code, int):
        while True:  # On a busy machine it may come back while still in here, and be ignored too.
            with contextlib.suppress(SystemExit):
                threading.Timer(0.01, _thread.interrupt_main, [stop.code - 128]).start()
                return
    else:
        sys.__unraisablehook__(ignored)


def _leave(status: list[int]) -> None:
    """Without taking the libraries apart, which is a tenth of a small run. All files are closed."""
    with contextlib.suppress(OSError, ValueError, AttributeError):  # Python will say so itself.
        sys.stdout.flush()
        sys.stderr.flush()
        if status:
            os._exit(status[0])


if __name__ == "__main__":
    program()
