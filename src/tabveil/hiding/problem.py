"""What every solver takes, and what it gives back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.logic.relations import Derived, Lookup, Relation, enforced, fixes, sources
from tabveil.hiding.settings import Training
from tabveil.leakage.measures import combined
from tabveil.leakage.terms import Measure
from tabveil.rules.parse import Rule
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError
from tabveil.runtime.events import checkpoint, report

T = TypeVar("T")
EVEN_RATIO = 1.5  # A judgement.
"""At 1, a small group far from the rest would stay exposed unless all paid as much as it."""
MOST_EVEN_GROUPS = 256  # A judgement: each pair of groups is a constraint.
_PROBED = 2000  # Rows on which a change is followed through the logic. A judgement.
_LEAST_WEIGHT = 0.1  # A judgement.
"""A trip's length is tiny beside the spread of its end, but no solver may treat it as free."""


class UnsuitedMethod(SettingError):
    """A method cannot solve this problem. Another may."""

    setting = "method"


@dataclass(frozen=True, eq=False)
class Roles:
    """In the thesis's letters, X is `secrets` and Y is `useful`. Z is Y changed, beside `kept`."""

    secrets: tuple[RealColumn, ...]
    kept: tuple[RealColumn, ...]
    useful: tuple[RealColumn, ...]
    full: bool = True
    """Whether the mechanism sees the secrets."""
    rules: tuple[Rule, ...] = ()
    dropped: tuple[str, ...] = ()
    logic: tuple[Relation, ...] = ()
    """In the order in which they are enforced."""

    @cached_property
    def gaps(self) -> tuple[RealColumn, ...]:
        gaps = (relation.gap for relation in self.logic if isinstance(relation, Derived))
        return tuple(gap for gap in gaps if gap and len(gap.texts) > 1)

    @cached_property
    def free(self) -> tuple[RealColumn, ...]:
        """What a solver draws: the changeable columns that no relation fixes, and the gaps."""
        fixed = {relation.field for relation in self.logic if fixes(relation)}
        return (*(f for f in self.useful if f not in fixed), *self.gaps)

    @property
    def observed(self) -> tuple[RealColumn, ...]:
        """What a channel reads."""
        return (*(self.secrets if self.full else ()), *self.kept, *self.free)

    @property
    def needed(self) -> tuple[RealColumn, ...]:
        """The columns that a table must have to be released."""
        return self.fields if self.full else self.released

    @property
    def modelled(self) -> tuple[RealColumn, ...]:
        return (*self.secrets, *self.kept, *self.free)

    @property
    def visible(self) -> tuple[RealColumn, ...]:
        """What an attacker reads, or can work out."""
        return (*self.released, *self.gaps)

    @property
    def released(self) -> tuple[RealColumn, ...]:
        return (*self.kept, *self.useful)

    @property
    def fields(self) -> tuple[RealColumn, ...]:
        return (*self.secrets, *self.released)

    def followers(self, gate: RealColumn) -> Iterator[tuple[RealColumn, Array]]:
        """Each column that `gate` decides, with its cell for each of the gate's."""
        cells = {gate.name: np.arange(len(gate.texts))}
        for relation in self.logic:
            if isinstance(relation, Lookup) and relation.gate.name in cells and fixes(relation):
                cells[relation.field.name] = relation.forced[cells[relation.gate.name]]
                yield relation.field, cells[relation.field.name]

    def with_followers(self, gate: RealColumn) -> RealColumn:
        """A column that decides others has the cost of their changes too."""
        each = [(follower, cells[gate.middles]) for follower, cells in self.followers(gate)]
        more = sum(follower.cost(cells[:, None], cells) for follower, cells in each)
        return replace(gate, costs=gate.move_costs() + more) if each else gate

    @cached_property
    def binned(self) -> dict[str, RealColumn]:
        """Each visible column's `binned`, cut again wherever a column that it decides jumps. So a
        number that is drawn anew within its range hardly changes any other."""
        result = {}
        for column in self.visible:
            result[column.name] = column.binned
            for follower, cells in self.followers(column):
                jumps = follower.cost(cells[:-1], cells[1:])
                result[column.name] = result[column.name].split_at(jumps)
        return result

    def groups(self, rows: Rows) -> Array:
        """For each row, one code for its groups in all the secrets, among those that occur."""
        return combined((f.groups[rows[f.name]] for f in self.secrets), length(rows))

    @property
    def group_counts(self) -> list[int]:
        return [int(f.groups.max()) + 1 for f in self.secrets]

    def group_places(self, rows: Rows) -> Array:
        """`groups`, among all that could occur, so that every table has the same codes."""
        codes = [f.groups[rows[f.name]] for f in self.secrets]
        return np.asarray(np.ravel_multi_index(codes, self.group_counts))

    def distortion(self, before: Rows, after: Rows) -> Array:
        """For each row, the mean over the changeable columns."""
        return np.asarray(sum(f.cost_in(before, after) for f in self.useful)) / len(self.useful)

    def behind(self, names: Iterable[str]) -> set[str]:
        """Those columns, and all from which they are worked out."""
        found = set(names)
        for relation in reversed(self.logic):
            if relation.field.name in found:
                found.update(sources(relation))
        return found

    def in_force(self, moved: Iterable[str]) -> list[Relation]:
        """The relations that are declared, or that a change to the `moved` columns could break."""
        names, found = set(moved), []
        for relation in self.logic:
            if relation.declared or names & {relation.field.name, *sources(relation)}:
                found.append(relation)
                names.add(relation.field.name)
        return found


@dataclass(frozen=True, eq=False)
class HideProblem:
    """Minimise the leakage of X into Z, with a mean distortion of at most a budget."""

    roles: Roles
    rows: Rows
    held_out: Array
    """For each row, whether it is kept from the solver, so that an attacker can be scored on it."""
    measure: Measure = field(default_factory=Measure)
    training: Training = field(default_factory=Training)
    retain_bits: float | None = None
    """The privacy funnel's floor on I(Y;Z), which takes the place of the budget."""
    keep_shares: bool = False
    """Whether each column's own distribution must stay as it is."""
    even: bool = False
    """Whether no group of the secrets may have over `EVEN_RATIO` times another's distortion."""
    barred: Array = field(default_factory=lambda: np.zeros((0, 4), np.uint16))
    """The pairs of values that no released row may have. See `support`."""

    @cached_property
    def fitted(self) -> Rows:
        return take(self.rows, ~self.held_out)

    @cached_property
    def weights(self) -> Array:
        """For each free column, the distortion that a unit of its own cost brings, with what it
        changes in the columns that follow from it. Without logic, all are 1 / columns."""
        roles, rng = self.roles, np.random.default_rng(0)
        rows, result = enforced(roles.logic, resample(self.rows, _PROBED, rng)), []
        for free in roles.free:
            after = rows | {free.name: rng.permutation(rows[free.name])}
            logic = [x for x in roles.in_force([free.name]) if x.field is not free]
            after, own = enforced(logic, after), free.cost_in(rows, after).sum()
            whole = sum(f.cost_in(rows, after).sum() for f in {free, *(x.field for x in logic)})
            weight = (whole - own * (free in roles.gaps)) / own if own else 1
            result.append(max(round(weight, 6), _LEAST_WEIGHT))
        return np.array(result) / len(roles.useful)


@dataclass(frozen=True, eq=False)
class Channel:
    """A random map from rows to changed rows. `kind` names the function that reads `arrays`."""

    kind: str = "none"
    arrays: dict[str, Array] = field(default_factory=dict)
    strength: float = 1.0
    """It scales the distortion: the chance that a row passes through the map, and does not stay."""


def take(rows: Rows, which: Array | slice) -> Rows:
    return {name: cells[which] for name, cells in rows.items()}


def length(rows: Rows) -> int:
    return len(next(iter(rows.values())))


def chunks(count: int, size: int = 8192) -> Iterator[slice]:
    """So many rows at once, for memory. A run can stop before each."""
    for start in range(0, count, size):
        checkpoint()
        yield slice(start, start + size)


def tracked(stage: str, items: Sequence[T]) -> Iterator[T]:
    """The items, with the share that is done reported before each and after the last."""
    for done, item in enumerate(items):
        report(stage, done / len(items))
        yield item
    report(stage, 1)


def resample(rows: Rows, count: int, rng: np.random.Generator) -> Rows:
    """`count` rows in random order, each as often as any other, to within one."""
    return take(rows, np.resize(rng.permutation(length(rows)), count))


def choose(chances: Array, rng: np.random.Generator) -> Array:
    """One index for each row of `chances`."""
    total = np.cumsum(chances, axis=1, dtype=float)
    return (total <= rng.random((len(total), 1)) * total[:, -1:]).sum(1)
