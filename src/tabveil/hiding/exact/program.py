"""The convex programs: one for a table of chances, and one for jointly Gaussian data.

With the channel as the variable, the release's joint distribution and the distortion are linear,
and each leakage measure is convex.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from tabveil.hiding.discrete import DiscreteProblem, mixed
from tabveil.hiding.problem import EVEN_RATIO, UnsuitedMethod
from tabveil.leakage.gaussian import whitener
from tabveil.leakage.terms import Measure
from tabveil.runtime.arrays import Array

_DISTORTION_PRICE = 2e-5  # A judgement.
"""Nats charged for a unit of distortion, so that of equally good channels the gentlest wins."""
_LEAST_ALPHA, _MOST_ALPHA = 1.0005, 2e4  # Judgements.
"""Beyond these a power cone is too flat to solve, and its limit is as good."""


def optimal_tables(
    discrete: DiscreteProblem, measure: Measure, budgets: Sequence[float]
) -> list[Array]:
    """For each budget the best channel, (x or 1, k, y, z)."""
    seen, (secrets, kept, size) = discrete.seen, discrete.joint.shape
    where = np.nonzero(seen)
    channel = cp.Variable((len(where[0]), size), nonneg=True)
    number = np.zeros(seen.shape, int)
    number[where] = np.arange(len(where[0]))
    x, k, y = np.nonzero(discrete.joint)
    places = (x * kept + k, np.broadcast_to(number, discrete.joint.shape)[x, k, y])
    mixing = sparse.csr_array((discrete.joint[x, k, y], places), (secrets * kept, len(where[0])))
    prior = discrete.joint.sum((1, 2))
    joint = cp.reshape(mixing @ channel, (secrets, kept * size), order="C")[prior > 0]
    leakage, constraints = _leakage(joint, prior[prior > 0], measure)
    unit = float(seen.sum((0, 1)) @ discrete.costs.mean(1)) or 1.0
    spent = cp.sum(cp.multiply(seen[where][:, None] * discrete.costs[where[2]] / unit, channel))
    limit = cp.Parameter(nonneg=True)
    constraints += [cp.sum(channel, axis=1) == 1, spent <= limit]
    if (barred := ~discrete.moves[where[1:]]).any():
        constraints.append(channel[barred] == 0)
    if discrete.levels is not None:
        drift = (seen[where] @ channel - seen.sum((0, 1))) @ discrete.levels
        constraints.append(drift == 0)
    if discrete.groups is not None:
        each = cp.sum(cp.multiply(discrete.costs[where[2]] / unit, channel), axis=1)
        members = np.kron(discrete.groups.T, np.ones(kept)) @ mixing
        members = members[members.sum(1) > 0]
        by_group, least = members / members.sum(1, keepdims=True) @ each, cp.Variable()
        constraints += [by_group >= least, by_group <= EVEN_RATIO * least]
    program = cp.Problem(cp.Minimize(leakage + _DISTORTION_PRICE * spent), constraints)

    def best(budget: float) -> Array:
        table = mixed(np.zeros((*seen.shape, size)), 0)
        if budget > 0 or (discrete.costs == 0).sum() > size:
            limit.value = budget / unit
            _run(program)
            found = np.where((channel.value > 1e-9) & ~barred, channel.value, 0)
            table[where] = found / found.sum(1, keepdims=True)
        return discrete.within(table, budget)

    return [best(budget) for budget in budgets]


def _run(program: Any) -> None:
    """Shorter steps are slower, but get past the corners at which the default stalls."""
    for step in (0.99, 0.8, 0.5):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                program.solve(cp.CLARABEL, max_step_fraction=step, max_iter=400)
        except cp.SolverError:
            continue
        if program.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
            return
    raise UnsuitedMethod("The exact method's solver did not converge. Use --method adversarial.")


def _leakage(joint: Any, prior: Array, measure: Measure) -> tuple[Any, list[Any]]:
    """An expression that rises with the leakage, at about its rate in nats, and its constraints."""
    if measure.alpha < _LEAST_ALPHA and not measure.worst_prior:
        independent = prior[:, None] @ cp.sum(joint, axis=0, keepdims=True)
        return cp.sum(cp.rel_entr(joint, independent)), []
    alpha = max(measure.alpha, _LEAST_ALPHA)
    norm = prior.max() * np.linalg.norm(prior / prior.max(), alpha)
    scaled = joint / (prior[:, None] if measure.worst_prior else norm)
    if alpha > _MOST_ALPHA:
        return cp.sum(cp.max(scaled, axis=0)), []
    # scaled <= parts^(1/alpha) * output^(1 - 1/alpha), so the leakage is a log of sum(output).
    parts, output = cp.Variable(joint.shape), cp.Variable((1, joint.shape[1]))
    flat = (cp.vec(x, order="C") for x in (parts, np.ones((len(prior), 1)) @ output, scaled))
    total = cp.sum(output)
    if measure.worst_prior:
        shared = cp.sum(parts, axis=1) <= total
    else:
        shared = cp.sum(parts, axis=0, keepdims=True) <= output
    return total / math.sqrt(1 - 1 / alpha), [cp.PowCone3D(*flat, 1 / alpha), shared]


def optimal_maps(
    covariance: Array,
    sensitive: int,
    full: bool,
    budgets: Sequence[float],
    keep_spread: bool = False,
) -> list[tuple[Array, Array]]:
    """For each budget on the mean squared error, (gain, noise): Z = gain @ W + noise @ normal.

    `covariance` is of (X, Y), with mean 0. W is (X, Y) if `full`, and Y if not. The release with
    the least mutual information is the estimate of Y from some noisy view of W. The covariance that
    this view leaves of W sets both the distortion and the leakage, and a max-det program finds it.

    That estimate varies less than Y. To `keep_spread` it is stretched, which costs more.
    """
    x, y, w = slice(sensitive), slice(sensitive, None), slice(0 if full else sensitive, None)
    white = whitener(covariance[w, w])
    secret = whitener(covariance[x, x]) @ covariance[x, w] @ white.T
    useful, size = covariance[y, w] @ white.T, len(white)
    variances = (useful**2).sum(1)
    whole = float(variances.sum())
    left, limit = cp.Variable((size, size), PSD=True), cp.Parameter(nonneg=True)

    def best(budget: float) -> tuple[Array, Array]:
        if budget == 0 or not secret.size:
            return np.eye(len(covariance))[y, w], np.zeros((len(useful), 1))
        errors = cp.sum(cp.multiply(useful @ left, useful), axis=1)
        if keep_spread:
            errors = 2 * variances - 2 * cp.multiply(
                np.sqrt(variances), cp.sqrt(variances - errors)
            )
        spent = cp.sum(errors) / whole
        unknown = np.eye(len(secret)) - secret @ secret.T + secret @ left @ secret.T
        limit.value = budget * len(useful) / whole
        goal = cp.Maximize(cp.log_det((unknown + unknown.T) / 2) / 2 - _DISTORTION_PRICE * spent)
        _run(cp.Problem(goal, [left << np.eye(size), spent <= limit]))
        values, vectors = np.linalg.eigh(left.value)
        values = np.clip(values, 0, 1)
        reached = ((useful @ vectors) ** 2 @ values).sum() / whole
        values *= min(1, limit.value / (reached + 1e-300) * (1 - 1e-12))
        gain = useful @ (vectors * (1 - values)) @ vectors.T @ white
        noise = useful @ vectors * np.sqrt(values * (1 - values))
        if not keep_spread:
            return gain, noise
        explained = (useful @ vectors) ** 2 @ (1 - values)
        stretch = np.sqrt(variances / np.maximum(explained, 1e-6 * variances + 1e-300))[:, None]
        rest = np.sqrt((variances - stretch[:, 0] ** 2 * explained).clip(0))
        return stretch * gain, np.hstack([stretch * noise, np.diag(rest)])

    return [best(budget) for budget in budgets]


def released_covariance(covariance: Array, gain: Array, noise: Array) -> Array:
    """Of (X, Z)."""
    lift = np.eye(len(covariance))
    lift[-len(gain) :] = np.pad(gain, [(0, 0), (len(lift) - gain.shape[1], 0)])
    result = lift @ covariance @ lift.T
    result[-len(gain) :, -len(gain) :] += noise @ noise.T
    return result


def squared_error(covariance: Array, gain: Array, noise: Array) -> float:
    """The mean over Y's coordinates."""
    size = gain.shape[1]
    error = gain - np.eye(size)[-len(gain) :]
    return float(
        np.trace(error @ covariance[-size:, -size:] @ error.T + noise @ noise.T) / len(gain)
    )
