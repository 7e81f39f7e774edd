"""Draw one table's rows for their parents, and make them meet the rules.

A row that breaks a rule is drawn again within its bins, then from the model with its time kept, and
then with all of its siblings. What still fails is altered at random, or else left out.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.columns.decode import DecodedRows, decode, draw_values
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.window import Rows
from tabveil.rules.enforce import Enforcer
from tabveil.rules.exceptions import Exceptions
from tabveil.rules.tables import Place
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import TabveilError
from tabveil.synth.linked import times
from tabveil.synth.linked.population import blank_rows
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.release.constraints import rules_of

_ROW_TRIES, _FAMILY_TRIES, _REPAIRED_ROWS = 6, 5, 2000


@dataclass(frozen=True)
class Drawn:
    name: str
    rows: Rows
    decoded: DecodedRows
    parent: "Drawn | None" = None

    def beside(self, places: Mapping[str, Place], above: Sequence[Column]) -> DecodedRows:
        """Its own columns, which are not copied, and those of its ancestors."""
        found = DecodedRows(dict(self.decoded.pieces), dict(self.decoded.values))
        for column in above:
            (table, name), drawn, at = places[column.name], self, np.arange(len(self.rows))
            while drawn.name != table and drawn.parent:
                drawn, at = drawn.parent, drawn.rows.up[at]
            found.pieces[column.name] = drawn.decoded.pieces[name][at]
            found.values[column.name] = drawn.decoded.values[name][at]
        return found


class Children:
    def __init__(self, record: TreeRecord, name: str, rng: np.random.Generator) -> None:
        self._member = member = record.members[name]
        self._columns, self._rng, self._places = member.columns, rng, record.names.above(name)
        own = member.own.record.all_rules if member.own else ()
        self._rules = rules_of([*own, *member.rules], [*self._columns, *record.above(name)])
        self._above = record.above(name, (x for rule in self._rules for x in rule.columns))
        self._members, self._order = record.members, member.time
        self._constant = member.constant
        fixed = {*self._constant, member.order or "", *(x.name for x in self._above)}
        both = [*self._columns, *self._above]
        tendencies = member.own.record.tendencies if member.own else ()
        self._exceptions = Exceptions(tendencies, self._rules, both, rng, fixed)
        rules = [*self._rules, *self._exceptions.rules]
        is_bound = rules or any(column.formula for column in self._columns)
        self._enforcer = Enforcer(rules, both, {}, rng, fixed=fixed) if is_bound else None
        self.forced = 0
        """The rows so far that the model could not supply."""

    def of(self, parent: Drawn) -> Drawn:
        name, blank = (
            self._member.name,
            blank_rows(self._members, self._member, parent.rows, self._rng),
        )
        up = blank.up
        rows, decoded, bad = self._attempt(parent, blank.take(np.arange(up.size)))
        for _ in range(_FAMILY_TRIES):
            if not bad.any():
                break
            at = np.flatnonzero(np.isin(up, up[bad]))
            again, values, still = self._attempt(parent, blank.take(at))
            improved = np.bincount(up[at], still) < np.bincount(up[at], bad[at])
            better = np.flatnonzero(improved[up[at]])
            decoded.put(at[better], values.take(better))
            rows.times[at[better]], bad[at[better]] = again.times[better], still[better]
        self.forced += int(bad.sum())
        kept = np.flatnonzero(~self._repaired(decoded, bad))
        self._exceptions.add_strays(decoded)
        own = [column.name for column in self._columns]
        decoded = DecodedRows.joined([decoded.take(kept)], own)
        rows = rows.take(kept)
        rows.codes, rows.values = codes_of(self._columns, decoded, kept.size), decoded.values
        rows.join(name)
        return Drawn(name, rows, decoded, parent)

    def _attempt(self, parent: Drawn, rows: Rows) -> tuple[Rows, DecodedRows, Array]:
        """With the ancestors' columns that the rules name, and which rows break one."""
        chain, up = self._member.chain, rows.up
        blank = Drawn(self._member.name, rows, DecodedRows(), parent)
        above = blank.beside(self._places, self._above)
        order, walk = self._order, None
        if chain and up.size:
            bounds = times.bounds(order, self._rules, self._above, above) if order else None
            if bounds and self._member.timeline:  # Its times are drawn already.
                timed = ~np.isnan(rows.times)
                rows.times[timed] = np.fmin(np.fmax(rows.times, bounds[0]), bounds[1])[timed]
            walk = self._member.walk(chain, rows, self._rng, bounds)
            walk.draw()
        own, firsts = self._decoded(rows, np.arange(up.size)), np.arange(up.size) - rows.place
        decoded = DecodedRows(own.pieces | above.pieces, own.values | above.values)
        self._hold(decoded, decoded.take(firsts))
        bad = np.zeros(up.size, bool)
        if self._enforcer is None or not up.size:
            return rows, decoded, bad
        at = self._enforcer.settle(decoded)
        at = at[~self._exceptions.excused(decoded)[0][at]]
        outcomes = [x for x in chain.outcomes if x not in chain.clock] if chain else []
        moving = [x for x in outcomes if chain and chain.features[x.feature].kind == "column"]
        moving = [x for x in moving if not x.constant]
        for _ in range(_ROW_TRIES):
            if not (walk and moving and at.size):
                break
            walk.redraw((at[rows.place[at] == x] for x in np.unique(rows.place[at])), moving)
            part = decoded.take(at)
            part.put(np.arange(at.size), self._decoded(rows, at))
            self._hold(part, decoded.take(at))
            still = self._enforcer.settle(part, reconciled=True)
            decoded.put(at, part)
            at = at[still]
        bad[at] = True
        return rows, decoded, bad

    def _decoded(self, rows: Rows, at: Array) -> DecodedRows:
        decoded = decode(self._columns, rows.codes[:, at], {}, self._rng)
        if self._order:
            times.put(decoded, self._order, rows.times[at])
        return decoded

    def _hold(self, decoded: DecodedRows, constant: DecodedRows) -> None:
        """Copy the constant columns, and draw again what hangs on them or on the time."""
        held = {*self._constant, self._member.order}
        if self._constant:
            decoded.put(np.arange(len(decoded)), constant, self._constant)
        hanging = {c.name for c in self._columns if c.anchor and c.anchor.column in held} - held
        draw_values(self._columns, decoded, hanging, self._rng)

    def _repaired(self, decoded: DecodedRows, bad: Array) -> Array:
        """Returns the rows that are beyond repair."""
        at = np.flatnonzero(bad)
        for start in range(0, at.size, _REPAIRED_ROWS):
            assert self._enforcer is not None
            part = decoded.take(some := at[start : start + _REPAIRED_ROWS])
            with contextlib.suppress(TabveilError):
                self._enforcer.repair(part)
            bad[some] = False
            bad[some[self._enforcer.settle(part, reconciled=True)]] = True
            decoded.put(some, part)
        return bad


def codes_of(columns: Sequence[Column], decoded: DecodedRows, rows: int) -> Array:
    codes = [column.codes[decoded.pieces[column.name]] for column in columns]
    return np.array(codes, np.uint8).reshape(len(columns), rows)
