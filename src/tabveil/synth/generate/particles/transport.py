"""The gradient of the squared sliced 2-Wasserstein distance to a target on a grid, with no sort.

Along one direction, the best plan sends the particle of rank r to the target's r-quantile. The
target's order is known in advance (`slices.Bank`). The particles are counted into buckets by
height, and one merge of the two gives each bucket's mean destination.

For one or two columns the particles are first counted on a mesh, finer than the grid and aligned
with it. The slices then work on the occupied nodes, so ten cost little more than one.
"""

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.synth.generate.particles.slices import Bank

F = np.float32
BUCKETS = 1024
"""A judgement. The tests hold the gradient within 2% of a sort's on a 32 by 32 grid."""
MESH = 128
"""Nodes along each axis, at most: one for each of MAX_CODES codes."""
MOST_COUNTED = 2**16 - 1
"""Particles in one `count`. With two bytes for a node, the mesh fits the first cache."""
_STEPS = F(2**15 - 1)
"""On the mesh a pull is a whole number of so many to the unit, far finer than a bucket. Both axes
then share one word, which halves the look-ups and what passes between the cores."""


def mesh_size(codes: int) -> int:
    """An odd multiple of `codes`, so that a node sits on the centre of every cell."""
    return codes * ((MESH // codes - 1) | 1)


@kernel
def locate(positions: Array, size: int, nodes: Array) -> None:
    """Each position's node, on an axis with `size` of them."""
    scale, top = F(size), F(size - 1)
    for i in range(positions.size):
        nodes[i] = np.uint8(np.int32(min(positions[i] * scale, top)))


@kernel
def _destinations(counts: Array, target: Array, order: Array, heights: Array, means: Array) -> None:
    """The mean height of the target's mass that each bucket is sent to. `target` is in particles.

    That is a difference of the integral of the quantile function, which is linear between cells.
    """
    cell, below, integral = 0, 0.0, 0.0  # Mass and integral up to the start of `cell`.
    mass, last = np.float64(target[order[0]]), order.size - 1
    reached, previous = 0.0, 0.0
    for bucket in range(BUCKETS):
        if counts[bucket] == 0:
            continue
        reached += counts[bucket]
        while below + mass < reached and cell < last:
            below += mass
            integral += mass * heights[cell]
            cell += 1
            mass = target[order[cell]]
        current = integral + (reached - below) * heights[cell]
        means[bucket] = (current - previous) / counts[bucket]
        previous = current


@kernel
def pulls(
    points: Array, masses: Array, target: Array, lines: Bank, first: int, slices: int, result: Array
) -> None:
    """Fill `result[axis, point]` with the mean of (height - destination) * direction.

    `points` is (axes, points), measured from the middle of the cube, with `masses` particles on
    each. The directions start at `first` and are equally far apart in the bank.
    """
    axes, size = points.shape
    heights = np.empty(size, F)
    for axis in range(axes):
        result[axis][:size] = 0
    buckets, means = np.empty(size, np.uint16), np.zeros(BUCKETS, F)
    counts = np.empty(BUCKETS, np.uint32)
    x, y, z = points[0], points[min(1, axes - 1)], points[axes - 1]
    for s in range(slices):
        line = (first + s * len(lines.order) // slices) % len(lines.order)
        u, v, w = lines.directions[line]
        scale = F(BUCKETS - 1) / (abs(u) + abs(v) + abs(w))
        for i in range(size):
            heights[i] = u * x[i] + v * y[i] + w * z[i]
        for i in range(size):
            buckets[i] = np.uint16(np.int32(heights[i] * scale + F(BUCKETS / 2)))
        counts[:] = 0
        for i in range(size):
            counts[buckets[i]] += masses[i]
        _destinations(counts, target, lines.order[line], lines.heights[line], means)
        for i in range(size):
            heights[i] -= means[buckets[i]]
        for axis in range(axes):
            share, row = lines.directions[line, axis] / F(slices), result[axis]
            for i in range(size):
                row[i] += share * heights[i]


@kernel
def _nodes(across: Array, down: Array) -> Array:
    """Apart from the loops that use them, as this one is vectorised and those cannot be."""
    nodes = np.empty(across.size, np.uint16)
    for i in range(across.size):
        nodes[i] = np.uint16(across[i] * MESH + down[i])
    return nodes


@kernel
def count(across: Array, down: Array, counts: Array) -> None:
    """The particles on each node of the mesh, from their nodes along its two axes."""
    nodes = _nodes(across, down)
    for i in range(counts.size):
        counts[i] = 0
    for i in range(nodes.size):
        counts[nodes[i]] += np.uint16(1)


@kernel
def mesh_pulls(
    parts: Array,
    sizes: tuple[int, int],
    target: Array,
    lines: Bank,
    first: int,
    slices: int,
    field: Array,
) -> None:
    """Fill `field` with `pulls` at every occupied node, from each part's `count`."""
    counts = np.zeros(sizes[0] * MESH, np.uint32)
    for part in range(len(parts)):
        for node in range(counts.size):
            counts[node] += parts[part, node]
    occupied, size = np.empty(MESH * MESH + 1, np.uint16), 0
    for a in range(sizes[0]):
        for node in range(a * MESH, a * MESH + sizes[1]):
            occupied[np.uint64(size)] = node
            size += counts[np.uint64(node)] > 0
    points, masses = np.empty((2, size), F), np.empty(size, np.uint32)
    for i in range(size):
        points[0, i] = (F(occupied[i] // MESH) + F(0.5)) / F(sizes[0]) - F(0.5)
        points[1, i] = (F(occupied[i] % MESH) + F(0.5)) / F(sizes[1]) - F(0.5)
    for i in range(size):
        masses[i] = counts[occupied[i]]
    at_nodes = np.empty((2, size), F)
    pulls(points, masses, target, lines, first, slices, at_nodes)
    words = np.empty(size, np.int32)
    for i in range(size):
        words[i] = _in_steps(at_nodes[1, i]) << 16 | _in_steps(at_nodes[0, i]) & 0xFFFF
    for i in range(size):
        field[occupied[i]] = words[i]


@kernel
def _in_steps(pull: F) -> np.int32:
    return np.int32(np.rint(min(max(pull, F(-1)), F(1)) * _STEPS))


@kernel
def gather(field: Array, across: Array, down: Array, weight: float, x: Array, y: Array) -> None:
    """Add `mesh_pulls` to each particle's gradient along the two axes."""
    nodes, words = _nodes(across, down), np.empty(across.size, np.int32)
    scale = F(weight) / _STEPS
    for i in range(nodes.size):
        words[i] = field[nodes[i]]
    for i in range(nodes.size):
        x[i] += scale * F(np.int16(words[i]))
    for i in range(nodes.size):
        y[i] += scale * F(np.int16(words[i] >> 16))
