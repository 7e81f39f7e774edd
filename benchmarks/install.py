"""The size of a plain install beside an earlier checkout's, and a synthesis on each Python."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import ROOT, heading, row
from public_tables import EXAMPLES, existing


def installed(python, checkout, folder):
    """Megabytes of each entry of site-packages, without compiled Python."""
    subprocess.run([python, "-m", "venv", folder], check=True)
    options = ["--quiet", "--no-compile", "--disable-pip-version-check"]
    subprocess.run([folder / "bin" / "pip", "install", *options, checkout], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    return {
        entry.name: sum(x.lstat().st_size for x in [entry, *entry.rglob("*")]) / 2**20
        for entry in packages.iterdir()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", type=existing, required=True, metavar="CHECKOUT")
    parser.add_argument("--pythons", nargs="+", default=[sys.executable], metavar="PYTHON")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        earlier = installed(args.pythons[0], args.earlier.resolve(), Path(scratch, "earlier"))
    heading("Python", "MB", "of the earlier one's on the first", "the largest, MB")
    for python in args.pythons:
        with tempfile.TemporaryDirectory() as scratch:
            sizes = installed(python, ROOT, folder := Path(scratch, "venv"))
            synth = ["synth", EXAMPLES / "adult.csv.gz", "--epsilon", "1", "-o", folder / "out.csv"]
            subprocess.run([folder / "bin" / "tabveil", *synth], check=True, capture_output=True)
            version, total = next(folder.glob("lib/python*")).name, sum(sizes.values())
        largest = (f"{x} {sizes[x]:.0f}" for x in sorted(sizes, key=sizes.get, reverse=True)[:5])
        row(version, round(total), total / sum(earlier.values()), ", ".join(largest))


if __name__ == "__main__":
    main()
