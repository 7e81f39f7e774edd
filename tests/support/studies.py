"""Made-up tables in which each column is of a kind that is hard to synthesize."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import tabveil
from support.runs import synth

ROWS = 12_000
TOP_CODE, IMPUTED = 9001, 6.4173
CREWS = ("cleaning", "electrics", "glazing", "painting", "plumbing", "roofing")
PLANS = {"plan_basic": 0.5, "plan_plus": 0.3, "plan_gold": 0.15, "plan_trial": 0.05}
DOSES = {"digoxin": 0.25, "warfarin": 5, "metformin": 850, "heparin": 20_000}
COUNTRIES = {"Lyon": "FR", "Nice": "FR", "Graz": "AT", "Linz": "AT", "Gent": "BE", "Bern": "CH"}


def blanked(values, blank):
    return pl.Series(values).scatter(np.flatnonzero(blank), None)


def cohort(rows=ROWS, seed=0):
    """Numbers."""
    rng = np.random.default_rng(seed)
    exposed = rng.random(rows) < 0.2
    return pl.DataFrame(
        {
            "exposed": np.where(exposed, "yes", "no"),
            "stroke": (rng.random(rows) < np.where(exposed, 0.03, 0.001)).astype(int),
            "height": blanked(rng.normal(170, 9, rows).astype(int), rng.random(rows) < 0.007),
            "income": np.minimum(rng.lognormal(8, 0.7, rows).astype(int), TOP_CODE),
            "claim": rng.lognormal(5, 1.2, rows).round(2),
            "excess": 250 * rng.integers(1, 300, rows),
            "hba1c": np.where(rng.random(rows) < 0.15, IMPUTED, rng.normal(6.4, 1, rows).round(1)),
            "waist": [f"{x:.1f} cm" for x in rng.normal(92, 12, rows)],
        }
    )


def repairs(rows=ROWS, seed=0):
    """Moments, a list of boxes, a one-hot group, and a number whose scale follows a category."""
    rng = np.random.default_rng(seed)
    days = np.busday_offset("2021-01-04", rng.integers(750, size=rows))
    called = days + rng.integers(7 * 60, 15 * 60, rows).astype("m8[m]")
    logged = np.datetime64("2019-03-01", "ms") + rng.integers(3e7, size=rows).astype("m8[s]")
    ticks = rng.random((rows, len(CREWS))) < np.linspace(0.15, 0.55, len(CREWS))
    plan = rng.choice(list(PLANS), rows, p=list(PLANS.values()))
    drug = rng.integers(len(DOSES), size=rows)
    done = called + rng.integers(20, 180, rows).astype("m8[m]")
    return pl.DataFrame(
        {
            "called": pl.Series(called.astype("M8[ms]")).dt.strftime("%Y-%m-%d %H:%M"),
            "done": pl.Series(done.astype("M8[ms]")).dt.strftime("%Y-%m-%d %H:%M"),
            "insured": (np.datetime64("1995-01") + rng.integers(300, size=rows)).astype("M8[D]"),
            "logged": pl.Series(logged).dt.strftime("%Y%m%d%H%M%S"),
            "crews": ["|".join(np.array(CREWS)[row]) or None for row in ticks],
            **{name: (plan == name).astype(int) for name in PLANS},
            "drug": np.array(list(DOSES))[drug],
            "dose": (np.array([*DOSES.values()])[drug] * rng.lognormal(0, 0.15, rows)).round(2),
        }
    )


def households(rows=ROWS, seed=0):
    """Relations that every row keeps."""
    rng = np.random.default_rng(seed)
    city, age = rng.choice(list(COUNTRIES), rows), rng.integers(0, 90, rows)
    rent, food = rng.integers(300, 1500, rows), rng.gamma(4, 80, rows).astype(int)
    asked = rng.normal(900, 200, rows).astype(int)
    heating = rng.choice(["gas", "wood", "district"], rows)
    home = np.where(
        heating == "wood", rng.choice(["house", "farm"], rows), rng.choice(["house", "flat"], rows)
    )
    return pl.DataFrame(
        {
            "city": city,
            "country": [COUNTRIES[x] for x in city],
            "rent": rent,
            "food": food,
            "spent": rent + food,
            "offered": asked - rng.geometric(0.03, rows) + 1,
            "asked": asked,
            "age": age,
            "job": blanked(rng.choice(["clerk", "nurse", "none"], rows), age < 23),
            "heating": heating,
            "home": home,
        }
    )


def age_at(day):
    """Of one who was born on the date in the column `born`."""
    later, born = (x.dt.strftime("%Y%m%d").cast(pl.Int64) for x in (day, pl.col("born")))
    return (later - born) // 10_000


def births(rows=ROWS, seed=0):
    """A birth date, a day in 2024, and the age on that day."""
    rng, start = np.random.default_rng(seed), np.datetime64("2024-01-01")
    born, seen = start - rng.integers(6600, 30_000, rows), start + rng.integers(366, size=rows)
    return pl.DataFrame({"born": born, "seen": seen}).with_columns(years=age_at(pl.col("seen")))


def examinations(rows=ROWS, seed=0):
    """An equation with missing inputs and a skip pattern, for a schema to declare."""
    rng = np.random.default_rng(seed)
    sex, age = rng.choice(["F", "M"], rows), rng.integers(0, 90, rows)
    table = pl.DataFrame(
        {
            "sex": sex,
            "age": age,
            "births": blanked(rng.poisson(1.5, rows), (sex == "M") | (age < 20)),
            "height": blanked(rng.normal(168, 9, rows).round(1), rng.random(rows) < 0.15),
            "weight": blanked(rng.normal(75, 12, rows).round(1), rng.random(rows) < 0.15),
            "systolic": rng.normal(122, 14, rows).astype(int),
            "blood": rng.choice(["A", "B", "O", "AB"], rows, p=[0.45, 0.1, 0.449, 0.001]),
        }
    )
    return table.with_columns(bmi=(pl.col("weight") / pl.col("height") ** 2 * 1e4).round(1))


BMI, ASKED = "weight / (height * height) * 10000", "sex = 'F' AND age >= 20"
EXAMINATIONS_SCHEMA = {
    "columns": {
        "age": {"cuts": [18, 65]},
        "births": {"asked_if": ASKED},
        "systolic": {"type": "integer", "min": 70, "max": 240},
        "blood": {"values": ["A", "B", "O", "AB", "Bombay"]},
        "bmi": {"type": "real", "decimals": 1, "derived": BMI},
    }
}


@dataclass(frozen=True)
class Study:
    """A table and its release. Both frames are as Polars reads their CSV files."""

    real: pl.DataFrame
    release: tabveil.Release
    fake: pl.DataFrame


def study(table, epsilon=2.0, **options):
    with tempfile.TemporaryDirectory() as folder:
        table.write_csv(path := Path(folder, "table.csv"))
        release = synth(path, epsilon, **options)
        release.write(out := Path(folder, "out.csv"), seed=0)
        real, fake = (pl.read_csv(x.read_bytes(), infer_schema_length=None) for x in (path, out))
    return Study(real, release, fake)


@functools.cache
def study_of(make):
    """Test files share it."""
    return study(make(), schema=EXAMINATIONS_SCHEMA if make is examinations else None)


def breaking(frame, condition):
    """The number of rows in which a SQL condition is false."""
    return len(frame.sql(f"SELECT * FROM self WHERE NOT ({condition})"))
