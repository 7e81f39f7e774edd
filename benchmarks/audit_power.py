"""How often the audit says no, on releases whose nature is known.

    python benchmarks/audit_power.py DATA [TABLE...] [--repeats 1] [--rows 2000]

DATA is a folder of .csv.gz tables. Each is cut at random into a real table, a holdout and a fresh
sample of equal size, and each kind of release is audited with the holdout and without it.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import polars as pl

import tabveil


def jittered(table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Each column of numbers with over 20 values moves by 5% of its standard deviation."""
    for column in table:
        numbers = column.cast(pl.Float64, strict=False)
        if numbers.n_unique() > 20:
            moved = numbers + rng.normal(0, 0.05 * numbers.std(), len(numbers))
            table = table.with_columns(moved.cast(pl.String).fill_null(column))
    return table


def releases(
    real: pl.DataFrame, fresh: pl.DataFrame, rng: np.random.Generator
) -> dict[str, pl.DataFrame]:
    few = len(real) // 50
    swapped = [c.zip_with(pl.Series(rng.random(len(c)) > 0.2), fresh[c.name]) for c in real]
    return {
        "a copy": real,
        "a jittered copy": jittered(real, rng),
        "a copy with 20% of cells swapped": pl.DataFrame(swapped),
        "a fresh sample with 2% of real rows": pl.concat([real[:few], fresh[few:]]),
        "a fresh sample": fresh,
        "its columns, shuffled apart": pl.DataFrame([c[rng.permutation(len(c))] for c in fresh]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--rows", type=int, default=2000)
    arguments = parser.parse_args()
    paths = [arguments.data / f"{name}.csv.gz" for name in arguments.tables]
    tallies: dict[str, list[Counter[str]]] = defaultdict(lambda: [Counter(), Counter(), Counter()])
    for path in paths or sorted(arguments.data.glob("*.csv.gz")):
        whole = pl.concat(tabveil.split(path, seed=0))
        size = min(arguments.rows, len(whole) // 3)
        for seed in range(arguments.repeats):
            rng = np.random.default_rng(seed)
            real, holdout, fresh = whole[rng.permutation(len(whole))[: 3 * size]].iter_slices(size)
            made = releases(real, fresh, rng)
            audits = (tabveil.audit(real, made, holdout=h).to_dict() for h in (holdout, None))
            for full, bare in zip(*(audit["releases"] for audit in audits), strict=True):
                said = (
                    full["verdict"]["risk"],
                    bare["verdict"]["risk"],
                    full["verdict"]["utility"],
                )
                for tally, word in zip(tallies[full["name"]], said, strict=True):
                    tally[word] += 1
    print("| release | risk, with a holdout | risk, without | utility |\n|---|---|---|---|")
    for name, counters in tallies.items():
        cells = (", ".join(f"{n} {word}" for word, n in tally.most_common()) for tally in counters)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
