"""Analyses under the replay test, and the bound on what one row adds to a sum."""

from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from support.parts import exact_answers, visits
from support.replay import Leak, Tape, check_neighbour, private, record
from support.runs import request, verification_of
from support.trials import ANALYSES, cohort, plain_release
from tabveil.columns.encode.fields import Variables
from tabveil.columns.encode.scores import (
    GroupLengths,
    Lengths,
    LifeTable,
    Regression,
    Scores,
    Shells,
    Squares,
)
from tabveil.privacy import sums
from tabveil.privacy.contributions import PERSON
from tabveil.runtime import limits
from tabveil.synth.analyses import agreement, measure
from tabveil.synth.analyses.fitting import information
from tabveil.synth.generate.mixture.fit import MixtureFitter

HEADER = "age,sex,ward,pressure,visits,days,died\n"
ODD_ROWS = [
    "89,M,south,1e29,1e25,1e-9,1\n",
    "-1e300,X,attic,NaN,-3,inf,2\n",
    'forty,m,,"120,5",2.5,0,true\n',
    "20,M,east,400,90,1,1\n",
]


@pytest.fixture(autouse=True, scope="module")
def fitted_in_full():
    """Other files share this release, so it is made before the fits are cut short."""
    plain_release()


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    """How well the model fits has no bearing on what it may know."""
    fit = MixtureFitter.fit
    monkeypatch.setattr(MixtureFitter, "fit", lambda self, steps, *rest: fit(self, 3, *rest))
    monkeypatch.setattr(measure, "_POOL_ROWS", (2000, 2000))
    monkeypatch.setattr(agreement, "_LEAST_SPARE", 100)


def saved(folder, extra="", people=False):
    lines = cohort(1500).write_csv(include_header=False).splitlines(keepends=True)
    lines = [f"p{i // 2},{line}" for i, line in enumerate(lines)] if people else lines
    (folder / "t.csv").write_text("id," * people + HEADER + extra + "".join(lines))
    return folder / "t.csv"


def test_a_synthesis_with_every_kind_of_model(tmp_path):
    options = request(8.0, 1e-6, {"analyses": ANALYSES}, seed=3, logic=False)
    first = record(saved(tmp_path), options, tmp_path)
    assert sum(call[0] == "clipped_sum" for call in first.calls) > 20
    check_neighbour(first, saved(tmp_path, ODD_ROWS[0]), options, tmp_path)


def test_a_synthesis_with_a_person_over_the_cap(tmp_path):
    options = request(20.0, analyses="died ~ age", person="id", max_rows=2, seed=3, logic=False)
    first = record(saved(tmp_path, people=True), options, tmp_path)
    assert any(x.calibration.sensitivity == PERSON for x in first.draws)
    check_neighbour(first, saved(tmp_path, f"new,{ODD_ROWS[3]}" * 9, True), options, tmp_path)


def check_verify(extras, folder, analyses=ANALYSES, **unit):
    verification, options = verification_of(plain_release(), analyses), request(8.0, **unit)

    def run(extra, tape):
        return verification.run(saved(folder, extra, bool(unit)), options, tape)[:2]

    results, guarantee = run("", first := Tape())
    private(
        [x.calibration.rho for x in first.draws] == [x.rho for x in guarantee.charges], "unpaid"
    )
    for extra in extras:
        private(run(extra, Tape(first)) == (results, guarantee), "the estimates differ")


def test_verify_with_one_more_row(tmp_path):
    check_verify(ODD_ROWS, tmp_path)


def test_verify_with_one_more_person(tmp_path):
    model = {"m": {"y": "pressure", "x": ["sex", "age >= 85"]}}  # The last is a small group.
    check_verify(
        [f"new,{ODD_ROWS[0]}" * 9, f"new,{ODD_ROWS[3]}" * 90],
        tmp_path,
        model,
        person="id",
        max_rows=2,
    )


def test_a_planted_failure_to_clip_is_caught(tmp_path):
    def unclipped(vectors, radius):
        return np.rint(np.nan_to_num(vectors) * sums.GRID / radius).astype(np.int64)

    with mock.patch.object(sums, "on_grid", unclipped), pytest.raises(Leak, match="too far"):
        check_verify(ODD_ROWS[3:], tmp_path, {"m": ANALYSES["pressure"]})


@given(arrays(float, st.tuples(st.integers(1, 40), st.just(5))), st.floats(1e-300, 1e300))
def test_no_row_adds_more_than_the_grid(vectors, radius):
    with np.errstate(all="ignore"):
        steps = sums.on_grid(vectors, radius)
    assert all(sum(int(x) ** 2 for x in column) <= sums.GRID**2 for column in steps.T)


def test_a_long_vector_keeps_its_direction_and_a_short_one_its_length():
    steps = sums.on_grid(np.array([[30, 0.3], [-40, 0.4]]), 2.0)
    assert steps * 2 / sums.GRID == pytest.approx(np.array([[1.2, 0.3], [-1.6, 0.4]]), abs=1e-6)


@pytest.mark.parametrize("link", ["identity", "logit", "log", "periods"])
def test_a_rows_vector_is_the_same_to_the_last_bit_beside_any_others(link):
    rng, periods = np.random.default_rng(0), (0.0, 0.5, 1.0) * (link == "periods")
    rows = Variables(rng.normal(size=(9, 70)), rng.integers(2, size=70) * 1.0, rng.random(70) * 2)
    size = 9 + len(periods)
    model = Regression("log" if periods else link, rng.normal(size=size), periods)
    scores = Scores(model, rng.normal(size=(size, size)))
    questions = [scores, Squares(scores, "information"), Squares(scores, "scores")]
    questions += [Shells(scores, 2.0), GroupLengths(scores, (0,), (rows.x[0, 3],), np.ones(1) * 9)]
    for question in [*questions, Lengths(scores, np.arange(9.0)), LifeTable(9, (0, 0.7, 1.5))]:
        alone = [question.vectors(rows.take(slice(i, i + 1))) for i in range(70)]
        assert np.array_equal(np.hstack(alone), question.vectors(rows))


def test_a_streamed_file_gives_the_same_exact_answers(tmp_path, monkeypatch):
    start, nights = pl.date(2020, 1, 1), pl.col("left") - pl.col("came")
    came = start + pl.duration(days=pl.col("came").dt.weekday())
    table = visits().with_columns(
        pl.col("age") // 10, pl.col("fee").clip(0, 9).round(), came=came, left=came + nights
    )
    table.with_columns(long=nights > pl.duration(days=2)).write_csv(path := tmp_path / "t.csv")
    stay = {"model": "survival", "y": "fee > 0", "time": '"left" - came', "x": ["ward"]}
    # With a bin for each value, few passes go to anything but the analyses.
    days = {"type": "date", "min": "2020-01-01", "max": "2020-01-15", "format": "%Y-%m-%d"}
    numbers = {"type": "integer", "min": 0, "max": 9}
    columns = {"came": days, "left": days, "age": numbers, "fee": numbers}
    schema = {"analyses": {"stay": stay}, "columns": columns}
    options = {"schema": schema, "analyses": "long ~ age", "logic": False}
    held = exact_answers(path, person="id", max_rows=3, **options)
    monkeypatch.setattr(limits, "HELD_CELLS", 8000)
    monkeypatch.setattr(limits, "BLOCK_CHARACTERS", 30_000)
    assert exact_answers(path, person="id", max_rows=3, **options) == held


def test_the_rows_parts_add_up_to_a_survival_models_information():
    rng = np.random.default_rng(0)
    rows = Variables(rng.normal(size=(2, 50)), rng.integers(2, size=50) * 1.0, rng.random(50) * 2)
    model, whitening = Regression("log", rng.normal(size=5), (0, 0.5, 1)), rng.normal(size=(5, 5))
    total = Squares(Scores(model, whitening), "information").vectors(rows).sum(axis=1)
    whole = whitening @ information(model, rows) @ whitening.T
    assert total == pytest.approx((whole * np.sqrt(2 - np.eye(5)))[np.triu_indices(5)])
