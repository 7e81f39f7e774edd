"""What a database is worth as the prior of another, at epsilon 1 and with no column declared.

A quarter of each DATABASE's people are private, and the others are their prior. See linked.py.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import tabveil
from harness import heading, row, timed_tabveil
from linked import BUDGET, ERRORS, links_only


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", type=Path, nargs="+", metavar="DATABASE")
    parser.add_argument("--scorer", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    heading("database", "prior", *ERRORS)
    for folder in args.databases:
        with tempfile.TemporaryDirectory() as scratch:
            private, public, out = (Path(scratch, x) for x in ("private", "public", "out"))
            schema = links_only(folder, Path(scratch))
            tabveil.split(folder, 0.25, schema=schema, seed=0, output=public, holdout=private)
            shutil.copy(folder / "schema.toml", private)
            for name, flags in (("none", ()), ("the others", ("--prior", public))):
                runs = []
                for _ in range(args.runs):
                    timed_tabveil("synth", private, "--schema", schema, "-o", out, *flags, *BUDGET)
                    command = [sys.executable, args.scorer, private, out]
                    shown = subprocess.run(command, capture_output=True, text=True, check=True)
                    runs.append([float(x) for x in shown.stdout.split()[-len(ERRORS) - 1 : -1]])
                row(folder.name, name, *map(statistics.median, zip(*runs, strict=True)))


if __name__ == "__main__":
    main()
