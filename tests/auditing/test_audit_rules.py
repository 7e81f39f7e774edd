"""Rules that read the row before, a parent's totals, or a table that is one to one with it."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.audits import findings
from support.quick import rough

pytestmark = pytest.mark.usefixtures("rough_fits")

RULES = {
    "LAG": "lines.reading >= LAG(lines.reading)",
    "SUM": "orders.total = SUM(lines.price * lines.units)",
    "COUNT": "orders.size = COUNT(lines.*)",
    "closings": "lines.day <= closings.day",
}
SCHEMA = {
    "rules": {"always": list(RULES.values())},
    "tables": {
        "orders": {"key": "id"},
        "closings": {"parent": "orders", "link": "id", "key": "id"},
        "lines": {"parent": "orders", "link": "id", "order": "day"},
    },
}


def shop(seed):
    """150 orders of three lines, which are stored in no order. Every other one is closed."""
    rng, ids = np.random.default_rng(seed), np.arange(150)
    lines = pl.DataFrame(
        {
            "id": ids.repeat(3),
            "day": rng.integers(1, 9, (150, 3)).cumsum(1).ravel(),
            "reading": rng.integers(1, 50, (150, 3)).cumsum(1).ravel(),
            "price": rng.uniform(1, 9, 450).round(2),
            "units": rng.integers(1, 4, 450),
        }
    )
    total = (pl.col("price") * pl.col("units")).sum().round(2)
    return {
        "orders": lines.group_by("id").agg(total=total, size=pl.len()).sort("id"),
        "closings": pl.DataFrame({"id": ids[::2], "day": rng.integers(24, 40, 75)}).reverse(),
        "lines": lines.sample(fraction=1, shuffle=True, seed=0),
    }


@pytest.fixture(scope="module")
@rough()
def audits():
    fresh = shop(1)
    lines, is_first = fresh["lines"], pl.col("id") < 10
    changes = {
        "fresh": lines,
        "falling": lines.with_columns(pl.col("reading") * (1 - 2 * is_first.cast(int))),
        "dearer": lines.with_columns(pl.col("price") + is_first),
        "late": lines.with_columns(pl.col("day") + 100 * is_first.cast(int)),
        "emptied": lines.filter(~is_first),
        "narrow": lines.drop("price"),
    }
    releases = {name: fresh | {"lines": x} for name, x in changes.items()}
    return {
        x["name"]: x for x in tabveil.audit(shop(0), releases, schema=SCHEMA).to_dict()["releases"]
    }


def broken(release):
    rules = release["tables"]["lines"]["details"]["rules"]
    assert not any(x["real_rows"] for x in rules)
    return {word: x["released_rows"] for word in RULES for x in rules if word in x["rule"]}


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("fresh", {}),
        ("falling", {"LAG": 20}),
        ("dearer", {"SUM": 30}),
        ("late", {"closings": 15}),
        ("emptied", {"SUM": 10, "COUNT": 10}),
    ],
)
def test_each_planted_breach_is_counted_and_nothing_else(audits, name, rows):
    assert broken(audits[name]) == dict.fromkeys(RULES, 0) | rows
    assert ("break the schema's rules" in findings(audits[name], "warn")) == bool(rows)
    assert (audits[name]["figures"]["broken_rules"] > 0) == bool(rows)


def test_a_rule_is_left_out_if_the_release_lacks_a_column_of_it(audits):
    assert set(broken(audits["narrow"])) == set(RULES) - {"SUM"}
