"""A whole binary curve of 11 budgets, beside the thesis's schedule in a plain loop.

It needs no data. Neither time counts imports. Ours counts reading the rows, compiling and
calibrating.
"""

import argparse
import shutil
import subprocess
import time
from pathlib import Path

import experiments as ex
import numpy as np
import polars as pl

from tabveil.hiding import methods
from tabveil.hiding.prepare import prepare
from tabveil.hiding.settings import HideRequest


def our_seconds():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=ex.TRAINING_ROWS * 5 // 4)
    start = time.perf_counter()
    request = HideRequest(sensitive=("x",), observe="full", keep_shares=False)
    problem = prepare(pl.DataFrame({"x": x, "y": x}), request, rng)[1]
    methods.fit(problem, "adversarial", ex.TENTHS, rng)
    return time.perf_counter() - start


def has_torch(python):
    probe = [python, "-c", "import torch"]
    return shutil.which(python) and not subprocess.run(probe, capture_output=True).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    needed = "the Python of a separate virtual environment with `pip install torch`"
    parser.add_argument("python", nargs="?", help=f"for the plain loop, {needed}")
    python = parser.parse_args().python
    if python and not has_torch(python):
        parser.error(f"{python} is not {needed}")
    ours = our_seconds()
    print(f"adversarial {ours:.2f} s", flush=True)
    if python:
        loop = float(subprocess.check_output([python, Path(__file__).with_name("loop.py")]))
        print(f"plain loop {loop:.1f} s: adversarial is {loop / ours:.1f} times faster")


if __name__ == "__main__":
    main()
