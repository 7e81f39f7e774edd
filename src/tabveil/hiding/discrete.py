"""A small discrete problem as arrays, and the channel that is a look-up table.

Axes are named x (secrets), k (kept), y (useful) and z (released). Several columns count as one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.hiding.field import Field
from tabveil.hiding.problem import Channel, HideProblem, Roles, Rows, choose, length
from tabveil.hiding.rules import broken
from tabveil.leakage.measures import leakage_of
from tabveil.leakage.terms import Measure
from tabveil.runtime.arrays import Array

MOST_ENTRIES = 40_000  # Of a channel that is solved as a table. A judgement, for time.
_CHUNK = 20_000  # Rows drawn at once. A judgement, for memory.


@dataclass(frozen=True, eq=False)
class DiscreteProblem:
    joint: Array
    """(x, k, y)"""
    costs: Array
    """(y, z), with zeros on the diagonal."""
    full: bool = True
    allowed: Array | None = None
    """(k, z): the releases that break no rule."""
    rows: float = math.inf
    """How many the joint was counted from."""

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
    entries = math.prod(f.size for f in (*roles.fields, *roles.useful))
    return entries <= MOST_ENTRIES and not any(f.pooled and f.numeric for f in roles.useful)


def tabulate(problem: HideProblem, rows: Rows) -> DiscreteProblem:
    roles = problem.roles
    axes = (roles.secrets, roles.kept, roles.useful)
    joint = np.zeros([math.prod(f.size for f in fields) for fields in axes])
    np.add.at(joint, tuple(_index(fields, rows) for fields in axes), 1 / length(rows))
    allowed = None
    if roles.rules:
        every = _cells(roles.released, np.arange(joint[0].size))
        allowed = ~broken(roles, every).reshape(joint.shape[1:])
    return DiscreteProblem(joint, _costs(roles), roles.full, allowed, length(rows))


def as_channel(discrete: DiscreteProblem, table: Array) -> Channel:
    return Channel("lookup", {"table": discrete.completed(table)})


def draw(arrays: dict[str, Array], roles: Roles, rows: Rows, rng: np.random.Generator) -> Rows:
    x, k, y = _inputs(roles, rows)
    parts = (slice(start, start + _CHUNK) for start in range(0, len(y), _CHUNK))
    z = np.concatenate([choose(arrays["table"][x[p], k[p], y[p]], rng) for p in parts])
    result = {}
    for field, levels in zip(roles.useful, _levels(roles.useful, z), strict=True):
        stays = levels == field.levels[rows[field.name]]
        result[field.name] = np.where(stays, rows[field.name], field.members(levels, rng))
    return result


def expected_distortion(arrays: dict[str, Array], roles: Roles, rows: Rows) -> float:
    return float((arrays["table"] * _costs(roles)).sum(3)[_inputs(roles, rows)].mean())


def _inputs(roles: Roles, rows: Rows) -> tuple[Array, Array, Array]:
    secrets = roles.secrets if roles.full else ()
    return _index(secrets, rows), _index(roles.kept, rows), _index(roles.useful, rows)


def _costs(roles: Roles) -> Array:
    cells = _cells(roles.useful, np.arange(math.prod(f.size for f in roles.useful)))
    return roles.distortion({name: c[:, None] for name, c in cells.items()}, cells)


def _index(fields: Sequence[Field], rows: Rows) -> Array:
    index = np.zeros(length(rows), np.int64)
    for field in fields:
        index = index * field.size + field.levels[rows[field.name]]
    return index


def _levels(fields: Sequence[Field], index: Array) -> list[Array]:
    strides = [math.prod(f.size for f in fields[j + 1 :]) for j in range(len(fields))]
    return [index // stride % f.size for f, stride in zip(fields, strides, strict=True)]


def _cells(fields: Sequence[Field], index: Array) -> Rows:
    return {f.name: f.middles[x] for f, x in zip(fields, _levels(fields, index), strict=True)}
