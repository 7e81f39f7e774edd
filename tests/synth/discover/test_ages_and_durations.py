"""A birth date beside an age, and lengths of time that are typed with colons."""

import datetime

import numpy as np
import polars as pl
import pytest

from support.studies import age_at, births, study
from tabveil import TabveilError

CENSUS = datetime.date(2024, 6, 30)


def dated(table):
    return table.with_columns(pl.col("^(born|seen)$").str.to_date())


def test_a_birth_agrees_with_the_age_on_the_day_in_another_column():
    result = study(births())
    real, fake = dated(result.real), dated(result.fake)
    assert fake.filter(pl.col("years") != age_at(pl.col("seen"))).is_empty()
    assert abs(fake["born"].median() - real["born"].median()).days < 365
    assert fake["born"].dt.ordinal_day().n_unique() >= 365
    with pytest.raises(TabveilError, match="Give 'years' instead"):
        result.release.sample(5, given={"born": "1970-01-01"})


def test_a_fixed_day_is_found_and_mistyped_ages_keep_their_share():
    mistyped = 10 * (pl.int_range(pl.len()) % 25 == 0)
    result = study(births().select("born", years=age_at(pl.lit(CENSUS)) + mistyped), 4.0)
    assert f"on {CENSUS}" in result.release.notes["born"]
    wrong = dated(result.fake).filter(pl.col("years") != age_at(pl.lit(CENSUS)))
    assert len(wrong) / len(result.fake) == pytest.approx(0.04, abs=0.01)


def test_ages_that_were_taken_over_a_year_are_off_by_one_at_most():
    fake = dated(study(births().drop("seen")).fake)
    gaps = fake.select(pl.col("years") - age_at(pl.lit(CENSUS))).to_series()
    assert gaps.abs().max() == 1
    assert (gaps != 0).mean() == pytest.approx(0.25, abs=0.05)


def test_a_birth_is_not_tied_to_the_age_of_someone_else():
    fake = dated(study(births().with_columns(pl.col("years").reverse())).fake)
    assert abs(fake.select(pl.corr("years", age_at(pl.col("seen")))).item()) < 0.1


@pytest.fixture(scope="module")
def timed():
    rng = np.random.default_rng(0)
    short, long = (rng.lognormal(mean, 0.6, 12_000).astype(int) for mean in (4.6, 7.5))
    hours = [f"{x // 3600}:{x // 60 % 60:02}:{x % 60:02}" for x in long[::-1]]
    table = {
        "call": [f"{x // 60}:{x % 60:02}" for x in short],
        "wait": [f"{x // 60:02}:{x % 60:02}" for x in long],
        "race": [x.removeprefix("0:").removeprefix("0") for x in hours],
        "lap": [f"{x // 60}:{x % 60:02}.{x * 7 % 10}" for x in rng.integers(50, 200, 12_000)],
    }
    return study(pl.DataFrame(table))


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("call", r"(0|[1-9]\d*):[0-5]\d"),
        ("wait", r"\d\d+:[0-5]\d"),
        ("race", r"([1-9]\d*:[0-5]\d|[1-5]?\d):[0-5]\d"),
        ("lap", r"\d:[0-5]\d\.\d"),
    ],
)
def test_a_duration_keeps_its_spelling_and_its_mean(name, spelling, timed):
    def mean(texts):
        return np.mean([np.polyval([float(x) for x in text.split(":")], 60) for text in texts])

    assert timed.fake[name].str.contains(f"^{spelling}$").all(ignore_nulls=False)
    assert mean(timed.fake[name]) == pytest.approx(mean(timed.real[name]), rel=0.04)
