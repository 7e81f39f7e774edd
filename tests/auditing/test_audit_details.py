"""Faults that hardly move an average: each is planted, and must be the one that is named."""

import numpy as np
import polars as pl
import pytest

from support.audits import audited, cohort, findings, unfit
from support.quick import rough

pytestmark = pytest.mark.usefixtures("rough_fits")

ROWS = 2000
WARDS = ["day"] * 900 + ["general"] * 1085 + ["burns"] * 15
REAL, FRESH = (
    cohort(ROWS, seed).select("sex", "income", "pregnant", "arrest", ward=pl.Series(WARDS))
    for seed in (0, 1)
)
RARE, TAILS, CELLS = "studying rare outcomes", "studying extreme values", "row-by-row checks"
SOME, HALF = pl.row_index() % 25 == 0, pl.row_index() % 2 == 0


@pytest.fixture(scope="module")
@rough()
def found():
    releases = {
        "fresh": FRESH,
        "small": FRESH.filter(pl.row_index() % 8 == 0, arrest=0),
        "no arrest": FRESH.with_columns(arrest=0),
        "no burns": FRESH.with_columns(pl.col("ward").replace("burns", "general")),
        "inflated": FRESH.with_columns(arrest=pl.when(SOME).then(1).otherwise("arrest")),
        "clipped": FRESH.with_columns(pl.col("income").clip(None, 2)),
        "shortened": FRESH.with_columns(pl.col("income").clip(-1.8, None)),
        "halved": FRESH.with_columns(
            pregnant=pl.when(HALF).then(pl.lit("no")).otherwise("pregnant")
        ),
        "strays": FRESH.with_columns(income=pl.when(SOME).then(-9).otherwise("income")),
        "men": FRESH.with_columns(pregnant=pl.when(SOME).then(pl.lit("yes")).otherwise("pregnant")),
    }
    schema = {"rules": {"always": ["sex = 'f' OR pregnant = 'no'"]}}
    return audited(REAL, releases, schema=schema, limits={"max": {"vanished_outcomes": 0}})


def test_a_fresh_sample_is_fit_for_everything(found):
    assert (found["fresh"]["verdict"]["utility"], unfit(found["fresh"])) == ("good", {})
    assert found["fresh"]["figures"]["broken_rules"] == 0


def test_a_vanished_event_is_never_favourable(found):
    release = found["no arrest"]
    worst = release["details"]["outcomes"][0]
    assert (worst["column"], worst["value"], worst["state"]) == ("arrest", "1", "vanished")
    assert (worst["real_rows"], worst["released_rows"]) == (REAL["arrest"].sum(), 0)
    assert release["figures"]["tv1"] < 0.02
    assert (release["verdict"]["utility"], unfit(release)[RARE]) == ("poor", "bad")
    assert not release["limits"][0]["met"]


def test_a_vanished_label_among_several_is_not_good_either(found):
    release = found["no burns"]
    assert (release["verdict"]["utility"], unfit(release)) == ("fair", {RARE: "warn"})
    assert "ward = burns (0 rows for 15 expected)" in findings(release, "warn")


def test_what_a_small_sample_may_lack_by_luck_has_not_vanished(found):
    assert found["small"]["figures"]["vanished_outcomes"] == 0


def test_an_inflated_outcome_is_named(found):
    assert found["inflated"]["details"]["outcomes"][0]["state"] == "too many"
    assert unfit(found["inflated"]) == {RARE: "warn"}


def test_a_lost_tail_and_its_range(found):
    release, income = found["clipped"], REAL["income"]
    cut = -np.quantile(-income.to_numpy(), 0.01, method="higher")
    worst = release["details"]["tails"][0]
    assert (worst["value"], worst["state"]) == (f"over {cut:g}", "vanished")
    assert worst["real_rows"] == (income > cut).sum()
    (span,) = (x for x in release["details"]["ranges"] if x["column"] == "income")
    assert (span["real"]["high"], span["released"]["high"]) == (f"{income.max():g}", "2")
    assert unfit(release) == {TAILS: "warn"}


def test_a_tail_with_the_right_count_may_be_too_short(found):
    (tail,) = (x for x in found["shortened"]["details"]["tails"] if x["state"] == "too short")
    assert (tail["column"], tail["real_rows"]) == ("income", pytest.approx(ROWS / 20, abs=3))
    assert float(tail["means"][0]) == pytest.approx(REAL["income"].sort()[:100].mean(), abs=0.02)
    assert "too short or too long: income under" in findings(found["shortened"], "warn")


def test_a_common_outcome_that_is_halved_is_named(found):
    assert found["halved"]["utility"]["columns"][0]["error"]["release"] < 0.1
    assert unfit(found["halved"])["describing columns"] == "warn"
    assert "Far from the real count: pregnant = yes" in findings(found["halved"], "warn")


def test_values_outside_the_real_range(found):
    assert found["strays"]["figures"]["out_of_range"] == pytest.approx(1 / 25, abs=0.003)
    assert "leave the real range: income" in findings(found["strays"], "warn")


def test_pregnant_men_are_found_with_the_rule_and_without_it(found):
    release, men = found["men"], len(FRESH.filter(SOME, sex="m"))
    pair = release["details"]["impossible"][0]
    assert (pair["columns"], pair["values"]) == (["sex", "pregnant"], ["m", "yes"])
    assert pair["released_rows"] == release["details"]["rules"][0]["released_rows"] == men
    assert release["figures"]["impossible_rows"] == release["figures"]["broken_rules"] == men / ROWS
    assert "sex = m with pregnant = yes" in findings(release, "warn")
    assert "break the schema's rules" in findings(release, "warn")
    assert unfit(release) == {CELLS: "warn"}


def test_skips_and_derived_columns_are_checked_to_their_last_digit():
    real = pl.DataFrame({"a": range(1, 41)}).with_columns(
        third=(pl.col("a") / 3).round(2), why=pl.when(pl.col("a") > 30).then(pl.lit("late"))
    )
    wrong = real.with_columns(pl.col("third").replace(1, 1.01), pl.col("why").shift(-2))
    columns = {"third": {"derived": "a / 3"}, "why": {"asked_if": "a > 30"}}
    (release,) = audited(real, wrong, schema={"columns": columns}).values()
    rules = release["details"]["rules"]
    assert [(x["real_rows"], x["released_rows"]) for x in rules] == [(0, 2), (0, 1)]


def test_one_persons_many_rows_are_one_outcome():
    real = pl.DataFrame({"id": np.repeat(range(30), 20), "flag": [1] * 20 + [0] * 580})
    release = real.select(flag=pl.col("flag") * 0)
    for person, vanished in (("id", 0), (None, 1)):
        (result,) = audited(real, release, person=person).values()
        assert result["figures"]["vanished_outcomes"] == vanished
