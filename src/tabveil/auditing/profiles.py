"""Each column's shares in cells that suit a picture: even steps for a number, a few labels."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from tabveil.auditing.results.audits import Profile, ReleaseAudit
from tabveil.auditing.rows import Points
from tabveil.auditing.scales import MAX_BINS
from tabveil.auditing.study import AuditTables
from tabveil.runtime.arrays import Array

_STEPS, _LABELS = 24, 9  # The most bars of a number, and of labels. Judgements, for the page.


def profiles_of(
    study: AuditTables, audits: Mapping[str, ReleaseAudit], releases: Sequence[str]
) -> list[Profile]:
    """Of the columns that some release has, the worst first.

    A release with no rows in this table keeps its place, and so its colour.
    """
    held = {x.name: x.rows for x in study.releases}
    errors = dict.fromkeys(study.compared, -1.0)
    for spot in (spot for release in audits.values() for spot in release.utility.columns):
        errors[spot.columns[0]] = max(errors[spot.columns[0]], spot.error.excess)
    names = sorted((name for name in errors if errors[name] > -1), key=lambda name: -errors[name])
    return [_profile(study.real, [*map(held.get, releases)], name) for name in names]


def _profile(real: Points, releases: Sequence[Points | None], name: str) -> Profile:
    tables = [rows.select([name]) for rows in (real, *releases) if rows and name in rows.names]
    scale, ticks = tables[0].scales[0], [t.ticks(0)[t.labels(0) < 0] for t in tables]
    sizes = np.array([[len(rows)] for rows in tables])
    names, counts = _labels(tables)
    if (spike := _spike(ticks[0])) is not None:
        names.insert(0, f"exactly {scale.span(spike, spike)}")
        counts = np.hstack([[[np.count_nonzero(t == spike)] for t in ticks], counts])
        ticks = [t[t != spike] for t in ticks]
    steps, ends = 0, ("", "")
    if ticks[0].size:
        starts = _starts(ticks[0])
        steps, last = starts.size - 1, starts[-1] - 1
        ends = (scale.span(starts[0], starts[0]), scale.span(last, last))
        names[:0] = [scale.span(a, b - 1) for a, b in itertools.pairwise(starts)]
        found = (np.searchsorted(starts[1:-1], t, side="right") for t in ticks)
        counts = np.hstack([[np.bincount(step, minlength=steps) for step in found], counts])
    series = iter((counts / sizes).tolist())
    truth = next(series)
    released = [next(series) if rows and name in rows.names else None for rows in releases]
    return Profile(name, names, steps, ends, truth, released)


def _labels(tables: list[Points]) -> tuple[list[str], Array]:
    """The commonest labels and then the rest, with (tables, labels) counts."""
    scale = tables[0].scales[0]
    bins = scale.lows.size
    counts = np.stack([np.bincount(t.codes[0][t.labels(0) >= 0], None, scale.size) for t in tables])
    weight = (counts[:, bins:-1] / [[len(t)] for t in tables]).max(0)
    shown = np.argsort(-weight, kind="stable")[: min(2 if bins else _LABELS, (weight > 0).sum())]
    shown = bins + (np.sort(shown) if scale.ranked else shown)
    rest = np.delete(counts, shown, 1).sum(1, keepdims=True)
    names = [scale.cell_names[cell] for cell in ([*shown, -1] if rest.any() else shown)]
    return names, np.hstack([counts[:, shown], rest])[:, : len(names)]


def _spike(ticks: Array) -> float | None:
    """A value that would flatten the rest of the histogram."""
    values, counts = np.unique(ticks, return_counts=True)
    towers = values.size > MAX_BINS and counts.max() > 0.6 * ticks.size
    return float(values[counts.argmax()]) if towers else None


def _starts(ticks: Array) -> Array:
    """The first tick of each step, and the one after the last. Far tails join the end steps."""
    low, high = ticks.min(), ticks.max()
    if high - low >= MAX_BINS:
        inner = np.quantile(ticks, [0.002, 0.998], method="nearest")
        low, high = inner if inner[1] > inner[0] else (low, high)
    span = high - low + 1
    width = 1 if span <= MAX_BINS else np.ceil(span / _STEPS)
    return low + width * np.arange(np.ceil(span / width) + 1)
