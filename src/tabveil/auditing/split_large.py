"""`split` from file to files, a part at a time."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from tabveil.auditing import split
from tabveil.columns.verbatim import has_decimal_commas
from tabveil.io import write
from tabveil.io.read.cells import Table, remark_lines
from tabveil.io.read.source import Source, packed, unpacked
from tabveil.privacy.unit import PrivacyUnit
from tabveil.runtime.arrays import Array
from tabveil.runtime.files import PathLike

FORMATS = (*write.TEXT_FORMATS, ".parquet")
"""Those that can be written without holding all the rows."""


def write_split(
    source: Source,
    share: float,
    person: str | None,
    rng: np.random.Generator,
    train: PathLike,
    holdout: PathLike,
) -> tuple[int, int]:
    """Returns the rows of each file. See `split.choose`."""
    counts, name = source.value_counts, source.stream.name
    if person is None:
        coins: Iterator[Array] = (rng.random(rows) for rows in counts.lengths)
    else:
        coins = source.map(partial(_coins_of_people, person, name, rng.bytes(32)), [person])
    masks, held, nameless = list[tuple[Array, Array]](), 0, 0
    for part in coins:
        masks.append((packed(part >= share), packed(part < share)))
        held, nameless = held + int((part < share).sum()), nameless + int((part > 1).sum())
    split.check_parts(name, share, counts.rows, held, nameless, remark_lines(counts.remarks))
    sides = [partial(_write_side, source, side) for side in zip(*masks, strict=True)]
    split.write_both(train, holdout, *sides)
    return counts.rows - held, held


def _coins_of_people(person: str, name: object, key: bytes, table: Table) -> Array:
    """From 0 to 1 by a keyed hash of the id, so that no list of people is kept. With no id, 2."""
    ids = PrivacyUnit(person).ids(table, name)
    digests = (hashlib.blake2b(x.encode(), digest_size=4, key=key).digest() for x in ids.texts)
    coins = np.frombuffer(b"".join(digests), "<u4") / 2**32
    return np.where((ids.texts == "").to_numpy(), 2, coins)[ids.index]


def _write_side(source: Source, masks: Sequence[Array], file: BinaryIO, path: PathLike) -> None:
    suffix = write.format_of(path)
    if suffix == ".parquet" and split.is_typed(source.layout):
        write.write_parquet(file, _typed_frames(source, masks))
        return
    split.check_flat(path, source.layout)
    names = source.layout.names
    pointed = {x for x in names if has_decimal_commas(*source.texts(x))}
    frames = source.keeping(masks, names).map(partial(split.text_frame, pointed=pointed))
    if suffix == ".parquet":
        write.write_parquet(file, frames)
    else:
        write.write_text(file, suffix, frames)


def _typed_frames(source: Source, masks: Sequence[Array]) -> Iterator[pl.DataFrame]:
    parts: Any = source.stream.parts()
    for part, mask in zip(parts, masks, strict=True):
        yield part.frame(part.names).filter(unpacked(mask))
