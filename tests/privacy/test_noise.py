"""The real noise cannot be seeded, so each check's margin is six deviations or more."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tabveil
from support.noise import SeededNoise
from support.runs import CLINIC_SCHEMA, clinic, synth
from tabveil.columns.declared import stand_in
from tabveil.columns.encode.questions import Keys
from tabveil.columns.schema import Spec
from tabveil.io.read.source import open_source
from tabveil.measurements.queries import Domain
from tabveil.privacy import noise as noise_module
from tabveil.privacy.accountant import Accountant, Budget
from tabveil.privacy.curator import Candidate, Curator
from tabveil.privacy.noise import Calibration, ExactNoise, Threshold
from tabveil.privacy.unit import PrivacyUnit

DOMAIN = Domain((20, 20, 20), (20, 20, 20))


def empty_curator(noise, max_rows=1):
    table = open_source(pl.DataFrame(schema=dict.fromkeys(["a", "b", "c", "id"], pl.Int64)))
    curator = Curator(
        table, Accountant(Budget(1, 0.5, 1e6, 0.4)), noise, PrivacyUnit("id", max_rows)
    )
    curator.encode([stand_in(s, Spec("integer", 0, 19)) for s in table.layout.columns[:3]], ())
    return curator


def counts_have_the_noise_paid_for(noise, rho=0.002, max_rows=1):
    counts = empty_curator(noise, max_rows).marginal(DOMAIN.whole(0, 1, 2), rho, "").counts.ravel()
    standard = counts / (max_rows / math.sqrt(2 * rho))
    return abs(standard.std() - 1) < 0.06 and stats.kstest(standard, "norm").statistic < 0.06


def selection_has_the_noise_paid_for(noise, rho=0.125, trials=4000):
    """At rho = ε² / 8, a lead of 4 rows makes a candidate exp(4ε / 2) times as likely."""
    curator, guesses = empty_curator(noise), (np.eye(20)[0] * 4, np.zeros(20))
    pool = [Candidate(DOMAIN.whole(j), guess, 0, 1) for j, guess in enumerate(guesses)]
    share = np.mean([curator.choose(pool, 1, rho) == [pool[0].query] for _ in range(trials)])
    return abs(share - 1 / (1 + math.exp(-2 * math.sqrt(8 * rho)))) < 0.033


def runs_differ():
    releases = [tabveil.synthesize(clinic(300), 1, schema=CLINIC_SCHEMA, seed=1) for _ in range(2)]
    return not releases[0].marginal("age").equals(releases[1].marginal("age"))


@pytest.mark.parametrize(("rho", "max_rows"), [(0.002, 1), (0.05, 7)])
def test_counts_get_gaussian_noise_of_the_scale_paid_for(rho, max_rows):
    assert counts_have_the_noise_paid_for(ExactNoise(), rho, max_rows)


def test_answers_in_a_row_share_no_draw_and_no_scale():
    noise, wide, narrow = ExactNoise(), Calibration(1, 1e-24), Calibration(1, 0.5)
    zeros = np.zeros(7, int)
    draws = [[noise.add(zeros, x) for _ in range(60)] for x in (wide, narrow, wide)]
    large = np.ravel([draws[0], draws[2]])
    assert np.unique(large).size == large.size
    assert abs(large.std() / wide.scale - 1) < 0.15
    assert abs(np.std(draws[1]) - 1) < 0.21


def test_noise_that_overflows_hides_the_answer_too():
    noisy = ExactNoise().add(np.full(200, 12_345), Calibration(1, 1e-60))
    assert set(abs(noisy).tolist()) == {2**61}


@pytest.mark.parametrize(("hands", "chosen"), [(1, [0, 2, 1]), (2, [0, 1, 2])])
def test_each_choice_is_charged_and_has_a_pair_of_its_own(hands, chosen):
    curator, cliques = empty_curator(SeededNoise(0)), [(0, 1), (0, 2), (1, 2), (0, 1, 2)]
    pool = [
        Candidate(DOMAIN.whole(*clique), np.eye(1, 20 ** len(clique)) * error, 0, 1)
        for clique, error in zip(cliques, [900, 100, 500, 700], strict=True)
    ]
    assert curator.choose(pool, 4, 1.0, hands) == [pool[i].query for i in chosen]
    assert [charge.rho for charge in curator.accountant.charges] == [1.0] * 3


def test_selection_is_the_exponential_mechanism_at_the_cost_paid():
    assert selection_has_the_noise_paid_for(ExactNoise())


@pytest.mark.parametrize(
    "check", [counts_have_the_noise_paid_for, selection_has_the_noise_paid_for]
)
@pytest.mark.parametrize("factor", [0.5, 0.7, 1, 1.3])
def test_the_checks_accept_only_the_right_scale(check, factor):
    assert check(SeededNoise(factor=factor)) == (factor == 1)


def test_half_the_noise_is_refused_by_opendps_own_price(monkeypatch):
    gaussian = noise_module._gaussian
    noise_module._checked_gaussian.cache_clear()
    monkeypatch.setattr(noise_module, "_gaussian", lambda scale: gaussian(scale / 2))
    with pytest.raises(RuntimeError, match="prices this noise"):
        counts_have_the_noise_paid_for(ExactNoise())


def test_a_seed_does_not_fix_the_noise():
    assert runs_differ()


def test_a_planted_fixed_seed_is_caught(monkeypatch):
    monkeypatch.setattr("tabveil.api.synthesis.ExactNoise", SeededNoise)
    assert not runs_differ()


def test_the_threads_of_one_draw_share_no_noise():
    noisy = ExactNoise().add(np.zeros(4000, np.int64), Calibration(1, 1e-4))
    assert abs(np.corrcoef(noisy[:2000], noisy[2000:])[0, 1]) < 0.15


def test_noise_that_was_drawn_ahead_has_its_scale_and_is_given_out_once():
    """At these scales no two draws are equal by chance."""
    noise = ExactNoise()

    def drawn(calibration):
        sizes = [*range(50), 2000, 3]
        return np.concatenate([noise.add(np.zeros(x, np.int64), calibration) for x in sizes])

    calibrations = [Calibration(10**13, 0.5), Calibration(10**14, 0.5)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(drawn, calibrations * 2))
    assert np.unique(found).size == np.size(found)
    assert np.std(found, axis=1) == pytest.approx([x.scale for x in calibrations * 2], rel=0.1)


def test_a_release_with_a_tests_noise_says_that_it_is_not_private(tmp_path):
    synth(clinic(300), schema=CLINIC_SCHEMA).save(tmp_path / "r.tvl")
    assert "NOT PRIVATE" in str(tabveil.load(tmp_path / "r.tvl").guarantee)


@pytest.mark.parametrize(("lowered", "within"), [(0, True), (2, False)])
def test_keys_that_one_person_lifts_to_the_floor_pass_at_most_delta_of_the_time(lowered, within):
    calibration, delta = Calibration(1, 0.5), 0.1
    threshold = Threshold.of(calibration, delta)
    keys = dict.fromkeys(map(str, range(5000)), threshold.floor)
    passed = ExactNoise().above(keys, calibration, threshold.bar - lowered)
    assert (len(passed) / len(keys) <= delta) == within


@given(st.integers(1, 20), st.floats(1e-4, 100), st.floats(1e-30, 0.9))
def test_the_threshold_holds_for_the_exact_discrete_tail(rows, rho, delta):
    calibration = Calibration(rows, rho)
    threshold = Threshold.of(calibration, delta)
    grid = np.arange(-int(40 * calibration.scale) - 9, int(40 * calibration.scale) + 10)
    mass = np.exp(-(grid**2) / (2 * calibration.scale**2))
    tail = mass[threshold.floor - 1 + rows + grid >= threshold.bar].sum() / mass.sum()
    assert rows * tail <= delta


def test_a_value_of_one_person_is_never_released_even_at_a_huge_delta():
    table = open_source(pl.DataFrame({"name": [f"n{i}" for i in range(500)] + ["common"] * 500}))
    curator = Curator(table, Accountant(Budget(1, 0.99, 1, 0.9)), ExactNoise(), PrivacyUnit())
    assert list(curator.frequent(Keys("name"), 0.01, 0.9, "")) == ["common"]
