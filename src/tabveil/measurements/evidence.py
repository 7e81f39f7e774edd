"""What passes from the curator to the generators. Everything here is public or noisy."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tabveil.measurements.embedding import Embedding
from tabveil.measurements.queries import Clique, Domain, Query, View, cells_of, merge_cells
from tabveil.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class Marginal:
    """Counts in the shape of `query`, each with independent noise of deviation `sigma`."""

    query: Query
    counts: Array
    sigma: float

    @cached_property
    def total(self) -> float:
        return float(self.counts.sum(dtype=float))

    def summed(self, columns: Collection[int]) -> "Marginal":
        """Over all but those of `columns` that it has."""
        query = tuple(view for view in self.query if view.column in columns)
        counts = self.counts.sum(tuple(i for i, x in enumerate(self.query) if x not in query))
        return Marginal(query, counts, self.sigma * (self.counts.size / counts.size) ** 0.5)


@dataclass(frozen=True, eq=False)
class SecondMoments:
    """The sum of v vᵀ over the clipped rows, where `embedding.gains` is not 0.

    The entries have independent noise: of deviation `sigma` across columns, and `GAIN` times that
    on the diagonal.
    """

    embedding: Embedding
    sums: Array
    sigma: float


@dataclass(frozen=True, eq=False)
class StructuralZeros:
    """The cells of a marginal that the rules leave empty."""

    query: Query
    cells: Array

    def is_plausible(self, shares: Array) -> bool:
        """Real rows may break a rule. Where many do, forcing it would bend the other columns."""
        return bool(shares[self.cells].sum() < 0.25)  # A judgement.

    def merged(self) -> "StructuralZeros":
        """Codes that are ruled out in the same places share a cell. A rectangle is then one."""
        views = []
        for axis, view in enumerate(self.query):
            slices = np.moveaxis(self.cells, axis, 0).reshape(view.size, -1)
            labels = np.unique(np.packbits(slices, axis=1), axis=0, return_inverse=True)[1]
            views.append(View.merging(view.column, labels.ravel()))
        return StructuralZeros(tuple(views), merge_cells(self.cells, tuple(views)) > 0)


@dataclass(frozen=True, eq=False)
class PriorMixture:
    """What a public table leads one to expect, once it is reweighted to the noisy marginals."""

    shares: Array
    weights: Array
    """These two as in a `Mixture`."""
    rows: Array
    """For each column, the rows that its associations are worth. 0 if the public table lacks it."""
    margins: Array
    sigmas: Array
    """Each code's expected share, and for each column the error of those, in rows."""

    def marginals(self, domain: Domain, rows: float) -> list[Marginal]:
        """`margins`, for a fit. They follow from the measurements, and so must outweigh them."""
        counts = np.split(self.margins * rows, domain.starts[1:-1])
        held = np.flatnonzero(self.rows).tolist()
        return [Marginal(domain.whole(j), counts[j], float(self.sigmas[j]) / 3) for j in held]


@dataclass
class Evidence:
    """All that a generator may know of the private table."""

    domain: Domain
    marginals: list[Marginal] = field(default_factory=list)
    moments: list[SecondMoments] = field(default_factory=list)
    structural_zeros: list[StructuralZeros] = field(default_factory=list)
    near_zeros: list[tuple[list[StructuralZeros], float]] = field(default_factory=list)
    """Sets of cells that together hold only that share of the rows, as exceptions to a rule."""
    counted: list[Marginal] = field(default_factory=list)
    """The shares that a model will be raked to. Like the zeros, they follow from the columns."""
    prior: PriorMixture | None = None
    """Only the mixture's fit reads it. No count or interval of a release does."""

    def total(self) -> tuple[float, float]:
        """The number of rows and its standard error, from the sums of all marginals."""
        precisions = np.array([1 / (m.counts.size * m.sigma**2) for m in self.marginals])
        sums = np.array([m.total for m in self.marginals])
        return float(precisions @ sums / precisions.sum()), float(precisions.sum() ** -0.5)

    @property
    def is_counted(self) -> bool:
        """Whether the total is sure enough to divide by: four errors from zero."""
        total, error = self.total()
        return total > 4 * error

    @property
    def rows(self) -> float:
        """The estimated number of rows, kept positive so that it can divide."""
        return max(*self.total(), 1.0)

    @property
    def snr(self) -> float:
        sigma = sum(m.sigma**-2 for m in self.marginals) ** -0.5
        return signal_to_noise(self.domain, self.rows, sigma)

    def merged(self) -> list[Marginal]:
        """The marginals, with repeated measurements of one query averaged by their precision."""
        repeats: dict[Query, list[Marginal]] = {}
        for marginal in self.marginals:
            repeats.setdefault(marginal.query, []).append(marginal)
        return [
            _average(query, [(m.counts, m.sigma**2) for m in group])
            for query, group in repeats.items()
        ]

    def estimate(self, clique: Clique) -> Marginal | None:
        """Unbiased counts on `clique`, from every marginal that has those columns unmerged."""
        query = self.domain.whole(*clique)
        parts = []
        for marginal in self.marginals:
            if set(query) <= set(marginal.query):
                others = tuple(i for i, view in enumerate(marginal.query) if view not in query)
                summed = marginal.counts.size / cells_of(query)
                parts.append((marginal.counts.sum(others), summed * marginal.sigma**2))
        return _average(query, parts) if parts else None

    def views(self, column: int) -> list[Marginal]:
        """Unbiased counts for each way in which a marginal has merged the column's codes."""
        parts: dict[Query, list[tuple[Array, float]]] = {}
        for marginal in self.marginals:
            for axis, view in enumerate(marginal.query):
                if view.column == column:
                    table = np.moveaxis(marginal.counts, axis, 0).reshape(view.size, -1)
                    part = table.sum(axis=1), table.shape[1] * marginal.sigma**2
                    parts.setdefault((view,), []).append(part)
        return [_average(query, group) for query, group in parts.items()]

    def shares(self, column: int) -> Array:
        """A distribution over one column's codes, with none at zero."""
        estimate = self.estimate((column,))
        if estimate is None:
            return np.full(self.domain.sizes[column], 1 / self.domain.sizes[column])
        counts = nearest_counts(estimate.counts, self.rows) + 0.05 * estimate.sigma + 1e-3
        return counts / counts.sum()


def signal_to_noise(domain: Domain, rows: float, sigma: float) -> float:
    """Rows for each deviation of noise, if the budget were spread over one marginal per column.

    `sigma` is the noise that the whole budget would put on one count.
    """
    return max(rows, 1) / (sigma * math.sqrt(max(len(domain.varied), 1)))


def by_snr(snr: float, points: dict[float, float]) -> float:
    """A setting between those that `points` gives at some values of `snr`, on a log scale."""
    return float(np.interp(math.log(snr), np.log(list(points)), list(points.values())))


def _average(query: Query, parts: list[tuple[Array, float]]) -> Marginal:
    precision = sum(1 / variance for _, variance in parts)
    counts = np.sum([counts / variance for counts, variance in parts], axis=0) / precision
    return Marginal(query, counts, precision**-0.5)


def nearest_counts(noisy: Array, total: float) -> Array:
    """The non-negative counts that sum to `total` and lie nearest to `noisy` in squared error."""
    descending = np.sort(noisy, axis=None)[::-1].astype(float)
    shifts = (np.cumsum(descending) - total) / np.arange(1, noisy.size + 1)
    return np.maximum(noisy - shifts.max(), 0)
