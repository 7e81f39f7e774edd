"""The rivals' selectors, and selectors with other generators than their own."""

import itertools

import numpy as np
import pytest

from support.runs import CLINIC_SCHEMA, clinic, coded, distance, own, pair_distance, synth
from tabveil import TabveilError, TabveilWarning
from tabveil.measurements.queries import clique_of
from tabveil.synth.generate.pgm.tree import JunctionTree
from tabveil.synth.methods import GENERATORS, METHODS
from tabveil.synth.select import aim

RIVALS = ["mst", "aim", "rap", "gsd"]
"""GEM, which is slow to compile, runs below as a selector and as a generator."""


def chain(width=5, size=6, rows=6000):
    """Each column is mostly a copy of the one before."""
    rng = np.random.default_rng(0)
    steps = rng.integers(size, size=(rows, width)) * (rng.random((rows, width)) < 0.3)
    steps[:, 0] = rng.integers(size, size=rows)
    return coded(steps.cumsum(axis=1) % size, size)


def joint_cliques(release):
    return [clique_of(m.query) for m in own(release).evidence.marginals if len(m.query) > 1]


@pytest.mark.parametrize("method", RIVALS)
def test_a_rival_spends_the_budget_and_keeps_the_relations(method):
    release = synth(clinic(), 3, schema=CLINIC_SCHEMA, method=method)
    spent = sum(charge.rho for charge in release.guarantee.charges)
    assert spent == pytest.approx(release.guarantee.rho)
    assert pair_distance(clinic(), release.sample(seed=0)) < 0.05


@pytest.mark.parametrize("method", ["mst", "aim", "gsd"])
def test_one_column_is_enough(method):
    real, schema = coded(np.arange(2000)[:, None] % 4, 6)
    assert distance(real, synth(real, 3, schema=schema, method=method).sample(), ["c0"]) < 0.02


def test_mst_finds_the_tree_with_a_third_of_the_budget_for_each_step():
    real, schema = chain()
    release = synth(real, 3, schema=schema, method="mst")
    assert sorted(joint_cliques(release)) == list(itertools.pairwise(range(5)))
    for purpose in ("single columns", "selection", "selected marginals"):
        spent = sum(c.rho for c in release.guarantee.charges if c.purpose == purpose)
        assert spent == pytest.approx(release.guarantee.rho / 3)


def test_aim_halves_its_noise_and_keeps_under_its_cap(monkeypatch):
    real, schema = chain()
    free = synth(real, 30, schema=schema, method="aim", workload={("c0", "c1", "c2"): 1})
    assert (0, 1, 2) in joint_cliques(free)
    monkeypatch.setattr(aim, "_MODEL_CELLS", 200)
    capped = synth(real, 30, schema=schema, method="aim")
    assert 100 < JunctionTree.of((6,) * 5, joint_cliques(capped)).cells <= 200
    sigmas = [marginal.sigma for marginal in own(capped).evidence.marginals[:-1]]
    assert {round(a / b, 3) for a, b in itertools.pairwise(sigmas)} == {1, 2}


def test_aim_measures_the_pairs_of_its_target():
    real, schema = chain()
    release = synth(real, 3, schema=schema, method="aim", target="c2")
    assert {2} == set.intersection(*map(set, joint_cliques(release)))
    with pytest.raises(TabveilError, match="cannot be steered"):
        synth(real, schema=schema, method="mst", target="c2")


@pytest.mark.parametrize(
    ("method", "generator"), list(zip(METHODS, ([*GENERATORS] * 2)[2:], strict=False))
)
def test_a_selector_goes_with_another_generator(method, generator):
    release = synth(clinic(), 3, schema=CLINIC_SCHEMA, method=method, generator=generator)
    assert own(release).generator == generator != METHODS[method].generator
    spent = sum(charge.rho for charge in release.guarantee.charges)
    assert spent == pytest.approx(release.guarantee.rho)
    real, fake = clinic(), release.sample(seed=0)
    if generator != "gem":
        assert pair_distance(real, fake) < 0.06
        return
    # Nothing draws GEM to the greatest entropy, so it may give any shape to an unmeasured pair.
    measured = {tuple(real.columns[j] for j in x) for x in joint_cliques(release)}
    assert len(measured) > 2 and max(distance(real, fake, list(x)) for x in measured) < 0.06


def test_a_model_too_large_for_memory_is_refused_and_the_measurements_are_kept():
    real, schema = chain(width=14, size=10)
    with pytest.warns(TabveilWarning, match="not fit in memory"):
        release = synth(real, 10, schema=schema, method="privpgd", generator="pgm")
    with pytest.raises(TabveilError, match="Use another generator"):
        release.sample()
    assert distance(real, release.refit("gsd", seed=0).sample(seed=0), ["c0", "c1"]) < 0.1
