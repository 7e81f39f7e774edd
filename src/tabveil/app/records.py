"""The JSON files of a project, which appear whole or not at all."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tabveil.runtime.errors import InputError
from tabveil.runtime.files import replacing, unreadable

T = TypeVar("T")
FORMAT = 1


def write(path: Path, record: Any) -> None:
    document = {"format": FORMAT, **msgspec.to_builtins(record)}
    with replacing(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n")


def read(path: Path, kind: type[T]) -> T:
    try:
        document = msgspec.json.decode(path.read_bytes(), type=dict)
        if document.get("format") != FORMAT:
            raise InputError(f"{path} was written by another version of tabveil. Upgrade tabveil.")
        return msgspec.convert(document, kind)
    except OSError as error:
        raise unreadable(path, error) from None
    except msgspec.MsgspecError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a backup.") from None
