"""Errors in what happens when, across the tables of a database; and the time and memory of the run.

Each DATABASE is a folder with NAME.csv.gz for each table, a schema.toml with its links, and an
events.toml with the `epsilon` and `delta` to run at.
"""

import argparse
import statistics
import subprocess
import sys
import tomllib
from pathlib import Path

from harness import heading, row, timed_tabveil, workplace

ERRORS = ["ever", "ages", "follows", "broken"]


def figures(folder, scorer):
    """The errors, the seconds and the megabytes of one run."""
    about = tomllib.loads((folder / "events.toml").read_text())
    budget = "--epsilon", about["epsilon"], "--delta", about["delta"], "--quiet"
    with workplace() as scratch:
        out = scratch / "out"
        cost = timed_tabveil(
            "synth", folder, "--schema", folder / "schema.toml", "-o", out, *budget
        )
        command = [sys.executable, scorer, folder, out]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = dict(line.split() for line in lines.splitlines())
    return [*(float(found[name]) for name in ERRORS), cost.seconds, cost.megabytes]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", type=Path, nargs="+", metavar="DATABASE")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--scorer",
        type=Path,
        required=True,
        help="a script that takes the real and the synthetic folder, and prints a line with the "
        f"name and the figure of each of {', '.join(ERRORS)}",
    )
    args = parser.parse_args()
    heading("database", *ERRORS, "seconds", "MB")
    for folder in args.databases:
        runs = [figures(folder, args.scorer) for _ in range(args.runs)]
        row(folder.name, *(statistics.median(x) for x in zip(*runs, strict=True)))


if __name__ == "__main__":
    main()
