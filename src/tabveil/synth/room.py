"""Stop a run whose outputs cannot be written or cannot hold its tables. Nothing is spent yet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tabveil.columns.schema import Schema, label_of
from tabveil.columns.tree import Tree
from tabveil.io.database import Outline, check_contents, check_database_output, kind_of
from tabveil.io.read.database import Database
from tabveil.io.read.source import Source
from tabveil.io.write import format_of, rows_held
from tabveil.privacy.vetting import expected_rows
from tabveil.runtime.errors import OutputError
from tabveil.runtime.files import check_outputs, path_of
from tabveil.synth.request import Request


def check_files(data: Any, tree: Tree, request: Request) -> None:
    """What the files' names alone show, before any is read."""
    output, schema = request.output, request.schema
    others = [request.save, request.card, request.ledger]
    if not isinstance(data, Database):
        if output is not None:
            format_of(output, request.rows)
        check_outputs([output, *others], [path_of(data), *schema.files])
        return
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


def check_table(source: Source, request: Request) -> None:
    """A default number of rows is cut to what a sheet holds."""
    if request.output is not None:
        rows = request.rows or rows_held(request.output, expected_rows(source, source, None))
        person = request.person if request.order is None else None
        names = [name for name in source.layout.names if name != person]
        check_contents(request.output, _outline(names, request.schema, ".csv", rows))


def check_tree(
    tree: Tree,
    sources: Mapping[str, Source],
    public: Mapping[str, Outline],
    suffixes: Mapping[str, str],
    request: Request,
) -> None:
    if request.output is None:
        return
    tables, rows = dict(public), dict[str, int]()
    for name, spec in tree.tables.items():
        rows[name] = expected_rows(sources[name], sources[tree.top], request.rows)
        if spec.parent and spec.max_rows:
            rows[name] = min(rows[name], spec.max_rows * rows[spec.parent])
        if name in tree.written:
            names = sources[name].layout.names
            tables[name] = _outline(names, spec.schema, suffixes[name], rows[name])
    check_contents(request.output, tables)


def _outline(names: Sequence[str], schema: Schema, suffix: str, rows: int) -> Outline:
    specs = {name: x for name in names if (x := schema.spec(name)).type != "drop"}
    texts = {
        name: [*map(label_of, x.values or ()), *(x.missing or ()), x.other or ""]
        for name, x in specs.items()
    }
    return Outline(list(specs), suffix, rows, texts)
