"""Small files that are read as large ones are, and every exact answer of a run on them."""

import datetime
import warnings

import numpy as np
import polars as pl

from support.quick import token_fits
from support.replay import Tape
from support.runs import request
from tabveil.runtime import limits
from tabveil.synth.run.synthesis import measure


def cut_small(patch):
    for name in ("HELD_CELLS", "AUDITED_CELLS", "PILE_CELLS", "PART_CELLS"):
        patch.setattr(limits, name, 8000)
    patch.setattr(limits, "BLOCK_CHARACTERS", 30_000)


def visits(rows=3000):
    """People whose rows lie all over the table, with cents, gaps and two related dates."""
    rng = np.random.default_rng(0)
    came = pl.Series(rng.integers(600, size=rows)) * datetime.timedelta(1) + datetime.date(
        2020, 1, 1
    )
    ward = rng.choice(["north", "south", 'the "annex", east'], rows)
    return pl.DataFrame(
        {
            "id": [f"p{i}" for i in rng.integers(rows // 4, size=rows)],
            "ward": ward,
            "age": pl.Series(rng.integers(18, 60, rows) + 30 * (ward == "north")).scatter(7, None),
            "fee": rng.lognormal(4, 1, rows).round(2) * (rng.random(rows) < 0.6),
            "came": came,
            "left": came + pl.Series(rng.integers(5, size=rows)) * datetime.timedelta(1),
        }
    )


def exact_answers(data, **options):
    """With the confidential counts of odd cells."""
    tape = Tape()
    with warnings.catch_warnings(action="ignore"), token_fits():
        record, notices = measure(data, request(30.0, 1e-6, seed=3, **options), tape)
    exact = [d.exact if d.mechanism == "above" else d.exact.tolist() for d in tape.draws]
    return exact, sorted(x.message for x in notices), record.layout
