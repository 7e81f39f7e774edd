"""Intervals hold where the synthetic rows are unlike the real ones, and over people."""

import numpy as np
import polars as pl
import pytest

from support.runs import synth
from support.trials import cohort, figures, plain_release, verified
from tabveil.columns.encode.fields import Variables
from tabveil.columns.encode.scores import SHELL_RATIO, SHELLS, in_shells, lengths
from tabveil.synth.analyses import tails
from tabveil.synth.analyses.ordinary import fit_rows
from tabveil.synth.analyses.results import BY_PERSON, INTERCEPT, Design

OLDEST = pl.col("age") >= 88
"""About 170 of the cohort's 6,000."""


def last_terms(table, epsilon, runs, **analysis):
    found = verified(plain_release(), [table] * runs, {"m": analysis}, epsilon)
    return [x["m"].estimates[-1] for x in found]


def test_a_small_group_with_events_that_the_pool_lacks():
    high = OLDEST & (pl.int_range(pl.len()) % 3 == 0)
    table = cohort().with_columns(pressure=pl.when(high).then(60).otherwise("pressure"))
    truth = table.filter(OLDEST).select(pl.col("pressure") < 105).mean().item()
    found = last_terms(table, 0.7, 5, model="mean", y="pressure < 105", x=["age >= 88"])
    assert truth > 0.3
    assert sum(abs(x.value - truth) < 2 * x.se for x in found) >= 4
    assert np.median([x.se for x in found]) < truth / 2


def test_a_small_group_that_spreads_more_than_in_the_pool():
    wider = pl.when(OLDEST).then(5 * pl.col("pressure") - 520).otherwise("pressure")
    table = cohort().with_columns(pressure=wider)
    values = table.filter(OLDEST)["pressure"].drop_nulls()
    found = last_terms(table, 2.0, 5, model="mean", y="pressure", x=["age >= 88"])
    assert all(x.se > 0.7 * values.std() / len(values) ** 0.5 for x in found)
    assert sum(abs(x.value - values.mean()) < 2 * x.se for x in found) >= 4


def test_a_far_tail_that_only_the_last_step_can_see_widens_the_interval():
    far = np.random.default_rng(0).lognormal(4.5, 1, 6000) * (np.arange(6000) % 20 == 0)
    table = cohort().with_columns(pl.col("pressure") + far.round()).drop_nulls()
    x = np.c_[np.ones(len(table)), table["age"], table["sex"] == "M"]
    truth = np.linalg.lstsq(x, table["pressure"].to_numpy())[0]
    found = verified(plain_release(), [table] * 8, {"m": {"y": "pressure", "x": ["age", "sex"]}}, 1)
    values, errors = np.array([figures(x["m"]) for x in found]).transpose(1, 0, 2)
    scores = ((values - truth) / errors)[~np.isnan(values)]
    assert scores.size >= 21 and (abs(scores) < 1.96).mean() > 0.85


def test_a_tail_that_fades_into_the_noise_is_taken_to_go_on():
    far = np.random.default_rng(0).lognormal(5, 1, 6000) * (np.arange(6000) % 10 == 0)
    table = cohort().with_columns(pl.col("pressure") + far.round())
    found = last_terms(table, 1.0, 8, model="mean", y="pressure")
    assert sum(abs(x.value - table["pressure"].mean()) < 1.96 * x.se for x in found) >= 7
    assert np.median([x.se for x in found]) < far.mean() / 4


@pytest.mark.parametrize("age", [pl.col("age") * 2, pl.col("age") + 60, pl.col("age") / 10])
def test_a_column_in_other_units_gives_the_right_slope_or_none(age):
    table = cohort().with_columns(age).drop_nulls()
    truth = np.polyfit(table["age"], table["pressure"], 1)[0]
    for x in last_terms(table, 0.5, 3, y="pressure", x=["age"]):
        assert "units" in x.note if x.value is None else abs(x.value - truth) < 3 * x.se < truth


def test_shells_keep_a_vector_whole_within_a_length_of_one():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(3, 500))
    vectors *= np.geomspace(0.01, 1e4, 500) / lengths(vectors)
    shells, radii = in_shells(vectors, 2.0), 2.0 * SHELL_RATIO ** np.arange(SHELLS)
    assert lengths(shells.reshape(-1, 500)).max() < 1 + 1e-12
    clipped = vectors * np.minimum(radii[-1] / lengths(vectors), 1)
    assert np.tensordot(radii, shells, 1) == pytest.approx(clipped)


def test_a_mean_is_over_people_with_all_their_rows():
    """One person in 20 has 30 rows, which are dear: 223 by row, and 110 by person."""
    person = np.repeat(np.arange(3000), np.where(np.arange(3000) % 20 == 0, 30, 1))
    fees = np.random.default_rng(0).normal(np.where(person % 20 == 0, 300, 100), 20).round()
    table = pl.DataFrame({"id": person, "fee": fees})
    release = synth(table, 1.0, person="id", max_rows=3, analyses="fee ~ 1", logic=False)
    mean = release.estimate(level=0.99).row(0, named=True)
    assert 100 < mean["low"] < 110 < mean["high"] < 120
    assert BY_PERSON in mean["note"]


def test_a_term_far_from_zero_and_an_outcome_that_never_happens():
    table = cohort(3000).select("pressure", "sex", at=1_700_000_000 + pl.col("age") * 60)
    models = {"far": {"y": "pressure", "x": ["at"]}, "never": {"y": "sex = 'male'", "x": ["at"]}}
    release = synth(table, 4.0, schema={"analyses": models}, logic=False)
    level, slope, *never = release.estimate()["estimate"]
    assert slope == pytest.approx(0.4 / 60, rel=0.15) and never == [None, None]
    assert level + slope * table["at"].mean() == pytest.approx(table["pressure"].mean(), abs=1)


def test_an_ordinary_fit_far_from_zero_is_that_near_it():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    design, ones = Design("linear", "y", ((INTERCEPT, "1"), ("x", "x"))), np.ones(200)
    near, far = (
        fit_rows(design, Variables(np.array([ones, x + shift]), 2 * x + noise, ones))
        for shift in (0, 1e7)
    )
    assert (far[1].value, far[1].se) == pytest.approx((near[1].value, near[1].se))
    assert far[0].value == pytest.approx(near[0].value - 1e7 * near[1].value)
    assert far[0].se == pytest.approx(1e7 * near[1].se, rel=1e-3)


def test_a_pool_that_fits_at_no_scale_is_not_shrunk_to_nothing():
    """As when its mean is so far off that all real residuals have about one size."""
    pool = tails.Tail(abs(np.random.default_rng(0).normal(size=2000)), np.full(2000, 0.35))
    noisy = np.bincount([np.searchsorted(tails.RADII, 0.64)], [700], tails.RADII.size + 1)
    factor, fits = tails.stretch(pool, noisy, 3.0)
    assert 0.25 < factor < 4 and not fits
