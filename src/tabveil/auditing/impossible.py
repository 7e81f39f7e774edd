"""Rows with two cells that no real row has together, though chance would give many."""

from collections.abc import Sequence

import numpy as np

from tabveil.auditing import marginals, tallies
from tabveil.auditing.results import Combination, Compared
from tabveil.auditing.rows import Points
from tabveil.auditing.scales import runs_of
from tabveil.runtime.arrays import Array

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
    codes = [[classes[j][rows.codes[j]] for j in range(width)] for rows in everything]
    counts = [np.bincount(codes[0][j], minlength=len(names[j])) for j in range(width)]
    bar = _MANY * tallies.trials_of(np.ones(len(real), bool), real)
    marked, found = [np.zeros(len(rows), bool) for rows in everything], []
    for a, b in marginals.cliques(width, 2, marginals.MAX_PAIRS, rng):
        chance, across = np.outer(counts[a], counts[b]).ravel() / len(real), len(names[b])
        if chance.max() < bar:
            continue
        truth = codes[0][a].astype(np.intp) * across + codes[0][b]
        held = np.bincount(truth, minlength=chance.size)
        if (lonely := (chance >= bar) & (held > 0) & (held <= bar / _MANY)).any():
            marked[0] |= lonely[truth]
        if not (empty := (chance >= bar) & (held == 0)).any():
            continue
        cells = [table[a].astype(np.intp) * across + table[b] for table in codes[1:]]
        for marks, cell in zip(marked[1:], cells, strict=True):
            marks |= empty[cell]
        released = np.bincount(cells[0], minlength=chance.size) * empty
        columns = real.scales[a].name, real.scales[b].name
        for k in np.flatnonzero(released).tolist():
            values = names[a][k // across], names[b][k % across]
            found.append(Combination(columns, values, int(released[k]), float(chance[k])))
    found.sort(key=lambda x: -x.released_rows)
    return found[:_SHOWN], Compared.of(marked[i].mean() for i in (1, 0, 2))


def _bands(real: Points, j: int) -> tuple[Array, list[str]]:
    """Each code's class, and their names. A heavy bin or a label has a class of its own."""
    scale = real.scales[j]
    bins = scale.lows.size
    runs = runs_of(real.counts([j])[:bins], _BANDS)
    classes, names = scale.merged(runs, np.arange(bins, scale.size - 1))
    return classes.astype(np.uint8), names
