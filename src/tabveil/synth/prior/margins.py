"""One column's shares in the private table, from the prior's and from noisy counts.

The two differ by sampling, and by a shift of unknown size, which may be smooth along an order. Both
are taken to be Gaussian. Each size of shift is weighed by how well it explains the counts: this is
empirical Bayes, so a column that differs keeps its counts, and one that does not loses their noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tabveil.measurements.evidence import Marginal
from tabveil.measurements.significance import LIKELY, SURE, threshold
from tabveil.runtime.arrays import Array

SHIFTS = np.append(0, np.geomspace(2e-4, 2, 8))
"""A shift's variance in a code, over the code's share. Its inverse is a number of rows."""
_REACH, _ROUGH = 0.15, 0.05
"""A smooth shift's correlation length, in ranks; and the part of it that is not smooth."""
_ABSENT, _MANY = 0.02, 0.3
"""The chance that a code is absent, in a column whose other codes are all there; and the share of
absent ones from which a code needs no proof of its own."""


class Counted(NamedTuple):
    """The least-squares shares of a column's codes, and the covariance of their noise."""

    shares: Array
    noise: Array

    @classmethod
    def of(cls, views: Sequence[Marginal], size: int, rows: float) -> "Counted":
        """Of what none of the `views` tells, the noise is 1."""
        precision, sums = np.eye(size), np.full(size, 1 / size)
        for view in views:
            matrix, weight = view.query[0].matrix.astype(float), (rows / view.sigma) ** 2
            precision += weight * matrix.T @ matrix
            sums += weight * matrix.T @ view.counts / rows
        noise = np.linalg.inv(precision)
        return cls(noise @ sums, noise)

    @property
    def sigmas(self) -> Array:
        return np.sqrt(self.noise.diagonal())


class Posterior(NamedTuple):
    shares: Array
    spread: Array
    """Their covariance."""
    fits: Array
    """The likelihood of each of `SHIFTS`, up to a factor."""


def posterior(
    expected: Array, counted: Counted, ordered: int, sampling: float, shifts: Array
) -> Posterior:
    """`sampling` is a variance as `SHIFTS` are, and `shifts` has their chances beforehand."""
    # A code that the prior lacks can shift as far as its count clearly has.
    mass = np.maximum(expected, (expected + counted.shares - 2 * counted.sigmas) / 2) + sampling / 4
    kernels = [np.eye(mass.size)]
    if ordered > 4:
        ranks = (np.cumsum(mass) - mass / 2)[:ordered] / mass[:ordered].sum()
        near = np.exp(-0.5 * ((ranks - ranks[:, None]) / _REACH) ** 2)
        kernels.append(np.eye(mass.size))
        kernels[1][:ordered, :ordered] = (1 - _ROUGH) * near + _ROUGH * np.eye(ordered)
    root = np.sqrt(mass / mass.sum())
    # From standardised residuals to shares that still add up to 1.
    scale = root[:, None] * (np.eye(mass.size) - np.outer(root, root))
    shapes = scale @ np.array(kernels) @ scale.T
    priors = sampling * shapes[0] + SHIFTS[:, None, None, None] * shapes
    totals, gap = priors + counted.noise, counted.shares - expected
    inverses = np.linalg.inv(totals)
    logs = -(gap @ inverses @ gap + np.linalg.slogdet(totals)[1]) / 2
    fits = np.exp(logs - logs.max())
    chances = fits * shifts[:, None] / (shifts @ fits).sum()
    gain = np.einsum("sk,skij->ij", chances, priors @ inverses)
    shares = np.maximum(expected + gain @ gap, 0.05 * np.minimum(expected, counted.sigmas) + 1e-9)
    return Posterior(shares / shares.sum(), gain @ counted.noise, fits.sum(axis=1))


def allotted(variances: Sequence[Array], precision: float, steps: int = 200) -> Array:
    """Each column's part of a `precision`, that most lowers the sum of all cells' deviations."""
    given = np.arange(steps + 1)[:, None] * precision / steps
    errors = np.array([((1 / x.clip(1e-18) + given) ** -0.5).sum(axis=1) for x in variances])
    best = np.argsort(np.diff(errors), axis=None, kind="stable")[:steps]
    return np.bincount(best // steps, minlength=len(variances)) / steps


def absent(expected: Array, counted: Counted, variance: float) -> tuple[Array, Array]:
    """The codes that the private table may lack, and those that it clearly does.

    By a spike and a slab, with the share of absent codes estimated too. So where the prior's common
    labels prove absent, so are its rare ones, of which the counts say nothing.
    """
    noise = counted.sigmas**2
    slab = noise + variance * (expected + counted.shares.clip(0))
    odds = (
        (counted.shares - expected) ** 2 / slab - counted.shares**2 / noise + np.log(slab / noise)
    )
    odds, chances = np.exp(np.clip(odds / 2, -30, 30)), np.zeros(odds.size)
    for _ in range(20):
        share = np.maximum((chances.sum() - chances) / (chances.size + 2), _ABSENT)
        chances = share * odds / (share * odds + 1 - share)
    # A code that has lost most of its rows needs as much proof as one that no prior has.
    bar = counted.sigmas * threshold(1, LIKELY)
    is_faint = (counted.shares < np.minimum(bar, expected / 3)) | (chances > 0.5)
    is_faint &= counted.shares < counted.shares.max()
    lost = (expected - counted.shares) / counted.sigmas
    is_clear = (lost > threshold(1, SURE)) | ((chances > 0.5) & (share > _MANY))
    return is_faint & ((lost > threshold(1, LIKELY)) | (chances > 0.5)), is_faint & is_clear
