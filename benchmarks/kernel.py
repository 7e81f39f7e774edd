"""PrivPGD's gradient against sorting in NumPy, and a whole descent on two threads against one."""

import argparse
import itertools
import multiprocessing
import timeit

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from harness import heading, row
from sorted_gradient import sorted_pulls
from tabveil.synth.generate.particles import transport
from tabveil.synth.generate.particles.descent import descend
from tabveil.synth.generate.particles.problem import Descent, ParticleSettings, Target
from tabveil.synth.generate.particles.slices import DIRECTIONS, bank, centres, directions

PARTICLES, SHAPE, SLICES, COLUMNS = 100_000, (32, 32), 10, 12
EPOCHS, TURNS = 60, 5


def gradient_seconds(rng):
    """From positions to a gradient for each particle. Uniform particles fill the whole mesh."""
    points, shares = rng.random((2, PARTICLES), np.float32), rng.dirichlet(np.ones(32 * 32))
    lines = directions(2)[np.arange(SLICES) * DIRECTIONS // SLICES].astype(np.float32)
    cells, target = centres(SHAPE).astype(np.float32), (shares * PARTICLES).astype(np.float32)
    size, nodes = transport.mesh_size(32), np.empty((2, PARTICLES), np.uint8)
    field = np.empty(transport.MESH**2, np.int32)
    counts = np.empty((2, transport.MESH**2), np.uint16)

    def tuned():
        gradient = np.zeros_like(points)
        for axis in range(2):
            transport.locate(points[axis], size, nodes[axis])
        for part, own in zip(counts, np.split(nodes, 2, axis=1), strict=True):
            transport.count(*own, part)
        transport.mesh_pulls(counts, (size, size), target, bank(SHAPE), 0, SLICES, field)
        transport.gather(field, *nodes, np.float32(1), *gradient)

    with threadpool_limits(1):
        calls = (lambda: sorted_pulls(points, cells, shares, lines), tuned)
        return [min(timeit.repeat(call, number=1, repeat=30)) for call in calls]


def descent_seconds(threads):
    rng = np.random.default_rng(0)
    pairs = itertools.combinations(range(COLUMNS), 2)
    targets = [Target(pair, rng.dirichlet(np.ones(32 * 32)).reshape(SHAPE), 1) for pair in pairs]
    numba.set_num_threads(threads)
    descend(Descent([32] * COLUMNS, targets, ParticleSettings(epochs=1)), rng)
    run = Descent([32] * COLUMNS, targets, ParticleSettings(epochs=EPOCHS))
    return timeit.timeit(lambda: descend(run, rng), number=1)


def main():
    argparse.ArgumentParser(description=f"{__doc__} It needs no data.").parse_args()
    rng = np.random.default_rng(0)
    heading("what", "baseline", "tuned", "times faster")
    slow, fast = gradient_seconds(rng)
    row(
        "gradient on one core, against NumPy",
        f"{slow * 1e3:.1f} ms",
        f"{fast * 1e3:.2f} ms",
        slow / fast,
    )
    # In turns, as a shared machine's speed drifts. Two descents share nothing but the machine, and
    # threads too must wait for the slower core, so those could not do better.
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        turns = [
            (descent_seconds(1), descent_seconds(2), max(pool.map(descent_seconds, [1, 1], 1)))
            for _ in range(TURNS)
        ]
    one, two, apart = np.median(turns, axis=0)
    row("descent on two threads, against one", f"{one:.2f} s", f"{two:.2f} s", one / two)
    row(
        "two descents at once, against in turn",
        f"{2 * one:.2f} s",
        f"{apart:.2f} s",
        2 * one / apart,
    )


if __name__ == "__main__":
    main()
