"""When the next row of a history may fall.

A time has two codes: its own, and that of its step from the time before. Each range of times in
which both stay the same is one choice. So the model holds the times and the steps to what was
measured at once, and steps do not add up to a drift.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tabveil.columns.encode.column import Bin, Column
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.executor import in_slices

_FAR = 1e200
"""The kernels take it that no number is infinite or NaN."""
_FEW_ROWS = 20


class TimeLimits(NamedTuple):
    """Where the times of some rows may fall.

    `before` is the previous sibling's time: -_FAR in a first row, and _FAR after one with no time.
    """

    before: Array
    earliest: Array
    latest: Array


def ranges_of(column: Column) -> list[Bin]:
    """Its bins on its grid. An ordered label stands at its place among the labels."""
    if not column.bins:
        labels = enumerate(column.labels)
        return [Bin(i, i, x.code, x.weight) for i, x in labels if x.role == "value"]
    found, end = [], -np.inf
    for b in column.bins:
        low, high = np.ceil(b.low / column.unit), np.floor(b.high / column.unit)
        if max(low, end + 1) <= high:
            found.append(Bin(max(low, end + 1), end := high, b.code, b.weight))
    return found


class Timeline(NamedTuple):
    moments: Array
    """A row for each range: low, high, code, and a tick's weight in a later and a first row."""
    steps: Array
    """Likewise: low, high, code, weight."""
    untimed: Array
    """For each of the column's codes, the share of rows that have it and no time."""

    @classmethod
    def of(cls, column: Column, shares: Array, steps: Sequence[Bin]) -> "Timeline":
        rows = np.array([(b.low, b.high, b.code, b.weight) for b in ranges_of(column)])
        widths, codes = rows[:, 1] - rows[:, 0] + 1, rows[:, 2].astype(int)
        timeless = column.has_role("missing", "other")
        if column.bins:
            timeless = timeless | column.has_role("value")
        labels = np.bincount(column.codes, column.weights * timeless, column.size)
        whole = np.bincount(codes, rows[:, 3], column.size) + labels + 1e-300
        first = rows[:, 3] / whole[codes] * shares[codes] / widths
        later = _evened(first, codes, first * widths)
        moments = np.column_stack([rows[:, :3], later, first])
        return cls(moments, _densities(steps), labels / whole * shares)

    @classmethod
    def of_ends(cls, times: Sequence[Bin], spans: Sequence[Bin]) -> "Timeline":
        """For a history's last time. Its last code is for one that has none."""
        moments, untimed = _densities(times), np.eye(times[-1].code + 2)[-1]
        codes, weights = np.array([b.code for b in times]), np.array([b.weight for b in times])
        later = _evened(moments[:, 3], codes, weights)
        return cls(np.column_stack([moments[:, :3], later, later]), _densities(spans), untimed)

    def tilted(self, tilts: Array) -> "Timeline":
        """With each range's weights times its tilt."""
        moments = self.moments.copy()
        moments[:, 3:] *= tilts[:, None]
        return self._replace(moments=moments)

    def wanted_tilts(self, times: Array) -> Array:
        """What would spread these drawn times within each code as the column's own ranges do."""
        lows, highs, codes, _, heights = self.moments.T
        codes, masses = codes.astype(int), heights * (highs - lows + 1) + 1e-300
        at = np.searchsorted(lows[1:], times[~np.isnan(times)], side="right")
        drawn = np.bincount(at, minlength=lows.size)
        wanted = masses * np.bincount(codes, drawn)[codes] / np.bincount(codes, masses)[codes]
        return (wanted + _FEW_ROWS) / (drawn + _FEW_ROWS)

    def span(self, before: Array, left: Array, bounds: tuple[Array, Array] | None) -> TimeLimits:
        """It leaves room for the `left` rows that follow. `before` is -inf in a first row."""
        earliest, latest = bounds or (np.full(left.size, np.nan), np.nan)
        latest = np.fmin(latest, self.moments[-1, 1]) - self.steps[0, 0] * left
        before = np.nan_to_num(before, nan=_FAR, neginf=-_FAR)
        return TimeLimits(before, np.fmax(earliest, -_FAR), latest)

    def hurried(self, span: TimeLimits, due: Array) -> TimeLimits:
        """No earlier than `due`, where a step leads there."""
        at = np.searchsorted(self.steps[:, 1], due - span.before)
        shortest = np.append(self.steps[:, 0], np.inf)[at]
        can = np.maximum(span.before + shortest, due) <= span.latest
        return span._replace(earliest=np.where(can, np.fmax(span.earliest, due), span.earliest))

    def chances(self, span: TimeLimits, by_time: Array, by_step: Array) -> tuple[Array, Array]:
        """(rows, time codes) and (rows, step codes), unnormalised, given the model's odds of
        each."""
        times, steps = np.zeros_like(by_time), np.zeros_like(by_step)
        rows = span.before.argsort()
        in_slices(lambda x: _sum_up(rows[x], span, self, by_time, by_step, times, steps), rows.size)
        return times, steps

    def times(self, span: TimeLimits, codes: Array, by_step: Array, uniforms: Array) -> Array:
        """(tries, rows): times with these codes, one for each of `uniforms`. NaN is no time."""
        found, rows = np.empty(uniforms.shape), np.arange(codes.size)
        in_slices(lambda x: _place(rows[x], span, self, codes, by_step, uniforms, found), rows.size)
        return np.where(found < _FAR, found, np.nan)

    def codes(self, times: Array) -> Array:
        at = np.searchsorted(self.moments[1:, 0], times, side="right")
        return self.moments[at, 2].astype(np.uint8)


def _evened(densities: Array, codes: Array, weights: Array) -> Array:
    """Within a code later times follow the column's shape. Between codes, the fit decides."""
    typical = np.bincount(codes, densities * weights) / (np.bincount(codes, weights) + 1e-300)
    spikes = np.minimum(1, 10 * typical / np.median(typical[typical > 0]))
    return densities / (typical[codes] + 1e-300) * spikes[codes]


def _densities(scale: Sequence[Bin]) -> Array:
    rows = [(b.low, b.high, b.code, b.weight / (b.high - b.low + 1)) for b in scale]
    return np.array(rows, float)


@kernel
def _choices(
    before: float, earliest: float, latest: float, moments: Array, steps: Array, into: Array
) -> int:
    """Rows of `into`: low, high, the time's code, the step's code or -1, weight."""
    count, j = 0, 0
    for i in range(len(moments)):
        low, high = max(moments[i, 0], earliest), min(moments[i, 1], latest)
        if low > high or before >= _FAR:
            continue
        if before <= -_FAR:
            into[count, 0], into[count, 1], into[count, 2] = low, high, moments[i, 2]
            into[count, 3], into[count, 4] = -1, moments[i, 4] * (high - low + 1)
            count += 1
            continue
        while j < len(steps) and before + steps[j, 1] < low:
            j += 1
        for k in range(j, len(steps)):
            a, b = max(low, before + steps[k, 0]), min(high, before + steps[k, 1])
            if a > b:
                break
            into[count, 0], into[count, 1], into[count, 2] = a, b, moments[i, 2]
            into[count, 3], into[count, 4] = steps[k, 2], moments[i, 3] * steps[k, 3] * (b - a + 1)
            count += 1
    return count


@kernel
def _sum_up(
    rows: Array,
    span: TimeLimits,
    timeline: Timeline,
    by_time: Array,
    by_step: Array,
    times: Array,
    gaps: Array,
) -> None:
    """Neighbours in `rows` that have the same span share their choices."""
    (before, earliest, latest), (moments, steps, untimed) = span, timeline
    choices, count, last = np.empty((len(moments) + len(steps), 5)), 0, -1
    pairs, masses = np.empty((len(choices), 2), np.int64), np.empty(len(choices))
    for row in rows:
        low, high = earliest[row], latest[row]
        if last < 0 or before[row] != before[last] or low != earliest[last] or high != latest[last]:
            count, last = 0, row
            for i in range(_choices(before[row], low, high, moments, steps, choices)):
                code, step = int(choices[i, 2]), int(choices[i, 3])
                if count == 0 or pairs[count - 1, 0] != code or pairs[count - 1, 1] != step:
                    pairs[count, 0], pairs[count, 1], masses[count] = code, step, 0
                    count += 1
                masses[count - 1] += choices[i, 4]
        for i in range(count):
            code, step = pairs[i, 0], pairs[i, 1]
            weight = masses[i] * by_time[row, code] * by_step[row, step]
            times[row, code] += weight
            gaps[row, step] += weight
        for code in range(untimed.size):
            weight = untimed[code] * by_time[row, code] * by_step[row, -1]
            times[row, code] += weight
            gaps[row, -1] += weight


@kernel
def _place(
    rows: Array,
    span: TimeLimits,
    timeline: Timeline,
    codes: Array,
    by_step: Array,
    uniforms: Array,
    found: Array,
) -> None:
    (before, earliest, latest), (moments, steps, untimed) = span, timeline
    choices = np.empty((len(moments) + len(steps), 5))
    for row in rows:
        count = _choices(before[row], earliest[row], latest[row], moments, steps, choices)
        total = untimed[codes[row]] * by_step[row, -1]
        for i in range(count):
            choices[i, 4] *= by_step[row, int(choices[i, 3])] * (choices[i, 2] == codes[row])
            total += choices[i, 4]
        for turn in range(len(uniforms)):
            rest = uniforms[turn, row] * total
            # Where no step fits, the history stands still.
            stuck = before[row] if before[row] > -_FAR else max(earliest[row], moments[0, 0])
            found[turn, row] = _FAR if total > 0 else stuck
            for i in range(count):
                if 0 <= rest < choices[i, 4]:
                    width = choices[i, 1] - choices[i, 0] + 1
                    found[turn, row] = choices[i, 0] + np.floor(rest / choices[i, 4] * width)
                rest -= choices[i, 4]
