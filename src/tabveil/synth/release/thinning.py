"""Make drawn pairs of columns as sharp as they were measured to be. Each keeps its distribution."""

from collections.abc import Sequence

import numpy as np

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column, Hollow
from tabveil.runtime.arrays import Array

_SWEEPS, _STEPS = 2, 30
"""Over all pairs, as mending one may undo another; and of proportional fitting for each."""
_CODES, _FUNCTION = 8, 1 / 14
"""A column of at least so many codes is a function of another, if that leaves under this share of
their mean deviation. At 32 codes it is about half a code."""


def thin(codes: Array, hollows: Sequence[Hollow], share: float, rng: np.random.Generator) -> None:
    """Move rows out of the cells that have too many, in place, on (columns, rows).

    The rows stand for that `share` of all rows, and may have all of those that lie in a hollow.
    """
    for hollow in [x for x in hollows if min(x.caps, default=1) < 1] * _SWEEPS:
        tiers, kept, moved = np.array(hollow.tiers), codes[hollow.first], codes[hollow.second]
        cells = kept.astype(int) * tiers.shape[1] + moved
        drawn = np.bincount(cells, minlength=tiers.size).reshape(tiers.shape)
        excess = drawn - _target(drawn, tiers, np.array(hollow.caps) * cells.size / share)
        rows = np.flatnonzero(rng.random(cells.size) * drawn.flat[cells] < excess.flat[cells])
        rows = rows[np.argsort(cells[rows], kind="stable")]
        # Within each code of the first column, the rows fill the cells that lack some, in order.
        lacking = np.cumsum(np.maximum(-excess, 0), axis=1)
        for code in np.unique(kept[rows]):
            own = rows[kept[rows] == code]
            places = (np.arange(own.size) + rng.random()) / own.size * lacking[code, -1]
            moved[own] = np.searchsorted(lacking[code], places)


def movable(hollows: Sequence[Hollow], free: Sequence[bool]) -> list[Hollow]:
    """Those that can be kept by changing only the columns that are `free`, turned if need be."""
    return [
        x
        if free[x.second]
        else Hollow(x.second, x.first, tuple(zip(*x.tiers, strict=True)), x.caps)
        for x in hollows
        if free[x.first] or free[x.second]
    ]


def _target(drawn: Array, tiers: Array, caps: Array) -> Array:
    """The nearest table with the same margins and at most `caps` rows in each tier."""
    across, down = drawn.sum(axis=1, keepdims=True), drawn.sum(axis=0)
    # A few rows may leave open cells empty by chance.
    table = drawn + 0.01 * (tiers == caps.size) * across * down / max(across.sum(), 1)
    for _ in range(_STEPS):
        held = np.bincount(tiers.ravel(), table.ravel(), caps.size + 1)[:-1]
        table *= np.append(np.clip(caps / np.maximum(held, 1e-300), 0.01, 1), 1)[tiers]
        table *= down / np.maximum(table.sum(axis=0), 1e-300)
        table *= across / np.maximum(table.sum(axis=1, keepdims=True), 1e-300)
    return table


def align(
    decoded: DecodedRows, codes: Array, columns: Sequence[Column], hollows: Sequence[Hollow]
) -> None:
    """Where one column's code all but tells another's, the values in a code are in order too."""
    tied = {name for c in columns if c.anchor or c.aspect for name in c.sources}
    for hollow in hollows:
        for i, j in ((hollow.first, hollow.second), (hollow.second, hollow.first)):
            name, ranked = columns[j].name, columns[j].ordered_codes
            if not columns[j].bins or ranked < _CODES or name in tied:
                continue
            rows = np.flatnonzero(codes[j] < ranked)
            given, own = codes[i][rows], codes[j][rows].astype(float)
            means = (np.bincount(given, own) / np.maximum(np.bincount(given), 1))[given]
            spread = own - own.sum() / max(own.size, 1)
            if abs(own - means).sum() < _FUNCTION * abs(spread).sum():
                # Among rows with one code of the other column, its values decide.
                finer = np.sign(spread @ given) * decoded.values[columns[i].name][rows]
                takers = rows[np.lexsort((finer, means, own))]
                givers = rows[np.lexsort((decoded.values[name][rows], own))]
                for part in (decoded.pieces, decoded.values):
                    part[name][takers] = part[name][givers]
