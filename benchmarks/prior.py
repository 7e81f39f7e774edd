"""What a public prior is worth: the error on pairs of columns, and the time, with each and none.

A release of the first prior is tried too, as last year's would be.
"""

import argparse
import itertools
import os
from pathlib import Path

import numpy as np
import polars as pl

from harness import heading, row, timed_tabveil, workplace

_LABELS, _PARTS = 63, 8


def classes(real: pl.Series, other: pl.Series, is_number: bool) -> list[np.ndarray]:
    """Eighths of the real numbers, or the commonest real labels. All else is class 0."""
    if is_number:
        both = [x.cast(pl.Float64, strict=False).to_numpy() for x in (real, other)]
        edges = np.unique(np.nanquantile(both[0], np.arange(1, _PARTS) / _PARTS, method="lower"))
        return [np.where(np.isnan(x), 0, np.searchsorted(edges, x) + 1) for x in both]
    labels = real.value_counts(sort=True)[:_LABELS, 0]
    numbers = dict(zip(labels, itertools.count(1)))
    return [x.replace_strict(numbers, default=0).to_numpy() for x in (real, other)]


def error(private: Path, other: Path, numbers: list[str]) -> float:
    """The mean total variation of all pairs."""
    real, made = (pl.read_csv(x, infer_schema=False).fill_null("") for x in (private, other))
    columns, size = [classes(real[x], made[x], x in numbers) for x in real.columns], _LABELS + 1

    def shares(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.bincount(first * size + second, minlength=size**2) / first.size

    pairs = itertools.combinations(columns, 2)
    return float(np.mean([abs(np.subtract(*map(shares, a, b))).sum() / 2 for a, b in pairs]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("private", type=Path)
    parser.add_argument("priors", type=Path, nargs="+")
    parser.add_argument("--numbers", nargs="*", default=[], help="the columns to cut in eighths")
    parser.add_argument("--epsilon", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    heading("The prior", "Its own error", "The release's", "CPU seconds")
    with workplace() as folder:
        out, before = folder / "out.csv", folder / "before.tvl"
        options = "-o", out, "--epsilon", args.epsilon, "--delta", 1e-6, "--unit", "row"
        for prior in (None, *args.priors, before):
            found = []
            for _ in range(args.runs):
                if prior == before:
                    timed_tabveil("synth", args.priors[0], *options, "--save", before)
                rows, start = out if prior == before else prior, os.times().children_user
                own = error(args.private, rows, args.numbers) if rows else np.nan
                timed_tabveil(
                    "synth", args.private, *options, *(("--prior", prior) if prior else ())
                )
                seconds = os.times().children_user - start
                found.append((own, error(args.private, out, args.numbers), seconds))
            own, released, seconds = np.median(found, axis=0)
            row(prior.name if prior else "None", f"{own:.3f}", f"{released:.4f}", f"{seconds:.1f}")


if __name__ == "__main__":
    main()
