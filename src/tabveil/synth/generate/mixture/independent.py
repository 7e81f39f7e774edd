"""The mixture of one particle, for when no two columns were measured together."""

import numpy as np

from tabveil.measurements.evidence import Evidence, nearest_counts
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.by_column import by_column
from tabveil.synth.generate.mixture.model import Mixture

_WIDTHS = (0.5, 0.8, 1.2, 2, 3, 5, 10)
"""Of the smoothing kernels for an ordered column, in codes. A rough grid: the data choose one."""


def independent(evidence: Evidence) -> Mixture:
    shares = np.concatenate([_denoised(x, j) for j, x in enumerate(by_column(evidence))])
    return Mixture(evidence.domain, shares[:, None].astype(np.float32), np.ones(1, np.float32))


def _denoised(evidence: Evidence, column: int) -> Array:
    """By the linear smoother with the least risk, as Stein's unbiased estimate has it."""
    estimate = evidence.estimate((column,))
    if estimate is None:
        return evidence.shares(column)
    noisy, variance = estimate.counts, estimate.sigma**2
    best = min(
        _smoothers(noisy.size, evidence.domain.ordered[column]),
        key=lambda s: float(((noisy - s @ noisy) ** 2).sum() + 2 * variance * s.trace()),
    )
    counts = nearest_counts(best @ noisy, evidence.rows) + 1e-9 * evidence.rows
    return counts / counts.sum()


def _smoothers(size: int, ordered: int) -> list[Array]:
    """Towards equal shares, and for ordered codes towards their neighbours."""
    smoothers = [(1 - part) * np.eye(size) + part / size for part in np.linspace(0, 1, 11)]
    for width in _WIDTHS if ordered > 2 else ():
        kernel = np.exp(-0.5 * ((np.arange(ordered) - np.arange(ordered)[:, None]) / width) ** 2)
        smoothers.append(np.eye(size))
        smoothers[-1][:ordered, :ordered] = kernel / kernel.sum(axis=0)
    return smoothers
