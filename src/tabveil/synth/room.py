"""Stop a run whose outputs cannot be written or cannot hold its tables. Nothing is spent yet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tabveil.columns.schema import Schema, label_of
from tabveil.columns.tree import Tree
from tabveil.io.output import Outline, output_for
from tabveil.io.read.database import Database
from tabveil.io.write import rows_held
from tabveil.privacy.inspection import Inspector
from tabveil.runtime.files import check_outputs, path_of
from tabveil.synth.request import Request


def check_files(data: Any, tree: Tree, request: Request) -> None:
    """What the files' names alone show, before any is read."""
    several = isinstance(data, Database)
    read = [x for x in map(path_of, data.data.values() if several else [data]) if x is not None]
    written = [request.save, request.card, request.ledger]
    if request.output is not None:
        output, suffixes, top = output_for(request.output, several), {"": ""}, ""
        if several:
            suffixes, top = {x: data.suffixes[x] for x in (*tree.written, *tree.public)}, tree.top
        output.check_place(suffixes, [*(data.inputs if several else read), *request.schema.files])
        if top in suffixes:
            output.check_contents({top: Outline(suffix=suffixes[top], rows=request.rows or 0)})
        written += output.files(suffixes) if Path(request.output).is_dir() else [request.output]
    check_outputs(written, [*read, *request.schema.files])


def check_table(inspector: Inspector, table: str, request: Request) -> None:
    """A default number of rows is cut to what a sheet holds."""
    if (path := request.output) is None:
        return
    person = request.person if request.order is None else None
    names = [name for name in inspector.names(table) if name != person]

    def check(_: str, rows: int) -> None:
        outline = _outline(names, request.schema, "", request.rows or rows_held(path, rows))
        output_for(path, several=False).check_contents({"": outline})

    inspector.check_sizes(check, None, {})


def check_tree(
    tree: Tree,
    inspector: Inspector,
    public: Mapping[str, Outline],
    suffixes: Mapping[str, str],
    request: Request,
) -> None:
    if request.output is None:
        return
    output = output_for(request.output)
    output.check_contents(public)

    def check(name: str, rows: int) -> None:
        if name in tree.written:
            schema = tree.tables[name].schema
            output.check_contents(
                {name: _outline(inspector.names(name), schema, suffixes[name], rows)}
            )

    inspector.check_sizes(check, request.rows, {x: y.max_rows for x, y in tree.tables.items()})


def _outline(names: Sequence[str], schema: Schema, suffix: str, rows: int) -> Outline:
    specs = {name: x for name in names if (x := schema.spec(name)).type != "drop"}
    texts = {
        name: [*map(label_of, x.values or ()), *(x.missing or ()), x.other or ""]
        for name, x in specs.items()
    }
    return Outline(list(specs), suffix, rows, texts)
