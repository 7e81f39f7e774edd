"""Public tables, and the columns that look them up."""

import numpy as np
import polars as pl
import pytest

from support.quick import quick_fits
from support.runs import synth
from tabveil import TabveilError

PEOPLE = 3000
RNG = np.random.default_rng(0)


def release_of(wards, columns=None, **lookups):
    tables = {
        "patients": pl.DataFrame({"id": range(PEOPLE), **lookups}),
        "wards": pl.DataFrame({"code": ["250", "250.0", "x"], **wards}),
    }
    schema = {
        "patients": {"key": "id", "lookups": dict.fromkeys(lookups, "wards")},
        "wards": {"key": "code", "public": True, "columns": columns or {}},
    }
    with quick_fits():
        return synth(tables, 2, schema={"tables": schema}).sample(seed=0)


def test_a_blank_is_a_value_and_keys_keep_their_spelling():
    out = release_of(
        {},
        always=RNG.choice(["250", "250.0"], PEOPLE),
        seldom=[None if x < 0.8 else "x" for x in RNG.random(PEOPLE)],
        never=pl.Series([None] * PEOPLE, dtype=pl.String),
    )["patients"]
    assert len(out) == pytest.approx(PEOPLE, rel=0.02)
    assert (out["always"] == "250.0").mean() == pytest.approx(0.5, abs=0.04)
    blanks = [out[name].null_count() / len(out) for name in ("always", "seldom", "never")]
    assert blanks == [0, pytest.approx(0.8, abs=0.03), pytest.approx(1, abs=0.02)]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("LastName", ["a", "b", "c"]),
        ("c1", ["a@example.org", "b@example.org", "c@example.org"]),
        ("c2", ["12 High Street", "7 Mill Lane", "301 Park Ave"]),
        ("c3", ["+1 202 555 0101", "+1 202 555 0102", "(202) 555-0103"]),
    ],
)
def test_a_table_that_identifies_people_is_not_public(name, cells):
    with pytest.raises(TabveilError, match=f"seems to identify people: '{name}'") as refusal:
        release_of({name: cells}, ward=["x"] * PEOPLE)
    assert cells[0] + "'" not in str(refusal.value)


def test_unless_each_such_column_is_dropped_or_declared_public():
    wards = {"phone": ["1", "2", "3"], "email": ["a", "b", "c"]}
    said = {"phone": {"public": True}}
    with pytest.raises(TabveilError, match=r"people: 'email' \(by its name\)\. "):
        release_of(wards, said, ward=["x"] * PEOPLE)
    out = release_of(wards, said | {"email": {"type": "drop"}}, ward=["x"] * PEOPLE)
    assert out["wards"].columns == ["code", "phone"]


@pytest.mark.parametrize(
    ("name", "column", "entry", "words"),
    [
        ("customers", "hiv", {}, "'hiv' .in a table of people"),
        ("visits", "patient_id", {}, "'patient_id' .ids of people"),
        ("visits", "pnr", {}, "'pnr' .ids of people"),
        ("wards", "beds", {"columns": {"code": {"type": "drop"}}}, "which is dropped"),
    ],
)
def test_nor_is_a_table_of_people_or_of_their_rows_or_a_dropped_key(name, column, entry, words):
    tables = {
        "top": pl.DataFrame({"pnr": range(9), "ward": "x"}),
        name: pl.DataFrame({"code": ["x"], column: 1}),
    }
    schema = {
        "top": {"key": "pnr", "lookups": {"ward": name}},
        name: {"key": "code", "public": True, **entry},
    }
    with pytest.raises(TabveilError, match=words):
        synth(tables, schema={"tables": schema})


def test_rare_keys_come_from_their_chapter_and_a_total_follows_the_listed_price():
    """Each of 300 codes has about 7 rows, far below the noise. The other chapters have none."""
    codes = [f"{chapter}{i:03}" for chapter in "ABCDEF" for i in range(300)]
    menu = pl.DataFrame({"code": codes, "price": RNG.integers(100, 9000, len(codes)) / 100})
    rows = menu[np.where(RNG.random(4000) < 0.5, 300, RNG.integers(300, 600, 4000))]
    rows = rows.with_columns(count=RNG.integers(1, 10, 4000))
    rows = rows.with_columns(total=(pl.col("price") * pl.col("count")).round(2))
    schema = {"orders": {"lookups": {"code": "menu"}}, "menu": {"key": "code", "public": True}}
    tables = {"orders": rows.to_pandas(), "menu": menu.to_pandas()}
    with quick_fits():
        out = synth(tables, 4, schema={"tables": schema}).sample(seed=0)["orders"]
    assert set(out["code"].str[0]) == {"B"} and out["code"].nunique() > 200
    assert (out["code"] == "B000").mean() == pytest.approx(0.5, abs=0.03)
    both = out.merge(tables["menu"], on="code")
    assert (both["price_x"] == both["price_y"]).all()
    assert np.allclose(out["total"], out["price"] * out["count"])
