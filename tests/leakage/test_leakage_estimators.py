"""Estimates from samples and from an attacker's guesses."""

import math

import numpy as np
import pytest

from tabveil import TabveilError, leakage

COUNTS = np.array([[500, 120, 30, 50], [40, 90, 30, 10], [10, 20, 80, 20]])
SECRET, RELEASE = (np.repeat(axis.ravel(), COUNTS.ravel()) for axis in np.indices(COUNTS.shape))
POSTERIOR = (COUNTS / COUNTS.sum(0)).T[RELEASE]
MEASURES = [
    ("mi", None, leakage.mutual_information(COUNTS, unit="bits")),
    ("maximal", None, leakage.maximal_leakage(COUNTS, unit="bits")),
    *[("alpha", a, leakage.alpha_leakage(COUNTS, a, unit="bits")) for a in (1.001, 3, math.inf)],
    *[
        ("maximal-alpha", a, leakage.maximal_alpha_leakage(COUNTS, a, unit="bits"))
        for a in (1, 1.001, 3, 100_000)
    ],
]


@pytest.mark.parametrize(("measure", "alpha", "truth"), MEASURES)
def test_a_perfect_attacker_shows_the_leakage_and_others_show_less(measure, alpha, truth):
    def shown(guesses):
        return leakage.leakage_from_guesses(SECRET, guesses, measure, alpha, unit="bits")

    assert shown(POSTERIOR) == pytest.approx(truth, abs=1e-4)
    rng = np.random.default_rng(0)
    assert all(shown(rng.dirichlet([1, 1, 1], 4)[RELEASE]) <= truth + 1e-9 for _ in range(10))
    assert shown(np.tile(COUNTS.sum(1) / 1000, (1000, 1))) == pytest.approx(0, abs=1e-9)


def test_the_alpha_loss_is_stable_from_one_to_infinity():
    chance = np.array([1e-300, 0.01, 0.5, 1])
    assert leakage.alpha_loss(chance, 1) == pytest.approx(-np.log(chance))
    assert leakage.alpha_loss(chance, 1 + 1e-13) == pytest.approx(-np.log(chance), rel=1e-9)
    assert leakage.alpha_loss(chance[1:], 1.001) == pytest.approx(-np.log(chance[1:]), rel=3e-3)
    assert leakage.alpha_loss(chance, 2) == pytest.approx(2 * (1 - np.sqrt(chance)))
    assert leakage.alpha_loss(chance, 100_000) == pytest.approx(1 - chance, abs=2e-5)
    assert leakage.alpha_loss(chance, math.inf) == pytest.approx(1 - chance)
    assert [leakage.alpha_loss(0, alpha) for alpha in (1, 2)] == [math.inf, 2]


def test_gaussian_information_has_the_thesis_figures():
    rho = np.diag([0.47, 0.24, 0.85, 0.07, 0.66])
    wide = np.block([[np.eye(5), rho], [rho, np.eye(5)]])
    assert leakage.gaussian_information(wide, 5, unit="nats") == pytest.approx(1.08389, abs=1e-5)
    scalar = leakage.gaussian_information([[1, 0.85], [0.85, 1]], 1, unit="nats")
    assert scalar == pytest.approx(0.6410, abs=1e-4)


def test_the_gaussian_estimator_ignores_scale_and_constant_or_repeated_columns():
    x, z = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.85], [0.85, 1]], 20_000).T
    plain = leakage.gaussian_information_from_samples(x, z, unit="nats")
    assert plain == pytest.approx(0.641, abs=0.02)
    padded = np.column_stack([z * 1e-7, z, np.full_like(z, 0.1)])
    found = leakage.gaussian_information_from_samples(x * 1e6, padded, unit="nats")
    assert found == pytest.approx(plain)
    assert leakage.gaussian_information_from_samples(x, 2 * x, unit="bits") == math.inf
    assert leakage.gaussian_information_from_samples(x, np.ones_like(x), unit="bits") == 0


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: leakage.gaussian_information([[1, 0.85], [0.5, 1]], 1, unit="nats"), "symmetric"),
        (lambda: leakage.gaussian_information(np.eye(2), 2, unit="nats"), "from 1 to 1"),
        (lambda: leakage.leakage_from_guesses([2], [[0.5, 0.5]], unit="bits"), "from 0 to 1"),
        (lambda: leakage.leakage_from_guesses([0], [[1]], "alpha", unit="bits"), "needs an alpha"),
        (lambda: leakage.leakage_from_guesses([0], [[1]], "maximum", unit="bits"), "'maximal'"),
        (lambda: leakage.alpha_loss(1.5, 2), "between 0 and 1"),
    ],
)
def test_bad_arguments_to_estimators_are_named(call, words):
    with pytest.raises(TabveilError, match=words):
        call()
