"""The best linear estimate of a mean over the real rows, from a release's noisy measurements.

Each measurement is the mean of some feature φ of a row, plus noise. The mean of any other function
ψ is estimated by its mean in the pool, plus w · (measured - the pool's means of φ). The error is
then w · noise, plus the gap between real rows and pool in the remainder ψ - w · φ. With a Gaussian
prior on that gap, the best w is a ridge regression of ψ on φ. This is the regression estimator of
survey sampling, with the pool as the sample and the measurements as noisy known totals.
"""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tabveil.measurements.evidence import Evidence, SecondMoments
from tabveil.measurements.queries import offsets_of
from tabveil.runtime.arrays import Array

F = np.float32
_STEPS, _SETTLED = 15, 0.03
"""Conjugate gradients stop when a step lowers no variance by this share. Any w gives a valid
estimate, so stopping early only widens the interval."""


class Projection(NamedTuple):
    """For each ψ."""

    shift: Array
    """The real rows' mean, less the pool's."""
    noise: Array
    remainder: Array
    """Both are variances of that shift."""


@dataclass(frozen=True)
class Factors:
    """Each ψ is close to a sum of products of a `left` and a `right` one. Both are (k, rows)."""

    left: Array
    right: Array


class Measurements:
    def __init__(self, evidence: Evidence, codes: Array, drawn: int) -> None:
        """`codes` is (columns, rows). The first `drawn` are the pool; the rest carry prior only."""
        self._evidence, self._codes, self._drawn = evidence, codes, drawn
        self._count, self._block = evidence.rows, cache(partial(_Block, codes, drawn))
        self._lock = threading.Lock()  # So that a block is made once.

    def project(
        self, influence: Array, prior: Array, columns: Collection[int], factors: Factors
    ) -> Projection:
        """`influence` is (rows, ψ), and a function of `columns`.

        `prior` has that shape: the variance of a row's real share, less its share in the pool.
        """
        cells, counted = self._cells(columns)
        products, summed = self._products(columns, factors, prior.mean(axis=1))
        influence, count, transposed = influence.astype(F, "C"), cells.shape[1], cells.T

        def fitted(weights: Array) -> Array:
            values = cells @ weights[:count].astype(F)
            values += products.T @ weights[count:].astype(F)
            return values

        def totals(values: Array) -> Array:
            return np.vstack([transposed @ values, products @ values], dtype=float)

        diagonal = 1 + np.vstack([transposed.power(2) @ prior, products**2 @ prior])
        start = np.einsum("ik,ik,ik->k", prior, influence, influence)
        weights = _solved(
            lambda w: w + totals(prior * fitted(w)), totals(prior * influence), diagonal, start
        )
        explained = fitted(weights)
        shift = np.r_[counted, summed] @ weights - explained[: self._drawn].mean(0, dtype=float)
        remainder = (prior * (influence - explained) ** 2).sum(axis=0, dtype=float)
        return Projection(shift, (weights**2).sum(axis=0), remainder)

    def _cells(self, columns: Collection[int]) -> tuple[Any, Array]:
        """The marginals, summed over all other columns: their (rows, cells) features and measured
        means. Both are scaled to a noise of 1."""
        from scipy.sparse import csr_array

        evidence, rows = self._evidence, self._codes.shape[1]
        held = (x for x in evidence.marginals if any(view.column in columns for view in x.query))
        parts = Evidence(evidence.domain, [x.summed(columns) for x in held]).merged()
        places, start = np.zeros((rows, len(parts)), np.int32), 0
        for k, part in enumerate(parts):
            moves = zip(part.query, offsets_of(part.query), strict=True)
            places[:, k] = start + sum(x[self._codes[view.column]] for view, x in moves)
            start += part.counts.size
        values = np.tile(np.array([self._count / x.sigma for x in parts], F), rows)
        ends = np.arange(rows + 1, dtype=np.int32) * len(parts)
        measured = np.concatenate([[], *(x.counts.ravel() / x.sigma for x in parts)])
        return csr_array((values, places.ravel(), ends), (rows, start)), measured

    def _products(
        self, columns: Collection[int], factors: Factors, prior: Array
    ) -> tuple[Array, Array]:
        """Likewise the second moments, as (features, rows), orthogonal under `prior`."""
        features, measured = [np.zeros((0, prior.size), F)], [np.zeros(0)]
        for moments in self._evidence.moments:
            if not set(moments.embedding.columns).isdisjoint(columns):
                with self._lock:
                    block = self._block(moments)
                own, sums = block.products(factors, self._count)
                features.append(own)
                measured.append(sums)
        whole = np.vstack(features)
        axes = np.linalg.eigh((whole * (prior / prior.sum()).astype(F)) @ whole.T)[1]
        return axes.T @ whole, axes.T @ np.concatenate(measured)


class _Block:
    """One measurement of second moments, which gives the sum of xᵀ A x for many matrices A.

    x is a row's features, times its clipping factor. With the whitening v = M x, that sum is of
    vᵀ B v for B = M⁻ᵀ A M⁻¹. Only B's entries across columns are measured. So A first loses the D
    that is within columns and empties the rest of B, and the marginals are left to make up for D.
    """

    def __init__(self, codes: Array, drawn: int, moments: SecondMoments) -> None:
        embedding, self._moments, self._drawn = moments.embedding, moments, drawn
        x = self._x = embedding.features(codes, F)
        x *= embedding.factors(embedding.matrix.astype(F) @ x) / F(embedding.radius)
        self._back, squares = np.linalg.pinv(embedding.matrix), x[:, :drawn] @ x[:, :drawn].T
        self._inverse = np.linalg.pinv(squares.astype(float), 1e-6, hermitian=True).astype(F)
        a, b = self._within = np.nonzero(np.triu(~embedding.across))
        self._squares, n = x[a], self._back.T
        for row, other in zip(self._squares, b, strict=True):
            row *= x[other]
        system = n[a][:, a] * n[b][:, b] + n[a][:, b] * n[b][:, a]
        self._emptying = np.linalg.inv(system + 1e-12 * np.eye(a.size))
        self._across = np.nonzero(np.triu(embedding.across))

    def products(self, factors: Factors, count: float) -> tuple[Array, Array]:
        """(features, rows), and their measured means in `count` rows, with independent noise of 1.

        Only the products of the factors' linear predictions are taken, so that the work does not
        grow with the square of the table's width.
        """
        moments, (a, b) = self._moments, self._within
        wanted = np.vstack([factors.right, factors.left], dtype=F)[:, : self._drawn]
        slopes = self._inverse @ (self._x[:, : self._drawn] @ wanted.T)
        slopes = np.c_[np.eye(len(slopes), 1), slopes / (np.linalg.norm(slopes, axis=0) + 1e-30)]
        axes = np.linalg.qr(slopes)[0].T
        i, j = np.triu_indices(min(len(factors.right) + 1, len(axes)), m=len(axes))
        whitened = axes @ self._back
        # B = (u vᵀ + v uᵀ) / 2 - M⁻ᵀ D M⁻¹, for each two whitened axes u and v.
        u, v = whitened[i], whitened[j]
        within = (u[:, a] * v[:, b] + u[:, b] * v[:, a]) @ self._emptying.T
        back, lost = self._back.astype(F), np.zeros((i.size, *self._back.shape), F)
        lost[:, a, b] = within = within.astype(F)
        lost, (a, b) = back.T @ lost @ back, self._across
        forms = u[:, a] * v[:, b] + u[:, b] * v[:, a] - lost[:, a, b] - lost[:, b, a]
        own = axes.astype(F) @ self._x
        features = own[i] * own[j]
        features -= within @ self._squares
        squares, left = np.linalg.eigh(forms @ forms.T)  # The SVD of a wide matrix is far slower.
        kept = squares > 1e-8 * squares[-1]
        left = left[:, kept].T / np.sqrt(squares[kept])[:, None] / moments.sigma
        sums = left @ (forms @ moments.sums[a, b])
        return (left * count * float(moments.embedding.radius) ** 2).astype(F) @ features, sums


def _solved(
    times: Callable[[Array], Array], right: Array, diagonal: Array, variance: Array
) -> Array:
    """Preconditioned conjugate gradients, for each column of `right`. `variance` is that at 0."""
    solution, residual = np.zeros_like(right), right
    direction = scaled = residual / diagonal
    for _ in range(_STEPS):
        image, before = times(direction), (residual * scaled).sum(axis=0)
        length = before / ((direction * image).sum(axis=0) + 1e-300)
        solution, residual = solution + length * direction, residual - length * image
        variance, scaled = variance - length * before, residual / diagonal
        if (length * before <= _SETTLED * variance).all():
            break
        direction = scaled + (residual * scaled).sum(axis=0) / (before + 1e-300) * direction
    return solution
