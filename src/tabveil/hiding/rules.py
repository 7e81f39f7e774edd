"""Make every released row satisfy the schema's rules, and hold no barred pair of values."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.logic.relations import Derived, Relation, enforced
from tabveil.hiding.output import TextColumn, decoded_of
from tabveil.hiding.problem import Roles, length, take
from tabveil.hiding.support import Support
from tabveil.rules.evaluate import Evaluator
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SchemaError
from tabveil.runtime.events import checkpoint

_REDRAWS, _TRIES, _ROUNDS = 3, 24, 12  # Of `mend`'s remedies. Judgements, for time.
_FARTHEST = 0.5
"""A judgement: the most distortion of a row that borrowing may spend on a barred pair. An outlier
has no row near it, and goes back to its true cells instead."""


def ruled(roles: Roles) -> list[RealColumn]:
    """The free columns that some rule names, or that a named one is worked out from."""
    names = roles.behind(name for rule in roles.rules for name in rule.columns)
    return [f for f in roles.free if f.name in names]


def broken(roles: Roles, rows: Rows) -> Array:
    mender = RuleMender(roles, (), (), np.random.default_rng(0))
    return mender.faults(rows, np.arange(length(rows))).sum(0) > 0


@dataclass(frozen=True, eq=False)
class RuleMender:
    """Its methods take some `rows`, and their `places` in the whole table."""

    roles: Roles
    logic: Sequence[Relation]
    """What is enforced anew after each change."""
    kept: Sequence[TextColumn]
    rng: np.random.Generator
    support: Support | None = None
    moving: Collection[str] = ()

    def _evaluator(self, rows: Rows, places: Array) -> Evaluator:
        named = {name for rule in self.roles.rules for name in rule.columns}
        fields = [f for f in self.roles.released if f.name in named] or self.roles.useful[:1]
        fixed, every = {s.name: s for s in self.kept}, np.arange(len(places))
        spelled = [
            fixed[f.name].take(places)
            if f.name in fixed
            else TextColumn.worked_out(f, rows).take(every)
            for f in fields
        ]
        columns = [s.as_values() for s in spelled]
        return Evaluator({c.name: c for c in columns}, decoded_of(spelled, columns))

    def faults(self, rows: Rows, places: Array) -> Array:
        """(rules + 2, rows): which rules each row breaks, whether a formula that was found takes it
        below 0 in a column that never is, and whether it has a barred pair."""
        found = (x.field for x in self.logic if isinstance(x, Derived) and not x.declared)
        negative = np.zeros(len(places), bool)
        for field in (f for f in found if f.values[0] >= 0):
            negative |= field.numbers_in(rows) < 0
        barred = np.zeros(len(places), bool)
        if self.support:
            barred = self.support.impossible(rows, self.moving)
        if not self.roles.rules:
            return np.array([negative, barred])
        evaluator = self._evaluator(rows, places)
        each = (evaluator.broken(rule.tree) for rule in self.roles.rules)
        return np.array([*each, negative, barred])

    def mend(self, before: Rows, after: Rows, redraw: Callable[[Array], Rows]) -> Rows:
        """A row that breaks a rule is drawn again. If that fails, it borrows cells from other rows.

        Going back to the true row would give the secret away, so that comes only after both.
        """

        def borrow(places: Array) -> Rows:
            return self._borrowed(take(after, places), places, after)

        def revert(places: Array) -> Rows:
            return enforced(self.logic, take(before, places))

        bad = np.flatnonzero(self.faults(after, np.arange(length(after))).any(0))
        after = {name: cells.copy() for name, cells in after.items()} if bad.size else after
        for remedy in [*[redraw] * _REDRAWS, borrow, borrow, revert, *[borrow] * _ROUNDS]:
            if not bad.size:
                break
            checkpoint()
            for name, cells in remedy(bad).items():
                after[name][bad] = cells
            bad = bad[self.faults(take(after, bad), bad).any(0)]
        # A true row may be negative or barred: it is a new one, unlike those that were fitted.
        if bad.size and (left := self.faults(take(after, bad), bad)[:-2].any(1)).any():
            rule = self.roles.rules[left.argmax()]
            raise SchemaError(
                f"Some rows break the rule {rule.text!r}, and no change to their changeable cells "
                "mends them. Correct those rows or the rule, or take its columns out of --keep."
            )
        return after

    def _borrowed(self, rows: Rows, places: Array, donors: Rows) -> Rows:
        """For each row, the nearest of those candidates that break the fewest rules."""
        severity = np.append(np.full(len(self.roles.rules) + 1, 1e9), _FARTHEST)
        best, least = rows, severity @ self.faults(rows, places)
        for candidate in (enforced(self.logic, x) for x in self._candidates(rows, places, donors)):
            checkpoint()
            cost = severity @ self.faults(candidate, places)
            cost += self.roles.distortion(rows, candidate)
            best = {name: np.where(cost < least, candidate[name], best[name]) for name in best}
            least = np.minimum(cost, least)
        return best

    def _candidates(self, rows: Rows, places: Array, donors: Rows) -> Iterator[Rows]:
        free = {f.name: f for f in ruled(self.roles)}
        for name, formula in (pair for rule in self.roles.rules for pair in rule.definitions()):
            if (field := free.get(name)) and field.numeric:
                cells = field.closest(self._evaluator(rows, places).value(formula).numbers)
                yield rows | {name: np.broadcast_to(cells, len(places))}
        choices = [[name] for name in free]
        behind = (self.roles.behind(rule.columns) for rule in self.roles.rules)
        choices += [[name for name in free if name in names] for names in behind]
        if self.support:
            moving = [f.name for f in self.roles.free if f.name in self.moving]
            behind = (
                self.roles.behind([x.field.name]) for x in self.logic if isinstance(x, Derived)
            )
            choices += [moving, *([name for name in moving if name in names] for names in behind)]
        for names in {tuple(names): None for names in choices if names}:
            for _ in range(_TRIES):
                picks = self.rng.integers(length(donors), size=len(places))
                yield rows | {name: donors[name][picks] for name in names}
