import io
import json
import re
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tabveil
from support.runs import clinic, pair_distance
from support.studies import breaking
from tabveil import TabveilError
from tabveil.io import archive
from tabveil.synth.release import card_precision

STORED = Path(__file__).parents[2] / "stored"


@pytest.mark.parametrize("generator", ["mixture", "particles"])
def test_a_stored_release_of_format_1_opens_whole(generator):
    release = tabveil.load(STORED / f"synthesis-1-{generator}.tvl")
    expected = json.loads((STORED / "synthesis-1.json").read_text())
    assert release.notes == expected["notes"]
    assert (release.guarantee.epsilon, release.rows) == (expected["epsilon"], expected["rows"])
    assert release.marginal("ward")["count"].to_list() == pytest.approx(expected["wards"])
    for out in (release.sample(seed=0), release.refit(seed=0).sample(seed=0)):
        assert out.dtypes == [pl.String, pl.Int64, pl.Float64, pl.Date, pl.Date]
        assert (out["left"] >= out["came"]).all()
        assert out["age"].mean() == pytest.approx(expected["mean age"], abs=0.5)


@pytest.mark.parametrize("name", ["pgm", "unfitted"])
def test_a_stored_graphical_model_and_stored_measurements_alone_open(name):
    release = tabveil.load(STORED / f"synthesis-1-{name}.tvl")
    assert pair_distance(clinic(), release.sample(seed=0)) < 0.05


def altered(folder, name, change, stored="synthesis-1-mixture.tvl"):
    """The stored release, with one member changed."""
    with (
        zipfile.ZipFile(STORED / stored) as source,
        zipfile.ZipFile(folder / "r.tvl", "w", zipfile.ZIP_DEFLATED) as goal,
    ):
        for member in source.namelist():
            content = source.read(member)
            goal.writestr(member, change(content) if member == name else content)
    return folder / "r.tvl"


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def replaced(old, new):
    return lambda content: content.replace(old, new, 1)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("release.json", replaced(b'"format":1', b'"format":99'), "newer tabveil"),
        ("release.json", lambda text: text[:-9], "damaged"),
        ("release.json", replaced(b'"code":1', b'"code":99'), "damaged"),
        ("release.json", replaced(b'"column":1', b'"column":77'), "damaged"),
        ("counts.npy", lambda content: content[:-8], "damaged"),
        ("counts.npy", lambda _: npy(np.array([{"pickled": 1}])), "damaged"),
        ("model/shares.npy", lambda _: npy(np.ones((2, 2))), "damaged"),
        ("model/weights.npy", lambda raw: npy(np.load(io.BytesIO(raw)) * np.nan), "damaged"),
    ],
)
def test_an_altered_release_is_refused(name, change, message, tmp_path):
    with pytest.raises(TabveilError, match=message):
        tabveil.load(altered(tmp_path, name, change))


@pytest.mark.filterwarnings("ignore:overflow")
def test_no_edited_number_takes_much_memory_or_gives_a_traceback(tmp_path, monkeypatch):
    monkeypatch.setattr(card_precision, "_REGRESSIONS", 1)
    monkeypatch.setattr(card_precision, "_COLUMNS", 1)
    monkeypatch.setattr("tabveil.synth.analyses.undeclared._POOL_ROWS", (500, 500))
    text = zipfile.ZipFile(STORED / "synthesis-1-mixture.tvl").read("release.json")
    # The first number under each key, and the last.
    found = list(re.finditer(rb'"(\w+)":\[*(-?[0-9][-+.e0-9]*)', text))
    places = {
        x.span(2) for order in (found, found[::-1]) for x in {x[1]: x for x in order}.values()
    }
    refused = 0
    for start, end in places:
        edited = text[:start] + b"1" + b"0" * 18 + text[end:]
        path = altered(tmp_path, "release.json", lambda _, edited=edited: edited)
        tracemalloc.start()
        try:
            release = tabveil.load(path)
            release.sample(20, seed=0), release.card()
        except TabveilError:
            refused += 1
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 100e6, text[start - 20 : end]
    assert refused > len(places) / 3


def test_a_truncated_release_is_refused(tmp_path):
    whole = (STORED / "synthesis-1-mixture.tvl").read_bytes()
    for length in (0, 10, len(whole) // 2, len(whole) - 30):
        (tmp_path / "r.tvl").write_bytes(whole[:length])
        with pytest.raises(TabveilError, match="damaged, truncated"):
            tabveil.load(tmp_path / "r.tvl")


def test_an_oversized_release_is_refused(tmp_path):
    path = altered(tmp_path, "release.json", lambda text: text + b" " * archive.MAX_MANIFEST_BYTES)
    with pytest.raises(TabveilError, match="too large"):
        tabveil.load(path)


def test_stored_analyses_open_whole_and_damaged_ones_are_refused(tmp_path):
    release = tabveil.load(STORED / "synthesis-2-analyses.tvl")
    estimates = release.estimate()
    assert len(estimates) == 61
    assert estimates.row(1)[1:4] == ("age", pytest.approx(0.3988555), pytest.approx(0.00894208))
    assert release.sample(seed=0)["died"].mean() == pytest.approx(estimates.row(-1)[2], abs=0.002)
    change = replaced(b'\\"age\\" / 10', b'\\"gone\\" / 10')
    with pytest.raises(TabveilError, match="damaged"):
        tabveil.load(altered(tmp_path, "release.json", change, "synthesis-2-analyses.tvl"))


def test_a_stored_release_of_format_2_opens_whole():
    release = tabveil.load(STORED / "synthesis-2.tvl")
    assert release.logic == ['"called" <= "done"', 'NOT ("age" <= 22) OR "job" IS NULL']
    out = release.sample(seed=0)
    assert (
        breaking(out, " AND ".join(f"({x})" for x in ["spent = rent + food", *release.logic])) == 0
    )
    assert (out.select("^plan_.*$").sum_horizontal() == 1).all()
    assert (out["called"].dt.weekday() <= 5).mean() > 0.95
    assert out["crews"].str.split("|").explode().drop_nulls().n_unique() == 6
    assert out["waist"].str.ends_with(" cm").all()
    assert out.filter(drug="metformin")["dose"].median() == pytest.approx(850, rel=0.05)
    assert out["stroke"].mean() == pytest.approx(0.007, abs=0.004)
