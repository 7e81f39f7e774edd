"""Conditions on, and files of, releases whose columns are not the model's own."""

import pickle

import pytest

import tabveil
from support.studies import PLANS, breaking, cohort, examinations, households, repairs, study_of
from tabveil import TabveilError

TABLES = [cohort, repairs, households, examinations]


def given(make, **values):
    return study_of(make).release.sample(300, given=values, seed=0)


@pytest.mark.parametrize("make", TABLES)
def test_a_saved_release_gives_the_same_rows(make, tmp_path):
    release = study_of(make).release
    release.save(tmp_path / "r.tvl")
    loaded = tabveil.load(tmp_path / "r.tvl")
    assert loaded.sample(500, seed=1).equals(release.sample(500, seed=1))
    assert pickle.loads(pickle.dumps(loaded)).sample(9, seed=1).equals(release.sample(9, seed=1))
    assert loaded.logic == release.logic
    assert make is not repairs or loaded.card() == release.card()


@pytest.mark.parametrize("make", TABLES)
def test_nearly_all_of_the_budget_is_spent_and_no_more(make):
    guarantee = study_of(make).release.guarantee
    assert 0.999 * guarantee.rho < sum(x.rho for x in guarantee.charges) <= guarantee.rho
    assert sum(x.delta for x in guarantee.charges) <= guarantee.threshold_delta


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("make", TABLES)
def test_no_rows_and_one_row_can_be_drawn(make, rows):
    release = study_of(make).release
    assert release.sample(rows, seed=0).shape == (rows, len(release.columns))


def test_a_derived_column_follows_what_is_given_and_cannot_be_given_itself():
    assert set(given(examinations, weight=81.0, height=180.0)["bmi"]) == {25.0}
    with pytest.raises(TabveilError, match=r"'bmi' is derived.*Give what it is derived from"):
        given(examinations, bmi=25)


def test_a_given_answer_selects_those_who_were_asked():
    out = given(examinations, births=2)
    assert set(out.select("births", "sex").rows()) == {(2, "F")} and out["age"].min() >= 20


def test_a_given_total_is_the_sum_of_its_parts():
    out = given(households, spent=1200)
    assert set(out["spent"]) == {1200} and breaking(out, "spent = rent + food") == 0
    assert out["rent"].n_unique() > 50


@pytest.mark.parametrize(("value", "expected"), [(1, {"plan_gold"}), (0, {*PLANS} - {"plan_gold"})])
def test_a_given_member_of_a_one_hot_group_leaves_one_on(value, expected):
    out = given(repairs, plan_gold=value).select(*PLANS)
    assert (out.sum_horizontal() == 1).all()
    assert {name for name in PLANS if out[name].sum()} == expected


def test_a_given_list_is_that_list_in_any_order():
    assert set(given(repairs, crews="roofing|glazing")["crews"]) == {"glazing|roofing"}
    assert given(repairs, crews=None)["crews"].fill_null("").to_list() == [""] * 300
    with pytest.raises(TabveilError, match=r"no box 'rofing'. Did you mean 'roofing'"):
        given(repairs, crews="rofing")


def test_an_anchored_column_follows_its_given_anchor_and_cannot_be_given_itself():
    assert given(repairs, drug="warfarin")["dose"].median() == pytest.approx(5, rel=0.1)
    out = given(repairs, called="2022-03-08 09:30")
    assert out["called"].dt.to_string("%F %R").unique().to_list() == ["2022-03-08 09:30"]
    assert (out["done"] - out["called"]).dt.total_minutes().median() == pytest.approx(100, abs=25)
    with pytest.raises(TabveilError, match="Give 'drug' instead"):
        given(repairs, dose=5)
