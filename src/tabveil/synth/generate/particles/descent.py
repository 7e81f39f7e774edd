"""PrivPGD's second step: Adam on the particles, over batches of marginals."""

import numba
import numpy as np

from tabveil.runtime.adam import adam_step
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import all_cores, kernel, parallel_kernel
from tabveil.synth.generate.particles import problem, transport
from tabveil.synth.generate.particles.problem import AXES, Descent, Force, Moves, PackedTargets
from tabveil.synth.generate.particles.slices import Bank

F = np.float32
_Runs = tuple[tuple[int, int, int], ...]
"""Each is a first particle, its offset in the gradient, and a length."""


def descend(run: Descent, rng: np.random.Generator, force: Force | None = None) -> Array:
    """(columns, particles) positions in the unit cube."""
    packed, settings, state = run.packed, run.settings, run.first_state(rng)
    nodes = np.empty(state[0].shape, np.uint8)
    for column, size in enumerate(packed.mesh):
        transport.locate(state[0, column], size, nodes[column])
    width = max(transport.MESH**2, settings.particles if packed.terms[:, AXES].max() == 3 else 0)
    fields, outside = np.empty((run.batch, 3, width), F), np.zeros((len(nodes), 0), F)
    with all_cores() as threads:
        counts = np.empty((run.batch, threads, transport.MESH**2), np.uint32)
        for moves in run.moves(rng, by_step=force is not None):
            if force:
                outside = (force(state[0]) / run.steps).astype(F)
            work = outside, state, nodes, counts, fields
            terms, weights = packed.terms[moves.chosen], packed.weights[moves.chosen]
            _steps(packed, moves, terms, weights, settings.slices, settings.moving, *work)
    return state[0]


@parallel_kernel
def _steps(
    packed: PackedTargets,
    moves: Moves,
    terms: Array,
    weights: Array,
    slices: int,
    moving: float,
    outside: Array,
    state: Array,
    nodes: Array,
    counts: Array,
    fields: Array,
) -> None:
    """Count the particles on the chosen terms' meshes, find the terms' pulls, and move a window of
    each column's particles. A part of the particles always goes to the same thread, which alone
    touches them for a term of up to two columns."""
    for step in range(len(terms)):
        batch, firsts, parts = terms[step], moves.firsts[step], counts.shape[1]
        for part in numba.prange(parts):
            _count(batch, nodes, counts, np.int64(part), parts)
        for slot in numba.prange(len(batch)):
            _pull(packed, batch[slot], firsts[slot], slices, state[0], counts[slot], fields[slot])
        own, windows, rate, mesh = weights[step], moves.windows[step], moves.rate[step], packed.mesh
        for part in numba.prange(parts):
            share = np.int64(part), parts
            _advance(batch, own, outside, fields, windows, rate, moving, mesh, state, nodes, share)


@kernel
def _count(terms: Array, nodes: Array, counts: Array, part: int, parts: int) -> None:
    own = slice(part * nodes.shape[1] // parts, (part + 1) * nodes.shape[1] // parts)
    for slot in range(len(terms)):
        if terms[slot, AXES] < 3:
            across, down = nodes[terms[slot, 0]], nodes[terms[slot, 1]]
            transport.count(across[own], down[own], counts[slot, part])


@kernel
def _advance(
    terms: Array,
    weights: Array,
    outside: Array,
    fields: Array,
    windows: Array,
    rate: F,
    moving: float,
    mesh: Array,
    state: Array,
    nodes: Array,
    share: tuple[int, int],
) -> None:
    part, parts = share
    low, high = part * nodes.shape[1] // parts, (part + 1) * nodes.shape[1] // parts
    pulled, count = np.empty(len(terms) * AXES, np.int64), 0
    for column in terms[:, :AXES].flat:
        pulled[count] = column
        count += column not in pulled[:count]
    gradients = np.empty((count, int(moving * (high - low))), F)
    # The windows of two columns overlap, so all gradients are gathered before any moves.
    for i in range(count):
        runs = _runs(windows[pulled[i]], low, high, gradients.shape[1])
        _gather(terms, weights, pulled[i], runs, outside, nodes, fields, gradients[i])
    for i in range(count):
        runs = _runs(windows[pulled[i]], low, high, gradients.shape[1])
        _move(pulled[i], runs, gradients[i], rate, mesh[pulled[i]], state, nodes)


@kernel
def _pull(
    packed: PackedTargets,
    term: Array,
    first: int,
    slices: int,
    positions: Array,
    counts: Array,
    field: Array,
) -> None:
    axes, cells, masses, bank, count = term[AXES:]
    orders = packed.orders[bank : bank + count * cells].reshape(count, cells)
    heights = packed.heights[bank : bank + count * cells].reshape(count, cells)
    lines = Bank(packed.directions[axes - 1], orders, heights)
    target = packed.masses[masses : masses + cells]
    if axes < 3:
        sizes, slices = (packed.mesh[term[0]], packed.mesh[term[1]]), min(slices, count)
        transport.mesh_pulls(counts, sizes, target, lines, first, slices, field)
        return
    points = np.empty((3, positions.shape[1]), F)
    for axis in range(3):
        source = positions[term[axis]]
        for i in range(source.size):
            points[axis, i] = source[i] - F(0.5)
    ones = np.ones(points.shape[1], np.uint32)
    transport.pulls(points, ones, target, lines, first, slices, field)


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
    column: int,
    runs: _Runs,
    outside: Array,
    nodes: Array,
    fields: Array,
    gradient: Array,
) -> None:
    local = np.empty(transport.MESH**2, F)
    for i in range(gradient.size):
        gradient[i] = 0
    for start, offset, length in runs:
        if outside.size:
            _add(outside[column][start : start + length], F(1), gradient[offset : offset + length])
    for slot in range(len(terms)):
        term, weight = terms[slot], weights[slot]
        for axis in range(term[AXES]):
            if term[axis] != column:
                continue
            field = fields[slot, axis]
            # Another core may have written it. Reading it in order is far quicker than at random.
            for i in range(local.size if term[AXES] < 3 else 0):
                local[i] = field[i]
            for start, offset, length in runs:
                run, goal = slice(start, start + length), gradient[offset : offset + length]
                if term[AXES] == 3:
                    _add(field[run], weight, goal)
                else:
                    transport.gather(local, nodes[term[0]][run], nodes[term[1]][run], weight, goal)


@kernel
def _add(source: Array, weight: np.float32, goal: Array) -> None:
    for i in range(goal.size):
        goal[i] += weight * source[i]


@kernel
def _move(
    column: int, runs: _Runs, gradient: Array, rate: F, mesh: int, state: Array, nodes: Array
) -> None:
    for start, offset, length in runs:
        run, g = slice(start, start + length), gradient[offset : offset + length]
        x, m, v = state[0, column][run], state[1, column][run], state[2, column][run]
        for i in range(length):
            moved, m[i], v[i] = adam_step(problem.ADAM, (x[i], m[i], v[i]), g[i], rate, F(1))
            x[i] = min(max(moved, F(0)), F(1))
        transport.locate(x, mesh, nodes[column][run])
