"""Covariance, sparse queries and sliced Wasserstein distance.

The first three follow "Privacy-preserving data release leveraging optimal transport and particle
gradient descent" (Donhauser, Abad, Hulkund and Yang). Each function gives one error for each of
`tables`, or None if the real table leaves nothing to measure.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tabveil.auditing.results.findings import Compared
from tabveil.auditing.rows import Points
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import Kernel, kernel
from tabveil.runtime.events import checkpoint

QUERIES, DIRECTIONS = 1000, 64  # Judgements, for time.
_ROUNDS = 20  # Of drawing so many queries. A judgement, for time.
_RUN, _AT_ONCE = 4096, 4  # Rows, and directions, that are worked on together. For the cache.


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
    ordered = [j for j, scale in enumerate(real.scales) if scale.is_ordered]

    def places(rows: Points, j: int) -> Array:
        cells = rows.columns[j]
        return cells.scale.places(cells.values, cells.labels).astype(np.float32)

    def mean(j: int) -> float:
        known = (found := real.by_row(j, places(real, j)))[~np.isnan(found)]
        return known.sum(dtype=float) / max(known.size, 1)

    means = {j: mean(j) for j in ordered}
    truth, *cubes = (
        rows.stacked({j: np.nan_to_num(places(rows, j), nan=means[j]) for j in ordered}, np.float32)
        for rows in (real, *tables)
    )
    return truth, cubes


def _covariance_error(real: Array, tables: Sequence[Array]) -> Array | None:
    """The Frobenius norm of the difference, relative to that of the real covariance."""

    def covariance(cube: Array) -> Array:
        means = cube.mean(1, float, keepdims=True)
        parts = (x - means for x in np.array_split(cube, cube.shape[1] // _RUN + 1, 1))
        return np.asarray(sum(x @ x.T for x in parts)) / max(cube.shape[1] - 1, 1)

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

    def boxes() -> list[Array]:
        columns, is_used = _triples(sizes.size, rng)
        low = rng.integers(0, sizes[columns])
        width = np.where(is_used, rng.integers(low, sizes[columns]) - low, 255)
        return [columns, low.astype(np.uint8), width.astype(np.uint8)]

    return _query_error(real.codes, [x.codes for x in tables], boxes, _in_boxes)


def _threshold_error(real: Array, tables: list[Array], rng: np.random.Generator) -> Array | None:
    """On random half-spaces in three columns of the cube."""

    def half_spaces() -> list[Array]:
        columns, is_used = _triples(len(real), rng)
        normals = (rng.normal(size=columns.shape) * is_used).astype(np.float32)
        ends = _in_runs(_extents, real, columns, normals)
        cuts = rng.uniform(ends[:, 0].min(0), ends[:, 1].max(0))
        return [columns, normals, cuts.astype(np.float32)]

    varies = real.size and np.ptp(real, 1).any()
    return _query_error(real, tables, half_spaces, _beyond) if varies else None


def _triples(width: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """(queries, 3) different columns. Of fewer, some are repeated: the mask has the others."""
    columns = rng.random((QUERIES, width)).argsort()[:, np.arange(3) % width]
    return np.ascontiguousarray(columns), np.arange(3) < width


def _query_error(
    real: Array, tables: Sequence[Array], draw: Callable[[], list[Array]], count: Kernel
) -> Array | None:
    """Mean absolute error over mean true answer, on queries that hold for 5% to 95% of rows."""

    def shares(table: Array, *queries: Array) -> Array:
        return _in_runs(count, table, *queries).sum(0) / table.shape[1]

    answers = np.empty((1 + len(tables), 0))
    for _ in range(_ROUNDS):
        checkpoint()
        truths = shares(real, *(queries := draw()))
        kept = np.flatnonzero(abs(truths - 0.5) <= 0.45)[: QUERIES - answers.shape[1]]
        found = [truths[kept], *(shares(x, *(part[kept] for part in queries)) for x in tables)]
        answers = np.hstack([answers, found])
        if answers.shape[1] in (0, QUERIES):
            break
    return np.abs(answers[1:] - answers[0]).mean(1) / answers[0].mean() if answers.size else None


def _in_runs(kernel: Kernel, table: Array, *queries: Array) -> Array:
    """(runs, …): the kernel's result for each run of rows, which stays in the cache meanwhile."""
    runs = np.array_split(table, table.shape[1] // _RUN + 1, 1)
    return np.array([kernel(np.ascontiguousarray(run), *queries) for run in runs])


@kernel
def _in_boxes(codes: Array, columns: Array, low: Array, width: Array) -> Array:
    """Below `low`, the unsigned difference wraps round to more than any width."""
    counts = np.empty(len(columns))
    for q in range(len(columns)):
        a, b, c, hits = columns[q, 0], columns[q, 1], columns[q, 2], np.int32(0)
        for i in range(codes.shape[1]):
            inside = np.uint8(codes[a, i] - low[q, 0]) <= width[q, 0]
            inside &= np.uint8(codes[b, i] - low[q, 1]) <= width[q, 1]
            inside &= np.uint8(codes[c, i] - low[q, 2]) <= width[q, 2]
            hits = np.int32(hits + inside)
        counts[q] = hits
    return counts


@kernel
def _extents(cube: Array, columns: Array, normals: Array) -> Array:
    """(2, queries): the least and greatest heights, found as integers, which is vectorised."""
    ends = np.empty((2, len(columns)))
    for q in range(len(columns)):
        a, b, c = columns[q, 0], columns[q, 1], columns[q, 2]
        x, y, z = normals[q, 0], normals[q, 1], normals[q, 2]
        lift, low, high = abs(x) + abs(y) + abs(z), np.int32(2**31 - 1), np.int32(0)
        for i in range(cube.shape[1]):  # Floats from 0 up are ordered as their bits are.
            bits = np.float32(lift + x * cube[a, i] + y * cube[b, i] + z * cube[c, i]).view(
                np.int32
            )
            low, high = min(low, bits), max(high, bits)
        ends[0, q] = np.int32(low).view(np.float32) - lift
        ends[1, q] = np.int32(high).view(np.float32) - lift
    return ends


@kernel
def _beyond(cube: Array, columns: Array, normals: Array, cuts: Array) -> Array:
    counts = np.empty(len(columns))
    for q in range(len(columns)):
        a, b, c = columns[q, 0], columns[q, 1], columns[q, 2]
        x, y, z, hits = normals[q, 0], normals[q, 1], normals[q, 2], np.int32(0)
        for i in range(cube.shape[1]):
            hits = np.int32(hits + (x * cube[a, i] + y * cube[b, i] + z * cube[c, i] > cuts[q]))
        counts[q] = hits
    return counts


def directions(width: int, rng: np.random.Generator) -> Array:
    """(directions, width), each of length 1."""
    drawn = rng.normal(size=(DIRECTIONS, width))
    return drawn / np.maximum(np.linalg.norm(drawn, axis=1, keepdims=True), 1e-300)


def sliced_wasserstein(real: Array, tables: Sequence[Array], along: Array) -> Array | None:
    """Of order 2. Along each direction it is exact, from the two quantile functions."""
    if not real.size:
        return None
    squares = np.zeros(len(tables))
    for some in np.array_split(along.astype(np.float32), -(-len(along) // _AT_ONCE)):
        checkpoint()
        (truths := some @ real).sort()
        for i, cube in enumerate(tables):
            (heights := some @ cube).sort()
            squares[i] += _squared_gaps(truths, heights)
    return np.sqrt(squares / len(along))


@kernel
def _squared_gaps(ours: Array, theirs: Array) -> float:
    """The integral over two quantile functions, summed over their rows.

    On an axis of n * m steps, the first jumps at each multiple of m, and the second at those of n.
    """
    n, m, total = ours.shape[1], theirs.shape[1], 0.0
    i = k = at = 0
    while i < n:
        end = min((i + 1) * m, (k + 1) * n)
        for row in range(len(ours)):
            total += (end - at) * float(ours[row, i] - theirs[row, k]) ** 2
        i, k, at = i + (end == (i + 1) * m), k + (end == (k + 1) * n), end
    return total / (n * m)
