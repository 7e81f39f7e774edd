"""The declared analyses on both tables: each planted fault is named, and a fresh sample passes."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import CensoredData, ecdf

import tabveil
from support.audits import audited, cohort, findings, unfit
from support.quick import rough

pytestmark = pytest.mark.usefixtures("rough_fits")

ROWS = 2000
REAL, FRESH = cohort(ROWS, 0), cohort(ROWS, 1)
DEATH = {"y": "died", "time": "years", "x": ["age", "sex", "income", "coffee"]}
USE = "the analysis 'death'"


@pytest.fixture(scope="module")
@rough()
def audit():
    releases = {
        "fresh": FRESH,
        "flipped": cohort(ROWS, 1, income=0.25),
        "spurious": cohort(ROWS, 1, coffee=0.35),
        "faster": FRESH.with_columns(pl.col("years") / 2),
        "one sex": FRESH.with_columns(sex=pl.lit("f")),
        "narrow": FRESH.drop("income"),
    }
    limits = {"max": {"flipped_effects": 0, "effect_error": 2.5, "survival_error": 0.1}}
    return tabveil.audit(REAL, releases, schema={"analyses": {"death": DEATH}}, limits=limits)


@pytest.fixture(scope="module")
def found(audit):
    return {release["name"]: release for release in audit.to_dict()["releases"]}


def states(release):
    return {x["term"]: x["state"] for x in release["analyses"][0]["effects"]}


def missed(release):
    return {limit["name"] for limit in release["limits"] if not limit["met"]}


def test_a_fresh_sample_is_fit_for_the_analysis_and_no_other_is_vouched_for(found):
    verdict = found["fresh"]["verdict"]
    fits = {use["purpose"]: use["fit"] for use in verdict["uses"]}
    assert (verdict["utility"], fits[USE], fits["other analyses"]) == ("good", "yes", "unchecked")
    assert set(states(found["fresh"]).values()) == {"agrees"}
    assert missed(found["fresh"]) == set()


def test_a_flipped_effect_is_never_favourable_though_the_marginals_are_good(found):
    release = found["flipped"]
    assert states(release)["income"] == "flipped"
    assert release["figures"]["tv2"] < 1.1 * found["fresh"]["figures"]["tv2"]
    assert (release["verdict"]["utility"], unfit(release)[USE]) == ("poor", "bad")
    assert "changes sign: income" in findings(release, "bad")
    assert f"Not fit for drawing conclusions: it fails on {USE}" in release["verdict"]["headline"]
    assert release["figures"]["flipped_effects"] == 1
    assert "flipped_effects" in missed(release)


def test_an_effect_that_only_the_release_has_is_named(found):
    release = found["spurious"]
    assert states(release)["coffee"] == "spurious"
    assert (release["figures"]["spurious_effects"], release["figures"]["flipped_effects"]) == (1, 0)
    assert release["verdict"]["utility"] != "good"
    assert "real rows do not: coffee" in findings(release, "warn")


def test_wrong_curves_are_seen_where_the_hazard_ratios_are_right(found):
    release = found["faster"]
    assert set(states(release).values()) == {"agrees"}
    assert USE in unfit(release)
    assert missed(release) == {"survival_error"}


def test_a_term_that_the_release_cannot_estimate_counts_against_it(found):
    release = found["one sex"]
    assert states(release)["sex = 'm'"] == "lost"
    assert unfit(release)[USE] == "bad"
    assert {"effect_error", "survival_error"} <= missed(release)


def test_an_analysis_that_cannot_be_run_meets_no_limit(found):
    release = found["narrow"]
    assert "cannot be run, as the release lacks 'income'" in findings(release, "warn")
    assert missed(release) == {"flipped_effects", "effect_error", "survival_error"}


def test_the_curves_are_kaplan_meier(found):
    curve = found["fresh"]["analyses"][0]["curves"][0]
    assert curve["group"] == "sex = 'f'"
    for side, table in (("real", REAL), ("released", FRESH)):
        women = table.filter(sex="f")
        data = CensoredData.right_censored(women["years"], women["died"] == 0)
        expected = ecdf(data).sf.evaluate(curve[side]["times"])
        assert curve[side]["shares"] == pytest.approx(expected, abs=0.01)


def test_the_summary_leads_with_the_uses_and_the_page_draws_every_term(audit, tmp_path):
    lines = repr(audit).splitlines()
    assert lines[0].startswith("fresh: Fit for every use that was checked")
    assert "No leak was found" in lines[0]
    assert USE in lines[1]
    assert lines[-1].startswith("Confidential")
    audit.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Do not publish" not in page + repr(audit)
    assert page.count("Real and released estimates") == 6 * 4
    assert page.count("Real and released survival curves") == 6 * 2


def line(rows, seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows)).round(3)
    return pl.DataFrame({"x": x, "y": (x + noise).round(3)})


def slope(table):
    """With its robust standard error."""
    x, y = table["x"].to_numpy(), table["y"].to_numpy()
    fit, centred = np.polyfit(x, y, 1), x - x.mean()
    return fit[0], np.linalg.norm(centred * (y - np.polyval(fit, x))) / (centred @ centred)


def test_the_error_is_in_real_standard_errors():
    real, weak = line(400, 0), line(400, 1).with_columns(y=pl.col("y") - 0.5 * pl.col("x"))
    (release,) = audited(real, weak, analyses="y ~ x").values()
    (truth, se), (other, _) = slope(real), slope(weak)
    assert release["figures"]["effect_error"] == pytest.approx(abs(other - truth) / se, rel=1e-3)
    assert states(release) == {"x": "off"}
    assert unfit(release)["the analysis 'y ~ x'"] == "bad"


def test_people_and_not_rows_set_the_standard_errors():
    people = line(100, 0)
    visits = pl.concat([people.with_row_index("id")] * 9)
    (release,) = audited(visits, line(100, 1), analyses="y ~ x", person="id").values()
    (effect,) = release["analyses"][0]["effects"]
    assert effect["real"]["se"] == pytest.approx(slope(people)[1], rel=0.3)


def test_labels_are_read_as_the_real_table_has_them():
    flag = pl.when(pl.col("x") > 1).then(None).otherwise(pl.col("x") > 0)
    table = line(200, 0).with_columns(flag=flag)
    real = table.with_columns(pl.col("flag").cast(pl.String).str.to_uppercase().fill_null("NA"))
    (release,) = audited(real, table, analyses="y ~ flag").values()
    assert states(release) == {"flag = 'TRUE'": "agrees"}
    assert release["figures"]["effect_error"] == pytest.approx(0, abs=1e-6)


def test_a_formula_of_survival_can_have_a_limit_on_its_curves():
    real, fresh = (table[:400].select("died", "years", "sex") for table in (REAL, FRESH))
    limits = {"max": {"survival_error": 0.2}}
    audit = tabveil.audit(real, fresh, analyses="Surv(years, died) ~ sex", limits=limits)
    assert 0 < audit.figures["release"]["survival_error"] < 0.2 and not audit.missed


def test_a_curve_alone_is_judged_and_an_analysis_of_no_rows_is_not():
    curve, nobody = {"y": "died", "time": "years"}, {"y": "died", "x": ["sex"], "where": "age > 99"}
    real, fresh = (table[:400].select("died", "years", "sex", "age") for table in (REAL, FRESH))
    (release,) = audited(real, fresh, schema={"analyses": {"a": curve, "b": nobody}}).values()
    fits = {use["purpose"]: use["fit"] for use in release["verdict"]["uses"]}
    assert (fits["the analysis 'a'"], fits["the analysis 'b'"]) == ("yes", "unchecked")
    assert release["figures"]["effect_error"] is None
