"""A public prior for the generators that take only marginals."""

import itertools

import numpy as np

from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import cells_of
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.generate.pairs import shortfalls


def expected_marginals(evidence: Evidence) -> list[Marginal]:
    """The pairs of the prior's Chow-Liu tree, each as noisy as a sample of the rows it is worth."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    if (prior := evidence.prior) is None:
        return []
    domain, rows, held = evidence.domain, evidence.rows, np.flatnonzero(prior.rows).tolist()
    model, costs = Mixture(domain, prior.shares, prior.weights), np.zeros((len(domain),) * 2)
    gaps = shortfalls(model, domain.whole(*held))
    for pair, gap in zip(itertools.combinations(held, 2), gaps, strict=True):
        costs[pair] = 2 - gap
    found = []
    for pair in np.transpose(minimum_spanning_tree(costs).nonzero()).tolist():
        query = domain.whole(*sorted(pair))
        sigma = rows / (prior.rows[pair].min() * cells_of(query)) ** 0.5
        found.append(Marginal(query, model.marginal(query) * rows, float(sigma)))
    return found
