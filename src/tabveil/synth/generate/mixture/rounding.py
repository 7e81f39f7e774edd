"""From a mixture to whole rows.

Independent draws add about as much error as the privacy noise does. So the rows are drawn by
stratified sampling, then changed one cell at a time until their marginals match the model's. Each
new cell is proposed by the row's own particle, which keeps the structure that no marginal sees.
"""

from typing import TYPE_CHECKING

import numpy as np

from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.randomness import allotted
from tabveil.synth.generate.mixture.itemsets import Matching

if TYPE_CHECKING:
    from tabveil.synth.generate.mixture.model import Mixture

U = np.uint64
_PROPOSALS = 2
"""For each cell in a sweep. Two sweeps of two do as well as three of one, in less time."""
_LOOKUPS, _MOST_SWEEPS, _SWEPT_ROWS = 1e7, 3, 150_000
"""Sweeps go on until about so many look-ups. Of twice so many rows a sweep visits every second,
and so on, as the changes that are needed grow more slowly than the rows. By judgement."""


def plain_rows(model: "Mixture", count: int, rng: np.random.Generator) -> Array:
    codes = _stratified(model, allotted(model.weights, count, rng), rng)
    return codes.take(rng.permutation(count), axis=1)


def matched_rows(model: "Mixture", count: int, rng: np.random.Generator) -> Array:
    sizes = allotted(model.weights, count, rng)
    codes = _stratified(model, sizes, rng)
    matching = Matching(model.items, codes)
    for _ in range(np.clip(round(_LOOKUPS / max(matching.lookups, 1)), 1, _MOST_SWEEPS)):
        proposals = np.array([_stratified(model, sizes, rng) for _ in range(_PROPOSALS)])
        matching.sweep(proposals, max(count // _SWEPT_ROWS, 1))
    return codes.take(rng.permutation(count), axis=1)


def _stratified(model: "Mixture", sizes: Array, rng: np.random.Generator) -> Array:
    """(columns, rows) codes: `sizes[k]` rows of each particle k in turn."""
    codes = np.empty((len(model.domain), sizes.sum()), np.uint8)
    _deal(model.cumulative, model.domain.starts, sizes, U(rng.integers(2**63)), codes)
    return codes


@kernel
def _deal(cumulative: Array, starts: Array, sizes: Array, state: np.uint64, codes: Array) -> None:
    """A Latin hypercube for each particle: every column is a systematic sample of its codes, in
    an order of its own by the inside-out shuffle. `state` is that of Knuth's 64-bit congruential
    generator, whose high bits are used."""
    factor, increment = U(6364136223846793005), U(1442695040888963407)
    top = U(0)
    for particle in range(sizes.size):
        size = U(sizes[particle])
        for column in range(len(codes) if size else 0):
            state = state * factor + increment
            offset, first, dealt = (state >> U(32)) * 2.0**-32, U(starts[column]), U(0)
            code = first
            while dealt < size:
                due = min(U(cumulative[particle, code] * float(size) + offset), size)
                while dealt < due:
                    state = state * factor + increment
                    other = top + ((state >> U(32)) * (dealt + U(1)) >> U(32))
                    codes[column, top + dealt] = codes[column, other]
                    codes[column, other] = code - first
                    dealt += U(1)
                code += U(1)
        top += size
