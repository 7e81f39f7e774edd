"""A large table whose columns have too many distinct cells to keep."""

import datetime
import warnings

import numpy as np
import polars as pl
import pytest

from support.replay import check_neighbour, record
from support.runs import request, synth
from tabveil.columns.encode.codes import Values
from tabveil.columns.encode.column import Notation
from tabveil.columns.encode.questions import Listed, Ranges
from tabveil.io.read.source import Source, open_source
from tabveil.privacy import raw
from tabveil.privacy.histograms import ExactHistograms
from tabveil.runtime import limits
from tabveil.synth.discover import categories, rare, survey
from tabveil.synth.generate.mixture.fit import MixtureFitter

ROWS, START = 12_000, datetime.datetime(2020, 1, 1)


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    """The coins are fixed, and a row's coin does not depend on how many rows follow it."""
    for name, value in {"HELD_CELLS": 30_000, "PART_CELLS": 48_000, "TEXTS": 4000}.items():
        monkeypatch.setattr(limits, name, value)
    monkeypatch.setattr(survey, "_SAMPLED_CELLS", 30_000)
    monkeypatch.setattr(categories, "MOST_ROWS_TOGETHER", 1000)
    monkeypatch.setattr(rare, "MOST_ROWS_TOGETHER", 1000)
    monkeypatch.setattr(raw, "coins", lambda rows, stride: np.arange(rows) % stride == 0)
    fit = MixtureFitter.fit
    monkeypatch.setattr(MixtureFitter, "fit", lambda x, steps, *rest: fit(x, min(steps, 20), *rest))


@pytest.fixture
def passes(monkeypatch):
    made, real = [], Source._over
    monkeypatch.setattr(Source, "_over", lambda *given: made.append(1) or real(*given))
    return made


def export():
    rng = np.random.default_rng(0)
    seconds = pl.Series(rng.integers(10**8, size=ROWS)) * datetime.timedelta(seconds=1)
    return pl.DataFrame(
        {
            "row": rng.permutation(ROWS),
            "line": rng.permutation(ROWS) + 5000,
            "mail": [f"user{i}@example.org" for i in range(ROWS)],
            "seen": (seconds + START).dt.strftime("%F %T"),
            "paid": np.where(rng.random(ROWS) < 0.2, 9.99, rng.lognormal(6, 1, ROWS).round(2)),
            "kept": rng.normal(0, 500, ROWS).round(2),
            "shop": np.where(np.arange(ROWS) % 400 == 1, "rare", rng.choice(["a", "b"], ROWS)),
        }
    )


def test_they_take_no_pass_of_their_own_and_are_learnt_well(tmp_path, passes):
    (real := export()).write_parquet(tmp_path / "t.parquet")
    out = synth(tmp_path / "t.parquet", 60).sample(seed=0)
    assert len(passes) <= 7
    assert out.null_count().row(0)[:4] == (len(out), len(out), len(out), 0)
    assert (out["paid"] == 9.99).mean() == pytest.approx(0.2, abs=0.015)
    assert out["paid"].mean() == pytest.approx(real["paid"].mean(), rel=0.03)
    assert out["kept"].std() == pytest.approx(real["kept"].std(), rel=0.03)
    # The sample has none of these, but their column was not sampled.
    assert (out["shop"] == "rare").sum() == pytest.approx(30, abs=15)


def test_a_neighbour_in_the_sample_moves_no_answer_too_far(tmp_path):
    table, path = export().select("row", "paid", "shop"), tmp_path / "t.parquet"
    table.write_parquet(path)
    asked = request(60.0, seed=0, logic=False)
    with warnings.catch_warnings(action="ignore"):
        first = record(path, asked, tmp_path)
        strides = {call[-1] for call in first.calls if call[0] == "frequent"}
        assert max(strides) > 1 and ROWS % max(strides) == 0
        odd = pl.DataFrame({"row": [-1], "paid": [1e12], "shop": ["x" * 500]})
        pl.concat([table, odd]).write_parquet(path)
        check_neighbour(first, path, asked, tmp_path)


@pytest.mark.parametrize("room", [3000, 100_000])
def test_the_room_taken_is_the_same_however_the_file_is_read(room, tmp_path, monkeypatch):
    table = pl.DataFrame({"note": [f"{i % 2000:0{i % 5 * 40}}" for i in range(ROWS)], "n": 1})
    table.write_parquet(tmp_path / "t.parquet")
    expected = min(400 * (1 + 2 + 3 + 4 + 4), room)
    assert raw.room_taken(open_source(table), "note", room) == expected
    monkeypatch.setattr(limits, "TEXTS", 2 * room)
    monkeypatch.setattr(limits, "TEXTS_BYTES", 1000)
    monkeypatch.setattr(limits, "HELD_CELLS", 1000)
    assert raw.room_taken(open_source(tmp_path / "t.parquet"), "note", room) == expected


def test_announced_questions_share_a_pass_and_keep_their_answers(tmp_path, passes):
    export().write_parquet(tmp_path / "t.parquet")
    values = Values("kept", Notation(step=0.01))
    fine = Ranges(values, ((-np.inf, -1), (0, 0), (1, 999), (2000, 9999), (10_000, np.inf)))
    coarse = Ranges(values, ((0, 999), (2000, np.inf)), (1, 0))
    served = [Listed("mail", ("user7@example.org",)), fine, coarse]
    other, held = Ranges(values, ((0, 500),)), ExactHistograms(open_source(export()))
    histograms = ExactHistograms(open_source(tmp_path / "t.parquet"))
    passes.clear()
    histograms.expect(served[:2])
    for question, taken in [*((x, 1) for x in served), (other, 2)]:
        assert histograms.counts(question).tolist() == held.counts(question).tolist()
        assert len(passes) == taken
