"""Where a column's values lie, found by zooming in with noisy histograms.

The first histogram is by power of ten, or by year. Each later one splits the ranges that were
found into as many parts as their counts can stand, at round numbers.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.columns.encode.codes import Values
from tabveil.columns.encode.column import Notation
from tabveil.columns.encode.questions import Ranges
from tabveil.io.read import dates, numbers
from tabveil.measurements.significance import CLEAR, HINT, LIKELY, stands_out, threshold
from tabveil.synth.discover.asking import PrivateAsker

LEVELS = 4
_MOST_PARTS, _MOST_POOLED = 64, 16
_BESIDE = 20
"""A range beside an occupied one is tested at so many times the rate of false alarms."""
_DECADE_CUTS = {
    2: (3,),
    3: (2, 5),
    6: (1.5, 2, 3, 5, 7),
    12: (1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9),
    21: (1.2, 1.4, 1.6, 1.8, *np.arange(2, 10, 0.5).tolist()),
}
_CLOCK_STEPS = (1, 5, 15, 60, 300, 900, 1800, 3600, 10800, 21600, 43200, 86400, 172800, 604800)
_DURATIONS = (600, 7200, *(days * dates.DAY for days in (1, 3, 10, 30, 100)))
_YEARS = (1, 500, 1000, *range(1500, 1900, 50), *range(1900, 2060, 10), 2100, 2200, 2500, 9000)
_MONTH = 30.4 * dates.DAY


@dataclass(frozen=True)
class Span:
    """The ticks from `low` to `high`, with a noisy count of the rows in them."""

    low: float
    high: float
    count: float
    sigma: float = 0.0


def find_spans(values: Values, asker: PrivateAsker, calendar: bool) -> list[Span]:
    """Ascending, and empty if no range stands out. Uses at most one whole allowance."""
    part = 1 / LEVELS
    ranges = _first_ranges(values, calendar)
    tally = asker.fine_histogram(Ranges(values, tuple(ranges)), part)
    spans = [
        Span(a, b, float(c), tally.sigma) for (a, b), c in zip(ranges, tally.counts, strict=True)
    ]
    spans = _pooled(spans, CLEAR, values.spikes)
    for level in range(1, LEVELS):
        total = sum(span.count for span in spans)
        lumpy = any(s.high > s.low and s.count > 0.15 * total for s in spans)
        parts = [_split(span, values, calendar, tally.sigma) for span in spans]
        if all(len(p) == 1 for p in parts) or (level == LEVELS - 1 and not lumpy):
            break
        tally = asker.fine_histogram(Ranges(values, tuple(itertools.chain(*parts))), part)
        counts = np.split(tally.counts, np.cumsum([len(p) for p in parts])[:-1])
        groups = [_refined(*each, tally.sigma) for each in zip(spans, parts, counts, strict=True)]
        spans = _pooled(list(itertools.chain(*groups)), LIKELY, values.spikes) or spans
    return spans


def extent(notation: Notation, kind: str) -> tuple[float, float]:
    """The lowest and the highest tick that a column of this kind can hold."""
    if kind == "time":
        most = round((10_000 * 3600 if notation.elapsed else dates.DAY) / notation.step) - 1
        return -most if notation.elapsed else 0, most
    if kind in ("date", "datetime"):
        return dates.EARLIEST // notation.step, dates.LATEST // notation.step
    return -numbers.LARGEST / notation.step, numbers.LARGEST / notation.step


def _first_ranges(values: Values, calendar: bool) -> list[tuple[float, float]]:
    step, is_time = values.notation.step, values.notation.temporal and not values.base
    if calendar:
        cuts = (np.array(_YEARS) - 1970).astype("M8[Y]").astype("M8[s]").astype(float) / step
    elif is_time:
        cuts = np.array(_DURATIONS if values.notation.elapsed else _DURATIONS[-5:]) / step
        cuts = np.concatenate([1 - cuts[::-1], [0], cuts])
    else:
        powers = 10.0 ** np.arange(1, round(math.log10(numbers.LARGEST / step)))
        cuts = np.concatenate([1 - powers[::-1], [0], powers])
    low, high = extent(values.notation, "date" if calendar else "time" if is_time else "real")
    low = low if values.low is None else max(low, values.low)
    high = high if values.high is None else min(high, values.high)
    return _between(low, max(low, high), cuts)


def _between(low: float, high: float, cuts: np.ndarray) -> list[tuple[float, float]]:
    starts = [low, *(c for c in np.unique(np.ceil(np.round(cuts, 6))).tolist() if low < c <= high)]
    # Past 2^53 a float cannot step by one, and ranges must not touch.
    ends = [min(start - 1, math.nextafter(start, -math.inf) // 1) for start in starts[1:]]
    return list(zip(starts, [*ends, high], strict=True))


def _split(span: Span, values: Values, calendar: bool, sigma: float) -> list[tuple[float, float]]:
    low, high, step = span.low, span.high, values.notation.step
    parts = int(min(span.count / (3.5 * sigma), _MOST_PARTS))
    width = (high - low + 1) / max(parts, 1)
    near, far = sorted((abs(low), abs(high)))
    if parts < 2:
        return [(low, high)]
    if calendar and width * step > _CLOCK_STEPS[-1]:
        months = next(
            (m for m in (1, 2, 3, 6, 12, 24, 60, 120, 600) if m * _MONTH >= 0.8 * width * step),
            6000,
        )
        first, last = (np.array([low, high]) * step).astype("M8[s]").astype("M8[M]").astype(int)
        cuts = (
            np.arange(first // months * months, last + 1, months)
            .astype("M8[M]")
            .astype("M8[s]")
            .astype(float)
            / step
        )
    elif (
        not calendar
        and near >= 10
        and low * high > 0
        and far >= 8 * near
        and width > 2
        and not (values.notation.temporal and not values.base)
    ):
        factors = _DECADE_CUTS[max(size for size in _DECADE_CUTS if size <= parts)]
        cuts = np.array(factors) * 10.0 ** math.floor(math.log10(near))
        cuts = cuts if low > 0 else 1 - cuts
    else:
        power = 10.0 ** math.floor(math.log10(max(width, 1)))
        widths = [x / step for x in _CLOCK_STEPS] if values.notation.temporal else []
        if not widths or not widths[0] <= width <= widths[-1]:
            widths = [power * factor for factor in (1, 2, 5, 10)]
        width = next(w for w in widths if w >= max(0.75 * width, 1))
        cuts = (math.floor(low / width) + np.arange(2 * _MOST_PARTS)) * width
    return _between(low, high, cuts)


def _refined(
    span: Span, ranges: list[tuple[float, float]], counts: np.ndarray, sigma: float
) -> list[Span]:
    """A span's parts, if any of them stands out. If none does, the span again, measured better."""
    if len(ranges) > 1 and counts.max() > threshold(sigma, CLEAR):
        return [Span(a, b, float(c), sigma) for (a, b), c in zip(ranges, counts, strict=True)]
    old, new = span.sigma**-2, 1 / (len(ranges) * sigma**2)
    count = (span.count * old + counts.sum() * new) / (old + new)
    return [Span(span.low, span.high, float(count), (old + new) ** -0.5)]


def _touch(left: Span, right: Span) -> bool:
    return right.low - left.high <= max(1, abs(left.high) * 1e-12)


def occupied(spans: Sequence[Span], rate: float, spikes: Sequence[float] = ()) -> list[list[int]]:
    """Which ranges of a noisy histogram hold rows, by thresholding with hysteresis.

    Those that stand out at `rate` are seeds, as are the exact values `spikes`, and seeds spread to
    neighbours that pass a lower threshold. Each is returned alone. A run of the others is returned
    together, if its sum stands out or if it is a dip between two that are occupied.
    """
    counts, sigmas = np.array([(span.count, span.sigma) for span in spans]).T
    faint = counts > sigmas * threshold(1, _BESIDE * rate)
    ticks, (lows, highs) = np.sort(spikes), np.array([(x.low, x.high) for x in spans]).T
    spiked = ticks.searchsorted(np.ravel(highs), "right") > ticks.searchsorted(np.ravel(lows))
    kept, order = stands_out(counts, sigmas, rate) | (faint & spiked), range(len(spans))
    for i, j in [*itertools.pairwise(order), *itertools.pairwise(reversed(order))]:
        kept[j] |= (
            (kept[i] or spiked[i]) and faint[j] and _touch(spans[min(i, j)], spans[max(i, j)])
        )
    runs = []
    for is_kept, group in itertools.groupby(order, key=kept.__getitem__):
        run = list(group)
        around = spans[max(run[0] - 1, 0) : run[-1] + 2]
        if is_kept:
            runs += [[i] for i in run]
        elif all(itertools.starmap(_touch, itertools.pairwise(around))):
            count, sigma = counts[run].sum(), math.hypot(*sigmas[run])
            is_dip = len(around) == len(run) + 2
            if (is_dip and count > (threshold(sigma, HINT) if len(run) > 2 else 0)) or (
                len(run) <= _MOST_POOLED and count > threshold(sigma, rate, len(run))
            ):
                runs.append(run)
    return runs


def _pooled(spans: list[Span], rate: float, spikes: Sequence[float]) -> list[Span]:
    runs = ([spans[i] for i in run] for run in occupied(spans, rate, spikes))
    return [
        Span(x[0].low, x[-1].high, sum(s.count for s in x), math.hypot(*(s.sigma for s in x)))
        for x in runs
    ]
