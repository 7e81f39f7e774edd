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
    a: Array, b: Array, c: Array, offsets: Array, firsts: Array, weights: Array, size: int
) -> Array:
    """Each row adds its person's weight."""
    counts, person = np.zeros(size, np.int64), -1
    for row in range(firsts.size):
        person += firsts[row]
        cell = offsets[0, a[row]] + offsets[1, b[row]] + offsets[2, c[row]]
        counts[cell] += weights[U(person)]
    return counts


@kernel
def squared_lengths(
    a: Array, b: Array, c: Array, offsets: Array, firsts: Array, size: int
) -> Array:
    """Of each person's counts. One more row in a cell that has n adds 2n + 1.

    A tally counts on from its last person's number times 2³², so that none needs clearing.
    """
    tallies, squares = np.zeros(size, np.int64), np.zeros(firsts.size, np.int64)
    person, square = -1, 0
    for row in range(firsts.size):
        person += firsts[row]
        cell = offsets[0, a[row]] + offsets[1, b[row]] + offsets[2, c[row]]
        earlier = max(tallies[cell] - (person << 32), 0)
        tallies[cell] = (person << 32) + earlier + 1
        square = square * (firsts[row] == 0) + 2 * earlier + 1
        squares[U(person)] = square
    return squares[: person + 1]
