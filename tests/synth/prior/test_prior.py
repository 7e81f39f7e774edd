"""A public table as the prior: what a good one gains, and what a poor one must not cost."""

import warnings

import numpy as np
import polars as pl
import pytest

import tabveil
from support.runs import own, pair_distance, synth

EPSILON, ROWS = 1.0, 3000


def town(rows=ROWS, seed=0, effect=1.0):
    """`effect` scales how each column follows the others."""
    rng = np.random.default_rng(seed)
    age, ward = rng.integers(18, 90, rows), rng.choice(5, rows, p=[0.35, 0.25, 0.2, 0.12, 0.08])
    old = effect * (age - 54) / 21
    smoker = rng.random(rows) < 1 / (1 + np.exp(0.8 + old))
    return pl.DataFrame(
        {
            "ward": np.array(["north", "south", "east", "west", "dock"])[ward],
            "age": age,
            "job": np.where(rng.random(rows) < 0.7 * abs(effect), ward, rng.choice(9, rows)) + 1,
            "smoker": np.where(smoker, "yes", "no"),
            "visits": np.minimum(rng.poisson(np.exp(0.5 + 0.4 * old)), 7),
            "pay": np.rint(np.exp(rng.normal(7 + 0.3 * old, 0.5))).astype(int),
        }
    )


def error(real, release):
    """Of the pairs, with numbers in quarters."""
    cuts = {x: np.quantile(real[x], [0.25, 0.5, 0.75]) for x in ("age", "pay")}
    fake = release.sample(seed=0)
    banded = (
        x.with_columns(**{n: np.digitize(x[n], c) for n, c in cuts.items()}) for x in (real, fake)
    )
    return pair_distance(*(x.cast(pl.String) for x in banded))


def borrowed(data, prior, **options):
    """The release, and what it says of the prior."""
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        release = synth(data, EPSILON, prior=prior, **options)
    return release, " ".join(str(x.message) for x in told if "prior" in str(x.message))


@pytest.fixture(scope="module")
def unaided():
    return synth(town(), EPSILON)


@pytest.fixture(scope="module")
def alone(unaided):
    return error(town(), unaided)


@pytest.fixture(scope="module")
def helped():
    return borrowed(town(), town(6000, seed=1))


def test_a_sample_of_the_same_people_cuts_the_error(alone, helped):
    release, notice = helped
    assert error(town(), release) < 0.6 * alone
    assert all(note.endswith("from the prior") for note in release.notes.values())
    assert not notice


def test_the_rows_are_not_the_priors(helped):
    made = helped[0].sample(seed=0)
    assert len(made.join(town(6000, seed=1), made.columns, "semi")) < 0.01 * len(made)


@pytest.mark.parametrize(
    "prior",
    [
        town(seed=1, effect=-1),
        town(seed=1, effect=0),
        town(200, seed=1),
        town(seed=1).with_columns(
            pl.col("pay") * 100, pl.col("age") // 10, ward=pl.col("ward") + "!"
        ),
    ],
    ids=["reversed", "unrelated", "small", "other values"],
)
def test_a_poor_prior_does_no_harm(alone, prior):
    assert error(town(), borrowed(town(), prior)[0]) < 1.05 * alone


def test_values_come_from_the_private_table_alone():
    real, rng = town(), np.random.default_rng(2)

    def with_some(table, share, **values):
        masks = {x: pl.Series(rng.random(len(table)) < share) for x in values}
        return table.with_columns(
            **{x: pl.when(masks[x]).then(pl.lit(y)).otherwise(x) for x, y in values.items()}
        )

    real = with_some(real, 0.1, ward="hill", visits=-9)
    prior = with_some(town(seed=1), 0.1, ward="marsh", job=12, age=999)
    made = borrowed(real, prior)[0].sample(seed=0)
    assert (made["ward"] == "hill").mean() == pytest.approx(0.1, abs=0.025)
    assert (made["visits"] == -9).mean() == pytest.approx(0.1, abs=0.025)
    assert "marsh" not in made["ward"] and made["job"].max() < 12 and made["age"].max() < 120


def test_columns_are_matched_in_any_case_and_keep_the_private_spelling(tmp_path, rough_fits):
    def dated(table, seed, pattern):
        days = np.random.default_rng(seed).integers(18_000, 18_700, len(table))
        return table.with_columns(came=pl.Series(days).cast(pl.Date).dt.strftime(pattern))

    real = dated(town(), 0, "%d/%m/%Y").with_columns(pl.col("pay") / 100)
    real.write_csv(tmp_path / "real.csv", float_precision=2)
    prior = dated(town(seed=1), 1, "%Y-%m-%d").with_columns(pl.col("pay") // 100, extra=1)
    release, notice = borrowed(tmp_path / "real.csv", prior.rename({"age": "AGE"}).drop("job"))
    release.write(tmp_path / "out.csv", seed=0)
    made = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert made.columns == real.columns
    assert made["came"].str.contains(r"^\d\d/\d\d/\d{4}$").all()
    assert made["pay"].str.contains(r"\.\d[1-9]$").mean() > 0.5
    assert "6 of the 7 columns. It spells 'age' otherwise. It lacks 'job'." in notice
    assert "in 'pay', 'came', which were learnt anew" in notice


def test_next_years_release_keeps_its_bins_and_needs_no_prior_later(unaided, tmp_path):
    before = synth(town(seed=1), EPSILON, seed=1, save=tmp_path / "before.tvl")
    release = borrowed(town(), tmp_path / "before.tvl", save=tmp_path / "after.tvl")[0]
    for name in before.columns:
        assert release.marginal(name)[name].to_list() == before.marginal(name)[name].to_list()
    last_year = before.sample(seed=0)
    assert error(last_year, release) < 0.8 * error(last_year, unaided)
    assert error(town(), release) < error(town(), unaided)
    (tmp_path / "before.tvl").unlink()
    assert tabveil.load(tmp_path / "after.tvl").sample(seed=0).equals(release.sample(seed=0))


def test_a_refit_keeps_what_the_prior_gave(alone, helped, tmp_path):
    helped[0].save(tmp_path / "saved.tvl")
    loaded = tabveil.load(tmp_path / "saved.tvl")
    assert own(loaded).evidence.prior is not None
    assert error(town(), loaded.refit(seed=0)) < 0.6 * alone
    assert error(town(), loaded.refit("gsd", seed=0)) < alone


def test_intervals_hold_where_the_prior_has_the_wrong_sign():
    formulas = ["pay ~ age", "visits ~ age"]
    release = borrowed(town(), town(20_000, seed=1, effect=-1), analyses=formulas[0])[0]
    found, people = release.estimate(formulas, level=0.99), town(200_000, seed=2)
    for row, name in zip(
        found.filter(term="age").iter_rows(named=True), ("pay", "visits"), strict=True
    ):
        assert 0 < row["low"] < np.polyfit(people["age"], people[name], 1)[0] < row["high"]


@pytest.mark.parametrize("is_kept", [True, False])
def test_the_priors_sum_holds_in_a_small_table_only_if_its_rows_keep_it(is_kept, rough_fits):
    real, prior = (
        town(x, seed=x).with_columns(cost=pl.col("pay") + pl.col("age")) for x in (1500, 3000)
    )
    real = real if is_kept else real.with_columns(pl.col("cost").shuffle(0))
    made = borrowed(real, prior)[0].sample(seed=0)
    share = (made["cost"] == made["pay"] + made["age"]).mean()
    assert share == 1 if is_kept else share < 0.05
