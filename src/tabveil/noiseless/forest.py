"""Trees that split on the best of a few random cuts.

See "Extremely randomized trees" (Geurts, Ernst and Wehenkel). Here a cut lies between the values of
two random rows, so that an outlier does not draw all the cuts to itself. As in boosting, the rows
that are asked about go down a tree while it grows, and a branch that has none of them is not grown.
"""

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.events import checkpoint

_TRIED = 0.4  # Cuts at a node, as a share of the columns. A judgement.
_FEWEST = 4  # Cuts at a node. A judgement.


def forest_chances(
    known: Array,
    answers: Array,
    asked: Array,
    size: int,
    *,
    trees: int,
    leaf_rows: int = 1,
    most_rows: int | None = None,
    seed: int = 0,
) -> Array:
    """(asked, size), of tables that are (columns, rows). A tree learns from `most_rows` at most."""
    rng, columns = np.random.default_rng(seed), np.hstack([known, asked], dtype=np.float32)
    columns, learnt = np.ascontiguousarray(columns), answers.size
    classes = np.append(answers, np.full(asked.shape[1], size)).astype(np.uint32)
    tries, chances = max(int(_TRIED * len(known)), _FEWEST), np.zeros((asked.shape[1], size))
    by_class = np.argsort(classes, kind="stable").astype(np.uint32)
    for _ in range(trees):
        checkpoint()
        used = (by_class >= learnt) | (rng.random(classes.size) * learnt < (most_rows or learnt))
        _grow(columns, classes, by_class[used], tries, leaf_rows, rng, chances)
    return chances / trees


@kernel
def _grow(
    columns: Array,
    classes: Array,
    order: Array,
    tries: int,
    leaf_rows: int,
    rng: np.random.Generator,
    chances: Array,
) -> None:
    """Adds its leaves' shares to `chances`. A node is a run of `order`.

    That stays sorted by class. The asked rows come last, as a class of their own.
    """
    size, learnt = chances.shape[1], classes.size - len(chances)
    spare, stops = np.empty_like(order), np.empty(order.size + 1, np.int64)
    counts, shuffled = np.empty(size + 1, np.int64), np.empty(len(columns), np.int64)
    for j in range(len(columns)):
        shuffled[j] = j
    first, stops[0], pending = 0, order.size, 1
    while pending:
        rows = order[first : stops[pending - 1]]
        counts[:] = 0
        for row in rows:
            counts[classes[row]] += 1
        known, by, cut = rows.size - counts[size], -1, 0.0
        if counts[size] and known >= 2 * leaf_rows and counts[classes[rows[0]]] < known:
            by, cut = _best_cut(
                columns, rows[:known], counts[:size], shuffled, tries, leaf_rows, rng
            )
        if by < 0:
            for row in rows[known:]:
                for k in range(size):
                    chances[row - learnt, k] += counts[k] / known
            first, pending = stops[pending - 1], pending - 1
            continue
        lefts = rights = 0
        for i in range(rows.size):
            row = rows[i]
            goes = columns[by, row] <= cut
            rows[lefts] = spare[rights] = row
            lefts, rights = lefts + goes, rights + 1 - goes
        for i in range(rights):
            rows[lefts + i] = spare[i]
        stops[pending], pending = first + lefts, pending + 1


@kernel
def _best_cut(
    columns: Array,
    rows: Array,
    counts: Array,
    shuffled: Array,
    tries: int,
    leaf_rows: int,
    rng: np.random.Generator,
) -> tuple[int, float]:
    """Its column, or -1, and its place: the purest by Gini, of `tries` that leave enough rows."""
    best, by, where, width = 0.0, -1, 0.0, len(columns)
    for attempt in range(max(width, 2 * tries) if width else 0):
        turn = attempt % width
        other = turn + int(rng.random() * (width - turn))
        shuffled[turn], shuffled[other] = shuffled[other], shuffled[turn]
        j = shuffled[turn]
        a = b = columns[j, rows[int(rng.random() * rows.size)]]
        at = int(rng.random() * rows.size)
        for i in range(at - rows.size, at):
            b = columns[j, rows[i]]
            if b != a:
                break
        if a == b:
            continue
        cut = min(a, b) + rng.random() * abs(float(a) - b)
        start, lefts, below, above = 0, 0, 0, 0
        for count in counts:
            hits = 0
            for i in range(start, start + count):
                hits += columns[j, rows[np.uint64(i)]] <= cut
            start, lefts = start + count, lefts + hits
            below, above = below + hits**2, above + (count - hits) ** 2
        if min(lefts, rows.size - lefts) >= leaf_rows:
            purity, tries = below / lefts + above / (rows.size - lefts), tries - 1
            if purity > best:
                best, by, where = purity, j, cut
            if not tries:
                break
    return by, where
