"""A made-up database of three generations, and releases of it that an audit must tell apart."""

import numpy as np
import polars as pl

LINKS = {
    "tables": {
        "patients": {"key": "id"},
        "visits": {"key": "visit_id", "parent": "patients", "link": "patient_id", "order": "day"},
        "labs": {"parent": "visits"},
    }
}


def clinic(people, seed):
    """The old come more often, each keeps to a ward, and a lab's value follows the ward."""
    rng = np.random.default_rng(seed)
    age, home = rng.integers(18, 90, people), rng.integers(3, size=people)
    ids = 10**6 * (seed + 1) + rng.choice(10**6, people, replace=False)
    owner = np.repeat(np.arange(people), rng.poisson(age / 18))
    ward = np.where(rng.random(owner.size) < 0.85, home[owner], rng.integers(3, size=owner.size))
    steps = np.cumsum(rng.integers(1, 20, owner.size) * (1 + 2 * ward))
    day = steps - steps[np.searchsorted(owner, owner)] + rng.integers(300, size=people)[owner]
    visit = np.repeat(np.arange(owner.size), rng.poisson(0.4 + 0.5 * ward))
    return {
        "patients": pl.DataFrame(
            {
                "id": ids,
                "age": age,
                "sex": np.where(rng.random(people) < 0.2 + 0.3 * home, "f", "m"),
                "weight": rng.normal(75, 12, people).round(1),
            }
        ),
        "visits": pl.DataFrame(
            {
                "visit_id": np.arange(owner.size) + 1,
                "patient_id": ids[owner],
                "day": day,
                "ward": np.array(["north", "south", "east"])[ward],
                "fee": rng.normal(40 + age[owner], 10).round(2),
            }
        ),
        "labs": pl.DataFrame(
            {"visit_id": visit + 1, "value": rng.normal(10 + 3 * ward[visit]).round(2)}
        ),
    }


def dealt(tables):
    """Every table as it is, with the children dealt out at random."""
    return tables | {
        "visits": tables["visits"].with_columns(pl.col("patient_id").shuffle(1)),
        "labs": tables["labs"].with_columns(pl.col("visit_id").shuffle(2)),
    }


def renumbered(tables):
    """The same people, with keys that start at 1 and rows in another order."""
    new = dict(zip(tables["patients"]["id"], range(1, 10**9), strict=False))
    return {
        "patients": tables["patients"].with_columns(pl.col("id").replace_strict(new)),
        "visits": tables["visits"].with_columns(pl.col("patient_id").replace_strict(new)).reverse(),
        "labs": tables["labs"].reverse(),
    }


def long_table(tables):
    visits = tables["visits"].drop("visit_id").rename({"patient_id": "id"})
    return tables["patients"].join(visits, on="id", maintain_order="right")
