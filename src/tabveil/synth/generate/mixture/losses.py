"""The marginals, laid out for the fit. The loss is a Gaussian likelihood times `unit`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tabveil.measurements.evidence import Evidence, StructuralZeros
from tabveil.measurements.queries import Query, View, cells_of
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.model import Model

F = np.float32
LEAST_NOISE = 1e-6
"""As a share of the rows. Single precision cannot fit more closely."""
_ZERO_PRECISION = 100.0
"""Over that of a typical cell. With far less, many of a questionnaire's rows break a rule, and
replacing those biases every column. With far more, the fit neglects the marginals."""
_OVERLAP = 1.5
"""A row may be an exception to several rules of a set, and a few more than are kept do no harm."""


class EmptyCells(NamedTuple):
    """Cells that the rules leave (nearly) empty, and the share of the rows that each may have."""

    zeros: StructuralZeros
    shares: Array


def empty_cells(evidence: Evidence, model: Model) -> list[EmptyCells]:
    """Those that the measurements bear out. Exceptions stay where `model` has them."""
    blocks = []
    for own, share in [(evidence.structural_zeros, 0.0), *evidence.near_zeros]:
        tables = [(zeros, model.marginal(zeros.query)) for zeros in (x.merged() for x in own)]
        held = [EmptyCells(z, table * z.cells) for z, table in tables if z.is_plausible(table)]
        kept = _OVERLAP * share / max(sum(block.shares.sum() for block in held), 1e-9)
        blocks += [EmptyCells(zeros, shares * kept) for zeros, shares in held if kept < 1]
    return blocks


class MarginalLoss:
    """The marginals as flat arrays for the kernels.

    They work on one table with a column for each particle. Its rows are the shares of all codes,
    a row of ones that stands in for the views that a marginal of fewer than three columns lacks,
    and the cells of the merged views.
    """

    def __init__(self, evidence: Evidence, blocks: Sequence[EmptyCells]) -> None:
        rows, marginals = evidence.rows, evidence.merged()
        joint = [m.sigma for m in evidence.marginals if len(m.query) > 1]
        typical = float(np.median(joint or [m.sigma for m in marginals]))
        self.unit = max(typical / rows, LEAST_NOISE)
        """The typical noise as a share of the rows. The priors count for less as it falls."""
        parts, prior = [], evidence.prior
        expected = prior.marginals(evidence.domain, rows) if prior else []
        for m in (*marginals, *evidence.counted, *expected):
            noise = max(m.sigma / rows, LEAST_NOISE)
            parts.append((m.query, m.counts / rows, np.full(m.counts.shape, noise**-2)))
        for z, shares in blocks:
            parts.append((z.query, shares, _ZERO_PRECISION * z.cells / self.unit**2))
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
