"""`tabveil split`: every row goes to one part, with its cells intact."""

import datetime
import errno
import os

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tabveil
from support.audits import population
from support.cells import read_table
from support.runs import read_text, write_csv
from support.shell import command

TABLE = population(3000, 0).with_columns(row=pl.row_index(), id=pl.row_index() % 500)


def run(source, suffix, *options):
    parts = [source.with_name(name + suffix) for name in ("train", "holdout")]
    assert (
        command("split", source, "-o", parts[0], "--holdout", parts[1], "--seed", 0, *options) == 0
    )
    return parts


def test_the_parts_are_the_table_in_its_order():
    train, holdout = tabveil.split(TABLE, 0.3, seed=0)
    assert len(holdout) == pytest.approx(900, abs=75)
    assert_frame_equal(train.merge_sorted(holdout, "row"), TABLE)


def test_each_person_has_a_coin_of_their_own():
    sizes = [len(tabveil.split(TABLE[:100].select("age"), 0.5, seed=s)[1]) for s in range(100)]
    assert np.std(sizes) == pytest.approx(5, rel=0.25)


def test_only_a_seed_repeats_a_split():
    seeded, again, free, other = (tabveil.split(TABLE, seed=s)[1] for s in (1, 1, None, None))
    assert seeded.equals(again)
    assert not free.equals(other)


def test_a_persons_rows_stay_together_and_rows_with_no_id_stay_in():
    table = TABLE.with_columns(pl.when(pl.col("id") >= 50).then("id"))
    with pytest.warns(tabveil.TabveilWarning, match="300 rows have no id"):
        train, holdout = tabveil.split(table, 0.9, person="id", seed=0)
    assert not set(train["id"]) & set(holdout["id"])
    assert train["id"].null_count() == 300


@pytest.mark.parametrize("convert", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_it_gives_back_the_kind_of_table_that_it_was_given(convert):
    parts = tabveil.split(convert(TABLE), seed=0)
    for part, expected in zip(parts, tabveil.split(TABLE, seed=0), strict=True):
        assert type(part) is type(convert(TABLE))
        assert_frame_equal(pl.DataFrame(part), expected)


@pytest.mark.parametrize("suffix", [".csv", ".tsv.gz", ".parquet", ".xlsx"])
def test_cells_keep_their_text(tmp_path, suffix):
    odd = ["00501", "=1+1", "NA", "", 'a "b", c', "two\nlines", "1.50", "é"]
    columns = {"row": range(80), "label": odd * 10, "fee": [f"{i}.25" for i in range(80)]}
    source, rows = write_csv(tmp_path / "in.csv", columns), []
    for part in map(read_table, run(source, suffix)):
        rows += zip(*(c.texts.gather(c.index) for c in part.cells.values()), strict=True)
    assert sorted(rows) == sorted(read_text(source).rows())


def test_decimal_commas_keep_their_values(tmp_path):
    lines = [f"{i};1,{i:03};1.{i:03};a,{i}\n" for i in range(100, 160)]
    (tmp_path / "in.csv").write_text("row;small;large;label\n" + "".join(lines))
    cells = read_table(run(tmp_path / "in.csv", ".csv", "--decimal", ",")[0]).cells
    row, small, large = (cells[n].numbers[cells[n].index] for n in ("row", "small", "large"))
    assert small == pytest.approx(1 + row / 1000)
    assert large == pytest.approx(1000 + row)
    assert cells["label"].texts.str.starts_with("a,").all()


def test_parquet_keeps_its_types_and_nothing_is_lost_silently(tmp_path, capsys):
    moment = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    table = TABLE[:50].with_columns(at=pl.lit(moment), nested=pl.concat_list("age", "income"))
    table.write_parquet(source := tmp_path / "in.parquet")
    parts = [pl.read_parquet(part) for part in run(source, ".parquet")]
    assert_frame_equal(pl.concat(parts).sort("row"), table)
    assert (
        command("split", source, "-o", tmp_path / "a.parquet", "--holdout", tmp_path / "b.csv") == 2
    )
    assert "'nested' holds lists" in capsys.readouterr().err
    assert not (tmp_path / "a.parquet").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--share", 20), "Write 20% as 0.2"),
        (("--person", "ids"), "Did you mean 'id'"),
        (("--person", "everyone"), "too few people"),
        (("--holdout", "in.csv"), "overwrite an input"),
        (("--holdout", "a.csv"), "another output"),
        (("--holdout", "b.txt"), "Cannot tell the format"),
    ],
)
def test_mistakes_get_a_message(tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    TABLE[:50].select("id", "sex", everyone=1).write_csv("in.csv")
    assert command("split", "in.csv", "-o", "a.csv", "--holdout", "b.csv", *options) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_the_function_writes_both_parts_or_refuses(tmp_path):
    paths = {"output": tmp_path / "a.parquet", "holdout": tmp_path / "b.csv"}
    train, holdout = tabveil.split(TABLE, seed=0, **paths)
    assert_frame_equal(pl.read_parquet(paths["output"]), train)
    assert_frame_equal(pl.read_csv(paths["holdout"]), holdout, check_dtypes=False)
    with pytest.raises(tabveil.TabveilError, match="both output and holdout"):
        tabveil.split(TABLE, output=paths["output"])


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("failing", ["train.csv", "holdout.csv"])
@pytest.mark.parametrize("older", [False, True])
def test_no_training_file_ever_stands_without_its_holdout(
    tmp_path, monkeypatch, fault, failing, older
):
    train, holdout, rename = tmp_path / "train.csv", tmp_path / "holdout.csv", os.rename
    if older:
        tabveil.split(TABLE, seed=1, output=train, holdout=holdout)

    def check():
        if train.exists():
            rows = pl.concat(map(pl.read_csv, (train, holdout)))["row"]
            assert sorted(rows) == list(range(len(TABLE)))

    def renamed(source, goal):
        check()  # What a kill would leave, just before each file takes its place and just after.
        if os.fspath(goal).endswith(failing):
            raise fault
        rename(source, goal)
        check()

    monkeypatch.setattr(os, "rename", renamed)
    monkeypatch.setattr(os, "replace", renamed)
    with pytest.raises((tabveil.TabveilError, KeyboardInterrupt)):
        tabveil.split(TABLE, seed=2, output=train, holdout=holdout)
    assert not train.exists() and not holdout.exists()


def test_a_part_that_cannot_be_written_leaves_an_older_split_as_it_was(tmp_path):
    paths = {"output": tmp_path / "a.parquet", "holdout": tmp_path / "b.csv"}
    tabveil.split(TABLE, seed=0, **paths)
    before = [path.read_bytes() for path in paths.values()]
    with pytest.raises(tabveil.TabveilError, match="holds lists"):
        tabveil.split(TABLE.with_columns(nested=pl.concat_list("age")), seed=1, **paths)
    assert [path.read_bytes() for path in paths.values()] == before


def test_a_new_split_keeps_the_older_files_closed_to_others(tmp_path):
    paths = {"output": tmp_path / "a.csv", "holdout": tmp_path / "b.csv"}
    for path in paths.values():
        path.touch(0o600)
    tabveil.split(TABLE, **paths)
    assert [path.stat().st_mode & 0o777 for path in paths.values()] == [0o600] * 2
