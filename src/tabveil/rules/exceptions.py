"""The rows that break a found relation, at the share that was measured.

A model blurs a `Tendency`, so it draws too many rows that break it: some are excused, and the rest
are mended. A column that is worked out breaks its relation in no row, so some of its values stray.
"""

import copy
from collections.abc import Collection, Sequence

import numpy as np

from tabveil.columns.decode import DecodedRows, ticks_within
from tabveil.columns.encode.column import Bin, Column, Stray, Tendency
from tabveil.rules import formulas
from tabveil.rules.judge import Judge
from tabveil.rules.parse import Node, Rule, shared_rule
from tabveil.runtime.arrays import Array

_TRIES = 200
"""Rows that are tried for each stray value. Turning a rare member of a one-hot group off takes
the most, as few rows have it on."""


class Exceptions:
    def __init__(
        self,
        tendencies: Sequence[Tendency],
        rules: Sequence[Rule],
        columns: Sequence[Column],
        rng: np.random.Generator,
        fixed: Collection[str] = (),
    ) -> None:
        """Exceptions keep all of `rules`, and the columns `fixed` stay as they are."""
        self._rng, self._fixed = rng, fixed
        self._columns = {column.name: column for column in columns}
        self._formulas = [x for x in formulas.in_order(columns) if x[0] not in fixed]
        names = tuple(self._columns)
        self._tendencies = [([shared_rule(x, names) for x in t.rules], t.share) for t in tendencies]
        self.judge = Judge([*rules, *self.rules], self._columns)
        """It has the tables of every rule, strict or not."""
        self._strict, self._tending = self.judge.of(rules), self.judge.of(self.rules)

    def using(self, rng: np.random.Generator) -> "Exceptions":
        other = copy.copy(self)
        other._rng = rng
        return other

    @property
    def rules(self) -> list[Rule]:
        """Those of all tendencies."""
        return [rule for rules, _ in self._tendencies for rule in rules]

    def excused(self, decoded: DecodedRows) -> tuple[Array, list[Rule]]:
        """A mask of the rows that may break the tendencies, and the rules that other rows break."""
        excused = np.zeros(len(decoded), bool)
        if not (self._tendencies and len(decoded)):
            return excused, []
        eligible, overdrawn = self._passing(decoded), list[Rule]()
        broken = iter(self._tending.broken(decoded))
        for rules, share in self._tendencies:
            lifts = np.zeros(len(decoded))
            for rule in rules:
                rows = np.flatnonzero(next(broken))
                lifts[rows] += self._lifts(decoded, rule, rows)
            room = max(self._count(share, decoded) - int(np.count_nonzero(lifts[excused])), 0)
            rows = np.flatnonzero((lifts > 0) & eligible & ~excused)
            # Blur fills a cell in proportion to chance. The rows that stand above it are kept.
            ranks = np.argsort(-lifts[rows] * self._rng.random(rows.size))
            excused[rows[ranks[:room]]] = True
            if rows.size >= room:
                overdrawn += rules
        return excused, overdrawn

    def add_strays(self, decoded: DecodedRows) -> None:
        """Last of all, as working a column out again would undo them."""
        if not any(column.strays for column in self._columns.values()):
            return
        steps = [(name, self._formulas) for name, c in self._columns.items() if not c.formula]
        steps += [(name, self._formulas[i + 1 :]) for i, (name, _) in enumerate(self._formulas)]
        free = np.ones(len(decoded), bool)
        for name, later in (step for step in steps if step[0] not in self._fixed):
            for stray in self._columns[name].strays:
                free[self._strayed(decoded, self._columns[name], stray, later, free)] = False

    def _strayed(
        self,
        decoded: DecodedRows,
        column: Column,
        stray: Stray,
        later: Sequence[tuple[str, Node]],
        free: Array,
    ) -> Array:
        """Returns the rows that changed. The formulas `later` may read the column."""
        count, name = self._count(stray.share, decoded), column.name
        rows = self._rng.permutation(np.flatnonzero(free))[: _TRIES * count]
        if column.anchor:  # A distance below its least was counted as the least.
            distances = decoded.values[name][rows] - decoded.values[column.anchor.column][rows]
            rows = rows[np.argsort(distances, kind="stable")]
        trial = decoded.take(rows)
        moved = _move(trial, column, stray, self._rng)
        rows, trial = rows[moved[: 4 * count]], trial.take(moved[: 4 * count])
        for other, tree in later if rows.size else ():
            formulas.work_out(trial, self._columns, other, tree, self._rng)
        kept = np.flatnonzero(self._passing(trial))[:count]
        decoded.put(rows[kept], trial.take(kept))
        return rows[kept]

    def _count(self, share: float, decoded: DecodedRows) -> int:
        return int(share * len(decoded) + self._rng.random())

    def _passing(self, decoded: DecodedRows) -> Array:
        if not len(decoded):
            return np.ones(0, bool)
        return np.asarray(~self._strict.broken(decoded).any(axis=0))

    def _lifts(self, decoded: DecodedRows, rule: Rule, rows: Array) -> Array:
        """For each of the broken `rows`, those with its codes over those that chance would give."""
        cells, chance = np.zeros(rows.size, np.int64), np.full(rows.size, float(len(decoded)))
        for column in (self._columns[name] for name in rule.columns):
            pieces = decoded.pieces[column.name]
            totals = np.bincount(column.codes, np.bincount(pieces, minlength=column.codes.size))
            codes = column.codes[pieces[rows]]
            cells, chance = cells * column.size + codes, chance * totals[codes] / len(decoded)
        _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
        return counts[cell] / chance


def _move(decoded: DecodedRows, column: Column, stray: Stray, rng: np.random.Generator) -> Array:
    """Move each value by a gap. Returns the rows whose new value is one that the column has."""
    name, notation = column.name, column.notation
    gaps = ticks_within([Bin(stray.low, stray.high, 0)], np.zeros(len(decoded), int), rng)
    if not column.bins:  # A member of a one-hot group, whose labels are off and then on.
        pieces = decoded.pieces[name] + gaps.astype(int)
        decoded.pieces[name] = np.clip(pieces, 0, 1)
        return np.flatnonzero(pieces == decoded.pieces[name])
    before, bins = notation.ticks(decoded.values[name]), column.bins
    start = before
    if column.anchor:
        start, bins = notation.ticks(decoded.values[column.anchor.column]), column.anchor.own_bins
    gaps = np.rint(gaps / column.unit) * column.unit
    ticks = gaps if stray.absolute else start + gaps
    decoded.values[name] = notation.values(ticks)
    known = [b for b in bins if b.code != column.spare or column.anchor]
    inside = stray.absolute | ((ticks >= known[0].low) & (ticks <= known[-1].high))
    return np.flatnonzero(inside & (abs(ticks - before) > 0))
