"""Multipliers that hold a privatizer to `--keep-shares` and `--even`, beside that of its budget."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from tabveil.hiding.adversarial.counting import LevelCounts

_DRIFT_RATE, _DRIFT_STIFFNESS, _GROUP_RATE, _GROUP_STIFFNESS = 0.3, 10.0, 0.01, 0.2  # Judgements.
_BAND = (0.86, 1.22)
"""A group's distortion over the mean. The ends are a little closer than `EVEN_RATIO`."""


class PlayedBatch(NamedTuple):
    """One batch of releases."""

    view: Any
    """What the arena needs to get the adversary's guesses."""
    costs: Any
    """Each record's expected distortion."""
    shares: Any
    """Each record's share of the batch."""
    drift: Any = None
    """If they must stay: each share's or moment's move, times the root of its column's weight."""
    groups: Any = None
    """If their distortions must be even: (records, groups), 0 or 1."""
    entropy: Any = 0.0
    """Of the privatizer's choices. A reward for it keeps them from setting too early."""
    counts: Sequence[LevelCounts] = ()
    """If the counting adversary plays: what this batch moves, for each secret."""


class Multipliers(NamedTuple):
    """All are in units of distortion."""

    drift: Any = 0.0
    over: Any = 0.0
    under: Any = 0.0

    @classmethod
    def start(cls, played: PlayedBatch) -> "Multipliers":
        drift = jnp.zeros(() if played.drift is None else played.drift.shape)
        groups = jnp.zeros(() if played.groups is None else played.groups.shape[1])
        return cls(drift, groups, groups)

    def charge(self, played: PlayedBatch) -> Any:
        """By the augmented Lagrangian."""
        ahead = self._moved(jax.lax.stop_gradient(played), _DRIFT_STIFFNESS, _GROUP_STIFFNESS)
        total = 0.0 if played.drift is None else ahead.drift @ played.drift
        if played.groups is not None:
            extra = played.groups @ (ahead.over - ahead.under)
            total += (played.shares * (extra - played.shares @ extra)) @ played.costs
        return total

    def after(self, played: PlayedBatch) -> "Multipliers":
        return self._moved(played, _DRIFT_RATE, _GROUP_RATE)

    def _moved(self, played: PlayedBatch, drift_rate: float, group_rate: float) -> "Multipliers":
        drift = self.drift if played.drift is None else self.drift + drift_rate * played.drift
        if played.groups is None:
            return self._replace(drift=drift)
        sizes, spent = played.shares @ played.groups, played.shares * played.costs
        ratios = spent @ played.groups / (sizes * spent.sum() + 1e-12)
        rate = group_rate * (sizes > 0)  # A small group is absent from many batches.
        over = jax.nn.relu(self.over + rate * (ratios - _BAND[1]))
        return Multipliers(drift, over, jax.nn.relu(self.under + rate * (_BAND[0] - ratios)))
