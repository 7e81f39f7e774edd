"""`draft_schema`: all that its command does."""

from typing import Any

from tabveil.io.read.cells import remark_lines
from tabveil.io.read.dialect import Dialect
from tabveil.io.sample import read_table
from tabveil.profile.draft import drafted
from tabveil.runtime.errors import warn
from tabveil.runtime.files import PathLike, check_outputs, path_of, replacing


def draft_schema(
    data: Any, output: PathLike | None = None, *, dialect: Dialect | None = None
) -> str:
    """A schema to edit, as TOML. It is read off the data without noise, so review it before use.

    Args:
        data: A path, or a pandas, Polars or Arrow table.
        output: A file to write it to.
        dialect: How to read a file, where that cannot be worked out.
    """
    check_outputs([output], [path_of(data)])
    table = read_table(data, dialect)
    text, doubts = drafted(table, dialect.date_order if dialect else None)
    if output is not None:
        with replacing(output) as file:
            file.write(text.encode())
    for message in (*remark_lines(table.remarks), *doubts):
        warn(message)
    return text
