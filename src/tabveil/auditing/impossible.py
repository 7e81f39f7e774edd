"""Rows with two cells that no real row has together, though chance would give many."""

from collections.abc import Sequence

import numpy as np

from tabveil.auditing import marginals, tallies
from tabveil.auditing.results import Combination, Compared
from tabveil.auditing.rows import Points
from tabveil.auditing.scales import runs_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint

_MANY = 30  # People expected under independence. Such a cell is then empty once in e**30 times.
_BANDS = 8  # Of a number. A judgement: finer ones would seldom expect many people.
_SHOWN = 20  # A judgement, for the size of the report.


def measure(
    real: Points, tables: Sequence[Points], rng: np.random.Generator
) -> tuple[list[Combination], Compared | None]:
    """The commonest such pairs of cells in the release, and the share of rows that have one.

    `tables` are the release and the independent columns. A second sample would have about as many
    as there are real rows that are alone in such a cell: the estimate of Good and Turing.
    """
    width, everything = len(real.scales), (real, *tables)
    if width < 2:
        return [], None
    classes, names = zip(*(_bands(real, j) for j in range(width)), strict=True)
    sums = [np.eye(len(own))[of_code].T for of_code, own in zip(classes, names, strict=True)]
    counts = [sums[j] @ real.counts([j]) for j in range(width)]
    bar = _MANY * tallies.trials_of(np.ones(len(real), bool), real)
    marked, found = [np.zeros(len(rows), bool) for rows in everything], []
    for a, b in marginals.cliques(width, 2, marginals.MAX_PAIRS, rng):
        checkpoint()
        chance = np.outer(counts[a], counts[b]) / len(real)
        if not (likely := chance >= bar).any():
            continue
        held = sums[a] @ real.counts((a, b)) @ sums[b].T
        lonely, empty = likely & (held > 0) & (held <= bar / _MANY), likely & (held == 0)
        for rows, marks, cells in zip(everything, marked, (lonely, empty, empty), strict=True):
            if cells.any():
                marks |= cells[np.ix_(classes[a], classes[b])].take(rows.cells((a, b)))
        if empty.any():
            released = sums[a] @ tables[0].counts((a, b)) @ sums[b].T * empty
            columns = real.scales[a].name, real.scales[b].name
            found += [
                Combination(
                    columns, (names[a][i], names[b][k]), int(released[i, k]), float(chance[i, k])
                )
                for i, k in np.argwhere(released).tolist()
            ]
    found.sort(key=lambda x: -x.released_rows)
    return found[:_SHOWN], Compared.of(marked[i].mean() for i in (1, 0, 2))


def _bands(real: Points, j: int) -> tuple[Array, list[str]]:
    """Each code's class, and their names. A heavy bin or a label has a class of its own."""
    scale = real.scales[j]
    bins = scale.lows.size
    runs = runs_of(real.counts([j])[:bins], _BANDS)
    return scale.merged(runs, np.arange(bins, scale.size - 1))
