"""Empirical Bayes for a noisy table: its posterior mean, with the model's table as the prior mean.

The prior is Gaussian. A cell's deviation grows as its count^0.75, and cells along ordered axes are
correlated. The prior's scale and smoothness are set by the marginal likelihood. So is whether
the table is sparse instead, with a few cells far fuller than the model has them and the rest empty.
"""

import functools
from collections.abc import Sequence

import numpy as np

from tabveil.measurements.evidence import Marginal, nearest_counts
from tabveil.runtime.arrays import Array

_ROUGH = (0.01, 0.15)
"""Shares of the prior variance that are independent from cell to cell. 1 is tried too."""
_SIZES = np.geomspace(1e-4, 30, 32)
_RATIOS = np.array([1, 0, *np.geomspace(1 / 8, 128, 21)])
_RATIO_SPREAD, _EM_STEPS, _FOR_RATIOS = 0.2, 30, 8
"""In a sparse table a cell is one of `_RATIOS` times the model's. Fitting their weights is charged
as `_FOR_RATIOS` in minus twice the log likelihood."""
_FOR_A_LABEL = 1.0
"""And so is fitting the prior of each label."""
_MOST_SMOOTHED = 450
_KEPT_ERROR = 0.04
"""The prior deviation of the rows left after clipping each person, over those expected."""


def counted(noisy: Marginal, guess: Array, clipped: bool) -> float:
    """The posterior mean of the number of rows that are left after clipping each person."""
    possible, rows = guess > 0, float(guess.sum())
    if not clipped:
        return rows
    trust = _KEPT_ERROR**2 / (_KEPT_ERROR**2 + possible.sum() * (noisy.sigma / rows) ** 2)
    kept = 1 + (noisy.counts[possible].sum() / rows - 1) * trust
    return rows * float(np.clip(kept, 0.5, 1.1))


def denoised(noisy: Marginal, guess: Array, ordered: Sequence[int], kept: float) -> Array:
    """`guess` is in rows, and 0 where none can be. Each axis has `ordered` leading cells."""
    possible, rows = guess.ravel() > 0, guess.sum()
    counts, sigma = noisy.counts.ravel()[possible] * rows / kept, noisy.sigma * rows / kept
    mean = guess.ravel()[possible]
    fits = [_gaussian_posterior(counts, sigma, mean, _shapes(guess.shape, ordered, possible))]
    fits.append(_sparse_posterior(counts, sigma, mean))
    if guess.ndim == 2 and min(ordered) == 0 and max(ordered) > 3:
        # Each label may follow the ordered axis in a way of its own, or not at all.
        axis, cost, means = int(np.argmax(ordered)), 0.0, np.zeros(mean.size)
        labels = np.indices(guess.shape)[1 - axis].ravel()[possible]
        for label in np.unique(labels):
            at, cells = labels == label, guess.take(label, 1 - axis) > 0
            shapes = _shapes(cells.shape, [max(ordered)], cells)
            own, means[at] = _gaussian_posterior(counts[at], sigma, mean[at], shapes)
            cost += own + _FOR_A_LABEL
        fits.append((cost, means))
    means = min(fits, key=lambda fit: fit[0])[1]
    found = np.zeros(guess.size)
    found[possible] = nearest_counts(means * rows / max(means.sum(), rows / 2), rows)
    return (found.reshape(guess.shape) + 2e-3 * guess) / rows


def _shapes(sizes: Sequence[int], ordered: Sequence[int], possible: Array) -> list[Array | None]:
    """The prior's correlations between the `possible` cells, where None is no correlation."""
    if max(ordered) <= 3 or np.prod(sizes) > _MOST_SMOOTHED:
        return [None]
    smooth = functools.reduce(np.kron, map(_smooth, sizes, ordered))[np.ix_(possible, possible)]
    return [None, *((1 - rough) * smooth + rough * np.eye(len(smooth)) for rough in _ROUGH)]


def _gaussian_posterior(
    counts: Array, sigma: float, mean: Array, shapes: Sequence[Array | None]
) -> tuple[float, Array]:
    """Minus twice the log likelihood of the best of `shapes`, and the expected counts."""
    fits = [_posterior(counts - mean, sigma, mean, shape) for shape in shapes]
    best = int(np.argmin([cost for cost, _ in fits]))
    # A cell that turns out full, or emptied, had room for a large gap.
    again = np.maximum(mean + fits[best][1] / 2, mean / 2)
    return fits[best][0], mean + _posterior(counts - mean, sigma, again, shapes[best])[1]


def _smooth(size: int, ordered: int) -> Array:
    places, kernel = np.arange(ordered), np.eye(size)
    distances = (places - places[:, None]) * 5 / max(ordered, 1)
    kernel[:ordered, :ordered] = np.exp(-0.5 * distances**2)
    return kernel


def _posterior(gaps: Array, sigma: float, sizes: Array, shape: Array | None) -> tuple[float, Array]:
    """Minus twice the log likelihood, and the expected gaps."""
    spreads = (sizes / sizes.mean() + 0.02) ** 0.75 * sizes.mean()
    if shape is None:
        variances, axes = spreads**2, None
    else:
        variances, axes = np.linalg.eigh(shape * np.outer(spreads, spreads))
    along = gaps if axes is None else gaps @ axes
    totals = _SIZES[:, None] * np.maximum(variances, 0) + sigma**2
    costs = (np.log(totals) + along**2 / totals).sum(axis=1)
    beliefs = np.exp((costs.min() - costs) / 2)
    kept = along * (beliefs @ (1 - sigma**2 / totals)) / beliefs.sum()
    return float(costs.min()), kept if axes is None else axes @ kept


def _sparse_posterior(counts: Array, sigma: float, guess: Array) -> tuple[float, Array]:
    """As `_gaussian_posterior`, under a mixture whose weights are found by EM."""
    means = guess[:, None] * _RATIOS
    priors = (means * np.where(_RATIOS == 1, _RATIO_SPREAD / 5, _RATIO_SPREAD)) ** 2
    variances, gaps = priors + sigma**2, counts[:, None] - means
    densities = np.exp(-np.minimum(gaps**2 / variances, 600) / 2) / np.sqrt(variances)
    weights = np.full(_RATIOS.size, 1 / _RATIOS.size)
    for _ in range(_EM_STEPS):
        beliefs = densities * weights / (densities @ weights)[:, None]
        weights = beliefs.mean(axis=0) + 1e-9
    expected = (beliefs * np.maximum(means + gaps * priors / variances, 0)).sum(axis=1)
    return _FOR_RATIOS - 2 * float(np.log(densities @ weights).sum()), expected + 1e-9
