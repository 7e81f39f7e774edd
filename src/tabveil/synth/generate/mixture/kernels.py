"""One step of the mixture's fit. Every inner loop runs along the particles, so it vectorises.

The kernels make no array, take no slice and start no thread, as each of those is slow to compile.
"""

import numpy as np
from numba.extending import register_jitable

from tabveil.runtime.adam import Adam, adam_step
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel

F, U = np.float32, np.uint64
W = 1040
"""The length of a table's rows, and so the most particles. Rows a known distance apart need no test
for overlap, and at this distance they do not compete for places in the cache."""
SPARE_ROWS, WORK_ROWS = 2, 10
_ADAM = Adam()


def blank(rows: int) -> Array:
    """(rows, W) zeros. Each row starts a line of the cache."""
    flat = np.zeros(rows * W + 16, F)
    return flat[-flat.ctypes.data % 64 // 4 :][: rows * W].reshape(rows, W)


@kernel
def add_gradients(
    terms: Array,
    targets: Array,
    precisions: Array,
    table: Array,
    weights: Array,
    gradient: Array,
    work: Array,
) -> None:
    """Add the marginals' gradients, per unit of each particle's weight. The tables come flat.
    With no `precisions`, it only puts the marginals themselves in `targets`.

    A term is the first row in `table` and the size of each of three views, then where the
    marginal's cells start. A fibre is the product of a row of the first view and one of the second.
    Four fibres meet three rows of the last view at a time, which fills the registers, and is two to
    three times as quick as BLAS on such thin matrices. So `table` needs `SPARE_ROWS` at its end.

    The rows of `work` are the fibres, their gradients, the weights' gradient, and the residuals.
    """
    n, r = weights.size, 9 * W
    for t in range(len(terms)):
        a, b, b_size, c, c_size = terms[t, 0], terms[t, 2], terms[t, 3], terms[t, 4], terms[t, 5]
        fibres = terms[t, 1] * b_size
        for first in range(0, fibres, 4):
            count = 4 if first + 4 < fibres else fibres - first
            for f in range(count):
                i, j = (a + (first + f) // b_size) * W, (b + (first + f) % b_size) * W
                for k in range(n):
                    work[U(f * W + k)] = table[U(i + k)] * table[U(j + k)]
                    work[U((4 + f) * W + k)] = 0
            for last in range(0, c_size, 3):
                at = (c + last) * W
                x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = z0 = z1 = z2 = z3 = F(0)
                for k in range(n):
                    f0, f1, f2, f3 = work[k], work[W + k], work[2 * W + k], work[3 * W + k]
                    x = table[U(at + k)] * weights[k]
                    y = table[U(at + W + k)] * weights[k]
                    z = table[U(at + 2 * W + k)] * weights[k]
                    x0, x1, x2, x3 = x0 + x * f0, x1 + x * f1, x2 + x * f2, x3 + x * f3
                    y0, y1, y2, y3 = y0 + y * f0, y1 + y * f1, y2 + y * f2, y3 + y * f3
                    z0, z1, z2, z3 = z0 + z * f0, z1 + z * f1, z2 + z * f2, z3 + z * f3
                fitted = x0, x1, x2, x3, y0, y1, y2, y3, z0, z1, z2, z3
                for q in range(12):
                    work[r + q] = 0
                    if q % 4 < count and last + q // 4 < c_size:
                        cell = U(terms[t, 6] + (first + q % 4) * c_size + last + q // 4)
                        if precisions.size:
                            work[r + q] = (fitted[q] - targets[cell]) * precisions[cell]
                        else:
                            targets[cell] = fitted[q]
                if not precisions.size:
                    continue
                x0, x1, x2, x3 = work[r], work[r + 1], work[r + 2], work[r + 3]
                y0, y1, y2, y3 = work[r + 4], work[r + 5], work[r + 6], work[r + 7]
                z0, z1, z2, z3 = work[r + 8], work[r + 9], work[r + 10], work[r + 11]
                for k in range(n):
                    x, y, z = table[U(at + k)], table[U(at + W + k)], table[U(at + 2 * W + k)]
                    work[4 * W + k] += x0 * x + y0 * y + z0 * z
                    work[5 * W + k] += x1 * x + y1 * y + z1 * z
                    work[6 * W + k] += x2 * x + y2 * y + z2 * z
                    work[7 * W + k] += x3 * x + y3 * y + z3 * z
                for k in range(n):
                    f0, f1, f2, f3 = work[k], work[W + k], work[2 * W + k], work[3 * W + k]
                    gradient[U(at + k)] += x0 * f0 + x1 * f1 + x2 * f2 + x3 * f3
                    gradient[U(at + W + k)] += y0 * f0 + y1 * f1 + y2 * f2 + y3 * f3
                    gradient[U(at + 2 * W + k)] += z0 * f0 + z1 * f1 + z2 * f2 + z3 * f3
            for f in range(count if precisions.size else 0):
                i, j = (a + (first + f) // b_size) * W, (b + (first + f) % b_size) * W
                for k in range(n):
                    in_left = work[U((4 + f) * W + k)] * table[U(j + k)]
                    gradient[U(i + k)] += in_left
                    work[8 * W + k] += in_left * table[U(i + k)]
                for k in range(n):
                    gradient[U(j + k)] += work[U((4 + f) * W + k)] * table[U(i + k)]


@kernel
def add_rows(table: Array, pairs: Array, factors: Array, particles: int) -> None:
    """Each pair's second row becomes the sum of both, each times its entry in `factors`."""
    for i in range(len(pairs)):
        source, goal, added, kept = pairs[i, 0], pairs[i, 1], factors[i, 0], factors[i, 1]
        for k in range(particles):
            table[goal, k] = added * table[source, k] + kept * table[goal, k]


@kernel
def descend(
    columns: Array,
    state: Array,
    table: Array,
    weights: Array,
    gradient: Array,
    work: Array,
    settings: Array,
) -> None:
    """Adam on some columns' logits, from the gradient in their shares and from the priors.

    `state` is the logits, Adam's two averages, and the log of the ratio to each code's mean share
    that a particle is pulled towards. A row of `columns` starts with the column's first and last
    row, and its ordered codes. `work` has two rows, and one more for each code. `settings` ends
    with each code's pull.
    """
    rate, correction, smooth = settings[0], settings[1], settings[2]
    for turn in range(len(columns)):
        start, end, ordered = columns[turn, 0], columns[turn, 1], columns[turn, 2]
        pull = settings[3 + start]
        for k in range(weights.size):
            work[0, k] = work[1, k] = 0
        for c in range(start, end):
            mean, own = F(1e-12), c - start + 2
            for k in range(weights.size):
                mean += table[c, k] * weights[k]
            base = np.log(mean)
            for k in range(weights.size):
                work[own, k] = state[0, c, k] - state[3, c, k] - base
            for k in range(weights.size):
                work[0, k] += table[c, k] * (gradient[c, k] + pull * work[own, k])
        for c in range(start, end):
            own = c - start + 2
            after = own + 1 if c + 1 < start + ordered else own
            for k in range(weights.size):
                # The second row of `work` carries each slope from one code to the next.
                slope = _clipped(work[after, k] - work[own, k]) * smooth
                in_share = gradient[c, k] + pull * work[own, k] - work[0, k]
                gradient[c, k] = table[c, k] * in_share + work[1, k] - slope
                work[1, k] = slope
            for k in range(weights.size):
                before = state[0, c, k], state[1, c, k], state[2, c, k]
                moved = adam_step(_ADAM, before, gradient[c, k], rate, correction)
                state[0, c, k], state[1, c, k], state[2, c, k] = moved


@kernel
def softmax(columns: Array, logits: Array, table: Array, work: Array) -> None:
    """Down each particle's codes, in each of `columns`."""
    particles = logits.shape[1]
    for turn in range(len(columns)):
        start, end = columns[turn, 0], columns[turn, 1]
        for k in range(particles):
            work[0, k], work[1, k] = logits[start, k], 0
        for c in range(start + 1, end):
            for k in range(particles):
                work[0, k] = logits[c, k] if logits[c, k] > work[0, k] else work[0, k]
        for c in range(start, end):
            for k in range(particles):
                table[c, k] = share = _exp(logits[c, k] - work[0, k])
                work[1, k] += share
        for k in range(particles):
            work[1, k] = F(1) / work[1, k]
        for c in range(start, end):
            for k in range(particles):
                table[c, k] *= work[1, k]


@register_jitable(fastmath=True, error_model="numpy")
def _clipped(x: np.float32) -> np.float32:
    return F(-1) if x < F(-1) else F(1) if x > F(1) else x


@register_jitable(fastmath=True, error_model="numpy")
def _exp(x: np.float32) -> np.float32:
    """exp(x) for x <= 0, never below e^-25 so that no product of three becomes denormal.

    A series for exp(x / 64), squared six times. The library's exp does not vectorise.
    """
    y = (x if x > F(-25) else F(-25)) * F(1 / 64)
    y = F(1) + y * (F(1) + y * (F(1 / 2) + y * (F(1 / 6) + y * (F(1 / 24) + y * F(1 / 120)))))
    for _ in range(6):
        y *= y
    return y
