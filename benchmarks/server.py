"""A synthesis from PostgreSQL to PostgreSQL, beside one from Parquet to Parquet on the same rows.

It starts a server of its own on loopback, as the tests do. CPU seconds include the server's.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from harness import ROOT, heading, row, timed, timed_tabveil

TABLE = """CREATE TABLE visits (
    id integer PRIMARY KEY,
    ward text NOT NULL,
    age smallint NOT NULL CHECK (age >= 18),
    smoker boolean NOT NULL,
    day date NOT NULL,
    fee numeric(7, 2),
    weight double precision
)"""
ROWS = """SELECT setseed(0);
    INSERT INTO visits SELECT i, 'ward ' || floor(12 * u * random()), 18 + 70 * u, random() < u / 2,
        date '2015-01-01' + (3000 * random())::int,
        CASE WHEN random() < 0.9 THEN 5 + exp(7 * u * random()) END,
        round(500 + 400 * random() + 100 * u) / 10
    FROM (SELECT i, random() AS u FROM generate_series(1, {}) AS i) AS draws;
    VACUUM (ANALYZE, FREEZE) visits"""
TYPES = {
    "id": pl.Int32,
    "age": pl.Int16,
    "day": pl.Date,
    "fee": pl.Decimal(7, 2),
    "weight": pl.Float64,
}


def cpu_seconds(server):
    """Of this program's children, and of the server's processes that have ended."""
    time.sleep(0.5)  # A session's process ends just after its client.
    ticks = Path(f"/proc/{server.pid}/stat").read_text().split()[13:17]
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return children.ru_utime + children.ru_stime + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def measured(server, name, run, *command):
    before, cost = cpu_seconds(server), run(*command)
    figures = cost.seconds, cpu_seconds(server) - before, cost.megabytes
    row(name, *(round(x) if x >= 100 else x for x in figures))
    return figures


def main():
    sys.path.append(str(ROOT / "tests"))
    from support.servers import Postgres, program

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="default: %(default)s")
    rows = parser.parse_args().rows
    with Postgres.running() as server, tempfile.TemporaryDirectory() as folder:
        real, text = server.made(f"{TABLE};\n{ROWS.format(rows)}"), Path(folder, "rows.csv")
        heading("step", "seconds", "CPU seconds", "peak MB")
        copies = [
            measured(server, f"COPY {way}", timed, program("psql"), "-qc", command, url)
            for way, command, url in (
                ("out", f"\\copy visits TO '{text}' CSV HEADER", real),
                ("in", f"\\copy visits FROM '{text}' CSV HEADER", server.made(TABLE)),
            )
        ]
        source, written = text.with_suffix(".parquet"), Path(folder, "out.parquet")
        frame = pl.scan_csv(text, schema_overrides=TYPES)
        frame.with_columns(pl.col("smoker") == "t").sink_parquet(source)
        synth = timed_tabveil, "synth", "--quiet", "--epsilon", 1
        files = measured(server, "Parquet to Parquet", *synth, source, "-o", written)
        servers = measured(server, "PostgreSQL to PostgreSQL", *synth, real, "-o", server.made())
    net = [servers[i] - sum(copy[i] for copy in copies) for i in (0, 1)]
    ratios = (x / y for x, y in zip([*net, servers[2]], files, strict=True))
    row("that, less both COPYs, over Parquet's", *ratios)


if __name__ == "__main__":
    main()
