"""`descent` in JAX, for a GPU. It takes the same steps, with every slice of a batch at once.

The only scattered sums are of integers, so the order of a GPU's threads does not change them.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tabveil.runtime.adam import adam_step
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import LimitError
from tabveil.synth.generate.particles import problem
from tabveil.synth.generate.particles.problem import AXES, Descent, Force, Moves, PackedTargets
from tabveil.synth.generate.particles.transport import BUCKETS

F = np.float32
_MOST_ENTRIES = 2**31 - 1
"""JAX indexes in 32 bits."""


class _Padding(NamedTuple):
    """What is compiled in. Every term is padded to the most `axes` and `cells` that any has."""

    axes: int
    cells: int
    slices: int
    moving: int


def descend(run: Descent, rng: np.random.Generator, force: Force | None = None) -> Array:
    """(columns, particles) positions in the unit cube."""
    packed, settings = run.packed, run.settings
    if packed.orders.size > _MOST_ENTRIES:
        raise LimitError("These marginals are too large for PrivPGD on a GPU. Use the CPU.")
    axes, cells = packed.terms[:, [AXES, problem.CELLS]].max(axis=0).tolist()
    shape = _Padding(axes, cells, settings.slices, int(settings.moving * settings.particles))
    packed, state = jax.device_put((packed, run.first_state(rng)))
    # A force needs the host at every step. The host draws an epoch while the device takes the last.
    for moves in run.moves(rng, by_step=force is not None):
        jax.block_until_ready(state)
        outside = (force(np.asarray(state[0])) / run.steps).astype(F) if force else None
        state = _steps(shape, packed, state, moves, outside)
    return np.asarray(state)[0]


@functools.partial(jax.jit, static_argnums=0)
def _steps(shape: _Padding, packed: PackedTargets, state: Any, moves: Moves, outside: Any) -> Any:
    def step(state: Any, planned: Any) -> tuple[Any, None]:
        move, (columns, shares, pulled) = planned
        pulls = _pulls(shape, packed, state[0], packed.terms[move.chosen], move.firsts)
        gradient = shares @ pulls.reshape(shares.shape[1], -1)
        if outside is not None:
            gradient += outside[columns]
        count, before = state.shape[2], state[:, columns]
        past = jnp.arange(count) - move.window
        within = jnp.where(past < 0, past + count, past) < shape.moving
        x, m, v = adam_step(problem.ADAM, before, gradient, move.rate, 1, jnp.sqrt)
        after = jnp.where(within & pulled[:, None], jnp.stack([jnp.clip(x, 0, 1), m, v]), before)
        return state.at[:, columns].set(after, unique_indices=True), None

    routes = jax.vmap(functools.partial(_route, shape, packed))(moves.chosen)
    return jax.lax.scan(step, state, (moves, routes))[0]


def _route(shape: _Padding, packed: PackedTargets, chosen: Any) -> tuple[Any, Any, Any]:
    """The columns that a batch can move, each one's share of each pull, and whether it has any.

    A step then costs no more on a wide table than on one with a column for each of its pulls.
    """
    pulling = packed.terms[chosen, : shape.axes].ravel()
    is_own = pulling == jnp.arange(packed.mesh.size)[:, None]
    pulled = is_own.any(axis=1)
    columns = jnp.argsort(~pulled)[: pulling.size]
    shares = is_own[columns] * jnp.repeat(packed.weights[chosen], shape.axes)
    return columns, shares, pulled[columns]


def _pulls(shape: _Padding, packed: PackedTargets, positions: Any, terms: Any, firsts: Any) -> Any:
    """(terms, axes, particles): the mean of (height - destination) * direction, or 0 if padded."""
    points, count = _points(shape, packed, positions, terms), terms[:, problem.LINES, None]
    lines = (firsts[:, None] + jnp.arange(shape.slices) * count // shape.slices) % count
    directions = packed.directions[terms[:, AXES, None] - 1, lines, : shape.axes, None]
    # Written out, these sums fuse with what surrounds them. So thin a matrix product would not.
    heights = sum(directions[:, :, axis] * points[:, None, axis] for axis in range(shape.axes))
    scales = (BUCKETS - 1) / jnp.abs(directions).sum(axis=2)
    buckets = (heights * scales + BUCKETS / 2).astype(jnp.int32)
    buckets += BUCKETS * jnp.arange(lines.size).reshape(*lines.shape, 1)
    counts = jnp.zeros(lines.size * BUCKETS, jnp.int32).at[buckets].add(1)
    targets = jax.vmap(functools.partial(_sorted_target, shape, packed))(
        jnp.repeat(terms, shape.slices, axis=0), lines.ravel()
    )
    means = jax.vmap(_destinations)(counts.reshape(-1, BUCKETS), *targets)
    gaps = (heights - _stored(means.ravel())[buckets]) / shape.slices
    return sum(directions[:, s] * gaps[:, s, None] for s in range(shape.slices))


def _stored(values: Any) -> Any:
    """Left to itself, XLA works out a bucket's mean anew for every particle in it.

    It does not fuse across a scatter. Its CPU backend does across an `optimization_barrier`.
    """
    return jnp.zeros_like(values).at[jnp.arange(values.size)].set(values, unique_indices=True)


def _points(shape: _Padding, packed: PackedTargets, positions: Any, terms: Any) -> Any:
    """(terms, axes, particles), from the middle of the cube. Below three axes, on the mesh."""
    columns = terms[:, : shape.axes]
    points, mesh = positions[columns], packed.mesh[columns, None]
    nodes = jnp.minimum(jnp.floor(points * mesh), mesh - 1)
    return jnp.where(terms[:, AXES, None, None] < 3, (nodes + 0.5) / mesh, points) - 0.5


def _sorted_target(shape: _Padding, packed: PackedTargets, term: Any, line: Any) -> tuple[Any, Any]:
    """The masses and heights of a term's cells along a line. Empty cells pad them at the top."""
    ranks, cells = jnp.arange(shape.cells), term[problem.CELLS]
    entries = term[problem.BANK] + line * cells + jnp.minimum(ranks, cells - 1)
    masses = packed.masses[term[problem.MASSES] + packed.orders[entries]]
    return jnp.where(ranks < cells, masses, 0), packed.heights[entries]


def _destinations(counts: Any, masses: Any, heights: Any) -> Any:
    """Each bucket's mean destination: a difference of the integral of the quantile function."""
    edges = jnp.cumulative_sum(counts, include_initial=True).astype(F)
    reached, integrals = jnp.cumsum(jnp.stack([masses, masses * heights]), axis=1)
    cells = jnp.searchsorted(reached[:-1], edges, method="scan_unrolled")
    integral = integrals[cells] - (reached[cells] - edges) * heights[cells]
    # In single precision the difference is rough for a bucket of few, but it has exact bounds.
    means = jnp.diff(integral) / jnp.maximum(counts, 1)
    return jnp.clip(means, heights[cells[:-1]], heights[cells[1:]])
