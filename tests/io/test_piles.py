"""Rows that wait on disk come back whole, and leave nothing behind."""

import errno
import tempfile

import numpy as np
import polars as pl
import pytest

from tabveil import TabveilError
from tabveil.io.read.piles import Piles
from tabveil.runtime import limits
from tabveil.runtime.spill import Spill

NUMBERS = np.random.default_rng(0).integers(300, size=4000)
ROWS = pl.DataFrame({"row": range(4000), "number": NUMBERS}).with_columns(
    number=pl.col("number").replace(7, None), text=pl.col("number").replace(7, None).cast(pl.String)
)


@pytest.mark.parametrize("by", ["number", "text"])
def test_equal_rows_share_one_of_several_small_piles_and_keep_their_order(by, monkeypatch):
    monkeypatch.setattr(limits, "PART_CELLS", 8000)
    piles = list(Piles(ROWS.iter_slices(300), pl.col(by), 5))
    assert pl.concat(piles).sort("row").equals(ROWS.drop_nulls())
    assert sum(x[by].n_unique() for x in piles) == 299
    assert all(x["row"].is_sorted() and len(x) < 1200 for x in piles)


def test_the_file_has_no_name_and_is_closed_with_its_last_reader(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    spill = Spill()
    file, reads = spill._file, [spill.array(x) for x in (NUMBERS[::2], NUMBERS[:0])]
    del spill
    assert [x().tolist() for x in reads] == [NUMBERS[::2].tolist(), []]
    assert not list(tmp_path.iterdir())
    del reads
    assert file.closed


def test_a_full_disk_is_named_with_the_remedy(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    assert len(next(iter(Piles([ROWS], pl.col("row"), 1)))) == 4000
    with pytest.raises(TabveilError, match=r"No space left on device.*set TMPDIR"):
        Piles([ROWS], pl.col("row"), 2)
