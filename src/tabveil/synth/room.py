"""Stop a run whose output's format cannot hold its tables. It comes before any spending."""

from collections.abc import Mapping, Sequence

from tabveil.columns.schema import Schema, label_of
from tabveil.columns.tree import Tree
from tabveil.io.database import Outline, check_contents
from tabveil.io.read.source import Source
from tabveil.io.write import rows_held
from tabveil.privacy.vetting import expected_rows
from tabveil.synth.request import Request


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
