"""Which columns a transport that never sees the secrets moves, and in what order."""

import numpy as np

from tabveil.hiding import support
from tabveil.hiding.dependence import predicts_within_levels
from tabveil.hiding.inputs import Weights, section
from tabveil.hiding.problem import HideProblem, length, resample, take
from tabveil.hiding.transport import posterior
from tabveil.hiding.transport.potentials import ScoredRows
from tabveil.runtime.arrays import Array

_ROWS, _SHUFFLED = 100_000, 2000  # Rows for each of two tests. Judgements, for time.
_NEGLIGIBLE = 0.003
"""A judgement: the share of the residuals' variance that the columns which stay may explain between
them. AUC goes as its square root, so they leave about 5% of the way to the floor."""
_TIED = 0.05  # A judgement: with more of its pairs barred, a column would hold another back.


def moving_columns(
    problem: HideProblem, arrays: Weights, sample: ScoredRows, rng: np.random.Generator
) -> Weights:
    """Their `order`, as places in `Roles.free`: those that predict the secrets, and those that are
    tied to them. For each, the weight of its cost, and whether its cells predict the secrets within
    a level, and so are all `redrawn`.

    The best predictor goes last. It moves most, so it can best undo what pairs of columns tell.
    """
    roles, few = problem.roles, take(sample.rows, slice(_SHUFFLED))
    residuals = sample.residual[1:]
    fields = [roles.binned[field.name] for field in roles.free]
    alone = np.array([_explained(f.levels[sample.rows[f.name]], residuals) for f in fields])
    # Sobol's total effect: half the mean squared change when a column is shuffled.
    shuffled = posterior.shuffled_chances(section(arrays, "net."), roles, few, rng)
    changes = (arrays["axes"] @ (x - sample.chances[:, :_SHUFFLED]) for x in shuffled)
    effects = np.maximum(alone, [(change**2).mean(1).sum() / 2 for change in changes])
    weakest = np.argsort(effects, kind="stable")
    matter = weakest[np.cumsum(effects[weakest]) > _NEGLIGIBLE * residuals.var(1).sum()]
    fitted = resample(problem.fitted, min(length(problem.fitted), _ROWS), rng)
    groups, barred = roles.groups(fitted), support.of(roles, arrays)
    within = np.array([predicts_within_levels(f, fitted, groups) for f in fields])
    predictors = [f.name for j, f in enumerate(fields) if j in matter or within[j]]
    moving = {*predictors, *(other for name in predictors for other in barred.tied(name, _TIED))}
    order = np.argsort(alone, kind="stable")
    order = order[[fields[j].name in moving for j in order]]
    followed = [any(roles.followers(roles.free[j])) for j in order]
    weights = np.where(followed, 1.0, problem.weights[order] * len(roles.useful))
    return {"order": order, "weights": weights, "redrawn": within[order].astype(np.uint8)}


def _explained(levels: Array, residuals: Array) -> float:
    """The residuals' variance between levels, less what chance gives. Each has a mean of 0."""
    counts = np.bincount(levels)
    between = sum((np.bincount(levels, x) ** 2 / counts.clip(1)).sum() for x in residuals)
    return float(between - (np.count_nonzero(counts) - 1) * residuals.var(1).sum()) / len(levels)
