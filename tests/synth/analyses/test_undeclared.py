"""Analyses that nobody declared: their intervals, the Table 1, and what the card says of both."""

import html
import itertools
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter

import tabveil
from support.runs import CLINIC_SCHEMA, altered, clinic, own, synth
from support.shell import command
from support.trials import cohort, plain_release
from tabveil.columns.schema import Imprint
from tabveil.measurements.embedding import UNIT, Embedding
from tabveil.measurements.evidence import Evidence, Marginal, SecondMoments
from tabveil.measurements.queries import Domain
from tabveil.synth.analyses.projection import Factors, Measurements

REAL = cohort().to_pandas().assign(male=lambda x: (x["sex"] == "M") * 1)
MODELS = {
    "pressure ~ age + sex + ward": (
        "pressure ~ age + male + I(1 * (ward == 'north')) + I(1 * (ward == 'south'))",
        None,
    ),
    "died ~ age*sex + days": ("died ~ age + male + I(age * male) + days", sm.families.Binomial()),
    "glm(visits ~ log(age) + sex, poisson)": ("visits ~ np.log(age) + male", sm.families.Poisson()),
    "days ~ age + I(age^2) + pressure": ("days ~ age + I(age**2) + pressure", None),
    "pressure ~ 0 + ward": ("pressure ~ 0 + ward", None),
    "died ~ 1": ("died ~ 1", None),
}


def real_fit(formula):
    if formula.startswith("Surv"):
        fit = CoxPHFitter().fit(REAL[["age", "male", "days", "died"]], "days", "died")
        return fit.params_.to_numpy(), fit.standard_errors_.to_numpy()
    fit = smf.glm(MODELS[formula][0], REAL, family=MODELS[formula][1]).fit(cov_type="HC0")
    return fit.params.to_numpy(), fit.bse.to_numpy()


def test_the_projection_is_the_posterior_of_a_mean():
    """One column of two codes, each counted with noise. The other column was never measured."""
    domain, codes = Domain((2, 2), (0, 0)), np.array([[0, 0, 1, 1], [0, 1, 0, 1]]).repeat(50, 1)
    evidence = Evidence(domain, [Marginal(domain.whole(0), np.array([400.0, 600.0]), 20.0)])
    influence, spread, nothing = 2.0 * codes.T - 1, 0.05**2, np.zeros((0, 200))
    prior = np.full((200, 2), spread / 200)
    found = Measurements(evidence, codes, 200).project(
        influence, prior, {0, 1}, Factors(nothing, nothing)
    )
    noise = 2 * (20 / 1000) ** 2
    assert found.shift == pytest.approx([0.2 * spread / (spread + noise), 0], abs=1e-6)
    expected = [1 / (1 / spread + 1 / noise), spread]
    assert found.noise + found.remainder == pytest.approx(expected, rel=1e-4)


def test_whitened_moments_give_a_covariance_with_its_own_noise():
    """Three columns of signs, whitened into one another, and counted with next to no noise."""
    signs = np.array(list(itertools.product([0, 1], repeat=3))).T
    whitening = tuple(map(tuple, (UNIT * (1.25 * np.eye(3) - 0.25)).astype(int).tolist()))
    embedding = Embedding((0, 1, 2), ((-100, 100),) * 3, 100, 400, whitening)
    real, domain = (
        signs.repeat(np.where(signs[0] == signs[1], 150, 100), 1),
        Domain((2,) * 3, (0,) * 3),
    )
    vectors = embedding.vectors(real)
    moments = SecondMoments(embedding, vectors @ vectors.T * embedding.across, 1e4)
    counts = [Marginal(domain.whole(j), np.array([500.0, 500.0]), 1.0) for j in range(3)]
    x = 2.0 * signs - 1
    found = Measurements(Evidence(domain, counts, [moments]), signs, 8).project(
        np.c_[x[0] * x[1], x[0] * x[2]], np.full((8, 2), 1 / 8), {0, 1, 2}, Factors(x[1:], x[:1])
    )
    assert found.shift == pytest.approx([0.2, 0], abs=0.005)
    assert found.noise**0.5 == pytest.approx(1e-3, rel=0.3)


def test_intervals_hold_the_real_fits_and_are_a_few_times_as_wide():
    formulas = [*MODELS, "Surv(days, died) ~ age + sex"]
    found = plain_release().estimate(formulas)
    values, errors = map(np.concatenate, zip(*map(real_fit, formulas), strict=True))
    assert (abs(found["estimate"] - values) < 1.96 * found["se"]).mean() > 0.9
    widths = found["se"].to_numpy() / errors
    assert widths.min() > 0.9 and 1.1 < np.median(widths) < 3


def test_the_measurements_correct_a_model_that_missed_them():
    table, release = own(plain_release()), plain_release()
    alone = Evidence(
        table.evidence.domain, [x for x in table.evidence.marginals if len(x.query) == 1]
    )
    blind = own(altered(release, alone).refit("mixture", seed=0))
    table = replace(table, model=blind.model, record=replace(table.record, hollows=()))
    release = tabveil.Release(type(release._record).of_table(table))
    rows, truth = release.sample(seed=0), np.polyfit(REAL["age"], REAL["died"], 1)[0]
    assert abs(np.polyfit(rows["age"], rows["died"], 1)[0]) < truth / 5
    assert release.estimate("lm(died ~ age)")["estimate"][1] > 0.7 * truth


def test_what_was_not_measured_widens_the_interval():
    evidence = own(plain_release()).evidence
    alone = Evidence(evidence.domain, [x for x in evidence.marginals if len(x.query) == 1])
    errors = [
        x.estimate("lm(died ~ sex)")["se"][1]
        for x in (plain_release(), altered(plain_release(), alone))
    ]
    assert errors[1] > 2 * errors[0]


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("pressure ~ (age = 89 AND ward = 'east' AND sex = 'F')", "too few rows"),
        ("pressure ~ age + I(2 * age)", "follows from the others"),
        ("(age > 500) ~ 1", "one outcome"),
        ("(age > 50) ~ age", "only one outcome"),
        ("lm(pressure ~ age, subset = age > 500)", "next to no synthetic row"),
        ("Surv(days, died) ~ 1", "must be declared"),
    ],
)
def test_where_the_release_cannot_tell_it_says_why(formula, reason):
    last = plain_release().estimate(formula).row(-1, named=True)
    assert last["low"] is None and reason in last["note"]


def test_a_group_with_no_events_has_an_interval_all_the_same():
    _, old = plain_release().estimate("(pressure < 90) ~ 0 + (age > 80)").to_dicts()
    assert old["low"] == 0 and 0.002 < old["high"] < 0.1


def test_a_word_among_numbers_is_a_value_in_a_condition():
    hours = np.random.default_rng(0).integers(20, size=3000)
    table = pl.DataFrame({"hours": np.where(hours < 4, "<1", hours.astype(str))})
    release, asked = synth(table, 5.0, logic=False), ["(hours = '<1') ~ 1", "(hours <> 7) ~ 1"]
    for found in (release.estimate(asked), tabveil.verify(release, table, asked, epsilon=50.0)):
        assert found["estimate"].to_list() == pytest.approx([0.2, 0.95], abs=0.02)


def test_people_with_several_rows_get_a_figure_and_the_reason():
    table = clinic(1500).with_columns(id=pl.int_range(pl.len()) // 3)
    release = synth(table, 0.5, schema=CLINIC_SCHEMA, person="id", max_rows=3)
    (mean,) = release.estimate("age ~ 1").to_dicts()
    assert 18 < mean["estimate"] < 26 and mean["se"] is None and "several rows" in mean["note"]
    assert "as people have several rows" in release.card()
    with pytest.raises(tabveil.TabveilError, match="several rows"):
        release.table1()


def test_a_table_one_holds_the_real_figures(tmp_path, capsys):
    plain_release().save(tmp_path / "r.tvl")
    assert (
        command(
            "estimate", tmp_path / "r.tvl", "--by", "sex", "--level", 0.99, "-o", tmp_path / "t.csv"
        )
        == 0
    )
    assert re.search(r"ward: north +3\d\.\d% \(3\d\.\d% to 3\d\.\d%\)", capsys.readouterr().out)
    lines = {(x["column"], x["statistic"]): x for x in pl.read_csv(tmp_path / "t.csv").to_dicts()}
    for group, part in (("all", REAL), ("sex = 'M'", REAL[REAL["sex"] == "M"])):
        assert lines[None, "rows"][group] == pytest.approx(len(part), rel=0.04)
        spread = lines["pressure", "standard deviation"][group]
        assert spread == pytest.approx(part["pressure"].std(), rel=0.12)
        for key, real, most in [
            (("pressure", "mean"), part["pressure"].mean(), 3),
            (("pressure", "missing"), part["pressure"].isna().mean(), 0.06),
            (("died", "1"), part["died"].mean(), 0.06),
        ]:
            low, high = (lines[key][f"{group} {end}"] for end in ("low", "high"))
            assert low < real < high < low + most, (group, key)
    assert command("estimate", tmp_path / "r.tvl", "--by", "age") == 2
    assert "at most 8 groups" in capsys.readouterr().err


def test_the_card_says_how_precise_the_release_is():
    table = clinic(3000).with_columns(dose=pl.when(pl.int_range(pl.len()) < 5).then(1))
    columns = CLINIC_SCHEMA["columns"] | {"dose": {"type": "integer", "min": 0, "max": 1}}
    release = synth(table, 1.0, schema={"columns": columns, "card": {"by": "age >= 25"}})
    text = " ".join(html.unescape(re.sub("<[^>]*>", " ", release.card())).split())
    (width,) = re.findall(r"A regression's term (\d+\.\d)", text)
    assert 1 < float(width) < 6 and "It cannot speak of dose:" in text
    least = int(re.search(r"Smallest group (\d+) rows", text)[1])
    assert 20 < least < 300 and "NOT (age >= 25) about" in text
    with pytest.warns(tabveil.TabveilWarning, match="cannot use `by`"):
        assert "Table 1" in altered(release, imprint=Imprint(by="agee")).card()
