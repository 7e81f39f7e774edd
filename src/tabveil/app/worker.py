"""The process of one run. It starts in the run's folder, and gets passwords on standard input."""

import _thread
import contextlib
import json
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from pathlib import Path

from tabveil.app import records
from tabveil.app.runs import Run
from tabveil.runtime.errors import TabveilError
from tabveil.runtime.events import Cancelled, Notice, Stage, watch
from tabveil.runtime.process import set_up_process

_BEAT_SECONDS, _INTERRUPT_SECONDS, _KILL_SECONDS = 0.25, 2, 10


class Worker:
    def __init__(self, run: Run) -> None:
        self._run, self._status = run, run.stored_status()
        self._cancel, self._ended = threading.Event(), threading.Event()
        self._changing = threading.Lock()

    def work(self, passwords: Mapping[str, str]) -> None:
        status = self._status
        if not status.may_start:  # It is too late, or another process has done it.
            return
        status.state = "running"
        self._store()
        beating = threading.Thread(target=self._beat, daemon=True)
        beating.start()
        try:
            with watch(self._hear, self._cancel):
                self._make_calls(passwords)
            status.state = "done"
        except (Cancelled, KeyboardInterrupt):
            status.state = "cancelled"
        except TabveilError as error:
            status.state, status.error, status.setting = "failed", str(error), error.setting
        except Exception as error:
            traceback.print_exc()
            status.state = "failed"
            status.error = (
                f"tabveil met a fault of its own ({type(error).__name__}). The details are in "
                f"{self._run.folder / 'log.txt'}, which may quote real rows."
            )
        self._ended.set()
        self._store()

    def _make_calls(self, passwords: Mapping[str, str]) -> None:
        from tabveil.app.commands import made

        for call in self._run.job.calls[self._status.done :]:
            if (shown := made(call, passwords)) is not None:
                records.write(Path(f"{call.command}.json"), shown)
            with self._changing:
                self._status.done, self._status.stages = self._status.done + 1, {}
            self._store()

    def _hear(self, event: Stage | Notice) -> None:
        with self._changing:
            if isinstance(event, Stage):
                self._status.stages.pop(event.name, None)
                self._status.stages[event.name] = float(event.share)
            elif (notice := (event.message, event.confidential)) not in self._status.notices:
                self._status.notices.append(notice)

    def _store(self) -> None:
        with self._changing:
            self._status.seconds = time.time() - self._status.started
            self._run.store(self._status)

    def _beat(self) -> None:
        """A cancelled run stops at a checkpoint, or else as by Ctrl-C, or by force."""
        while not (Path("cancel").exists() or self._ended.wait(_BEAT_SECONDS)):
            with contextlib.suppress(TabveilError):  # The next beat may find room on the disk.
                self._store()
        self._cancel.set()
        if not self._ended.wait(_INTERRUPT_SECONDS):
            _thread.interrupt_main()
        if not self._ended.wait(_KILL_SECONDS):
            os._exit(1)


def main() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    run = Run(Path.cwd())
    set_up_process(synthesizes=run.job.kind == "release", uses_gpu=False)
    with run.lock:
        Worker(run).work(json.load(sys.stdin))


if __name__ == "__main__":
    main()
