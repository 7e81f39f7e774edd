"""What a release stores changes only with its format, and not with the names in the code."""

import dataclasses
import inspect
import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tabveil
from support.runs import synth
from tabveil.measurements.evidence import Marginal, PriorMixture, SecondMoments
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.release.model import TableModel
from tabveil.synth.release.record import Record
from tabveil.synth.stored import records

STORED = Path(__file__).parents[2] / "stored"
ELSEWHERE = {"Marginal.counts", "SecondMoments.sums", "Member.timeline", "TreeRecord.ledger"}


def stored_classes():
    found = [TreeRecord, Record, Marginal, SecondMoments, PriorMixture]
    for kind in found:
        inner = {x for _, _, x in records._parts(kind)} - {None, TableModel, *found}
        found += [x for x in inner if x.__name__ != "Term"]
    return sorted(found, key=lambda x: x.__name__)


def test_the_keys_change_only_with_the_format():
    """If it fails: raise the format, extend `synth/stored/upgrade.py`, and store a new file."""
    lines = [" ".join([f"{x.__name__}:", *records.fields_of(x)]) for x in stored_classes()]
    formats = ", ".join(f"{kind} {number}" for kind, number in records.FORMATS.items())
    assert [formats, *lines] == (STORED / "fields.txt").read_text().splitlines()


def test_no_field_is_lost_in_saving():
    every = {f"{x.__name__}.{y}" for x in stored_classes() for y in inspect.signature(x).parameters}
    kept = {f"{x.__name__}.{y}" for x in stored_classes() for y in records.fields_of(x).values()}
    assert every ^ kept == ELSEWHERE


def test_a_renamed_field_keeps_its_key(monkeypatch):
    @dataclasses.dataclass
    class Inner:
        least: float
        cached: int = 0

    @dataclasses.dataclass
    class Outer:
        parts: tuple[Inner, ...] | None

    monkeypatch.setattr(records, "_RECORDS", "Inner: low=least\nOuter: bins=parts")
    document = records.stored(Outer((Inner(2.0, cached=5),)))
    assert document == {"bins": [{"low": 2.0}]}
    assert records.live(document, Outer) == Outer((Inner(2.0),))


def with_hours(source, goal):
    """Format 1 had the weight of each hour in the column."""
    with zipfile.ZipFile(source) as new, zipfile.ZipFile(goal, "w") as old:
        manifest = json.loads(new.read("release.json"))
        manifest["record"]["columns"][0]["clock"] = [0] * 9 + [3, 1] + [0] * 13
        for name in new.namelist():
            old.writestr(name, json.dumps(manifest) if name == "release.json" else new.read(name))
    return tabveil.load(goal)


def test_the_hours_of_format_1_are_kept(tmp_path, rough_fits):
    seconds = np.random.default_rng(0).integers(0, 300 * 86_400, 1000) + 18_262 * 86_400
    table = pl.DataFrame({"at": pl.from_epoch(pl.Series(seconds)), "odd": seconds % 2})
    columns = {"at": {"type": "datetime", "min": "2020-01-01", "max": "2020-12-31"}}
    synth(table, 5.0, schema={"columns": columns}, logic=False, save=tmp_path / "r.tvl")
    release = with_hours(tmp_path / "r.tvl", tmp_path / "old.tvl")
    release.save(tmp_path / "again.tvl")
    for made in (release, release.refit(seed=0), tabveil.load(tmp_path / "again.tvl")):
        out = made.sample(seed=0)
        assert out.columns == ["at", "odd"]
        shares = np.bincount(out["at"].dt.hour(), minlength=24) / len(out)
        assert shares[9:11] == pytest.approx([0.75, 0.25], abs=0.02)


@pytest.mark.parametrize("generator", ["particles", "pgm"])
def test_those_hours_leave_any_model_as_it_was(generator, tmp_path):
    path = STORED / f"synthesis-1-{generator}.tvl"
    before, after = tabveil.load(path), with_hours(path, tmp_path / "old.tvl")
    expected = before.marginal(*before.columns[:3])["count"].to_list()
    assert after.marginal(*before.columns[:3])["count"].to_list() == pytest.approx(expected, abs=9)
    assert after.sample(10, seed=0).columns == before.columns
