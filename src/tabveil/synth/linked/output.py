"""Drawn people as the pages of each table, with new keys: 1, 2, 3 and so on."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from tabveil.columns import render
from tabveil.columns.decode import DecodedRows
from tabveil.columns.render import DecodedPage
from tabveil.io.output import OutTable, output_for
from tabveil.io.read.cells import Layout, Storage
from tabveil.runtime.errors import SchemaError
from tabveil.runtime.events import report, warn
from tabveil.runtime.spill import Spill, Stored
from tabveil.synth.linked.children import Block
from tabveil.synth.linked.drawing import TreeDrawing
from tabveil.synth.linked.keys import Keying
from tabveil.synth.linked.matching import NEW_KEYS, Field, Fields, fields_of
from tabveil.synth.linked.record import TreeRecord

_MOST_LOST = 0.05


def as_given(record: TreeRecord, drawing: TreeDrawing, count: int) -> Any:
    """A table of the kind that went in, or a dictionary of such."""

    def joined(pages: Sequence[DecodedPage]) -> Any:
        frame = pl.concat(page.typed() for page in pages)
        return render.as_given(frame, pages[0].columns, pages[0].layout)

    if record.layout:
        return joined(list(_of_one_table(record, drawing, count)))
    blocks = list(pages_of(record, drawing.blocks(count)))
    tables = {name: joined([pages[name] for pages in blocks]) for name in record.written}
    return tables | {name: table.as_given() for name, table in record.public.items()}


def write(path: Any, record: TreeRecord, drawing: TreeDrawing, count: int) -> None:
    if record.layout:
        table = OutTable("", partial(_of_one_table, record, drawing, count), is_drawn=True)
        output_for(path, several=False).write([table])
        return
    # Tables are drawn together and written one by one, so all but the first pages wait on disk.
    blocks = pages_of(record, drawing.blocks(count))
    first, spill = next(blocks), cache(Spill)
    later = [{name: _spilled(x, spill()) for name, x in block.items()} for block in blocks]

    def pages(name: str) -> Iterator[DecodedPage]:
        yield first[name]
        yield from (first[name]._replace(decoded=block[name]()) for block in later)

    tables = [
        OutTable(name, partial(list, [x.page()]), x.suffix, x.keys)
        for name, x in record.public.items()
    ]
    for name, x in record.written.items():
        keys = x.keys.among([*record.written, *record.public])
        tables.append(OutTable(name, partial(pages, name), x.suffix, keys, is_drawn=True))
    output_for(path).write(tables)


def pages_of(record: TreeRecord, blocks: Iterable[Block]) -> Iterator[dict[str, DecodedPage]]:
    """For each block, a page of each table."""
    keying = Keying(record)
    for block in blocks:
        yield {x: _page(record.members[x].layout, fields) for x, fields in keying.of(block).items()}
    for name, lost in keying.lost.items():
        if lost > _MOST_LOST * keying.written[name]:
            warn(
                f"{lost:,} rows of {name!r} were left out, as they had another row's key, or no "
                "row to look up. A larger epsilon, or fewer tables, would lose fewer.",
                "release",
            )


def _of_one_table(record: TreeRecord, drawing: TreeDrawing, count: int) -> Iterator[DecodedPage]:
    """`count` rows, so in a long table the last person's history may be cut short."""
    assert record.layout is not None
    if record.is_lone:
        columns = [column for column in record.top.columns if not column.aspect]
        yield from (DecodedPage(columns, record.layout, x) for x in drawing.lone_rows(count))
        return
    (top, member), before = record.members.values(), 0
    while True:
        wanted = count
        for block in drawing.blocks(math.ceil(count * record.people / record.rows) + 5):
            up, own = block[member.name].rows.up[:count], block[member.name].decoded
            own, above = own.take(np.arange(up.size)), block[top.name].decoded.take(up)
            people, ids = np.unique(up, return_inverse=True)
            decoded = DecodedRows(above.pieces | own.pieces, above.values | own.values)
            keys = {x: Field.of_numbers(x, before + 1 + ids) for x in top.keys.primary}
            yield _page(record.layout, fields_of([*top.columns, *member.columns], decoded) | keys)
            before, count = before + people.size, count - up.size
            if not count:
                report("Drawing rows", 1)
                return
        if count == wanted:
            raise SchemaError("No row was found that satisfies the rules. Check them.")


def _spilled(page: DecodedPage, spill: Spill) -> Stored[DecodedRows]:
    both = page.decoded.pieces, page.decoded.values
    stored = [{name: spill.array(x) for name, x in own.items()} for own in both]
    return lambda: DecodedRows(*({name: read() for name, read in own.items()} for own in stored))


def _page(layout: Layout, fields: Fields) -> DecodedPage:
    new = {name for name, x in fields.items() if x.column.bins == NEW_KEYS}
    stored = tuple(_for_keys(x) if x.name in new else x for x in layout.columns)
    return DecodedPage(
        [fields[name].column for name in layout.names if name in fields],
        replace(layout, columns=stored),
        DecodedRows(
            {name: x.pieces for name, x in fields.items()},
            {name: x.values for name, x in fields.items()},
        ),
    )


def _for_keys(storage: Storage) -> Storage:
    """Text stays text. Any other type might not hold the new keys."""
    if storage.family in ("free", "object") or (
        storage.family == "text" and not storage.categorical
    ):
        return storage
    return Storage(storage.name, "integer", "Int64", native="int64", number=storage.number)
