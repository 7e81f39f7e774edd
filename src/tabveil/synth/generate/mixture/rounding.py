"""From a mixture to whole rows.

Independent draws add about as much error as the privacy noise does. So the rows are drawn, then
changed one cell at a time until their marginals match the model's. Each new cell is proposed by
the row's own particle, which keeps the structure that no matched marginal sees.
"""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tabveil.measurements.queries import Clique
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import all_cores, kernel
from tabveil.runtime.randomness import systematic
from tabveil.synth.generate.pairs import shortfalls

if TYPE_CHECKING:
    from tabveil.synth.generate.mixture.model import Mixture

_BLOCK_ROWS, _MAX_CELLS, _MAX_PAIRS, _MAX_TRIPLES = 150_000, 4_000_000, 12_000, 600
_LOOKUPS, _LEAST_SWEEPS, _MOST_SWEEPS = 3e8, 3, 10
"""Limits on one block's time and memory, by judgement. Its sweeps stop near `_LOOKUPS` look-ups.
On Adult, three sweeps remove 93% of the error in triples that ten do, and 98% of that in pairs."""
_IMPORTANCE = {1: 16.0, 2: 4.0, 3: 1.0}
"""Of a marginal, by its number of columns. A judgement."""


class _Targets(NamedTuple):
    """The model's marginals, laid end to end."""

    shares: Array
    importance: Array
    links: list[Array]
    """For each column, a row for each marginal that has it: the marginal's start, this column's
    stride, and the number and stride of two other columns (stride 0 where there is none)."""


def plain_rows(model: "Mixture", count: int, rng: np.random.Generator) -> Array:
    return _draw_rows(_ladders(model), systematic(model.weights, count, rng), rng)


def matched_rows(model: "Mixture", count: int, rng: np.random.Generator) -> Array:
    """(columns, count) codes. Blocks of rows are matched apart, so time is linear in `count`."""
    blocks, ladders = max(1, math.ceil(count / _BLOCK_ROWS)), _ladders(model)

    def block(size: int, rng: np.random.Generator) -> Array:
        owners = np.sort(systematic(model.weights, size, rng))
        codes = _draw_rows(ladders, owners, rng)
        _match(codes, owners, ladders, targets, rng)
        return codes[:, rng.permutation(size)]

    with all_cores() as threads, ThreadPoolExecutor(threads) as pool:
        targets = _targets(model)
        sizes = [(count + i) // blocks for i in range(blocks)]
        return np.hstack(list(pool.map(block, sizes, rng.spawn(blocks))))


def _draw_rows(ladders: list[Array], owners: Array, rng: np.random.Generator) -> Array:
    return np.array([_draw(ladder, owners, rng) for ladder in ladders])


def _ladders(model: "Mixture") -> list[Array]:
    """For each column, (particles, codes) cumulative shares that end at exactly 1."""
    blocks = np.split(model.shares, model.domain.starts[1:-1])
    sums = [np.cumsum(block.T, axis=1, dtype=float) for block in blocks]
    return [np.ascontiguousarray(rungs / np.maximum(rungs[:, -1:], 1e-300)) for rungs in sums]


def _cliques(model: "Mixture") -> list[Clique]:
    """Every column, then pairs and triples from the smallest up, while they fit.

    Of very many pairs, only those that are furthest from independent are matched.
    """

    def cells(clique: Clique) -> int:
        return math.prod(domain.sizes[j] for j in clique)

    domain, varied = model.domain, model.domain.varied
    pairs: list[Clique] = list(itertools.combinations(varied, 2))
    if len(pairs) > _MAX_PAIRS:
        gaps = shortfalls(model, domain.whole(*varied))
        pairs = [pairs[i] for i in np.sort(np.argsort(-gaps, kind="stable")[:_MAX_PAIRS])]
    cliques = sorted(pairs, key=cells)
    if math.comb(len(varied), 3) <= _MAX_TRIPLES:
        cliques += sorted(itertools.combinations(varied, 3), key=cells)
    fitting = np.searchsorted(np.cumsum([cells(clique) for clique in cliques]), _MAX_CELLS)
    return [*((j,) for j in range(len(domain))), *cliques[:fitting]]


def _targets(model: "Mixture") -> _Targets:
    domain, tables, importance, start = model.domain, [], [], 0
    links: list[list[list[int]]] = [[] for _ in domain.sizes]
    views = domain.whole(*range(len(domain)))
    for clique in _cliques(model):
        table = model.marginal(tuple(views[j] for j in clique))
        strides = {j: math.prod(table.shape[axis + 1 :]) for axis, j in enumerate(clique)}
        for column, stride in strides.items():
            others = [x for pair in strides.items() if pair[0] != column for x in pair]
            links[column].append([start, stride, *others, 0, 0, 0, 0][:6])
        tables.append(table.ravel())
        importance.append(np.full(table.size, _IMPORTANCE[len(clique)], dtype=np.float32))
        start += table.size
    return _Targets(
        np.concatenate(tables), np.concatenate(importance), [np.array(x, np.uint32) for x in links]
    )


def _match(
    codes: Array, owners: Array, ladders: list[Array], targets: _Targets, rng: np.random.Generator
) -> None:
    count = owners.size
    expected = targets.shares * np.float32(count)
    # Column 0: rows too many in a cell. Column 1: what its square costs.
    cells = np.stack([-expected, targets.importance / (np.sqrt(expected) + np.float32(0.3))], 1)
    for column, links in enumerate(targets.links):
        first = ((links[:, 3] == 0) | (links[:, 2] > column)).nonzero()[0]
        _tally(codes, column, links[first], cells)
    others = [np.unique(links[:, [2, 4]]) for links in targets.links]
    across = [np.ascontiguousarray(links.T) for links in targets.links]
    lookups, own = max(count, 1) * sum(map(len, targets.links)), np.zeros(len(codes), np.uint32)
    for _ in range(int(np.clip(_LOOKUPS / lookups, _LEAST_SWEEPS, _MOST_SWEEPS))):
        for column, (ladder, links) in enumerate(zip(ladders, across, strict=True)):
            proposals, rests = _draw(ladder, owners, rng), np.empty_like(links[0])
            _sweep(codes, column, others[column], proposals, links, cells.ravel(), own, rests)


def _draw(ladder: Array, owners: Array, rng: np.random.Generator) -> Array:
    codes = np.empty(owners.size, np.uint8)
    _climb(ladder, owners, rng.random(owners.size), codes)
    return codes


@kernel
def _climb(ladder: Array, owners: Array, uniforms: Array, codes: Array) -> None:
    for row in range(owners.size):
        owner, code = owners[row], 0
        for rung in range(ladder.shape[1] - 1):
            code += ladder[owner, rung] <= uniforms[row]
        codes[row] = code


@kernel
def _tally(codes: Array, column: int, links: Array, cells: Array) -> None:
    for i in range(len(links)):
        start, stride, a, b = links[i, 0], links[i, 1], links[i, 2], links[i, 4]
        a_stride, b_stride = links[i, 3], links[i, 5]
        for row in range(codes.shape[1]):
            rest = start + codes[a, row] * a_stride + codes[b, row] * b_stride
            cells[rest + codes[column, row] * stride, 0] += np.float32(1)


@kernel
def _sweep(
    codes: Array,
    column: int,
    others: Array,
    proposals: Array,
    links: Array,
    cells: Array,
    own: Array,
    rests: Array,
) -> None:
    """Accept each proposal that lowers the weighted squared error of the marginals.

    `links` is transposed and `cells` is flat, which with unsigned places lets the loops over the
    marginals be vectorised. `own` and `rests` are for its work.
    """
    half, one, two = np.float32(0.5), np.uint64(1), np.uint64(2)
    for row in range(proposals.size):
        old, new = np.uint32(codes[column, row]), np.uint32(proposals[row])
        if old == new:
            continue
        for i in range(others.size):
            own[others[i]] = codes[others[i], row]
        for i in range(rests.size):
            rests[i] = links[0, i] + own[links[2, i]] * links[3, i] + own[links[4, i]] * links[5, i]
        change = np.float32(0)
        for i in range(rests.size):
            source, goal = (
                two * (rests[i] + old * links[1, i]),
                two * (rests[i] + new * links[1, i]),
            )
            change += cells[goal + one] * (half + cells[goal])
            change += cells[source + one] * (half - cells[source])
        if change < 0:
            codes[column, row] = new
            for i in range(rests.size):
                cells[two * (rests[i] + old * links[1, i])] -= np.float32(1)
                cells[two * (rests[i] + new * links[1, i])] += np.float32(1)
