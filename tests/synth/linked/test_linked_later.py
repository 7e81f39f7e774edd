"""What comes after the measuring, of a database as of one table: finishing, refitting, verify."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import tabveil
from support.clinic_tables import LINKS, clinic
from support.noise import SeededNoise
from support.quick import quick_fits
from support.runs import distance, synth
from support.shell import command
from tabveil import TabveilError
from tabveil.api import estimating
from tabveil.privacy.ledger import read_ledger
from tabveil.synth.run import synthesis

REAL = {name: table for name, table in clinic(3000, 0).items() if name != "labs"}
REAL["patients"] = REAL["patients"].drop("weight")
SCHEMA = {"tables": {name: LINKS["tables"][name] for name in REAL}}


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """The file of a run that was interrupted at the first of its last fits."""
    folder = tmp_path_factory.mktemp("stopped")

    def interrupt(*_):
        raise KeyboardInterrupt

    with (
        quick_fits(),
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(KeyboardInterrupt) as caught,
    ):
        patch.setattr(synthesis, "fitted", interrupt)
        synth(
            REAL,
            4.0,
            schema=SCHEMA,
            generator="pgm",
            save=folder / "r.tvl",
            ledger=folder / "l",
            cap=9,
        )
    assert f"tabveil sample {folder / 'r.tvl'}" in caught.value.__notes__[0]
    return folder / "r.tvl"


@pytest.fixture(scope="module")
def release(stopped):
    return tabveil.load(stopped).refit("mixture", seed=0)


def joined(tables):
    return tables["visits"].join(tables["patients"], left_on="patient_id", right_on="id")


def test_sample_finishes_a_stopped_run_and_spends_nothing(stopped, tmp_path, compiled_quickly):
    before = stopped.with_name("l").read_bytes()
    assert command("sample", stopped, "-o", tmp_path / "out", "--seed", "0") == 0
    fake = joined({name: pl.read_csv(tmp_path / "out" / f"{name}.csv") for name in REAL})
    assert distance(joined(REAL), fake, ["sex", "ward"]) < 0.05
    assert fake.select(pl.corr("age", "fee")).item() > 0.7
    assert stopped.with_name("l").read_bytes() == before


def test_a_lower_table_follows_a_new_model_and_keeps_its_links(release):
    """Counts in which the first ward is half as common stand for a generator that differs."""
    record = release._record
    visits, own = record.members["visits"], record.members["visits"].own
    j, ward = next((j, x) for j, x in enumerate(visits.columns) if x.name == "ward")
    mask = np.where(np.arange(ward.size) == ward.labels[0].code, 0.5, 1)
    marginals = []
    for x in own.evidence.marginals:
        axes = [axis for axis, view in enumerate(x.query) if view.column == j]
        if len(x.query) == 1 and axes:
            marginals.append(replace(x, counts=x.counts * mask * 1.2))
        elif not axes:
            marginals.append(x)
    other = replace(own, evidence=replace(own.evidence, marginals=marginals, moments=[]))
    members = record.members | {"visits": replace(visits, own=other)}
    before = release.sample(seed=0)
    fake = joined(tabveil.Release(replace(record, members=members)).refit(seed=0).sample(seed=0))
    assert (fake["ward"] == ward.labels[0].text).mean() == pytest.approx(0.2, abs=0.04)
    women = fake.group_by("ward").agg((pl.col("sex") == "f").mean())
    assert women.filter(ward="east")["sex"].item() > women.filter(ward="north")["sex"].item() + 0.2
    assert release.sample(seed=0)["visits"].equals(before["visits"])


def test_verify_measures_several_tables_under_the_releases_ledger(release, stopped, monkeypatch):
    monkeypatch.setattr(estimating, "ExactNoise", SeededNoise)
    found = tabveil.verify(release, REAL, ["fee ~ age", "age ~ sex"], epsilon=3.0, level=0.999)
    slope = found.filter(term="age").row(0, named=True)
    assert 0.9 < slope["low"] < 1 < slope["high"] < 1.1
    assert found["analysis"].n_unique() == 2 and found["se"].is_finite().all()
    assert [run.epsilon for run in read_ledger(stopped.with_name("l")).runs] == [4, 3]
    with pytest.raises(TabveilError, match="cap"):
        tabveil.verify(release, REAL, "fee ~ age", epsilon=9.0)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (REAL | {"patients": REAL["patients"].drop("age")}, "'patients' has no column 'age'"),
        ({"patients": REAL["patients"]}, "no table 'visits'"),
        (REAL["visits"], "Give a dictionary of tables"),
        (
            REAL | {"patients": REAL["patients"].with_columns(person_id=pl.int_range(3000) // 3)},
            "'person_id' of 'patients' looks like a person's id",
        ),
    ],
)
def test_verify_refuses_other_tables_before_it_spends(data, message, release, stopped):
    before = stopped.with_name("l").read_bytes()
    with pytest.raises(TabveilError, match=message):
        tabveil.verify(release, data, "fee ~ age", epsilon=1.0)
    assert stopped.with_name("l").read_bytes() == before
