"""The stored files of the later formats."""

from pathlib import Path

import polars as pl
import pytest

import tabveil
from support.runs import clinic, own, pair_distance, synth
from tabveil.privacy.ledger import read_ledger

STORED = Path(__file__).parents[2] / "stored"


def test_a_release_of_format_3_opens_whole_and_knows_its_ledger():
    release = tabveil.load(STORED / "synthesis-3.tvl")
    out = release.sample(seed=0)
    assert out["wait"].str.contains(r"^\d:\d\d$").all()
    assert 0.98 < (out["spent"] == out["rent"] + out["food"]).mean() < 0.999
    years = (out["seen"] - out["born"]).dt.total_days() / 365.25
    assert (years - out["age"]).is_between(-0.01, 1.01).mean() > 0.99
    assert release.estimate(shares="rent")["se"].is_finite().all()
    assert release._record.ledger == (STORED / "ledger-3.json").resolve()
    assert read_ledger(release._record.ledger).holds(release.guarantee.total)


def test_a_linked_release_of_format_2_opens_whole():
    release = tabveil.load(STORED / "linked-synthesis-2.tvl")
    (name, visits), *others = release.sample(200, seed=0).items()
    assert (name, others, visits["id"].max()) == ("visits", [], 200)
    assert visits.select((pl.col("day").diff().over("id") >= 0).all()).item()
    assert release.estimate(shares="ward")["estimate"].sum() == pytest.approx(1, abs=0.01)
    assert release.guarantee.total.runs == 2


def test_a_long_history_of_format_1_runs_from_its_first_day_to_its_last():
    """The medians are those that the version which made it drew."""
    out = tabveil.load(STORED / "linked-synthesis-1-long.tvl").sample(seed=0)
    people, steps = out.group_by("id"), out.select(pl.col("day").diff().over("id"))
    medians = [x["day"].median() for x in (people.min(), out, people.max())]
    assert medians == pytest.approx([739, 1869, 2662], abs=50)
    assert steps["day"].median() == pytest.approx(53, abs=5)


def test_a_release_of_format_4_opens_whole():
    release = tabveil.load(STORED / "synthesis-4.tvl")
    assert release._record.layout.definition.name == "people"
    assert release.sample(500, seed=0)["age"].min() >= 18
    assert release.estimate()["estimate"][1] == pytest.approx(20.98, abs=0.01)
    slope = release.estimate("pressure ~ age").row(1, named=True)
    assert 0.45 < slope["low"] < 0.5 < slope["high"] < 0.55


def test_a_linked_release_of_format_3_opens_whole():
    out = tabveil.load(STORED / "linked-synthesis-3.tvl").sample(500, seed=0)
    visits = out["visits"].join(out["patients"], on="id")
    assert (visits["day"] >= visits["joined"]).all()
    assert (visits["branch"] == visits["branch_right"]).all()
    assert len(out["drugs"].join(visits, on=["id", "day"], how="semi")) > 0.95 * len(out["drugs"])


def test_a_release_of_format_5_keeps_its_prior_and_can_be_one():
    release = tabveil.load(STORED / "synthesis-5.tvl")
    cited = release.guarantee.prior
    assert (cited.name, cited.uncounted.epsilon) == ("before.tvl", pytest.approx(2))
    assert 2.7 < cited.together.epsilon < 2.9
    assert own(release).evidence.prior is not None
    later = synth(clinic(seed=2).drop("age"), prior=release)
    for made in (release, release.refit(seed=0), later):
        assert pair_distance(clinic().drop("age"), made.sample(seed=0)) < 0.06


def test_a_linked_release_of_format_4_opens_whole():
    release = tabveil.load(STORED / "linked-synthesis-4.tvl")
    out = release.sample(500, seed=0)
    assert release.guarantee.prior.name == "public"
    assert release._record.models["visits"].evidence.prior is not None
    assert out["visits"]["patient_id"].is_in(out["patients"]["id"].implode()).all()
    assert 2 < len(out["visits"]) / 500 < 4


def test_a_linked_release_of_format_5_keeps_what_a_row_sees_of_its_person():
    out = tabveil.load(STORED / "linked-synthesis-5.tvl").sample(500, seed=0)
    coded = out["codes"].join(out["visits"], on="no")
    assert (coded.join(out["drugs"], on=["id", "day"])["code"] == "gout").mean() > 0.85
    kinds = coded.filter(pl.col("code") != "gout").group_by("id").agg(pl.col("code").n_unique())
    assert (kinds["code"] == 1).mean() > 0.8


def test_a_ledger_of_format_3_keeps_its_unit_and_its_total():
    ledger = read_ledger(STORED / "ledger-3.json")
    assert (ledger.table, ledger.person, ledger.cap.epsilon) == ("visits", "id", 20)
    assert [run.epsilon for run in ledger.runs] == [6, 4]
