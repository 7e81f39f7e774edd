"""Memory and time for Parquet files of millions of rows, and counting beside Polars and on Dask.

The rows are drawn with replacement from one coded table. The recorded figures are of acs_income.
"""

import itertools
import os
import time
from pathlib import Path

import numpy as np
import polars as pl
from distributed import Client, LocalCluster
from pyarrow.parquet import ParquetWriter

from coded import LAYOUT, TARGETS, folder_of
from harness import heading, row, timed_tabveil, workplace
from public_tables import parser_for
from tabveil.columns.declared import stand_in
from tabveil.columns.schema import load_schema
from tabveil.io.read.formats import open_stream
from tabveil.io.read.header import NOTHING
from tabveil.io.read.source import Source
from tabveil.measurements.queries import Domain
from tabveil.privacy.counts import ExactCounts
from tabveil.runtime.cluster import Workers
from tabveil.runtime.executor import Threads

MILLION = 1_000_000


def write(table, path, millions, people=0):
    """The table's rows, drawn with replacement. With `people`, each has one of so many ids."""
    real, writer = pl.read_csv(table / "train.csv.gz"), None
    for seed in range(millions):
        rows = real.sample(MILLION, with_replacement=True, seed=seed)
        if people:
            rows = rows.with_columns(id=np.random.default_rng(seed).integers(people, size=MILLION))
        writer = writer or ParquetWriter(path, rows.to_arrow().schema)
        writer.write_table(rows.to_arrow())
    writer.close()


def made(args, millions, people=0):
    path = args.scratch / f"{args.table}-{millions}-{people}.parquet"
    if not path.exists():
        write(args.folder, path, millions, people)
    return path


def report(name, *command):
    cost = timed_tabveil(*command)
    row(name, round(cost.seconds, 1), round(cost.megabytes))


def growth(args):
    heading("command", "seconds", "peak MB")
    output, saved = args.scratch / "out.parquet", args.scratch / "r.tvl"
    options = ["--epsilon", 1, "--rows", 100_000, "-o", output, "--save", saved]
    for millions in args.millions:
        report(f"synth, {millions} million rows", "synth", made(args, millions), *options)
    for millions in args.millions[:2]:
        wanted = ["--rows", millions * MILLION, "-o", output]
        report(f"sample, {millions} million rows", "sample", saved, *wanted)


def people(args):
    heading("command", "seconds", "peak MB")
    millions, output = args.middle, args.scratch / "out.parquet"
    options = ["--epsilon", 1, "--rows", 100_000, "-o", output, "--person", "id", "--max-rows", 2]
    for count in (millions * MILLION // 20, millions * MILLION // 2):
        path = made(args, millions, count)
        report(f"synth, {millions} million rows, {count:,} ids", "synth", path, *options)


def all_pairs(args, path, executor):
    """From the file to the counts: reading, encoding and counting."""
    stream, schema = open_stream(path, None, NOTHING), load_schema(args.folder / "schema.toml")
    columns = [stand_in(storage, schema.spec(storage.name)) for storage in stream.layout.columns]
    domain = Domain(tuple(column.size for column in columns), (0,) * len(columns))
    pairs = [domain.whole(*pair) for pair in itertools.combinations(range(len(columns)), 2)]
    return list(ExactCounts(Source(stream, executor), columns, ()).marginals(pairs))


def group_bys(path, engine):
    scan = pl.scan_parquet(path)
    pairs = itertools.combinations(scan.collect_schema(), 2)
    return pl.collect_all([scan.group_by(pair).len() for pair in pairs], engine=engine)


def best_of(runs, work, *arguments):
    times = []
    for _ in range(runs):
        start, result = time.perf_counter(), work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def counting(args):
    heading("all pairs", "seconds", "times faster")
    path = made(args, args.middle)
    peers = {engine: best_of(2, group_bys, path, engine) for engine in ("in-memory", "streaming")}
    seconds, counts = best_of(2, all_pairs, args, path, Threads())
    for engine, (theirs, frames) in peers.items():
        for ours, frame in zip(counts, frames, strict=True):
            assert sorted(ours[ours > 0]) == sorted(frame["len"])
        row(f"Polars group-bys, {engine}", theirs, "")
    row("tabveil", seconds, min(theirs for theirs, _ in peers.values()) / seconds)


def dask(args):
    heading("all pairs", "seconds", "times faster")
    path, times = made(args, args.middle), []
    os.environ["POLARS_MAX_THREADS"] = "1"  # A worker stands for one core.
    for workers in (1, 2):
        settings = {"host": "127.0.0.1", "processes": True, "dashboard_address": "127.0.0.1:0"}
        with (
            LocalCluster(n_workers=workers, threads_per_worker=1, **settings) as cluster,
            Client(cluster) as client,
        ):
            times.append(best_of(3, all_pairs, args, path, Workers(client))[0])
        row(f"{workers} Dask worker{'s' * (workers > 1)}", times[-1], times[0] / times[-1])


PARTS = {part.__name__: part for part in (growth, people, counting, dask)}


def main():
    parser = parser_for(__doc__, TARGETS, LAYOUT)
    parser.add_argument("--table", choices=TARGETS, default="adult", help="default: adult")
    parser.add_argument(
        "--millions",
        type=int,
        nargs="+",
        default=[2, 20, 100],
        help="rows for the part growth. The other parts take the second figure, or the only one",
    )
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--scratch", type=Path, help="a folder to keep the large files in")
    args = parser.parse_args()
    with workplace(args.scratch) as args.scratch, workplace() as coded:
        args.folder = folder_of(args.data, args.table, coded)
        args.middle = args.millions[:2][-1]
        for part in args.parts:
            PARTS[part](args)
            print()


if __name__ == "__main__":
    main()
