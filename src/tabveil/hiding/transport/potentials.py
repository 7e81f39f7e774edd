"""Apply a transport that never sees the secrets.

A row's *residual* is the posterior of its secrets, less the regression of that on its kept cells. A
release hides the secrets if the rows that are released at any one point have residuals of mean 0.
The cheapest such channel gives each new level z a chance that falls exponentially with

    cost(old level, z) + potential(z) + residual . potentials(z)

as in entropic optimal transport. The first potential holds the shares, and the others make the
residuals cancel. Each is a sum of terms: one for z alone, and one for z beside each kept column and
each column that was released just before.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tabveil.hiding import folds, support
from tabveil.hiding.choice import RowChoice, pick_evenly
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.inputs import Weights, section
from tabveil.hiding.problem import Roles, chunks, length, take
from tabveil.hiding.transport import posterior
from tabveil.runtime.arrays import Array

CLASSES, WINDOW, MOST_AXES = 8, 24, 16
"""Judgements, for time: a column's classes where it conditions another, the earlier columns that
condition one, and the axes of a residual."""
_CHUNK = 4096  # Rows drawn at once. A judgement, for memory.


@functools.lru_cache(1024)
def _members(field: RealColumn) -> Array:
    """(classes, levels), 0 or 1."""
    classes = field.level_classes(CLASSES, 2 * CLASSES)
    return (classes == np.c_[: classes.max() + 1]).astype(np.float32)


def indicators(field: RealColumn, levels: Array) -> Array:
    """(classes, rows), from the column's levels."""
    return _members(field).take(levels, 1)


def kept_context(roles: Roles, rows: Rows) -> Array:
    """(classes, rows): a row of ones, then each kept column's classes."""
    each = (indicators(f.binned, f.binned.levels[rows[f.name]]) for f in roles.kept)
    return np.vstack([np.ones((1, length(rows)), np.float32), *each])


def level_costs(roles: Roles, arrays: Weights) -> list[Array]:
    """(new level, old level), for each column in the `order`."""
    fields = (roles.with_followers(roles.binned[roles.free[j].name]) for j in arrays["order"])
    weighted = zip(fields, arrays["weights"], strict=True)
    return [(weight * field.move_costs().T).astype(np.float32) for field, weight in weighted]


class ScoredRows(NamedTuple):
    """Rows, and what follows from them. Each array's last axis is the row."""

    rows: Rows
    chances: Array
    """Of each group of the secrets."""
    kept: Array
    residual: Array
    """A row of ones, for the potential that holds shares, and then the residual's axes."""

    def batch(self, step: int, size: int) -> "ScoredRows":
        count = length(self.rows)
        picks = (step * size + np.arange(min(size, count))) % count
        arrays = (x.take(picks, 1) for x in (self.chances, self.kept, self.residual))
        return ScoredRows(take(self.rows, picks), *arrays)


def scored(arrays: Weights, roles: Roles, rows: Rows) -> ScoredRows:
    chances = posterior.chances(section(arrays, "net."), roles, rows)
    kept = kept_context(roles, rows)
    residual = np.vstack([kept[:1], arrays["axes"] @ (chances - arrays["floor"] @ kept)])
    return ScoredRows(rows, chances, kept, residual)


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
        self._support = support.of(roles, arrays)
        self.edges = np.cumsum([0, *(len(_members(f)) for f in self.fields)])

    def window(self, place: int) -> slice:
        """The classes of the columns that condition the one at `place` in the order."""
        return slice(self.edges[max(0, place - WINDOW)], self.edges[place])

    def steps(
        self, potentials: Weights, sample: ScoredRows, pick: Callable[[Array], Array]
    ) -> Iterator[ColumnMove]:
        rows, secret_chances, kept, residual = sample
        factors = np.exp(potentials["log_factors"] @ secret_chances)
        choice = RowChoice(self._support, self._temperatures, length(rows))
        own, costs = [], []
        for j, field, table in zip(self.order, self.fields, self.costs, strict=True):
            own.append(_at(potentials[f"{j}.own"], kept))
            costs.append(table.take(field.levels[rows[field.name]], 1))
            charged = np.multiply(costs[-1], factors, out=choice.costs(field.name))
            # Among levels that cost the same, a row goes to each as often as real rows do.
            charged -= self._temperatures[field.name] * np.log(field.shares, dtype="f4")[:, None]
            charged += np.einsum("dlr,dr->lr", own[-1], residual)
        choice.beside({name: rows[name] for name in self._fixed})
        released = np.empty((self.edges[-1], length(rows)), np.float32)
        for place, (j, field) in enumerate(zip(self.order, self.fields, strict=True)):
            context = released[self.window(place)]
            paired = _at(potentials[f"{j}.paired"], context)
            choice.costs(field.name)[:] += np.einsum("dlr,dr->lr", paired, residual)
            chances = choice.chances(field.name)
            levels = pick(chances)
            choice.fix(field.name, levels)
            released[self.edges[place] : self.edges[place + 1]] = indicators(field, levels)
            yield ColumnMove(costs[place], chances, levels, own[place], paired, context)


def _at(terms: Array, context: Array) -> Array:
    dimensions, levels, classes = terms.shape
    flat = terms.reshape(dimensions * levels, classes) @ context
    return flat.reshape(dimensions, levels, -1)


def largest_shapes(roles: Roles) -> dict[str, tuple[int, ...]]:
    """Of a channel's arrays, by the last part of their names. A saved one is held to them."""
    groups, columns = sum(roles.group_counts), len(roles.free)
    levels = max(field.size for field in roles.binned.values())
    kept = 1 + sum(len(_members(f.binned)) for f in roles.kept)
    return {
        "first": (posterior.width(roles), folds.MOST * (posterior.UNITS + groups)),
        "last": (folds.MOST, groups, posterior.UNITS),
        "floor": (groups, kept),
        "axes": (MOST_AXES, groups),
        "log_factors": (groups,),
        "own": (1 + MOST_AXES, levels, kept),
        "paired": (1 + MOST_AXES, levels, WINDOW * 3 * CLASSES),
        **dict.fromkeys(("weights", "temperatures", "redrawn"), (columns,)),
    }


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    """A number is drawn anew within its range, or its digits would show that it had not moved."""
    mover = PotentialMover(roles, arrays)
    result = {field.name: rows[field.name].copy() for field in mover.fields}
    for which in chunks(length(rows), _CHUNK):
        sample = scored(arrays, roles, take(rows, which))
        steps = mover.steps(arrays, sample, lambda x: pick_evenly(x, rng))
        for field, step, rare in zip(mover.fields, steps, arrays["redrawn"], strict=True):
            cells = result[field.name]
            cells[which] = field.redrawn(cells[which], step.levels, rng, rare)
    return result
