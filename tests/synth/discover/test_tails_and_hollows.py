"""Tails of counts, rare cells, and columns that all but follow from others."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.quick import quick_fits
from support.runs import altered, synth
from support.studies import breaking, study
from tabveil.columns.encode.column import Bin, Hollow
from tabveil.synth.discover.grid import Grid
from tabveil.synth.release.thinning import thin

ROWS = 8000


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    columns = {
        "calls": rng.negative_binomial(0.15, 0.2, ROWS),
        "stays": rng.negative_binomial(0.5, 0.6, ROWS),
        "rating": rng.choice([1, 2, 3, 4, 5], ROWS, p=[0.4, 0.3, 0.15, 0.1, 0.05]),
        "day": rng.integers(4, 108, ROWS),
        "native": rng.choice(["yes", "no", "NA"], ROWS, p=[0.8, 0.194, 0.006]),
    }
    flags = {f"flag{j}": (rng.random(ROWS) < 0.3).astype(int) for j in range(5)}
    return study(pl.DataFrame(columns | flags), 2.0)


@pytest.fixture(scope="module")
def counts_again(counts):
    return [study(counts.real, 2.0, seed=seed) for seed in range(1, 5)]


@pytest.mark.parametrize("name", ["calls", "stays"])
def test_a_count_keeps_its_tail(name, counts, counts_again):
    """By the median of five runs, as noise puts about one in twelve outside these bounds."""
    real, fakes = counts.real[name], [x.fake[name] for x in (counts, *counts_again)]
    far = real.quantile(0.99)
    assert np.median([(x > far).sum() for x in fakes]) == pytest.approx((real > far).sum(), rel=0.5)
    assert np.median([x.std() for x in fakes]) == pytest.approx(real.std(), rel=0.2)


def test_no_value_is_invented_past_a_sharp_end(counts, counts_again):
    """By the median of five runs, as noise moves each end of `day` in about one in five."""
    for name in counts.real.drop("calls", "stays", "native").columns:
        ends = [(x.fake[name].min(), x.fake[name].max()) for x in (counts, *counts_again)]
        real = counts.real[name]
        assert np.median(ends, axis=0).tolist() == [real.min(), real.max()], name


def test_a_blank_too_rare_for_a_threshold_keeps_its_spelling(counts):
    real, fake = (x["native"].fill_null("NA") == "NA" for x in (counts.real, counts.fake))
    assert fake.sum() == pytest.approx(real.sum(), abs=25)


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    grade, score = rng.integers(16, size=ROWS), rng.normal(60, 12, ROWS).round(1)
    age, wage = rng.integers(20, 66, ROWS), rng.lognormal(3, 0.5, ROWS).round(2)
    columns = {
        "grade": np.array(list("qwertyuiopasdfgh"))[grade],
        "rate": (5 + grade + rng.random(ROWS)).round(2),
        "score": score,
        "scaled": ((score - 58.3) / 11.7).round(3),
        "age": age,
        "age2": age**2,
        "wage": wage,
        "log_wage": np.log(wage).round(5),
    }
    return study(pl.DataFrame(columns), 2.0)


def test_a_square_and_a_logarithm_are_worked_out(loans):
    assert breaking(loans.fake, "age2 = age * age") == 0
    assert breaking(loans.fake, "ABS(log_wage - LN(wage)) < 0.00001") == 0


def test_a_rescaled_score_stays_on_its_line(loans):
    gaps = loans.fake.select(pl.col("scaled") - (pl.col("score") - 58.3) / 11.7)["scaled"].abs()
    assert gaps.median() < 0.025
    assert gaps.quantile(0.95) < 0.15


def off_grade(table):
    lowest = pl.col("grade").replace_strict(list("qwertyuiopasdfgh"), range(5, 21), default=None)
    return table.select((pl.col("rate") - lowest - 0.5).abs() > 1.5).to_series().mean()


def test_a_rate_stays_near_the_range_of_its_grade(loans):
    """Over three runs, as one's model may be sharp already."""
    runs = [loans, *(study(loans.real, 2.0, seed=seed) for seed in (1, 2))]
    blurred = (altered(x.release, hollows=()).sample(seed=0) for x in runs)
    assert sum(off_grade(x.fake) for x in runs) < sum(map(off_grade, blurred)) / 3


def test_a_saved_release_is_as_sharp(loans, tmp_path):
    loans.release.save(tmp_path / "loans.tvl")
    loaded = tabveil.load(tmp_path / "loans.tvl")
    assert loaded.sample(3000, seed=1).equals(loans.release.sample(3000, seed=1))


def test_the_rows_of_a_child_table_are_thinned_too(loans):
    child = loans.real.select("grade", "rate", client=pl.int_range(ROWS) // 2)
    real = {"clients": pl.DataFrame({"id": np.arange(ROWS // 2), "sex": np.arange(ROWS // 2) % 2})}
    links = {"clients": {"key": "id"}, "loans": {"parent": "clients", "link": "client"}}
    with quick_fits():
        release = synth(real | {"loans": child}, 6.0, schema={"tables": links})
    assert off_grade(release.sample(seed=0)["loans"]) < 0.005


def test_the_rare_second_value_of_a_flag_is_counted_alone():
    bins = [Bin(0, 0, 0, 8000), Bin(1, 1, 1, 40), Bin(2, 1e30, 1, 0)]
    grid = Grid.of(bins, 1, bins[:1])
    sets = grid.sets(sigma=30, growth=0.5)
    assert grid.low[sets == sets[1]].tolist() == [1]


def test_thinning_meets_its_cap_and_keeps_both_columns():
    rng = np.random.default_rng(0)
    codes = np.tile(rng.choice(4, 20_000, p=[0.4, 0.3, 0.2, 0.1]), (2, 1))
    codes[1, :6000] = rng.permutation(codes[0, :6000])
    before = codes.copy()
    thin(codes, [Hollow(0, 1, tuple(map(tuple, np.eye(4, dtype=int))), (0.03,))], 1, rng)
    assert (codes[0] == before[0]).all()
    assert np.bincount(codes[1]) == pytest.approx(np.bincount(before[1]), abs=40)
    assert (codes[0] != codes[1]).mean() == pytest.approx(0.03, abs=0.004)
