"""Drawn people as the pages of each table, with new keys: 1, 2, 3 and so on."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Bin, Column
from tabveil.columns.render import DecodedPage
from tabveil.io.read.cells import Layout, Storage
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.drawing import Block
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.record import LinkedRecord

_MOST_KEYS = 2.0**52


def pages_of(record: LinkedRecord, blocks: Iterable[Block]) -> Iterator[dict[str, DecodedPage]]:
    """For each block, a page of each table."""
    before = Counter[str]()
    for block in blocks:
        keys, pages = dict[str, Array](), {}
        for name, member in record.members.items():
            rows = block[name].rows
            own = {member.key: before[name] + 1.0 + np.arange(len(rows))} if member.key else {}
            own |= (
                {member.link: keys[member.parent][rows.up]} if member.link and member.parent else {}
            )
            keys |= {name: own[member.key]} if member.key else {}
            before[name] += len(rows)
            pages[name] = _page(member.layout, member.columns, block[name].decoded, own)
        yield pages


def long_pages(record: LinkedRecord, blocks: Iterable[Block], count: int) -> Iterator[DecodedPage]:
    """`count` rows, so the last person's history may be cut short."""
    assert record.long is not None
    (top, member), before = record.members.values(), 0
    for block in blocks:
        up, own = block[member.name].rows.up[:count], block[member.name].decoded
        own, above = own.take(np.arange(up.size)), block[top.name].decoded.take(up)
        people, ids = np.unique(up, return_inverse=True)
        decoded = DecodedRows(above.pieces | own.pieces, above.values | own.values)
        keys = {str(top.key): before + 1.0 + ids}
        yield _page(record.long, [*top.columns, *member.columns], decoded, keys)
        before, count = before + people.size, count - up.size
        if not count:
            return


@contextlib.contextmanager
def by_table(
    members: Mapping[str, Member], pages: Iterable[dict[str, DecodedPage]]
) -> Iterator[dict[str, Callable[[], Iterator[DecodedPage]]]]:
    """Tables are drawn together and written one by one, so all but the first pages wait on disk."""
    rest = iter(pages)
    first = next(rest)
    with contextlib.ExitStack() as stack:
        files = {name: stack.enter_context(tempfile.TemporaryFile()) for name in members}
        count = 0
        for block in rest:
            count += 1
            for name, page in block.items():
                for column in page.columns:
                    np.save(files[name], page.decoded.pieces[column.name])
                    np.save(files[name], page.decoded.values[column.name])

        def read(name: str) -> Iterator[DecodedPage]:
            yield first[name]
            files[name].seek(0)
            for _ in range(count):
                decoded = DecodedRows()
                for column in first[name].columns:
                    decoded.pieces[column.name] = np.load(files[name])
                    decoded.values[column.name] = np.load(files[name])
                yield first[name]._replace(decoded=decoded)

        yield {name: partial(read, name) for name in members}


def _page(
    layout: Layout, columns: Sequence[Column], decoded: DecodedRows, keys: Mapping[str, Array]
) -> DecodedPage:
    by_name = {column.name: column for column in columns}
    by_name |= {name: Column(name, "integer", (Bin(1, _MOST_KEYS, 0),)) for name in keys}
    pieces = {name: np.zeros(x.size, np.uint8) for name, x in keys.items()}
    stored = tuple(_for_keys(x) if x.name in keys else x for x in layout.columns)
    return DecodedPage(
        [by_name[name] for name in layout.names if name in by_name],
        replace(layout, columns=stored),
        DecodedRows(decoded.pieces | pieces, decoded.values | dict(keys)),
    )


def _for_keys(storage: Storage) -> Storage:
    """Text stays text. Any other type might not hold the new keys."""
    if storage.family in ("free", "object") or (
        storage.family == "text" and not storage.categorical
    ):
        return storage
    return Storage(storage.name, "integer", "Int64", native="int64", number=storage.number)
