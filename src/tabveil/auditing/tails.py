"""The ends of each column of numbers or moments: its tails, and its range."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import structs

from tabveil.auditing import tallies
from tabveil.auditing.results import Compared, Range, Tail, TallyState, ValueSpan
from tabveil.auditing.rows import Points
from tabveil.auditing.scales import Scale
from tabveil.noiseless.intervals import ENOUGH, z
from tabveil.runtime.arrays import Array

_LEVELS = (0.01, 0.05)  # The usual percentiles of a tail.
_STRAYS = 0.01  # Of a column's values. A judgement: as much as the outer tail holds.


def measure(real: Points, tables: Sequence[Points]) -> tuple[list[Tail], Compared | None]:
    """The rows beyond real percentiles, worst first; and the mean error of their shares.

    The first of `tables` is the release.
    """
    found = [tail for j in _numbers(real) for tail in _tails(real, tables, j)]
    tails, sizes = [], (len(real), len(tables[0]))
    for counted, means, reaches in found:
        tail = Tail(*structs.astuple(counted.tally(sizes, len(found))), means)
        if tail.state == "kept":
            tail = structs.replace(tail, state=_length(reaches, counted.together, len(found)))
        tails.append(tail)
    error = tallies.mean_error([x for x, *_ in found], real, tables)
    return sorted(tails, key=tallies.worst_first), error


def _length(reaches: Sequence[Array], together: float, tries: int) -> TallyState:
    """By how far the real and the released values lie beyond the cut, which no count shows.

    The larger variance stands for both, as a sample of a skewed tail often understates its own.
    """
    if min(x.size for x in reaches) < ENOUGH * together:
        return "kept"
    real, released = (x.mean() for x in reaches)
    variance = max(x.var() for x in reaches) * sum(together / x.size for x in reaches)
    is_far = max(real, released) > tallies.DISTORTED * min(real, released)
    if not is_far or abs(released - real) <= z(tries) * variance**0.5:
        return "kept"
    return "too short" if released < real else "too long"


def _numbers(real: Points) -> list[int]:
    return [j for j, scale in enumerate(real.scales) if scale.notation]


def _tails(
    real: Points, tables: Sequence[Points], j: int
) -> Iterator[tuple[tallies.Counted, list[str], list[Array]]]:
    """The values of a short scale are counted one by one, as outcomes, and so have no tails."""
    scale = real.scales[j]
    if scale.is_short:
        return
    ticks = [rows.ticks(j) for rows in (real, *tables)]
    for word, side in (("under", -1), ("over", 1)):
        cuts = np.nanquantile(-side * ticks[0], _LEVELS, method="higher")
        for cut in -side * np.unique(cuts):
            beyond = [x > cut if side > 0 else x < cut for x in ticks]
            if beyond[0].any():
                name, counts = (
                    f"{word} {scale.span(cut, cut)}",
                    np.array([*map(np.count_nonzero, beyond)]),
                )
                counted = tallies.Counted(
                    scale.name, name, counts, tallies.trials_of(beyond[0], real)
                )
                inside = [x[y] for x, y in zip(ticks[:2], beyond, strict=False)]
                means = [scale.span(x.mean(), x.mean()) for x in inside if inside[1].size]
                yield counted, means, [abs(x - cut) for x in inside]


def ranges(real: Points, release: Points) -> tuple[list[Range], Compared | None]:
    """Each column's, worst first; and the share of rows with a value outside the real range.

    Of a second sample, as many would lie outside as the real rows that hold an end alone.
    """
    columns, found = _numbers(real), []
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
        trials = most / tallies.trials_of(~np.isnan(truth), real)
        strays = most > _STRAYS * sizes[0] and tallies.exceeds(trials, 0, sizes, len(columns))
        spans = _span(scale, truth), _span(scale, ticks) if sizes[0] else None
        found.append(Range(scale.name, *spans, int(below.sum()), int(above.sum()), bool(strays)))
    found.sort(key=lambda x: (not x.strays, -x.below - x.above))
    return found, Compared.of([outside.mean(), alone.mean(), 0]) if found else None


def _span(scale: Scale, ticks: Array) -> ValueSpan:
    assert scale.notation is not None
    marks = np.nanquantile(ticks, [0, _LEVELS[0], 0.5, 1 - _LEVELS[0], 1], method="nearest")
    low, high = (scale.span(end, end) for end in marks[[0, -1]])
    return ValueSpan(low, high, scale.notation.values(marks).tolist())
