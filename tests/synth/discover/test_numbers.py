"""What an analyst reads from columns of numbers, with no schema."""

from unittest import mock

import numpy as np
import polars as pl
import pytest

from support.studies import IMPUTED, ROWS, TOP_CODE, cohort, study, study_of
from tabveil.columns.encode.column import Bin
from tabveil.columns.forms import Sketch
from tabveil.columns.schema import Spec
from tabveil.io.read.cells import Storage
from tabveil.synth.discover import quantities
from tabveil.synth.discover.density import Density
from tabveil.synth.discover.ranges import Span


@pytest.fixture(scope="module")
def real():
    return study_of(cohort).real


@pytest.fixture(scope="module")
def fake():
    return study_of(cohort).fake


def test_a_rare_outcome_keeps_its_values_its_rate_and_its_cause(real, fake):
    assert set(fake["stroke"]) == {0, 1}
    assert fake["stroke"].sum() == pytest.approx(real["stroke"].sum(), rel=0.3)
    # A fifth of all rows are exposed, and nine in ten of the cases.
    assert (fake.filter(stroke=1)["exposed"] == "yes").mean() > 0.6


def test_few_missing_cells_are_kept_and_none_is_invented(real, fake):
    assert fake["height"].null_count() == pytest.approx(real["height"].null_count(), rel=0.35)
    assert fake.drop("height").null_count().sum_horizontal().item() == 0


def test_a_top_code_keeps_its_share_and_nothing_lies_above_it(real, fake):
    assert fake["income"].max() == TOP_CODE
    shares = [(table["income"] == TOP_CODE).mean() for table in (real, fake)]
    assert shares[1] == pytest.approx(shares[0], abs=0.007)


def test_a_long_tail_keeps_its_top_and_its_mean(real, fake):
    assert (fake["claim"] > real["claim"].quantile(0.99)).mean() == pytest.approx(0.01, abs=0.004)
    assert fake["claim"].mean() == pytest.approx(real["claim"].mean(), rel=0.08)
    assert fake["claim"].min() >= 0


@pytest.mark.parametrize("name", ["height", "income", "excess", "hba1c"])
def test_a_mean_is_within_a_twentieth_of_a_deviation(name, real, fake):
    assert fake[name].mean() == pytest.approx(real[name].mean(), abs=real[name].std() / 20)


def test_amounts_stay_on_their_steps_and_use_most_of_them(fake):
    assert (fake["excess"] % 250 == 0).all()
    assert fake["excess"].n_unique() > 280


def test_a_frequent_value_keeps_all_its_digits_and_lends_them_to_no_other(fake):
    assert (fake["hba1c"] == IMPUTED).mean() == pytest.approx(0.15, abs=0.015)
    rest = fake["hba1c"].filter(fake["hba1c"] != IMPUTED)
    assert (rest == rest.round(1)).mean() > 0.99


def test_a_number_with_a_unit_is_a_number(real, fake):
    assert fake["waist"].str.contains(r"^\d+\.\d cm$").all()
    before, after = (x["waist"].str.strip_suffix(" cm").cast(pl.Float64) for x in (real, fake))
    assert (after.mean(), after.std()) == pytest.approx((before.mean(), before.std()), abs=0.7)
    assert after.n_unique() > 400


def test_a_range_past_the_whole_numbers_of_a_float_is_cut_to_its_end():
    density = Density.of(bins := [Bin(0, 4e15, 0, 500), Bin(4e15 + 1, 1e16, 1, 500)], 1e11, bins)
    assert density.high[-1] == 1e16
    assert density.rows.sum() == pytest.approx(1000, rel=0.01)


@pytest.mark.parametrize("seed", range(2))
def test_a_top_code_too_rare_for_the_survey_is_kept_and_ends_its_column(seed):
    rng = np.random.default_rng(seed)
    pay = np.minimum(rng.lognormal(9.75, 0.8, ROWS).astype(int), 99_999)
    grades = rng.choice(17, ROWS, p=[0.12] * 4 + [0.04] * 13)
    others = {f"x{i}": rng.normal(50, 10, ROWS).round(1) for i in range(4)}
    fake = study(pl.DataFrame({"pay": pay, "grade": grades, **others}), 1.5).fake
    assert (fake["pay"] == 99_999).sum() == pytest.approx((pay == 99_999).sum(), rel=0.4)
    assert (fake["pay"].max(), fake["grade"].max()) == (99_999, 16)


def test_rows_that_a_fit_puts_beyond_the_survey_are_counted_apart_from_those_inside():
    density = Density.of(bins := [Bin(0, 999, 0, 50_000), Bin(1000, 1e30, 0, 0)], 1, bins[:1])
    density.rows = np.where(density.surveyed, 50.0, 1.0)
    density.rows[-1], density.rows[0] = 2000, 50_000
    sets = density.sets(sigma=100, growth=0.5)
    assert not set(sets[density.surveyed]) & set(sets[~density.surveyed])


def test_rows_that_the_ranges_missed_do_not_make_a_quantity_look_like_an_id():
    column = Sketch(Storage("days", "free", "String"), Spec(), "integer", 8000)
    spans = [Span(3000, 29_999, 6800, 100)]  # Chance gives these rows 6,011 values.
    for distinct, is_id in ((7100, False), (8000, True)):
        asker = mock.Mock(**{"sigma.return_value": 30.0, "variety.return_value": distinct})
        assert quantities._is_unique(column, spans, 8000, asker) == is_id
