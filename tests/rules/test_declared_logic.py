"""`derived`, `asked_if` and `cuts`, the same logic as rules, and domains that stay as declared."""

import polars as pl
import pytest

from support.runs import synth
from support.studies import ASKED, BMI, breaking, examinations, study, study_of
from tabveil import TabveilError
from tabveil.privacy.curator import Curator


@pytest.fixture(scope="module")
def declared():
    return study_of(examinations)


@pytest.fixture(scope="module", params=["keys", "rules"])
def either(request):
    if request.param == "keys":
        return study_of(examinations)
    rules = [f"bmi = {BMI}", f"({ASKED}) OR births IS NULL"]
    return study(examinations().drop("systolic", "blood"), schema={"rules": {"always": rules}})


def test_an_equation_holds_to_the_last_digit(either):
    fake = either.fake.drop_nulls(["bmi", "weight", "height"])
    assert len(fake) > 0.6 * len(either.fake)
    assert (fake["bmi"] - fake["weight"] / fake["height"] ** 2 * 1e4).abs().max() < 0.0501
    assert fake["bmi"].mean() == pytest.approx(either.real["bmi"].mean(), abs=0.4)


def test_only_those_who_were_asked_answer(either):
    assert breaking(either.fake, f"({ASKED}) OR births IS NULL") == 0
    assert either.fake.drop_nulls("births")["age"].min() == 20


@pytest.mark.parametrize("name", ["bmi", "weight", "height", "births"])
def test_logic_does_not_raise_a_missing_share(name, either):
    before, after = (table[name].is_null().mean() for table in (either.real, either.fake))
    assert after == pytest.approx(before, abs=0.02)


def test_a_derived_cell_is_missing_just_where_an_input_is(declared):
    fake = declared.fake
    assert (fake["bmi"].is_null() == (fake["weight"] + fake["height"]).is_null()).all()


def test_a_derived_column_is_never_measured(declared):
    assert not [table for table in declared.release.marginals() if "bmi" in table.columns]


def test_no_bin_straddles_a_cut(declared):
    spans = declared.release.marginal("age")["age"].str.extract_all(r"\d+").to_list()
    assert {"18", "65"} <= {span[0] for span in spans if span}
    for cut in (18, 65):
        before, after = ((table["age"] >= cut).mean() for table in (declared.real, declared.fake))
        assert after == pytest.approx(before, abs=0.01)


@pytest.mark.parametrize(("name", "value"), [("systolic", 70), ("systolic", 240), ("blood", "AB")])
def test_declared_bounds_and_values_are_never_narrowed(name, value, declared):
    cells = declared.release.marginal(name)[name]
    assert cells.str.contains(rf"\b{value}\b").any()


def test_a_declared_range_keeps_the_datas_tails(declared):
    real, fake = declared.real["systolic"], declared.fake["systolic"]
    assert fake.is_between(70, 240).all()
    for level in (0.01, 0.5, 0.99):
        assert fake.quantile(level) == pytest.approx(real.quantile(level), abs=3)


MISTAKES = [
    ("bmi", {"derived": 5}, "derived must be text"),
    ("bmi", {"derived": " "}, "derived must be text"),
    ("bmi", {"derived": "weight /"}, "not a SQL expression"),
    ("bmi", {"derived": "wieght * 2"}, "Did you mean 'weight'"),
    ("bmi", {"derived": "SIN(weight)"}, "not supported"),
    ("bmi", {"derived": "bmi + 1"}, "derived from itself"),
    ("bmi", {"derived": "age", "asked_if": "age > 1"}, "neither derived nor"),
    ("blood", {"type": "category", "derived": "age > 5"}, "needs its values"),
    ("births", {"asked_if": True}, "asked_if must be text"),
    ("births", {"asked_if": "age + 1"}, "not a SQL condition"),
    ("births", {"asked_if": "sex = F"}, "not a released column"),
    ("births", {"asked_if": "age > 1", "missing": []}, "neither derived nor"),
    ("age", {"cuts": 18}, "cuts must be a list"),
    ("age", {"cuts": ["18"]}, "cuts must be a number"),
    ("age", {"cuts": [float("nan")]}, "cuts must be a number"),
    ("age", {"cuts": list(range(61))}, "at most 60"),
    ("age", {"type": "integer", "cuts": [17.5]}, "whole number"),
    ("blood", {"type": "category", "cuts": [1]}, "cuts needs type"),
    ("weight", {"unit": "kg"}, "unit needs type"),
    ("weight", {"type": "real", "unit": 5}, "unit must be text"),
    ("weight", {"type": "real", "unit": "{} kg"}, "unit must be the word"),
]


@pytest.mark.parametrize(("name", "entry", "message"), MISTAKES)
def test_a_mistake_is_named_before_any_budget_is_spent(name, entry, message, monkeypatch):
    monkeypatch.setattr(Curator, "_pay", lambda *_: pytest.fail("budget was spent"))
    with pytest.raises(TabveilError, match=message) as refusal:
        synth(examinations(50), schema={"columns": {name: entry}})
    assert "\n" not in str(refusal.value)


def test_a_derived_category_and_a_column_derived_from_it():
    entries = {
        "adult": {"values": [False, True], "derived": "age >= 18"},
        "fare": {"type": "integer", "derived": "5 + 7 * adult"},
        "age": {"type": "integer", "min": 0, "max": 29, "missing": []},
    }
    table = pl.DataFrame({"fare": 0, "adult": False, "age": [*range(30)] * 50})
    out = synth(table, schema={"columns": entries}).sample(seed=0)
    assert set(out.select("fare", "adult", pl.col("age") >= 18).rows()) == {
        (5, False, False),
        (12, True, True),
    }


@pytest.mark.parametrize("word", ["", "NA", "?"])
def test_is_null_holds_of_a_missing_cell_however_the_file_spells_it(word, tmp_path, rough_fits):
    age = pl.int_range(4000) % 80
    status = pl.when(age < 20).then(pl.lit(word)).otherwise(pl.format("s{}", age % 2))
    pl.select(age=age, status=status).write_csv(path := tmp_path / "a.csv", quote_style="never")
    rules = {"always": ["age >= 20 OR status IS NULL"]}
    rows = synth(path, 3.0, schema={"rules": rules}).sample(seed=0).fill_null("")
    children = rows.filter(pl.col("age").cast(int) < 20)
    assert children.height / rows.height == pytest.approx(0.25, abs=0.03)
    assert set(children["status"]) == {word}
