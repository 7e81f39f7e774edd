"""Mutual information between jointly Gaussian vectors."""

import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from tabveil.leakage.terms import Unit, finite, in_unit
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import SettingError

_NULL = 1e-10  # A judgement, well above rounding.
"""A direction with less of the variance than this is taken to be constant."""


def gaussian_information(covariance: ArrayLike, sensitive: int, *, unit: Unit) -> float:
    """I(X;Z), where X is the first `sensitive` coordinates and Z the rest.

    Constant and repeated coordinates are allowed. It is infinite if Z fixes some part of X.
    """
    matrix = checked_covariance(covariance, sensitive)
    x, z = slice(sensitive), slice(sensitive, None)
    whitened = whitener(matrix[x, x]) @ matrix[x, z] @ whitener(matrix[z, z]).T
    unexplained = 1 - np.linalg.svd(whitened, compute_uv=False) ** 2
    return in_unit(
        math.inf if (unexplained < _NULL).any() else -np.log(unexplained).sum() / 2, unit
    )


def gaussian_information_from_samples(
    secret: ArrayLike, release: ArrayLike, *, unit: Unit
) -> float:
    """The same for the samples' covariance. If X is Gaussian, it is a lower bound for any Z."""
    x, z = finite(secret, "The secret"), finite(release, "The release")
    if not {x.ndim, z.ndim} <= {1, 2} or len(x) != len(z) or len(x) < 2:
        raise SettingError("Give the secret and the release the same rows, and at least two.")
    both = np.column_stack([x, z])
    return gaussian_information(np.cov((both - both[0]).T), x.size // len(x), unit=unit)


def checked_covariance(covariance: ArrayLike, sensitive: int) -> Array:
    matrix = finite(covariance, "A covariance")
    square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1]
    scaled = _correlation(matrix)[0] if square else matrix
    if not square or not np.allclose(scaled, scaled.T) or np.linalg.eigvalsh(scaled)[0] < -1e-6:
        raise SettingError("A covariance must be a symmetric, positive semidefinite matrix.")
    if not isinstance(sensitive, numbers.Integral) or not 0 < sensitive < len(matrix):
        raise SettingError(
            f"The number of sensitive coordinates must be from 1 to {len(matrix) - 1}, "
            f"not {sensitive!r}."
        )
    return matrix


def whitener(covariance: Array) -> Array:
    """(rank, size): it maps the vector to uncorrelated coordinates of variance 1."""
    correlation, scale = _correlation(covariance)
    values, vectors = np.linalg.eigh(correlation)
    return (vectors[:, values > _NULL] / np.sqrt(values[values > _NULL])).T / scale


def _correlation(covariance: Array) -> tuple[Array, Array]:
    scale = np.sqrt(np.abs(np.diag(covariance)))
    scale = np.where(scale > 0, scale, 1)
    return covariance / np.outer(scale, scale), scale
