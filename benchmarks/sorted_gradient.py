"""PrivPGD's gradient in plain NumPy, with a sort: the tests' oracle, and the baseline."""

import numpy as np


def sorted_pulls(points, cells, shares, directions):
    """Half the gradient of the squared sliced 2-Wasserstein distance, times the particles.

    `points` is (axes, particles). The target puts `shares` on `cells` (axes, cells).
    """
    count, pulls = points.shape[1], np.zeros_like(points)
    levels = (np.arange(count) + 0.5) / count
    for direction in directions:
        heights, goals = direction @ points, direction @ cells
        order = np.argsort(goals)
        cell = np.minimum(np.searchsorted(np.cumsum(shares[order]), levels), order.size - 1)
        heights[np.argsort(heights)] -= goals[order][cell]
        pulls += direction[:, None] * heights
    return pulls / len(directions)
