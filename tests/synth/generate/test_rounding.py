"""Whole rows from a mixture."""

import itertools

import numpy as np
import pytest

from tabveil.measurements.queries import Domain, View
from tabveil.synth.generate.mixture import itemsets, rounding
from tabveil.synth.generate.mixture.model import Mixture

SIZES = (2, 9, 1, 5, 12, 3)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    shares = np.vstack([rng.dirichlet(np.full(size, 0.5), 40).T for size in SIZES])
    weights = rng.dirichlet(np.full(40, 5))
    return Mixture(Domain(SIZES, SIZES), shares.astype(np.float32), weights.astype(np.float32))


def test_many_marginals_at_once_are_those_of_each(model):
    halves = View.merging(4, np.arange(12) // 6)
    queries = [model.domain.whole(*x) for x in [(1,), (0, 4), (1, 3, 4), (2, 3, 5)] * 200]
    queries += [(*model.domain.whole(1), halves)]
    cells, starts = model.marginals(queries)
    for query, own in zip(queries, np.split(cells, starts[1:-1]), strict=True):
        assert abs(own - model.marginal(query).ravel()).max() < 1e-6


def error(model, codes, order):
    """The mean total variation of all marginals of so many columns."""
    gaps = []
    for clique in itertools.combinations(model.domain.varied, order):
        shares = model.marginal(model.domain.whole(*clique))
        cells = np.ravel_multi_index(codes[list(clique)], shares.shape)
        gaps.append(abs(np.bincount(cells, minlength=shares.size) / cells.size - shares.ravel()))
    return np.mean([gap.sum() / 2 for gap in gaps])


def independent_error(model, rows, order):
    """A count's mean absolute deviation is √(2 n p (1 - p) / π)."""
    cliques = itertools.combinations(model.domain.varied, order)
    tables = (model.marginal(model.domain.whole(*clique)) for clique in cliques)
    return np.mean([np.sqrt(p * (1 - p) / (2 * np.pi * rows)).sum() for p in tables])


@pytest.mark.parametrize(("order", "most"), [(1, 0.1), (2, 0.2), (3, 0.4), (4, 1.0)])
@pytest.mark.parametrize("swept", [150_000, 10_000])
def test_matched_rows_beat_independent_ones(model, order, most, swept, monkeypatch):
    monkeypatch.setattr(rounding, "_SWEPT_ROWS", swept)
    codes = model.rows(20_000, np.random.default_rng(1))
    assert error(model, codes, order) < most * independent_error(model, 20_000, order)


def test_single_plain_rows_have_the_models_distribution(model):
    rng = np.random.default_rng(2)
    codes = np.hstack([model.draws(3, rng) for _ in range(3000)])
    for order in (1, 2, 3):
        assert error(model, codes, order) < 1.25 * independent_error(model, 9000, order)


def test_the_running_costs_are_those_of_a_fresh_count(model, monkeypatch):
    """Also where some items enter no triple, or no pair."""
    monkeypatch.setattr(itemsets, "_MOST_PAIRED", 22)
    monkeypatch.setattr(itemsets, "_TRIPLED", (15, 15))
    rng, items = np.random.default_rng(3), itemsets.Items(model)
    codes = model.draws(2000, rng)
    before, matching = codes.copy(), itemsets.Matching(items, codes)
    matching.sweep(np.array([model.draws(2000, rng) for _ in range(2)]), 1)
    assert (codes != before).mean() > 0.01
    fresh = itemsets.Matching(items, codes)
    np.testing.assert_allclose(matching._state[2], fresh._state[2], atol=0.02)
