"""A table that is read in parts gives what it gives when it is held whole."""

import gc
import gzip
import os
import threading
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from support.cells import read_table
from support.parts import cut_small, exact_answers, visits
from support.runs import coded, read_text, synth
from support.studies import breaking, households
from tabveil import Dialect, TabveilError
from tabveil.columns.encode.questions import Keys
from tabveil.io.read import blocks, records
from tabveil.io.read.formats import open_stream
from tabveil.io.read.header import NOTHING
from tabveil.io.read.source import Source, open_source
from tabveil.privacy import counts, curator, raw
from tabveil.runtime import executor, limits
from tabveil.synth.discover import rare, survey
from tabveil.synth.release import drawing

PERSON, ROW = {"person": "id", "max_rows": 3}, {"unit": "row"}


def saved(folder, kind):
    table, path = visits(), folder / f"visits.{kind}"
    if kind == "parquet":
        table.write_parquet(path, row_group_size=700)
    elif kind == "folder":
        table.write_parquet(path, partition_by="ward")
    elif kind == "csv":
        table.write_csv(path)
    else:
        lines = table.write_csv(separator=";", decimal_comma=True).split("\n")
        lines[1500:1500] = ["", 'p1;"two\nlines";30;1,5', "Note: checked", lines[0]]
        path.write_bytes(gzip.compress("\r\n".join(["Visits", *lines]).encode("utf-16")))
    return path


@pytest.mark.parametrize(
    ("kind", "options"), [("parquet", ROW), ("folder", PERSON), ("csv", PERSON), ("csv.gz", ROW)]
)
def test_every_exact_answer_is_the_same(kind, options, tmp_path, monkeypatch):
    path = saved(tmp_path, kind)
    whole = exact_answers(path, **options)
    cut_small(monkeypatch)
    assert open_source(path).table is None
    assert exact_answers(path, **options) == whole


def test_they_are_the_same_with_too_many_texts_and_cells_to_keep(tmp_path, monkeypatch):
    path = saved(tmp_path, "parquet")
    whole = exact_answers(path, method="mst", **ROW)
    cut_small(monkeypatch)
    monkeypatch.setattr(limits, "TEXTS_BYTES", 30_000)
    monkeypatch.setattr(counts, "_PASS_CELLS", 1000)
    monkeypatch.setattr(counts, "_CACHE_CELLS", 2000)
    assert "fee" in open_source(path).value_counts.partial
    assert exact_answers(path, method="mst", **ROW) == whole


@pytest.mark.parametrize("logic", [False, True])
@pytest.mark.usefixtures("rough_fits")
def test_the_default_takes_four_passes_and_one_for_logic(logic, tmp_path, small_parts, monkeypatch):
    codes = np.random.default_rng(0).integers(5, size=(4000, 5)).cumsum(axis=1) % 9
    coded(codes, 9)[0].write_parquet(tmp_path / "t.parquet")
    passes, real = [], Source.map
    monkeypatch.setattr(Source, "map", lambda x, *job: passes.append(not x.table) or real(x, *job))
    monkeypatch.setattr(survey, "_SAMPLED_CELLS", 4000)
    monkeypatch.setattr(rare, "MOST_ROWS_TOGETHER", 1000)
    release = synth(tmp_path / "t.parquet", 30, logic=logic)
    assert max(len(table.columns) - 2 for table in release.marginals()) > 1
    assert sum(passes) <= 4 + logic


@pytest.mark.usefixtures("rough_fits")
def test_logic_is_found_in_a_sample_of_a_large_table(tmp_path, small_parts, monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLED_CELLS", 45_000)
    monkeypatch.setattr(raw.os, "urandom", np.random.default_rng(0).bytes)
    monkeypatch.setattr(executor, "cores", lambda: 1)
    households().select("rent", "food", "spent", "age", "job").write_parquet(tmp_path / "t.parquet")
    out = synth(tmp_path / "t.parquet", 8).sample(seed=0)
    assert breaking(out, "spent = rent + food AND (age >= 23 OR job IS NULL)") == 0


@pytest.mark.parametrize("fits", [True, False])
def test_a_sample_is_drawn_by_fresh_coins_and_not_by_content(
    fits, tmp_path, small_parts, monkeypatch
):
    pl.DataFrame({"n": np.arange(40_000), "same": 1}).write_parquet(tmp_path / "t.parquet")
    source = open_source(tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "HELD_CELLS", 20_000 if fits else 2000)
    samples = [raw.thinned(source, 4) for _ in range(2)]
    assert (samples[0].table is not None) == fits
    first, second, again = (
        {text for part in x.tables() for text in part.cells["n"].texts[part.cells["n"].index]}
        for x in (*samples, samples[0])
    )
    assert again == first
    # Each bound is over eight deviations wide.
    assert len(first) == pytest.approx(10_000, abs=800)
    assert len(first & second) == pytest.approx(2500, abs=450)


def test_frequent_keys_are_exact_in_bounded_memory(tmp_path, small_parts, monkeypatch):
    keys = np.random.default_rng(0).zipf(1.2, 20_000).astype(str)
    pl.DataFrame({"key": keys}).write_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "TEXTS_BYTES", 0)
    monkeypatch.setattr(raw, "_LEAST_ROOM", 1)
    source, exact = open_source(tmp_path / "t.parquet"), Counter(keys.tolist())
    assert raw.frequent(source, Keys("key"), 40) == {k: n for k, n in exact.items() if n >= 40}
    assert raw.varieties(source, Keys("key"), 1) == {Keys("key"): len(exact)}
    some = raw.varieties(source, Keys("key"), 4)[Keys("key")]
    assert 4 * some == pytest.approx(len(exact), rel=0.1)


def test_an_id_column_is_still_known_from_a_share_of_its_keys(monkeypatch):
    monkeypatch.setattr(curator, "_MOST_KEYS", 5000)
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"n": rng.permutation(20_000), "pay": rng.integers(9000, size=20_000)})
    out = synth(table, 10, method="mst", generator="gsd").sample(100)
    assert (out["n"].null_count(), out["pay"].null_count()) == (100, 0)


CELLS = st.text(' ab1,;"\\\t\x00\x0b\x1c#é\u2028\ufeff', max_size=4)
QUOTED = CELLS.map(lambda cell: '"{}"'.format(cell.replace('"', '""')))


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@example([["x^", '""'], ["", ""], ['" "', '"a"""']], ",", "\r\n")
@given(
    st.lists(st.lists(CELLS | QUOTED, min_size=2, max_size=2), max_size=3),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_the_quick_parser_gives_the_cells_of_the_careful_one(tmp_path, rows, separator, end):
    path = tmp_path / "t.csv"
    path.write_bytes("".join(separator.join(x) + end for x in [["x" * 999, "y"], *rows]).encode())

    def cells():
        table = read_table(path, Dialect("utf-8", separator, ".", 1, multiline=False))
        return [x.texts.gather(x.index).to_list() for x in table.cells.values()], +table.remarks

    quick = cells()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "is_plain", lambda *_: False)
        assert cells() == quick


def test_only_whole_plain_rows_go_to_the_quick_parser():
    assert records.is_plain('a,"b,""c"""\n,\n', ",", "\n", 2)
    for text in ("a\n", "a,b,c\n", "\n", 'a,b"\n', 'a, "b"\n', 'a,"b\nc"\n', 'a,"b"c\n'):
        assert not records.is_plain(text, ",", "\n", 2)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_line_end_may_fall_between_two_reads(end, tmp_path, monkeypatch):
    stray = "\n" if end == "\r" else "\r"
    path = tmp_path / "t.csv"
    path.write_bytes(end.join(["x,y", *[f"a{stray}b,1"] * 30, ""]).encode())
    for size in range(8, 16):
        monkeypatch.setattr(limits, "BLOCK_CHARACTERS", size)
        table = read_table(path, Dialect(line_end="cr") if end == "\r" else None)
        assert (table.rows, table.cells["x"].texts.to_list()) == (30, ["a b"])


def test_a_fault_late_in_a_file_is_found_before_anything_is_spent(tmp_path, small_parts):
    path = saved(tmp_path, "csv")
    path.write_text(path.read_text() + 'p1,"north,1,2\n')
    with pytest.raises(TabveilError, match="Line 3,002"):
        synth(path, ledger=tmp_path / "ledger")
    assert not (tmp_path / "ledger").exists()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_file_that_changes_between_passes_is_refused(kind, tmp_path, small_parts):
    source = open_source(path := saved(tmp_path, kind))
    getattr(visits(2000), f"write_{kind}")(path)
    with pytest.raises(TabveilError, match="changed while"):
        list(source.tables())


def test_long_texts_make_short_parts(tmp_path, small_parts):
    pl.DataFrame({"note": [f"{i:800}" for i in range(1000)]}).write_parquet(tmp_path / "t.parquet")
    sizes = [table.bulk for table in open_source(tmp_path / "t.parquet").tables()]
    assert len(sizes) > 10 and max(sizes) <= limits.PART_CELLS


def test_a_worker_with_another_copy_of_the_file_refuses_it(tmp_path):
    (part,) = open_stream(path := saved(tmp_path, "parquet"), None, NOTHING).parts()
    visits().reverse().write_parquet(path)
    with pytest.raises(TabveilError, match="changed while"):
        part.read(["age"])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a pipe")
def test_a_pipe_can_be_gone_through_twice(tmp_path, small_parts):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[visits().write_csv()]).start()
    assert sum(table.rows for table in open_source(pipe).tables()) == 3000


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "xlsx"])
def test_rows_are_written_in_blocks(suffix, clinic_release, tmp_path, small_parts, monkeypatch):
    monkeypatch.setattr(drawing, "_MATCHED_ROWS", (0, 3000 if suffix == "csv" else 0))
    path, expected = tmp_path / f"out.{suffix}", clinic_release.sample(2501, seed=1)
    assert clinic_release.write(path, 2501, seed=1) == 2501
    read = {"parquet": pl.read_parquet, "xlsx": pl.read_excel}.get(suffix, read_text)
    assert read(path).cast(pl.String).equals(expected.cast(pl.String))
    assert not expected.head(800).equals(expected.tail(800))


def test_a_held_table_takes_the_last_decimal_mark_as_a_streamed_one_does(tmp_path):
    (path := tmp_path / "fees.csv").write_text("fee;ward\n1.5;a\n")
    table = open_source(path).with_decimal(",").with_decimal(".").table
    assert table.cells["fee"].decimal == "."


def test_reading_a_part_leaves_nothing_for_the_collector_of_cycles(tmp_path, small_parts):
    """It seldom runs, so a footer left by each part would add up to gigabytes."""
    first, *others = open_stream(saved(tmp_path, "parquet"), None, NOTHING).parts()
    first.read(["age"])
    gc.freeze()  # What exists already is not searched.
    try:
        assert sum(part.read(["age"]).rows for part in others) > 0
        assert gc.collect() == 0
    finally:
        gc.unfreeze()
