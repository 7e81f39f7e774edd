"""Files of a folder that appear together or not at all. Its other files stay as they are."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from tabveil.runtime.errors import TabveilError
from tabveil.runtime.files import PathLike, _sync_folder, _unwritable


def check(path: PathLike, inputs: Iterable[PathLike]) -> None:
    goal = Path(os.path.realpath(path))
    for other in inputs:
        taken = Path(os.path.realpath(other))
        same = goal.exists() and taken.exists() and goal.samefile(taken)
        if same or goal.is_relative_to(taken) or taken.is_relative_to(goal):
            raise TabveilError(
                f"The folder {path} is, holds or lies inside {other}, which this run also uses. "
                "Real rows and released rows must not be mixed: choose a folder of its own."
            )
    if goal.exists() and not goal.is_dir():
        raise TabveilError(f"{path} is a file, and not a folder. Choose another name.")
    try:
        tempfile.TemporaryFile(dir=goal if goal.exists() else goal.parent).close()
    except OSError as error:
        raise _unwritable(path, error) from None


@contextlib.contextmanager
def replacing_files(path: PathLike, names: Sequence[str]) -> Iterator[list[BinaryIO]]:
    """A draft for each name. They have no names themselves, so a killed run leaves no rows."""
    goal = Path(os.path.realpath(path))
    home = goal if goal.exists() else goal.parent
    try:
        with contextlib.ExitStack() as stack:
            drafts: list[BinaryIO] = [
                stack.enter_context(tempfile.TemporaryFile(dir=home)) for _ in names
            ]
            yield drafts
            stage = Path(stack.enter_context(tempfile.TemporaryDirectory(".part", ".", home)))
            new, old = stage / "new", stage / "old"
            new.mkdir()
            for name, draft in zip(names, drafts, strict=True):
                _store(draft, new / name)
            if home == goal:
                old.mkdir()
                _exchange(goal, new, old, names)
            else:
                new.rename(goal)
        _sync_folder(home)
    except OSError as error:
        raise _unwritable(path, error) from None


def _store(draft: BinaryIO, path: Path) -> None:
    draft.seek(0)
    with draft, path.open("xb") as file:
        shutil.copyfileobj(draft, file)
        file.flush()
        os.fsync(file.fileno())


def _exchange(goal: Path, new: Path, old: Path, names: Sequence[str]) -> None:
    """All older files go before a new one comes, so that no key meets the links of another run."""
    with contextlib.ExitStack() as undo:
        for name in (name for name in names if os.path.lexists(goal / name)):
            if (goal / name).is_dir():
                raise TabveilError(f"{goal / name} is a folder. Move it, or choose another place.")
            if (goal / name).exists():  # It may have been closed to other users.
                shutil.copymode(goal / name, new / name)
            (goal / name).rename(old / name)
            undo.callback((old / name).replace, goal / name)
        for name in names:
            (new / name).rename(goal / name)
            undo.callback((goal / name).unlink)
        undo.pop_all()
