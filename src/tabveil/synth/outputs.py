"""Stop a run whose outputs cannot be written or cannot hold its tables. Nothing is spent yet."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabveil.columns.schema import Schema, label_of
from tabveil.columns.tree import Tree
from tabveil.io.output import Outline, outlines_of, output_for
from tabveil.io.read.database import Database, places_of
from tabveil.privacy.inspection import Inspector
from tabveil.runtime.files import check_outputs
from tabveil.synth.request import Request


def check_files(data: Any, prior: Any, tree: Tree, request: Request) -> None:
    """What the files' names alone show, before any is read."""
    several = isinstance(data, Database)
    each = [y for x in (data, prior) for y in (x.data.values() if isinstance(x, Database) else [x])]
    read = places_of(*each, *request.schema.files)
    written = [request.save, request.card, request.ledger]
    if request.output is not None:
        output = output_for(request.output, several)
        tables = outlines_of(data, [*tree.written, *tree.public])
        output.check_place(tables, places_of(data, prior, *request.schema.files))
        if (top := tree.top if several else "") in tables:
            output.check_contents({top: tables[top]._replace(rows=request.rows or 0)})
        files = output.files(tables)
        # Of a folder that is still to be made, the folder stands for them.
        written += files if all(x.parent.is_dir() for x in files) else [request.output]
    check_outputs(written, read)


def check_table(inspector: Inspector, table: str, request: Request) -> None:
    """A default number of rows is cut to what a sheet holds."""
    if request.output is None:
        return
    output = output_for(request.output, several=False)
    person = request.person if request.order is None else None
    names = [name for name in inspector.names(table) if name != person]

    def check(_: str, rows: int) -> None:
        outline = _outline(names, request.schema, "", request.rows or output.rows_held(rows))
        output.check_contents({"": outline})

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
