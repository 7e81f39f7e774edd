"""What the output's format cannot hold is refused before the ledger is charged."""

from unittest import mock

import polars as pl
import pytest

from support.runs import synth
from tabveil import TabveilError
from tabveil.io import write
from tabveil.runtime import limits
from tabveil.synth.run import opening

PEOPLE = pl.DataFrame({"id": range(100), "sex": ["F", "M"] * 50})
VISITS = pl.DataFrame({"who": [*range(100)] * 3, "ward": ["a", "b", "c"] * 100})
LONG, SPENDS = "x" * 2**15, "spends"


def database(ward_rows=3, ward_name="", **visits):
    codes = ["a", "b", "c", *map(str, range(3, ward_rows))]
    wards = pl.DataFrame({"code": codes, "note": ward_name})
    links = {"parent": "people", "link": "who", "lookups": {"ward": "wards"}}
    tables = {"people": {"key": "id"}, "visits": links | visits}
    tables["wards"] = {"key": "code", "public": True}
    return {"people": PEOPLE, "visits": VISITS, "wards": wards}, {"schema": {"tables": tables}}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The refusal, or SPENDS if a run gets as far as that."""

    def run(data, options, name, **more):
        with pytest.raises(TabveilError) as refusal:
            synth(data, output=tmp_path / name, **options, **more)
        return str(refusal.value)

    monkeypatch.setattr(opening, "checkpoint", mock.Mock(side_effect=TabveilError(SPENDS)))
    monkeypatch.setattr(write, "SHEET_ROWS", 250)
    monkeypatch.setattr(limits, "OUTPUT_CELLS", 500)
    return run


def test_a_child_table_with_more_rows_than_a_sheet(run):
    assert "In the table 'visits': A sheet holds" in run(*database(), "out.xlsx")
    assert "In the table 'visits': A sheet holds" in run(*database(), "out.xlsx", rows=90)
    assert run(*database(), "out.xlsx", rows=80) == SPENDS
    assert run(*database(max_rows=2), "out.xlsx") == SPENDS
    assert run(*database(), "out.db") == SPENDS


def test_a_refusal_that_follows_from_the_number_of_real_rows_is_confidential(run):
    assert run(*database(), "out.xlsx").startswith("Confidential, not for publication: ")
    assert "Confidential" not in run(PEOPLE, {}, "out.sav", rows=251)


def test_a_public_table_that_a_sheet_cannot_hold(run):
    assert "In the table 'wards': A sheet holds" in run(*database(251), "out.xlsx", rows=9)
    assert "In the table 'wards': A cell" in run(*database(ward_name=LONG), "out.xlsx", rows=9)


def test_one_table(run):
    assert "made in memory" in run(VISITS, {"unit": "row"}, "out.dta")
    assert "made in memory" in run(PEOPLE, {}, "out.sav", rows=251)
    assert run(VISITS, {"person": "who", "max_rows": 3}, "out.dta") == SPENDS
    assert run(VISITS, {"unit": "row"}, "out.xlsx") == SPENDS
    assert "column 2 has more than" in run(PEOPLE.rename({"sex": LONG}), {}, "out.xlsx")
    schema = {"columns": {"sex": {"values": ["F", "M", LONG]}}}
    assert "'sex' has more than 32,767 bytes" in run(PEOPLE, {"schema": schema}, "out.sav")
