"""The second moments of all columns together, which a regression on any of them depends on.

They are measured last, when the values inside each code are known and the model can whiten them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.measurements.embedding import MOST_SCORE, MOST_WHITENING, UNIT, Embedding
from tabveil.measurements.evidence import Evidence, SecondMoments
from tabveil.measurements.queries import Clique
from tabveil.privacy.curator import Curator
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.model import Model
from tabveil.synth.select.features import features

_BLOCK = 160
"""About the most features that are measured together. Time and noise grow as their square."""
_POWER, _RIDGE = 0.2, 0.03
"""Whitening takes each eigenvalue of the correlations to about this power. At 0 every adjusted
effect would have the same noise, and at 1/2 the plain correlations would have their least."""
_IMPORTANCE = 0.5
"""A coordinate's variance is its importance to this power, which minimises the weighted noise."""
_CONSTANT = 0.5
"""The constant's square, where a feature's is 1. Its products measure the means."""
_TARGETS = 0.5
"""The variance that a workload's columns get beyond their own, as a share of all."""
_CLIPPED, _MOST_CLIPPED = 25, 0.3
"""The share of rows to clip for each unit of noise, and at most. See `_embedding`."""
_DRAWS, _STEPS, _RADIUS = 20_000, 256, 2000
"""Rows from the model; and in whole numbers, a feature's deviation and the radius."""


class _Feature(NamedTuple):
    column: int
    scores: tuple[int, ...]
    variance: float
    """That its coordinate is to have."""
    interest: float
    """The workload's in its column, from 0 to 1."""


def measure(
    curator: Curator,
    columns: Sequence[Column],
    evidence: Evidence,
    model: Model,
    workload: Mapping[Clique, float],
    rho: float,
    rng: np.random.Generator,
) -> list[SecondMoments]:
    domain, found = evidence.domain, []
    interests = np.zeros(len(domain))
    for clique, weight in workload.items():
        np.maximum.at(interests, list(clique), weight / max(workload.values()))
    for j in domain.varied:
        shares = model.marginal(domain.whole(j)).astype(float).clip(0, 1)
        for scores, importance in zip(*features(columns[j], shares, rng), strict=True):
            whole = _whole(np.clip(scores * _STEPS, -MOST_SCORE, MOST_SCORE))
            found.append(_Feature(j, whole, importance**_IMPORTANCE, interests[j]))
    if not found:
        return []
    blocks, pool = _blocks(found), model.draws(_DRAWS, rng)
    noise = curator.sigma(rho / len(blocks)) / evidence.rows
    return curator.moments([_embedding(block, pool, noise) for block in blocks], rho)


def _blocks(found: list[_Feature]) -> list[list[_Feature]]:
    """Runs of neighbours, as a form keeps related questions together. A target is in them all."""
    shared = [x for x in found if x.interest == 1]
    if len(found) <= _BLOCK or len(shared) > _BLOCK / 4:
        shared = []
    rest = [x for x in found if not (shared and x.interest == 1)]
    runs = np.array_split(np.arange(len(rest)), -(-len(rest) // _BLOCK))
    return [sorted([*shared, *(rest[i] for i in run)]) for run in runs]


def _embedding(block: list[_Feature], pool: Array, noise: float) -> Embedding:
    """`noise` is a count's deviation, as a share of the rows.

    A unit of squared radius adds noise in proportion to the number of features, and saves bias in
    proportion to the share of rows beyond it. So the best such share goes as their product.
    """
    columns, scores, variances, interests = zip(*block, strict=True)
    plain = Embedding(columns, scores, round(_STEPS * _CONSTANT**0.5), 1)
    own = plain.features(pool, np.float32)[1:] / _STEPS
    sizes, axes = np.linalg.eigh((own @ own.T).astype(float) / pool.shape[1])
    # The symmetric root keeps each coordinate near its own feature.
    whitening = axes * (sizes + _RIDGE) ** ((_POWER - 1) / 2) @ axes.T
    more = np.multiply(variances, interests)
    more *= _TARGETS * sum(variances) / max(more.sum(), 1e-9)
    whitening *= np.sqrt(variances + more)[:, None]
    constant = np.full(pool.shape[1], plain.constant, np.float32)
    vectors = np.vstack([constant, whitening.astype(np.float32) @ own * _STEPS])
    clipped = min(_CLIPPED * noise * len(block), _MOST_CLIPPED)
    radius = float(np.quantile(1 / plain.factors(vectors), 1 - clipped))
    scale = min(_RADIUS / radius, MOST_WHITENING / abs(whitening).max(), MOST_SCORE / _STEPS)
    return replace(
        plain,
        constant=round(scale * plain.constant),
        radius=max(round(scale * radius), 1),
        whitening=tuple(map(_whole, scale * UNIT * whitening)),
    )


def _whole(values: Array) -> tuple[int, ...]:
    return tuple(np.rint(values).astype(int).tolist())
