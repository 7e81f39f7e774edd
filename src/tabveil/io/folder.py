"""Files of a folder that appear together or not at all. Its other files stay as they are."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from tabveil.runtime.errors import OutputError, about_file
from tabveil.runtime.files import (
    PathLike,
    keep,
    nameless,
    path_of,
    staging,
    sync_folder,
    unwritable,
)


@about_file
def check(path: PathLike, names: Iterable[str], inputs: Iterable[object]) -> None:
    """`names` are those of its files."""
    goal = Path(os.path.realpath(path))
    try:
        for other in filter(None, map(path_of, inputs)):
            taken = Path(os.path.realpath(other))
            same = goal.exists() and taken.exists() and goal.samefile(taken)
            if same or goal.is_relative_to(taken) or taken.is_relative_to(goal):
                raise OutputError(
                    f"The folder {path} is, holds or lies inside {other}, which this run also "
                    "uses. Real rows and released rows must not be mixed: choose a folder of its "
                    "own."
                )
        if goal.exists() and not goal.is_dir():
            raise OutputError(f"{path} is a file, and not a folder. Choose another name.")
        with staging(goal if goal.exists() else goal.parent) as stage:
            (stage / goal.name).mkdir(exist_ok=True)
            for name in names:
                (stage / goal.name / name).touch()
    except OSError as error:
        raise unwritable(path, error) from None


@contextlib.contextmanager
def replacing_files(path: PathLike, names: Sequence[str]) -> Iterator[list[BinaryIO]]:
    """A draft for each name. They have no names themselves, so a killed run leaves no rows."""
    goal = Path(os.path.realpath(path))
    home = goal if goal.exists() else goal.parent
    try:
        with contextlib.ExitStack() as stack:
            drafts = [stack.enter_context(nameless(home)) for _ in names]
            yield drafts
            for draft in drafts:  # The slow part, while a kill would still leave nothing.
                draft.flush()
                os.fsync(draft.fileno())
            stage = stack.enter_context(staging(home))
            new, old = stage / "new", stage / "old"
            new.mkdir()
            for name, draft in zip(names, drafts, strict=True):
                with draft:
                    keep(draft, new / name, goal / name)
            if home == goal:
                old.mkdir()
                _exchange(goal, new, old, names)
            else:
                new.rename(goal)
        sync_folder(home)
    except OSError as error:
        raise unwritable(path, error) from None


def _exchange(goal: Path, new: Path, old: Path, names: Sequence[str]) -> None:
    """All older files go before a new one comes, so that no key meets the links of another run."""
    with contextlib.ExitStack() as undo:
        for name in (name for name in names if os.path.lexists(goal / name)):
            if (goal / name).is_dir():
                raise OutputError(f"{goal / name} is a folder. Move it, or choose another place.")
            (goal / name).rename(old / name)
            undo.callback((old / name).replace, goal / name)
        for name in names:
            (new / name).rename(goal / name)
            undo.callback((goal / name).unlink)
        undo.pop_all()
