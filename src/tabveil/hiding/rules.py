"""Make every released row satisfy the schema's rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.hiding.field import Field
from tabveil.hiding.output import Spelled, decoded_of
from tabveil.hiding.problem import Roles, Rows, length, take
from tabveil.rules.evaluate import Evaluator
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import TabveilError

_REDRAWS, _TRIES, _ROUNDS = 3, 24, 12  # Of `mend`'s remedies. Judgements, for time.


def ruled(roles: Roles) -> list[Field]:
    """The changeable columns that some rule names."""
    return [f for f in roles.useful if any(f.name in rule.columns for rule in roles.rules)]


def broken(roles: Roles, rows: Rows) -> Array:
    mender = RuleMender(roles, (), np.random.default_rng(0))
    return mender.faults(rows, np.arange(length(rows))).sum(0) > 0


@dataclass(frozen=True, eq=False)
class RuleMender:
    """Its methods take some `rows`, and their `places` in the whole table."""

    roles: Roles
    kept: Sequence[Spelled]
    rng: np.random.Generator

    def _evaluator(self, rows: Rows, places: Array) -> Evaluator:
        named = {name for rule in self.roles.rules for name in rule.columns}
        fields = [f for f in self.roles.released if f.name in named] or self.roles.useful[:1]
        fixed, every = {s.name: s for s in self.kept}, np.arange(len(places))
        spelled = [
            fixed[f.name].take(places)
            if f.name in fixed
            else Spelled.of(f, rows[f.name]).take(every)
            for f in fields
        ]
        columns = [s.as_values() for s in spelled]
        return Evaluator({c.name: c for c in columns}, decoded_of(spelled, columns))

    def faults(self, rows: Rows, places: Array) -> Array:
        """(rules, rows): which rules each row breaks."""
        evaluator = self._evaluator(rows, places)
        return np.array([evaluator.broken(rule.tree) for rule in self.roles.rules])

    def mend(self, before: Rows, after: Rows, redraw: Callable[[Array], Rows]) -> Rows:
        """A row that breaks a rule is drawn again. If that fails, it borrows cells from other rows.

        Going back to the true row would give the secret away, so that comes only after both.
        """
        after = {name: cells.copy() for name, cells in after.items()}

        def borrow(places: Array) -> Rows:
            return self._borrowed(take(after, places), places, after)

        def revert(places: Array) -> Rows:
            return take(before, places)

        bad = np.flatnonzero(self.faults(after, np.arange(length(after))).any(0))
        for remedy in [*[redraw] * _REDRAWS, borrow, borrow, revert, *[borrow] * _ROUNDS]:
            if not bad.size:
                break
            new = remedy(bad)
            for field in self.roles.useful:
                after[field.name][bad] = new[field.name]
            bad = bad[self.faults(take(after, bad), bad).any(0)]
        if bad.size:
            rule = self.roles.rules[self.faults(take(after, bad[:1]), bad[:1]).argmax()]
            raise TabveilError(
                f"Some rows break the rule {rule.text!r}, and no change to their changeable cells "
                "mends them. Correct those rows or the rule, or take its columns out of --keep."
            )
        return after

    def _borrowed(self, rows: Rows, places: Array, donors: Rows) -> Rows:
        """For each row, the nearest of those candidates that break the fewest rules."""
        best, least = rows, self.faults(rows, places).sum(0) * 1e9
        for candidate in self._candidates(rows, places, donors):
            cost = self.faults(candidate, places).sum(0) * 1e9
            cost += self.roles.distortion(rows, candidate)
            best = {name: np.where(cost < least, candidate[name], best[name]) for name in best}
            least = np.minimum(cost, least)
        return best

    def _candidates(self, rows: Rows, places: Array, donors: Rows) -> Iterator[Rows]:
        free = {f.name: f for f in ruled(self.roles)}
        for name, formula in (pair for rule in self.roles.rules for pair in rule.definitions()):
            if (field := free.get(name)) and field.numeric:
                value = self._evaluator(rows, places).value(formula).numbers
                cells = field.nearest((value - field.scale[0]) / field.scale[1])
                yield rows | {name: np.broadcast_to(cells, len(places))}
        choices = [[name] for name in free]
        choices += [[name for name in rule.columns if name in free] for rule in self.roles.rules]
        for names in {tuple(names): None for names in choices if names}:
            for _ in range(_TRIES):
                picks = self.rng.integers(length(donors), size=len(places))
                yield rows | {name: donors[name][picks] for name in names}
