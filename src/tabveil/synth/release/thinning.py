"""Make drawn pairs of columns as sharp as they were measured to be. Each keeps its distribution."""

from collections.abc import Sequence

import numpy as np

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column, Hollow
from tabveil.runtime.arrays import Array

_SWEEPS, _STEPS = 2, 30
"""Over all pairs, as mending one may undo another; and of proportional fitting for each."""
_SETTLED, _SLACK = 0.98, 0.05
"""The fitting ends once each cap is over that share of what its tier holds, less so many rows."""
_CODES, _FUNCTION = 8, 1 / 14
"""A column of at least so many codes is a function of another, if that leaves under this share of
their mean deviation. At 32 codes it is about half a code."""
_JUDGED_ROWS = 50_000
"""Enough to tell that."""


def thin(codes: Array, hollows: Sequence[Hollow], share: float, rng: np.random.Generator) -> None:
    """Move rows out of the cells that have too many, in place, on (columns, rows).

    The rows stand for that `share` of all rows, and may have all of those that lie in a hollow.
    """
    for hollow in [x for x in hollows if min(x.caps, default=1) < 1] * _SWEEPS:
        tiers, kept, moved = np.array(hollow.tiers), codes[hollow.first], codes[hollow.second]
        cells = kept.astype(np.uint16) * tiers.shape[1] + moved
        drawn = np.bincount(cells, minlength=tiers.size).reshape(tiers.shape)
        caps = np.array(hollow.caps) * cells.size / share
        if (_held(drawn, tiers, caps) <= caps).all():
            continue
        excess = drawn - _target(drawn, tiers, caps)
        chances = (excess / np.maximum(drawn, 1)).astype(np.float32)
        rows = np.flatnonzero(rng.random(cells.size, np.float32) < chances.take(cells))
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


def _held(table: Array, tiers: Array, caps: Array) -> Array:
    return np.bincount(tiers.ravel(), table.ravel(), caps.size + 1)[:-1]


def _target(drawn: Array, tiers: Array, caps: Array) -> Array:
    """The nearest table with the same margins and at most `caps` rows in each tier."""
    across, down = drawn.sum(axis=1, keepdims=True), drawn.sum(axis=0)
    # A few rows may leave open cells empty by chance.
    table = drawn + 0.01 * (tiers == caps.size) * across * down / max(across.sum(), 1)
    factors = np.ones(caps.size + 1)
    for _ in range(_STEPS):
        held = _held(table, tiers, caps)
        if (_SETTLED * held - _SLACK < caps).all():
            break
        factors[:-1] = (caps / np.maximum(held, 1e-300)).clip(0.01, 1)
        table *= factors[tiers]
        table *= down / np.maximum(table.sum(axis=0), 1e-300)
        table *= across / np.maximum(table.sum(axis=1, keepdims=True), 1e-300)
    return table


def align(
    decoded: DecodedRows, codes: Array, columns: Sequence[Column], hollows: Sequence[Hollow]
) -> None:
    """Where one column's code all but tells another's, the values in a code are in order too."""
    tied = {name for c in columns if c.anchor or c.aspect for name in c.sources}
    ranked = [c.ordered_codes if c.bins and c.name not in tied else 0 for c in columns]
    for hollow in hollows:
        for i, j in ((hollow.first, hollow.second), (hollow.second, hollow.first)):
            if ranked[j] < _CODES:
                continue
            size, ranks = columns[j].size, np.arange(ranked[j])
            cells = codes[i, :_JUDGED_ROWS].astype(np.uint16) * size + codes[j, :_JUDGED_ROWS]
            table = np.bincount(cells, minlength=columns[i].size * size).reshape(-1, size)
            table = table[:, : ranked[j]]
            means = table @ ranks / np.maximum(table.sum(axis=1), 1)
            spread = table * (ranks - (table @ ranks).sum() / max(table.sum(), 1))
            if (table * abs(ranks - means[:, None])).sum() < _FUNCTION * abs(spread).sum():
                # Among rows with one code of the other column, its values decide.
                name, rows = columns[j].name, np.flatnonzero(codes[j] < ranked[j])
                sign, own = np.sign(spread.sum(axis=1) @ np.arange(len(table))), codes[j][rows]
                places = np.unique(means, return_inverse=True)[1].astype(np.uint8)
                finer = [sign * decoded.values[columns[i].name][rows]] if columns[i].bins else []
                takers = rows[np.lexsort((*finer, places[codes[i][rows]], own))]
                givers = rows[np.lexsort((decoded.values[name][rows], own))]
                for part in (decoded.pieces, decoded.values):
                    part[name][takers] = part[name][givers]
