"""Releases that keep the real rows in order."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.audits import audited, findings, population
from tabveil import leakage

REAL = population(1500, 0).drop("region", "income")
DROPPED = REAL.drop("sex")
WOMAN = pl.lit(REAL["sex"] == "f")


@pytest.fixture(scope="module")
def results():
    releases = {
        "dropped": DROPPED,
        "women moved": DROPPED.with_columns((pl.col("height", "weight") + 13 * WOMAN).round(1)),
        "off the grid": DROPPED.with_columns(pl.col("height", "weight") + 13.02 * WOMAN),
        "shuffled": DROPPED.sample(fraction=1, shuffle=True, seed=0),
    }
    return audited(REAL, releases, paired=True, sensitive="sex")


def test_dropping_a_column_does_not_hide_it(results):
    release = results["dropped"]
    (secret,) = release["paired"]["secrets"]
    assert release["verdict"]["risk"] == "leak"
    assert release["figures"]["attacker_auc"] == secret["dropped_auc"] > 0.9
    assert (release["figures"]["distortion"], release["figures"]["cells_changed"]) == (0, 0)


def test_a_release_that_hides_it_is_never_called_anonymous(results):
    release = results["women moved"]
    (secret,) = release["paired"]["secrets"]
    assert "No attacker beat a coin on 'sex'" in findings(release, "ok")
    assert secret["attackers"][0]["auc"]["low"] < 0.5 < 0.9 < secret["dropped_auc"]
    assert max(secret["leakage"].values()) < 0.1 < min(secret["dropped_leakage"].values())
    assert "not anonymous" in findings(release, "warn")
    assert not secret["in_runs"]
    assert "by design" in release["unmeasured"]["membership_auc"]


def test_distortion_by_column_and_by_group(results):
    paired, women = results["women moved"]["paired"], (REAL["sex"] == "f").mean()
    columns = {change["name"]: change for change in paired["columns"]}
    assert columns["height"]["changed"] == pytest.approx(women)
    assert columns["height"]["distortion"] == pytest.approx(women * 169 / REAL["height"].var(0))
    assert columns["age"]["distortion"] == 0
    groups = [(g["name"], g["rows_changed"], g["changed"]) for g in paired["secrets"][0]["groups"]]
    assert groups == [("f", 1, 0.5), ("m", 0, 0)]
    assert "Rows change for 100% of 'f' but for 0% of 'm'" in findings(
        results["women moved"], "warn"
    )


def test_a_secret_in_the_low_digits_is_found(results):
    assert results["off the grid"]["figures"]["attacker_auc"] > 0.99


def test_shuffled_rows_are_not_taken_for_safe_ones(results):
    release = results["shuffled"]
    assert release["verdict"]["risk"] == "incomplete"
    assert release["figures"]["attacker_auc"] is None
    assert "--shuffle" in findings(release, "unknown")


@pytest.mark.usefixtures("rough_fits")
def test_sorted_tables_are_not_taken_for_aligned_ones_and_a_telling_order_is_named():
    real = REAL[:200].sort("sex", "owner")
    kept = audited(real, real.drop("sex"), paired=True)["release"]
    assert "The order of the rows tells of 'sex'" in findings(kept, "warn")
    resorted = audited(real.sort("owner"), DROPPED[:200].sort("owner"), paired=True)["release"]
    assert not resorted["paired"]["aligned"]


def test_leakage_estimates_match_a_known_channel():
    rng = np.random.default_rng(0)
    secret = rng.random(9000) < 0.3
    shown = secret ^ (rng.random(9000) < 0.2)
    real = pl.DataFrame({"secret": secret, "shown": shown})
    (release,) = audited(real, real.drop("secret"), paired=True).values()
    joint = np.array([[0.7 * 0.8, 0.7 * 0.2], [0.3 * 0.2, 0.3 * 0.8]])
    truths = {
        "mutual_information": leakage.mutual_information(joint, unit="bits"),
        "alpha_leakage": leakage.alpha_leakage(joint, 2, unit="bits"),
        "maximal_alpha_leakage": leakage.maximal_alpha_leakage(joint, 2, unit="bits"),
        "maximal_leakage": leakage.maximal_leakage(joint, unit="bits"),
        "attacker_auc": 0.8,
    }
    assert {name: release["figures"][name] for name in truths} == pytest.approx(truths, abs=0.025)


@pytest.mark.usefixtures("rough_fits")
def test_a_number_is_guessed_by_its_band_and_a_kept_secret_is_seen():
    real = REAL[:300].select("age", "height")
    (release,) = audited(real, real, paired=True, sensitive="height").values()
    assert len(release["paired"]["secrets"][0]["groups"]) == 5
    assert release["figures"]["attacker_auc"] > 0.95


def test_a_rare_value_that_is_given_away_is_a_leak_though_the_mean_auc_is_a_coins():
    secret = np.random.default_rng(0).choice(["none", "flu", "hiv"], 2500, p=[0.5, 0.488, 0.012])
    real = pl.DataFrame({"ill": secret, "drug": secret == "hiv"})
    (release,) = audited(real, real.drop("ill"), paired=True).values()
    assert (release["figures"]["attacker_auc"] < 0.55, release["verdict"]["risk"]) == (True, "leak")
    assert "ill = hiv can be told from the rest" in findings(release, "bad")


def test_attackers_find_a_secret_that_no_exact_value_tells_alone():
    """On this chessboard the best AUC is 0.85."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(300, size=(2, 6000))
    secret = rng.random(6000) < np.where((a // 30 + b // 30) % 2 == 0, 0.85, 0.15)
    real = pl.DataFrame({"secret": secret, "a": a / 2, "b": b / 2})
    found = tabveil.audit(real, real.drop("secret"), paired=True, sensitive="secret")
    assert found.figures["release"]["attacker_auc"] > 0.75
