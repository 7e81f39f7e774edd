"""What passes from the curator to the generators. Everything here is public or noisy."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Clique = tuple[int, ...]
"""Column numbers, ascending."""

MAX_CODES = 128
"""The most codes that a column may have in the model."""
MAX_CELLS = 2**16 - 1
"""In a measured marginal. PrivPGD numbers them in 16 bits."""
MAX_RADIUS = 4096
"""The largest number in an embedding. A sum of products fits 64 bits for up to 10^10 rows."""


@dataclass(frozen=True)
class View:
    """One column, with its codes merged into cells: code c falls in cell `cells[c]`."""

    column: int
    cells: tuple[int, ...]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Views are looked up very often, and a tuple does not remember its hash."""
        return hash((self.column, self.cells))

    @cached_property
    def size(self) -> int:
        return max(self.cells) + 1

    @property
    def is_whole(self) -> bool:
        return self.size == len(self.cells)

    @cached_property
    def matrix(self) -> Array:
        """(cells, codes): multiplying by it sums codes into cells."""
        return np.eye(self.size, dtype=np.float32)[:, list(self.cells)]


Query = tuple[View, ...]
"""A marginal on one to three views of distinct columns, in ascending order."""


def clique_of(query: Query) -> Clique:
    return tuple(view.column for view in query)


def shape_of(query: Query) -> tuple[int, ...]:
    return tuple(view.size for view in query)


def cells_of(query: Query) -> int:
    return math.prod(shape_of(query))


def strides_of(query: Query) -> Array:
    """How far one step along each axis moves in the flat table."""
    return np.cumprod((1, *shape_of(query)[:0:-1]))[::-1]


def offsets_of(query: Query) -> list[Array]:
    """For each view, how far each code moves in the flat table. Their sum is a row's cell."""
    return [np.array(v.cells) * stride for v, stride in zip(query, strides_of(query), strict=True)]


def merge_cells(table: Array, query: Query) -> Array:
    """From a table on the codes of a query's columns to one on its cells."""
    for axis, view in enumerate(query):
        if not view.is_whole:
            table = (table.swapaxes(axis, -1) @ view.matrix.T).swapaxes(axis, -1)
    return table


@dataclass(frozen=True)
class Domain:
    """Each column's number of codes, and how many of its leading codes stand in order.

    A number column with a missing code at the end has `ordered = size - 1`; a plain category has 0.
    """

    sizes: tuple[int, ...]
    ordered: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> Array:
        """Where each column begins when all codes are laid end to end, and where the last ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)]).astype(np.int64)

    @cached_property
    def varied(self) -> Clique:
        """The columns with more than one code."""
        return tuple(j for j, size in enumerate(self.sizes) if size > 1)

    def whole(self, *columns: int) -> Query:
        """The marginal on `columns` with no codes merged."""
        return tuple(View(column, tuple(range(self.sizes[column]))) for column in columns)


@dataclass(frozen=True, eq=False)
class Marginal:
    """Counts in the shape of `query`, each with independent noise of deviation `sigma`."""

    query: Query
    counts: Array
    sigma: float


@dataclass(frozen=True)
class Embedding:
    """A row as an integer vector: `constant`, then `scores[i][code]` for each of `columns`.

    The part after the constant is shortened to `radius` if it is longer.
    """

    columns: Clique
    scores: tuple[tuple[int, ...], ...]
    constant: int
    radius: int

    @property
    def gains(self) -> Array:
        """What each product is multiplied by before noise is added.

        An entry off the diagonal stands for two, and 7/5 is a ratio of integers just under √2.
        """
        width = len(self.columns) + 1
        return np.where(np.eye(width, dtype=bool), 5, 7)


@dataclass(frozen=True, eq=False)
class Moments:
    """The sum of v vᵀ over embedded rows. Entry (i, j) has noise of `sigma / gains[i, j]`."""

    embedding: Embedding
    sums: Array
    sigma: float


@dataclass(frozen=True, eq=False)
class Void:
    """The cells of a marginal that the rules leave empty."""

    query: Query
    cells: Array

    def is_plausible(self, shares: Array) -> bool:
        """Real rows may break a rule. Where many do, forcing it would bend the other columns."""
        return bool(shares[self.cells].sum() < 0.25)


@dataclass
class Evidence:
    """All that a generator may know of the private table."""

    domain: Domain
    marginals: list[Marginal] = field(default_factory=list)
    moments: Moments | None = None
    voids: list[Void] = field(default_factory=list)

    def total(self) -> tuple[float, float]:
        """The number of rows and its standard error, from the sums of all marginals."""
        precisions = np.array([1 / (m.counts.size * m.sigma**2) for m in self.marginals])
        sums = np.array([m.counts.sum(dtype=float) for m in self.marginals])
        return float(precisions @ sums / precisions.sum()), float(precisions.sum() ** -0.5)

    @property
    def rows(self) -> float:
        """The estimated number of rows, kept positive so that it can divide."""
        return max(*self.total(), 1.0)

    @property
    def clarity(self) -> float:
        return clarity_of(self.domain, self.rows, sum(m.sigma**-2 for m in self.marginals) ** -0.5)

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

    def shares(self, column: int) -> Array:
        """A distribution over one column's codes, with none at zero."""
        estimate = self.estimate((column,))
        if estimate is None:
            return np.full(self.domain.sizes[column], 1 / self.domain.sizes[column])
        counts = nearest_counts(estimate.counts, self.rows) + 0.05 * estimate.sigma + 1e-3
        return counts / counts.sum()


def clarity_of(domain: Domain, rows: float, sigma: float) -> float:
    """Rows for each deviation of noise, if the budget were spread over one marginal per column.

    `sigma` is the noise that the whole budget would put on one count.
    """
    return max(rows, 1) / (sigma * math.sqrt(max(len(domain.varied), 1)))


def by_clarity(clarity: float, points: dict[float, float]) -> float:
    """A setting between those that `points` gives at some clarities, on a logarithmic scale."""
    return float(np.interp(math.log(clarity), np.log(list(points)), list(points.values())))


def _average(query: Query, parts: list[tuple[Array, float]]) -> Marginal:
    precision = sum(1 / variance for _, variance in parts)
    counts = np.sum([counts / variance for counts, variance in parts], axis=0) / precision
    return Marginal(query, counts, precision**-0.5)


def nearest_counts(noisy: Array, total: float) -> Array:
    """The non-negative counts that sum to `total` and lie nearest to `noisy` in squared error."""
    descending = np.sort(noisy, axis=None)[::-1].astype(float)
    shifts = (np.cumsum(descending) - total) / np.arange(1, noisy.size + 1)
    return np.maximum(noisy - shifts.max(), 0)
