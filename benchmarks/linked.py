"""Errors, time and memory of `synth` on linked tables, at epsilon 1.

Each DATABASE is a folder with NAME.csv.gz for each table, and a schema.toml that declares all.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import polars as pl

from harness import DELTA, heading, row, timed_tabveil

ERRORS = ["rows", "sizes", "across", "next", "ever"]
BUDGET = ("--epsilon", 1, "--delta", DELTA, "--quiet")


def tables_of(folder):
    return tomllib.loads((folder / "schema.toml").read_text())["tables"]


def written(path, sections):
    def value(x):
        return str(x).lower() if isinstance(x, bool) else repr(x)

    lines = (
        f"[{name}]\n" + "".join(f"{key} = {value(x)}\n" for key, x in entry.items())
        for name, entry in sections.items()
    )
    path.write_text("".join(lines))
    return path


def links_only(folder, scratch):
    entries = {f"tables.{name!r}": dict(entry) for name, entry in tables_of(folder).items()}
    for entry in entries.values():
        del entry["columns"]
    return written(scratch / "links.toml", entries)


def read(folder, name):
    return pl.read_csv(folder / f"{name}.csv.gz", infer_schema=False)


def errors(folder, schema, scorer, scratch):
    timed_tabveil("synth", folder, "--schema", schema, "-o", scratch / "out", *BUDGET)
    command = [sys.executable, scorer, folder, scratch / "out"]
    last = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return [float(x) for x in last[-len(ERRORS) - 1 :]]


def over_the_trial(found, others):
    """An error under that of a fresh sample counts as that."""
    floor, trial = (others.filter(peer=x).select(ERRORS).row(0) for x in ("sample", "trial"))
    ratios = (max(x, low) / max(y, low) for x, y, low in zip(found, trial, floor, strict=False))
    return statistics.geometric_mean(ratios)


def accuracy(args):
    heading("database", "columns", *ERRORS, "broken", "over the trial's", "over the declared")
    for folder in args.databases:
        with tempfile.TemporaryDirectory() as name:
            scratch, declared = Path(name), None
            schemas = {"declared": folder / "schema.toml", "learnt": links_only(folder, scratch)}
            for kind, schema in schemas.items():
                runs = [errors(folder, schema, args.scorer, scratch) for _ in range(args.runs)]
                found = [statistics.median(x) for x in zip(*runs, strict=True)]
                declared, trial = declared or found, ""
                if args.peer_errors:
                    others = pl.read_csv(args.peer_errors).filter(set=folder.name)
                    trial = over_the_trial(found, others)
                ratios = [x / y for x, y in zip(found[:-1], declared, strict=False)]
                row(folder.name, kind, *found, trial, statistics.geometric_mean(ratios))


def multiplied(folder, times, into):
    """Copies of every person, with keys of their own."""
    into.mkdir()
    for name, entry in tables_of(folder).items():
        keys, frame = {entry.get("key"), entry.get("link")} - {None}, read(folder, name)
        copies = (frame.with_columns(pl.col(x) + f"-{i}" for x in keys) for i in range(times))
        pl.concat(copies).write_csv(into / f"{name}.csv")
    return into


def costs(args):
    heading("database", "seconds", "MB", "over its largest table", "10x the people", "MB")
    for folder in args.databases:
        tables = tables_of(folder)
        largest = max(tables, key=lambda name: len(read(folder, name)))
        entry = tables[largest]
        columns = {f"columns.{name!r}": spec for name, spec in entry["columns"].items()}
        columns |= {
            f"columns.{entry[x]!r}": {"type": "drop"} for x in ("key", "link") if x in entry
        }
        with tempfile.TemporaryDirectory() as name:
            scratch, linked = Path(name), folder / "schema.toml"
            once, tenfold = (multiplied(folder, x, scratch / f"x{x}") for x in (1, 10))
            jobs = [
                (once / f"{largest}.csv", written(scratch / "one.toml", columns), "one.csv"),
                (once, linked, "all"),
                (tenfold, linked, "more"),
            ]
            runs = [
                [
                    timed_tabveil("synth", a, "--schema", b, "-o", scratch / c, *BUDGET)
                    for a, b, c in jobs
                ]
                for _ in range(args.runs)
            ]
        one, whole, more = (min(x, key=lambda cost: cost.seconds) for x in zip(*runs, strict=True))
        ratios = whole.seconds / one.seconds, more.seconds / whole.seconds
        row(folder.name, whole.seconds, round(whole.megabytes), *ratios, round(more.megabytes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", type=Path, nargs="+", metavar="DATABASE")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--scorer",
        type=Path,
        help="show errors, and not costs: a script that takes the real and the synthetic folder, "
        f"and whose output ends in {', '.join(ERRORS)} and broken",
    )
    parser.add_argument(
        "--peer-errors",
        type=Path,
        help="a CSV file of those errors, with the columns set and peer: 'sample' and 'trial'",
    )
    args = parser.parse_args()
    (accuracy if args.scorer else costs)(args)


if __name__ == "__main__":
    main()
