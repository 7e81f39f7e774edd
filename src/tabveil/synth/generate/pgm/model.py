"""The fitted graphical model. It is plain NumPy, so that no question to it compiles anything."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from tabveil.measurements.queries import Clique, Domain, Query, clique_of, merge_cells
from tabveil.runtime.arrays import Array
from tabveil.runtime.randomness import evenly_spread
from tabveil.synth.generate.model import Masks
from tabveil.synth.generate.pgm.tree import Factor, JunctionTree, contract

_TINY = 1e-300
_BALANCED_COLUMNS = 3  # Earlier columns that a column's lots are also spread over. A judgement.


@dataclass(frozen=True, eq=False)
class Graphical:
    """`conditionals[i]` is the distribution of node i of `tree`, given its separator."""

    tree: JunctionTree
    conditionals: list[Factor]
    _messages: dict[tuple[int, Clique], Factor] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, tree: JunctionTree, tables: list[Array]) -> tuple[Self, float]:
        """The model in proportion to the product of `tables`, and the log of that product's sum.

        There is one table for each node, and they are overwritten.
        """
        factors, log_sum = list(map(Factor, tree.nodes, tables)), 0.0
        for i, (node, values) in reversed(list(enumerate(factors))):
            sums = Factor(tree.separators[i], factors[i].onto(tree.separators[i]) + _TINY)
            values /= sums.within(node)
            log_sum += math.log(top := sums.values.max())
            if i:
                tables[tree.parents[i]] *= sums.within(tree.nodes[tree.parents[i]]) / top
        return cls(tree, factors), log_sum

    @cached_property
    def beliefs(self) -> list[Factor]:
        """The distribution of each node."""
        tree, beliefs = self.tree, self.conditionals[:1]
        for i, (node, values) in enumerate(self.conditionals[1:], 1):
            shared = Factor(tree.separators[i], beliefs[tree.parents[i]].onto(tree.separators[i]))
            beliefs.append(Factor(node, values * shared.within(node)))
        return beliefs

    def marginal(self, query: Query) -> Array:
        tree, wanted, top = self.tree, clique_of(query), 0
        while deeper := [i for i in tree.children[top] if tree.below[i].issuperset(wanted)]:
            top = deeper[0]
        factors = [self.beliefs[top], *self._from_children(top, wanted)]
        return merge_cells(contract(factors, wanted).values, query)

    def _from_children(self, node: int, wanted: Clique) -> list[Factor]:
        """The distributions of those `wanted` columns that lie below a node, given its own."""
        tree, messages = self.tree, []
        for child in tree.children[node]:
            far = tuple(j for j in wanted if j in tree.below[child] and j not in tree.nodes[node])
            if far and (child, far) not in self._messages:
                factors = [self.conditionals[child], *self._from_children(child, far)]
                self._messages[child, far] = contract(factors, tree.separators[child] + far)
            messages += [self._messages[child, far]] if far else []
        return messages

    def rows(self, count: int, rng: np.random.Generator) -> Array:
        def even(cells: Array, drawn: list[Array]) -> Array:
            """Uniforms that are evenly spread among the rows that agree in earlier columns."""
            others = [drawn[j] for j in rng.permutation(len(drawn))[:_BALANCED_COLUMNS]]
            order, lots = np.lexsort((rng.random(count), *others, cells)), np.empty(count)
            lots[order] = evenly_spread(count, rng.random())
            return lots

        return self._sample(count, even)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return self._sample(count, lambda *_: rng.random(count))

    def _sample(self, count: int, lots: Callable[[Array, list[Array]], Array]) -> Array:
        """Column by column, each given those before it in its node."""
        codes, drawn = np.zeros((len(self.tree.sizes), count), np.uint8), list[Array]()
        for belief, known in zip(self.beliefs, self.tree.separators, strict=True):
            for column in [j for j in belief.columns if j not in known]:
                cells, size = np.zeros(count, np.int64), self.tree.sizes[column]
                for j in known:
                    cells = cells * self.tree.sizes[j] + codes[j]
                known = (*known, column)
                ladders = np.cumsum(belief.onto(known).reshape(-1, size), axis=1)
                ladders = ladders / np.maximum(ladders[:, -1:], _TINY)
                rungs = (ladders + 2 * np.arange(len(ladders))[:, None]).ravel()
                found = np.searchsorted(rungs, 2 * cells + lots(cells, drawn), side="right")
                codes[column] = np.minimum(found - cells * size, size - 1)
                drawn.append(codes[column])
        return codes

    def given(self, masks: Masks) -> tuple[Self, float]:
        tables = [factor.values.copy() for factor in self.conditionals]
        for column, mask in masks.items():
            home = self.tree.home([column])
            tables[home] *= Factor((column,), mask).within(self.tree.nodes[home])
        model, log_share = self.of(self.tree, tables)
        return model, math.exp(log_share) if log_share > math.log(_TINY) / 2 else 0.0

    def arrays(self) -> dict[str, Array]:
        columns = range(len(self.tree.sizes))
        members = np.array([[j in node for j in columns] for node in self.tree.nodes], np.uint8)
        tables = np.concatenate([factor.values.ravel() for factor in self.conditionals])
        return {"nodes": members, "conditionals": tables}

    @classmethod
    def restore(cls, domain: Domain, arrays: Mapping[str, Array]) -> Self:
        members, flat = arrays["nodes"], arrays["conditionals"].astype(float)
        if members.shape[1:] != (len(domain),) or len(members) > len(domain):
            raise ValueError("the model does not fit the columns")
        tree = JunctionTree(
            domain.sizes, tuple(tuple(np.flatnonzero(row).tolist()) for row in members)
        )
        ordered = all(parent < i for i, parent in enumerate(tree.parents[1:], 1))
        if not (ordered and members.any(axis=0).all() and flat.shape == (tree.cells,)):
            raise ValueError("the model is no junction tree of the columns")
        parts = np.split(flat, np.cumsum([math.prod(tree.shape(node)) for node in tree.nodes]))
        pairs = zip(tree.nodes, parts, strict=False)
        model = cls(tree, [Factor(node, part.reshape(tree.shape(node))) for node, part in pairs])
        if (flat < 0).any() or not np.allclose([b.values.sum() for b in model.beliefs], 1):
            raise ValueError("the model is not a distribution")
        return model
