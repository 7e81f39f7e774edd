"""A run: some calls of the product, made by a process of its own, in a folder of its own."""

import contextlib
import hashlib
import os
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import filelock
import msgspec
from msgspec import Struct

from tabveil.app import records
from tabveil.app.choices import Names
from tabveil.runtime.files import staging

PUBLIC, CONFIDENTIAL, HIDDEN = "publish", "confidential", "changed-rows"
"""A run's folders. What `hide` writes is real rows, and so is neither of the first two."""
SCHEMA, SAVED, CARD = "schema.toml", f"{PUBLIC}/release.tvl", f"{PUBLIC}/card.html"
_FLAGS = {"analyses": "analysis"}
_START_SECONDS = 120


class Call(Struct):
    """A command, and the function of the same job."""

    command: str
    arguments: list[str]
    options: dict[str, Any]
    """Keywords. Those that are None or empty are left out."""

    def __post_init__(self) -> None:
        self.options = {key: x for key, x in self.options.items() if x not in (None, [], {})}

    @property
    def epsilon(self) -> float:
        """What it spends."""
        return self.options["epsilon"] if self.command in ("synth", "verify") else 0.0

    def typed(self) -> str:
        """As one would type it in a shell."""
        flags = (f"  {shlex.join(x)}" for x in _flags(self.options))
        return " \\\n".join([shlex.join(["tabveil", self.command, *self.arguments]), *flags])


def _flags(options: Mapping[str, Any]) -> Iterator[list[str]]:
    for key, value in options.items():
        name = _FLAGS.get(key, key).replace("_", "-")
        if key == "dialect":
            yield from _flags(value)
        elif isinstance(value, bool):
            yield [f"--{name}" if value else f"--no-{name}"]
        elif isinstance(value, dict):
            yield from ([f"--{name}", f"{x}={y}" if x else str(y)] for x, y in value.items())
        else:
            yield from ([f"--{name}", str(x)] for x in (value if type(value) is list else [value]))


class Job(Struct):
    """What a run is to do. It never changes."""

    kind: str
    calls: list[Call]
    schema: str = ""
    """As TOML."""
    release: int | None = None
    """The run whose release it uses."""
    names: Names = {}
    """Of a release's columns. The project's may change afterwards."""

    @property
    def epsilon(self) -> float:
        return sum(call.epsilon for call in self.calls)

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()

    def script(self) -> str:
        return "\n\n".join(
            [f"mkdir -p {PUBLIC} {CONFIDENTIAL} {HIDDEN}", *(x.typed() for x in self.calls)]
        )


class Status(Struct):
    state: Literal["starting", "running", "done", "failed", "cancelled", "stopped"] = "starting"
    started: float = msgspec.field(default_factory=time.time)
    seconds: float = 0.0
    done: int = 0
    """How many of the calls."""
    stages: dict[str, float] = {}
    """Of the present call, each with the share of it that is done. The latest is last."""
    notices: list[tuple[str, bool]] = []
    """Each with whether it is confidential."""
    error: str = ""
    setting: str | None = None
    """The keyword that the error is about."""

    @property
    def may_start(self) -> bool:
        """After this time its page says that it stopped, so a late process must do nothing."""
        return self.state == "starting" and time.time() < self.started + _START_SECONDS


@dataclass
class Run:
    folder: Path

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @property
    def url(self) -> str:
        return f"/projects/{self.folder.parents[1].name}/runs/{self.number}"

    @property
    def lock(self) -> filelock.BaseFileLock:
        """Held by its process, and so let go however that ends."""
        return filelock.FileLock(self.folder / "lock")

    @cached_property
    def job(self) -> Job:
        return records.read(self.folder / "job.json", Job)

    @cached_property
    def status(self) -> Status:
        status = self.stored_status()
        if status.state == "starting" and not status.may_start:
            status.state = "stopped"
        if status.state == "running":
            with contextlib.suppress(filelock.Timeout), self.lock.acquire(blocking=False):
                if (status := self.stored_status()).state == "running":
                    status.state = "stopped"
        if status.state == "stopped" and (self.folder / "cancel").exists():
            status.state = "cancelled"
        return status

    def stored_status(self) -> Status:
        return records.read(self.folder / "status.json", Status)

    def store(self, status: Status) -> None:
        records.write(self.folder / "status.json", status)

    @property
    def is_active(self) -> bool:
        return self.status.state in ("starting", "running")

    @property
    def is_measured(self) -> bool:
        return (self.folder / SAVED).is_file()

    @cached_property
    def leaks(self) -> bool:
        """Whether the audit found a leak in its release, or in the one that it uses."""
        if self.job.release is not None:
            return Run(self.folder.with_name(str(self.job.release))).leaks
        audit = self.result("audit")
        return bool(audit) and audit["verdict"]["risk"] == "leak"

    def has_done(self, command: str) -> bool:
        return any(x.command == command for x in self.job.calls[: self.status.done])

    def result(self, command: str) -> Any:
        """What the pages show of a call that is done."""
        path = self.folder / f"{command}.json"
        return records.read(path, dict) if self.has_done(command) and path.is_file() else None

    def create(self, job: Job) -> bool:
        """False if the run is there already: of any number of tries, one makes its folder."""
        self.folder.parent.mkdir(exist_ok=True)
        with staging(self.folder.parent) as draft:
            for name in (PUBLIC, CONFIDENTIAL, HIDDEN):
                (draft / name).mkdir()
            if job.schema:
                (draft / SCHEMA).write_text(job.schema, encoding="utf-8")
            records.write(draft / "job.json", job)
            Run(draft).store(Status())
            try:
                draft.rename(self.folder)
            except OSError:
                if self.folder.exists():
                    return False
                raise
        return True

    def launch(self, passwords: Mapping[str, str]) -> None:
        """In a session of its own, so that it outlives the app."""
        with (self.folder / "log.txt").open("ab") as log:
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "tabveil.app.worker"],
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=os.name != "nt",
            )

        def attend() -> None:
            worker.communicate(msgspec.json.encode(passwords))
            if worker.returncode and (status := self.stored_status()).state == "starting":
                status.state = "stopped"
                self.store(status)

        threading.Thread(target=attend, daemon=True).start()

    def resume(self, passwords: Mapping[str, str]) -> None:
        """From the call that was not done."""
        (self.folder / "cancel").unlink(missing_ok=True)
        self.store(Status(done=self.status.done, notices=self.status.notices))
        self.launch(passwords)

    def cancel(self) -> None:
        (self.folder / "cancel").touch()
