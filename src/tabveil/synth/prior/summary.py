"""The prior's rows as a mixture of product distributions, which holds their pairs and none of them.

EM for a latent class model gives the skip patterns and other joint structure, but loses what the
columns share within a class. So it is followed by a fit to all pairs, less their sampling noise.
"""

import itertools
from functools import partial, reduce

import numpy as np
from scipy import sparse

from tabveil.measurements.queries import Domain
from tabveil.runtime.adam import Adam, adam_step
from tabveil.runtime.arrays import Array
from tabveil.runtime.executor import Threads
from tabveil.synth.generate.mixture.model import Mixture

F = np.float32
_EM_STEPS, _EM_ROWS, _LEAST_CLASS = 4, 10_000, 8
"""A class starts with at least so many rows on average, so that it is no copy of one."""
_PART = 900
"""Rows whose scores fit in the cache."""
_STEPS, _RATE = 40, 0.3
_BLOCK = 700
"""About the most codes whose pairs are fitted together. Time grows as their square."""
_NOISE = 1.5
"""The sampling noise in a pair's table, over that of independent rows. People come in families."""


def summarised(codes: Array, domain: Domain, particles: int, rng: np.random.Generator) -> Mixture:
    """`codes` is (columns, rows), in random order. A column that the prior lacks has one code."""
    width, rows = codes.shape
    places = (codes + domain.starts[:-1, None]).T.ravel()
    ends = np.arange(rows + 1) * width
    hot = sparse.csr_array((np.ones(places.size, F), places, ends), (rows, domain.starts[-1]))
    shares, weights = _latent_classes(hot[:_EM_ROWS], particles, rng)

    def block(columns: Array) -> Array:
        starts = domain.starts[columns[0] : columns[-1] + 2]
        own = slice(starts[0], starts[-1])
        counts = (hot[:, own].T @ hot[:, own]).toarray()
        targets = _denoised(counts, starts - starts[0], rows) / F(rows)
        return _fitted(shares[own], weights, targets, starts - starts[0], rows)

    blocks = np.array_split(np.arange(width), min(-(-int(domain.starts[-1]) // _BLOCK), width))
    return Mixture(domain, np.vstack([*Threads(2).map(block, blocks)], dtype=F), weights)


def _latent_classes(
    hot: sparse.csr_array, particles: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """From (rows, codes) indicators: each particle's shares, and its weight."""
    rows = hot.shape[0]
    classes, margins = min(particles, 1 + rows // _LEAST_CLASS), hot.mean(axis=0)[:, None]
    shares, weights = (hot[:classes].T.toarray() + margins) / 2, np.ones(classes, F)
    parts = [hot[at : at + _PART] for at in range(0, rows, _PART)]
    for _ in range(_EM_STEPS):
        step = partial(_expected, np.log(shares + 0.01 * margins + 1e-9, dtype=F), np.log(weights))
        sums = zip(*Threads(2).map(step, parts), strict=True)
        counts, weights = (reduce(np.add, x) for x in sums)
        shares = counts / weights
    copies = np.arange(particles) % classes
    weights = (weights / np.bincount(copies))[copies] + 0.1
    noise = np.exp(rng.normal(0, 0.1, (len(shares), particles)))
    shares = (shares[:, copies] + 0.003 * margins + 1e-8) * noise
    return shares.astype(F), (weights / weights.sum()).astype(F)


def _expected(logs: Array, priors: Array, hot: sparse.csr_array) -> tuple[Array, Array]:
    """The E step: each class's expected rows with each code, and in all."""
    scores = hot @ logs + priors
    scores -= scores.max(axis=1, keepdims=True)
    owners = np.exp(np.maximum(scores, -25, out=scores), out=scores)
    owners /= owners.sum(axis=1, keepdims=True)
    return hot.T @ owners, owners.sum(axis=0)


def _denoised(counts: Array, starts: Array, rows: int) -> Array:
    """Correspondence analysis of each pair, with each axis shrunk by its share of noise.

    Sampling alone gives an a by b table axes whose squared correlation is about (a + b - 2) / rows.
    No cell moves by over two deviations, so one that is clearly empty stays so.
    """
    found, margins = counts.copy(), counts.diagonal()
    spans = [slice(a, b) for a, b in itertools.pairwise(starts) if (margins[a:b] > 0).sum() > 1]
    for a, b in itertools.combinations(spans, 2):
        table, chance = counts[a, b], np.outer(margins[a], margins[b]) / rows + 1e-9
        left, sizes, right = np.linalg.svd((table - chance) / np.sqrt(chance), full_matrices=False)
        noise = _NOISE * (np.count_nonzero(margins[a]) + np.count_nonzero(margins[b]) - 2)
        smooth = chance + (left * sizes**3 / (sizes**2 + noise)) @ right * np.sqrt(chance)
        slack = 2 * np.sqrt(table)
        found[a, b] = smooth.clip(np.maximum(table - slack, 0), table + slack + np.exp(-chance / 2))
        found[b, a] = found[a, b].T
    return found


def _fitted(shares: Array, weights: Array, targets: Array, starts: Array, rows: int) -> Array:
    """Adam on the logits, for the pairs' chi-squared distance from the (codes, codes) `targets`."""
    owners = np.repeat(np.arange(starts.size - 1), np.diff(starts))
    members = (owners == np.arange(starts.size - 1)[:, None]).astype(F)
    across = (owners[:, None] != owners) + np.eye(owners.size, dtype=F)

    def softmax(logits: Array) -> Array:
        odds = np.exp(logits)
        return odds / (members @ odds)[owners]

    state = np.log(shares), np.zeros_like(shares), np.zeros_like(shares)
    for step in range(1, _STEPS + 1):
        shares = softmax(state[0])
        rooted = shares * np.sqrt(weights)  # BLAS then works out only one triangle.
        pairs = rooted @ rooted.T
        np.fill_diagonal(pairs, shares @ weights)
        misfit = across * (pairs - targets) / (pairs + targets + F(1 / rows))
        in_margins = misfit.diagonal()[:, None].copy()
        np.fill_diagonal(misfit, 0)
        gradient = shares * (misfit @ shares + in_margins)
        gradient -= shares * (members @ gradient)[owners]
        pace = min(1, 2 * (1 - (step - 1) / _STEPS)) / (1 - 0.9**step)
        state = adam_step(Adam(), state, gradient, F(_RATE * pace), F(1 / (1 - 0.99**step)))
    return softmax(state[0])
