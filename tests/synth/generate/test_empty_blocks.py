"""The mixture's last fit keeps rows out of the cells that the rules leave empty."""

import numpy as np
import pytest

from tabveil.measurements.evidence import Evidence, Marginal, StructuralZeros
from tabveil.measurements.queries import Domain
from tabveil.synth.generate.mixture import fit

ROWS, SIGMA, QUESTIONS = 20_000, 100, 6
DOMAIN = Domain((60, *[4] * QUESTIONS), (60, *[0] * QUESTIONS))
ANSWERING_CHILD = np.outer(np.arange(60) < 20, np.arange(4) > 0)
"""The first column is an age. Code 0 of a question is that it was not asked."""
SKIPS = [StructuralZeros(DOMAIN.whole(0, j + 1), ANSWERING_CHILD) for j in range(QUESTIONS)]


def answering_children(**known):
    """For each question, their share of a model that has noisy counts of each question by age."""
    rng = np.random.default_rng(0)
    counts = np.repeat([[1, 0, 0, 0], [0, 0.5, 0.3, 0.2]], [20, 40], axis=0) * ROWS / 60
    marginals = [Marginal(x.query, rng.normal(counts, SIGMA), SIGMA) for x in SKIPS]
    model = fit.fit(Evidence(DOMAIN, marginals, **known), rng)
    return np.array([model.marginal(x.query)[x.cells].sum() for x in SKIPS])


def test_noise_alone_would_fill_a_block_of_many_cells():
    assert answering_children().min() > 0.04


def test_a_rule_empties_it():
    assert answering_children(structural_zeros=SKIPS).max() < 0.005


def test_a_rule_with_exceptions_leaves_about_their_share():
    shares = answering_children(near_zeros=[(SKIPS[:1], 0.01), (SKIPS[1:3], 0.02)])
    assert [shares[0], shares[1:3].sum() / 2] == pytest.approx([0.015, 0.015], abs=0.005)


def test_codes_that_a_rule_treats_alike_share_a_cell():
    merged = SKIPS[0].merged()
    assert merged.cells.sum() == 1
    assert (merged.cells[np.ix_(*(view.cells for view in merged.query))] == ANSWERING_CHILD).all()
