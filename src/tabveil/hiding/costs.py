"""What a move between two levels costs, to a solver that chooses levels."""

from dataclasses import replace

import numpy as np

from tabveil.hiding.field import RealColumn
from tabveil.hiding.problem import Roles
from tabveil.runtime.arrays import Array


def move_costs(field: RealColumn) -> Array:
    """(levels, levels): the mean cost of going from a level to a cell that is drawn in another."""
    costs, count = field.level_costs().astype(float), field.ordered
    if field.costs is None and count:
        levels, counts = field.levels[: len(field.values)], field.counts[: len(field.values)]
        means, squares = (
            np.bincount(levels, counts * field.standard[: len(levels)] ** power)
            / np.bincount(levels, counts)
            for power in (1, 2)
        )
        costs[:count, :count] = squares[:, None] + squares - 2 * np.outer(means, means)
    return costs.clip(0)


def with_followers(roles: Roles, field: RealColumn) -> RealColumn:
    """A column that decides others has the cost of their changes too."""
    each = [(follower, cells[field.middles]) for follower, cells in roles.followers(field)]
    more = sum(follower.cost(cells[:, None], cells) for follower, cells in each)
    return replace(field, costs=move_costs(field) + more) if each else field
