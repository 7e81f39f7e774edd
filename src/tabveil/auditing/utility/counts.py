"""How many real and released rows have a value or lie in a tail, and whether chance explains it."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from tabveil.auditing.comparison import Comparison
from tabveil.auditing.results.details import RARE, RareOutcome, RowTally, Tail, TallyState
from tabveil.auditing.results.findings import Compared
from tabveil.auditing.rows import Points
from tabveil.noiseless import intervals
from tabveil.noiseless.intervals import ENOUGH, exceeds
from tabveil.runtime.arrays import Array

_DISTORTED = 1.5  # A judgement: a factor of this size changes what a reader concludes.
_VANISHED = 0.1  # A judgement: with a tenth of its rows, an outcome cannot be studied.
_FEWEST = 5  # Real rows. A second sample would often have none of an outcome with fewer.
_MAJOR = 0.01  # Of the real rows. A judgement: no private release need lose so common a value.
_LEVELS = (0.01, 0.05)  # The usual percentiles of a tail.


class _Counted(NamedTuple):
    column: str
    value: str
    counts: Array
    """In the real table, in the release, and in each baseline."""
    design_effect: float

    def tally(self, tables: Comparison, tries: int) -> tuple[str, str, int, int, float, TallyState]:
        """The fields of a `RowTally`."""
        (real, released), sizes = self.counts[:2].tolist(), (len(tables.real), len(tables.release))
        expected, trials = real * sizes[1] / sizes[0], self.counts / self.design_effect
        state: TallyState = "kept"
        if released < expected / _DISTORTED and exceeds(trials[0], trials[1], sizes, tries):
            state = "vanished" if released <= _VANISHED * expected else "too few"
        elif released > expected * _DISTORTED and exceeds(trials[1], trials[0], sizes[::-1], tries):
            state = "too many"
        return self.column, self.value, real, released, expected, state


def outcomes(
    tables: Comparison, explained: Collection[str]
) -> tuple[list[RareOutcome], Compared | None]:
    """The values that are rare or far off, worst first; and the mean error of the rare ones."""
    rows, listed = len(tables.real), []
    found = [x for j in range(len(tables.real.scales)) for x in _values(tables, j, explained)]
    # Events are tested among themselves, so that a long list of codes cannot hide their loss.
    events = sum(is_event for _, is_event, _ in found)
    for x, is_event, is_missing in found:
        major = not is_missing and (is_event or bool(x.counts[0] >= _MAJOR * rows))
        outcome = RareOutcome(*x.tally(tables, events if is_event else len(found)), major)
        if outcome.real_rows <= RARE * rows or outcome.state != "kept":
            listed.append(outcome)
    rare = [x for x, _, _ in found if x.counts[0] <= RARE * rows]
    return sorted(listed, key=_worst_first), _mean_error(rare, tables)


def _values(
    tables: Comparison, j: int, explained: Collection[str]
) -> Iterator[tuple[_Counted, bool, bool]]:
    """Labels and the values of a short scale; with whether each is an event, and is missing.

    An event is a value of a binary column, or of one that a model explains.
    """
    real, scale = tables.real, tables.real.scales[j]
    values = scale.lows.size if scale.is_short else 0
    size = values + len(scale.labels)

    def classes(rows: Points) -> Array:
        """Each value, each label, and last whatever is neither."""
        cells = rows.columns[j]
        of_value = np.where(cells.codes < values, cells.codes.astype(int), size)
        return rows.by_row(
            j, np.where(cells.labels < 0, of_value, np.minimum(values + cells.labels, size))
        )

    counts = np.stack([np.bincount(classes(x), minlength=size + 1)[:-1] for x in tables.all])
    design = real.design_effects(classes(real), size + 1) if real.repeats else np.ones(size)
    missing = np.r_[np.zeros(values, bool), scale.blanks]
    is_binary = np.count_nonzero(counts[0][~missing]) == 2 and values == scale.lows.size
    for k in np.flatnonzero(counts[0] >= _FEWEST).tolist():
        name = scale.cell_names[k] if k < values else scale.label_name(k - values)
        is_event = not missing[k] and bool(is_binary or scale.name in explained)
        yield _Counted(scale.name, name, counts[:, k], design[k]), is_event, missing[k]


def tails(tables: Comparison) -> tuple[list[Tail], Compared | None]:
    """The rows beyond real percentiles, worst first; and the mean error of their shares.

    The values of a short scale are counted one by one, as outcomes, and so have no tails.
    """
    columns = (j for j, x in enumerate(tables.real.scales) if x.notation and not x.is_short)
    found, listed = [tail for j in columns for tail in _tails(tables, j)], []
    for x, means, length, z_score in found:
        tail = Tail(*x.tally(tables, len(found)), means)
        is_stretched = tail.state == "kept" and z_score > intervals.z(len(found))
        listed.append(structs.replace(tail, state=length) if is_stretched else tail)
    return sorted(listed, key=_worst_first), _mean_error([x for x, *_ in found], tables)


def _tails(tables: Comparison, j: int) -> Iterator[tuple[_Counted, list[str], TallyState, float]]:
    """With the real and the released mean in each, and its `_length`."""
    scale, ticks = tables.real.scales[j], [rows.ticks(j) for rows in tables.all]
    for word, side in (("under", -1), ("over", 1)):
        for cut in -side * np.unique(np.nanquantile(-side * ticks[0], _LEVELS, method="higher")):
            beyond = [x > cut if side > 0 else x < cut for x in ticks]
            counts, design = np.count_nonzero(beyond[0]), tables.real.design_effect(beyond[0])
            if counts:
                name = f"{word} {scale.span(cut, cut)}"
                inside = [x[y] for x, y in zip(ticks, beyond, strict=True)]
                counted = _Counted(scale.name, name, np.array([x.size for x in inside]), design)
                means = [scale.span(x.mean(), x.mean()) for x in inside[:2] if inside[1].size]
                yield counted, means, *_length([abs(x - cut) for x in inside[:2]], design)


def _length(excesses: Sequence[Array], design_effect: float) -> tuple[TallyState, float]:
    """How the mean distances beyond the cut differ, which no count shows; and a z-score for it.

    The larger variance stands for both, as a sample of a skewed tail often understates its own.
    """
    if min(x.size for x in excesses) < ENOUGH * design_effect:
        return "kept", 0
    real, released = (x.mean() for x in excesses)
    variance = max(x.var() for x in excesses) * sum(design_effect / x.size for x in excesses)
    if max(real, released) <= _DISTORTED * min(real, released):
        return "kept", 0
    z_score = abs(released - real) / (variance**0.5 + 1e-9)
    return "too short" if released < real else "too long", z_score


def _mean_error(found: Sequence[_Counted], tables: Comparison) -> Compared | None:
    """The mean relative error of shares, each at most 1."""
    common = np.array([x.counts for x in found if x.counts[0] >= ENOUGH])
    if not common.size:
        return None
    shares = common / [len(rows) for rows in tables.all]
    return Compared.of(np.minimum(abs(shares[:, 1:] / shares[:, :1] - 1), 1).mean(0))


def _worst_first(tally: RowTally) -> tuple[bool, bool, float]:
    """The last part is the gap in standard errors, roughly."""
    gap = abs(tally.released_rows**0.5 - tally.expected_rows**0.5)
    return tally.state != "vanished", tally.state == "kept", -gap
