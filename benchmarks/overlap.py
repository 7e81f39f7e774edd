"""How often a prior is refused for holding the private rows.

The suite has a folder for each table, with a table.csv.gz. Its first 16,000 rows are used.
"""

import argparse
from collections import Counter
from pathlib import Path

import polars as pl

from tabveil import TabveilError
from tabveil.io.read.source import open_source
from tabveil.privacy.accountant import Accountant, Budget
from tabveil.privacy.curator import Curator
from tabveil.privacy.noise import ExactNoise
from tabveil.privacy.unit import PrivacyUnit
from tabveil.synth.run import overlap

EPSILONS = (0.3, 1, 10)


def cases(table: pl.DataFrame) -> dict[str, tuple[pl.DataFrame, pl.DataFrame]]:
    """The private rows and the prior."""
    half, shuffled = len(table) // 2, table.sample(fraction=1, shuffle=True, seed=0)
    own, other = shuffled[:half], shuffled[half:]
    return {
        "The other half": (own, other),
        "The other half, in the file's order": (table[:half], table[half:]),
        "The other half, with three columns": (own[:, :3], other[:, :3]),
        "A copy": (own, own),
        "A copy, with three columns": (own[:, :3], own[:, :3]),
        "A copy of 500 rows, with one column recoded": (
            own[:500],
            own[:500].with_columns(pl.first() + "x"),
        ),
        "A fifth of the private rows, among others": (
            own,
            pl.concat([own[: half // 5], other[half // 5 :]]),
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    refused = Counter[tuple[str, float]]()
    for path in sorted(parser.parse_args().suite.glob("*/table.csv.gz")):
        found = cases(pl.read_csv(path, infer_schema=False, n_rows=16_000))
        for name, (private, public) in found.items():
            source = open_source(private)
            test = overlap.Overlap.of(open_source(public), {x: x for x in public.columns})
            for epsilon in EPSILONS:
                budget = Budget.of(epsilon, 1e-9, thresholds=True)
                curator = Curator(source, Accountant(budget), ExactNoise(), PrivacyUnit())
                try:
                    overlap.check(name, [(test, curator)], budget, lambda _: None)
                except TabveilError:
                    refused[name, epsilon] += 1
    for name in found:
        print(f"| {name} | {' | '.join(str(refused[name, x]) for x in EPSILONS)} |")


if __name__ == "__main__":
    main()
