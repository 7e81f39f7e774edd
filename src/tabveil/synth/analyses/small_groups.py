"""How widely a number spreads in each small group, which the synthesis had least to go by for.

A group that spreads more than in the pool would have most of its rows clipped, and its estimate
would stay near the pool's. Second moments do not show that, as they clip those rows too.
"""

from dataclasses import replace

import numpy as np

from tabveil.columns.encode.scores import GroupLengths, Scores, lengths
from tabveil.runtime.arrays import Array
from tabveil.synth.analyses.hidden import groups_of
from tabveil.synth.analyses.pool import Pool

_SMALL = 0.15
"""A group is small below this share of the rows."""
_FACTORS = 2.0 ** (np.arange(-8, 15) / 4)
_PRIOR = (1 + (np.log(_FACTORS) / 0.4) ** 2 / 4) ** -2.5
"""On the real spread over the pool's: Student's t with 4 degrees of freedom, on its logarithm."""
_MISFIT = 0.08
"""The error in a row's expected answer that the pool's shape leaves, at the right spread."""


def question_for(pool: Pool) -> GroupLengths | None:
    """None if no group is small."""
    groups = groups_of(pool.rows)
    sizes = {j: pool.weights @ members for j, members in groups.items()}
    small = sorted((j for j in sizes if sizes[j] < _SMALL * pool.count), key=sizes.__getitem__)
    if not small:
        return None
    scores = Scores(pool.model, pool.whitening("scores"))
    own = lengths(scores.whitening @ pool.scores)
    values = tuple(float(pool.rows.x[j, groups[j].argmax()]) for j in small)
    # The mean of the roots is near the median, and is not 0 where most residuals are.
    usual = np.array([np.sqrt(own[groups[j]]).mean() ** 2 + 1e-9 for j in small])
    return GroupLengths(scores, tuple(small), values, usual)


def rescaled(pool: Pool, question: GroupLengths, noisy: Array, sigma: float) -> Pool:
    """Each group's scores times the root of their factor's posterior mean square.

    So a group that noise hides is taken to spread more than in the pool, by what the prior allows.
    """
    own, factors = lengths(question.scores.whitening @ pool.scores), []
    for k, members in enumerate(question.members(pool.rows)):
        weights = pool.weights[members]
        expected = question.log_ratio(_FACTORS[:, None] * own[members], question.usual[k]) @ weights
        variance = sigma**2 + (_MISFIT * weights.sum()) ** 2 + weights.sum()
        logs = np.log(_PRIOR) - (noisy[k] - expected) ** 2 / variance / 2
        factors.append(np.average(_FACTORS**2, weights=np.exp(logs - logs.max())) ** 0.5)
    return replace(pool, factors=[*zip(question.terms, question.values, factors, strict=True)])
