"""Every .csv or .csv.gz file in DATA, with no schema at epsilon 1.

Any tables will do: docs/benchmarks.md names the ten public ones of the recorded figures. Two get a
closer look: adult.csv.gz, and nyc_taxi_green*.csv.gz, a month of the New York City Taxi and
Limousine Commission's green taxi trips with lpep_pickup_datetime and lpep_dropoff_datetime.
"""

import itertools
from pathlib import Path

import numpy as np
import polars as pl

from harness import DELTA, heading, row, timed_tabveil, workplace
from public_tables import every_file, parser_for
from tabveil.noiseless.reading import read_source, whole

START, END = "lpep_pickup_datetime", "lpep_dropoff_datetime"


def texts(path):
    cells = whole(read_source(path, None, most_cells=10**9)).cells
    return pl.DataFrame({name: c.texts.gather(c.index) for name, c in cells.items()})


def kind(column):
    """What nearly all of a column's filled cells are, judged apart from the product's own votes."""
    filled = column.filter(~column.is_in(["", "NA", "N", "?"]))
    patterns = {
        "integer": r"^-?\d+(\.0*)?$",
        "real": r"^-?[\d.]+(e-?\d+)?$",
        "date": r"^\d{4}-\d\d-",
    }
    if filled.is_empty():
        return "empty"
    return next((k for k, p in patterns.items() if filled.str.contains(p).mean() > 0.97), "text")


def every_table(paths, scratch):
    heading("table", "rows x columns", "seconds", "peak MB", "left empty", "other type", "forecast")
    for path in paths:
        output = scratch / f"{path.name.partition('.')[0]}.csv"
        cost = timed_tabveil("synth", path, "--epsilon", 1, "-o", output)
        real, fake = texts(path), texts(output)
        if fake.columns != real.columns:
            raise SystemExit(f"{path} came back with other columns")
        changed = {c.name: kind(c) for c in fake if kind(c) != kind(real[c.name])}
        empty = [name for name, found in changed.items() if found == "empty"]
        others = [name for name in changed if name not in empty]
        shape, warned = f"{real.height:,} x {real.width}", "warns" * ("swamp" in cost.messages)
        row(
            output.stem, shape, cost.seconds, round(cost.megabytes), len(empty), len(others), warned
        )
        (scratch / f"{output.stem}.log").write_text(f"{changed}\n{cost.messages}")


def pair_distance(real, fake):
    """Mean total variation, on every label and on 32 equal-width bins of each number column."""
    codes = []
    for name in real.columns:
        both = pl.concat([real[name], fake[name]])
        if kind(real[name]) == "integer":
            numbers = both.cast(float, strict=False)
            edges = np.linspace(numbers[: len(real)].min(), numbers[: len(real)].max(), 33)
            both = pl.Series(np.digitize(numbers, edges[1:-1])).set(numbers.is_null(), -1)
        codes.append(both.rank("dense").to_numpy().astype(int))
    signs = np.repeat([1 / len(real), -1 / len(fake)], [len(real), len(fake)])
    pairs = itertools.combinations(codes, 2)
    return np.mean([np.abs(np.bincount(a * 1000 + b, signs)).sum() / 2 for a, b in pairs])


def adult(path, scratch):
    real, runs = texts(path), []
    for _ in range(3):
        timed_tabveil("synth", path, "--epsilon", 1, "--delta", DELTA, "-o", scratch / "a.csv")
        fake = texts(scratch / "a.csv")
        runs.append([(fake["capital-gain"] == "0").mean(), pair_distance(real, fake)])
    zeros, distances = np.array(runs).T
    print(f"\nAdult, zero gains: real {(real['capital-gain'] == '0').mean():.4f}, {zeros.round(4)}")
    print(f"Adult, mean pair total variation: {distances.round(4)}")


def taxi(path, scratch):
    (scratch / "rule.toml").write_text(f'[rules]\nalways = ["{END} >= {START}"]')
    options = ["--schema", scratch / "rule.toml", "--epsilon", 1, "-o", scratch / "t.csv"]
    timed_tabveil("synth", path, *options)
    for label, table in (("real", texts(path)), ("synthetic", texts(scratch / "t.csv"))):
        minutes = (
            table[END].str.to_datetime() - table[START].str.to_datetime()
        ).dt.total_seconds() / 60
        print(
            f"Trips, {label}: minutes at 0, 50, 99%:", np.quantile(minutes, [0, 0.5, 0.99]).round(1)
        )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the outputs, to read them")
    args = parser.parse_args()
    with workplace(args.keep) as scratch:
        every_table(every_file(args.data), scratch)
        for pattern, check in (("adult.csv*", adult), ("nyc_taxi_green*.csv*", taxi)):
            for path in args.data.glob(pattern):
                check(path, scratch)


if __name__ == "__main__":
    main()
