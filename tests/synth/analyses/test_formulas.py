"""Formulas as R writes them, against statsmodels' and lifelines' fits of the same model."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter

import tabveil
from support.trials import cohort, figures
from tabveil.columns.encode.column import Notation
from tabveil.columns.encode.fields import Field
from tabveil.columns.formula import from_formula
from tabveil.columns.schema import load_schema
from tabveil.io.read.cells import Cells
from tabveil.synth.analyses.design import design_of, terms_of
from tabveil.synth.analyses.ordinary import fit_rows
from tabveil.synth.analyses.results import Result

ROWS = cohort(2000).with_columns(
    (pl.col("age") % 3 + 1).alias("sample.yr"), years=pl.col("days") // 500, end=pl.col("days")
)
FIELDS = {name: Field(name, Notation()) for name in ROWS.columns} | {
    "sex": Field("sex", None, ("F", "M")),
    "ward": Field("ward", None, ("east", "north", "south")),
    "died": Field("died", Notation(), ("0", "1")),
    "sample.yr": Field("sample.yr", Notation(), ("1", "2", "3")),
}


def fitted(formula):
    analysis = from_formula(formula, ROWS.columns) if isinstance(formula, str) else formula
    design = design_of(analysis, FIELDS)
    values = {x: FIELDS[x].value(Cells.each(ROWS[x].cast(str).fill_null(""))) for x in FIELDS}
    rows, _ = terms_of(design, FIELDS, design.terms).of_values(values, len(ROWS))
    return Result(analysis, design.model, fit_rows(design, rows))


def terms(formula):
    return [x.term for x in fitted(formula).estimates]


@pytest.mark.parametrize(
    ("formula", "same"),
    [
        ("pressure ~ age*sex + ward", None),
        ("pressure ~ sex*ward - sex:ward + age:ward", None),
        ("pressure ~ (age + sex + visits)^2", "pressure ~ (age + sex + visits)**2"),
        ("pressure ~ (sex + ward)*visits", None),
        ("pressure ~ 0 + ward:sex", None),
        ("log(pressure) ~ age + I(age^2)", "np.log(pressure) ~ age + I(age**2)"),
        ("pressure ~ I(-age^2) + log1p(visits)", "pressure ~ I(-age**2) + np.log1p(visits)"),
        ("pressure/10 ~ log10(days) + sqrt(end)", "I(pressure/10) ~ np.log10(days) + I(end**.5)"),
        ("days ~ log(visits)", "days ~ I(np.log(visits.where(visits > 0)))"),
        ("pressure ~ factor(sample.yr)", "pressure ~ C(Q('sample.yr'))"),
        ('pressure ~ relevel(ward, ref = "south")', "pressure ~ C(ward, Treatment('south'))"),
        ("""days ~ "sample.yr" + (sex = 'F')""", "days ~ Q('sample.yr') + I(sex == 'F')"),
        ("days ~ (age + visits) + `end`:sex", "days ~ I(age + visits) + end:sex"),
        (
            'days ~ I(ward %in% c("east", "north") & !is.na(pressure))',
            "days ~ I((ward != 'south') & pressure.notna())",
        ),
    ],
)
def test_a_linear_model_is_statsmodels(formula, same):
    values, errors = figures(fitted(formula))
    fit = smf.ols(same or formula, ROWS.to_pandas()).fit(cov_type="HC0")
    assert np.sort(values) == pytest.approx(np.sort(fit.params), rel=1e-5, abs=1e-6)
    assert np.sort(errors) == pytest.approx(np.sort(fit.bse), rel=1e-4, abs=1e-6)


def test_a_rate_and_a_call_with_a_family_and_a_subset():
    rows = ROWS.to_pandas()
    rate = smf.glm("died ~ age", rows, family=sm.families.Poisson(), exposure=rows["days"]).fit()
    assert figures(fitted("died ~ age + offset(log(days))"))[0] == pytest.approx(rate.params)
    counts = smf.glm("visits ~ age", rows[rows["sex"] == "F"], family=sm.families.Poisson()).fit()
    found = fitted('glm(visits ~ age, family = poisson(), data = d, subset = sex == "F")')
    assert figures(found)[0] == pytest.approx(counts.params)
    assert fitted("lm(died ~ age)").model == "linear"
    assert fitted("(ward = 'east') ~ age").model == "logistic"


def test_tied_times_follow_efron():
    table = ROWS.select("age", "died", "years", male=pl.col("sex") == "M").to_pandas()
    efron = CoxPHFitter().fit(table, "years", "died")
    breslow = sm.PHReg(table["years"] + 1, table[["age", "male"]] * 1, table["died"]).fit()
    values, errors = figures(fitted("Surv(years, died == 1) ~ age + sex"))
    assert abs((values - efron.params_) / errors).max() < 0.1
    assert abs((values - breslow.params) / errors).max() > 1


def test_terms_come_as_they_were_written():
    assert terms("pressure ~ AGE*sex + log(days) + (visits > 2) + age") == [
        *("(intercept)", "age", "sex = 'M'", "age:(sex = 'M')", "log(days)", "visits > 2")
    ]
    assert terms("died ~ sex - 1") == ["sex = 'F'", "sex = 'M'"]
    names = ["y", "a-b", "c*d", "dose (mg)", "patient's age"]
    assert from_formula("y ~ a-b + c*d + dose (mg) + patient's age", names).x == tuple(names[1:])
    assert from_formula("log(y) ~ . - `a-b`", names).x == tuple(names[2:])


def test_a_schema_takes_a_formula():
    entry = {"formula": "visits ~ log(age) * sample.yr", "model": "poisson", "where": "days > 90"}
    (declared,) = load_schema({"analyses": {"m": entry}}).analyses
    typed = "glm(visits ~ log(age) * sample.yr, poisson, subset = days > 90)"
    assert fitted(declared).estimates == fitted(typed).estimates
    with pytest.raises(tabveil.TabveilError, match="stands for y"):
        load_schema({"analyses": {"m": entry | {"y": "days"}}})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("days ~ age^2", r"I\(age\^2\)"),
        ("days ~ age + ", "nothing on one side"),
        ("days ~ age - visits", "no term"),
        ("days ~ age > 60", "in parentheses"),
        ("days ~ 0 + age + sex", "no intercept"),
        ("days ~ factor(age)", "too many values"),
        ("days ~ relevel(ward, 'west')", "no value 'west'"),
        ("days ~ poly(age, 2)", "not supported"),
        ("days ~ I(system('ls'))", "not supported"),
        ("days ~ offset(age)", r"offset\(log"),
        ("Surv(age, days, died) ~ sex", "one time"),
        ("glm(days ~ age, Gamma)", "gaussian"),
        ("lm(days ~ age, weights = visits)", "argument"),
        ("days ~ " + "*".join(f"(age > {k})" for k in range(40)), "too many terms"),
        ("days ~ " + "(" * 900 + "age:sex" + "):sex" * 900, "nested too deeply"),
    ],
    ids=lambda x: x[:30],
)
def test_a_mistake_is_named(formula, message):
    with pytest.raises(tabveil.TabveilError, match=message):
        fitted(formula)
