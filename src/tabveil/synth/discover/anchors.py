"""Model a column against another, where what is left is the smaller unknown.

Two timestamps in bins a day wide would make a ten-minute trip last hours, or end before it began.
And bins that suit a platelet count say nothing of a creatinine in the same column.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.codes import values_of
from tabveil.columns.encode.column import SCALE_TICKS, Anchor, Bin, Column, Label
from tabveil.columns.encode.questions import Joint, Listed, Ranges
from tabveil.synth.discover import habits
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.grouping import Resolution, binned, seen_bins
from tabveil.synth.discover.ranges import find_spans

_PER_DECADE, _MOST_GROUPS, _GROUPINGS = 6, 60, 3
_EXPLAINED = 0.85
"""Of the variance of the logarithm. The groups then lie further apart than they are wide."""


def candidates(
    names: Sequence[str], compared: Iterable[tuple[str, str]], dated: Sequence[str]
) -> list[tuple[str, str]]:
    """Pairs (base, column): those that a rule compares, then each date with the one before it."""
    pairs = [(a, b) for a, b in compared if a in names and b in names]
    pairs += itertools.pairwise(dated)
    return list({frozenset(pair): pair for pair in reversed(pairs)}.values())[::-1]


def can_anchor(base: Column, column: Column) -> bool:
    ours, theirs = column.notation, base.notation
    alike = (ours.temporal, ours.offset) == (theirs.temporal, theirs.offset)
    return alike and theirs.step >= ours.step and not (column.anchor or base.anchor)


def anchored(
    base: Column, column: Column, asker: PrivateAsker, resolution: Resolution, in_order: bool
) -> Column:
    """`column` as it was, if its distance from `base` is not much narrower than it is.

    With `in_order`, it is never below `base`. Then, or if no row was seen below, less will do.
    """
    anchor = Anchor(base.name, seen_bins(column), least=0 if in_order else None)
    moved = _against(base, column, anchor, asker, resolution)
    is_later = in_order or (moved is not None and seen_bins(moved)[0].low >= 0)
    most = _width(column.bins) * (0.6 if is_later else 1 / 3)
    return moved if moved and _width(moved.bins) <= most else column


def is_clustered(column: Column) -> bool:
    """Whether its values span two powers of ten, with a hollow between them."""
    bins = [b for b in seen_bins(column) if b.low > 0 and b.low < b.high]
    if column.notation.temporal or column.anchor or len(bins) < 3:
        return False
    if max(b.weight for b in seen_bins(column) if b.low > 0) > sum(b.weight for b in bins):
        return False  # A code, such as 999, is no second scale.
    logs = np.log10([(b.low, b.high + 1) for b in bins])
    ranks = np.cumsum([0, *(b.weight for b in bins)])
    ranks = np.stack([ranks[:-1], ranks[1:]], axis=1).ravel() / ranks[-1]
    quantiles = np.interp(np.linspace(0.05, 0.95, 19), ranks, logs.ravel())
    steps = np.diff(quantiles)
    return bool(np.ptp(quantiles) > 1.5 and steps[1:-1].max() > 4 * np.median(steps))


def scaled(
    column: Column, others: Sequence[Column], asker: PrivateAsker, resolution: Resolution
) -> Column:
    """As a multiple of what is usual for the row's group, if one of `others` explains its scale."""
    bins = [b for b in seen_bins(column) if b.low > 0]
    decades = np.log10([bins[0].low, bins[-1].high + 1])
    cuts = np.unique(
        np.ceil(np.logspace(decades[0], decades[1], int(np.ptp(decades) * _PER_DECADE) + 2))
    )
    ranges = tuple((a, b - 1) for a, b in itertools.pairwise(cuts.tolist()))
    logs = np.log(cuts[:-1] * cuts[1:]) / 2
    groupings = [c for c in others if not c.bins and 2 < c.size <= _MOST_GROUPS and not c.aspect]
    for base in groupings[:_GROUPINGS]:
        texts = tuple(x.text for x in base.labels if x.role == "value")
        question = Joint(Listed(base.name, texts), Ranges(values_of(column, {}), ranges))
        answer = asker.histogram(question, 0.5 / min(len(groupings), _GROUPINGS))
        table = np.where(answer.stands_out(), answer.counts, 0).reshape(len(texts) + 1, -1)[:-1]
        rows = table.sum(axis=1)
        if rows.sum() < 0.7 * sum(b.weight for b in bins):
            continue
        means = table @ logs / np.maximum(rows, 1)
        within = (table * (logs - means[:, None]) ** 2).sum()
        if within < (1 - _EXPLAINED) * (table @ (logs - rows @ means / rows.sum()) ** 2).sum():
            factors = (float(f"{x:.3g}") / SCALE_TICKS for x in np.exp(means))
            scales = tuple(itertools.compress(zip(texts, factors, strict=True), rows))
            anchor = Anchor(base.name, seen_bins(column), scales)
            return _against(base, column, anchor, asker.scaled(0.5), resolution) or column
    return column


def _against(
    base: Column, column: Column, anchor: Anchor, asker: PrivateAsker, resolution: Resolution
) -> Column | None:
    """Uses at most one whole allowance."""
    bare = replace(column, anchor=anchor, roundness=(), spare=None)
    values = values_of(bare, {base.name: base})
    # No distance at all is the one spike to expect, as in a stay of a single day.
    same = asker.histogram(Ranges(values, ((0, 0),)), 0.1)
    spikes = {0.0: float(same.counts[0])} if same.stands_out()[0] else {}
    values = replace(values, spikes=tuple(spikes))
    spans = find_spans(values, asker.scaled(0.8), calendar=False)
    if not spans and not spikes:
        return None
    if spans and not anchor.scales:
        bare = replace(bare, roundness=habits.roundness(values, spans, asker.scaled(0.08)))
    labels = [x for x in column.labels if x.code != column.spare]
    if len(base.labels) > (base.spare is not None):
        labels.append(Label("", 0, role="loose"))
    blank = [x for x in column.labels if x.code == column.spare]
    return binned(bare, spans, spikes, labels, blank, resolution)


def _width(bins: Sequence[Bin]) -> float:
    """Of the middle four fifths."""
    cumulative = np.cumsum([b.weight for b in bins])
    first, last = np.searchsorted(cumulative, [0.1 * cumulative[-1], 0.9 * cumulative[-1]])
    return bins[last].high - bins[first].low
