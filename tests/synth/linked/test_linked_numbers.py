"""The numbers and times of a table in which a person has several rows."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.noise import SeededNoise
from support.quick import quick_fits
from support.runs import synth
from tabveil.columns.encode.codes import Values
from tabveil.columns.encode.column import Bin, Column, Notation
from tabveil.columns.encode.questions import Ranges
from tabveil.io.read.source import open_source
from tabveil.privacy.accountant import Accountant, Budget
from tabveil.privacy.curator import Curator
from tabveil.privacy.unit import PrivacyUnit
from tabveil.synth.discover.anchors import is_clustered


def test_rows_that_spread_over_a_histogram_need_less_noise_than_their_number():
    days = np.random.default_rng(0).integers(0, 100, 32_000)
    table = pl.DataFrame({"id": np.arange(days.size) % 2000, "day": days})
    accountant = Accountant(Budget(1, 1e-9, 1, 0))
    curator = Curator(open_source(table), accountant, SeededNoise(), PrivacyUnit("id", 16))
    curator.count(0.5)
    question = Ranges(Values("day", Notation()), tuple((x, x + 1) for x in range(0, 80, 2)))
    counts, sigma = curator.fine_histogram(question, 0.1, "shapes")
    assert sigma < 0.5 * curator.sigma(0.1)
    assert counts == pytest.approx(np.bincount(days // 2)[:40], rel=0.2)
    assert accountant.rho_left == pytest.approx(0.4)


def test_rare_codes_stay_and_long_hours_are_not_taken_for_a_far_code():
    rng, ids = np.random.default_rng(0), np.arange(60_000) // 4
    codes = [0, 10, 12, 21, 32, 34, 36]
    status = rng.choice([*codes, 22], ids.size, p=[0.99 / 7] * 7 + [0.01])
    hours = rng.choice([10, 20, 25, 30, 40, 50, 60, 999], ids.size)
    hours = np.where(rng.random(ids.size) < 0.04, rng.integers(70, 100, ids.size), hours)
    real = pl.DataFrame({"id": ids, "status": status, "hours": hours})
    with quick_fits(2000, 3):
        fake = synth(real, 2.0, person="id", max_rows=4).sample(seed=0)
    assert set(fake["status"]) == {*codes, 22}
    assert fake["hours"].is_between(61, 200).mean() == pytest.approx(0.04, abs=0.015)


def test_a_far_code_is_no_second_scale():
    def column(heap):
        ranges = [(1, 9, 10), (10, 19, 30), (20, 39, 30), (700, 998, 30), (999, 999, heap)]
        bins = (Bin(low, high, code, rows) for code, (low, high, rows) in enumerate(ranges))
        return Column("hours", "integer", bins=tuple(bins), notation=Notation())

    assert is_clustered(column(5))
    assert not is_clustered(column(130))


def histories(sizes, days):
    ids = np.repeat(np.arange(sizes.size), sizes)
    return pl.DataFrame({"id": ids, "day": days(ids)})


def test_short_steps_leave_no_sawtooth_and_a_saved_release_draws_alike(tmp_path):
    rng = np.random.default_rng(0)
    real = histories(np.full(4000, 8), lambda ids: rng.integers(0, 3000, ids.size))
    with quick_fits(8000, 8):
        release = synth(real, 20.0, person="id", order="day")
    fake, (column,) = release.sample(seed=0), release._record.members["rows"].columns
    starts = np.unique([min(b.low for b in column.bins if b.code == x.code) for x in column.bins])
    days = fake["day"].filter(fake["day"].is_between(starts[2], starts[-3])).to_numpy()
    places = np.interp(days + 0.5, starts, np.arange(starts.size)) % 1
    assert np.histogram(places, 4, (0, 1))[0] / days.size == pytest.approx(0.25, abs=0.02)
    calendar = release._record.members["rows"].chain.clock[0]
    assert (
        np.ptp(calendar.terms[0].logs) < 1
    )  # The days are even, so a fit that is sound adds little.
    release.save(tmp_path / "r.tvl")
    assert tabveil.load(tmp_path / "r.tvl").sample(seed=0).equals(fake)


def test_long_histories_do_not_pile_up_at_their_ends():
    rng = np.random.default_rng(0)
    sizes, starts, spans = rng.choice([5, 20, 70], 2500), *rng.integers(500, 5000, (2, 2500))
    real = histories(sizes, lambda ids: starts[ids] + (spans[ids] * rng.random(ids.size)).round())
    with quick_fits(6000, 8):
        fake = synth(real, 3.0, person="id", order="day").sample(seed=0)
    day = pl.col("day")
    place = ((day - day.min()) / (day.max() - day.min())).over("id").fill_nan(None)
    assert fake.select(place.mean()).item() == pytest.approx(0.5, abs=0.05)
