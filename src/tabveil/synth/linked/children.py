"""Draw one table's rows for their parents, and make them meet the rules.

A row that breaks a rule is drawn again within its bins, then from the model with its time kept, and
then with all of its siblings. What still fails is altered at random, or else left out.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tabveil.columns.decode import DecodedRows, decode, draw_values
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.window import Rows
from tabveil.rules.enforce import Enforcer
from tabveil.rules.exceptions import Exceptions
from tabveil.rules.tables import Place
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import TabveilError
from tabveil.synth.linked import times, totals
from tabveil.synth.linked.chain import Chain, Outcome
from tabveil.synth.linked.changes import Follower
from tabveil.synth.linked.family import Family, gather, optional
from tabveil.synth.linked.member import rules_across
from tabveil.synth.linked.population import blank_rows
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.linked.walk import Walk, turns
from tabveil.synth.release.constraints import rules_of
from tabveil.synth.release.thinning import movable, thin

_ROW_TRIES, _FAMILY_TRIES, _REPAIRED_ROWS = 6, 5, 2000


@dataclass(frozen=True)
class Drawn:
    name: str
    rows: Rows
    decoded: DecodedRows
    parent: "Drawn | None" = None
    children: dict[str, tuple[Array, DecodedRows]] = field(default_factory=dict)
    """Of each table below that is drawn: its rows' parents, and their cells."""

    def beside(self, places: Mapping[str, Place], above: Sequence[Column]) -> DecodedRows:
        """Its own columns, which are not copied, and those of its ancestors or their only child."""
        found = DecodedRows(dict(self.decoded.pieces), dict(self.decoded.values))
        for column in above:
            (table, name), drawn, at = places[column.name], self, np.arange(len(self.rows))
            while table not in (drawn.name, *drawn.children) and drawn.parent:
                drawn, at = drawn.parent, drawn.rows.up[at]
            source = drawn.decoded
            if table != drawn.name:
                (up, source), child = drawn.children[table], np.full(len(drawn.rows), -1)
                child[up] = np.arange(up.size)
                at = child[at]
            gather(found, column, source, name, at)
        return found


Block = dict[str, Drawn]
"""Some people's rows in each table."""


class Children:
    def __init__(self, record: TreeRecord, name: str, rng: np.random.Generator) -> None:
        self._member = member = record.members[name]
        self._columns, self._rng, self._places = member.columns, rng, record.names.seen(name)
        self._members, self._order = record.members, member.time
        self._constant = member.constant
        parts = rules_across(record.names, name, member.all_rules)
        named = [
            *(x for part in parts for x in part.rule.columns),
            *(x.text for x in member.changes),
        ]
        self._above = [optional(x, x.name) for x in record.above(name, named)]
        both = [*self._columns, *self._above]
        fixed = {*self._constant, member.order or "", *(x.name for x in self._above)}
        self._totals = totals.Totals(record, name, parts, both, rng)
        self._family = Family([*parts, *self._totals.limits], both, fixed)
        self._follower = Follower(member.changes, both, rng)
        self._loose = [x.name for x in self._columns if x.name not in self._follower.held]
        own = member.own.record.all_rules if member.own else ()
        self._rules = [*rules_of(own, self._columns), *self._family.by_row]
        both, fixed = [*both, *self._family.columns], fixed | {x.name for x in self._family.columns}
        tendencies = member.own.record.tendencies if member.own else ()
        free = [x.name not in fixed for x in self._columns]
        self._hollows = movable(member.own.record.hollows if member.own else (), free)
        self._exceptions = Exceptions(tendencies, self._rules, both, rng, fixed)
        rules = [*self._rules, *self._exceptions.rules]
        is_bound = rules or any(column.formula for column in self._columns)
        held = fixed | self._follower.held
        self._enforcer = Enforcer(rules, both, {}, rng, fixed=held) if is_bound else None
        self._mender = Enforcer(rules, both, {}, rng, fixed=fixed)
        """For it, a rule comes before a column's change."""
        self.totals = self._totals.places
        """The parent's columns that are worked out from these rows."""
        self.forced = 0
        """The rows so far that the model could not supply."""

    def of(self, parent: Drawn) -> Drawn:
        blank = blank_rows(self._members, self._member, parent.rows, self._rng, set())
        name, up = self._member.name, blank.up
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
        if self._family.columns:
            decoded = self._family.beside(decoded, rows, np.arange(up.size))
        kept = np.flatnonzero(~self._repaired(decoded, bad))
        self._exceptions.add_strays(decoded)
        kept = self._family.passing(decoded, rows, kept)
        own = [column.name for column in self._columns]
        decoded = DecodedRows.joined([decoded.take(kept)], own)
        rows = rows.take(kept)
        rows.codes, rows.values = codes_of(self._columns, decoded, kept.size), decoded.values
        rows.join(name)
        parent.children[name] = rows.up, decoded
        return Drawn(name, rows, decoded, parent)

    def total(self, drawn: Drawn) -> None:
        """Work out the parent's `totals`. Those of this table's own columns must be done."""
        if self.totals and drawn.parent:
            decoded = drawn.beside(self._places, self._above)
            self._totals.work_out(drawn.parent.decoded, decoded, drawn.rows)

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
        elif self._member.own and up.size:
            rows.codes = self._member.own.plain.draws(up.size, self._rng)
        everyone = np.arange(up.size)
        thin(rows.codes, self._hollows if up.size else (), 1, self._rng)
        own, firsts = self._decoded(rows, everyone), everyone - rows.place
        decoded = DecodedRows(own.pieces | above.pieces, own.values | above.values)
        self._hold(decoded, decoded.take(firsts))
        if self._member.changes and up.size:
            # The amounts that a change reads are held from then on, so they are mended first.
            part = self._family.beside(decoded, rows, everyone, blank=True)
            self._enforced(part, rows, everyone, walk, held=False)
            decoded.put(everyone, part, own.pieces)
            self._follow(decoded, rows)
            self._hold(decoded, decoded.take(firsts))
        bad = np.zeros(up.size, bool)
        for at in (turns(rows) if self._family.columns else [everyone]) if up.size else ():
            part = self._family.beside(decoded, rows, at)
            bad[self._enforced(part, rows, at, walk)] = True
            decoded.put(at, part, own.pieces)
        return rows, decoded, bad | self._family.broken(decoded, rows)

    def _follow(self, decoded: DecodedRows, rows: Rows) -> None:
        """Draw the changes, and then the other columns again, given the codes that came of them."""
        self._follower.follow(decoded, rows)
        rows.codes[:], everyone = codes_of(self._columns, decoded, len(rows)), np.arange(len(rows))
        if (chain := self._member.chain) and (moving := self._moving(chain, self._loose)):
            Walk(replace(chain, outcomes=moving, timing=None), rows, self._rng).draw()
            decoded.put(everyone, self._decoded(rows, everyone), self._loose)

    def _moving(self, chain: Chain, names: Sequence[str]) -> list[Outcome]:
        """The outcomes that can be drawn again for one row."""
        features = {x: chain.features[x.feature] for x in chain.outcomes if x not in chain.clock}
        columns = {x: self._columns[y.number] for x, y in features.items() if y.kind == "column"}
        return [x for x, y in columns.items() if y.name in names and not x.constant]

    def _enforced(
        self, decoded: DecodedRows, rows: Rows, places: Array, walk: Walk | None, held: bool = True
    ) -> Array:
        """`decoded` holds the rows at `places`. Returns those of them that still break a rule.

        With `held`, the changed columns and all that they read stay as they are.
        """
        if self._enforcer is None:
            return places[:0]
        enforcer = self._enforcer if held else self._mender
        names = self._loose if held else [x.name for x in self._columns]
        at = enforcer.settle(decoded)
        at = at[~self._exceptions.excused(decoded)[0][at]]
        moving = self._moving(walk.chain, names) if walk else []
        for _ in range(_ROW_TRIES):
            if not (walk and moving and at.size):
                break
            some = places[at]
            walk.redraw((some[rows.place[some] == x] for x in np.unique(rows.place[some])), moving)
            part = decoded.take(at)
            part.put(np.arange(at.size), self._decoded(rows, some), names)
            self._hold(part, decoded.take(at))
            still = enforcer.settle(part, reconciled=True)
            decoded.put(at, part)
            at = at[still]
        return places[at]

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
        bases = held | self._follower.held
        hanging = {c.name for c in self._columns if c.anchor and c.anchor.column in bases} - held
        draw_values(self._columns, decoded, hanging - self._follower.held, self._rng)

    def _repaired(self, decoded: DecodedRows, bad: Array) -> Array:
        """Returns the rows that are beyond repair."""
        at = np.flatnonzero(bad)
        for start in range(0, at.size, _REPAIRED_ROWS):
            part = decoded.take(some := at[start : start + _REPAIRED_ROWS])
            with contextlib.suppress(TabveilError):
                self._mender.repair(part)
            bad[some] = False
            bad[some[self._mender.settle(part, reconciled=True)]] = True
            decoded.put(some, part)
        return bad


def codes_of(columns: Sequence[Column], decoded: DecodedRows, rows: int) -> Array:
    codes = [column.codes[decoded.pieces[column.name]] for column in columns]
    return np.array(codes, np.uint8).reshape(len(columns), rows)
