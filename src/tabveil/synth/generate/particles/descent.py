"""PrivPGD's second step: Adam on the particles, over batches of marginals."""

import math

import numba
import numpy as np

from tabveil.runtime.adam import adam_step
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import all_cores, kernel, parallel_kernel
from tabveil.synth.generate.particles import problem, transport
from tabveil.synth.generate.particles.problem import AXES, Descent, Force, Moves, PackedTargets
from tabveil.synth.generate.particles.slices import Bank

F = np.float32
_CHUNK = 2048
"""Particles whose gradients stay in the first cache while all terms add to them."""


def descend(run: Descent, rng: np.random.Generator, force: Force | None = None) -> Array:
    """(columns, particles) positions in the unit cube."""
    packed, settings, state = run.packed, run.settings, run.first_state(rng)
    nodes = np.empty(state[0].shape, np.uint8)
    for column, size in enumerate(packed.mesh):
        transport.locate(state[0, column], size, nodes[column])
    width = max(transport.MESH**2, settings.particles if packed.terms[:, AXES].max() == 3 else 0)
    fields, outside = np.empty((run.batch, 3, width), F), np.zeros((len(nodes), 0), F)
    with all_cores() as threads:
        parts = threads * math.ceil(settings.particles / threads / transport.MOST_COUNTED)
        counts = np.empty((run.batch, parts, transport.MESH**2), np.uint16)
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
    the particles. A part of the particles always goes to the same thread, which alone touches them
    for a term of up to two columns. So it counts them for the next step with no wait for others."""
    parts = counts.shape[1]
    for part in numba.prange(parts):
        _count(terms[0], nodes, counts, np.int64(part), parts)
    for step in range(len(terms)):
        batch, firsts = terms[step], moves.firsts[step]
        for slot in numba.prange(len(batch)):
            _pull(packed, batch[slot], firsts[slot], slices, state[0], counts[slot], fields[slot])
        own, window, rate, mesh = weights[step], moves.window[step], moves.rate[step], packed.mesh
        for part in numba.prange(parts):
            place = np.int64(part), parts, window, moving
            _advance(batch, own, fields, outside, rate, mesh, state, nodes, place)
            if step + 1 < len(terms):
                _count(terms[step + 1], nodes, counts, np.int64(part), parts)


@kernel
def _count(terms: Array, nodes: Array, counts: Array, part: int, parts: int) -> None:
    own = slice(part * nodes.shape[1] // parts, (part + 1) * nodes.shape[1] // parts)
    for slot in range(len(terms)):
        if terms[slot, AXES] < 3:
            across, down = nodes[terms[slot, 0]], nodes[terms[slot, 1]]
            transport.count(across[own], down[own], counts[slot, part])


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
        transport.mesh_pulls(counts, sizes, target, lines, first, slices, field[0].view(np.int32))
        return
    points = np.empty((3, positions.shape[1]), F)
    for axis in range(3):
        source = positions[term[axis]]
        for i in range(source.size):
            points[axis, i] = source[i] - F(0.5)
    ones = np.ones(points.shape[1], np.uint32)
    transport.pulls(points, ones, target, lines, first, slices, field)


@kernel
def _advance(
    terms: Array,
    weights: Array,
    fields: Array,
    outside: Array,
    rate: F,
    mesh: Array,
    state: Array,
    nodes: Array,
    place: tuple[int, int, int, float],
) -> None:
    """Move a window of one part's particles, which wraps around. The rest are masked."""
    part, parts, window, moving = place
    low, high = part * nodes.shape[1] // parts, (part + 1) * nodes.shape[1] // parts
    start, left = low + window % max(high - low, 1), int(moving * (high - low))
    gradients, is_pulled = np.empty((len(mesh), _CHUNK), F), np.zeros(len(mesh), np.bool_)
    for column in terms[:, :AXES].flat:
        is_pulled[column] = True
    # Another core may have written a field, so each of its cache lines is first fetched in order.
    for slot in range(len(terms)):
        for node in range(0, mesh[terms[slot, 0]] * transport.MESH, 16):
            gradients[0, 0] += fields[slot, 0, node]
    while left:
        size = min(_CHUNK, left, high - start)
        run = slice(start, start + size)
        for column in range(len(mesh)):
            for i in range(size if is_pulled[column] else 0):
                gradients[column, i] = outside[column, start + i] if outside.size else 0
        for slot in range(len(terms)):
            term, weight = terms[slot], weights[slot]
            if term[AXES] < 3:
                a, b, field = term[0], term[1], fields[slot, 0].view(np.int32)
                transport.gather(
                    field, nodes[a][run], nodes[b][run], weight, gradients[a], gradients[b]
                )
                continue
            for axis in range(3):
                pulls, goal = fields[slot, axis][run], gradients[term[axis]]
                for i in range(size):
                    goal[i] += weight * pulls[i]
        for column in range(len(mesh)):
            if is_pulled[column]:
                x, m, v = state[0, column][run], state[1, column][run], state[2, column][run]
                for i in range(size):
                    before, slope = (x[i], m[i], v[i]), gradients[column, i]
                    moved, m[i], v[i] = adam_step(problem.ADAM, before, slope, rate, F(1))
                    x[i] = min(max(moved, F(0)), F(1))
                transport.locate(x, mesh[column], nodes[column][run])
        start, left = low if start + size == high else start + size, left - size
