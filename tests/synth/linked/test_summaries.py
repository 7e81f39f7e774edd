"""Analyses of a value for each person, worked out from their rows."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.bleeds import SCHEMA, bleeds
from support.noise import SeededNoise
from support.quick import quick_fits, rough
from tabveil import TabveilError
from tabveil.api import estimating, synthesis
from tabveil.columns.encode.expressions import Value
from tabveil.columns.encode.summaries import Population
from tabveil.rules.summaries import summaries_named
from tabveil.rules.tables import Names
from tabveil.synth.analyses import measure
from tabveil.synth.linked import agreement, analyses

FIRST = "min(drugs.day, drugs.what %in% c('celecoxib', 'diclofenac'))"
BLED = f"any(conditions.what == 'bleed' & conditions.day - {FIRST} BETWEEN 0 AND 100)"
TOOK = "any(drugs.what = 'celecoxib')"
FORMULA, REAL = f"{BLED} ~ {TOOK}", bleeds(2000, 0)
NAMES = Names(
    {"people": ["end"], "visits": ["day"], "labs": ["value"], "calls": ["at"]},
    {"people": None, "visits": "people", "labs": "visits", "calls": "people"},
)


def waits(tables):
    """For each patient: whether they took celecoxib, and the days from their drug to a bleed."""
    first = tables["drugs"].filter(pl.col("what").is_in(["celecoxib", "diclofenac"]))
    both = first.join(tables["conditions"].filter(what="bleed"), on="id", how="left")
    days = (both["day_right"] - both["day"]).dt.total_days()
    return (both["what"] == "celecoxib").to_numpy(), days.to_numpy()


def log_odds_ratio(tables):
    took, days = waits(tables)
    with_it, without = ((days[x] <= 100).mean() for x in (took, ~took))
    return np.log(with_it / (1 - with_it) * (1 - without) / without)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("count(visits)", [2, 1, 0]),
        ("any(day > 4)", [1, 0, 0]),
        ("sum(value)", [3, 0, 0]),
        ("mean(value, day < 4)", [1.5, np.nan, np.nan]),
        ("max(day, day < 9, end)", [5, 20, 30]),
        ("count(at > min(day) AND at < people.end)", [1, 0, 0]),
    ],
)
def test_each_person_has_the_value_of_their_own_rows(text, wanted):
    ups = {"people": [0, 1, 2], "visits": [0, -1, 1, 0], "labs": [0, 0, 1, 2], "calls": [0, 0, 2]}
    cells = {"end": [10, 20, 30], "day": [1, 0, np.nan, 5], "value": [1, 2, 50, np.nan]}
    cells["at"] = [3, 11, 4]
    people = Population(
        {name: np.array(x) for name, x in ups.items()},
        lambda place: Value("number", np.array(cells[place[1]], float)),
    )
    np.testing.assert_array_equal(summaries_named([text], NAMES)[0].of(people).numbers, wanted)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("any(drugs.day < conditions.day)", "put another's column in a call of its own"),
        ("any(sex = 'f')", "no column of a table below 'patients'"),
        ("any(drugs.wat = 'x')", "Did you mean 'drugs.what'"),
        ("any(what = 'x')", "Write drugs.what or conditions.what"),
        ("count()", r"Write any\(test\)"),
        ("min(drugs.day, TRUE, drugs.day)", "Name columns of 'patients'"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_spent(text, message, tmp_path):
    ledger = tmp_path / "ledger.json"
    with pytest.raises(TabveilError, match=message):
        tabveil.synthesize(REAL, epsilon=1, schema=SCHEMA, analyses=f"{text} ~ sex", ledger=ledger)
    assert not ledger.exists()


def test_it_is_declared_saved_estimated_and_verified(tmp_path, monkeypatch):
    for module in (synthesis, estimating):
        monkeypatch.setattr(module, "ExactNoise", lambda: SeededNoise(0))
    monkeypatch.setattr("tabveil.synth.analyses.agreement._LEAST_SPARE", 1000)
    monkeypatch.setattr(measure, "_POOL_ROWS", (4000, 4000))
    monkeypatch.setattr(analyses, "_FITTING_ROWS", 2000)
    with quick_fits(2000, 6):
        options = {"schema": SCHEMA, "analyses": FORMULA, "seed": 0, "save": tmp_path / "r.tvl"}
        tabveil.synthesize(REAL, epsilon=20, **options)
    release = tabveil.load(tmp_path / "r.tvl")
    _, (*_, term, value, se) = release.estimate(FORMULA).select("term", "estimate", "se").rows()
    assert (term, value) == (TOOK, pytest.approx(log_odds_ratio(REAL), abs=0.2))
    assert 0.1 < se < 0.25
    made = release.sample(2000, seed=0)
    assert len(made["patients"]) == 2000 and made["drugs"]["id"].is_sorted()
    first = pl.col("day").filter(pl.col("what").is_in(["celecoxib", "diclofenac"])).min()
    drugs = made["drugs"].group_by("id").agg(first, took=(pl.col("what") == "celecoxib").any())
    both = drugs.join(made["conditions"].filter(what="bleed"), on="id")
    soon = both.filter((pl.col("day_right") - pl.col("day")).dt.total_days().is_between(0, 100))
    bled, took = (
        made["patients"]["id"].is_in(x["id"].implode()).to_numpy()
        for x in (soon, drugs.filter("took"))
    )
    odds = [bled[x].mean() / (1 - bled[x].mean()) for x in (took, ~took)]
    assert np.log(odds[0] / odds[1]) == pytest.approx(value, abs=0.06)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="too few people to match"):
        patch.setattr(agreement, "_DRAWS", 1)
        patch.setattr(agreement, "_MOVED", -1)
        assert len(release.sample(200, seed=0)["patients"]) == 200
    wait = f"I(min(conditions.day, conditions.what = 'bleed') - {FIRST}) ~ 1"
    assert release.estimate(wait)["se"].to_list() == [None]
    (days,) = tabveil.verify(release, REAL, wait, epsilon=20)["estimate"]
    assert days == pytest.approx(np.nanmean(waits(REAL)[1]), abs=3)


def test_the_audit_fits_it_on_each_side_and_plan_counts_its_terms():
    real, harmless = bleeds(500, 0), bleeds(500, 1, risk=0.1)
    schema = SCHEMA | {"analyses": {"bleeds": {"y": BLED, "x": [TOOK]}}}
    with rough():
        (release,) = tabveil.audit(real, harmless, schema=schema).to_dict()["releases"]
    level, effect = release["tables"]["patients"]["analyses"][0]["effects"]
    assert level["term"] == "(intercept)"
    assert effect["real"]["value"] == pytest.approx(log_odds_ratio(real))
    assert effect["released"]["value"] == pytest.approx(log_odds_ratio(harmless))
    assert effect["state"] in ("lost", "off")
    plan = tabveil.plan(schema, 2000, 1, analyses="count(drugs) ~ sex")
    assert "5 measured columns" in plan.notes[0] and plan.table["width of bleeds"][0] > 1
