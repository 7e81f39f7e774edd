"""Cross-fitting: each row is released by a channel that was fitted without it.

A channel that never sees the secret was still fitted to secrets, and how it treats a rare row can
tell that row's own. So with `--observe useful` the rows are dealt into folds, and each fold has a
channel that was fitted to the others. A row's fold follows from what the channel sees of it and
from how many equal rows stand above it, so `apply` finds it again without the secret.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tabveil.hiding.field import Rows
from tabveil.hiding.inputs import section
from tabveil.hiding.problem import Channel, HideProblem, Roles, length
from tabveil.privacy.unit import turns
from tabveil.runtime.arrays import Array

MOST = 4  # A judgement: each fold is a fit, and a fit loses one fold's rows.
_KEY, _COUNT = "\0deal", "folds"
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # The odd number nearest to 2^64 over the golden ratio.


def assigned(roles: Roles, rows: Rows) -> Rows:
    """`rows`, with the number whose remainder is each one's fold. Equal rows take turns."""
    if roles.full:
        return rows
    digest = np.zeros(length(rows), np.uint64)
    for field in roles.observed:
        digest = (digest + rows[field.name].astype(np.uint64) + np.uint64(1)) * _MIXER
        digest ^= digest >> np.uint64(31)
    return rows | {_KEY: (digest >> np.uint64(40)).astype(np.int64) + turns(digest)[0]}


def of(rows: Rows) -> Array:
    """Each row's fold among `MOST`."""
    return rows[_KEY] % MOST


def without_each(problem: HideProblem, count: int) -> list[HideProblem]:
    """For each fold, the problem that holds it out too."""
    folds = problem.rows[_KEY] % count
    return [replace(problem, held_out=problem.held_out | (folds == i)) for i in range(count)]


def joined(channels: Sequence[Channel]) -> Channel:
    arrays = {f"fold{i}/{n}": a for i, c in enumerate(channels) for n, a in c.arrays.items()}
    return Channel(channels[0].kind, arrays | {_COUNT: np.array([len(channels)])})


def parts(channel: Channel, rows: Rows) -> Iterator[tuple[Array, dict[str, Array]]]:
    """Each fold's rows, and the arrays of its channel. All rows are one, if there are no folds."""
    if _COUNT not in channel.arrays:
        yield np.arange(length(rows)), channel.arrays
        return
    count = min(int(channel.arrays[_COUNT][0]), MOST)
    for i in range(count):
        if (which := np.flatnonzero(rows[_KEY] % count == i)).size:
            yield which, section(channel.arrays, f"fold{i}/")


def in_every_fold(rows: Rows) -> Rows:
    """Each row `MOST` times, to try a channel."""
    repeated = {name: np.repeat(cells, MOST) for name, cells in rows.items()}
    return repeated | {_KEY: np.arange(length(repeated))}
