"""Mistakes that the schema or the header shows are refused before any budget is spent."""

import pytest

import tabveil
from tabveil.columns.schema import load_schema
from tabveil.columns.slips import slip_in
from tabveil.io.read.cells import Storage
from tabveil.synth.analyses import declaring

COLUMNS = {
    "sex": {"values": ["F", "M"]},
    "stage": {"values": [1, 2, 3]},
    "age": {"type": "integer", "min": 0, "max": 100},
}
HEADER = [*map(Storage, ("sex", "stage", "age", "sbp", "ward")), Storage("came", "date", "Date")]


def check(**entry):
    schema = load_schema({"columns": COLUMNS, "analyses": {"m": {"y": "sbp"} | entry}})
    declaring.check(schema.analyses, HEADER, schema, None)


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("20 <= age <= 30", "Join them with AND"),
        ("sex = 'F' OR NOT (a = b = c)", "Join them with AND"),
        ("(20 <= age) <= 30", "Join two comparisons"),
        ("ward = 1 OR 2", "each comparison in full"),
        ("sex = ('F' OR 'M')", "each comparison in full"),
        ("age <> NULL", "IS NOT NULL"),
        ("age NOT IN (1, NULL)", "IS NOT NULL"),
        ("ward = ''", "IS NULL"),
        ("age BETWEEN 30 AND 20", "Swap"),
        ("came BETWEEN '2021-01-01' AND DATE '2020-01-01'", "Swap"),
        ("age IN (20-30)", "BETWEEN"),
        ("came > 2020-01-31", "DATE '2020-01-31'"),
        ("came > 31/01/2020", "DATE '2020-01-31'"),
        ("came > DATE '2020-13-45'", "no date"),
        ("'age' > 30", "double"),
        ("sbp / 'age' > 2", "double"),
        ("age > sbp --5", "comment"),
    ],
)
def test_sql_that_means_something_else_is_named(text, remedy):
    assert remedy in slip_in(text)


@pytest.mark.parametrize(
    "text",
    [
        "20 <= age AND age <= 30",
        "(age > 60) = (sbp > 140)",
        "age > 60 = TRUE OR flag",
        "a IS NULL = (b IS NULL)",
        "(age > 60) + (sbp > 140) >= 2",
        "born < 2024 - 65 -- pensioners",
        "came - '2020-01-31' BETWEEN -5 AND 5",
        "at > TIME '08:30' AND ward <> ''",
    ],
)
def test_sound_sql_passes(text):
    assert slip_in(text) is None


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"where": "20 <= age <= 30"}, "chains comparisons"),
        ({"x": ["ward*sex"]}, "'sex' is a category"),
        ({"where": "sex"}, "'sex' is a category"),
        ({"x": ["sex = 1"]}, "'sex' is a category"),
        ({"y": "sex = 'male'", "x": ["ward"]}, "no value 'male'"),
        ({"where": "sbp > 0 AND stage IN (1, 4)"}, "no value 4"),
        ({"y": "age > 100"}, "never true"),
        ({"where": "sbp < 90 AND sbp > 140"}, "never true"),
        ({"x": ["sex <> 'F' OR sex <> 'M'"]}, "always true"),
        ({"where": "came > 2020"}, "no number"),
        ({"y": "age", "model": "logistic", "x": ["ward"]}, "must be 0 or 1"),
        ({"y": "sex = 'M'", "x": ["sex", "ward"]}, "follows from 'sex'"),
        ({"x": ["ward", "Ward"]}, "twice"),
        ({"x": ["'age'"]}, "names no column"),
        ({"time": "came"}, "no length of time"),
        ({"time": "age > 5"}, "time is a condition"),
    ],
)
def test_a_mistake_is_refused_though_other_columns_are_undeclared(entry, message):
    with pytest.raises(tabveil.TabveilError, match=message):
        check(**entry)


@pytest.mark.parametrize(
    "entry",
    [
        {"x": ["age * (sex = 'M')", "stage * age", "stage = '2'", "ward = 'north'"]},
        {"model": "logistic", "x": ["age >= 100", "age IS NULL"], "where": "age >= 0"},
        {"model": "mean", "x": ["ward", "sex", "came > DATE '2020-01-01'"], "where": "ward"},
        {"y": "age BETWEEN 30 AND 40", "x": ["age"], "time": "ward"},
    ],
)
def test_what_the_rows_may_bear_out_passes(entry):
    check(**entry)
    with pytest.raises(tabveil.TabveilError, match="not a released column"):
        check(**entry | {"y": "absent"})


def test_a_plan_takes_any_name_that_a_synthesis_would():
    declared = {"analyses": {"m": {"y": "% fat", "x": ["dose (mg)", "age * age"]}}}
    plan = tabveil.plan(declared, 5000, 1, columns=8, analyses="cost_$ ~ age + pay/h + größe#")
    assert plan.table["width of m"][0] < plan.table["width of cost_$ ~ age + pay/h + größe#"][0] * 2
    assert "'% fat', 'dose (mg)', 'age', 'cost_$', 'pay/h', 'größe#'" in " ".join(plan.notes)
