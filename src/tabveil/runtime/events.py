"""What a front end hears of a run, and how it stops one.

Who listens is held in a context variable, so runs on different threads do not mix.
"""

import contextlib
import functools
import inspect
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, cast

from tabveil.runtime.errors import F, InputError, TabveilError

Progress = Callable[[str, float], None]
"""Called with the name of a stage and the share of it that is done."""
NoticeCode = Literal["data", "leak", "setting", "release"]
_FILE_KEYWORDS = (
    "data", "real", "releases", "holdout", "release", "prior", "schema", "limits", "ledger",
    "save", "output", "card", "json", "path",
)  # fmt: skip


@dataclass(frozen=True)
class Stage:
    name: str
    share: float
    """How much of it is done, from 0 to 1."""


@dataclass(frozen=True)
class Notice:
    """The run goes on, but the user should know this before publishing."""

    code: NoticeCode
    message: str

    @property
    def confidential(self) -> bool:
        """Whether it may tell of the real rows, with no noise."""
        return self.code not in ("setting", "release")


class TabveilWarning(UserWarning):
    """A `Notice` that has no listener."""


class Cancelled(BaseException):
    """The run was asked to stop. Like KeyboardInterrupt, it passes every `except Exception`."""

    receipt: Any = None
    """If budget was spent: what the run kept."""


def quiet(stage: str, done: float) -> None:
    """The progress report that shows nothing."""


@dataclass(frozen=True)
class _Watch:
    listener: Callable[[Stage | Notice], None] | None = None
    cancel: threading.Event | None = None
    progress: Progress = quiet
    notes: list[Notice] | None = None
    """While set, notices are held back in it."""
    call: contextlib.ExitStack | None = None
    """While a user's call runs: what is closed when it returns."""


_WATCH = ContextVar[_Watch | None]("watch", default=None)


def _current() -> _Watch:
    return _WATCH.get() or _Watch()


@contextlib.contextmanager
def _changed(**fields: Any) -> Iterator[None]:
    token = _WATCH.set(replace(_current(), **fields))
    try:
        yield
    finally:
        _WATCH.reset(token)


def watch(
    listener: Callable[[Stage | Notice], None] | None = None, cancel: threading.Event | None = None
) -> contextlib.AbstractContextManager[None]:
    """Follow the calls that this thread makes in a `with` block.

    Args:
        listener: Gets each `Stage`, and each `Notice` in place of a `TabveilWarning`.
        cancel: Once any thread sets it, the call raises `Cancelled`.
    """
    progress = (lambda stage, done: listener(Stage(stage, done))) if listener else quiet
    return _changed(listener=listener, cancel=cancel, progress=progress)


def checkpoint() -> None:
    """A place where a run can stop."""
    if (cancel := _current().cancel) and cancel.is_set():
        raise Cancelled("The run was cancelled.")


def report(stage: str, done: float) -> None:
    _current().progress(stage, float(done))
    checkpoint()


def retold(
    change: Callable[[Stage], Stage | None],
) -> contextlib.AbstractContextManager[None]:
    """Each stage that the block reports is passed on as `change` puts it, or not at all."""
    outer = _current().progress

    def progress(stage: str, done: float) -> None:
        if told := change(Stage(stage, done)):
            outer(told.name, told.share)

    return _changed(progress=progress)


def as_part(first: float, last: float) -> contextlib.AbstractContextManager[None]:
    """The block's stages take the whole from the share `first` to the share `last`."""
    return retold(lambda x: Stage(x.name, first + (last - first) * x.share))


def muted(stage: str) -> contextlib.AbstractContextManager[None]:
    return retold(lambda x: None if x.name == stage else x)


def unheard() -> contextlib.AbstractContextManager[None]:
    """The block's stages and notices reach nobody. It can still be cancelled."""
    return _changed(progress=quiet, notes=[])


def of_table(name: str) -> contextlib.AbstractContextManager[None]:
    """With the table's name before each of the block's stages."""
    return retold(lambda x: Stage(f"{name}: {x.name[:1].lower()}{x.name[1:]}", x.share))


def warn(message: str, code: NoticeCode = "data") -> None:
    """A notice is confidential unless its code says otherwise."""
    current = _current()
    if current.notes is not None:
        current.notes.append(Notice(code, message))
    elif current.listener:
        current.listener(Notice(code, message))
    else:  # At the line of the user's program that called into the package.
        frame, level, own = sys._getframe(), 1, ("tabveil.", "contextlib")
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(own):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, TabveilWarning, stacklevel=level)


@contextlib.contextmanager
def noting() -> Iterator[list[str]]:
    """When the block ends, each of its notices is given once, and its message put in the list."""
    messages, notes = list[str](), list[Notice]()
    with _changed(notes=notes):
        yield messages
    for note in dict.fromkeys(notes):
        messages.append(note.message)
        warn(note.message, note.code)


def entry_point(function: F) -> F:
    """For a function that users call: `progress` sends events, and errors name its keywords."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if _current().call:
            return function(*arguments, **keywords)
        callbacks = keywords.get("progress") or quiet, _current().progress
        try:
            checkpoint()
            progress = functools.partial(_report_to, callbacks)
            with contextlib.ExitStack() as call, _changed(call=call, progress=progress):
                return function(*arguments, **keywords)
        except TabveilError as error:
            given = signature.bind(*arguments, **keywords).arguments
            error.setting = error.setting or _keyword_of(error, given)
            raise

    return cast(F, wrapper)


def when_done(close: Callable[[], object]) -> None:
    """Call this when the user's call returns or fails."""
    if call := _current().call:
        call.callback(close)


def _report_to(callbacks: tuple[Progress, ...], stage: str, done: float) -> None:
    for callback in callbacks:
        callback(stage, done)


def _keyword_of(error: TabveilError, given: Mapping[str, Any]) -> str | None:
    """The keyword whose value is the error's file or, failing that, the folder that it is in."""
    if error.file is None:
        return "data" if isinstance(error, InputError) and "data" in given else None
    files = [error.file]
    files += [Path(error.file).parent] if isinstance(error.file, str | os.PathLike) else []
    # An output that names an input's file is the one at fault, so outputs come first.
    names = [name for name in reversed(_FILE_KEYWORDS) if name in given]
    return next((name for file in files for name in names if _holds(given[name], file)), None)


def _holds(value: Any, file: object) -> bool:
    if isinstance(value, str | os.PathLike) and isinstance(file, str | os.PathLike):
        return Path(value) == Path(file)
    items = value.values() if isinstance(value, Mapping) else value if type(value) is tuple else ()
    return value is file or any(_holds(item, file) for item in items)
