"""How the time and memory of `synth` grow with a table's columns, and with its rows.

wide    5,000 people's answers on a five-point scale, which follow eight hidden traits
export  a database's rows: an id, an e-mail address, a timestamp, an amount, an age and a region
"""

import argparse
import itertools
from pathlib import Path
from statistics import mean

import numpy as np
import polars as pl

from harness import ROOT, heading, row, source_of, timed_tabveil, workplace
from public_tables import existing

PEOPLE, TRAITS, BLOCK = 5000, 8, 500_000


def write_wide(path, columns):
    rng = np.random.default_rng(0)
    leanings = rng.normal(size=(TRAITS, PEOPLE))
    answers = {
        f"q{j}": 1 + np.searchsorted([-1.2, -0.4, 0.4, 1.2], rng.normal(leanings[j % TRAITS], 0.8))
        for j in range(columns)
    }
    pl.DataFrame(answers).write_csv(path)


def write_export(path, rows):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, rows, BLOCK):
            ids = pl.int_range(first, min(first + BLOCK, rows), eager=True)
            ages = rng.integers(18, 90, len(ids))
            seconds = pl.Series(rng.integers(1_580_000_000, 1_730_000_000, len(ids)))
            block = {
                "id": ids,
                "email": "user" + (ids * 7919 % 100_000_007).cast(pl.String) + "@example.org",
                "seen": pl.from_epoch(seconds).dt.strftime("%F %T"),
                "amount": rng.lognormal(6 + ages / 50, 1.2).round(2),
                "age": ages,
                "region": pl.Series(list("NESW")).gather(rng.integers(4, size=len(ids))),
            }
            pl.DataFrame(block).write_csv(file, include_header=not first)


def made(args, write, size):
    path = args.scratch / f"{write.__name__.removeprefix('write_')}-{size}.csv"
    if not path.exists():
        write(path, size)
    return path


def synth(args, path):
    return timed_tabveil("synth", path, "--epsilon", args.epsilon, "-o", args.scratch / "out.csv")


def growing(args, write, name, sizes):
    synth(args, made(args, write_wide, 10))  # It compiles the kernels.
    heading(name, "seconds", "peak MB", "times the one before")
    before = None
    for size in sizes:
        cost = synth(args, made(args, write, size))
        row(
            f"{size:,}",
            cost.seconds,
            round(cost.megabytes),
            cost.seconds / before if before else "",
        )
        before = cost.seconds


def wide(args):
    growing(args, write_wide, "columns", args.columns)


def export(args):
    growing(args, write_export, "rows", args.rows)


def others(args):
    """The other commands, on the longest export."""
    path, scratch = made(args, write_export, args.rows[-1]), args.scratch
    train, holdout = scratch / "train.csv", scratch / "holdout.csv"
    heading(f"command, on {args.rows[-1]:,} rows", "seconds", "peak MB")
    for command in (
        ["schema", path, "-o", scratch / "schema.toml"],
        ["split", path, "-o", train, "--holdout", holdout],
        ["audit", train, holdout, "-o", scratch / "report.html"],
    ):
        cost = timed_tabveil(*command)
        row(command[0], cost.seconds, round(cost.megabytes))


def pair_error(real, fake):
    """The mean total variation of all pairs of columns."""
    both = pl.concat(pl.read_csv(x, infer_schema=False).fill_null("") for x in (real, fake))
    codes = both.select(pl.all().rank("dense")).to_numpy().T.astype(int)
    signs = np.repeat([1 / PEOPLE, -1 / (len(both) - PEOPLE)], [PEOPLE, len(both) - PEOPLE])
    pairs, size = itertools.combinations(codes, 2), codes.max() + 1
    return mean(np.abs(np.bincount(a * size + b, signs)).sum() / 2 for a, b in pairs)


def errors(args):
    """Of wide tables, beside an earlier version's."""
    sides = {"earlier": args.earlier, "this": ROOT} if args.earlier else {"this": ROOT}
    heading("columns", *(f"pair error, {name}" for name in sides))
    for columns in (50, 150):
        path, means = made(args, write_wide, columns), []
        for checkout in sides.values():
            with source_of(checkout):
                runs = (synth(args, path) for _ in range(args.runs))
                means.append(mean(pair_error(path, args.scratch / "out.csv") for _ in runs))
        row(columns, *means)


PARTS = {part.__name__: part for part in (wide, errors, export, others)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--columns", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--rows", type=int, nargs="+", default=[400_000, 4_000_000, 40_000_000])
    parser.add_argument("--epsilon", type=float, default=1.0)
    parser.add_argument("--runs", type=int, default=3, help="for each error")
    parser.add_argument("--earlier", type=existing, metavar="CHECKOUT")
    parser.add_argument("--scratch", type=Path, help="a folder for the files, which take 8 GB")
    args = parser.parse_args()
    with workplace(args.scratch) as args.scratch:
        for part in args.parts:
            PARTS[part](args)
            print()


if __name__ == "__main__":
    main()
