"""The errors that users meet. Each raise names its class, and the class gives the code."""

import contextlib
import difflib
import functools
import numbers
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Self, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class TabveilError(ValueError):
    """Something that the user must fix. The message names the cause and the remedy."""

    code: ClassVar[str] = "internal"
    setting: str | None = None
    """The keyword of the user's call that it is about, if it is about one."""
    file: object = None
    """The file or the frame that it is about. `events.entry_point` looks up its keyword."""
    receipt: Any = None
    """If budget was spent: what the run kept."""

    def __init__(self, message: str, setting: str | None = None) -> None:
        super().__init__(without_passwords(message))
        self.setting = setting or self.setting

    def within(self, place: str) -> Self:
        """The same error, with `place` before its message."""
        self.args = (f"{without_passwords(place)}: {self}",)
        return self

    def of(self, file: object) -> Self:
        self.file = file if self.file is None else self.file
        return self


class SettingError(TabveilError):
    code = "setting"


class SchemaError(TabveilError):
    code, setting = "schema", "schema"


class InputError(TabveilError):
    code = "input"


class OutputError(TabveilError):
    code = "output"


class BudgetError(TabveilError):
    code, setting = "budget", "ledger"


class LimitError(TabveilError):
    code = "limit"


class SetupError(TabveilError):
    code = "setup"


class ModelTooLarge(LimitError):
    """A generator's refusal. Another can still fit the same measurements."""


@contextlib.contextmanager
def about(setting: str) -> Iterator[None]:
    """For a block or a function that deals with one setting: its errors are about that."""
    try:
        yield
    except TabveilError as error:
        error.setting = setting
        raise


def about_file(function: F) -> F:
    """For a function that opens or checks its first argument: its errors are about that."""

    @functools.wraps(function)
    def wrapper(file: object, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(file, *arguments, **keywords)
        except TabveilError as error:
            error.of(file)
            raise

    return cast(F, wrapper)


def without_passwords(text: str) -> str:
    """A database's URL may be given where a file is wanted, and then be quoted as a path is."""
    start = r"(\b[A-Za-z][\w+]{2,}:[/\\]+"
    text = re.sub(start + r"[^\s:/\\]*):\S*@", r"\1:***@", text)
    text = re.sub(start + r"[^\s:/\\@]*):(?!\d+\b|\*\*\*@).*?@", r"\1:***@", text)  # With spaces.
    return re.sub(r"(?i)([?&; ]\w*(?:password|passwd|pwd|odbc_connect)=)\S*", r"\1***", text)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped `name` to the right one."""
    choices = list(known)
    if close := difflib.get_close_matches(name, choices, n=1):
        return f"Did you mean {close[0]!r}?"
    shown = ", ".join(map(repr, choices[:12]))
    return f"Choose from {shown}{', ...' if len(choices) > 12 else '.'}"


def is_count(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0
