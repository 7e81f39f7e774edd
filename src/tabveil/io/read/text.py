"""The one place where a file's bytes become lines of text. Nothing is copied to disk."""

import codecs
import contextlib
import gzip
import io
import re
import threading
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tabveil.io.read.cells import Remarks
from tabveil.io.read.dialect import Dialect
from tabveil.runtime import limits
from tabveil.runtime.errors import InputError
from tabveil.runtime.files import unreadable

Opener = Callable[[], io.BufferedReader]

GZIP = b"\x1f\x8b"
_MIXED = "utf-8 or cp1252"
_MARKS = {rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32", rb"\xff\xfe|\xfe\xff": "utf-16"}
_MARKS |= {rb"([^\0]\0){2}": "utf-16-le", rb"(\0[^\0]){2}": "utf-16-be"}
_JOINTS = re.compile("(?<![^\r\n])[\ufeff\x1a]{1,4}|(?<!\0)\0{1,999}+(?=[,;\t|\r\n])")
"""Files that were joined keep their marks of a start and of an end, and some pad cells with NUL."""


class _Strays(threading.local):
    count = 0


_strays = _Strays()


def _mend(codec: str, error: UnicodeError) -> tuple[str, int]:
    """A stray byte is read where it stands, so that one person's accent changes no other row."""
    assert isinstance(error, UnicodeDecodeError)
    _strays.count += error.end - error.start
    return error.object[error.start : error.end].decode(codec, "replace"), error.end


codecs.register_error("tabveil-cp1252", partial(_mend, "cp1252"))
codecs.register_error("tabveil-replace", partial(_mend, "ascii"))


@dataclass
class Text:
    path: Path
    raw: io.BufferedReader
    file: io.TextIOWrapper
    encoding: str
    end: str
    remarks: Remarks
    _taken: int = 0

    def take(self, size: int = 0) -> str:
        """Whole lines of more than `size` characters, or all that are left."""
        _strays.count = 0
        text = self.file.read(size) + self.file.readline(limits.LINE_CHARACTERS + 3)
        self._taken += len(text)
        limits.check_expansion(self.path, self._taken, self.raw.tell())
        if _strays.count:
            fate = "UTF-8 and were read as cp1252" if self.encoding == _MIXED else self.encoding
            advice = "If letters look wrong, give the file's --encoding, such as cp1250."
            self.remarks["", f" bytes were not {fate}. {advice}"] += _strays.count
        if "\ufeff" in text or "\x1a" in text or "\0" in text:
            text = _JOINTS.sub("", text)
        return text + self.end if text and not text.endswith(self.end) else text

    def appended_at(self) -> int:
        """The line from which all lines end in LF where all before end in CRLF, or else 0.

        Breaks inside a record are followed by its CRLF, so these come from joining two files.
        """
        whole = bare = 0
        while text := self.take(limits.BLOCK_CHARACTERS):
            pairs = text.count("\r\n")
            if pairs and (bare or text.count("\n", 0, text.rfind("\r\n")) >= pairs):
                return 0
            whole, bare = whole + pairs, bare + text.count("\n") - pairs
        return whole + 1 if bare > 1 else 0

    def lines(self) -> Iterator[str]:
        """One at a time, without their ends."""
        return (line.removesuffix(self.end) for line in iter(self.take, ""))


@contextlib.contextmanager
def opened(path: Path, opener: Opener, dialect: Dialect, end: str) -> Iterator[Text]:
    """Plain or gzipped. Only `end` ends a line, unless the dialect says that any break does."""
    try:
        with opener() as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == GZIP else raw
            marked = (name for mark, name in _MARKS.items() if re.match(mark, file.peek(4)))
            encoding = dialect.encoding or next(marked, None)
            if dialect.header_row == 0 and encoding != dialect.encoding:
                raise InputError(
                    f"With no header, the first person in {path} must not set its encoding. "
                    f"Give --encoding {encoding}.",
                    "dialect",
                )
            errors = "tabveil-replace" if encoding else "tabveil-cp1252"
            newline = None if dialect.line_end == "any" else end
            with io.TextIOWrapper(file, encoding or "utf-8", errors, newline) as text:
                yield Text(path, raw, text, encoding or _MIXED, end, Remarks())
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is a damaged or truncated gzip file. Copy it again.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not in that encoding. Give another --encoding.", "dialect"
        ) from None
    except OSError as error:
        raise unreadable(path, error) from None
