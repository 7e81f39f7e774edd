"""Files that appear whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeVar

from boltons.fileutils import atomic_save

from tabveil.runtime.errors import TabveilError

T = TypeVar("T")
PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on disk.

    It is drafted in a file with no name, so that a run which is killed leaves no rows behind.
    """
    goal = Path(os.path.realpath(path))
    part = _beside(goal)
    try:
        with tempfile.TemporaryFile(dir=goal.parent) as draft:
            yield draft
            draft.seek(0)
            with atomic_save(str(goal), part_file=part.name) as file:
                shutil.copyfileobj(draft, file)
        _sync_folder(goal.parent)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        with contextlib.suppress(OSError):  # A Ctrl-C during the rename leaves it.
            part.unlink()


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


def by_suffix(path: PathLike, formats: Mapping[str, T]) -> T:
    """What `formats` has for the file's extension."""
    if (suffix := Path(path).suffix.lower()) in formats:
        return formats[suffix]
    raise TabveilError(
        f"Cannot tell the format of {path}. End its name with one of {', '.join(formats)}."
    )


def path_of(data: object) -> PathLike | None:
    """None for a table in memory."""
    return data if isinstance(data, str | os.PathLike) else None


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


def fingerprint(path: Path) -> tuple[int, int]:
    """A file's size, and a checksum of its end."""
    with path.open("rb") as file:
        file.seek(max((size := path.stat().st_size) - 65_536, 0))
        return size, zlib.crc32(file.read())
