"""The default beside an earlier checkout's, in turns: time on raw Adult, errors on coded tables."""

import os
import tempfile
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import pandas as pd

from coded import FIGURES, parser_for, tables_of
from harness import ROOT, heading, in_turns, row, timed_tabveil
from no_schema import pair_distance, texts
from public_tables import existing, require


def raw_adult(sides, runs, data, output):
    path = require(data, "adult")

    def seconds():
        return timed_tabveil("synth", path, "--epsilon", 1, "-o", output).seconds

    def later():
        return seconds(), pair_distance(texts(path), texts(output))

    def first():
        with (
            tempfile.TemporaryDirectory() as empty,
            mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty),
        ):
            return seconds()

    # The first run of each compiles its kernels.
    old, new = (np.median(side[1:], axis=0) for side in in_turns(sides, runs + 1, later))
    cold = median(*in_turns(sides[1:], min(runs, 3), first))
    heading("raw Adult", "earlier", "this", "ratio")
    row("seconds", old[0], new[0], new[0] / old[0])
    row("mean total variation of pairs", old[1], new[1], new[1] / old[1])
    print(f"\nWith an empty cache: {cold:.3g} seconds, or {cold / new[0]:.3g} times as long.")


def coded_table(sides, runs, table, output):
    def errors():
        table.timed_synth(2.5, "auto", output)
        return table.errors(pd.read_csv(output))

    old, new = (pd.DataFrame(side).median() for side in in_turns(sides, runs, errors))
    row(table.name, *(new / old))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--earlier", type=existing, required=True, metavar="CHECKOUT")
    parser.add_argument("--time-only", action="store_true")
    args = parser.parse_args()
    sides = args.earlier, ROOT
    with tables_of(args) as tables, tempfile.TemporaryDirectory() as scratch:
        raw_adult(sides, args.runs, args.data, Path(scratch, "out.csv"))
        if not args.time_only:
            print("\nErrors at epsilon 2.5, over the earlier ones:\n")
            heading("table", *FIGURES)
            for table in tables:
                coded_table(sides, args.runs, table, Path(scratch, "out.csv"))


if __name__ == "__main__":
    main()
