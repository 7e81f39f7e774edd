"""The measurements, laid out for the fit. Each loss is a Gaussian likelihood times `unit`."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tabveil.measurements.evidence import Evidence, SecondMoments, StructuralZeros
from tabveil.measurements.queries import Query, View, cells_of
from tabveil.runtime.arrays import Array

F = np.float32
_LEAST_NOISE = 1e-6
"""As a share of the rows. Single precision cannot fit more closely."""
_DENSE_AXES = 12
"""Up to here a dense product is quicker than starting a sparse one."""
_ZERO_PRECISION = 4.0
"""A structural zero counts as measured empty, with half the typical noise. A judgement."""


class MarginalLoss:
    """The marginals as flat arrays for the kernels.

    They work on one table with a column for each particle. Its rows are the shares of all codes,
    a row of ones that stands in for the views that a marginal of fewer than three columns lacks,
    and the cells of the merged views.
    """

    def __init__(self, evidence: Evidence, structural_zeros: Sequence[StructuralZeros]) -> None:
        rows, marginals = evidence.rows, evidence.merged()
        joint = [m.sigma for m in evidence.marginals if len(m.query) > 1]
        typical = float(np.median(joint or [m.sigma for m in marginals]))
        self.unit = max(typical / rows, _LEAST_NOISE)
        """The typical noise as a share of the rows. The priors count for less as it falls."""
        parts = []
        for m in marginals:
            noise = max(m.sigma / rows, _LEAST_NOISE)
            parts.append((m.query, m.counts / rows, np.full(m.counts.shape, noise**-2)))
        for z in structural_zeros:
            parts.append((z.query, 0.0 * z.cells, _ZERO_PRECISION * z.cells / self.unit**2))
        parts.sort(key=lambda part: -cells_of(part[0]))
        ones = int(evidence.domain.starts[-1])
        self.height = ones + 1
        first_row = self._place_views(evidence, [query for query, _, _ in parts])
        terms, targets, precisions, start = [], [], [], 0
        for query, shares, precision in parts:
            order = np.argsort(shares.shape, kind="stable")
            places = [x for axis in order for x in (first_row[query[axis]], query[axis].size)]
            terms.append([ones, 1] * (3 - len(query)) + places + [start])
            targets.append(shares.transpose(order).ravel())
            precisions.append(precision.transpose(order).ravel() * self.unit)
            start += shares.size
        self.terms = np.array(terms, dtype=np.int64)
        self.targets = np.concatenate(targets).astype(F)
        self.precisions = np.concatenate(precisions).astype(F)

    def _place_views(self, evidence: Evidence, queries: Sequence[Query]) -> dict[View, int]:
        domain = evidence.domain
        views: list[list[View]] = [[] for _ in domain.sizes]
        for view in dict.fromkeys(view for query in queries for view in query):
            views[view.column].append(view)
        first_row, columns = {}, []
        merges: list[tuple[int, int]] = []
        for column, start in enumerate(domain.starts[:-1].tolist()):
            first = len(merges)
            for view in views[column]:
                first_row[view] = start if view.is_whole else self.height
                if not view.is_whole:
                    merges += [(start + c, self.height + cell) for c, cell in enumerate(view.cells)]
                    self.height += view.size
            end = start + domain.sizes[column]
            columns.append((start, end, domain.ordered[column], first, len(merges)))
        self.columns = np.array(columns, dtype=np.int64)
        """Each one's first and last row, ordered codes, and first and last entry in `merges`."""
        self.merges = np.array(merges, dtype=np.int64).reshape(-1, 2)
        """A code's row, and the row of a merged cell that holds it."""
        return first_row


class MomentLoss(NamedTuple):
    """Squared error of the second moments. They need only each particle's means and variances."""

    powers: Any
    """(2 x axes, codes + 1): each code's score, then its square. Sparse if it is large."""
    transposed: Any
    target: Array
    precision: Array

    @classmethod
    def of(cls, evidence: Evidence, moments: SecondMoments, unit: float) -> "MomentLoss":
        embedding, starts = moments.embedding, evidence.domain.starts
        width, length = len(embedding.columns) + 1, float(embedding.radius)
        codes = [starts[-1:], *(np.arange(starts[j], starts[j + 1]) for j in embedding.columns)]
        values = np.concatenate([[embedding.constant], *embedding.scores]) / length
        scores = sparse.csr_array(
            (values.astype(F), np.concatenate(codes), np.cumsum([0, *map(len, codes)])),
            shape=(width, starts[-1] + 1),
        )
        total = evidence.rows * length**2
        noise = np.maximum(moments.sigma / embedding.gains / total, _LEAST_NOISE)
        target, precision = moments.sums / total, unit / noise**2
        powers = sparse.vstack([scores, scores.power(2)], format="csr")
        both = powers, powers.T.tocsr()
        if width <= _DENSE_AXES:
            both = powers.toarray(), powers.T.toarray()
        return cls(*both, target.astype(F), precision.astype(F))

    def gradients(self, rows: Any, weights: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        """In `rows`, which are the table's codes and its row of ones, and in the weights."""
        powers, axes = self.powers @ rows, len(self.target)
        means, squares = powers[:axes], powers[axes:]
        on_diagonal = xp.eye(len(means), dtype=bool)
        fitted = xp.where(on_diagonal, squares @ weights, (means * weights) @ means.T)
        residual = (fitted - self.target) * self.precision
        in_means, diagonal = xp.where(on_diagonal, 0, residual) @ means, residual.diagonal().copy()
        in_squares = xp.broadcast_to(diagonal[:, None], squares.shape)
        in_rows = self.transposed @ xp.vstack([in_means, in_squares])
        return in_rows, (in_means * means).sum(axis=0) / 2 + diagonal @ squares
