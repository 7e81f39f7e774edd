"""What must survive in linked tables and histories."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from support.clinic_tables import LINKS, clinic, long_table
from support.quick import quick_fits
from support.runs import read_text, synth
from support.shell import command
from tabveil.measurements.evidence import Marginal
from tabveil.synth.linked import scales

REAL = clinic(4000, 0)


@pytest.fixture(scope="module")
def fake():
    with quick_fits(12_000, 20):
        return synth(REAL, 20.0, schema=LINKS).sample(seed=0)


def visits(tables):
    later = pl.col("day", "ward").shift(-1).over("patient_id").name.prefix("next_")
    found = tables["visits"].join(tables["patients"], left_on="patient_id", right_on="id")
    return found.sort("patient_id", "day").with_columns(later)


def counts(tables):
    sizes = tables["visits"].group_by(id="patient_id").len()
    return tables["patients"].join(sizes, on="id", how="left").fill_null(0)


def ever_both(tables):
    had = (pl.col("ward").eq(x).any().alias(x) for x in ("north", "east"))
    found = tables["visits"].group_by("patient_id").agg(had)
    return (found["north"] & found["east"]).sum() / len(tables["patients"])


def step_after(ward):
    steps = pl.col("next_day") - pl.col("day")
    return lambda t: visits(t).filter(next_ward=ward).select(steps.mean()).item()


FIGURES = {
    "no children": (lambda t: (counts(t)["len"] == 0).mean(), 0.02),
    "children by age": (lambda t: counts(t).select(pl.corr("age", "len")).item(), 0.07),
    "parent against child": (lambda t: visits(t).select(pl.corr("age", "fee")).item(), 0.07),
    "what follows what": (lambda t: (visits(t)["ward"] == visits(t)["next_ward"]).mean(), 0.05),
    "a short wait": (step_after("north"), 4),
    "a long wait": (step_after("east"), 6),
    "ever had both": (ever_both, 0.04),
    "grandchildren": (lambda t: len(t["labs"]) / len(t["patients"]), 0.2),
    "parent against grandchild": (
        lambda t: t["labs"].join(t["visits"], on="visit_id").filter(ward="east")["value"].mean(),
        0.4,
    ),
}


@pytest.mark.parametrize("name", FIGURES)
def test_a_relation_survives(fake, name):
    figure, slack = FIGURES[name]
    assert figure(fake) == pytest.approx(figure(REAL), abs=slack)


def test_keys_are_new_and_rows_stand_in_order(fake):
    assert fake["patients"]["id"].to_list() == list(range(1, len(fake["patients"]) + 1))
    assert fake["visits"].equals(fake["visits"].sort("patient_id", "day", maintain_order=True))
    assert {name: x.schema for name, x in fake.items()} == {n: x.schema for n, x in REAL.items()}


def test_a_long_table_keeps_its_people_whole(tmp_path):
    real = long_table(clinic(2500, 1)).sample(fraction=1, shuffle=True, seed=0)
    real.write_csv(data := tmp_path / "in.csv")
    with quick_fits(2000, 3):
        release = synth(data, 20.0, person="id", order="day", save=tmp_path / "r.tvl")
    assert str(replace(release.guarantee, private=True)).endswith("person, with all their rows")
    options = "--rows", 5000, "--given", "sex=f", "--seed", 0
    assert command("sample", tmp_path / "r.tvl", "-o", tmp_path / "out.csv", *options) == 0
    text, fake = read_text(tmp_path / "out.csv"), pl.read_csv(tmp_path / "out.csv")
    assert text.shape == (5000, real.width) and text.columns == real.columns
    assert set(text["sex"]) == {"f"} and not set(fake["id"]) & set(real["id"])
    kinds = text.group_by("id").agg(pl.col("age", "weight", "ward").n_unique()).max()
    assert kinds.select("age", "weight", "ward").row(0) == (1, 1, 3)
    assert fake.select(pl.col("day").diff().over("id").min()).item() > 0
    assert 5000 / fake["id"].n_unique() == pytest.approx(len(real) / real["id"].n_unique(), rel=0.1)


def test_long_histories_do_not_drift():
    """Whoever has many rows has short steps, so that all histories end at about one time."""
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(1500), rng.choice([4, 40], 1500))
    real = pl.DataFrame({"id": ids, "day": np.rint(3000 * rng.beta(3, 2, ids.size)).astype(int)})
    with quick_fits(6000, 8):
        release = synth(real, 20.0, person="id", order="day")
    assert release._record.members["rows"].ends
    fake, levels = release.sample(seed=0), [0.1, 0.5, 0.9]
    for frames in ((real, fake), [x.group_by("id").max() for x in (real, fake)]):
        assert np.ptp([np.quantile(x["day"], levels) for x in frames], axis=0).max() < 200


def test_noise_invents_no_large_families():
    rng, edges = np.random.default_rng(0), scales.doubling(100_000)
    true = np.append([900, 3000, 1500, 400, 100], np.zeros(edges.size - 5))
    for _ in range(300):
        found = scales.believed(edges, 100_000, Marginal((), rng.normal(true, 40), 40))
        rows = sum(b.weight * (b.low + b.high) / 2 for b in found)
        assert found[-1].high < 32 and rows == pytest.approx(7650, rel=0.2)
    for _ in range(50):
        swamped = scales.believed(edges, 100_000, Marginal((), rng.normal(true, 4e4), 4e4))
        assert swamped[-1].high < 12


def test_steps_that_are_spread_thin_outlast_a_spike_at_zero():
    edges = scales.fine(5000, 60, 0.3)
    noisy = Marginal((), np.append(900, np.full(edges.size - 1, 140.0)), 40)
    found = scales.believed(edges, 5000, noisy, sizes=False)
    assert sum(b.weight for b in found) == noisy.counts.sum() and found[-1].high == 5000


def test_low_cells_that_are_too_narrow_to_stand_out_keep_their_rows():
    edges = scales.fine(1500, 100, 0.06)
    noisy = Marginal((), 20.0 * np.diff(edges, append=1501), 100)
    assert scales.believed(edges, 1500, noisy, sizes=False)[0].low == 1


def test_a_kind_that_few_people_have_among_commoner_ones_is_found_without_a_schema():
    """One row of each person would show it in about 45."""
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(9000), rng.geometric(0.25, 9000))
    kinds = rng.choice([*"abcdef"], ids.size, p=[0.5, 0.25, 0.125, 0.06, 0.06, 0.005])
    tables = {
        "people": pl.DataFrame({"id": range(9000)}),
        "events": pl.DataFrame({"id": ids, "kind": kinds}),
    }
    schema = {"tables": {"people": {"key": "id"}, "events": {"parent": "people"}}}
    with quick_fits():
        assert set(synth(tables, 2.5, schema=schema).sample(seed=0)["events"]["kind"]) >= {
            *"abcdef"
        }
