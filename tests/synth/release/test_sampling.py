import numpy as np
import polars as pl
import pytest

import tabveil
from support.runs import CLINIC_SCHEMA, clinic, distance, pair_distance, synth
from tabveil import TabveilError
from tabveil.runtime import limits
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.methods import GENERATORS
from tabveil.synth.release import drawing


@pytest.fixture(scope="module", params=GENERATORS)
def release(request, clinic_release):
    return clinic_release.refit(request.param, seed=0)


def test_each_generator_refits_the_same_measurements(release, clinic_release):
    assert release.guarantee == clinic_release.guarantee
    assert pair_distance(clinic(), release.sample(seed=0)) < 0.04


@pytest.mark.parametrize("rows", [0, 1, 777, 30_001])
def test_exactly_the_rows_asked_for(release, rows, monkeypatch):
    monkeypatch.setattr(limits, "PART_CELLS", 100_000)
    assert release.sample(rows).shape == (rows, 4)


def test_far_more_rows_than_the_table_has_are_as_good_unmatched(clinic_release, monkeypatch):
    monkeypatch.setattr(limits, "PART_CELLS", 400_000)
    matched = pair_distance(clinic(), clinic_release.sample(110_000, seed=0))
    monkeypatch.setattr(drawing, "_MATCHED_ROWS", (0, 10**6))
    monkeypatch.delattr(Mixture, "rows")
    assert pair_distance(clinic(), clinic_release.sample(110_000, seed=0)) < 1.05 * matched


def test_a_seed_repeats_also_after_saving(release, tmp_path):
    release.save(tmp_path / "r.tvl")
    loaded = tabveil.load(tmp_path / "r.tvl")
    assert loaded.sample(seed=4).equals(release.sample(seed=4))
    assert not loaded.sample(seed=5).equals(release.sample(seed=4))
    assert loaded.guarantee == release.guarantee


def test_given_samples_from_the_conditional_distribution(release):
    real = clinic().filter(ward="east", smoker="yes")
    out = release.sample(given={"ward": "east", "smoker": "yes"}, seed=0)
    assert set(out.select("ward", "smoker").rows()) == {("east", "yes")}
    assert len(out) == pytest.approx(len(real), rel=0.1)
    assert out["age"].mean() == pytest.approx(real["age"].mean(), abs=1)
    assert distance(real, out, ["visits"]) < 0.12


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ward": "west"}, "impossible: the release has no such value"),
        ({"age": 70}, "impossible.*from 10 to 39"),
        ({"age": 20.5}, "impossible"),
        ({"age": 10, "ward": "east", "visits": 9, "smoker": "no"}, "impossible in this release"),
        ({"wart": "east"}, "Did you mean 'ward'"),
    ],
)
def test_an_impossible_condition_is_named(release, given, message):
    with pytest.raises(TabveilError, match=message):
        release.sample(given=given)


def test_the_standard_errors_of_the_noisy_marginals_are_right(monkeypatch):
    monkeypatch.setattr("tabveil.synth.run.synthesis.fitted", lambda record, *_: record)
    real, scores = clinic().group_by("age", "visits").len().cast(pl.String), []
    for seed in range(3):
        release = synth(clinic(), schema=CLINIC_SCHEMA, method="privpgd", seed=seed)
        joined = release.marginal("visits", "age").join(real, ["age", "visits"], "left")
        errors = joined["count"] - joined["len"].cast(float).fill_null(0)
        scores += list(errors / joined["standard_error"])
    assert len(release.marginals()) == 6
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=0.1)


def test_the_default_row_count_is_noisy_and_close(rough_fits):
    counts = {synth(clinic(), 0.3, seed, schema=CLINIC_SCHEMA).rows for seed in range(3)}
    assert len(counts) > 1
    assert all(abs(count - 5000) < 200 for count in counts)
