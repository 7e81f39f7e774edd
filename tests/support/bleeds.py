"""Patients whose bleeds follow one drug, and are admitted on the same day."""

import numpy as np
import polars as pl

SCHEMA = {
    "tables": {
        "patients": {"key": "id"},
        "drugs": {"parent": "patients"},
        "conditions": {"parent": "patients"},
    }
}


def _dated(days):
    return pl.Series(days).cast(pl.Int32).cast(pl.Date)


def bleeds(people, seed, risk=0.6):
    """`risk` is the chance of a bleed within 200 days of celecoxib. Each has a transfusion."""
    rng, ids = np.random.default_rng(seed), np.arange(people) + 10 * people * seed
    joined, takes = rng.integers(10_000, 12_000, people), rng.random(people) < 0.5
    start = joined + rng.integers(0, 3000, people)
    bled = rng.random(people) < np.where(takes, risk, 0.1)
    bleed = (start + rng.integers(1, 200, people))[bled]

    def table(*parts):
        frames = (pl.DataFrame({"id": x, "day": _dated(y), "what": z}) for x, y, z in parts)
        return pl.concat(frames).sort("id", "day")

    def anytime(what):
        return ids, joined + rng.integers(0, 3000, people), what

    first = ids, start, np.where(takes, "celecoxib", "diclofenac")
    sex = rng.choice(["f", "m"], people)
    return {
        "patients": pl.DataFrame({"id": ids, "sex": sex, "joined": _dated(joined)}),
        "drugs": table(first, (ids[bled], bleed, "transfusion"), anytime("vaccine")),
        "conditions": table((ids[bled], bleed, "bleed"), anytime("cold")),
    }
