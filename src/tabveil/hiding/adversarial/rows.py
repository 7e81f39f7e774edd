"""What the two games between networks share: a table's rows, in batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tabveil.hiding.adversarial.constraints import PlayedBatch
from tabveil.hiding.field import RealColumn
from tabveil.hiding.inputs import Batch, InputEncoder
from tabveil.hiding.problem import HideProblem
from tabveil.runtime.arrays import Array


class TrainingRows(NamedTuple):
    seen: Batch
    kept: Batch
    secrets: list[Any]
    """The groups that the adversary guesses."""
    groups: Any
    """Of all the secrets together."""
    own: Any
    """What else the arena needs of each row."""

    @classmethod
    def of(
        cls,
        problem: HideProblem,
        seen: InputEncoder,
        kept: InputEncoder,
        secrets: Sequence[RealColumn],
        own: Any,
    ) -> "TrainingRows":
        rows, groups = problem.fitted, problem.roles.groups(problem.rows)[~problem.held_out]
        guessed = [f.groups[rows[f.name]] for f in secrets]
        return cls(seen.read(rows), kept.read(rows), guessed, groups, own)

    def batches(
        self, size: int, noises: int, rng: np.random.Generator, shape: tuple[int, ...]
    ) -> tuple["TrainingRows", Array]:
        """Each has `size` random rows, and so many standard normal `noises` for each."""
        picks = rng.integers(len(self.groups), size=(*shape, size))
        rows = jax.tree.map(lambda column: column.take(picks, 0), self)
        return rows, rng.standard_normal((*picks.shape, noises), np.float32)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Options:
    keep_shares: bool
    even_groups: int
    """How many must have even distortions, or 0."""
    is_thesis: bool

    @classmethod
    def of(cls, problem: HideProblem) -> "Options":
        groups = int(problem.roles.groups(problem.rows).max()) + 1 if problem.even else 0
        return cls(problem.keep_shares, groups, problem.training.penalty is not None)

    def played(self, view: Any, rows: TrainingRows, costs: Any, drift: Any) -> PlayedBatch:
        groups = jax.nn.one_hot(rows.groups, self.even_groups) if self.even_groups else None
        shares = jnp.full(len(costs), 1 / len(costs))
        return PlayedBatch(view, costs, shares, drift if self.keep_shares else None, groups)


def priors_of(secrets: Sequence[RealColumn]) -> list[Array]:
    return [np.bincount(f.groups, f.counts) / f.counts.sum() for f in secrets]
