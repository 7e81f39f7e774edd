"""Declared analyses against statsmodels and lifelines: the estimates, and a fit on the rows."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter, KaplanMeierFitter

import tabveil
from support.quick import quick_fits
from support.runs import synth
from support.trials import ANALYSES, cohort

RULES = {"always": ["visits <= 4 OR age >= 40"]}


def reference(frame, name):
    """Coefficients and robust errors."""
    rows = frame.to_pandas()
    if name == "hazard":
        table = rows[["age", "days", "died"]].assign(male=rows["sex"] == "M")
        fit = CoxPHFitter().fit(table, "days", "died")
        return fit.params_.to_numpy(), fit.standard_errors_.to_numpy()
    formula, family, order = {
        "pressure": ("pressure ~ age + sex + ward", None, [0, 4, 1, 2, 3]),
        "death": ("died ~ age + sex", sm.families.Binomial(), [0, 2, 1]),
        "visits": ("visits ~ I(age / 10) + sex", sm.families.Poisson(), [0, 2, 1]),
        "by ward": ("pressure ~ 0 + ward", None, [0, 1, 2]),
        "deaths": ("died ~ 1", None, [0]),
    }[name]
    rows = rows[rows["age"] > 30] if name == "death" else rows
    fit = smf.glm(formula, rows, family=family).fit(cov_type="HC0")
    return fit.params.to_numpy()[order], fit.bse.to_numpy()[order]


def of(release, name):
    return release.estimate().filter(pl.col("analysis") == name)


@pytest.fixture(scope="module")
def real():
    return cohort().filter((pl.col("visits") <= 4) | (pl.col("age") >= 40))


@pytest.fixture(scope="module")
def exact(real):
    ends = {"age": 99, "pressure": 300, "visits": 30, "days": 3000, "died": 1}
    columns = {name: {"type": "integer", "min": 0, "max": end} for name, end in ends.items()}
    with quick_fits():  # The estimates must not hang on how well the model fits.
        return synth(real, 1e7, schema={"analyses": ANALYSES, "columns": columns}, logic=False)


@pytest.fixture(scope="module")
def noisy(real):
    return synth(real, 4.0, schema={"analyses": ANALYSES, "rules": RULES})


@pytest.mark.parametrize("name", ANALYSES)
def test_with_a_huge_epsilon_the_estimates_and_errors_are_the_usual_ones(exact, real, name):
    values, errors = reference(real, name)
    found = of(exact, name)
    # Cox's errors here are the model's own, which the robust ones approach as 1 / √events.
    assert found["se"].to_numpy() == pytest.approx(errors, rel=0.04 if name == "hazard" else 0.01)
    assert abs((found["estimate"].to_numpy() - values) / errors).max() < 0.1
    assert (found["high"] - found["low"]).to_numpy() == pytest.approx(3.92 * found["se"], rel=1e-3)


def test_with_a_huge_epsilon_the_curves_are_kaplan_meiers(exact, real):
    curves = exact._record.analyses[3].curves
    assert [curve.group for curve in curves] == ["sex = 'F'", "sex = 'M'"]
    for curve, sex in zip(curves, "FM", strict=True):
        rows = real.filter(pl.col("sex") == sex)
        fit = KaplanMeierFitter().fit(rows["days"].to_numpy(), rows["died"].to_numpy())
        assert len(curve.times) > 20
        assert curve.survival == pytest.approx(fit.predict(curve.times).to_numpy(), abs=1e-3)
        low, high = fit.confidence_interval_.asof(curve.times[-5])
        assert 3.92 * curve.se[-5] == pytest.approx(high - low, rel=0.03)


def test_terms_are_spelt_as_they_were_declared(exact):
    assert exact.estimate().columns == ["analysis", "term", "estimate", "se", "low", "high", "note"]
    assert of(exact, "death")["term"].to_list() == ["(intercept)", "age", "sex = 'M'"]
    assert of(exact, "visits")["term"].to_list() == ["(intercept)", "age / 10", "sex = 'M'"]
    assert of(exact, "pressure")["term"][3:].to_list() == ["ward = 'north'", "ward = 'south'"]
    assert "the reference is ward = 'east'" in of(exact, "pressure")["note"][0]


def test_a_fit_on_the_rows_gives_the_estimates_and_the_rules_hold(noisy, tmp_path):
    noisy.save(tmp_path / "r.tvl")
    rows = tabveil.load(tmp_path / "r.tvl").sample(seed=1)
    assert rows.filter((pl.col("visits") > 4) & (pl.col("age") < 40)).is_empty()
    assert rows.n_unique() > 0.99 * len(rows)
    for name in ANALYSES:
        values, errors = reference(rows, name)
        assert abs((of(noisy, name)["estimate"].to_numpy() - values) / errors).max() < 0.3, name


def test_the_rows_would_not_agree_by_themselves_and_each_column_stays_as_it_was(noisy, monkeypatch):
    rows = noisy.sample(seed=1)
    monkeypatch.setattr("tabveil.synth.analyses.agreement.LEAST_ROWS", 10**9)
    plain = noisy.sample(seed=1)
    values, errors = reference(plain, "pressure")
    assert abs((of(noisy, "pressure")["estimate"].to_numpy() - values) / errors).max() > 1
    for name in ("age", "days", "visits"):
        shares = [np.cumsum(np.bincount(x[name], minlength=4000)[:4000]) for x in (rows, plain)]
        assert abs(shares[0] - shares[1]).max() < 0.01 * len(rows)


def test_the_analyses_are_paid_from_the_same_budget(noisy):
    guarantee = noisy.guarantee
    own = sum(x.rho for x in guarantee.charges if x.purpose in ("analyses", "survival curves"))
    assert 0.25 * guarantee.rho < own < 0.35 * guarantee.rho
    assert sum(x.rho for x in guarantee.charges) <= guarantee.rho


def test_a_declared_model_is_found_however_it_is_written_and_others_are_marked(noisy):
    assert "not declared" in noisy.estimate("pressure ~ age")["note"][0]
    same = noisy.estimate("Pressure ~ sex + age + ward")
    assert same["se"].to_list() == of(noisy, "pressure")["se"].to_list()


def test_levels_and_shares(noisy):
    wide, usual = (noisy.estimate("deaths", level=level) for level in (0.99, 0.95))
    assert (wide["high"] - wide["low"])[0] == pytest.approx(
        2.576 / 1.96 * (usual["high"] - usual["low"])[0], rel=1e-3
    )
    shares = noisy.estimate(shares=["sex"])
    assert shares["estimate"].sum() == pytest.approx(1, abs=0.02) and (shares["se"] > 0).all()
    with pytest.raises(tabveil.TabveilError, match="between 0 and 1"):
        noisy.estimate(level=95)
