"""Exact values inside a prior's ranges. An earlier release has a list of codes as mere ranges if
its noise hid them. With the rest of the survey saved, this year's can afford a closer look."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.codes import values_of
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.questions import Keys
from tabveil.measurements.significance import LIKELY, threshold
from tabveil.synth.budget import Look
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.grouping import seen_bins
from tabveil.synth.discover.pieces import with_heaps

_RANGED = 0.25
"""The least share of the rows that such a column has in ranges."""


def heaped(columns: Sequence[Column], rows: float, asker: PrivateAsker) -> dict[str, Column]:
    """Those that hold such a list, with its commonest codes. It spends at most the allowance."""
    ranged = [x for x in columns if _is_ranged(x, rows)]
    before = asker.curator.accountant.rho_left
    counter = asker.scaled(Look.VARIETY / max(len(ranged), 3))
    lists, found = [x for x in ranged if _repeats(x, rows, counter)], {}
    left = asker.rho - before + asker.curator.accountant.rho_left
    for column in lists:
        own = replace(asker, rho=left / len(lists)).with_noise(rows / 2500)
        counts = own.frequent(Keys(column.name, values_of(column, {})), 1)
        heaps = dict(sorted((float(key[1:]), x) for key, x in counts.items() if key[0] == "#"))
        ranges = {b for b in seen_bins(column) if b.low < b.high}
        parts = (with_heaps(b, heaps) if b in ranges else [b] for b in column.bins)
        found[column.name] = replace(column, bins=tuple(b for own in parts for b in own))
    return found


def _is_ranged(column: Column, rows: float) -> bool:
    ranged = sum(b.weight for b in seen_bins(column) if b.low < b.high)
    return column.kind == "integer" and ranged > _RANGED * rows


def _repeats(column: Column, rows: float, asker: PrivateAsker) -> bool:
    """Whether it has under half of the distinct values that draws from its bins would have."""
    points, counts = np.array(
        [(max((b.high - b.low + 1) / column.unit, 1), b.weight) for b in seen_bins(column)]
    ).T
    chance = float(points @ -np.expm1(-counts / points))
    asker = asker.with_noise(chance / 15)
    bar = chance / 2
    if threshold(asker.sigma(1), LIKELY) > bar:
        return False
    return asker.variety(Keys(column.name), rows, 1) < bar
