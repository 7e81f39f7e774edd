"""Whatever the columns are, a run that has begun to spend ends, and leaves the marginals a part."""

import numpy as np
import polars as pl
import pytest

from support.runs import synth
from support.studies import cohort, repairs

MARGINALS = ("single columns", "selected marginals", "second moments", "recounts")


def dates(rows):
    parts = (
        repairs(rows, k).select(pl.col("called", "done").name.suffix(str(k))) for k in range(4)
    )
    words = pl.DataFrame({"word": [f"w{x}" for x in np.random.default_rng(0).zipf(1.3, rows)]})
    return pl.concat([*parts, repairs(rows).select("crews"), words], how="horizontal")


@pytest.mark.parametrize(("rows", "epsilon"), [(600, 50), (600, 8), (40, 1)])
@pytest.mark.usefixtures("rough_fits")
def test_costly_columns_leave_the_marginals_a_fifth(rows, epsilon):
    guarantee = synth(dates(rows), epsilon).guarantee
    assert sum(x.rho for x in guarantee.charges if x.purpose in MARGINALS) > guarantee.rho / 5


def test_a_rare_outcome_keeps_its_cause_where_no_column_is_a_quantity():
    table = cohort(20_000).select("exposed", "stroke", tall=pl.col("excess") > 30_000)
    release = synth(table, 2)
    assert "rare outcomes" in {charge.purpose for charge in release.guarantee.charges}
    assert (release.sample(seed=0).filter(stroke=1)["exposed"] == "yes").mean() > 0.6


def test_labels_too_rare_for_one_columns_budget_are_found_in_all_columns_at_once():
    rng = np.random.default_rng(0)
    columns = {f"c{j}": rng.choice(["a", "b", "c"], 20_000, p=[0.6, 0.39, 0.01]) for j in range(12)}
    out = synth(pl.DataFrame(columns), 2, 1, method="mst", generator="mixture").sample(seed=0)
    assert all(set(column) >= {"a", "b", "c"} for column in out)
