"""PrivPGD's second step: Adam on the particles, over batches of marginals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from tabveil.compiled import all_cores, kernel, parallel_kernel
from tabveil.generate.particles import transport
from tabveil.generate.particles.slices import DIRECTIONS, Bank, bank
from tabveil.measurements import Array, Clique
from tabveil.progress import Progress, quiet

F = np.float32
_Runs = tuple[tuple[int, int, int], ...]
"""Each is a first particle, its offset in the gradient, and a length."""

Force = Callable[[Array], Array]
"""From (columns, particles) positions to a penalty's gradient in them, times the particles."""


@dataclass(frozen=True)
class Settings:
    particles: int = 100_000
    epochs: int = 500
    slices: int = 4
    batch: int = 8
    """Marginals in each step."""
    moving: float = 0.5
    """The share of each column's particles that one step moves. The rest are masked."""
    rate: float = 0.1
    final_rate: float = 0.002


@dataclass(frozen=True, eq=False)
class Target:
    """A distribution on the grid of one to three columns."""

    clique: Clique
    shares: Array
    weight: float


class _Problem(NamedTuple):
    """The targets, end to end. A row of `terms` is described by the constants below."""

    terms: Array
    weights: Array
    masses: Array
    directions: Array
    orders: Array
    heights: Array
    mesh: Array


_AXES, _CELLS, _MASSES, _BANK, _LINES = 3, 4, 5, 6, 7
"""After a term's three columns: their number, its cells, its start in `masses`, its bank's start
in `orders` and `heights`, and the bank's number of directions."""


def descend(
    sizes: Sequence[int],
    targets: Sequence[Target],
    rng: np.random.Generator,
    settings: Settings,
    force: Force | None = None,
    progress: Progress = quiet,
) -> Array:
    """(columns, particles) positions in the unit cube."""
    problem = _pack(sizes, targets, settings.particles)
    state = np.zeros((3, len(sizes), settings.particles), F)  # Positions and Adam's two averages.
    state[0], state[2] = rng.random(state[0].shape), 1e-4
    nodes = np.empty(state[0].shape, np.uint8)
    for column, size in enumerate(problem.mesh):
        transport.locate(state[0, column], size, nodes[column])
    batch = min(settings.batch, len(targets))
    steps = -(-len(targets) // batch)
    width = max(transport.MESH**2, settings.particles if problem.terms[:, _AXES].max() == 3 else 0)
    fields, outside = np.empty((batch, 3, width), F), np.zeros((len(sizes), 0), F)
    # A small table has few steps in an epoch, and each particle needs enough moves.
    epochs = max(settings.epochs, 10 * settings.epochs // steps) if steps < 5 else settings.epochs
    with all_cores() as threads:
        for epoch, rate in enumerate(np.geomspace(settings.rate, settings.final_rate, epochs)):
            for chosen in np.resize(rng.permutation(len(targets)), (steps, batch)):
                if force:
                    outside = (force(state[0]) / steps).astype(F)
                firsts = rng.integers(DIRECTIONS, size=batch)
                windows = rng.integers(settings.particles, size=len(sizes))
                _step(
                    problem,
                    chosen,
                    firsts,
                    settings.slices,
                    windows,
                    threads,
                    settings.moving,
                    F(rate),
                    outside,
                    state,
                    nodes,
                    fields,
                )
            progress("Fitting", (epoch + 1) / epochs)
    return state[0]


def _pack(sizes: Sequence[int], targets: Sequence[Target], particles: int) -> _Problem:
    banks = {shape: bank(shape) for shape in {target.shares.shape for target in targets}}
    ends = np.cumsum([lines.order.size for lines in banks.values()])
    starts = dict(zip(banks, [0, *ends], strict=False))
    terms, mass_start = [], 0
    for target in targets:
        columns, shape = [*target.clique, *target.clique * 2][:3], target.shares.shape
        lines = len(banks[shape].order)
        terms.append([*columns, len(shape), target.shares.size, mass_start, starts[shape], lines])
        mass_start += target.shares.size
    directions = [np.resize(bank((1,) * axes).directions, (DIRECTIONS, 3)) for axes in (1, 2, 3)]
    return _Problem(
        np.array(terms, dtype=np.int64),
        np.array([target.weight for target in targets], F),
        np.concatenate([target.shares.ravel() * particles for target in targets]).astype(F),
        np.array(directions),
        np.concatenate([lines.order.ravel() for lines in banks.values()]),
        np.concatenate([lines.heights.ravel() for lines in banks.values()]),
        np.array([transport.mesh_size(size) for size in sizes], dtype=np.int64),
    )


@parallel_kernel
def _step(
    problem: _Problem,
    chosen: Array,
    firsts: Array,
    slices: int,
    windows: Array,
    parts: int,
    moving: float,
    rate: np.float32,
    outside: Array,
    state: Array,
    nodes: Array,
    fields: Array,
) -> None:
    """Find the pulls of the `chosen` terms, then move a window of each column's particles."""
    terms, weights, masses, directions, orders, heights, mesh = problem
    for slot in numba.prange(len(chosen)):
        _pull(
            terms[chosen[slot]],
            masses,
            directions,
            orders,
            heights,
            mesh,
            firsts[slot],
            slices,
            state[0],
            nodes,
            fields[slot],
        )
    # A part always goes to the same thread, so its particles stay in that core's cache.
    for part in numba.prange(parts):
        low = np.int64(part) * nodes.shape[1] // parts
        high = np.int64(part + 1) * nodes.shape[1] // parts
        gradients = np.empty((len(mesh), int(moving * (high - low))), F)
        # The windows of two columns overlap, so all gradients are gathered before any moves.
        for column in range(len(mesh)):
            runs = _runs(windows[column], low, high, gradients.shape[1])
            _gather(terms, weights, chosen, column, runs, outside, nodes, fields, gradients[column])
        for column in range(len(mesh)):
            if _is_pulled(terms, chosen, column):
                runs = _runs(windows[column], low, high, gradients.shape[1])
                _move(column, runs, gradients[column], rate, mesh[column], state, nodes)


@kernel
def _pull(
    term: Array,
    masses: Array,
    directions: Array,
    orders: Array,
    heights: Array,
    mesh: Array,
    first: int,
    slices: int,
    positions: Array,
    nodes: Array,
    field: Array,
) -> None:
    axes, cells, count = term[_AXES], term[_CELLS], term[_LINES]
    span = slice(term[_BANK], term[_BANK] + count * cells)
    lines = Bank(
        directions[axes - 1],
        orders[span].reshape(count, cells),
        heights[span].reshape(count, cells),
    )
    target = masses[term[_MASSES] : term[_MASSES] + cells]
    if axes < 3:
        sizes = mesh[term[0]], mesh[term[1]]
        transport.mesh_pulls(
            nodes[term[0]], nodes[term[1]], sizes, target, lines, first, min(slices, count), field
        )
        return
    points = np.empty((3, positions.shape[1]), F)
    for axis in range(3):
        source = positions[term[axis]]
        for i in range(source.size):
            points[axis, i] = source[i] - F(0.5)
    transport.pulls(
        points, np.ones(points.shape[1], np.uint32), target, lines, first, slices, field
    )


@kernel
def _is_pulled(terms: Array, chosen: Array, column: int) -> bool:
    for t in chosen:
        if terms[t, 0] == column or terms[t, 1] == column or terms[t, 2] == column:
            return True
    return False


@kernel
def _runs(window: int, low: int, high: int, moving: int) -> _Runs:
    """`moving` of the particles from `low` to `high`, wrapping around. The rest are masked."""
    start = low + window % max(high - low, 1)
    length = min(moving, high - start)
    return (start, start * 0, length), (low, length, moving - length)


@kernel
def _gather(
    terms: Array,
    weights: Array,
    chosen: Array,
    column: int,
    runs: _Runs,
    outside: Array,
    nodes: Array,
    fields: Array,
    gradient: Array,
) -> None:
    local = np.empty(transport.MESH**2, F)
    gradient[:] = 0
    for start, offset, length in runs:
        if outside.size:
            _add(outside[column][start : start + length], F(1), gradient[offset : offset + length])
    for slot in range(len(chosen)):
        term, weight = terms[chosen[slot]], weights[chosen[slot]]
        for axis in range(term[_AXES]):
            if term[axis] != column:
                continue
            field = fields[slot, axis]
            # Another core may have written it. Reading it in order is far quicker than at random.
            for i in range(local.size if term[_AXES] < 3 else 0):
                local[i] = field[i]
            for start, offset, length in runs:
                run, goal = slice(start, start + length), gradient[offset : offset + length]
                if term[_AXES] == 3:
                    _add(field[run], weight, goal)
                else:
                    transport.gather(local, nodes[term[0]][run], nodes[term[1]][run], weight, goal)


@kernel
def _add(source: Array, weight: np.float32, goal: Array) -> None:
    for i in range(goal.size):
        goal[i] += weight * source[i]


@kernel
def _move(
    column: int,
    runs: _Runs,
    gradient: Array,
    rate: np.float32,
    mesh: int,
    state: Array,
    nodes: Array,
) -> None:
    for start, offset, length in runs:
        run, g = slice(start, start + length), gradient[offset : offset + length]
        x, m, v = state[0, column][run], state[1, column][run], state[2, column][run]
        for i in range(length):
            # Short averages: a particle's last move was several batches of other marginals ago.
            m[i] += F(0.6) * (g[i] - m[i])
            v[i] += F(0.02) * (g[i] * g[i] + F(1e-16) - v[i])
            x[i] = min(max(x[i] - rate * m[i] / np.sqrt(v[i]), F(0)), F(1))
        transport.locate(x, mesh, nodes[column][run])
