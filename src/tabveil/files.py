"""Files that appear whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from tabveil.errors import TabveilError

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on disk.

    Where the system allows, it has no name until then, so that not even a kill leaves it behind.
    """
    goal = Path(os.path.realpath(path))
    draft = _beside(goal)
    try:
        nameless = _nameless(goal.parent)
        with nameless or draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:
                _name(file, draft)
        if goal.exists():
            draft.chmod(goal.stat().st_mode)
        draft.replace(goal)
        _sync_folder(goal.parent)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse now what `replacing` would fail on later, and any output that is also an input."""
    taken = [Path(os.path.realpath(path)) for path in inputs if path is not None]
    for output in (path for path in outputs if path is not None):
        goal = Path(os.path.realpath(output))
        try:
            if any(_overlaps(goal, other) for other in taken):
                raise TabveilError(
                    f"Writing {output} would overwrite an input or another output of this run. "
                    "Choose another name."
                )
            if goal.exists() and not goal.is_file():
                raise TabveilError(f"{output} is not an ordinary file. Give the name of a file.")
            if goal.exists() and not os.access(goal, os.W_OK):
                raise PermissionError(0, "the file is read-only")
            probe = _beside(goal)
            probe.touch(exist_ok=False)
            probe.unlink()
        except OSError as error:
            raise _unwritable(output, error) from None
        taken.append(goal)


def unreadable(path: PathLike, error: OSError) -> TabveilError:
    if isinstance(error, FileNotFoundError):
        return TabveilError(f"{path} does not exist. Check the path.")
    return TabveilError(
        f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
    )


def _overlaps(goal: Path, other: Path) -> bool:
    return goal.is_relative_to(other) or (goal.exists() and other.exists() and goal.samefile(other))


def _beside(goal: Path) -> Path:
    return goal.parent / f".{goal.name[:50]}.{secrets.token_hex(4)}.part"


def _nameless(folder: Path) -> BinaryIO | None:
    """Linux has such files, on most kinds of disk."""
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    except (AttributeError, OSError):
        return None


def _name(file: BinaryIO, path: Path) -> None:
    try:
        # Python follows the link only when it is given a folder's handle, which is then unused.
        os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno())
    except OSError:
        file.seek(0)
        with path.open("xb") as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            os.fsync(copy.fileno())


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Windows and some network disks cannot."""
    with contextlib.suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _unwritable(path: PathLike, error: OSError) -> TabveilError:
    if isinstance(error, FileNotFoundError):
        return TabveilError(f"Cannot write {path}: its folder does not exist. Create it first.")
    remedy = "Free some space, or choose" if error.errno == errno.ENOSPC else "Choose"
    return TabveilError(f"Cannot write {path}: {error.strerror or error}. {remedy} another place.")
