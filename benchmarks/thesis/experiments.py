"""The thesis's distributions and budgets, and how a mechanism is scored on them."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

import tabveil
from tabveil.hiding.adversarial import solve, tables
from tabveil.hiding.adversarial.game import Goal
from tabveil.hiding.discrete import DiscreteProblem
from tabveil.hiding.prepare import prepare
from tabveil.hiding.release import calibrate, release
from tabveil.hiding.settings import HideRequest
from tabveil.leakage import gaussian_information_from_samples

TRAINING_ROWS, SCORED_ROWS, SEEDS = 8000, 100_000, 5
TENTHS = [i / 10 for i in range(11)]


def paired(*correlations):
    rho, same = np.diag(correlations), np.eye(len(correlations))
    return np.block([[same, rho], [rho, same]])


JOINTS = {
    "binary_uncorrelated": np.full((2, 2), 0.25),
    "binary_correlated": np.eye(2) / 2,
    "binary_random": np.array([[0.2275677, 0.29655611], [0.24993822, 0.22593797]]),
    "symmetric_pair_m10_p0.4": np.where(np.eye(10) > 0, 0.06, 0.4 / 90),
}
COVARIANCES = {
    "gaussian_scalar_rho0.85": paired(0.85),
    "gaussian_5d": paired(0.47, 0.24, 0.85, 0.07, 0.66),
    "gaussian_scalar_uncorrelated": paired(0.0),
    "gaussian_5d_uncorrelated": paired(*[0.0] * 5),
}
BUDGETS = {
    **{name: sorted([0.05, *TENTHS]) for name in JOINTS},
    "binary_random": sorted([0.01, 0.02, 0.03, 0.04, 0.05, *TENTHS]),
    "gaussian_scalar_rho0.85": [*TENTHS, 2],
    "gaussian_scalar_uncorrelated": [*TENTHS[::2], 2],
    **{name: [i / 2 for i in range(11)] for name in COVARIANCES if "5d" in name},
}
"""A Gaussian budget is the sum over coordinates, as in the thesis."""
MEASURES = {
    "mutual_information": ("mi", None),
    "maximal_leakage": ("maximal", None),
    "arimoto_2": ("alpha", 2),
    "arimoto_inf": ("alpha", math.inf),
    "maximal_alpha_2": ("maximal-alpha", 2),
}
OBSERVATIONS = {"full": "full", "useful_only": "useful"}


def optimum(experiment, observation, measure, delta):
    observe = OBSERVATIONS[observation]
    if experiment in JOINTS:
        name, alpha = MEASURES[measure]
        options = {"leakage": name, "alpha": alpha, "observe": observe, "unit": "bits"}
        return tabveil.optimal_channel(JOINTS[experiment], delta, **options).leakage
    covariance = COVARIANCES[experiment]
    size = len(covariance) // 2
    best = tabveil.optimal_gaussian(covariance, size, delta / size, observe=observe, unit="nats")
    return best.leakage


def discrete(experiment, observation, seed=None):
    """The true distribution or, with a seed, that of a sample of it."""
    joint = JOINTS[experiment] / JOINTS[experiment].sum()
    truth = DiscreteProblem(joint[:, None, :], 1 - np.eye(len(joint)), observation == "full")
    if seed is None:
        return truth
    counts = np.random.default_rng(seed).multinomial(TRAINING_ROWS, joint.ravel())
    return replace(
        truth, joint=counts.reshape(truth.joint.shape) / TRAINING_ROWS, rows=TRAINING_ROWS
    )


def train_tables(games, training):
    """`games` holds (problem, budget, measure, penalty). They all train in one compiled loop."""
    problems = [(problem, Goal(float(b), m.alpha, m.worst_prior, p)) for problem, b, m, p in games]
    trained = tables.train(problems, training, np.random.default_rng(0))
    return [game[0].completed(table) for game, table in zip(games, trained, strict=True)]


def gaussian_curve(experiment, observation, budgets, seed, enforce=True, **options):
    """For each budget: mutual information and distortion on the true distribution, and the
    expected distortion on the fitted rows. Without `enforce`, budgets are as training left them."""
    rng, covariance = np.random.default_rng(seed), COVARIANCES[experiment]
    size = len(covariance) // 2
    names = [f"{letter}{i}" for letter in "xy" for i in range(size)]
    # A fifth of the rows is held out, which leaves the training rows.
    sample = rng.multivariate_normal(np.zeros(2 * size), covariance, TRAINING_ROWS * 5 // 4)
    request = HideRequest(
        sensitive=tuple(names[:size]),
        observe=OBSERVATIONS[observation],
        keep_shares=False,
        **options,
    )
    problem = prepare(pl.DataFrame(sample, schema=names), request, rng)[1]
    roles, truth = problem.roles, _matched(covariance, rng)
    fields = zip((*roles.secrets, *roles.useful), truth.T, strict=True)
    rows = {f.name: f.nearest((x - f.scale[0]) / f.scale[1]) for f, x in fields}
    means = [budget / size for budget in budgets]
    for channel, mean in zip(solve.solve(problem, means, rng), means, strict=True):
        channel, fitted = calibrate(channel, problem, mean, rng) if enforce else (channel, math.nan)
        cells = release(channel, roles, rows, rng)
        z = np.column_stack([f.values[cells[f.name]] for f in roles.useful])
        leakage = gaussian_information_from_samples(truth[:, :size], z, unit="nats")
        yield leakage, ((z - truth[:, size:]) ** 2).sum(1).mean(), fitted * size


def _matched(covariance, rng):
    """Fresh rows whose covariance is exactly the true one."""
    noise = rng.normal(size=(SCORED_ROWS, len(covariance)))
    white = np.linalg.solve(np.linalg.cholesky(np.cov(noise.T)), (noise - noise.mean(0)).T)
    return (np.linalg.cholesky(covariance) @ white).T
