import numpy as np
import polars as pl
import pytest

import tabveil

pytestmark = pytest.mark.usefixtures("rough_fits")


def test_rows_that_avoid_each_other_are_copied_only_beyond_what_dealt_labels_give():
    """A book's three loans lie far apart, so no real loan is near another of the same book."""
    rng = np.random.default_rng(0)
    book = np.arange(400).repeat(3)
    day = np.tile([0, 300, 600], 400) + rng.uniform(0, 20, book.size).round(2)
    real = pl.DataFrame({"book": [f"b{x}" for x in book], "day": day})
    dealt = real.with_columns(pl.col("book").shuffle(0), pl.col("day") + 0.01)
    releases = {"dealt": dealt, "copy": real.with_columns(pl.col("day") + 0.01)}
    schema = {"columns": {"book": {"values": real["book"][::3].to_list()}}}
    dealt, copy = tabveil.audit(real, releases, schema=schema).to_dict()["releases"]
    assert dealt["figures"]["near_copies"] > 0.5 and dealt["verdict"]["risk"] != "leak"
    assert copy["verdict"]["risk"] == "leak"
