"""The junction tree of some cliques, and arithmetic on tables whose axes are columns."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tabveil.measurements.queries import Clique
from tabveil.runtime.arrays import Array


class Factor(NamedTuple):
    columns: Clique
    values: Array

    def onto(self, columns: Clique) -> Array:
        """Summed over the other columns."""
        kept = [self.columns.index(j) for j in columns]
        return np.einsum(self.values, list(range(len(self.columns))), kept)

    def within(self, columns: Clique) -> Array:
        """Shaped to broadcast against a table on `columns`."""
        return self.values[tuple(slice(None) if j in self.columns else None for j in columns)]


def contract(factors: Sequence[Factor], columns: Clique) -> Factor:
    """The product of `factors`, summed onto `columns`."""
    first, *others = factors
    needed = {*columns, *(j for factor in others for j in factor.columns)}
    kept = tuple(j for j in first.columns if j in needed)
    axes = sorted(needed)
    operands = [
        part
        for factor in (Factor(kept, first.onto(kept)), *others)
        for part in (factor.values, [axes.index(j) for j in factor.columns])
    ]
    goal = [axes.index(j) for j in columns]
    return Factor(columns, np.einsum(*operands, goal, optimize=("greedy", 2**24)))


def eliminate(sizes: Sequence[int], cliques: Iterable[Clique]) -> dict[int, set[int]]:
    """Each column in the order of a greedy elimination, with the clique that this leaves."""
    around = {j: {j} for j in range(len(sizes))}
    for clique in cliques:
        for j in clique:
            around[j].update(clique)
    cells = {j: math.prod(sizes[k] for k in near) for j, near in around.items()}
    left = {}
    while cells:
        j = min(cells, key=cells.__getitem__)
        left[j] = around[j]
        del cells[j]
        for k in left[j] - {j}:
            around[k] = (around[k] | left[j]) - {j}
            cells[k] = math.prod(sizes[i] for i in around[k])
    return left


@dataclass(frozen=True)
class JunctionTree:
    """Cliques in an order in which all that one shares with those before it is in one of them."""

    sizes: tuple[int, ...]
    nodes: tuple[Clique, ...]

    @classmethod
    def of(cls, sizes: tuple[int, ...], cliques: Iterable[Clique]) -> Self:
        nodes: list[set[int]] = []
        for j, clique in reversed(eliminate(sizes, cliques).items()):
            if clique - {j} in nodes:
                nodes[nodes.index(clique - {j})] = clique
            else:
                nodes.append(clique)
        return cls(sizes, tuple(tuple(sorted(node)) for node in nodes))

    @property
    def cells(self) -> int:
        return sum(math.prod(self.shape(node)) for node in self.nodes)

    def shape(self, columns: Clique) -> tuple[int, ...]:
        return tuple(self.sizes[j] for j in columns)

    def home(self, columns: Collection[int]) -> int:
        """The smallest node that has all of `columns`."""
        homes = (i for i, node in enumerate(self.nodes) if set(node).issuperset(columns))
        return min(homes, key=lambda i: math.prod(self.shape(self.nodes[i])))

    @cached_property
    def separators(self) -> list[Clique]:
        """What each node shares with those before it."""
        seen, shared = set[int](), []
        for node in self.nodes:
            shared.append(tuple(j for j in node if j in seen))
            seen.update(node)
        return shared

    @cached_property
    def parents(self) -> list[int]:
        """The root is its own. A node that is out of order gets itself or a later one."""
        return [
            next(i for i, node in enumerate(self.nodes) if set(node).issuperset(separator))
            for separator in self.separators
        ]

    @cached_property
    def below(self) -> list[set[int]]:
        """The columns of each node and its descendants."""
        columns = [set(node) for node in self.nodes]
        for i in range(len(self.nodes) - 1, 0, -1):
            columns[self.parents[i]] |= columns[i]
        return columns

    @cached_property
    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.nodes]
        for i, parent in enumerate(self.parents[1:], 1):
            children[parent].append(i)
        return children
