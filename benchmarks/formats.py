"""Each way in and out: the seconds to write Adult's synthetic rows there, and to read them back.

Writing includes drawing the rows, which is nearly all of Parquet's figure. Reading ends when every
cell has been counted. The servers are started on loopback, as in the tests, if they are installed.
"""

import argparse
import contextlib
import itertools
import sys
import time
import warnings
from functools import partial

import polars as pl

import tabveil
from harness import ROOT, heading, row, workplace
from tabveil.io.read.database import chosen
from tabveil.io.read.source import open_source

ADULT = ROOT / "examples" / "adult.csv.gz"
FILES = ("parquet", "csv", "csv.gz", "xlsx", "dta", "sav", "sqlite", "duckdb")
FRAMES = {
    "polars": lambda frame: frame,
    "arrow": pl.DataFrame.to_arrow,
    "pandas": pl.DataFrame.to_pandas,
}
SERVERS = ("Postgres", "MariaDb")


def real_rows():
    """With a date, and an amount that seldom repeats."""
    weight = pl.col("fnlwgt")
    more = {"day": (weight % 3000 + 16_000).cast(pl.Date), "fnlwgt": weight / 100}
    return pl.read_csv(ADULT).with_columns(**more)


def doors(names, folder, stack):
    """For each name, a function that puts so many rows there, and returns where they are."""
    sys.path.append(str(ROOT / "tests"))
    from support import servers

    real, numbers = real_rows(), itertools.count()
    release = tabveil.synthesize(real, 1.0)

    def written(new_place, rows):
        release.write(place := new_place(), rows)
        return place

    for name in names:
        if name in FRAMES:
            yield name, tabveil.synthesize(FRAMES[name](real), 1.0).sample
        elif name in FILES:
            yield name, partial(written, lambda name=name: folder / f"{next(numbers)}.{name}")
        elif servers.program((kind := getattr(servers, name)).needs):
            yield name, partial(written, stack.enter_context(kind.running()).made)


def seconds(put, rows):
    start, table, middle = time.perf_counter(), put(rows), time.perf_counter()
    assert open_source(chosen(table, several=False)).value_counts.rows == rows
    return middle - start, time.perf_counter() - middle


def main():
    every = [*FRAMES, *FILES, *SERVERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--only", nargs="+", default=every, choices=every)
    parser.add_argument("--runs", type=int, default=3, help="each figure is the quickest one's")
    args = parser.parse_args()
    warnings.simplefilter("ignore", tabveil.TabveilWarning)
    heading("", *(f"{way}, {rows:,} rows" for rows in args.rows for way in ("out", "in")))
    with workplace() as folder, contextlib.ExitStack() as stack:
        for name, put in doors(args.only, folder, stack):
            runs = ([seconds(put, rows) for _ in range(args.runs)] for rows in args.rows)
            row(name, *(min(way) for each in runs for way in zip(*each, strict=True)))


if __name__ == "__main__":
    main()
