"""The card of linked tables or histories names the true unit, and what lies outside it."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import tabveil
from support.pages import words
from support.quick import quick_fits
from support.runs import altered, synth
from tabveil.synth.linked import card

HOSTILE = "<img src=x>"
SCHEMA = {
    "rules": {"always": ["visits.day >= patients.joined"]},
    "analyses": {"late": {"y": "day > 4", "x": ["joined"]}},
    "tables": {
        "patients": {"key": "id", "columns": {"joined": {"values": [0, 1], "missing": []}}},
        "visits": {
            "parent": "patients",
            "order": "day",
            "max_rows": 3,
            "lookups": {"ward": HOSTILE},
            "columns": {"day": {"type": "integer", "min": 0, "max": 9, "missing": []}},
        },
        HOSTILE: {"key": "ward", "public": True},
    },
}


def tables():
    rng, ids = np.random.default_rng(0), np.arange(1500).repeat(3)
    visits = {"id": ids, "day": np.tile([1, 4, 7], 1500) + rng.integers(3, size=ids.size)}
    return {
        "patients": pl.DataFrame({"id": ids[::3], "joined": rng.integers(2, size=1500)}),
        "visits": pl.DataFrame(visits | {"ward": np.array(["a", "b"])[ids % 2]}),
        HOSTILE: pl.DataFrame({"ward": ["a", "b"], "beds": [10, 20]}),
    }


def test_the_card_of_a_database(tmp_path):
    with quick_fits(1000, 2):
        release = synth(tables(), 4.0, schema=SCHEMA, save=tmp_path / "r.tvl")
    page = release.card()
    assert page == tabveil.load(tmp_path / "r.tvl").card()
    assert "<img" not in page
    assert "Nothing below is guaranteed" in words(page)
    guarantee = replace(release.guarantee, private=True)
    text = words(card.render(replace(release._record, guarantee=guarantee)))
    for fact in (
        "A row of patients, with all its descendants",
        f"declared {HOSTILE} public. That table is real, released whole with no noise, and outside",
        "drawn from it, apart from the public tables",
        f"To patients, by id. In the order of day. Looks up {HOSTILE}, by ward.",
        "The same for siblings: ward 3 3 up to 3",
        "late visits Logistic regression",
        "made to agree only with analyses of patients",
        "have the publisher measure it with tabveil verify",
        "Here only a declared or verified analysis has an interval",
        '"day" >= "patients.joined"',
        "Counting rows against their parents",
        "Each person counts once",
    ):
        assert fact in text
    steps = re.findall(r" (\d+) [\d.e-]+ ([\d.]+)%", text.partition("Where the budget went")[2])
    assert sum(int(answers) for answers, _ in steps) == len(release.guarantee.charges)
    spent = sum(x.rho for x in guarantee.charges) / guarantee.rho
    assert sum(float(share) for _, share in steps) == pytest.approx(100 * spent, abs=0.5)
    assert "verify" in release.estimate("ward ~ joined")["note"][0]


def test_the_card_of_a_long_table_speaks_of_one_table():
    schema = {"columns": SCHEMA["tables"]["visits"]["columns"], "rules": {"always": ["day >= id2"]}}
    table = tables()["visits"].select("id", "day", id2=pl.col("id") % 2)
    text = words(synth(table, 4.0, schema=schema, person="id", order="day").card())
    for fact in ("All rows with one id", "person's rows id2", 'day >= "id2"'):
        assert fact in text.replace('"day"', "day")
    assert "people.id2" not in text
    assert "public table" not in text


def test_shares_and_counts_are_over_people_however_many_rows_they_have():
    """One person in ten has 20 rows, all in ward b, which so has 69% of the rows."""
    person = np.repeat(np.arange(3000), np.where(np.arange(3000) % 10 == 0, 20, 1))
    table = pl.DataFrame({"id": person, "ward": np.where(person % 10 == 0, "b", "a")})
    table = table.with_columns(late=pl.int_range(pl.len()) % 2)
    columns = {"ward": {"values": ["a", "b"], "missing": []}}
    release = synth(table, 4.0, schema={"columns": columns}, person="id", max_rows=5)
    share, text = release.estimate(shares="ward", level=0.999).row(1, named=True), release.card()
    assert 0.06 < share["low"] < 0.1 < share["high"] < 0.14
    assert "over people" in share["note"] and "Each person counts once" in words(text)
    count = re.search(r'title="b">b</span>.*?<small>(\d+)</small>', text)
    assert int(count[1]) == pytest.approx(300, abs=40)
    assert release.estimate(shares=[("ward", "late")])["low"].is_null().all()

    # As in a file that was saved without them.
    release = altered(release, person_counts=())
    assert release.estimate(shares="ward")["low"].is_null().all()
    assert "They have no interval" in words(release.card())
