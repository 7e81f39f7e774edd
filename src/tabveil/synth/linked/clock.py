"""The times of a walk's rows: where each may fall, and which of them are no matter of chance."""

import numpy as np

from tabveil.columns.encode.window import LAST, MOVES, NEW, SAME, Feature, Rows
from tabveil.runtime.arrays import Array
from tabveil.runtime.randomness import evenly_spread
from tabveil.synth.linked import hazard, scales, times
from tabveil.synth.linked.chain import Chain
from tabveil.synth.linked.hazard import Limits, placed
from tabveil.synth.linked.timing import FAR, MOST_TIME

Bounds = tuple[Array, Array]
"""Each row's earliest and latest time."""
_UNLIKELY = 0.02
"""A smaller chance of the last moment is none, or noise would put whole histories into one day."""


class Clock:
    """For the rows of a history, or for parents that get the first and the last time of one."""

    def __init__(self, chain: Chain, rows: Rows, ruled: Bounds | None, ends: Array | None) -> None:
        assert chain.timing is not None
        self._chain, self._timing, self._rows = chain, chain.timing, rows
        self._features = [chain.features[outcome.feature] for outcome in chain.clock]
        self._child, self._has_ends = self._features[0].child, ends is not None
        self._timed, self._has_moves = ~np.isnan(rows.times), chain.has_moves
        self._low, self._high = self._bounds(ruled)
        self._origins = np.full(len(rows), FAR)
        if origin := chain.timing.origin:
            self._origins = np.fmin(
                origin.numbers(rows, np.arange(len(rows))).clip(-MOST_TIME), FAR
            )
        if ends is not None:  # A history that starts too early or too late moves as a whole.
            start, end = ends[:, rows.up]
            self._low = np.fmin(np.fmax(start, self._low), self._high)
            rows.last = self._high = np.fmin(self._low + np.fmax(end - start, 0), self._high)

    def possible(self, kind: str, at: Array) -> Array:
        """(rows, codes): a factor on the odds of a start or a move.

        The next row's table is drawn as from an urn that holds each table's remaining rows.
        """
        rows = self._rows
        if kind == "start":
            has = rows.counts[self._child][at, None] > 0
            return has != np.eye(self._chain.scale[-1].code + 2, dtype=bool)[-1]
        has_before = (rows.place[at] > 0) & self._timed[at]
        is_over = has_before & (rows.times[at - 1] >= self._high[at])
        # A new moment is the last one if all the rows that are left share it.
        last = has_before * self._has_ends * self._timing.ties ** rows.left[at]
        last[last < _UNLIKELY] = 0
        ways = np.empty((at.size, MOVES), np.float32)
        ways[:, NEW], ways[:, LAST] = ~is_over * (1 - last), ~is_over * last
        ways[:, SAME] = is_over | has_before & (last < 1)
        return (rows.due[at, :, None].astype(np.float32) * ways[:, None]).reshape(at.size, -1)

    def put(self, feature: Feature, at: Array, codes: Array, rng: np.random.Generator) -> None:
        """A start or a move."""
        rows = self._rows
        if feature.kind == "move":
            rows.moves[at], more = codes, at[rows.left[at] > 0]
            rows.due[more + 1] = rows.due[more]
            rows.due[more + 1, rows.moves[more] // MOVES] -= 1
            return
        starts = scales.ranges(self._chain.scale, np.minimum(codes, feature.size - 2), rng)
        if feature.of:
            origins = feature.of.numbers(rows, at)
            known = np.append(origins[~np.isnan(origins)], self._timing.times[0].low)
            starts = starts + np.where(np.isnan(origins), rng.choice(known, at.size), origins)
        low, high = starts.clip(self._low[at], self._high[at])
        starts = placed(self._timing.measure, low, high, rng.random(at.size))
        rows.ends[self._child][:, at] = np.where(codes < feature.size - 1, starts, np.nan)

    def draw(self, at: Array, free: Array, odds: list[Array], rng: np.random.Generator) -> None:
        """The `odds` are of the rows that are `free`."""
        rows, lots, limits = self._rows, np.empty(free.size), self._limits(free)
        order = rng.permutation(free.size)
        lots[order[limits.low[order].argsort()]] = evenly_spread(lots.size, rng.random())
        drawn = hazard.drawn(self._timing, limits, odds, lots)
        if self._child:
            rows.ends[self._child][1, free] = drawn
            return
        at = at[self._timed[at]]
        found = np.where(rows.place[at] > 0, rows.times[at - 1], self._low[at])
        if self._has_moves:
            found = np.where(rows.moves[at] % MOVES == LAST, self._high[at], found)
        rows.times[at], rows.times[free] = found, drawn
        if self._features[0].kind == "column":
            codes = times.codes_at(self._timing.times, rows.times[at])
            rows.codes[self._features[0].number, at] = codes

    def chances(self, free: Array, odds: list[Array]) -> list[Array]:
        return hazard.chances(self._timing, self._limits(free), odds)

    def is_free(self, at: Array) -> Array:
        """Whether a row's time is left to chance."""
        rows = self._rows
        if self._child:
            return rows.counts[self._child][at] > 1
        free = self._timed[at] & ((rows.place[at] > 0) | (not self._has_ends))
        return free & (rows.moves[at] % MOVES == NEW) if self._has_moves else free

    def _limits(self, at: Array) -> Limits:
        """They leave room for the rows that follow."""
        rows, timing, latest = self._rows, self._timing, self._high[at]
        if self._child:
            before, later = rows.ends[self._child][0, at], np.zeros(at.size)
        else:
            before = np.where(rows.place[at] > 0, rows.times[at - 1], np.nan)
            later = rows.left[at] * (1.0 - timing.ties)
        low = np.fmax(self._low[at], before + self._has_moves)
        if self._has_ends:  # Up to format 2, no move put the last row at the end.
            low = np.where(rows.left[at] > 0, low, latest)
        high = np.maximum(latest - np.floor(later) * timing.least_step, np.minimum(low, latest))
        draws = np.maximum(later, 1) if self._has_ends else later + 1
        return Limits(low, high, np.fmin(before, FAR), self._origins[at], draws * timing.spread)

    def _bounds(self, ruled: Bounds | None) -> Bounds:
        """By the calendar, the ancestors' columns and the rules."""
        rows, timing, at = self._rows, self._timing, np.arange(len(self._rows))
        low, high = (
            np.full(at.size, x, float) for x in (timing.times[0].low, timing.times[-1].high)
        )
        for mark in timing.earliest:
            low = np.fmax(low, mark.numbers(rows, at))
        for mark in timing.latest:
            high = np.fmin(high, mark.numbers(rows, at))
        if timing.origin and not self._has_ends:
            high = np.fmin(high, timing.origin.numbers(rows, at) + timing.ages[-1].high)
        if ruled:  # A rule has the last word.
            low, high = (np.fmin(np.fmax(x, ruled[0]), ruled[1]) for x in (low, high))
        low, high = np.clip([low, high], -MOST_TIME, MOST_TIME)
        return low, np.maximum(low, high)
