"""Files that appear whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeVar

from tabveil.runtime.errors import InputError, OutputError, TabveilError, about_file

T = TypeVar("T")
PathLike = str | os.PathLike[str]
_MOVES_OPEN_FILES = os.name != "nt"


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on disk.

    It is drafted in a file with no name, so that a run which is killed leaves no rows behind.
    """
    goal = Path(os.path.realpath(path))
    part = _beside(goal)
    try:
        with nameless(goal.parent) as draft:
            yield draft
            keep(draft, part, goal)
            part.replace(goal)
        sync_folder(goal.parent)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        with contextlib.suppress(OSError):  # A Ctrl-C during the rename leaves it.
            part.unlink()


def nameless(folder: Path) -> BinaryIO:
    """A draft for `keep`. One from `tempfile` can only be copied, and Linux's own can be named."""
    if hasattr(os, "O_TMPFILE"):
        with contextlib.suppress(OSError):  # Not every disk has them.
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    return tempfile.TemporaryFile(dir=folder)


def keep(draft: BinaryIO, path: Path, older: Path) -> None:
    """Put a draft on disk as `path`. The `older` file may have been closed to other users."""
    mode = stat.S_IMODE(older.stat().st_mode) if older.is_file() else None
    draft.flush()
    os.fsync(handle := draft.fileno())
    with contextlib.suppress(OSError, NotImplementedError):
        own = Path(f"/proc/self/fd/{handle}")
        if mode is not None:
            own.chmod(mode)
        os.link(own, path, src_dir_fd=handle)  # Without a handle, Python would not follow `own`.
        return
    with path.open("xb") as file:
        if mode is not None:
            path.chmod(mode)
        draft.seek(0)
        shutil.copyfileobj(draft, file)
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def staging(home: Path) -> Iterator[Path]:
    """A hidden folder. On Windows, what is moved out of one from `tempfile` stays its owner's."""
    (stage := _beside(home / "draft")).mkdir()
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[object]) -> None:
    """Refuse now what `replacing` would fail on later, and any output that is also an input."""
    taken = [Path(os.path.realpath(path)) for path in map(path_of, inputs) if path is not None]
    for output in (path for path in outputs if path is not None):
        taken.append(_check_output(output, taken))


@about_file
def _check_output(output: PathLike, taken: list[Path]) -> Path:
    goal = Path(os.path.realpath(output))
    try:
        if any(_overlaps(goal, other) for other in taken):
            raise OutputError(
                f"Writing {output} would overwrite an input or another output of this run. "
                "Choose another name."
            )
        if goal.exists():
            _check_replaceable(output, goal)
        with staging(goal.parent) as stage:  # Only the disk knows which names it can hold.
            (stage / goal.name).touch()
    except OSError as error:
        raise unwritable(output, error) from None
    return goal


def _check_replaceable(output: PathLike, goal: Path) -> None:
    if not goal.is_file():
        raise OutputError(f"{output} is not an ordinary file. Give the name of a file.")
    if not os.access(goal, os.W_OK):
        raise PermissionError(0, "the file is read-only")
    folder = goal.parent.stat()
    if folder.st_mode & stat.S_ISVTX and os.geteuid() not in (0, folder.st_uid, goal.stat().st_uid):
        raise PermissionError(0, "in this folder only its owner may replace it")
    if not _MOVES_OPEN_FILES:
        try:
            goal.replace(goal)  # Windows moves no file that is open, as in Excel.
        except PermissionError:
            raise OutputError(
                f"{output} is open in another program. Close it, or choose another name."
            ) from None


@about_file
def by_suffix(path: PathLike, formats: Mapping[str, T]) -> T:
    """What `formats` has for the file's extension."""
    if (suffix := Path(path).suffix.lower()) in formats:
        return formats[suffix]
    raise OutputError(
        f"Cannot tell the format of {path}. End its name with one of {', '.join(formats)}."
    )


def path_of(data: object) -> PathLike | None:
    """None for a table in memory."""
    return data if isinstance(data, str | os.PathLike) else None


def unreadable(path: PathLike, error: OSError) -> TabveilError:
    message = f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
    if isinstance(error, FileNotFoundError):
        message = f"{path} does not exist. Check the path."
    return InputError(message).of(path)


def _overlaps(goal: Path, other: Path) -> bool:
    return goal.is_relative_to(other) or (goal.exists() and other.exists() and goal.samefile(other))


def _beside(goal: Path) -> Path:
    return goal.parent / f".{goal.name[:50]}.{secrets.token_hex(4)}.part"


def sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Windows and some network disks cannot."""
    with contextlib.suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def unwritable(path: PathLike, error: OSError) -> TabveilError:
    cause: dict[int | None, str] = {
        errno.ENOENT: "its folder does not exist. Create it first.",
        errno.ENAMETOOLONG: "the name is too long. Choose a shorter one.",
        errno.ENOSPC: f"{error.strerror}. Free some space, or choose another place.",
    }
    other = f"{error.strerror or error}. Choose another place."
    return OutputError(f"Cannot write {path}: {cause.get(error.errno, other)}").of(path)


def fingerprint(path: Path) -> tuple[int, int]:
    """A file's size, and a checksum of its end."""
    with path.open("rb") as file:
        file.seek(max((size := path.stat().st_size) - 65_536, 0))
        return size, zlib.crc32(file.read())
