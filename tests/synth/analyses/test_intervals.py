"""Intervals cover what they claim, and a model that cannot be had gives no confident number."""

import numpy as np
import polars as pl
import pytest
from statsmodels.duration.hazard_regression import PHReg

from support.runs import synth
from support.trials import ANALYSES, cohort, figures, plain_release, verified


@pytest.fixture(scope="module")
def truth():
    (exact,) = verified(plain_release(), [cohort(80_000, 99)], ANALYSES, 3.0)
    return exact


def test_intervals_cover_the_truth_and_are_no_wider_than_their_errors(truth):
    tables = [cohort(seed=seed) for seed in range(1, 13)]
    found = list(verified(plain_release(), tables, ANALYSES, 1.5))
    scores = {}
    for name in ANALYSES:
        values, errors = np.array([figures(x[name]) for x in found]).transpose(1, 0, 2)
        scores[name] = ((values - figures(truth[name])[0]) / errors).ravel()
        assert 0.5 < np.sqrt(np.mean(scores[name] ** 2)) < 1.5, name
    # Of 204 intervals, three deviations under 95% is 90%.
    assert (abs(np.concatenate([*scores.values()])) < 1.96).mean() > 0.9
    exact, gaps = truth["hazard"].curves[1], []
    for curve in (x["hazard"].curves[1] for x in found):
        true = np.interp(curve.times, exact.times, exact.survival)
        gaps += [*((np.array(curve.survival) - true) / curve.se)]
    assert 0.5 < np.sqrt(np.mean(np.square(gaps))) < 1.5


def test_heavy_tails_widen_the_interval_and_are_named():
    def table(seed):
        rng = np.random.default_rng(seed)
        stay = (3 * (rng.pareto(2.6, 15_000) + 1)).round(1)
        return pl.DataFrame({"stay": stay, "cost": (stay**0.8 * rng.gamma(3, 30, 15_000)).round()})

    release, model = synth(table(0), 1.0), {"m": {"y": "cost", "x": ["stay"]}}
    tables, slopes = [table(seed) for seed in range(12)], []
    for rows, found in zip(tables, verified(release, tables, model, 0.5), strict=True):
        slope = found["m"].estimates[1]
        slopes.append(abs(slope.value - np.polyfit(rows["stay"], rows["cost"], 1)[0]) / slope.se)
    assert sum(z < 1.96 for z in slopes) >= 10
    assert "heavy tails" in slope.note


def estimates_on(table, epsilon, **analysis):
    (found,) = verified(plain_release(), [table], {"m": analysis}, epsilon)
    return {x.term: x for x in found["m"].estimates}


@pytest.mark.parametrize("epsilon", [1.0, 4.0, 1e4])
def test_separation_in_the_real_rows_gives_no_estimate_of_that_term(epsilon):
    table = cohort().with_columns(died=pl.col("died") * (pl.col("ward") != "south"))
    model = {"m": {"y": "died", "x": ["age", "ward"]}}
    for found in verified(plain_release(), [table] * (8 if epsilon < 100 else 1), model, epsilon):
        _, age, north, south = found["m"].estimates
        assert south.value is None and south.note
        assert 0.02 < age.value < 0.07 and abs(north.value) < 0.1 + 3.5 * north.se


@pytest.mark.parametrize("epsilon", [2.0, 1e4])
def test_terms_that_only_the_real_rows_tie_together_are_named(epsilon):
    table = cohort().with_columns(days=pl.col("age") * 20)
    found = estimates_on(table, epsilon, y="pressure", x=["age", "sex", "days"])
    assert found["age"].value is found["days"].value is None
    assert "told apart from" in found["age"].note and "days" in found["age"].note
    assert found["sex = 'M'"].interval(0.999)[0] < 5 < found["sex = 'M'"].interval(0.999)[1]


def test_a_term_that_follows_from_another_or_that_no_row_has():
    found = estimates_on(cohort(), 2.0, y="pressure", x=["age", "2 * age", "sex", "age > 500"])
    assert [x.value is None for x in found.values()] == [False, True, True, False, True]
    assert "no rows" in found["age > 500"].note


@pytest.mark.parametrize("epsilon", [2.0, 1e4])
def test_a_group_that_is_empty_in_the_real_rows_gets_no_mean(epsilon):
    table = cohort().filter(pl.col("ward") != "north")
    found = estimates_on(table, epsilon, model="mean", y="pressure", x=["ward"])
    assert found["ward = 'north'"].value is None
    assert found["ward = 'east'"].value == pytest.approx(124.3, abs=2)


@pytest.mark.parametrize("rows", [0, 1, 30])
def test_too_few_rows_give_no_number_or_a_wide_interval(rows, truth):
    (found,) = verified(plain_release(), [cohort().head(rows)], ANALYSES, 1.0)
    for name, result in found.items():
        for x, true in zip(result.estimates, truth[name].estimates, strict=True):
            assert x.note if x.value is None else abs(x.value - true.value) < 3 * x.se, (name, x)
    assert not any(curve.times for curve in found["hazard"].curves)


def test_rows_that_each_person_repeats_are_not_taken_for_more_people():
    people = cohort(3000).select("age", "pressure").with_row_index("id")
    table, model = pl.concat([people] * 3), ["pressure ~ age"]
    repeated = synth(table, 1e3, person="id", max_rows=3, analyses=model).estimate()
    rows = people.drop_nulls()
    cover = np.polyfit(rows["age"], rows["pressure"], 1, cov=True)[1]
    assert repeated["se"][1] == pytest.approx(cover[0, 0] ** 0.5, rel=0.1)


@pytest.mark.parametrize("every", [5, 15])
def test_far_rows_that_the_synthesis_missed_withhold_the_estimate(every):
    far = np.random.default_rng(0).lognormal(9, 2, 6000) * (np.arange(6000) % every == 0)
    table = cohort().with_columns(pl.col("pressure") + far.round())
    model = {"m": {"model": "mean", "y": "pressure"}}
    for found in verified(plain_release(), [table] * 6, model, 1.0):
        (mean,) = found["m"].estimates
        assert mean.value is None or mean.interval()[1] > table["pressure"].mean()


def test_an_amount_that_is_mostly_zero_keeps_its_size():
    rng = np.random.default_rng(0)
    costs = np.where(rng.random(5000) < 0.06, rng.integers(5000, 20_000, 5000), 0)
    table, found = cohort(5000).select("age", "sex", "died", cost=costs), []
    for seed in range(4):
        release = synth(table, 1.0, seed, analyses="cost ~ 1", logic=False)
        ((*_, low, high, _),) = release.estimate().rows()
        found.append(low is not None)
        assert low is None or low - (high - low) / 2 < costs.mean() < high + (high - low) / 2
    assert sum(found) >= 3


def test_events_at_time_zero_count_as_any_other_tied_ones():
    table = cohort().select("age", "sex", "died", years=pl.col("days") // 500)
    model = {"m": {"y": "died", "time": "years", "x": ["age", "sex"]}}
    found = synth(table, 30.0, schema={"analyses": model}, logic=False).estimate()[:2]
    x, years = np.c_[table["age"], table["sex"] == "M"], table["years"].to_numpy() + 1
    efron = PHReg(years, x, table["died"].to_numpy(), ties="efron").fit()
    assert abs((found["estimate"].to_numpy() - efron.params) / efron.bse).max() < 0.3


def test_survival_with_no_terms_gives_curves_alone():
    model = {"m": {"y": "died", "time": "days", "by": "sex"}}
    (found,) = verified(plain_release(), [cohort()], model, 1.0)
    women, men = found["m"].curves
    assert not found["m"].estimates and men.survival[3] < women.survival[3] < 1
