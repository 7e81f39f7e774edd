"""The fitted mixture."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from tabveil.measurements.queries import Domain, Query, View
from tabveil.runtime.arrays import Array
from tabveil.runtime.executor import cores, each_on_a_thread
from tabveil.synth.generate.mixture import kernels, rounding
from tabveil.synth.generate.mixture.itemsets import Items
from tabveil.synth.generate.model import Masks

_CELLS_FOR_A_THREAD = 50_000


@dataclass(frozen=True, eq=False)
class Mixture:
    """A row comes from particle k with chance `weights[k]`; its columns are then independent.

    `shares` is (all codes, particles): each column's block holds one distribution per particle.
    """

    domain: Domain
    shares: Array
    weights: Array
    _blocks: dict[View, Array] = field(default_factory=dict, repr=False)

    def block(self, view: View) -> Array:
        """(cells, particles)."""
        if view not in self._blocks:
            start, end = self.domain.starts[view.column : view.column + 2]
            self._blocks[view] = view.matrix @ self.shares[start:end]
        return self._blocks[view]

    def marginal(self, query: Query) -> Array:
        order = sorted(range(len(query)), key=lambda axis: query[axis].size)
        *smaller, largest = (self.block(query[axis]) for axis in order)
        product = self.weights[None, :]
        for block in smaller:
            product = (product[:, None, :] * block).reshape(-1, self.weights.size)
        table = (product @ largest.T).reshape([query[axis].size for axis in order])
        return table.transpose([order.index(axis) for axis in range(len(order))])

    def marginals(self, queries: Sequence[Query]) -> tuple[Array, Array]:
        """Very many at once: their cells end to end, and where each starts."""
        numbers = {view: i for i, view in enumerate(dict.fromkeys(itertools.chain(*queries)), 1)}
        blocks = [np.ones((1, self.weights.size)), *map(self.block, numbers)]
        sizes = np.array([len(block) for block in blocks])
        table = kernels.blank(sizes.sum() + kernels.SPARE_ROWS)
        np.concatenate(blocks, out=table[: sizes.sum(), : self.weights.size])
        views = np.array([[0, 0, *map(numbers.get, query)][-3:] for query in queries])
        starts = np.append(0, np.cumsum(sizes[views].prod(axis=1)))
        places = np.dstack([(sizes.cumsum() - sizes)[views], sizes[views]]).reshape(-1, 6)
        terms, cells = np.c_[places, starts[:-1]], np.empty(starts[-1], np.float32)

        def fill(part: slice) -> None:
            none, work = cells[:0], kernels.blank(kernels.WORK_ROWS).ravel()
            own = terms[part].copy()
            kernels.add_gradients(own, cells, none, table.ravel(), self.weights, none, work)

        count = min(cores(), 1 + cells.size // _CELLS_FOR_A_THREAD)
        each_on_a_thread(lambda i: fill(slice(i, None, count)), count)
        return cells, starts

    def stack(self, views: Sequence[View]) -> Array:
        return np.vstack([self.block(view) for view in views]) * np.sqrt(self.weights)

    @cached_property
    def cumulative(self) -> Array:
        """(particles, all codes): running sums of each column's shares, which end at exactly 1."""
        blocks = np.split(self.shares.T.astype(float), self.domain.starts[1:-1], axis=1)
        sums = [np.cumsum(block, axis=1) + 1e-300 for block in blocks]
        return np.ascontiguousarray(np.hstack([x / x[:, -1:] for x in sums]), np.float32)

    @cached_property
    def items(self) -> Items:
        return Items(self)

    def rows(self, count: int, rng: np.random.Generator) -> Array:
        return rounding.matched_rows(self, count, rng)

    def draws(self, count: int, rng: np.random.Generator) -> Array:
        return rounding.plain_rows(self, count, rng)

    def given(self, masks: Masks) -> tuple[Self, float]:
        shares, weights = self.shares.astype(float), self.weights.astype(float)
        for column, mask in masks.items():
            block = shares[self.domain.starts[column] : self.domain.starts[column + 1]]
            block *= mask[:, None]
            passing = block.sum(axis=0)
            weights *= passing
            block /= np.maximum(passing, 1e-300)
        share = float(weights.sum())
        weights /= max(share, 1e-300)
        return type(self)(self.domain, shares.astype(np.float32), weights.astype(np.float32)), share

    def arrays(self) -> dict[str, Array]:
        return {"shares": self.shares, "weights": self.weights}

    @classmethod
    def restore(cls, domain: Domain, arrays: Mapping[str, Array]) -> Self:
        shares, weights = (
            np.ascontiguousarray(arrays[name], np.float32) for name in ("shares", "weights")
        )
        if weights.ndim != 1 or shares.shape != (domain.starts[-1], weights.size):
            raise ValueError("the model does not fit the columns")
        sums = np.append(np.add.reduceat(shares, domain.starts[:-1]), weights.sum())
        if not ((shares >= 0).all() and (weights >= 0).all() and np.allclose(sums, 1, atol=1e-3)):
            raise ValueError("the model is not a distribution")
        return cls(domain, shares, weights)
