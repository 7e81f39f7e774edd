"""A second adversary, who guesses from one column at a time, by counting.

Near the floor a network's signal is smaller than its noise. This one has the exact counts of the
true rows, and estimates only what the privatizer moves, which is little.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tabveil.runtime.arrays import Array

_FORGETTING, _PRIOR_ROWS = 0.03, 40
"""Judgements: the rate of the moving average of `moved`, and the pseudo-rows that shrink each
level's groups towards their overall shares."""


class LevelCounts(NamedTuple):
    """Of one secret. `true` and `moved` are shares of the rows, as (classes, groups, levels)."""

    true: Any
    prior: Any
    """The share of the rows that `_PRIOR_ROWS` are."""
    moved: Any
    """What the privatizer adds to each."""

    @classmethod
    def of(cls, strata: Array, levels: Array, shape: tuple[int, int, int]) -> "LevelCounts":
        """A stratum is a class and a group. `levels` is (rows, columns), numbered right through."""
        cells = strata[:, None] * shape[2] + levels
        counts = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)
        return cls(counts / len(strata), _PRIOR_ROWS / len(strata), np.zeros(shape))

    def in_batch(self, strata: Any, moves: Any) -> "LevelCounts":
        """`moves` is (rows, levels): each level's chance, less 1 at the row's own."""
        members = jax.nn.one_hot(strata, self.true.shape[0] * self.true.shape[1])
        return self._replace(moved=(members.T @ moves).reshape(self.true.shape) / len(strata))


def renewed(moved: Sequence[Any], batch: Sequence[LevelCounts]) -> list[Any]:
    """The running means of what is `moved`."""
    return [x + _FORGETTING * (now.moved - x) for x, now in zip(moved, batch, strict=True)]


def charge(moved: Sequence[Any], batch: Sequence[LevelCounts]) -> Any:
    """Its gradient is that of each column's mutual information with each secret, within a class."""
    total = 0.0
    for mean, now in zip(moved, batch, strict=True):
        sizes = now.true.sum(2, keepdims=True) + 1e-9
        usual = sizes / sizes.sum(1, keepdims=True)
        odds = jax.nn.relu(now.true + mean) / usual + now.prior
        total += (now.moved * jnp.log(odds / (odds * usual).sum(1, keepdims=True))).sum()
    return total
