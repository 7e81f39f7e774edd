"""A small discrete problem as arrays, and the channel that is a look-up table.

Axes are named x (secrets), k (kept), y (useful) and z (released). Several columns count as one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabveil.hiding import folds
from tabveil.hiding.choice import pick_evenly
from tabveil.hiding.field import RealColumn, Rows
from tabveil.hiding.logic.relations import enforced
from tabveil.hiding.problem import Channel, HideProblem, Roles, length, take
from tabveil.hiding.rules import broken
from tabveil.leakage.measures import leakage_of
from tabveil.leakage.terms import Measure
from tabveil.runtime.arrays import Array

MOST_ENTRIES = 40_000  # Of a channel that is solved as a table. A judgement, for time.
_BORROWED, _SWEEPS = 8.0, 10  # Rows that a cell borrows, and passes of a fit. Judgements.


@dataclass(frozen=True, eq=False)
class DiscreteProblem:
    joint: Array
    """(x, k, y)"""
    costs: Array
    """(y, z), with zeros on the diagonal."""
    full: bool = True
    allowed: Array | None = None
    """(k, z): the releases that some real row has, and that break no rule."""
    rows: float = math.inf
    """How many the joint was counted from."""
    levels: Array | None = None
    """(y, levels of all columns), 0 or 1, if the share of each level must stay."""
    groups: Array | None = None
    """(x, groups), 0 or 1, if their distortions must be even."""

    @property
    def seen(self) -> Array:
        """The distribution of what the mechanism sees. Without the secret, x has length 1."""
        return self.joint if self.full else self.joint.sum(0, keepdims=True)

    @property
    def moves(self) -> Array:
        """(k, y, z): which changes may be made. Staying is always one."""
        allowed = np.ones(self.joint.shape[1:], bool) if self.allowed is None else self.allowed
        return allowed[:, None, :] | np.eye(len(self.costs), dtype=bool)

    def distortion(self, table: Array) -> float:
        """`table` is a channel, (x or 1, k, y, z)."""
        return float((self.seen[..., None] * table * self.costs).sum())

    def leakage(self, table: Array, measure: Measure) -> float:
        """In nats."""
        released = (self.joint[..., None] * table).sum(2)
        return leakage_of(released.reshape(len(released), -1), measure, "nats")

    def within(self, table: Array, budget: float) -> Array:
        """Mixed with the identity if it is over the budget."""
        spent = self.distortion(table)
        return table if spent <= budget else mixed(table, budget / spent * (1 - 1e-12))

    def completed(self, table: Array) -> Array:
        """An input that no row had is released like a random row with its kept values."""
        typical = (self.seen[..., None] * table).sum((0, 2))
        typical = np.where(typical.any(1, keepdims=True), typical, typical.sum(0))
        typical /= typical.sum(1, keepdims=True)
        return np.where(self.seen[..., None] > 0, table, typical[None, :, None, :])


def mixed(table: Array, share: float) -> Array:
    return share * table + (1 - share) * np.eye(table.shape[-1])


def is_small(roles: Roles) -> bool:
    """Whether the channel can be a table. It cannot if a changeable column has ranges."""
    entries = math.prod(f.size for f in (*roles.modelled, *roles.free))
    return entries <= MOST_ENTRIES and not any(f.pooled and f.numeric for f in roles.free)


def _counts(roles: Roles, rows: Rows) -> Array:
    axes = (roles.secrets, roles.kept, roles.free)
    counts = np.zeros([math.prod(f.size for f in fields) for fields in axes])
    np.add.at(counts, tuple(_index(fields, rows) for fields in axes), 1)
    return counts


def tabulate(problem: HideProblem, rows: Rows) -> DiscreteProblem:
    roles = problem.roles
    joint = _counts(roles, rows) / length(rows)
    allowed = levels = groups = None
    if problem.retain_bits is None:
        allowed = _counts(roles, problem.rows).sum(0) > 0
    if roles.rules:
        every = take(rows, np.zeros(joint[0].size, int))
        every |= _cells((*roles.kept, *roles.free), np.arange(joint[0].size))
        lawful = ~broken(roles, enforced(roles.logic, every)).reshape(joint.shape[1:])
        allowed = lawful if allowed is None else lawful & allowed
    if problem.keep_shares:
        each = zip(roles.free, _levels(roles.free, np.arange(joint.shape[2])), strict=True)
        levels = np.hstack([np.eye(field.size)[own] for field, own in each])
    if problem.even:
        codes = roles.groups(_cells(roles.secrets, np.arange(len(joint))))
        groups = np.eye(codes.max() + 1)[codes]
    return DiscreteProblem(
        joint, costs_of(problem), roles.full, allowed, length(rows), levels, groups
    )


def estimated(problem: HideProblem) -> DiscreteProblem:
    """From the fitted rows. A channel that never sees the secrets is fitted to every row's other
    cells, so that it keeps the whole table's shares, and needs only the secrets' chances in each.

    A cell with few rows borrows those from a model with a term for each column.
    """
    roles, fitted = problem.roles, tabulate(problem, problem.fitted)
    if roles.full:
        return fitted
    counts, cells = _counts(roles, problem.fitted), _counts(roles, problem.rows).sum(0)
    fields = (*roles.kept, *roles.free)
    shaped = counts.reshape(-1, *(f.size for f in fields)) + 0.5 / cells.size
    model = np.ones_like(shaped) * shaped.sum(0) / len(shaped)
    for axis in [*range(1, shaped.ndim)] * _SWEEPS:  # Iterative proportional fitting.
        others = tuple(set(range(1, shaped.ndim)) - {axis})
        model *= shaped.sum(others, keepdims=True) / model.sum(others, keepdims=True)
        model *= shaped.sum(0) / model.sum(0)
    counts += _BORROWED * (model / model.sum(0)).reshape(counts.shape)
    return replace(fitted, joint=counts / counts.sum(0) * cells / cells.sum())


def as_channel(discrete: DiscreteProblem, table: Array) -> Channel:
    return Channel("lookup", {"table": discrete.completed(table)})


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    z = pick_evenly(arrays["table"][_inputs(roles, rows)].T, rng)
    levels = zip(roles.free, _levels(roles.free, z), strict=True)
    return {field.name: field.moved(rows[field.name], own, rng) for field, own in levels}


def pairs(channel: Channel, problem: HideProblem) -> Array:
    """(y, z): the share of all the rows that is expected to make each change, at full strength."""
    result = np.zeros(1)
    for which, arrays in folds.parts(channel, problem.rows):
        counts = np.zeros(arrays["table"].shape[:3])
        np.add.at(counts, _inputs(problem.roles, take(problem.rows, which)), 1)
        result = result + (counts[..., None] * arrays["table"]).sum((0, 1))
    return result / length(problem.rows)


def _inputs(roles: Roles, rows: Rows) -> tuple[Array, Array, Array]:
    secrets = roles.secrets if roles.full else ()
    return _index(secrets, rows), _index(roles.kept, rows), _index(roles.free, rows)


def costs_of(problem: HideProblem) -> Array:
    """(y, z)"""
    free = problem.roles.free
    cells = _cells(free, np.arange(math.prod(f.size for f in free)))
    each = (f.cost(cells[f.name][:, None], cells[f.name]) for f in free)
    return np.asarray(sum(w * costs for w, costs in zip(problem.weights, each, strict=True)))


def _index(fields: Sequence[RealColumn], rows: Rows) -> Array:
    index = np.zeros(length(rows), np.int64)
    for field in fields:
        index = index * field.size + field.levels[rows[field.name]]
    return index


def _levels(fields: Sequence[RealColumn], index: Array) -> list[Array]:
    strides = [math.prod(f.size for f in fields[j + 1 :]) for j in range(len(fields))]
    return [index // stride % f.size for f, stride in zip(fields, strides, strict=True)]


def _cells(fields: Sequence[RealColumn], index: Array) -> Rows:
    return {f.name: f.middles[x] for f, x in zip(fields, _levels(fields, index), strict=True)}
