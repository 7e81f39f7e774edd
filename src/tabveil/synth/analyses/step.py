"""One Newton step from a noisy sum of clipped scores, with all that is uncertain about it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.columns.encode.scores import SHELLS, in_shells, lengths
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses import fitting
from tabveil.synth.analyses.beyond import surplus_of
from tabveil.synth.analyses.pool import Pool
from tabveil.synth.analyses.tails import Tail

_RADII = 2.0 ** (np.arange(40) / 4)
_FREE_NOISE, _LONGEST = (0.02, 0.8), 1.5
"""In standard errors. The radius is raised until the noise is `_FREE_NOISE` (for light tails, and
heavy), or until it holds a row that would move the fit by `_LONGEST`."""
_EVENT_ERROR, _LIGHT_ERROR, _HEAVY_ERROR = 0.25, 0.4, 0.75
"""The relative error of the pool's estimate of the clipped-off sum: for events, and for numbers
with light or heavy tails. These and the next two were set so that standard errors match the spread
over resamples of the benchmark's studies."""
_HIDDEN_ERROR = 0.75
"""The share of what clipping would take from the hidden rows that counts as one error."""
_CORRECTION_ERROR = 0.4
"""The relative error in the size of the pool's correction, for events."""
_REACHES = (0.12, 0.3)
"""Of `Tail.reach`, for a light tail and a heavy one."""
_CAUTION = 1.2
"""Bias weighs a little more than noise in choosing a radius, as only noise is known exactly."""
_DIRECTION_ROWS = 30


@dataclass(frozen=True)
class NewtonStep:
    target: Array
    noise: Array
    bias: Array
    sampling: Array
    """These three are covariances of `target`."""
    length: float
    error: float
    """The step's root mean square, and that of its error, in standard errors of a real fit."""
    is_heavy: bool
    """Whether rows that noise hides could move the fit by a standard error."""
    has_outliers: bool
    """Whether real rows lie beyond even the last shell."""


def radius_for(pool: Pool, tail: Tail, sigma: float) -> float:
    """The clipping radius with the least noise² + bias². `sigma` is the noise for a radius of 1."""
    clip_error = _CAUTION * _clipping_error(pool, tail)
    whitening = pool.whitening("scores")
    # A number's hidden rows have no bound, so no radius would hold them.
    hidden = [(whitening @ x, counts) for x, counts in pool.hidden_scores if pool.is_binary]
    errors = [
        math.hypot(
            sigma * r,
            clip_error * tail.excess(r),
            np.linalg.norm(_hidden_bias(hidden, r)) / pool.size**0.5,
        )
        / (tail.kept(r) if pool.is_binary else 1)
        for r in _RADII
    ]
    harmless = np.interp(_heaviness(pool, tail), (0, 1), _FREE_NOISE)
    free = min(harmless / sigma, _LONGEST) * pool.count**0.5
    return float(max(_RADII[np.argmin(errors)], free))


def step_from(
    pool: Pool, whitening: Array, tail: Tail, radius: float, noisy: Array, sigma: float
) -> NewtonStep:
    """`noisy` is the real rows' sum of `Shells` at the pool's coefficients, with noise `sigma`."""
    scores, weights = whitening @ pool.scores, pool.weights
    shells, noisy = in_shells(scores, radius), noisy.reshape(SHELLS, -1)
    clipped, outer = scores * (radius / np.maximum(lengths(scores), radius)), shells[1:]
    misfit = _clipping_error(pool, tail) * pool.size**0.5 * (abs(outer) @ weights)
    errors = np.sqrt(sigma**2 + misfit**2 + outer**2 @ weights)
    surplus, sigma = surplus_of(noisy[1:] - outer @ weights, errors), sigma * radius
    clip_error = _clipping_error(pool, tail) * tail.excess(radius)
    if pool.is_binary:
        lost, slope = _of_events(pool, scores, clipped)
        slope = slope @ whitening @ pool.information()
        bias = clip_error**2 * np.eye(pool.size) + _CORRECTION_ERROR**2 * np.outer(lost, lost)
    else:
        lost, shape, kept = _of_numbers(pool, scores, tail, radius)
        slope, bias = whitening @ pool.information(kept), clip_error**2 * shape
    hidden = _hidden_bias([(whitening @ x, counts) for x, counts in pool.hidden_scores], radius)
    bias += hidden @ hidden.T
    lost += (clipped - radius * shells[0]) @ weights  # The first shell holds less of a long score.
    gap = radius * (noisy[0] + surplus.total) + lost
    noise = sigma**2 + radius**2 * surplus.variance
    back, unit = np.linalg.inv(slope), pool.count**0.5
    return NewtonStep(
        pool.coefficients + back @ gap,
        (back * noise) @ back.T,
        back @ bias @ back.T,
        back @ (clipped * weights) @ clipped.T @ back.T,
        float(np.sqrt(np.mean(gap**2))) / unit,
        float(np.sqrt(noise.mean() + clip_error**2)) / unit,
        _heaviness(pool, tail) > 0.8 and clip_error > unit / 3,
        surplus.is_endless,
    )


def _heaviness(pool: Pool, tail: Tail) -> float:
    reach = 0 if pool.is_binary else tail.reach(2.5 * pool.size**0.5)
    return float(np.interp(reach, _REACHES, (0, 1)))


def _clipping_error(pool: Pool, tail: Tail) -> float:
    """The error in each coordinate of the clipped-off sum, for each unit of `Tail.excess`."""
    of_numbers = _LIGHT_ERROR + (_HEAVY_ERROR - _LIGHT_ERROR) * _heaviness(pool, tail)
    return (_EVENT_ERROR if pool.is_binary else of_numbers) / pool.size**0.5


def _of_events(pool: Pool, scores: Array, clipped: Array) -> tuple[Array, Array]:
    """The clipped-off sum at a root of the scores, and the clipped sum's slope in the whole sum."""
    cut, weighted = scores - clipped, scores * pool.weights
    follows = cut @ weighted.T @ fitting.inverse(scores @ weighted.T)
    return cut @ pool.weights - follows @ weighted.sum(axis=1), np.eye(pool.size) - 0.999 * follows


def _hidden_bias(hidden: Sequence[tuple[Array, Array]], radius: float) -> Array:
    """(coordinates, sets): what clipping would take from each set of scores and weights."""
    cuts = ((x * (1 - radius / np.maximum(lengths(x), radius))) @ counts for x, counts in hidden)
    return _HIDDEN_ERROR * np.array(list(cuts)).T


def _of_numbers(pool: Pool, scores: Array, tail: Tail, radius: float) -> tuple[Array, Array, Array]:
    """The clipped-off sum, the shape of its covariance, and each row's weight in the information.

    The pool's longest scores give the direction, and `tail` the size.
    """
    sizes, excess = lengths(scores), tail.excess(radius)
    edge = min(radius, 0.999 * np.sort(sizes)[-min(_DIRECTION_ROWS, sizes.size)])
    far = sizes > edge
    units, lean = scores[:, far] / sizes[far], (sizes[far] - edge) * pool.weights[far]
    lean = lean / lean.sum()
    share = min(excess / max(Tail(sizes, pool.weights).excess(radius), 1e-9), 0.999)
    shape = (units * lean) @ units.T * pool.size
    return units @ lean * excess, shape, 1 - share * (sizes > radius)
