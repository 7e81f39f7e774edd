"""Rows as short integer vectors, so that all their second moments cost one measurement."""

import numpy as np

from tabveil.measurements.queries import MAX_RADIUS, Clique, Domain, Embedding
from tabveil.synth.generate.model import Model

_RADIUS, _CONSTANT = 1000, 400
"""Judgements. The radius keeps three digits of a score, and the constant measures the means."""
_DRAWS = 50_000  # From the model, for a quantile of the vectors' lengths. A judgement.


def axes(domain: Domain) -> Clique:
    """The columns in which distance means something: ordered ones, and those with two values."""
    return tuple(j for j in domain.varied if domain.ordered[j] > 1 or domain.sizes[j] == 2)


def embedding(model: Model, domain: Domain, noise: float, rng: np.random.Generator) -> Embedding:
    """Codes are centred on the model's means. `noise` is a count's deviation over the rows.

    Noise grows with the square of the longest vector, so the model's longest few are clipped:
    as many as make the bias about equal to the noise.
    """
    columns, scores = axes(domain), []
    for j in columns:
        shares, ranked = model.marginal(domain.whole(j)), max(domain.ordered[j], 2)
        places = np.arange(shares.size) / ranked
        mean = shares[:ranked] @ places[:ranked] / shares[:ranked].sum()
        scores.append(np.where(places < 1, places - mean, 0))  # A missing cell sits at the mean.
    codes = model.draws(_DRAWS, rng)
    lengths = np.sqrt(sum(x[codes[j]] ** 2 for j, x in zip(columns, scores, strict=True)))
    radius = max(float(np.quantile(lengths, 1 - min(0.2, 2 * noise * len(columns)))), 0.25)
    whole = (np.clip(np.rint(x / radius * _RADIUS), -MAX_RADIUS, MAX_RADIUS) for x in scores)
    return Embedding(columns, tuple(tuple(map(int, x)) for x in whole), _CONSTANT, _RADIUS)
