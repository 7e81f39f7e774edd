"""Bring a model's columns to the shares that were counted after its marginals."""

from collections.abc import Sequence

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import Domain, View
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.by_column import by_column
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.generate.model import Model

_SWEEPS, _CLOSE = 8, 2e-4
"""At most this many, until no column would move more than that share of the rows."""
_MOST_FACTOR = 4.0
"""For a code in one sweep, so that a code which the model all but lacks is not blown up."""
_FIRMLY = 0.25
"""In a fit, the counted shares have this part of a typical marginal's noise. A judgement."""


def raked(model: Model, columns: Sequence[Column], domain: Domain) -> Model:
    """Iterative proportional fitting. It reweights rows, so it keeps the odds ratios."""
    if not any(column.shares for column in columns):
        return model
    sifted = _SiftedMixture(model) if isinstance(model, Mixture) else _Sifted(model, domain)

    def shares(j: int) -> Array:
        return np.maximum(sifted.shares(j), 1e-12)

    # Every share has a fixed target, or those that were not counted would drift with the others.
    targets = {j: _target(columns[j], shares(j)) for j in domain.varied}
    for _ in range(_SWEEPS):
        moved = 0.0
        for j, target in targets.items():
            now, filled = shares(j), np.arange(target.size) != columns[j].blank
            factors = np.minimum(target / now, _MOST_FACTOR)
            factors[filled] *= target[filled].sum() / max(now[filled] @ factors[filled], 1e-12)
            change = float(now @ np.abs(factors - 1)) / 2
            is_off = change > _CLOSE or (now[factors == 0] > 1e-9).any()
            if is_off and sifted.sift(j, factors / max(factors.max(), 1e-12)):
                moved = max(moved, change)
        if moved <= _CLOSE:
            break
    return sifted.model


def counted_shares(columns: Sequence[Column], evidence: Evidence) -> list[Marginal]:
    """The same targets for a fit, as raking it afterwards would move its second moments too."""
    found, sigma = [], _FIRMLY * float(np.median([x.sigma for x in evidence.marginals]))
    for j, (column, own) in enumerate(zip(columns, by_column(evidence), strict=True)):
        if column.shares and column.size > 1:
            codes = np.arange(column.size)
            is_free = ~np.isin(codes, [code for code, _ in column.shares])
            view = View.merging(j, np.where(is_free, is_free.argmax(), codes))
            counts = view.matrix @ _target(column, own.shares(j)) * own.rows
            found.append(Marginal((view,), counts, sigma))
    return found


class _Sifted:
    """A model whose rows are let through one column's mask after another."""

    def __init__(self, model: Model, domain: Domain) -> None:
        self.model, self._domain = model, domain

    def shares(self, column: int) -> Array:
        return self.model.marginal(self._domain.whole(column)).astype(float)

    def sift(self, column: int, mask: Array) -> bool:
        """Unless no row would pass."""
        trial, share = self.model.given({column: mask})
        self.model = trial if share > 0 else self.model
        return share > 0


class _SiftedMixture:
    """The same in place, as a copy for each column would take time in the square of the columns."""

    def __init__(self, model: Mixture) -> None:
        self._domain, self._weights = model.domain, model.weights.astype(float)
        self._blocks = np.split(model.shares.astype(float), model.domain.starts[1:-1])

    @property
    def model(self) -> Mixture:
        shares = np.vstack(self._blocks, dtype=np.float32)
        return Mixture(self._domain, shares, self._weights.astype(np.float32))

    def shares(self, column: int) -> Array:
        return self._blocks[column] @ self._weights

    def sift(self, column: int, mask: Array) -> bool:
        block = self._blocks[column] * mask[:, None]
        passing = block.sum(axis=0)
        if (share := float(passing @ self._weights)) > 0:
            self._blocks[column] = block / np.maximum(passing, 1e-300)
            self._weights *= passing / share
        return share > 0


def _target(column: Column, now: Array) -> Array:
    """The other codes share what is left as the model has them."""
    target, free = now.copy(), np.arange(now.size) != column.blank
    filled = now[free].sum()
    for code, share in column.shares:
        target[code], free[code] = share * filled, False
    left = filled * max(1 - sum(x for code, x in column.shares if code != column.blank), 0)
    target[free] *= left / max(now[free].sum(), 1e-12)
    return target / max(target.sum(), 1e-12)
