"""A column of people's ids that repeat is found, and one of codes, places or amounts is not."""

import uuid

import numpy as np
import polars as pl
import pytest

from support.runs import clinic
from tabveil.io.read.source import open_source
from tabveil.privacy.repeated import repeated_id
from tabveil.runtime import limits

ROWS, PEOPLE = 3000, 1000
RNG = np.random.default_rng(0)
OWNER = RNG.integers(PEOPLE, size=ROWS)
SEX = RNG.choice(["f", "m"], PEOPLE)[OWNER]


def each(values):
    return np.array(list(values))[OWNER]


def found(name, cells, **others):
    table = clinic(len(cells)).with_columns(pl.Series(name, cells), **others)
    return repeated_id(open_source(table))


@pytest.mark.parametrize(
    "name",
    ["patient_id", "PatientID", "USUBJID", "mrn", "Kunde Nr.", "id_student", "subject", "id"],
)
def test_a_name_shows_it(name):
    assert found(name, OWNER) == name
    assert found(name, np.arange(ROWS)) is None


@pytest.mark.parametrize(
    "cells",
    [
        each(f"MRN{i:06}" for i in range(PEOPLE)),
        each(str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(PEOPLE)),
        each(f"n{i}@example.org" for i in range(PEOPLE)),
        each(RNG.integers(10**9, 10**10, PEOPLE)),
        np.sort(OWNER),
        np.tile(np.arange(PEOPLE), 3),
        np.tile(["".join(RNG.choice(list("abcdefgh"), 9)) for _ in range(PEOPLE)], 3),
    ],
    ids=["record numbers", "hashes", "e-mail", "long numbers", "runs", "a panel", "tokens"],
)
def test_the_values_show_it(cells):
    assert found("x", cells) == "x"


@pytest.mark.parametrize("mould", ["01-701-{}", "01.{}", "12-05-{}"])
def test_a_named_id_may_look_like_a_date_or_a_number(mould):
    assert found("USUBJID", each(mould.format(1001 + i) for i in range(PEOPLE))) == "USUBJID"


def test_names_that_no_list_has_are_shown_by_their_column():
    cells = each("Zq " + "".join(RNG.choice(list("abcdefgh"), 7)) for _ in range(PEOPLE))
    assert found("patient_name", cells, sex=pl.Series(SEX)) == "patient_name"


def test_shuffled_running_numbers_are_shown_by_a_trait_that_goes_with_them():
    assert found("x", OWNER, sex=pl.Series(SEX)) == "x"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", RNG.lognormal(10, 1, ROWS).round(-2).astype(int)),
        ("x", RNG.lognormal(12, 0.3, ROWS).astype(int)),
        ("x", RNG.uniform(0, 9, ROWS).round(2)),
        ("x", np.sort(RNG.normal(500, 100, ROWS).astype(int))),
        ("x", [f"E{x:03}" for x in RNG.zipf(1.3, ROWS) % 999]),
        ("x", 20200000 + 100 * RNG.integers(1, 13, ROWS) + RNG.integers(1, 29, ROWS)),
        ("zip", each(RNG.integers(10**4, 10**5, PEOPLE))),
        ("hospital_id", OWNER),
        ("diagnosis_concept_id", each(RNG.integers(10**6, 10**7, PEOPLE))),
        ("patient", RNG.choice(["yes", "no"], ROWS)),
        ("patient_age", RNG.integers(100, size=ROWS)),
    ],
)
def test_amounts_codes_days_and_places_are_no_ids(name, cells):
    assert found(name, cells) is None


@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.parametrize(("room", "form"), [(30_000, "{}"), (30_000, "01.{}1"), (10**7, "{}")])
def test_one_repeat_far_apart_in_a_streamed_file(
    twice, room, form, small_parts, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "TEXTS_BYTES", room)
    ids = [None, None, *map(form.format, [*range(25_000), 20_500 if twice else 10**6]), None]
    pl.DataFrame({"patient_id": ids, "n": 1}).write_csv(tmp_path / "in.csv")
    source = open_source(tmp_path / "in.csv")
    assert source.table is None
    assert room > 30_000 or "patient_id" in source.value_counts.partial
    assert repeated_id(source) == ("patient_id" if twice else None)
