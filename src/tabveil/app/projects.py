"""A project is a folder: its choices, its ledger, any copy of its data, and its runs."""

import contextlib
import re
import shutil
import tempfile
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from msgspec import Struct

from tabveil.api.outline import Outline
from tabveil.app import records
from tabveil.app.choices import Choices, Names, Source
from tabveil.app.runs import SAVED, Run
from tabveil.runtime.errors import SettingError, TabveilError
from tabveil.runtime.files import unwritable

LEDGER, _RECORD = "ledger.json", "project.json"
_RENAME = "Rename that folder, with only small letters a to z, digits and hyphens."
_STALE_SECONDS = 24 * 3600


class ProjectRecord(Struct):
    name: str
    created: float
    ledger_home: str
    """The project whose folder has the ledger: this one, or an earlier one on the same people."""
    marks: list[str]
    """Checksums of its data, by which a later project on the same data finds that ledger."""
    source: Source | None = None
    """None once the project is deleted. Its ledger outlives it."""
    outline: Outline = Outline({})
    choices: Choices | None = None
    is_example: bool = False


@dataclass
class Project:
    folder: Path
    record: ProjectRecord

    @property
    def url(self) -> str:
        return f"/projects/{self.folder.name}"

    @property
    def choices(self) -> Choices:
        assert self.record.choices is not None
        return self.record.choices

    @property
    def source(self) -> Source:
        assert self.record.source is not None
        return self.record.source

    @property
    def outline(self) -> Outline:
        return self.record.outline

    @property
    def ledger(self) -> Path:
        return self.folder.parent / self.record.ledger_home / LEDGER

    def place(self, source: Source) -> str:
        return source.place if source.is_server else str(self.folder / source.place)

    def names(self) -> Names:
        return {
            f"{table}.{column}" if table else column: (table, column)
            for table, columns in self.outline.columns.items()
            if self.choices.is_measured(table)
            for column in columns
            if column != self.choices.person and not self.choices.is_dropped(table, column)
        }

    def check(self) -> None:
        """Whatever a run would refuse that needs no row to see."""
        choices, names = self.choices, self.names()  # A column that is gone is asked of no audit.
        choices.target = choices.target if choices.target in names else None
        choices.sensitive = [x for x in choices.sensitive if x in names]
        given = {"schema": choices.declared(), "epsilon": choices.epsilon or 1.0}
        self.outline.check(choices.options() | given)

    def save(self) -> None:
        records.write(self.folder / _RECORD, self.record)

    def runs(self) -> list[Run]:
        """The latest first."""
        numbers = (int(x.name) for x in self.folder.glob("runs/*") if x.name.isdecimal())
        return [self.run(number) for number in sorted(numbers, reverse=True)]

    def run(self, number: int) -> Run:
        return Run(self.folder / "runs" / str(number))

    def delete(self, keep_ledger: bool) -> None:
        if any(run.is_active for run in self.runs()):
            raise SettingError("One of its runs is still going. Cancel that first.", "confirm")
        for path in self.folder.iterdir():
            if path.name not in (LEDGER, _RECORD):
                is_tree = path.is_dir() and not path.is_symlink()
                shutil.rmtree(path) if is_tree else path.unlink()
        old = self.record
        self.record = ProjectRecord(old.name, old.created, old.ledger_home, old.marks)
        self.save() if keep_ledger else shutil.rmtree(self.folder)


@dataclass
class Workspace:
    folder: Path
    uploads: Path
    """Files that have been sent, and belong to no project yet."""
    passwords: dict[str, str] = field(default_factory=dict)
    """By URL. They are never written down."""

    @classmethod
    @contextlib.contextmanager
    def opened(cls, folder: Path) -> Iterator["Workspace"]:
        folder = folder.expanduser().resolve()
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            uploads = tempfile.TemporaryDirectory(prefix=".uploads-", dir=folder)
        except OSError as error:
            raise unwritable(folder, error) from None
        for left in folder.glob(".uploads-*"):  # By an app that was killed.
            if left.stat().st_mtime < time.time() - _STALE_SECONDS:
                shutil.rmtree(left, ignore_errors=True)
        with uploads as path:
            yield cls(folder, Path(path))

    def project(self, name: str) -> Project | None:
        if (record := self._record(name)) is None:
            return None
        if record.ledger_home != name and (self.folder / name / LEDGER).exists():
            # A folder that was renamed has taken its ledger along. A copy uses the original's.
            first = self._record(record.ledger_home)
            if first is None or first.created != record.created:
                record.ledger_home = name
        return Project(self.folder / name, record)

    def _record(self, name: str) -> ProjectRecord | None:
        path = self.folder / name / _RECORD
        is_there = re.fullmatch("[a-z0-9-]{1,60}", name) and path.is_file()
        return records.read(path, ProjectRecord) if is_there else None

    def projects(self) -> tuple[list[Project], list[str]]:
        """The latest first, deleted ones too; and why any other cannot be opened."""
        found, problems = list[Project](), []
        for path in self.folder.glob(f"*/{_RECORD}"):
            try:
                if project := self.project(path.parent.name):
                    found.append(project)
                else:
                    problems.append(f"{path.parent} cannot be opened. {_RENAME}")
            except TabveilError as error:
                problems.append(str(error))
        return sorted(found, key=lambda x: -x.record.created), problems

    def sharing(self, marks: list[str]) -> list[ProjectRecord]:
        """The projects, deleted ones too, whose data has one of these marks."""
        return [x.record for x in self.projects()[0] if {*marks} & {*x.record.marks}]

    def releases(self) -> dict[str, str]:
        """The name of each saved release, by its file."""
        return {
            str(run.folder / SAVED): f"{project.record.name}, run {run.number}"
            for project in self.projects()[0]
            for run in project.runs()
            if run.has_done("synth") and not (run.is_active or run.leaks)
        }

    def prior_name(self, project: Project) -> str | None:
        if (prior := project.choices.prior) is None:
            return None
        place = Path(project.place(prior)).resolve()
        return self.releases().get(str(place), place.name)

    def new_folder(self, name: str) -> Path:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        stem = "-".join(re.findall("[a-z0-9]+", plain))[:40].strip("-") or "project"
        homes = {x.record.ledger_home for x in self.projects()[0]}  # Some may have been moved.
        for number in count(1):
            folder = self.folder / (stem if number == 1 else f"{stem}-{number}")
            with contextlib.suppress(FileExistsError):
                if folder.name not in homes:
                    folder.mkdir(0o700)
                    break
        return folder
