"""The output has the input's kind, columns and types."""

import datetime
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tabveil
from support.cells import read_table
from support.runs import read_text, synth, through_csv

pytestmark = pytest.mark.usefixtures("rough_fits")

ROWS = 3000


@pytest.fixture(scope="module")
def typed():
    rng = np.random.default_rng(0)
    moments = pl.Series(np.datetime64("2021-01-01", "ms") + rng.integers(3e7, size=ROWS) * 1000)
    return pl.DataFrame(
        {
            "small": pl.Series(rng.integers(100, size=ROWS), dtype=pl.UInt8),
            "gappy": pl.Series(rng.integers(50, size=ROWS)).scatter(range(1000), None),
            "real": pl.Series(rng.normal(5, 1, ROWS).round(1), dtype=pl.Float32),
            "money": pl.Series(rng.uniform(1, 99, ROWS)).cast(pl.Decimal(38, 2)),
            "flag": rng.random(ROWS) < 0.3,
            "zip": rng.choice(["00501", "02134"], ROWS),
            "level": pl.Series(rng.choice(["low", "high"], ROWS), dtype=pl.Categorical),
            "day": moments.dt.date(),
            "moment": moments.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
            "clock": moments.dt.time(),
        }
    )


def test_polars(typed):
    out = synth(typed, 20).sample()
    assert out.schema == typed.schema
    assert out.null_count().row(0) == pytest.approx(typed.null_count().row(0), rel=0.05)
    for name in ("small", "real", "money", "flag"):
        assert out[name].mean() == pytest.approx(typed[name].mean(), rel=0.05)
    assert abs(out["moment"].median() - typed["moment"].median()) < datetime.timedelta(9)
    assert set(out["zip"]) == {"00501", "02134"}


def test_pandas_also_after_saving(typed, tmp_path):
    frame = typed.drop("money", "clock").to_pandas().astype({"gappy": "Int64"})
    frame = frame.rename(columns={"small": 7})
    synth(frame, 10, logic=False).save(tmp_path / "r.tvl")
    out = tabveil.load(tmp_path / "r.tvl").sample(500)
    assert isinstance(out, pd.DataFrame)
    assert out.dtypes.astype(str).to_dict() == frame.dtypes.astype(str).to_dict()


def test_arrow(typed):
    table = typed.drop("level").to_arrow()
    out = synth(table, 10, logic=False).sample(500)
    assert isinstance(out, pa.Table)
    assert out.schema == table.schema


def test_parquet_in_and_out(typed, tmp_path):
    typed.write_parquet(tmp_path / "in.parquet")
    synth(tmp_path / "in.parquet", 10, logic=False).write(tmp_path / "out.parquet")
    assert pl.read_parquet_schema(tmp_path / "out.parquet") == typed.schema


def test_a_workbook_in_and_out(typed, tmp_path):
    table = typed.select("small", "flag", "zip", "day", pl.col("money").cast(float))
    table.write_excel(tmp_path / "in.xlsx")
    synth(tmp_path / "in.xlsx", 10, logic=False).write(tmp_path / "out.xlsx", 500)
    assert pl.read_excel(tmp_path / "out.xlsx").schema == pl.read_excel(tmp_path / "in.xlsx").schema


def test_booleans_in_a_text_file_keep_their_spelling(tmp_path):
    release, out = through_csv(tmp_path, {"flag": ["TRUE", "FALSE", "FALSE"] * 1000})
    assert set(out["flag"]) == {"TRUE", "FALSE"}
    assert release.sample()["flag"].mean() == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "parquet", "xlsx"])
def test_awkward_text_stays_text(suffix, tmp_path):
    labels = ["=1+1", "+SUM(A1)", 'a,"b"\tc', "two\nlines", "http://example.org", "<r>x</r>", "é"]
    table = pl.DataFrame({"=name": labels * 200, "n": range(1400)})
    path = tmp_path / f"out.{suffix}"
    synth(table, 5, schema={"columns": {"=name": {"values": labels}}}).write(path)
    assert set(read_table(path).cells["=name"].texts) == set(labels)
    if suffix == "xlsx":
        sheet = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
        assert b"<f>" not in sheet and b"hyperlink" not in sheet


def test_a_missing_cell_in_the_only_column_is_not_an_empty_line(tmp_path):
    release, _ = through_csv(tmp_path, {"only": ["x", ""] * 2000})
    assert b"\n\n" not in (tmp_path / "out.csv").read_bytes()
    assert len(read_text(tmp_path / "out.csv")) == release.rows


def test_names_that_polars_would_take_for_patterns(tmp_path):
    cells = pl.Series(["a", "b"] * 300)
    frame = pl.DataFrame({"^a$": cells.cast(pl.Enum(["a", "b"])), "^b$": cells, "*": [1, 2] * 300})
    release = synth(frame, 10, output=tmp_path / "out.csv")
    assert release.sample(99, seed=0).schema == frame.schema
    assert read_text(tmp_path / "out.csv").columns == frame.columns
