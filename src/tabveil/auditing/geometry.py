"""Covariance, sparse queries and sliced Wasserstein distance.

The first three follow "Privacy-preserving data release leveraging optimal transport and particle
gradient descent" (Donhauser, Abad, Hulkund and Yang). Each function gives one error for each of
`tables`, or None if the real table leaves nothing to measure.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from tabveil.auditing.results import Compared
from tabveil.auditing.rows import Points
from tabveil.runtime.arrays import Array

T = TypeVar("T")

QUERIES, DIRECTIONS = 1000, 64  # Judgements, for time.
_ATTEMPTS = 20 * QUERIES


def errors(real: Points, tables: list[Points], rng: np.random.Generator) -> dict[str, Compared]:
    truth, cubes = _cubes(real, tables)
    along = directions(len(truth), rng)
    found = {
        "covariance_error": _covariance_error(truth, cubes),
        "counting_error": _counting_error(real, tables, rng),
        "threshold_error": _threshold_error(truth, cubes, rng),
        "sliced_wasserstein": sliced_wasserstein(truth, cubes, along),
    }
    return {name: Compared.of(each) for name, each in found.items() if each is not None}


def _cubes(real: Points, tables: Sequence[Points]) -> tuple[Array, list[Array]]:
    """The ordered and two-valued columns in the unit cube, as (columns, rows).

    A cell with no place, such as a missing one, stands at the real column's mean.
    """

    def places(rows: Points) -> Array:
        columns = zip(rows.scales, rows.values, rows.labels, strict=True)
        found = [scale.places(v, labels) for scale, v, labels in columns if scale.is_ordered]
        return np.reshape(found, (-1, len(rows))).astype(np.float32)

    truth = places(real)
    known = np.maximum((~np.isnan(truth)).sum(1, keepdims=True), 1)
    means = (np.nansum(truth, 1, dtype=float, keepdims=True) / known).astype(np.float32)
    filled = [np.where(np.isnan(cube), means, cube) for cube in (truth, *map(places, tables))]
    return filled[0], filled[1:]


def _covariance_error(real: Array, tables: Sequence[Array]) -> Array | None:
    """The Frobenius norm of the difference, relative to that of the real covariance."""

    def covariance(cube: Array) -> Array:
        return np.cov(cube, ddof=int(cube.shape[1] > 1))

    if not real.size or (size := np.linalg.norm(truth := covariance(real))) < 1e-12:
        return None
    return np.array([np.linalg.norm(truth - covariance(cube)) / size for cube in tables])


def _counting_error(
    real: Points, tables: Sequence[Points], rng: np.random.Generator
) -> Array | None:
    """On random boxes in three columns."""
    # The last cell takes strays, and is no part of a column unless real rows are in it.
    tops = real.codes.max(1)
    sizes = np.array([max(s.size - 1, top + 1) for s, top in zip(real.scales, tops, strict=True)])

    def box() -> Callable[[Points], float]:
        columns = rng.choice(sizes.size, min(3, sizes.size), replace=False)
        low = rng.integers(0, sizes[columns])
        width = (rng.integers(low, sizes[columns]) - low).astype(np.uint8)[:, None]
        start = low.astype(np.uint8)[:, None]
        # Below `start`, the unsigned difference wraps round to more than any width.
        return lambda rows: _share(np.all(rows.codes[columns] - start <= width, 0))

    return _query_error(real, tables, box)


def _threshold_error(real: Array, tables: list[Array], rng: np.random.Generator) -> Array | None:
    """On random half-spaces in three columns of the cube."""

    def half_space() -> Callable[[Array], float]:
        columns = rng.choice(len(real), min(3, len(real)), replace=False)
        direction = rng.normal(size=columns.size).astype(np.float32)
        heights = direction @ real[columns]
        cut = rng.uniform(heights.min(), heights.max())
        return lambda cube: _share((heights if cube is real else direction @ cube[columns]) > cut)

    return _query_error(real, tables, half_space) if real.size and np.ptp(real, 1).any() else None


def _share(hits: Array) -> float:
    return np.count_nonzero(hits) / hits.size


def _query_error(
    real: T, tables: Sequence[T], draw: Callable[[], Callable[[T], float]]
) -> Array | None:
    """Mean absolute error over mean true answer, on queries that hold for 5% to 95% of rows."""
    answers = []
    for attempt in range(_ATTEMPTS):
        query = draw()
        if 0.05 <= (truth := query(real)) <= 0.95:
            answers.append([truth, *map(query, tables)])
        if len(answers) == QUERIES or (attempt > QUERIES and not answers):
            break
    if not answers:
        return None
    truths, estimates = np.hsplit(np.array(answers), [1])
    return np.abs(estimates - truths).mean(0) / truths.mean()


def directions(width: int, rng: np.random.Generator) -> Array:
    """(directions, width), each of length 1."""
    drawn = rng.normal(size=(DIRECTIONS, width))
    return drawn / np.maximum(np.linalg.norm(drawn, axis=1, keepdims=True), 1e-300)


def sliced_wasserstein(real: Array, tables: Sequence[Array], along: Array) -> Array | None:
    """Of order 2. Along each direction it is exact, from the two quantile functions."""
    if not real.size:
        return None
    steps = [_quantile_steps(real.shape[1], cube.shape[1]) for cube in tables]
    squares = np.zeros(len(tables))
    for direction in along.astype(np.float32):
        truth = np.sort(direction @ real)
        for i, (cube, (ours, theirs, widths)) in enumerate(zip(tables, steps, strict=True)):
            squares[i] += widths @ (truth[ours] - np.sort(direction @ cube)[theirs]) ** 2
    return np.sqrt(squares / len(along))


def _quantile_steps(n: int, m: int) -> tuple[Array, Array, Array]:
    """Where neither quantile function jumps: the rank in each sample, and the stretch's width."""
    starts = np.union1d(np.arange(n) * m, np.arange(m) * n)
    return starts // m, starts // n, np.diff(starts, append=n * m) / (n * m)
