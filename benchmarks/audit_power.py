"""How often the audit says no, on releases whose nature is known.

Each .csv or .csv.gz file in DATA is cut at random into a real table, a holdout and a fresh sample
of equal size, and each kind of release is audited with the holdout and without it. Any tables will
do: docs/benchmarks.md names the ten public ones of the recorded figures.
"""

from collections import defaultdict

import numpy as np
import polars as pl

import tabveil
from harness import tally
from public_tables import every_file, parser_for, stop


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
    parser = parser_for(__doc__)
    parser.add_argument("tables", nargs="*", help="only these .csv.gz files, without the suffix")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--rows", type=int, default=2000)
    arguments = parser.parse_args()
    paths = [arguments.data / f"{name}.csv.gz" for name in arguments.tables]
    if absent := [path.name for path in paths if not path.is_file()]:
        stop(f"{arguments.data} has no {', '.join(absent)}.")
    verdicts = defaultdict(list)
    for path in paths or every_file(arguments.data):
        whole = pl.concat(tabveil.split(path, seed=0))
        size = min(arguments.rows, len(whole) // 3)
        for seed in range(arguments.repeats):
            rng = np.random.default_rng(seed)
            real, holdout, fresh = whole[rng.permutation(len(whole))[: 3 * size]].iter_slices(size)
            made = releases(real, fresh, rng)
            audits = (tabveil.audit(real, made, holdout=h).to_dict() for h in (holdout, None))
            for full, bare in zip(*(audit["releases"] for audit in audits), strict=True):
                risk, utility = full["verdict"]["risk"], full["verdict"]["utility"]
                verdicts[full["name"]].append((risk, bare["verdict"]["risk"], utility))
    tally(verdicts, "risk, with a holdout", "risk, without", "utility")


if __name__ == "__main__":
    main()
