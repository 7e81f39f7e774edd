"""What every generator owes to its measurements."""

import functools

import numpy as np
import pytest

from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import Domain, View
from tabveil.synth import methods
from tabveil.synth.generate.particles import fit as particles
from tabveil.synth.generate.particles.problem import ParticleSettings

DOMAIN = Domain((4, 6, 3, 5, 8, 8, 1), (4, 6, 3, 5, 8, 8, 0))
JOINT = np.random.default_rng(0).dirichlet(np.full(72, 0.4)).reshape(4, 6, 3)
ALONE = np.array([0.5, 0.2, 0.15, 0.1, 0.05])
COPIED = np.diag(np.arange(1, 9) / 36)
HALVES = (View(3, (0, 0, 1, 1, 1)), View(4, (0, 0, 0, 0, 1, 1, 1, 1)))
MERGED = np.array([[10 / 36, 0.7 - 10 / 36], [0, 0.3]])
ROWS, PARTICLES = 1e5, 8000


@pytest.fixture(autouse=True)
def whole_descent(monkeypatch):
    """The other tests' 30 epochs stop PrivPGD 0.03 to 0.04 short of the merged marginal."""
    monkeypatch.setattr(particles, "ParticleSettings", lambda: ParticleSettings(PARTICLES))


def evidence():
    """Exact measurements of one to three columns, and one that is noisy and wrong."""
    shares = {(3,): ALONE, (0, 1, 2): JOINT, (4, 5): COPIED}
    exact = [Marginal(DOMAIN.whole(*clique), x * ROWS, 1.0) for clique, x in shares.items()]
    wrong = Marginal(DOMAIN.whole(0, 2), np.outer([1, 0, 0, 0], [0.3, 0.3, 0.4]) * ROWS, 300.0)
    return Evidence(DOMAIN, [*exact, Marginal(HALVES, MERGED * ROWS, 1.0), wrong])


@functools.cache
def fitted(generator):
    return methods.generator(generator).fit(evidence(), np.random.default_rng(0))


@pytest.fixture(params=methods.GENERATORS)
def generator(request):
    return request.param


def gap(shares, expected):
    return np.abs(shares - expected).sum() / 2


def counted(codes, clique):
    shape = [DOMAIN.sizes[j] for j in clique]
    cells = np.ravel_multi_index(codes[list(clique)], shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape) / codes.shape[1]


def test_exact_measurements_come_back_and_outweigh_a_noisy_one(generator):
    model = fitted(generator)
    assert gap(model.marginal(DOMAIN.whole(0, 1, 2)), JOINT) < 0.04
    assert gap(model.marginal(DOMAIN.whole(3)), ALONE) < 0.02


def test_a_measurement_of_merged_codes_comes_back(generator):
    """No worse than plain draws, one for each particle. Ignoring it would leave 0.17.

    By Cauchy-Schwarz, n draws on k cells have a mean gap of at most √((k - 1) / n) / 2.
    """
    limit = ((MERGED.size - 1) / PARTICLES) ** 0.5 / 2
    assert gap(fitted(generator).marginal(HALVES), MERGED) < limit


def test_a_copy_of_a_column_survives(generator):
    codes = fitted(generator).rows(5000, np.random.default_rng(0))
    assert (codes[4] == codes[5]).mean() > 0.97


@pytest.mark.parametrize("way", ["rows", "draws"])
def test_rows_follow_the_model_also_where_nothing_was_measured(generator, way):
    model = fitted(generator)
    codes = getattr(model, way)(40_000, np.random.default_rng(0))
    for clique in [(0, 1), (3, 5), (1, 3, 5), (6,)]:
        assert gap(counted(codes, clique), model.marginal(DOMAIN.whole(*clique))) < 0.035


def test_a_condition_gives_the_conditional_distribution(generator):
    model, share = fitted(generator).given({0: np.eye(4)[2]})
    joint = fitted(generator).marginal(DOMAIN.whole(0, 1))
    assert share == pytest.approx(joint[2].sum(), rel=1e-3)
    assert gap(model.marginal(DOMAIN.whole(1)), joint[2] / share) < 1e-3
    assert fitted(generator).given({0: np.zeros(4)})[1] == 0


def test_a_seed_repeats_the_fit(generator, monkeypatch):
    """A short fit shows it as well."""
    monkeypatch.setattr(particles, "ParticleSettings", lambda: ParticleSettings(PARTICLES, 3))
    if isinstance(fitter := methods.generator(generator), type):
        monkeypatch.setattr(fitter, "final_steps", fitter.final_steps // 20)
    first, again = (fitter.fit(evidence(), np.random.default_rng(0)).arrays() for _ in range(2))
    np.testing.assert_equal(first, again)


def test_storing_changes_nothing_and_another_domain_is_refused(generator):
    model, restore = fitted(generator), methods.model_class(generator).restore
    rows = [m.rows(999, np.random.default_rng(1)) for m in (model, restore(DOMAIN, model.arrays()))]
    np.testing.assert_array_equal(*rows)
    with pytest.raises(ValueError):
        restore(Domain((2,) * 7, (0,) * 7), model.arrays())


@pytest.mark.parametrize("generator", ["mixture", "pgm"])
def test_rows_are_closer_to_the_model_than_plain_draws(generator):
    model = fitted(generator)
    matched, plain = (
        gap(
            counted(way(3000, np.random.default_rng(0)), (0, 1)), model.marginal(DOMAIN.whole(0, 1))
        )
        for way in (model.rows, model.draws)
    )
    assert matched < 0.3 * plain
