"""`estimate --since`: the change between two releases."""

import math

import polars as pl
import pytest

from support.runs import CLINIC_SCHEMA, clinic, synth
from support.shell import command
from tabveil import TabveilError

FORMULA = "visits ~ smoker + ward"


def next_year(rows, seed):
    """Smokers come once more, and everyone is in the same wards as before."""
    more = (pl.col("visits") + (pl.col("smoker") == "yes")).clip(0, 9)
    return clinic(rows, seed).with_columns(visits=more)


@pytest.fixture(scope="module")
def years():
    first = synth(clinic(), 3, schema=CLINIC_SCHEMA, analyses=FORMULA)
    return first, synth(
        next_year(5000, 1), 3, 1, schema=CLINIC_SCHEMA, analyses=FORMULA, prior=first
    )


def test_a_change_is_found_where_there_is_one_and_only_there(years):
    first, second = years
    changes = second.estimate(since=first)
    both = zip(first.estimate().rows(named=True), second.estimate().rows(named=True), strict=True)
    for row, (before, after) in zip(changes.rows(named=True), both, strict=True):
        assert (row["before"], row["after"]) == (before["estimate"], after["estimate"])
        assert row["estimate"] == pytest.approx(after["estimate"] - before["estimate"])
        assert row["se"] == pytest.approx(math.hypot(before["se"], after["se"]))
        truth = 0.98 if "smoker" in row["term"] else 0
        assert row["low"] < truth < row["high"] < truth + 0.4
    shares = second.estimate(shares="visits", since=first, level=0.99)
    assert shares["high"][0] > shares["low"][0] and shares["low"].min() < 0 < shares["low"].max()
    table = second.table1("smoker", since=first).filter(column="visits", statistic="mean")
    assert table["smoker = 'no' low"][0] < 0 < table["smoker = 'no' high"][0]
    assert table["smoker = 'yes' low"][0] > 0.5


def test_the_earlier_release_is_asked_the_same_model(years):
    """Its own reference would be another ward, and so would each coefficient's meaning."""
    wards = {"ward": {"values": ["east", "south", "north"], "missing": []}}
    other = synth(clinic(seed=2), 3, 2, schema={"columns": CLINIC_SCHEMA["columns"] | wards})
    changes = years[0].estimate("age ~ ward", since=other, level=0.999)
    assert changes["after"].abs().min() > 5
    assert (changes["low"] < 0).all() and (changes["high"] > 0).all()


def test_what_the_earlier_release_lacks_gets_no_change(years):
    fewer = synth(clinic(500).drop("smoker"), 3)
    changes = years[1].estimate(since=fewer)
    assert changes["estimate"].is_null().all() and "no such figure" in changes["note"][0]
    with pytest.raises(TabveilError, match="In the earlier release"):
        years[1].estimate(shares="smoker", since=fewer)


def test_the_command_keeps_both_releases_from_its_output(years, tmp_path, capsys):
    old, new = tmp_path / "old.csv", tmp_path / "new.tvl"
    years[0].save(old)
    years[1].save(new)
    assert command("estimate", new, "--since", old, "-o", old) == 2
    assert command("estimate", new, "--since", old, "-o", tmp_path / "changes.csv") == 0
    assert capsys.readouterr().out.split("\n")[1].split()[:4] == [
        "term",
        "before",
        "after",
        "change",
    ]
    assert pl.read_csv(tmp_path / "changes.csv").columns[2:5] == ["before", "after", "estimate"]
