"""Replay and neighbours on a table that makes discovery ask every kind of question."""

import typing

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.quick import token_fits
from support.replay import Leak, check_neighbour, private, record
from support.runs import request
from support.studies import births, cohort, examinations, households, repairs
from tabveil.columns.encode import questions, relations
from tabveil.columns.encode.codes import encode
from tabveil.columns.encode.weighted import Crossed, Weighted
from tabveil.io.read.source import open_source
from tabveil.privacy import raw

ROWS = 4000
OPTIONS = request(12.0, 1e-6, seed=3)
HOSTILE = ["", "NA", "0", "1", "-1", "1e308", "-1e308", "inf", "9" * 40, "0.000000001", "true"]
HOSTILE += ["0001-01-01 00:00", "9999-12-31 23:59", "99991231235959", "12 cm", "12 km", "\0", "|"]
HOSTILE += ["roofing|roofing|attic|glazing", "heparin", "wood", "flat", "clerk", "x" * 5000]
HOSTILE += ["9999:59:59", "-1:45.123456789", "0001-01-01", "9999-12-31"]


@pytest.fixture(scope="module", autouse=True)
def short_fits():
    with token_fits(30):
        yield


@pytest.fixture(scope="module")
def table():
    parts = [
        cohort(ROWS).select("stroke", "excess", "waist"),
        repairs(ROWS, 1).drop("insured", "logged"),
        households(ROWS, 2).select("rent", "food", "spent", "age", "job"),
        examinations(ROWS, 3).select("height", "weight", "bmi"),
        births(ROWS, 4).select("born", "years", wait=pl.format("{}:45", pl.col("years") % 31)),
    ]
    mistyped = pl.col("spent") + 9 * (pl.int_range(ROWS) % 100 == 0)
    stroke = pl.col("stroke") | (pl.int_range(ROWS) % 100 == 1).cast(int)  # Rare, above the noise.
    return (
        pl.concat(parts, how="horizontal")
        .with_columns(mistyped, stroke, square=pl.col("age") ** 2)
        .cast(pl.String)
    )


def with_row(table, cells, path):
    row = pl.DataFrame([cells], table.schema, orient="row")
    pl.concat([row, table]).write_csv(path)
    return path


@pytest.fixture(scope="module")
def tape(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    table.write_csv(folder / "table.csv")
    return record(folder / "table.csv", OPTIONS, folder)


def test_every_kind_of_question_is_asked(tape):
    kinds = {type(call[1]) for call in tape.calls if call[0] == "histogram"}
    kinds |= {type(x) for call in tape.calls if call[0] == "weighted" for x in call[1].histograms}
    assert kinds == {*typing.get_args(questions.Histogram), Crossed}
    assert {"total", "best_kept"} <= {call[0] for call in tape.calls}
    chosen = (call[1] for call in tape.calls if call[0] == "choose")
    assert any(candidate.scored is not None for candidates in chosen for candidate in candidates)


def test_every_kind_of_relation_is_counted(tape):
    asked = [call[1] for call in tape.calls if isinstance(call[1], relations.Breaks)]
    kinds = {type(x) for question in asked for group in question.groups for x in group}
    # A copy needs a lookup, so `test_tangled_replay` counts that.
    assert kinds == set(typing.get_args(relations.Relation)) - {relations.Copy}


def breaker(table):
    """A plausible row that breaks every relation, and ticks every box."""
    changes = {"done": "2021-01-01 03:00", "spent": "1", "age": "3", "job": "clerk", "stroke": "1"}
    changes |= {"crews": "|".join([*table["crews"].drop_nulls()[:30], "attic"]), "dose": "90000"}
    changes |= {"height": "170.0", "weight": "70.0", "bmi": "35.0", "years": "7", "wait": "-0:15"}
    changes |= {name: "1" for name in table.columns if name.startswith("plan")}
    return list((table.row(0, named=True) | changes).values())


@pytest.mark.parametrize("extra", [breaker, lambda table: ["1e308"] * table.width])
def test_one_more_row_changes_nothing_but_the_exact_answers(extra, table, tape, tmp_path):
    check_neighbour(tape, with_row(table, extra(table), tmp_path / "table.csv"), OPTIONS, tmp_path)


def test_an_understated_cost_of_breaking_a_relation_is_caught(table, tape, tmp_path, monkeypatch):
    scores = raw.scores
    monkeypatch.setattr(raw, "scores", lambda *given: 2 * scores(*given))
    with pytest.raises(Leak, match="moved too far"):
        neighbour = with_row(table, breaker(table), tmp_path / "table.csv")
        check_neighbour(tape, neighbour, OPTIONS, tmp_path)


def test_a_hostile_row_changes_no_other_rows_class_or_code(table, tape, tmp_path):
    few = table.head(30)
    few.write_csv(tmp_path / "few.csv")
    asked = list({call[1]: 0 for call in tape.calls if call[0] in ("histogram", "total")})
    keys = [call[1] for call in tape.calls if call[0] in ("frequent", "variety")]
    vectors = [call[1] for call in tape.calls if call[0] == "weighted"][:2]
    columns = next(call[1] for call in tape.calls if call[0] == "encode")

    def view(path):
        rows = open_source(path).with_decimal(".").table
        classes = [question.classes(rows) for question in asked]
        private(all(x.max() < q.size for x, q in zip(classes, asked, strict=True)), "no such class")
        classes += [np.take(*x) for question in vectors for x in question.classes(rows)]
        counts = [dict(question.counts(rows).iter_rows()) for question in keys]
        return np.vstack([*classes, *encode(rows, columns, ())[0]]), counts

    classes, counts = view(tmp_path / "few.csv")

    @settings(max_examples=25)
    @given(st.tuples(*(st.sampled_from([usual, *HOSTILE]) for usual in few.row(1))))
    def check(cells):
        more_classes, more_counts = view(with_row(few, list(cells), tmp_path / "more.csv"))
        private(np.array_equal(more_classes[:, 1:], classes), "another row changed its class")
        for before, after in zip(counts, more_counts, strict=True):
            moves = [after.get(key, 0) - before.get(key, 0) for key in before | after]
            private(min(moves, default=0) >= 0 and sum(moves) <= 1, "the keys moved too far")

    check()


@given(st.lists(st.integers(0, 256), min_size=1, max_size=30), st.integers(1, 2000))
def test_no_row_adds_more_than_the_radius_to_a_weighted_sum(weights, radius):
    row = open_source(pl.DataFrame({"a": ["x"]})).table
    question = Weighted((questions.Listed("a", ()),) * len(weights), tuple((x,) for x in weights))
    sums = question.sums(radius, row)
    assert sums @ sums <= radius**2
    assert sums.tolist() == weights or np.dot(weights, weights) > radius**2


def test_a_level_that_one_row_has_is_not_released_with_the_order(tmp_path):
    def frame(*extra):
        levels = ["mild", *extra, "fair", "bad"]
        cells = [*extra, *["bad", "mild", "fair"] * 200]
        return pd.DataFrame({"grade": pd.Categorical(cells, levels, ordered=True)})

    first = record(frame(), OPTIONS, tmp_path)
    assert "order_of" in {call[0] for call in first.calls}
    check_neighbour(first, frame("odd"), OPTIONS, tmp_path)


def test_whether_a_declared_value_is_a_level_is_private(tmp_path):
    def frame(*extra):
        return pd.DataFrame(
            {"code": pd.Categorical([*extra, *["v100", "v200"] * 100], ordered=True)}
        )

    schema = {"columns": {"code": {"values": [f"v{i:03}" for i in range(300)]}}}
    options = request(8.0, schema=schema, seed=3)
    check_neighbour(record(frame(), options, tmp_path), frame("v150"), options, tmp_path)
