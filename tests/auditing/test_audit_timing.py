import numpy as np
import polars as pl
import pytest

import tabveil
from support.audits import findings, unfit
from support.bleeds import SCHEMA, bleeds
from support.quick import rough

pytestmark = pytest.mark.usefixtures("rough_fits")

REAL, FRESH, USE = bleeds(600, 0), bleeds(600, 1), "timing across tables"


def moved(table, column, days):
    """Each person keeps their rows, and the gaps between them."""
    shifts = np.random.default_rng(0).integers(-days, days, 10**4)[FRESH[table]["id"]]
    shifted = pl.col(column) + pl.duration(days=pl.Series(shifts))
    return FRESH | {table: FRESH[table].with_columns(shifted)}


@pytest.fixture(scope="module")
@rough()
def found():
    joined = FRESH["patients"].with_columns(pl.col("joined").shuffle(0))
    releases = {
        "fresh": FRESH,
        "days": moved("conditions", "day", 10) | {"patients": joined},
        "years": moved("conditions", "day", 1500),
    }
    audit = tabveil.audit(REAL, releases, schema=SCHEMA)
    return {release["name"]: release for release in audit.to_dict()["releases"]}


def lost(release, aspect):
    return max(x["lost"] for x in release["links"]["errors"] if x["aspect"] == aspect)


def test_a_fresh_sample_is_fit_for_timing(found):
    fresh = found["fresh"]
    assert fresh["verdict"]["links"] == "good"
    assert {"purpose": USE, "fit": "yes", "level": "ok"} in fresh["verdict"]["uses"]
    assert max(lost(fresh, x) for x in ("same", "after", "since")) < 0.25


def test_a_shift_of_days_loses_the_same_day_and_names_the_share(found):
    days = found["days"]
    assert (unfit(days)[USE], days["verdict"]["utility"]) == ("bad", "poor")
    assert lost(days, "same") > 0.75
    worst = next(x for x in days["links"]["together"] if x["aspect"] == "same")
    real = REAL["drugs"].join(REAL["conditions"], on=["id", "day"])["id"].n_unique() / 600
    assert worst["real"] == pytest.approx(real, abs=0.004)
    assert "on the same day" in findings(days, "warn")


def test_a_shift_of_years_loses_what_follows_what_though_not_who_had_what(found):
    years = found["years"]
    assert lost(years, "ever") < 0.25 < 0.6 < lost(years, "after")
    assert "what soon follows a row of another table" in findings(years, "bad")


def test_a_parents_date_that_is_anothers_loses_the_time_since(found):
    assert lost(found["days"], "since") > 0.6
    assert "the time since a parent's date" in findings(found["days"], "bad")
