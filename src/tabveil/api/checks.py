"""What can be known of a synthesis's files from their names alone. It is refused before reading."""

from pathlib import Path
from typing import Any

from tabveil.columns.tree import tree_of
from tabveil.io.database import check_database_output, kind_of
from tabveil.io.read.database import Database
from tabveil.io.write import format_of
from tabveil.runtime.errors import OutputError
from tabveil.runtime.files import PathLike, check_outputs, path_of
from tabveil.synth.request import Request


def check_files(data: Any, request: Request, card: PathLike | None) -> None:
    output, schema = request.output, request.schema
    others = [request.save, card, request.ledger]
    if not isinstance(data, Database):
        if output is not None:
            format_of(output, request.rows)
        check_outputs([output, *others], [path_of(data), *schema.files])
        return
    tree = tree_of(schema, data.catalogue, request.said)
    if output is not None:
        names, kind = [*tree.written, *tree.public], kind_of(output)
        check_database_output(output, names, [*data.inputs, *schema.files], data.suffixes)
        if kind != "sqlite" and tree.top in names:
            format_of(
                "top" + (data.suffixes[tree.top] if kind == "folder" else ".xlsx"), request.rows
            )
        if kind != "folder":
            others.append(output)
        elif Path(output).is_dir():
            others += [Path(output, name + data.suffixes[name]) for name in names]
        elif any(x is not None and Path(x).resolve() == Path(output).resolve() for x in others):
            raise OutputError(
                f"{output} is named for the new folder and for another output of this run. "
                "Choose another name.",
                "output",
            )
    check_outputs(others, [*map(path_of, data.data.values()), *schema.files])
