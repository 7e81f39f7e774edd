"""How values fall inside their bins: on a grid, on round numbers, or by the calendar."""

from dataclasses import replace

import numpy as np

from tabveil.columns.encode.aspects import CALENDAR
from tabveil.columns.encode.codes import Values
from tabveil.columns.encode.column import Aspect, Column, Label
from tabveil.columns.encode.questions import Calendar, Roundness
from tabveil.io.read import dates
from tabveil.measurements.significance import LIKELY, SURE
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.grouping import seen_bins
from tabveil.synth.discover.ranges import Span

_PRIMES = {2: 12, 5: 12, 3: 3}
"""A grid's step is a product of these, each up to that power."""
_CLOCK_UNITS = (1, 60, 300, 900, 1800, 3600, dates.DAY)
_HEAPS = (1, 5, 10, 50, 100, 500, 1000, 10_000, 100_000)
_NARROWEST = {"month": 200, "day": 10, "weekday": 3, "hour": 0.2}
"""In days. Narrower bins show a habit by themselves."""
_EVEN = {"day": np.array([1, 1, 1, 27.4]) / 30.4}
_HABIT = 0.04
"""The share of rows that would have to move to make an aspect even."""


def roundness(
    values: Values, spans: list[Span], asker: PrivateAsker
) -> tuple[tuple[float, float], ...]:
    """For `Column.roundness`. The first unit is the grid that all values share."""
    rows, step = sum(span.count for span in spans), values.notation.step
    widest = max(span.high for span in spans) - min(span.low for span in spans)
    if widest < 15:
        return ()
    asker, grid = asker.with_noise(rows / 150), 1.0
    if values.notation.temporal:
        units = [1.0, *(unit / step for unit in _CLOCK_UNITS if unit > step)]
    else:
        for prime, most in _PRIMES.items():
            powers = tuple(float(prime**k) for k in range(most + 1) if prime**k < widest / 2)
            answer = asker.histogram(Roundness(values, powers), 0.15)
            # Most values that a power divides have no higher one, so the lowest power is plain.
            seen = np.flatnonzero(answer.stands_out(LIKELY) & (answer.counts > 0.02 * rows))
            bar = max(min(8 * answer.sigma, answer.counts.max()), answer.threshold(SURE))
            grid *= powers[seen[0]] if seen.size and answer.counts[seen[0]] >= bar else 1
        units = [grid * heap for heap in _HEAPS if heap == 1 or grid * heap < widest / 2]
    if len(units) == 1:
        return ((grid, 1.0),) if grid > 1 else ()
    answer = asker.histogram(Roundness(values, tuple(units)), 0.5)
    # Values that were rounded to a unit fall on the larger ones by chance.
    at_least, weights = np.cumsum(answer.counts[::-1])[::-1].astype(float), np.zeros(len(units))
    for i, unit in enumerate(units):
        chance = float(weights[:i] @ np.array(units[:i])) / unit
        missed = 1 - unit / units[i + 1] if i + 1 < len(units) else 1
        here = at_least[i] - (at_least[i + 1] if i + 1 < len(units) else 0)
        excess = here / missed - chance
        if excess > max(answer.threshold(LIKELY, len(units)) / missed, 0.01 * rows):
            weights[i] = excess
    if weights[0] < 0.05 * rows and weights.sum() < 10 * answer.sigma:
        return ((grid, 1.0),) if grid > 1 else ()
    found = [(unit, round(float(w), 1)) for unit, w in zip(units, weights, strict=True) if w]
    if values.notation.temporal and len(found) > 1:  # Some midnights are a habit of the hour.
        found = [(min(unit, 3600 / step), weight) for unit, weight in found]
    return tuple(found) if found and found[-1][0] > 1 else ()


def calendar(column: Column, values: Values, asker: PrivateAsker) -> list[Column]:
    """A column for each aspect in which these moments are uneven."""
    bins = [b for b in seen_bins(column) if b.low < b.high]
    if not bins or column.kind == "time":
        return []
    codes, weights = np.array([(b.code, b.weight) for b in bins]).T
    widths = np.bincount(codes.astype(int), [b.high - b.low + 1 for b in bins])[codes.astype(int)]
    days = np.exp(weights @ np.log(widths) / weights.sum()) * column.notation.step / dates.DAY
    aspects, asker = [], asker.with_noise(weights.sum() / 400)
    for name, texts in CALENDAR.items():
        daily = column.notation.step * column.unit >= dates.DAY
        if days < _NARROWEST[name] or (name == "hour" and daily):
            continue
        if name == "weekday" and column.formula:  # A birth is moved to another year afterwards.
            continue
        answer = asker.histogram(Calendar(values, name), 0.25)
        total = max(answer.counts.sum(), 1)
        gaps = answer.counts - total * _EVEN.get(name, 1 / len(texts))
        noise = len(texts) * answer.sigma**2 + total  # Sampling alone makes counts uneven too.
        if gaps @ gaps > 4 * noise and np.abs(gaps).sum() / 2 > _HABIT * total:
            counts = np.maximum(answer.counts, 1).tolist()
            labels = [Label(text, i, counts[i]) for i, text in enumerate(texts)]
            if column.labels:
                labels.append(Label("", len(texts), role="missing"))
            aspect = Column(f"{column.name}: {name}", "category", (), tuple(labels), holds="text")
            ordered = name in ("hour", "month")
            aspects.append(replace(aspect, ordered=ordered, aspect=Aspect((column.name,), name)))
    return aspects
