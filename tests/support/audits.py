"""A made-up population, and releases of it that an audit must tell apart."""

import numpy as np
import polars as pl

import tabveil
from tabveil.auditing.options import AuditOptions
from tabveil.auditing.sides import read
from tabveil.auditing.study import load
from tabveil.columns.dropped import Said
from tabveil.columns.schema import Schema
from tabveil.io.read.dialect import Dialect


def population(rows, seed):
    rng = np.random.default_rng(seed)
    region = rng.choice(4, rows, p=[0.5, 0.3, 0.15, 0.05])
    age = np.clip(np.rint(rng.normal(35 + 6 * region, 12)), 18, 90).astype(int)
    woman = rng.random(rows) < 0.5
    height = rng.normal(178 - 13 * woman, 6).round(1)
    income = np.rint(rng.lognormal(9 + age / 40, 0.4)).astype(int)
    return pl.DataFrame(
        {
            "region": np.array(["north", "south", "east", "west"])[region],
            "age": age,
            "sex": np.where(woman, "f", "m"),
            "height": height,
            "weight": (height - 100 + rng.normal(0, 8, rows)).round(1),
            "income": income,
            "owner": np.where(income * rng.lognormal(0, 0.3, rows) > 22_000, "yes", "no"),
        }
    )


def cohort(rows, seed, income=-0.5, coffee=0.0):
    """Patients whose log hazard has these slopes, so that a fault can be planted in one effect."""
    rng = np.random.default_rng(seed)
    age, wealth, cups = rng.integers(20, 90, rows), *rng.normal(size=(2, rows)).round(2)
    woman = rng.random(rows) < 0.5
    risk = 0.04 * (age - 55) + income * wealth + coffee * cups - 0.6 * woman
    death, leaving = rng.exponential(40 * np.exp(-risk)), rng.uniform(5, 20, rows)
    return pl.DataFrame(
        {
            "age": age,
            "sex": np.where(woman, "f", "m"),
            "income": wealth,
            "coffee": cups,
            "pregnant": np.where(woman & (rng.random(rows) < 0.3), "yes", "no"),
            "arrest": (rng.random(rows) < 0.015).astype(int),
            "years": np.minimum(death, leaving).round(1),
            "died": (death < leaving).astype(int),
        }
    )


def loaded(real, releases, holdout=None, person=None):
    """The tables on the audit's scales."""
    options = AuditOptions(Schema(), Dialect(), said=Said(person))
    return load(read(real, releases, holdout, options), options)


def unfit(release):
    """Each use that the verdict rules out, and how firmly."""
    return {x["purpose"]: x["level"] for x in release["verdict"]["uses"] if x["fit"] == "no"}


def shuffled(table):
    """Each column on its own."""
    return pl.DataFrame([column.shuffle(seed) for seed, column in enumerate(table)])


def jittered(table, amount=0.05):
    """Each number moves by about `amount` standard deviations."""
    rng = np.random.default_rng(7)
    numbers = (column for column in table if column.dtype.is_numeric())
    return table.with_columns(c + rng.normal(0, amount * c.std(), len(c)) for c in numbers)


def audited(real, releases, **options):
    """Each release's part of the JSON, by name."""
    return {r["name"]: r for r in tabveil.audit(real, releases, **options).to_dict()["releases"]}


def findings(release, *levels):
    return " ".join(f["text"] for f in release["verdict"]["findings"] if f["level"] in levels)
