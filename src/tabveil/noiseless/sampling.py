"""A random sample of people with all their rows, drawn while the tables are read in parts.

A top row is drawn by the hash of its key, so that one seed draws the same ids from any database. A
lower row follows its parent. A row that is nobody's, or has no key, is drawn on its own. Memory
goes to the sample's keys, and to a bit for each other row.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tabveil.io.read.cells import Table, joined, used_texts
from tabveil.io.read.keys import Key, Keys
from tabveil.io.read.source import Source, packed, unpacked
from tabveil.noiseless.links import BLANK, hashes_by_part, search
from tabveil.runtime.arrays import Array

_FILTER_BYTES = 2**27  # At most. They take 3% of orphans for children, up to 30 million parents.


@dataclass(frozen=True, eq=False)
class Subsample:
    sources: Mapping[str, Source]
    share: float = 1.0
    """Each person's chance of being in it."""

    def table(self, name: str) -> Table:
        source = self.sources[name]
        if source.table is not None and self.share == 1:
            return source.table
        return replace(joined(list(source.map(used_texts))), layout=source.layout)


def subsample(
    sources: Mapping[str, Source],
    keys: Mapping[str, Keys],
    share: float,
    seed: int,
    names: Collection[str] = (),
) -> Subsample:
    """Parents come before their children. A link to a table that is not here is a person's id.

    A sample has only the columns `names`, if any are given.
    """
    if share >= 1:
        return Subsample(sources)
    room = share
    while True:
        rng, masks = np.random.default_rng(seed), dict[str, list[Array]]()
        for name, source in sources.items():
            own, draw = keys[name], _by_hash(share, seed)
            if own.link and own.link.table in sources:
                draw = _by_parent(sources[own.link.table], own.link.key, masks[own.link.table])
            parts = hashes_by_part(source, own.inherited or own.primary)
            masks[name] = [packed(draw(x, rng.random(x.size) < share)) for x in parts]
        rows, kept = np.sum([(x.size, x.sum()) for x in _unpacked(*masks.values())], 0)
        if kept <= 1.5 * room * rows + 100:
            drawn = {
                name: x.keeping(masks[name], names or x.layout.names) for name, x in sources.items()
            }
            return Subsample(drawn, share)
        share /= 2  # It drew someone with very many rows, such as an id that means "unknown".


def _unpacked(*tables: list[Array]) -> Iterator[Array]:
    return (unpacked(mask) for masks in tables for mask in masks)


Draw = Callable[[Array, Array], Array]
"""Which rows are drawn, from the hashes of their keys or links, and from their own coins."""


def _by_hash(share: float, seed: int) -> Draw:
    return lambda keys, coins: np.where(
        keys == BLANK, coins, pl.Series(keys).hash(seed).to_numpy() < share * 2.0**64
    )


def _by_parent(parent: Source, key: Key, masks: list[Array]) -> Draw:
    """A Bloom filter of one hash tells a parent that was not drawn from one that does not exist."""
    bits = np.zeros(min(32 * sum(map(len, masks)), _FILTER_BYTES), np.uint8)

    def places(keys: Array) -> tuple[Array, Array]:
        return (keys >> 3) % bits.size, (1 << (keys & 7)).astype(np.uint8)

    parts = []
    for keys, drawn in zip(hashes_by_part(parent, key), _unpacked(masks), strict=True):
        np.bitwise_or.at(bits, *places(keys))
        parts.append(keys[drawn])
    chosen = np.sort(np.concatenate([*parts, np.array([BLANK], np.uint64)]))

    def draw(links: Array, coins: Array) -> Array:
        at, bit = places(links)
        is_orphan = (links == BLANK) | (bits[at] & bit == 0)
        return np.where(is_orphan, coins, chosen[search(links, chosen)] == links)

    return draw
