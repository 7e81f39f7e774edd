"""A frame's ordered categoricals and periods come back as they went in."""

import tomllib
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import tabveil
from support.runs import synth

pytestmark = pytest.mark.usefixtures("rough_fits")

ROWS = 3000
LEVELS = ["unused", "low", "mid", "lone", "high"]
RELEASED = ["low", "mid", "high"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "grade": pd.Categorical(["lone", *rng.choice(RELEASED, ROWS - 1)], LEVELS, True),
            "rank": pd.Categorical(rng.choice([1, 2, 10, None], ROWS), [10, 1, 2], True),
            "colour": pd.Categorical(rng.choice(["red", "blue"], ROWS)),
            "secret": rng.choice(["a", "b"], ROWS),
        }
    )


def hidden(table, **options):
    mechanism = tabveil.hide(table, sensitive="secret", distortion=0.1, seed=0, **options)
    return mechanism.apply(table, seed=0)


def test_a_synthesis_keeps_the_order_of_the_levels_that_it_releases(frame, tmp_path):
    synth(frame, 8, rare="omit", save=tmp_path / "r.tvl", output=tmp_path / "out.sav")
    out = tabveil.load(tmp_path / "r.tvl").sample(seed=0)
    assert out.grade.dtype == pd.CategoricalDtype(RELEASED, ordered=True)
    assert out["rank"].dtype == frame["rank"].dtype
    assert out["rank"].isna().mean() == pytest.approx(0.25, abs=0.03)
    assert out.colour.dtype == frame.colour.dtype and not out.colour.cat.ordered
    stored = zipfile.ZipFile(tmp_path / "r.tvl").read("release.json")
    assert b"lone" not in stored and b"unused" not in stored
    about = pyreadstat.read_sav(tmp_path / "out.sav")[1]
    assert about.variable_value_labels["grade"] == dict(enumerate(RELEASED, 1))
    assert about.variable_measure["grade"] == "ordinal"


def test_the_bucket_of_rare_levels_comes_last():
    rare = [f"r{i}" for i in range(500)]
    grade = pd.Categorical([*rare, *RELEASED * 500], [*rare, *RELEASED], ordered=True)
    out = synth(pd.DataFrame({"grade": grade}), 5).sample(seed=0)
    assert list(out.grade.cat.categories) == [*RELEASED, "(other)"]


def test_a_drafted_schema_keeps_the_order(frame):
    schema = tomllib.loads(tabveil.draft_schema(frame)) | {"draft": {"reviewed": True}}
    out = synth(frame, 8, schema=schema).sample(seed=0)
    assert list(out.grade.cat.categories)[:3] == RELEASED and out.grade.cat.ordered
    assert out["rank"].dtype == frame["rank"].dtype


def test_hide_keeps_the_order(frame):
    out = hidden(frame, keep="grade")
    pd.testing.assert_series_equal(out.grade, frame.grade.cat.remove_unused_categories())
    assert out["rank"].dtype == frame["rank"].dtype
    assert out.colour.dtype == frame.colour.dtype


def test_an_enum_of_polars(frame):
    table = pl.from_pandas(frame[["grade", "secret"]].astype(str)).cast({"grade": pl.Enum(LEVELS)})
    assert synth(table, 8, rare="omit").sample(seed=0)["grade"].dtype == pl.Enum(sorted(RELEASED))
    schema = {"columns": {"grade": {"values": RELEASED, "ordered": True}}}
    assert synth(table, 8, schema=schema).sample(seed=0)["grade"].dtype == pl.Enum(RELEASED)
    assert hidden(table[1:])["grade"].dtype == pl.Enum(RELEASED)


def test_an_ordered_dictionary_of_arrow(frame):
    table = pa.Table.from_pandas(frame[1:], preserve_index=False)
    for out in synth(table, 8, rare="omit").sample(seed=0), hidden(table):
        assert out["grade"].type.ordered and not out["colour"].type.ordered
        assert out["grade"].chunk(0).dictionary.to_pylist() == RELEASED


@pytest.fixture(scope="module")
def periods():
    rng, spans = np.random.default_rng(0), {"D": 900, "W": 200, "M": 120, "Q-MAR": 40, "Y": 30}
    columns = {
        freq: pd.period_range("1990-01-01", periods=span, freq=freq)[rng.integers(span, size=ROWS)]
        for freq, span in (spans | {"h": 500}).items()
    }
    table = pd.DataFrame(columns | {"secret": rng.choice(["a", "b"], ROWS)})
    table.loc[rng.random(ROWS) < 0.2, "M"] = pd.NaT
    return table.assign(
        wave=pd.Categorical(table["Y"].where(table["Y"].dt.year < 1993), None, True)
    )


def test_periods_are_synthesized_at_their_frequency(periods, tmp_path):
    synth(periods, 10, logic=False).save(tmp_path / "r.tvl")
    release = tabveil.load(tmp_path / "r.tvl")
    out = release.sample(seed=0)
    assert out.dtypes.to_dict() == periods.dtypes.to_dict()
    assert out["M"].isna().mean() == pytest.approx(0.2, abs=0.03)
    for name in periods.columns[:6]:
        real, fake = (table[name].dropna().array.asi8 for table in (periods, out))
        assert np.median(fake) == pytest.approx(np.median(real), abs=0.06 * np.ptp(real))
    year = pd.Period("2000", "Y")
    assert set(release.sample(9, given={"Y": year})["Y"]) == {year}


def test_hide_keeps_periods(periods):
    out = hidden(periods[["D", "M", "Y", "h", "wave", "secret"]], keep=["D", "M", "h", "wave"])
    pd.testing.assert_frame_equal(out.drop(columns="Y"), periods[["D", "M", "h", "wave"]])
    assert set(out["Y"]) <= set(periods["Y"])


def test_periods_that_a_schema_lists_are_labels(periods):
    years = [str(year) for year in range(1990, 2020)]
    table, schema = periods[["Y", "wave", "secret"]], {"columns": {"Y": {"values": years}}}
    assert set(synth(table, 8, schema=schema).sample(seed=0)["Y"]) == set(years)
    out = hidden(table, schema=schema, keep="Y")
    assert out["Y"].tolist() == table["Y"].astype(str).tolist()
