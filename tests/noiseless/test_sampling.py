"""A sample of people, drawn from tables that are read in parts."""

import numpy as np
import polars as pl
import pytest

from support.clinic_tables import clinic
from tabveil.io.read.keys import Keys, Link
from tabveil.noiseless.reading import read_source
from tabveil.noiseless.sampling import subsample
from tabveil.runtime import limits

KEYS = {
    "patients": Keys(("id",)),
    "visits": Keys(("visit_id",), Link(("patient_id",), "patients", ("id",))),
    "labs": Keys(link=Link(("visit_id",), "visits", ("visit_id",))),
}
TABLES = clinic(1100, 0)


@pytest.fixture(autouse=True)
def parts_of_500_rows(monkeypatch):
    monkeypatch.setattr(limits, "PART_CELLS", 4000)


def drawn(tables, folder, share, seed=0):
    """The sample's tables as frames of text, and its share."""
    for name, table in tables.items():
        table.write_parquet(folder / f"{name}.parquet")
    sources = {x: read_source(folder / f"{x}.parquet", None, most_cells=1) for x in tables}
    assert all(len(x.value_counts.lengths) > 1 for x in sources.values())
    found = subsample(sources, KEYS, share, seed)
    cells = {name: found.table(name).cells for name in tables}
    frames = {n: {x: y.texts.gather(y.index) for x, y in own.items()} for n, own in cells.items()}
    return {name: pl.DataFrame(x) for name, x in frames.items()}, found.share


def below(table, column, keys):
    return table.filter(pl.col(column).cast(pl.String).is_in(keys.implode()))


def test_people_are_drawn_whole_and_by_their_ids(tmp_path):
    found, share = drawn(TABLES, tmp_path, 0.2)
    assert (share, len(found["patients"])) == (0.2, pytest.approx(220, abs=50))
    assert len(found["visits"]) == len(
        below(TABLES["visits"], "patient_id", found["patients"]["id"])
    )
    assert len(found["labs"]) == len(below(TABLES["labs"], "visit_id", found["visits"]["visit_id"]))
    turned, _ = drawn({name: x.reverse() for name, x in TABLES.items()}, tmp_path, 0.2)
    assert turned["labs"].equals(found["labs"].reverse())


@pytest.mark.parametrize("link", [None, -1, -pl.row_index().cast(int)])
def test_rows_that_are_nobodys_are_drawn_as_often(link, tmp_path):
    lost = pl.when(pl.row_index() % 2 == 0).then("visit_id").otherwise(link)
    labs = TABLES["labs"].with_columns(visit_id=lost)
    found, _ = drawn(TABLES | {"labs": labs}, tmp_path, 0.2)
    orphans = len(found["labs"]) - len(
        below(found["labs"], "visit_id", found["visits"]["visit_id"])
    )
    assert orphans == pytest.approx(0.1 * len(labs), rel=0.25)


def test_one_id_with_most_of_the_rows_does_not_fill_the_sample(tmp_path):
    visits = pl.DataFrame({"patient_id": np.r_[np.zeros(1600, int), np.arange(400)]})
    samples = [drawn({"visits": visits}, tmp_path, 0.4, seed) for seed in range(5)]
    assert max(len(found["visits"]) for found, _ in samples) < 200
    assert min(share for _, share in samples) < max(share for _, share in samples) == 0.4
