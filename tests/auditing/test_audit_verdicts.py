"""The audit must be able to say no, and must not cry wolf."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.audits import audited, findings, jittered, population, shuffled
from support.quick import rough

ROWS = 2000
REAL, HOLDOUT, FRESH = (population(ROWS, seed) for seed in range(3))


@pytest.fixture(scope="module")
def full():
    releases = {
        "copy": REAL.sample(fraction=1, shuffle=True, seed=0),
        "jittered": jittered(REAL),
        "a few copied": pl.concat([REAL[:30], FRESH[30:]]),
        "fresh": FRESH,
        "independent": shuffled(FRESH),
    }
    return audited(REAL, releases, holdout=HOLDOUT, target="owner", sensitive="sex")


@pytest.fixture(scope="module")
@rough()
def without_holdout():
    return audited(REAL, {"copy": REAL, "jittered": jittered(REAL), "fresh": FRESH})


def test_a_copy_is_a_leak_by_every_attack(full):
    copy = full["copy"]
    assert copy["verdict"]["risk"] == "leak"
    assert "Do not publish" in copy["verdict"]["headline"]
    assert "row for row" in findings(copy, "bad")
    assert copy["figures"]["exact_copies"] == 1
    assert copy["figures"]["membership_auc"] > 0.99
    assert copy["figures"]["inference_advantage"] > 0.1
    assert copy["figures"]["tv2"] == 0


def test_a_jittered_copy_is_a_leak_with_no_exact_copy(full):
    figures = full["jittered"]["figures"]
    assert full["jittered"]["verdict"]["risk"] == "leak"
    assert figures["exact_copies"] < 0.005
    assert figures["membership_auc"] > 0.9
    assert figures["near_copies"] > 0.5


def test_a_few_copied_rows_are_a_leak_though_the_auc_hardly_moves(full):
    release = full["a few copied"]
    assert release["verdict"]["risk"] == "leak"
    assert release["risk"]["exact"]["found"] == 30
    assert release["figures"]["membership_auc"] < 0.55


def test_a_fresh_sample_scores_well_on_both(full):
    fresh = full["fresh"]
    assert (fresh["verdict"]["risk"], fresh["verdict"]["utility"]) == ("none_found", "good")
    assert "not proof of privacy" in fresh["verdict"]["headline"]
    for attack in fresh["risk"]["membership"]["attacks"]:
        assert attack["auc"]["low"] < 0.5 < attack["auc"]["high"]


def test_what_anyone_could_guess_is_no_leak(full):
    guess = full["fresh"]["risk"]["inference"][0]
    assert guess["members"]["low"] > guess["baseline"]["high"] + 0.2
    assert guess["advantage"]["low"] < 0 < guess["advantage"]["high"]


def test_the_yardsticks_are_what_such_tables_really_score(full):
    for name, yardstick in (("fresh", "real_sample"), ("independent", "independent")):
        for measure in ("tv2", "tv3", "downstream_error", "classifier_auc"):
            errors = full[name]["utility"]["measures"][measure]
            assert errors["release"] == pytest.approx(errors[yardstick], rel=0.2), (name, measure)


def test_independent_columns_are_poor_and_no_leak(full):
    verdict = full["independent"]["verdict"]
    assert (verdict["risk"], verdict["utility"]) == ("none_found", "poor")
    assert verdict["findings"][0]["level"] == "bad"
    assert set(full["independent"]["utility"]["pairs"][0]["columns"]) == {"sex", "height"}


@pytest.mark.usefixtures("rough_fits")
def test_independent_columns_are_poor_even_when_most_pairs_are_unrelated():
    def table(seed):
        codes = np.random.default_rng(seed).integers(4, size=(20, ROWS))
        codes[1] = codes[0]
        return pl.DataFrame({f"c{j}": column for j, column in enumerate(codes)})

    results = audited(table(0), {"independent": shuffled(table(1)), "fresh": table(1)})
    independent, fresh = results["independent"], results["fresh"]
    assert independent["figures"]["tv2"] < 1.2 * fresh["figures"]["tv2"]
    assert independent["utility"]["related_pairs"] == 1
    assert independent["verdict"]["utility"] == "poor"
    assert fresh["verdict"]["utility"] == "good"


def test_copies_are_caught_without_a_holdout(without_holdout):
    risks = {name: release["verdict"]["risk"] for name, release in without_holdout.items()}
    assert risks == {"copy": "leak", "jittered": "leak", "fresh": "incomplete"}


def test_without_a_holdout_it_says_what_cannot_be_had(without_holdout):
    fresh = without_holdout["fresh"]
    assert fresh["figures"]["membership_auc"] is None
    assert "--holdout" in fresh["unmeasured"]["membership_auc"]
    assert "--target" in fresh["unmeasured"]["downstream_error"]
    assert "membership inference" in findings(fresh, "unknown")


@pytest.mark.usefixtures("rough_fits")
def test_copies_by_chance_are_no_leak():
    real, holdout, fresh = (
        t.select("region", "age", "sex", "owner") for t in (REAL, HOLDOUT, FRESH)
    )
    for control in (holdout, None):
        results = audited(real, {"fresh": fresh, "copy": real}, holdout=control)
        exact = results["fresh"]["risk"]["exact"]
        assert exact["share"]["value"] > 0.4
        assert exact["chance"]["value"] == pytest.approx(exact["share"]["value"], abs=0.15)
        assert results["fresh"]["verdict"]["risk"] in ("none_found", "incomplete")
        assert results["copy"]["verdict"]["risk"] == "leak"


@pytest.mark.usefixtures("rough_fits")
def test_a_release_that_copies_the_holdout_too_is_still_a_leak():
    (both,) = audited(REAL, pl.concat([REAL, HOLDOUT]), holdout=HOLDOUT).values()
    assert both["figures"]["membership_auc"] < 0.55
    assert both["verdict"]["risk"] == "leak"
    assert "made from the holdout too" in findings(both, "bad")


@pytest.mark.usefixtures("rough_fits")
def test_exact_marginals_leave_a_trace_that_no_row_shows():
    codes = np.random.default_rng(0).integers(10, size=(40, 600))
    table = pl.DataFrame({f"c{j}": column for j, column in enumerate(codes)})
    (release,) = audited(table[:300], shuffled(table[:300]), holdout=table[300:]).values()
    best, *others = release["risk"]["membership"]["attacks"]
    assert best["name"] == "inflated counts"
    assert best["auc"]["low"] > 0.5
    assert all(attack["auc"]["low"] < 0.5 for attack in others)


def test_a_holdout_from_elsewhere_is_pointed_out():
    older = HOLDOUT[:600].with_columns(pl.col("age") + 10)
    (release,) = audited(REAL[:600], FRESH[:600], holdout=older).values()
    assert "holdout is not like the real table" in findings(release, "unknown")


@pytest.mark.usefixtures("rough_fits")
def test_a_lost_group_heads_the_list():
    (release,) = audited(REAL, FRESH.filter(pl.col("region") != "west")).values()
    worst = release["utility"]["subgroups"][0]
    assert (worst["column"], worst["value"], worst["released_share"]) == ("region", "west", 0)
    assert worst["real_rows"] == (REAL["region"] == "west").sum()
    assert "region = west" in findings(release, "warn")


@pytest.mark.usefixtures("rough_fits")
def test_real_ids_are_a_leak_and_new_ones_are_not():
    def named(table, start):
        return table[:400].with_columns(email=pl.format("p{}@example.org", pl.row_index() + start))

    real = named(REAL, 0).with_row_index("row")
    releases = {
        "real ids": named(FRESH, 0),
        "new ids": named(FRESH, 400).with_row_index("row"),
        "renamed copy": named(REAL, 400),
    }
    results = audited(real, releases)
    assert "400 values of 'email'" in findings(results["real ids"], "bad")
    assert results["new ids"]["verdict"]["risk"] == "incomplete"
    assert results["new ids"]["verdict"]["utility"] == "good"
    assert results["renamed copy"]["figures"]["exact_copies"] == 1


@pytest.mark.usefixtures("rough_fits")
@pytest.mark.parametrize(
    ("name", "form", "each"), [("patient_id", "{}7", 3), ("to", "{}@a.org", 12)]
)
def test_real_ids_are_a_leak_though_each_has_several_rows(name, form, each):
    def named(table, start):
        return table[:360].select(
            "age", pl.format(form, pl.row_index() // each + start).alias(name)
        )

    results = audited(named(REAL, 100), {"real": named(FRESH, 100), "new": named(FRESH, 500)})
    assert f"{360 // each} values of {name!r}" in findings(results["real"], "bad")
    assert results["new"]["verdict"]["risk"] == "incomplete"


@pytest.mark.usefixtures("rough_fits")
def test_with_a_person_column_people_are_the_trials():
    def visits(table, start):
        people = table[:300].with_columns(id=pl.row_index() + start)
        return pl.concat([people] * 3)

    real, holdout = visits(REAL, 0), visits(HOLDOUT, 300)
    releases = {"copy": real.drop("id"), "fresh": FRESH[:900]}
    results = audited(real, releases, holdout=holdout, person="id")
    risk = results["copy"]["risk"]
    assert (risk["membership"]["members"], risk["exact"]["tried"]) == (300, 300)
    assert results["copy"]["figures"]["exact_copies"] == 1
    assert results["fresh"]["verdict"]["risk"] == "none_found"
    assert results["fresh"]["verdict"]["utility"] == "good"


@pytest.mark.usefixtures("rough_fits")
def test_the_same_tables_give_the_same_figures_alone_or_side_by_side(without_holdout):
    assert tabveil.audit(REAL, FRESH).figures == {"release": without_holdout["fresh"]["figures"]}
