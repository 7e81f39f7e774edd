"""The sort-free kernels against a sort, and the sort against POT."""

import numpy as np
import ot
import pytest

from sorted_gradient import sorted_pulls
from tabveil.synth.generate.particles import transport
from tabveil.synth.generate.particles.projection import _slice, project
from tabveil.synth.generate.particles.slices import bank, centres, directions

COUNT = 20_000


def problem(shape):
    rng = np.random.default_rng(0)
    points = rng.beta(2, 4, (len(shape), COUNT)).astype(np.float32)
    return points, rng.dirichlet(np.full(np.prod(shape), 0.3))


def oracle(points, shape, shares, first, slices):
    lines = directions(len(shape))
    chosen = lines[(first + np.arange(slices) * len(lines) // slices) % len(lines)]
    return sorted_pulls(points.astype(float), centres(shape), shares, chosen)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("shape", "limit"), [((32,), 0.02), ((32, 32), 0.02), ((4, 9, 5), 0.02), ((2, 7), 0.05)]
)
def test_the_bucket_kernel_agrees_with_sorting(shape, limit):
    """A bucket that straddles two cells is sent between them, which shows on a coarse grid."""
    (points, shares), found = problem(shape), np.empty((len(shape), COUNT), np.float32)
    target, ones = (shares * COUNT).astype(np.float32), np.ones(COUNT, np.uint32)
    transport.pulls(points - np.float32(0.5), ones, target, bank(shape), 3, 10, found)
    assert relative_error(found, oracle(points, shape, shares, 3, 10)) < limit


@pytest.mark.parametrize(("shape", "limit"), [((32, 32), 0.06), ((100, 3), 0.06), ((2, 7), 0.15)])
def test_the_mesh_kernel_agrees_with_sorting(shape, limit):
    (points, shares), sizes = problem(shape), tuple(map(transport.mesh_size, shape))
    nodes, field = np.empty((2, COUNT), np.uint8), np.zeros(transport.MESH**2, np.int32)
    found, target = np.zeros((2, COUNT), np.float32), (shares * COUNT).astype(np.float32)
    for axis in range(2):
        transport.locate(points[axis], sizes[axis], nodes[axis])
    counts = np.empty((2, transport.MESH**2), np.uint16)
    for part, own in zip(counts, np.split(nodes, 2, axis=1), strict=True):
        transport.count(*own, part)
    transport.mesh_pulls(counts, sizes, target, bank(shape), 3, 10, field)
    transport.gather(field, *nodes, np.float32(1), *found)
    assert relative_error(found, oracle(points, shape, shares, 3, 10)) < limit


def test_the_oracle_is_the_gradient_of_pots_distance():
    (points, shares), lines = problem((6, 5)), directions(2)[::32]
    points = points.astype(float)

    def squared(moved):
        options = {"b": shares, "projections": lines.T}
        return ot.sliced_wasserstein_distance(moved.T, centres((6, 5)).T, **options) ** 2

    step = np.sin(7 * points) * 1e-4
    slope = 2 * (sorted_pulls(points, centres((6, 5)), shares, lines) * step).sum() / COUNT
    assert slope == pytest.approx((squared(points + step) - squared(points - step)) / 2, rel=0.01)


def sliced_w1(first, second):
    """By POT, which takes no negative mass. Adding the same to both leaves the distance alone."""
    grid, lines = centres(first.shape).T, directions(first.ndim).T
    lift = max(0, -second.min())
    total = 1 + lift * first.size
    a, b = ((x.ravel() + lift) / total for x in (first, second))
    return total * ot.sliced_wasserstein_distance(grid, grid, a, b, p=1, projections=lines)


@pytest.mark.parametrize("shape", [(9,), (8, 5), (3, 4, 2)])
def test_the_projection_follows_the_gradient_of_pots_sliced_1_distance(shape):
    """The distance is piecewise linear, so a short step changes it by just the slope."""
    shares = np.random.default_rng(0).dirichlet(np.ones(np.prod(shape)), 3)
    first, second, third = shares.reshape(3, *shape)
    lines, gradient, step = bank(shape), np.zeros(first.size), 1e-7 * (third - first)
    for line in range(len(lines.order)):
        _slice((first - second).ravel(), lines, line, gradient)
    change = sliced_w1(first + step, second) - sliced_w1(first, second)
    assert gradient @ step.ravel() / len(lines.order) == pytest.approx(change, rel=1e-4, abs=0)


def test_projection_gives_a_distribution_nearer_than_clipping_does():
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.003, (16, 16))
    signed = np.eye(16) / 16 + noise - noise.mean()
    clipped, projected = signed.clip(0) / signed.clip(0).sum(), project(signed, rng)
    assert projected.min() >= 0 and projected.sum() == pytest.approx(1)
    assert sliced_w1(projected, signed) < 0.6 * sliced_w1(clipped, signed)
