"""Empirical Bayes for a noisy table: its posterior mean, with the model's table as the prior mean.

The table is cut into groups of cells, and each group draws its prior from a mixture whose weights
are found by EM (Stephens, "False discovery rates: a new deal"). A component is Gaussian, around the
model's counts or a multiple of them. So a table can be close to the model, far from it, or sparse.

That is done with each cell as a group, and again with each label's cells along the ordered axes as
a group in which neighbours are correlated. The two are averaged by their likelihoods.
"""

from collections.abc import Sequence

import numpy as np

from tabveil.measurements.evidence import Marginal, nearest_counts
from tabveil.runtime.arrays import Array

_SCALES, _POWER = np.geomspace(1e-4, 30, 16), 0.6
"""Prior variances of a cell of mean size, over its square. A deviation grows as count^`_POWER`."""
_RATIOS, _RATIO_SPREAD = np.array([0, *np.geomspace(1 / 4, 128, 19)]), 0.2
"""The multiples, and the relative deviation around each."""
_EM_STEPS, _FOR_WEIGHTS = 20, 4
"""Fitted weights are charged so much in minus twice the log likelihood, against one for all."""
_TEMPERATURE = 10
"""Likelihoods are flattened by it in the average, as neither way to group is the true one."""
_ROUGH, _MOST_SMOOTHED = 0.05, 450
"""The share of a group's prior variance that is independent from cell to cell; its most cells."""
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
    possible, rows, sigma = guess > 0, guess.sum(), noisy.sigma * guess.sum() / kept
    counts = noisy.counts * possible * rows / kept
    smooth = [axis for axis, cells in enumerate(ordered) if cells > 3]
    fits = [_grouped(counts, sigma, guess, ordered, [])]
    if smooth and np.prod([guess.shape[axis] for axis in smooth]) <= _MOST_SMOOTHED:
        fits.append(_grouped(counts, sigma, guess, ordered, smooth))
    costs, tables = map(np.array, zip(*fits, strict=True))
    means = np.average(tables, 0, np.exp((costs.min() - costs) / _TEMPERATURE))[possible]
    found = 2e-3 * guess
    found[possible] += nearest_counts(means * rows / max(means.sum(), rows / 2), rows)
    return found / rows


def _grouped(
    counts: Array, sigma: float, guess: Array, ordered: Sequence[int], smooth: list[int]
) -> tuple[float, Array]:
    """Minus twice the log likelihood, and the expected counts. A group spans the `smooth` axes."""
    kernel: Array = np.eye(1)
    for axis in smooth:
        kernel = np.kron(kernel, _kernel(guess.shape[axis], ordered[axis]))
    kernel = (1 - _ROUGH) * kernel + _ROUGH * np.eye(len(kernel))
    cells: Array = np.arange(guess.size).reshape(guess.shape)
    cells = np.moveaxis(cells, smooth, range(-len(smooth), 0)).reshape(-1, len(kernel))
    cells = cells[guess.take(cells).any(axis=1)]  # (groups, cells of a group)
    means, usual = guess.take(cells), guess[guess > 0].mean()
    spreads = (means / usual + 0.02) ** _POWER * usual * (means > 0)
    # In the eigenvectors of a group's covariance, its coordinates are independent.
    variances, axes = np.linalg.eigh(kernel * spreads[:, :, None] * spreads[:, None])
    seen, means = (np.einsum("gc,gce->ge", x, axes) for x in (counts.take(cells), means))
    # (components, groups, coordinates)
    multiples = _RATIOS[:, None, None] * means
    centres = np.concatenate([np.broadcast_to(means, (_SCALES.size, *means.shape)), multiples])
    priors = np.concatenate([_SCALES[:, None, None] * variances, (_RATIO_SPREAD * multiples) ** 2])
    totals = priors.clip(0) + sigma**2
    costs = (np.log(totals / sigma**2) + (seen - centres) ** 2 / totals).sum(axis=2)
    cost, beliefs = _beliefs(costs)
    expected = (beliefs[:, :, None] * (seen - (seen - centres) * sigma**2 / totals)).sum(axis=0)
    found = np.zeros(guess.shape)
    found.put(cells, np.einsum("gce,ge->gc", axes, expected))
    return cost, found


def _beliefs(costs: Array) -> tuple[float, Array]:
    """From the (components, groups) `costs`: their total, and each group's posterior weights."""
    alike = costs.sum(axis=1, keepdims=True)
    shared = np.exp((alike.min() - alike) / 2)
    densities, weights = np.exp((costs.min(axis=0) - costs) / 2), np.ones(len(costs))
    for _ in range(_EM_STEPS):
        weights = weights * (densities @ (1 / (weights @ densities))) / costs.shape[1] + 1e-6
    cost = (costs.min(axis=0) - 2 * np.log(weights @ densities)).sum() + _FOR_WEIGHTS
    if alike.min() < cost:
        return float(alike.min()), shared / shared.sum()
    return float(cost), weights[:, None] * densities / (weights @ densities)


def _kernel(size: int, ordered: int) -> Array:
    """A squared exponential over the ordered cells, which span five of its length scales."""
    places, kernel = np.arange(ordered), np.eye(size)
    distances = (places - places[:, None]) * 5 / ordered
    kernel[:ordered, :ordered] = np.exp(-0.5 * distances**2)
    return kernel
