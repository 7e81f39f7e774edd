"""A model that does no better than on shuffled rows never gets a tick."""

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from support.audits import audited, findings, unfit

USE = "predicting 'ill'"


def patients(seed, slope=1.2):
    """The illness is so rare that never predicting it is as accurate as any model."""
    rng = np.random.default_rng(seed)
    dose = rng.integers(8, size=1500)
    return pl.DataFrame({"dose": dose, "ill": rng.random(1500) < 0.25 * np.exp(slope * (dose - 7))})


REAL, HOLDOUT, FRESH = map(patients, range(3))


@pytest.fixture(scope="module")
def found():
    shuffles = {f"shuffled {i}": FRESH.with_columns(pl.col("ill").shuffle(i)) for i in range(4)}
    return audited(REAL, {"fresh": FRESH, **shuffles}, holdout=HOLDOUT, target="ill")


def test_a_shuffled_outcome_is_poor_though_its_error_rate_is_a_real_samples(found):
    for release in (found[f"shuffled {i}"] for i in range(4)):
        assert (
            release["figures"]["downstream_error"] == found["fresh"]["figures"]["downstream_error"]
        )
        assert (release["verdict"]["utility"], unfit(release)[USE]) == ("poor", "bad")
        assert "no better than one trained on shuffled rows" in findings(release, "bad")
        assert release["figures"]["prediction_lost"] > found["fresh"]["figures"]["prediction_lost"]


def test_a_fresh_sample_is_fit_for_it_by_its_auc(found):
    assert (found["fresh"]["verdict"]["utility"], unfit(found["fresh"])) == ("good", {})
    assert "beats one trained on shuffled rows at ranking" in findings(found["fresh"], "ok")
    model = HistGradientBoostingClassifier(max_depth=4).fit(FRESH[["dose"]], FRESH["ill"])
    auc = roc_auc_score(HOLDOUT["ill"], model.predict_proba(HOLDOUT[["dose"]])[:, 1])
    assert found["fresh"]["utility"]["prediction"]["release"]["value"] == pytest.approx(auc)


def test_what_real_rows_cannot_predict_gets_neither_a_tick_nor_the_blame():
    real, holdout, fresh = (patients(seed, slope=0) for seed in range(3))
    (release,) = audited(real, fresh, holdout=holdout, target="ill").values()
    assert {"purpose": USE, "fit": "unchecked", "level": "unknown"} in release["verdict"]["uses"]
    assert USE in release["verdict"]["headline"]
    assert release["verdict"]["utility"] == "good"
    assert release["figures"]["prediction_lost"] is None


def test_a_model_that_ranks_well_but_errs_as_often_as_shuffled_rows_is_poor():
    real, holdout, fresh = (t.with_columns(ill=pl.col("dose") > 5) for t in (REAL, HOLDOUT, FRESH))
    alarmist = fresh.with_columns(ill=pl.col("dose") > 2)
    (release,) = audited(real, alarmist, holdout=holdout, target="ill").values()
    assert release["utility"]["prediction"]["release"]["low"] > 0.7
    assert "shuffled rows, judged by its error" in findings(release, "bad")


def test_a_release_without_the_target_is_not_good():
    (release,) = audited(REAL[:200], FRESH[:200].drop("ill"), target="ill").values()
    assert (release["verdict"]["utility"], unfit(release)[USE]) == ("fair", "warn")


def test_a_shuffled_number_is_poor_too():
    real, fresh = (
        t[:500].with_columns(ill=pl.col("dose") * 2 + pl.col("ill")) for t in (REAL, FRESH)
    )
    (release,) = audited(real, fresh.with_columns(pl.col("ill").shuffle(0)), target="ill").values()
    assert "no better than one trained on shuffled rows" in findings(release, "bad")
