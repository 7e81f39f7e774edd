"""The compiled loops that count rows. They stand apart so that `plan` need not load Numba."""

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel

U = np.uint64
RUN = 16_384
"""Rows whose cells are worked out together, which vectorises, before they are counted."""


@kernel
def count_rows(
    codes: Array, columns: Array, maps: Array, terms: Array, cells: Array, run: Array, counts: Array
) -> None:
    """View v takes the codes of `columns[v]` to its cells by `maps[v]`. A term is three views,
    their strides, and where its counts start."""
    for start in range(0, codes.shape[1], RUN):
        length = RUN if start + RUN < codes.shape[1] else codes.shape[1] - start
        for v in range(len(columns)):
            column = U(columns[v])
            for i in range(length):
                cells[v, i] = maps[v, codes[column, U(start + i)]]
        for t in range(len(terms)):
            a, b, c, first = U(terms[t, 0]), U(terms[t, 1]), U(terms[t, 2]), U(terms[t, 6])
            x, y, z = np.uint32(terms[t, 3]), np.uint32(terms[t, 4]), np.uint32(terms[t, 5])
            for i in range(length):
                run[i] = cells[a, i] * x + cells[b, i] * y + cells[c, i] * z
            for i in range(length):
                counts[first + run[i]] += np.uint32(1)


@kernel
def count_people(
    a: Array, b: Array, c: Array, offsets: Array, ends: Array, weights: Array, counts: Array
) -> None:
    """Each person's rows, whose codes are bytes, add that person's weight."""
    start = 0
    for person, end in enumerate(ends):
        for row in range(np.uint64(start), np.uint64(end)):
            counts[offsets[0, a[row]] + offsets[1, b[row]] + offsets[2, c[row]]] += weights[person]
        start = end


@kernel
def squares(cells: Array, ends: Array, size: int) -> Array:
    """Each person's squared length."""
    tally, squares, start = np.zeros(size, np.int64), np.zeros(ends.size, np.int64), 0
    for person, end in enumerate(ends):
        for row in range(start, end):
            squares[person] += 2 * tally[cells[row]] + 1
            tally[cells[row]] += 1
        for row in range(start, end):
            tally[cells[row]] = 0
        start = end
    return squares
