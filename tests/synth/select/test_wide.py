"""A wide table's work follows its measurements, and the quick ways agree with the plain ones."""

import itertools

import numpy as np
import pytest

from support.runs import coded, synth
from tabveil.columns.encode.column import Bin, Column
from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import Domain
from tabveil.privacy.curator import Curator
from tabveil.synth.generate.by_column import by_column
from tabveil.synth.generate.mixture import itemsets
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.generate.pairs import shortfalls
from tabveil.synth.release.raking import raked
from tabveil.synth.select import adaptive, candidates
from tabveil.synth.select.screening import promising

DOMAIN = Domain((2, 5, 3, 4), (2, 5, 3, 4))


def mixture():
    rng = np.random.default_rng(0)
    shares = np.vstack([rng.dirichlet([0.4] * size, 6).T for size in DOMAIN.sizes])
    return Mixture(DOMAIN, shares.astype(np.float32), rng.dirichlet([3] * 6).astype(np.float32))


class Plain:
    """A model that offers only what every model must."""

    def __init__(self, model):
        self.marginal, self._model = model.marginal, model

    def given(self, masks):
        model, share = self._model.given(masks)
        return Plain(model), share


@pytest.mark.parametrize("model", [mixture(), Plain(mixture())], ids=["stacked", "plain"])
def test_all_pairs_at_once_are_as_one_at_a_time(model):
    views = DOMAIN.whole(0, 1, 2, 3)
    joints = map(model.marginal, itertools.combinations(views, 2))
    expected = [np.abs(x - np.outer(x.sum(1), x.sum(0))).sum() / 2 for x in joints]
    assert shortfalls(model, views) == pytest.approx(expected, abs=1e-5)
    assert shortfalls(model, views[:1]).size == shortfalls(model, ()).size == 0


def test_a_mixture_is_raked_as_any_model_is():
    columns = [
        Column(f"c{j}", "integer", tuple(Bin(i, i, i) for i in range(size)), shares=((0, 0.3),))
        for j, size in enumerate(DOMAIN.sizes)
    ]
    quick, plain = (raked(x, columns, DOMAIN) for x in (mixture(), Plain(mixture())))
    assert quick.marginal(DOMAIN.whole(1))[0] == pytest.approx(0.3, abs=0.005)
    query = DOMAIN.whole(0, 1, 3)
    assert quick.marginal(query) == pytest.approx(plain.marginal(query), abs=1e-5)


def test_a_columns_own_evidence_gives_the_shares_of_the_whole():
    queries = [DOMAIN.whole(*clique) for clique in [(0,), (0, 1), (1, 3)]]
    rng, model = np.random.default_rng(0), mixture()
    marginals = [Marginal(q, rng.normal(900 * model.marginal(q), 9), 9) for q in queries]
    evidence = Evidence(DOMAIN, marginals)
    for j, own in enumerate(by_column(evidence)):
        assert own.shares(j).tolist() == evidence.shares(j).tolist()


def test_screening_keeps_what_was_asked_and_what_the_measurements_point_to():
    partners = {7: {100: 0.5, 300: 0.4}, 100: {7: 0.5}, 300: {7: 0.4}}
    rng = np.random.default_rng(0)
    first, second = (promising(range(500), partners, [(3, 444)], 200, rng) for _ in range(2))
    assert len(set(first)) == 200
    assert all(a < b for a, b in first)
    assert {(3, 444), (100, 300), (0, 1)} <= set(first) & set(second)
    assert len(set(first) - set(second)) > 100


def test_a_round_scores_few_pairs_and_all_of_the_targets(monkeypatch):
    offered, choose = [], Curator.choose

    def spy(self, pool, *rest):
        offered.append({tuple(view.column for view in x.query) for x in pool})
        return choose(self, pool, *rest)

    monkeypatch.setattr(Curator, "choose", spy)
    monkeypatch.setattr(candidates, "_MOST_PAIRS", 60)
    monkeypatch.setattr(itemsets, "_PAIRED_WIDTH", 6)
    codes = np.random.default_rng(0).integers(3, size=(3000, 24))
    codes[:, 20] = codes[:, 5]
    table, schema = coded(codes, 3)
    out = synth(table, 1.0, schema=schema, target="c5").sample(seed=0)
    for cliques in offered:
        pairs = {clique for clique in cliques if len(clique) == 2}
        assert (len(pairs), sum(5 in pair for pair in pairs)) == (60, 23)
    assert (out["c5"] == out["c20"]).mean() > 0.8


@pytest.mark.parametrize("workload", [{}, {(0, 1): 1.0}])
def test_with_much_noise_the_rounds_still_get_some_of_the_budget(workload, monkeypatch):
    monkeypatch.setattr(adaptive, "_noisy_snr", lambda *_: 25.0)
    codes = np.random.default_rng(0).integers(8, size=(3000, 3))
    named = {tuple(f"c{j}" for j in clique): weight for clique, weight in workload.items()}
    charges = synth(coded(codes, 8)[0], 5, logic=False, workload=named).guarantee.charges
    assert min(charge.rho for charge in charges) > 0
    assert sum(charge.purpose == "selected marginals" for charge in charges) > len(workload)
