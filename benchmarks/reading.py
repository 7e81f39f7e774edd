"""Reading a CSV file, beside an earlier checkout: Adult, and Adult repeated to 2 million rows."""

import argparse
import gzip
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from harness import ROOT, heading, in_turns, row

LARGE = 2_000_000
TIMED = """
import sys, time
try:
    from tabveil.noiseless.reading import read_sample
except ImportError:  # 0.1.0
    from tabveil.table.sample import read_sample
start = time.perf_counter()
rows = read_sample(sys.argv[1], None, (), 10**9, 0).rows
print(rows, time.perf_counter() - start)
"""


def read(path):
    """The rows that a fresh process finds, and the seconds that it takes after its imports."""
    printed = subprocess.check_output([sys.executable, "-c", TIMED, path])
    return tuple(map(float, printed.split()))


def files(folder):
    text = gzip.decompress((ROOT / "examples/adult.csv.gz").read_bytes()).decode()
    header, *lines = text.splitlines()
    many = (lines * (LARGE // len(lines) + 1))[:LARGE]
    short = [line if i % 1000 else line.rpartition(",")[0] for i, line in enumerate(many)]
    kinds = {
        "Adult": (lines, "\n"),
        "2 million rows": (many, "\n"),
        "with CRLF": (many, "\r\n"),
        "with short rows": (short, "\n"),
    }
    for name, (rows, end) in kinds.items():
        (folder / "table.csv").write_bytes(end.join([header, *rows, ""]).encode())
        yield name, folder / "table.csv"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="a checkout, as from `git worktree add`")
    parser.add_argument("--runs", type=int, default=5)
    asked = parser.parse_args()
    if not (asked.earlier / "src/tabveil").is_dir():
        parser.error(f"{asked.earlier} is not a checkout of tabveil")
    heading("file", "earlier, s", "this, s", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name, path in files(Path(folder)):
            runs = list(in_turns((asked.earlier, ROOT), asked.runs, partial(read, path)))
            if len({rows for side in runs for rows, _ in side}) > 1:
                raise SystemExit(f"The two readers disagree on the rows of {name}.")
            old, new = (median(seconds for _, seconds in side) for side in runs)
            row(name, old, new, new / old)


if __name__ == "__main__":
    main()
