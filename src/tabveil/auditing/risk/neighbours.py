"""The distances from some rows to the nearest of many. The search is exact.

The distance between rows is the sum over columns of the gap in standard deviations, each capped at
1. Two different labels are 1 apart. Rows are sorted so that like ones share a block. A block is
passed over if its bounding box is too far, and given up once every partial sum in it is too large.
"""

import numpy as np

from tabveil.auditing.rows import Points
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.events import checkpoint

FARTHEST = 1e9
"""The distance to a neighbour that does not exist."""
_BLOCK = 256  # Rows. A judgement: 1 kB of each column, to stay in the cache.
_BATCH = 64  # Targets that share a block. A judgement.
_SAMPLE = 1000  # Rows from which the columns' orders are chosen. Any order gives the same result.
_NOBODY = -2  # The owner of the rows that fill the last block.


def nearest(
    targets: Points,
    rows: Points,
    count: int = 1,
    *,
    strangers: bool = False,
    within: Array | float = FARTHEST,
) -> Array:
    """(targets, count) distances, ascending, and at most `within`.

    With `strangers`, a person's own rows are skipped.
    """
    found = np.empty((len(targets), count), np.float32)
    found.T[:] = within
    if not len(rows):
        return found
    summed, sorting = _columns(rows)
    keys = [np.append(_coarse(rows.point(j)), _coarse(targets.point(j))) for j in sorting[::-1]]
    order = np.lexsort(keys) if keys else np.arange(len(rows) + len(targets))
    places = np.flatnonzero(order >= len(rows))
    asking, homes = order[places] - len(rows), (places - np.arange(places.size)) // _BLOCK
    order = np.pad(np.delete(order, places), (0, -len(rows) % _BLOCK), "edge").reshape(-1, _BLOCK)
    width = len(summed) + -len(summed) % 4
    blocks = np.zeros((len(order), width, _BLOCK), np.float32)
    asked = np.zeros((len(targets), width), np.float32)
    for place, j in enumerate(summed):
        blocks[:, place], asked[:, place] = rows.point(j)[order], targets.point(j)
    owners, boxes = rows.owners[order].astype(np.int64), (blocks.min(2), blocks.max(2))
    owners.flat[len(rows) :] = _NOBODY
    skipped = (targets.owners if strangers else np.full(len(targets), -1)).astype(np.int64)
    for start in range(0, len(targets), 8 * _BATCH):
        checkpoint()
        part = slice(start, start + 8 * _BATCH)
        _search(asked, skipped, asking[part], homes[part], blocks, *boxes, owners, found)
    return found


def _coarse(points: Array) -> Array:
    """A byte for each label, or each standard deviation."""
    return np.floor(points).astype(np.int32).astype(np.uint8)


def _columns(rows: Points) -> tuple[Array, Array]:
    """All, by their mean gap; and enough to sort by, those with the most gap for a bit first."""
    sample = rows.take(np.arange(0, len(rows), len(rows) // _SAMPLE + 1)).points
    gaps = np.minimum(abs(sample - np.roll(sample, sample.shape[1] // 2, 1)), 1).mean(1)
    shares = np.array([np.bincount(x, minlength=256) / x.size for x in _coarse(sample)])
    bits = -(shares * np.log2(shares + 1e-9)).reshape(-1, 256).sum(1)
    best = np.argsort(-gaps / (bits + 0.1), kind="stable")
    wanted = np.cumsum(bits[best]) - bits[best] < np.log2(len(rows)) - 2
    return np.argsort(-gaps, kind="stable"), best[wanted]


@kernel
def _search(
    asked: Array,
    skipped: Array,
    asking: Array,
    homes: Array,
    blocks: Array,
    lows: Array,
    highs: Array,
    owners: Array,
    found: Array,
) -> None:
    """A batch of like targets goes through the blocks from its own outwards, as the bar falls."""
    sums, zero, one = np.empty(_BLOCK, np.float32), np.float32(0), np.float32(1)
    bits = sums.view(np.int32)  # Floats from 0 up are ordered as these are, and faster compared.
    for start in range(0, asking.size, _BATCH):
        stop = min(start + _BATCH, asking.size)
        for step in range(len(blocks)):
            b = (homes[(start + stop) // 2] + (step // 2 if step % 2 == 0 else ~(step // 2))) % len(
                blocks
            )
            for turn in range(start, stop):
                i = asking[turn]
                least, bar = zero, found[i, -1]
                for j in range(asked.shape[1]):
                    least += min(
                        max(lows[b, j] - asked[i, j], asked[i, j] - highs[b, j], zero), one
                    )
                j = 0
                while least < bar and j < asked.shape[1]:
                    t0, t1, t2, t3 = asked[i, j], asked[i, j + 1], asked[i, j + 2], asked[i, j + 3]
                    for k in range(_BLOCK):
                        sums[k] = (
                            (sums[k] if j else zero)
                            + min(abs(blocks[b, j, k] - t0), one)
                            + min(abs(blocks[b, j + 1, k] - t1), one)
                            + min(abs(blocks[b, j + 2, k] - t2), one)
                            + min(abs(blocks[b, j + 3, k] - t3), one)
                        )
                    lowest = bits[0]
                    for k in range(_BLOCK):
                        lowest = min(lowest, bits[k])
                    least, j = np.int32(lowest).view(np.float32), j + 4
                if least < bar:
                    for k in range(_BLOCK):
                        distance = sums[k] if j else zero
                        if distance < found[i, -1] and owners[b, k] not in (skipped[i], _NOBODY):
                            _insert(distance, found[i])


@kernel
def _insert(distance: float, best: Array) -> None:
    place = best.size - 1
    while place and best[place - 1] > distance:
        best[place] = best[place - 1]
        place -= 1
    best[place] = distance
