"""A made-up database with every shape: one to one, a lookup, a table of keys, and a grandchild."""

import datetime

import numpy as np
import polars as pl

START = datetime.date(2021, 1, 4)
SCHEMA = {
    "tables": {
        "customers": {"key": "id"},
        "cards": {"parent": "customers", "key": "id"},
        "orders": {"key": "order_id", "parent": "customers", "link": "customer", "order": "day"},
        "lines": {"parent": "orders", "max_rows": 3, "lookups": {"product": "products"}},
        "calls": {"parent": "customers"},
        "products": {"key": "code", "public": True},
    },
    "rules": {"always": ["orders.day >= customers.joined", "lines.paid <= customers.credit"]},
    "analyses": {"spend": {"model": "linear", "y": "paid", "x": ["customers.credit / 10"]}},
}


def shop(people=1500):
    """Orders fall on Mondays, and the lines of one share its carrier."""
    rng, week = np.random.default_rng(0), datetime.timedelta(7)
    ids, joined, credit = (
        np.arange(people) + 7000,
        rng.integers(60, size=people),
        rng.integers(2, 6, people) * 10,
    )
    owner = np.repeat(np.arange(people), rng.poisson(2, people))
    weeks = np.cumsum(rng.integers(1, 4, owner.size))
    weeks += joined[owner] + 1 - weeks[np.searchsorted(owner, owner)]
    order = np.repeat(np.arange(owner.size), rng.integers(1, 4, owner.size))
    carded = ids[rng.random(people) < 0.4]
    return {
        "customers": pl.DataFrame(
            {"id": ids, "joined": pl.Series(joined) * week + START, "credit": credit}
        ),
        "cards": pl.DataFrame({"id": carded, "tier": rng.choice(["gold", "=1+1"], carded.size)}),
        "orders": pl.DataFrame(
            {
                "order_id": [f"o{i}" for i in range(owner.size)],
                "customer": ids[owner],
                "day": pl.Series(weeks) * week + START,
            }
        ),
        "lines": pl.DataFrame(
            {
                "order_id": [f"o{i}" for i in order],
                "product": rng.choice(["007", "B2", "C3"], order.size),
                "carrier": rng.choice(["post", "van"], owner.size)[order],
                "paid": rng.integers(1, credit[owner[order]] + 1),
            }
        ),
        "calls": pl.DataFrame({"id": np.repeat(ids, rng.poisson(0.5, people))}),
        "products": pl.DataFrame({"code": ["007", "B2", "C3", "D4"], "price": [1.5, 2, None, 4]}),
    }
