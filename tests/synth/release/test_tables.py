"""Any table can be had from a release, and only a measured one has error bars."""

import numpy as np
import polars as pl
import pytest

from support.runs import altered, clinic, own, synth
from tabveil import TabveilError
from tabveil.columns import wording
from tabveil.columns.encode.column import Anchor, Bin, Column, Formula, Label, Notation
from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import View
from tabveil.synth.release import tables
from tabveil.synth.release.record import domain_of

WARDS_BY_SMOKER = np.array([[0.55, 0.25], [0.15, 0.045], [0.005, 0.0]])


def with_singles_only(release, **changes):
    singles = [own(release).evidence.estimate((j,)) for j in range(4)]
    evidence = Evidence(own(release).evidence.domain, singles)
    return altered(release, evidence, **changes)


@pytest.mark.parametrize(
    ("names", "source"),
    [(("smoker", "ward"), "model"), (("visits", "ward", "smoker", "age"), "synthetic rows")],
)
def test_a_table_that_was_not_measured_is_the_models_and_says_so(clinic_release, names, source):
    table = with_singles_only(clinic_release).marginal(*names)
    assert table.columns == [*names, "count", "standard_error", "source"]
    assert table["standard_error"].null_count() == len(table)
    assert set(table["source"]) == {source}
    real = clinic().group_by("ward", "smoker").len()
    both = table.group_by("ward", "smoker").agg(pl.sum("count")).join(real, ["ward", "smoker"])
    assert both["count"].to_list() == pytest.approx(both["len"].to_list(), abs=60)


def test_a_modelled_table_keeps_the_rules(clinic_release):
    release = with_singles_only(clinic_release, rules=("ward <> 'east' OR smoker = 'no'",))
    table = release.marginal("ward", "smoker")
    assert table.filter(ward="east", smoker="yes")["count"].item() == 0


def test_a_derived_column_is_counted_in_drawn_rows(clinic_release):
    blanks = tuple(Label("", code, role="missing") for code in range(10))
    months = Column("visits", "integer", (Bin(0, 0, 0),), blanks, formula=Formula("age * 12", True))
    columns = (*own(clinic_release).record.columns[:3], months)
    table = with_singles_only(clinic_release, columns=columns).marginal("visits")
    ranges = table.filter(pl.col("visits") != "")
    assert 8 < len(ranges) <= 16
    for span, count in ranges.select("visits", "count").rows():
        ends = [int(x) for x in span.split(" to ")]
        assert count == pytest.approx(
            (clinic()["age"] * 12).is_between(ends[0], ends[-1]).sum(), abs=60
        )


def test_too_many_cells_and_no_column_are_refused_before_any_fit(clinic_release, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CELLS", 500)
    record, evidence = own(clinic_release).record, own(clinic_release).evidence
    with pytest.raises(TabveilError, match="the limit is 500 cells"):
        tables.marginal(record, evidence, pytest.fail, clinic().columns)
    with pytest.raises(TabveilError, match="needs a column"):
        clinic_release.marginal()


def drawn_shares(release, rng, people, sigma):
    record = own(release).record
    counts = rng.multinomial(people, WARDS_BY_SMOKER.ravel()).reshape(3, 2)
    domain = domain_of(record.columns)
    marginals = [
        Marginal(domain.whole(0, 2), counts + rng.normal(0, sigma, (3, 2)), sigma),
        Marginal(domain.whole(0), counts.sum(1) + rng.normal(0, sigma, 3), sigma),
    ]
    return tables.shares(record, Evidence(domain, marginals), None, ["ward", "smoker"]).estimates


@pytest.mark.parametrize(("people", "sigma"), [(2000, 0.01), (2000, 20), (600, 40)])
def test_intervals_of_shares_cover_the_population(clinic_release, people, sigma):
    rng, truth = np.random.default_rng(0), WARDS_BY_SMOKER.ravel()
    runs = [drawn_shares(clinic_release, rng, people, sigma) for _ in range(300)]
    low, high = np.array([[x.interval() for x in run] for run in runs]).transpose(2, 0, 1)
    covered = ((low <= truth) & (truth <= high)).mean(axis=0)
    assert (high > low).all()
    assert covered.min() > 0.915
    assert covered[:3].mean() < 0.975


def test_shares_use_merged_values_and_name_their_cells(clinic_release):
    record, domain = own(clinic_release).record, own(clinic_release).evidence.domain
    query = (View(1, (0,) * 10 + (1,) * 10 + (2,) * 10), *domain.whole(2))
    evidence = Evidence(domain, [Marginal(query, np.array([[50, 10], [20, 10], [5, 5]]) * 10, 3)])
    found = tables.shares(record, evidence, None, ["smoker", "age"]).estimates
    assert found[1].term == "smoker = 'no' AND age = '20 to 29'"
    assert found[2].term == "smoker = 'no' AND age = '30 to 39, or more'"
    assert (found[1].value, found[1].se) == pytest.approx((0.2, 0.013), abs=1e-3)
    assert "merged" in found[1].note


def test_shares_that_were_not_measured_have_no_interval(clinic_release):
    release = with_singles_only(clinic_release)
    result = tables.shares(
        own(release).record, own(release).evidence, own(release).model, ["ward", "smoker"]
    )
    assert sum(x.value for x in result.estimates) == pytest.approx(1)
    assert all(x.interval() is None and "not measured" in x.note for x in result.estimates)


def test_shares_of_a_table_that_may_be_empty_could_be_anything(clinic_release):
    found = drawn_shares(clinic_release, np.random.default_rng(0), 5, 50)
    assert {x.interval() for x in found} == {(0, 1)}


def numbers(*bins, **fields):
    return Column("x", "integer", tuple(Bin(*b) for b in bins), **fields)


SCALE = [(x, x, x) for x in range(8)]
UNUSED = (Label("", 9, role="omitted"),)
CAME = Anchor("in", ())
DAYS = Notation(True, 86400, pattern="%Y-%m-%d")


@pytest.mark.parametrize(
    ("column", "first", "last"),
    [
        (numbers((18, 29, 0), (30, 64, 1), (65, 90, 2)), "29 or less", "65 or more"),
        (numbers((5, 9, 0), (10, 20, 1), low=5, high=20), "5 to 9, or less", "10 to 20, or more"),
        (numbers((0, 9, 0), (10, 20, 1), spare=9, labels=UNUSED), "0 to 9", "10 or more"),
        (numbers((-9, -2, 9), (3, 9, 0), (10, 20, 1), spare=9), "0 to 9", "10 or more"),
        (numbers(*SCALE, spare=9, labels=UNUSED), "0", "7 or more"),
        (numbers(*SCALE, (99, 99, 9), spare=9), "0", "7"),
        (numbers(*SCALE[:2], spare=9, labels=UNUSED), "0", "1"),
        (numbers(*SCALE, low=0, high=7), "0", "7"),
        (numbers((0, 0, 0), (1, 79, 1), (80, 80, 2), low=0, high=80), "0", "80 or more"),
        (
            numbers((1, 2, 0), (3, 9, 1), notation=DAYS, anchor=CAME),
            "in +2 d or less",
            "in +3 d or more",
        ),
        (
            numbers((1, 2, 0), (3, 4, 1), notation=DAYS),
            "1970-01-03 or earlier",
            "1970-01-04 or later",
        ),
    ],
)
def test_an_end_bin_is_named_for_all_that_it_counts(column, first, last):
    ends = (0, column.ordered_codes - 1)
    assert [wording.counted(column, [code]) for code in ends] == [first, last]


def test_counts_of_people_with_several_rows_allow_for_clipping():
    """One person in eight has eight rows, all in one ward, which clipping takes most of."""
    person = np.repeat(np.arange(2400), np.where(np.arange(2400) % 8 == 0, 8, 1))
    wards = np.where(person % 8 == 0, "a", np.array(list("bcdefgh"))[person % 7])
    table = pl.DataFrame({"id": person, "ward": wards})
    schema = {"columns": {"ward": {"values": list("abcdefgh"), "missing": []}}}
    release = synth(table, 0.15, schema=schema, person="id", max_rows=8)
    measured, found = own(release).evidence.estimate((0,)), release.marginal("ward")
    assert 2400 - measured.counts[0] > 4 * measured.sigma
    assert (abs(found["count"] - np.r_[2400, [300] * 7]) < 3 * found["standard_error"]).all()
