"""Apply a transport that never sees the secrets.

A row's *tell* is how far its cells move the chances of the secrets from what its kept cells say. A
release hides the secrets if the rows that end at any one place have tells that cancel. The cheapest
such channel gives each new level z a chance that falls exponentially with

    cost(old level, z) + potential(z) + tell . potentials(z)

as in entropic optimal transport. The first potential holds the shares, and the others make the
tells cancel. Each is a sum of terms: one for z alone, and one for z beside each kept column and
each column that was released just before.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tabveil.hiding import folds, support
from tabveil.hiding.costs import move_costs, with_followers
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import Weights, section
from tabveil.hiding.problem import Roles, length, take
from tabveil.hiding.transport import posterior
from tabveil.runtime.arrays import Array

CLASSES, WINDOW, MOST_TELLS = 8, 24, 6
"""Judgements, for time: a column's classes where it conditions another, the earlier columns that
condition one, and the dimensions of a tell."""
_CHUNK = 4096  # Rows drawn at once. A judgement, for memory.


@functools.lru_cache(1024)
def _classes(field: RealColumn) -> Array:
    return field.level_classes(CLASSES, 2 * CLASSES)


def indicators(field: RealColumn, levels: Array) -> Array:
    """(classes, rows), from the column's levels."""
    classes = _classes(field)
    return (classes.take(levels) == np.c_[: classes.max() + 1]).astype(np.float32)


def kept_context(roles: Roles, rows: Rows) -> Array:
    """(classes, rows): a row of ones, then each kept column's classes."""
    each = (indicators(f.binned, f.binned.levels[rows[f.name]]) for f in roles.kept)
    return np.vstack([np.ones((1, length(rows)), np.float32), *each])


def tells(arrays: Weights, chances: Array, kept: Array) -> Array:
    """(1 + dimensions, rows): a row of ones, for the potential that holds shares, and the tells."""
    return np.vstack([kept[:1], arrays["axes"] @ (chances - arrays["floor"] @ kept)])


def level_costs(roles: Roles, arrays: Weights) -> list[Array]:
    """(new level, old level), for each column in the `order`."""
    fields = (with_followers(roles, roles.binned[roles.free[j].name]) for j in arrays["order"])
    weighted = zip(fields, arrays["weights"], strict=True)
    return [(weight * move_costs(field).T).astype(np.float32) for field, weight in weighted]


class ScoredRows(NamedTuple):
    """Rows, and what follows from them. Each array's last axis is the row."""

    rows: Rows
    chances: Array
    """Of each group of the secrets."""
    kept: Array
    tell: Array

    def batch(self, step: int, size: int) -> "ScoredRows":
        count = length(self.rows)
        picks = (step * size + np.arange(min(size, count))) % count
        arrays = (x.take(picks, 1) for x in (self.chances, self.kept, self.tell))
        return ScoredRows(take(self.rows, picks), *arrays)


class ColumnMove(NamedTuple):
    """One column's move. `own` and `paired` are its potentials, (1 + dimensions, levels, rows)."""

    costs: Array
    chances: Array
    """Both are (levels, rows)."""
    levels: Array
    own: Array
    paired: Array
    context: Array
    """(classes, rows): the earlier columns, as released."""


class PotentialMover:
    def __init__(self, roles: Roles, arrays: Weights) -> None:
        """It reads `order`, `weights`, `temperatures` and the barred pairs."""
        self.roles, self.order = roles, arrays["order"].tolist()
        self.fields = [roles.binned[roles.free[j].name] for j in self.order]
        self.costs = level_costs(roles, arrays)
        names = [field.name for field in self.fields]
        self._temperatures = dict(zip(names, arrays["temperatures"].tolist(), strict=True))
        self._fixed = [f.name for f in (*roles.kept, *roles.free) if f.name not in names]
        self._support = support.Support(roles, arrays)
        self.edges = np.cumsum([0, *(_classes(f).max() + 1 for f in self.fields)])

    def window(self, place: int) -> slice:
        """The classes of the columns that condition the one at `place` in the order."""
        return slice(self.edges[max(0, place - WINDOW)], self.edges[place])

    def steps(
        self,
        potentials: Weights,
        sample: ScoredRows,
        pick: Callable[[Array], Array],
    ) -> Iterator[ColumnMove]:
        rows, secret_chances, kept, tell = sample
        thrift = np.exp(potentials["thrifts"] @ secret_chances)
        own, costs, charged = [], [], {}
        for j, field, table in zip(self.order, self.fields, self.costs, strict=True):
            own.append(_at(potentials[f"{j}.own"], kept))
            costs.append(table.take(field.levels[rows[field.name]], 1))
            # Among levels that cost the same, a row goes to each as often as real rows do.
            rarity = -self._temperatures[field.name] * np.log(field.shares, dtype=np.float32)
            charged[field.name] = costs[-1] * thrift + _charge(own[-1], tell) + rarity[:, None]
        fixed = {name: rows[name] for name in self._fixed}
        choice = self._support.choice(charged, self._temperatures, fixed)
        released = np.empty((self.edges[-1], length(rows)), np.float32)
        for place, (j, field) in enumerate(zip(self.order, self.fields, strict=True)):
            context = released[self.window(place)]
            paired = _at(potentials[f"{j}.paired"], context)
            chances = choice.chances(field.name, _charge(paired, tell))
            levels = pick(chances)
            choice.fix(field.name, levels)
            released[self.edges[place] : self.edges[place + 1]] = indicators(field, levels)
            yield ColumnMove(costs[place], chances, levels, own[place], paired, context)


def _at(terms: Array, context: Array) -> Array:
    dimensions, levels, classes = terms.shape
    flat = terms.reshape(dimensions * levels, classes) @ context
    return flat.reshape(dimensions, levels, -1)


def _charge(potentials: Array, tell: Array) -> Array:
    return np.asarray(np.einsum("dlr,dr->lr", potentials, tell))


def largest_shapes(roles: Roles) -> dict[str, tuple[int, ...]]:
    """Of a channel's arrays, by the last part of their names. A saved one is held to them."""
    groups, columns = sum(roles.group_counts), len(roles.free)
    levels = max(field.size for field in roles.binned.values())
    kept = 1 + sum(_classes(f.binned).max() + 1 for f in roles.kept)
    return {
        "first": (posterior.width(roles), folds.MOST * (posterior.UNITS + groups)),
        "last": (folds.MOST, groups, posterior.UNITS),
        "floor": (groups, kept),
        "axes": (MOST_TELLS, groups),
        "thrifts": (groups,),
        "own": (1 + MOST_TELLS, levels, kept),
        "paired": (1 + MOST_TELLS, levels, WINDOW * 3 * CLASSES),
        **dict.fromkeys(("weights", "temperatures"), (columns,)),
    }


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    """A number is drawn anew within its range, or its digits would show that it had not moved."""
    mover = PotentialMover(roles, arrays)
    result = {field.name: rows[field.name].copy() for field in mover.fields}
    with threadpool_limits(1, "blas"):
        for start in range(0, length(rows), _CHUNK):
            part = take(rows, slice(start, start + _CHUNK))
            chances = posterior.chances(section(arrays, "net."), roles, part)
            kept = kept_context(roles, part)
            sample = ScoredRows(part, chances, kept, tells(arrays, chances, kept))
            steps = mover.steps(arrays, sample, lambda x: support.pick_evenly(x, rng))
            for field, step in zip(mover.fields, steps, strict=True):
                before = field.levels[part[field.name]]
                stays = (step.levels == before) & (before >= field.ordered)
                cells = np.where(stays, part[field.name], field.members(step.levels, rng))
                result[field.name][start : start + _CHUNK] = cells
    return result
