"""Programs read the audit's JSON, so each name that 0.1.0 wrote stays, with its type."""

from pathlib import Path

import polars as pl
import pytest

import tabveil
from support.audits import jittered, population

pytestmark = pytest.mark.usefixtures("rough_fits")

STORED = Path(__file__).with_name("json-names-0.1.0.txt")
"""What `names_written` gave under 0.1.0. It is never rewritten."""


def names(part, place=""):
    """The path to each value, and its type. The items of a list share a path."""
    found = set() if part is None or not place else {f"{place[1:]} {type(part).__name__}"}
    if isinstance(part, dict):
        found.update(*(names(part[key], f"{place}.{key}") for key in part))
    if isinstance(part, list):
        found.update(*(names(item, f"{place}[]") for item in part))
    return found


def names_written():
    """By a synthetic and a paired audit that between them fill every field."""
    real, holdout = (
        population(800, seed).with_columns(id=pl.format("p{}", pl.row_index() + 800 * seed))
        for seed in (0, 1)
    )
    options = {"target": "owner", "sensitive": "sex", "limits": {"max": {"tv2": 0.5}}}
    synthetic = tabveil.audit(real, jittered(real), holdout=holdout, person="id", **options)
    hidden = jittered(real).drop("sex", "id")
    paired = tabveil.audit(real, hidden, paired=True, **options)
    return names(synthetic.to_dict()) | names(paired.to_dict())


def test_every_name_that_was_released_is_still_written():
    released = set(STORED.read_text("utf-8").splitlines())
    assert "releases[].figures.tv2 float" in released
    assert released - names_written() == set()
