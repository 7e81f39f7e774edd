"""`apply`, `split` and `schema` go through a large table in parts. Others sample one."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tabveil
from support.hiding import coins, hidden
from support.parts import cut_small, visits
from support.quick import rough
from support.runs import clinic, read_text
from support.shell import command
from tabveil import TabveilError, TabveilWarning
from tabveil.noiseless.reading import read_source
from tabveil.profile import large
from tabveil.runtime import limits


def numbered(rows=6000):
    return coins(rows, flip=0).with_columns(row=pl.int_range(rows))


@pytest.fixture(scope="module")
def mechanism():
    with rough():
        return hidden(numbered(2000), sensitive="x", keep="row", distortion=0.2, method="exact")


@pytest.mark.parametrize("shuffle", [False, True])
def test_every_row_is_released_once(mechanism, shuffle, tmp_path, small_parts):
    numbered().write_parquet(tmp_path / "in.parquet")
    spent = mechanism.write(tmp_path / "in.parquet", tmp_path / "out.csv", shuffle=shuffle, seed=0)
    out = read_text(tmp_path / "out.csv").cast(int)
    assert sorted(out["row"]) == list(range(6000))
    assert (out.sort("row")["y"] != numbered()["y"]).mean() == pytest.approx(spent)
    assert spent == pytest.approx(0.2, abs=0.02)
    for rows in (out["row"], out["row"].head(1500)):
        order = np.corrcoef(rows, np.arange(len(rows)))[0, 1]
        assert order == pytest.approx(0 if shuffle else 1, abs=0.08)


@pytest.mark.parametrize(("last", "dtype"), [("2.5", pl.Float64), ("late", pl.String)])
def test_a_late_cell_decides_the_type_of_every_part(mechanism, last, dtype, tmp_path, small_parts):
    (tmp_path / "in.csv").write_text(numbered().write_csv() + f"1,1,{last}\n")
    mechanism.write(tmp_path / "in.csv", tmp_path / "out.parquet", seed=0)
    column = pl.read_parquet(tmp_path / "out.parquet")["row"]
    assert (column.dtype, str(column[-1]), column.null_count()) == (dtype, last, 0)


def test_an_order_that_no_part_shows_is_still_refused(mechanism, tmp_path, small_parts):
    table = pl.DataFrame({"x": np.repeat([0, 1], 3000), "y": np.repeat([0, 1], 3000), "row": 1})
    table.write_parquet(tmp_path / "in.parquet")
    with pytest.raises(TabveilError, match="order of the rows"):
        mechanism.write(tmp_path / "in.parquet", tmp_path / "out.csv", seed=0)
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.usefixtures("rough_fits")
def test_hide_says_that_it_fits_on_a_sample(tmp_path, small_parts):
    coins(12_000).write_parquet(path := tmp_path / "in.parquet")
    with pytest.warns(TabveilWarning) as caught:
        mechanism = tabveil.hide(path, sensitive="x", distortion=0.2, method="exact", seed=0)
    assert any("sample of" in str(w.message) and "12,000 rows" in str(w.message) for w in caught)
    assert mechanism.report.rows == pytest.approx(4000, rel=0.1)
    assert len(mechanism.apply(path, seed=0)) == 12_000


@pytest.mark.parametrize("rows", [(5000, 900), (900, 5000)])
@pytest.mark.usefixtures("rough_fits")
def test_an_audit_of_a_sample_never_clears_a_release(rows, tmp_path, small_parts):
    clinic(rows[0]).write_parquet(real := tmp_path / "real.parquet")
    clinic(rows[1], seed=1).write_parquet(release := tmp_path / "release.parquet")
    limits = {"max": {"exact_copies": 1, "tv2": 0.2}}
    audit = tabveil.audit(real, release, holdout=clinic(500, seed=2), limits=limits)
    assert audit.missed == ["exact_copies"]
    assert audit.to_dict()["releases"][0]["verdict"]["risk"] == "incomplete"
    assert "random sample" in repr(audit)


@pytest.mark.usefixtures("rough_fits")
def test_a_paired_audit_samples_the_same_rows_of_both(tmp_path, small_parts):
    clinic(5000).write_parquet(real := tmp_path / "real.parquet")
    clinic(5000).drop("smoker").write_csv(release := tmp_path / "release.csv")
    audit = tabveil.audit(real, release, paired=True, sensitive="smoker")
    assert audit.to_dict()["releases"][0]["rows"] < 2500
    assert audit.figures["release.csv"]["cells_changed"] == 0


@pytest.mark.parametrize(
    ("given", "suffix"), [("csv", "csv.gz"), ("csv", "parquet"), ("parquet",) * 2]
)
def test_a_split_in_parts_is_that_of_the_whole(given, suffix, tmp_path, monkeypatch):
    path, table = tmp_path / f"in.{given}", visits()
    if given == "csv":
        table.write_csv(path, separator=";", decimal_comma=True)
    else:
        table.write_parquet(path)

    def parts():
        files = [tmp_path / f"{name}.{suffix}" for name in ("train", "holdout")]
        assert command("split", path, "-o", files[0], "--holdout", files[1], "--seed", 1) == 0
        return [pl.read_parquet(x) if suffix == "parquet" else read_text(x) for x in files]

    whole = parts()
    cut_small(monkeypatch)
    assert read_source(path, None).table is None
    for ours, expected in zip(parts(), whole, strict=True):
        assert_frame_equal(ours, expected)


def test_a_persons_rows_go_one_way_from_every_part(tmp_path, small_parts, capsys):
    table = visits().with_columns(pl.col("id").replace("p1", "NA"))
    table.write_csv(tmp_path / "in.csv")
    files = "-o", tmp_path / "train.csv", "--holdout", tmp_path / "holdout.csv"
    assert command("split", tmp_path / "in.csv", *files, "--person", "id", "--seed", 0) == 0
    train, holdout = (read_text(x)["id"] for x in files[1::2])
    assert sorted([*train, *holdout]) == sorted(table["id"])
    assert set(train).isdisjoint(holdout) and "NA" in train
    assert holdout.n_unique() / table["id"].n_unique() == pytest.approx(0.2, abs=0.05)
    assert "rows have no id" in capsys.readouterr().err


def test_a_draft_from_parts_is_that_of_the_whole(tmp_path, monkeypatch):
    table = visits().with_columns(row=pl.int_range(3000))
    table[2777, "fee"], table[5, "ward"] = 765_432.1, "attic"
    table.write_csv(tmp_path / "in.csv")
    whole = tabveil.draft_schema(tmp_path / "in.csv")
    cut_small(monkeypatch)
    monkeypatch.setattr(limits, "TEXTS", 7 * 1000)
    monkeypatch.setattr(large, "_SAMPLED_ROWS", 200)
    assert set(read_source(tmp_path / "in.csv", None).value_counts.partial) == {"fee", "row"}
    assert tabveil.draft_schema(tmp_path / "in.csv") == whole
    assert "max = 800000" in whole and '# "attic",  # rare' in whole
