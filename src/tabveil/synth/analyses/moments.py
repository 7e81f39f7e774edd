"""Compare the pool's second moments with the real rows' noisy ones, and find the map between."""

from dataclasses import dataclass

import numpy as np

from tabveil.columns.encode.scores import lengths
from tabveil.measurements.significance import LIKELY, threshold
from tabveil.runtime.arrays import Array

_USUAL, _USUAL_SCALE = 0.05, 0.25
"""Prior deviations of the relative error in the pool's moments: of each entry, and of their
scale."""
_MATERIAL = 0.1
"""A smaller gap in each entry moves no interval's coverage by more than a point or two."""
_CLIPPED, _SEEN, _FINE = 0.04, 10.0, 0.004
"""The radius clips min(_CLIPPED rows, _SEEN sigma) rows, or fewer if the noise stays under `_FINE`
of the rows."""
_LEAST_LEFT = 1e-3


@dataclass(frozen=True)
class MomentGap:
    """In whitened coordinates."""

    scale: float
    transform: Array
    """Times a synthetic row's vector and the root of `scale`, it gives a real row's."""
    differs: bool
    """Whether the pool was clearly wrong, so that it is worth looking again."""
    lost: Array | None
    """A direction in which the real rows seem not to vary."""
    error: Array
    """The relative error that is left in a direction u is |error u|²."""


def radius_for(vectors: Array, weights: Array, sigma: float) -> float:
    """`sigma` is the noise for a radius of 1. The vectors' moments are about 1 for each row."""
    sizes, rows = lengths(vectors), weights.sum()
    order = np.argsort(-sizes)
    clipped = min(_CLIPPED * rows, _SEEN * sigma)
    usual = sizes[order][np.searchsorted(np.cumsum(weights[order]), clipped)]
    return float(max(usual, 1.0, min(_FINE * rows / max(sigma, sigma**0.5), rows)))


def compare(vectors: Array, weights: Array, radius: float, noisy: Array, sigma: float) -> MomentGap:
    """`vectors` are the pool's, and `noisy` is the real rows' sum, with noise of `sigma`.

    The gap is shrunk by empirical Bayes, so that noise alone bends the pool very little.
    """
    expected = vectors @ (weights * radius / np.maximum(lengths(vectors), radius))
    sizes, axes = np.linalg.eigh(_square(expected))
    sizes = np.maximum(sizes, 1e-9 * sizes[-1])
    scale = _scale(expected, noisy, sigma)
    roots, same = np.sqrt(sizes * scale), np.eye(sizes.size)
    gap = axes.T @ _square(noisy) @ axes / np.outer(roots, roots) - same
    noise = sigma**2 * (1 + same) / 2 / np.outer(roots, roots) ** 2
    upper = np.triu_indices(sizes.size)
    surplus = (gap**2 / noise)[upper].sum() - expected.size
    spread = max(surplus / (1 / noise)[upper].sum(), _USUAL**2)
    values, vectors = np.linalg.eigh(same + gap * spread / (spread + noise))
    least = max(_LEAST_LEFT, min(float(np.sqrt(noise.min())), 0.5))
    root = (vectors * np.sqrt(np.maximum(values, least))) @ vectors.T
    differs = surplus > threshold(np.sqrt(2 * expected.size) + 1, LIKELY) and (
        spread > _MATERIAL**2 or values[0] < 0.5 or not 0.5 < scale < 2
    )
    return MomentGap(
        scale,
        (axes * roots) @ root @ (axes / roots).T,
        bool(differs or not 0.4 < scale < 2.5),
        (axes / roots) @ vectors[:, 0] if differs and values[0] < 0.5 else None,
        (axes * (np.sqrt(sigma) / roots)).T,
    )


def _scale(expected: Array, noisy: Array, sigma: float) -> float:
    """Least squares, shrunk towards 1 unless it is clearly something else."""
    power = expected @ expected
    gap, noise = noisy @ expected / power - 1, sigma**2 / power
    spread = max(gap**2 - noise, _USUAL_SCALE**2)
    return float(max(1 + gap * spread / (spread + noise), min(noise**0.5, 1), 1e-6))


def _square(triangle: Array) -> Array:
    size = int(np.sqrt(2 * triangle.size))
    upper = np.zeros((size, size))
    upper[np.triu_indices(size)] = triangle
    return np.diag(np.diag(upper)) + (np.triu(upper, 1) + np.triu(upper, 1).T) / 2**0.5
