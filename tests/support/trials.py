"""A cohort with known effects, and a short way to measure analyses on it many times."""

import functools

import numpy as np
import polars as pl

from support.noise import SeededNoise
from support.runs import synth, verification_of
from tabveil.synth.request import Request

ANALYSES = {
    "pressure": {"y": "pressure", "x": ["age", "sex", "ward"]},
    "death": {"model": "logistic", "y": "died = 1", "x": ["age", "sex = 'M'"], "where": "age > 30"},
    "visits": {"model": "poisson", "y": "visits", "x": ["age / 10", "sex"]},
    "hazard": {"model": "survival", "y": "died", "time": "days", "x": ["age", "sex"]},
    "by ward": {"model": "mean", "y": "pressure", "x": ["ward"]},
    "deaths": {"model": "mean", "y": "died = 1"},
}


def cohort(rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    age, male, ward = rng.integers(20, 90, rows), rng.random(rows) < 0.5, rng.integers(3, size=rows)
    pressure = 100 + 0.4 * age + 5 * male - 3 * ward + rng.normal(0, 8 + 6 * male)
    life = 3000 * rng.weibull(1.3, rows) * np.exp(-(0.04 * (age - 55) + 0.5 * male) / 1.3)
    followed = rng.uniform(200, 2500, rows)
    return pl.DataFrame(
        {
            "age": age,
            "sex": np.where(male, "M", "F"),
            "ward": np.array(["east", "north", "south"])[ward],
            "pressure": pl.Series(np.where(rng.random(rows) < 0.1, np.nan, pressure.round()))
            .fill_nan(None)
            .cast(pl.Int64),
            "visits": rng.poisson(rng.gamma(4, 0.25, rows) * np.exp(0.01 * age - 0.3 * male)),
            "days": np.ceil(np.minimum(life, followed)).astype(int),
            "died": (life < followed).astype(int),
        }
    )


@functools.cache
def plain_release():
    """Of `cohort()`, with no analysis."""
    return synth(cohort(), 3.0)


def verified(release, tables, analyses, epsilon):
    """For each table, each analysis's result, from one start and with seeded noise."""
    verification, request = verification_of(release, analyses), Request(epsilon=epsilon)
    for seed, table in enumerate(tables):
        noise = SeededNoise(seed)
        results, *_ = verification.run(table, request, noise)
        yield dict(zip(analyses, results, strict=True))


def figures(result):
    """Its estimates and their errors, with NaN for none."""
    return np.array([(x.value, x.se) for x in result.estimates], float).T
