"""A found relation keeps the few rows that break it, if they show above the noise."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.quick import quick_fits
from support.runs import synth
from support.studies import blanked, breaking, study

ROWS, RARE = 20_000, 0.007
NEARLY = {
    "a sum": "billed = fee + extras",
    "an order": "lowest <= highest",
    "a skip pattern": "ward = 'birth' OR delivery IS NULL",
    "a one-hot group": "cash + card + insurer = 1",
}


def stays(rows=ROWS):
    rng = np.random.default_rng(0)

    def rare(share=RARE):
        return rng.random(rows) < share

    fee, extras, lowest = rng.integers(50, 500, (3, rows))
    ward, payer = rng.choice(["birth", "general"], rows), rng.integers(3, size=rows)
    is_delivery = (ward == "birth") | rare(2 * RARE)
    return pl.DataFrame(
        {
            "fee": fee,
            "extras": extras,
            "billed": fee + extras - 40 * rare(),
            "lowest": lowest,
            "highest": lowest + np.where(rare(), -10, rng.integers(1, 60, rows)),
            "ward": ward,
            "delivery": blanked(rng.choice(["natural", "section"], rows), ~is_delivery),
            "cash": ((payer == 0) | rare(1.5 * RARE)).astype(int),
            "card": (payer == 1).astype(int),
            "insurer": (payer == 2).astype(int),
        }
    )


@pytest.fixture(scope="module")
def found():
    return study(stays(), seed=1)


@pytest.mark.parametrize("kind", NEARLY)
def test_the_exceptions_keep_their_share(kind, found):
    assert breaking(found.real, NEARLY[kind]) == pytest.approx(RARE * ROWS, rel=0.2)
    assert breaking(found.fake, NEARLY[kind]) == pytest.approx(RARE * ROWS, rel=0.4)


def test_a_total_that_strays_does_so_by_about_as_much(found):
    gaps = found.fake.select(pl.col("billed") - pl.col("fee") - pl.col("extras"))["billed"]
    assert -55 < gaps.filter(gaps != 0).median() < -25
    assert "but in about" in found.release.notes["billed"]


def test_no_rule_with_exceptions_is_said_to_hold_in_every_row(found):
    assert all(breaking(found.real, rule) < RARE * ROWS / 3 for rule in found.release.logic)
    assert "The release keeps such exceptions" in found.release.card()


def test_a_saved_release_has_the_same_exceptions(found, tmp_path):
    found.release.save(tmp_path / "stays.tvl")
    loaded = tabveil.load(tmp_path / "stays.tvl")
    assert loaded.sample(5000, seed=1).equals(found.release.sample(5000, seed=1))


def test_the_exceptions_of_a_child_table_keep_their_share():
    child = stays().select("fee", "extras", "billed", "ward", "delivery")
    real = {
        "patients": pl.DataFrame({"id": np.arange(ROWS // 2), "group": np.arange(ROWS // 2) % 3}),
        "stays": child.with_columns(patient=pl.int_range(ROWS) // 2),
    }
    links = {"patients": {"key": "id"}, "stays": {"parent": "patients", "link": "patient"}}
    with quick_fits():
        release = synth(real, 8.0, schema={"tables": links})
    fake = release.sample(seed=0)["stays"]
    assert "of real rows keep" in release.card()
    for kind in ("a sum", "a skip pattern"):
        assert breaking(fake, NEARLY[kind]) == pytest.approx(RARE * ROWS, rel=0.4), kind
