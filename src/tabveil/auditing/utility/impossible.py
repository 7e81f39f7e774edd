"""Rows that no real person has: a value outside the real range, or two cells that never meet."""

import numpy as np

from tabveil.auditing.classes import Classes, runs_of
from tabveil.auditing.comparison import MOST_PAIRS, Comparison, cliques
from tabveil.auditing.results.details import Combination, Range, ValueSpan
from tabveil.auditing.results.findings import Compared
from tabveil.auditing.rows import Points
from tabveil.auditing.scales import Scale
from tabveil.noiseless.intervals import exceeds
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint

_MANY = 30  # People expected under independence. Such a cell is then empty once in e**30 times.
_BANDS = 8  # Of a number. A judgement: finer ones would seldom expect many people.
_SHOWN = 20  # A judgement, for the size of the report.
_STRAYS = 0.01  # Of a column's values. A judgement: as much as the outer tail holds.


def pairs(
    tables: Comparison, rng: np.random.Generator
) -> tuple[list[Combination], Compared | None]:
    """The commonest such pairs of cells in the release, and the share of rows that have one.

    A second sample would have about as many as there are real rows that are alone in such a cell:
    the estimate of Good and Turing.
    """
    real, compared = tables.real, (tables.release, tables.real, tables.independent)
    if len(real.scales) < 2:
        return [], None
    classes = [_classes(real, j) for j in range(len(real.scales))]
    sums, design = [x.sums for x in classes], real.design_effect()
    counts = [x @ real.counts([j]) for j, x in enumerate(sums)]
    marked, found = [np.zeros(len(rows), bool) for rows in compared], []
    for a, b in cliques(len(classes), 2, MOST_PAIRS, rng):
        checkpoint()
        chance, down, across = np.outer(counts[a], counts[b]) / len(real), classes[a], classes[b]
        if not (likely := chance >= _MANY * design).any():
            continue
        held = sums[a] @ real.counts((a, b)) @ sums[b].T
        lonely, empty = likely & (held > 0) & (held <= design), likely & (held == 0)
        for rows, marks, cells in zip(compared, marked, (empty, lonely, empty), strict=True):
            if cells.any():
                marks |= cells[np.ix_(down.of_code, across.of_code)].take(rows.cells((a, b)))
        if empty.any():
            released = sums[a] @ tables.release.counts((a, b)) @ sums[b].T * empty
            for i, k in np.argwhere(released).tolist():
                names = (down.column, across.column), (down.names[i], across.names[k])
                found.append(Combination(*names, int(released[i, k]), float(chance[i, k])))
    found.sort(key=lambda x: -x.released_rows)
    return found[:_SHOWN], Compared.of(marks.mean() for marks in marked)


def _classes(real: Points, j: int) -> Classes:
    """A heavy bin or a label has a class of its own."""
    scale, bins = real.scales[j], real.scales[j].lows.size
    runs = runs_of(real.counts([j])[:bins], _BANDS)
    return Classes.merging(scale, runs, np.arange(bins, scale.size - 1))


def ranges(real: Points, release: Points) -> tuple[list[Range], Compared | None]:
    """Each column's, worst first; and the share of rows with a value outside the real range.

    Of a second sample, as many would lie outside as the real rows that hold an end alone.
    """
    columns, found = [j for j, scale in enumerate(real.scales) if scale.notation], []
    outside, alone = np.zeros(len(release), bool), np.zeros(len(real), bool)
    for j in columns:
        scale, truth, ticks = real.scales[j], real.ticks(j), release.ticks(j)
        ends = np.nanmin(truth), np.nanmax(truth)
        below, above = ticks < ends[0], ticks > ends[1]
        outside |= below | above
        for at_end in (truth == end for end in ends):
            alone |= at_end & (np.ptp(real.owners[at_end]) == 0)
        sizes = int((~np.isnan(ticks)).sum()), int((~np.isnan(truth)).sum())
        most = max(below.sum(), above.sum())
        trials = most / real.design_effect(~np.isnan(truth))
        strays = most > _STRAYS * sizes[0] and exceeds(trials, 0, sizes, len(columns))
        spans = _span(scale, truth), _span(scale, ticks) if sizes[0] else None
        found.append(Range(scale.name, *spans, int(below.sum()), int(above.sum()), bool(strays)))
    found.sort(key=lambda x: (not x.strays, -x.below - x.above))
    return found, Compared.of([outside.mean(), alone.mean(), 0]) if found else None


def _span(scale: Scale, ticks: Array) -> ValueSpan:
    assert scale.notation is not None
    marks = np.nanquantile(ticks, [0, 0.01, 0.5, 0.99, 1], method="nearest")
    low, high = (scale.span(end, end) for end in marks[[0, -1]])
    return ValueSpan(low, high, scale.notation.values(marks).tolist())
