"""Coverage of intervals with a prior, and of those for the change between two releases.

Adult is the first year's population. The second year's is older, and more of its women earn much.
Each year is a sample. A wrong prior is a sample of the first in which two relations are reversed.
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

import tabveil

ADULT = Path(__file__).parents[1] / "examples" / "adult.csv.gz"
TERMS = {
    "age": pl.col("age"),
    "hours": pl.col("hours"),
    "schooling": pl.col("schooling"),
    "(sex = 'Male')": pl.col("sex") == "Male",
    "(race = 'White')": pl.col("race") == "White",
    "(income = '>50K')": pl.col("income") == ">50K",
    "(relationship = 'Own-child')": pl.col("relationship") == "Own-child",
}
NAMES = list(TERMS)
DECLARED = ("hours", [NAMES[0], NAMES[3], NAMES[5]])
UNDECLARED = [
    ("schooling", [NAMES[0], NAMES[3], NAMES[4], NAMES[5]]),
    ("age", [NAMES[1], NAMES[3], NAMES[5], NAMES[6]]),
    ("hours", [NAMES[2], NAMES[4], NAMES[6]]),
]


def formula(y: str, terms: list[str]) -> str:
    return f"{y} ~ {' + '.join(terms)}"


def populations() -> tuple[pl.DataFrame, pl.DataFrame]:
    names = {"hours-per-week": "hours", "education-num": "schooling"}
    kept = ["age", "hours", "schooling", "sex", "race", "income", "relationship", "workclass"]
    first = pl.read_csv(ADULT).rename(names).select(kept)
    favoured = (first["sex"] == "Female") & (first["income"] == ">50K")
    weights = np.exp(0.01 * first["age"].to_numpy()) * np.where(favoured, 2, 1)
    rows = np.random.default_rng(0).choice(len(first), 200_000, p=weights / weights.sum())
    return first, first[rows]


def reversed_in(rows: pl.DataFrame) -> pl.DataFrame:
    """Each column keeps its values, but schooling falls with income, and hours rise with youth."""
    by_income = rows.sort("income").with_columns(pl.col("schooling").reverse())
    return by_income.sort("age").with_columns(pl.col("hours").sort(descending=True))


def truth(rows: pl.DataFrame, kind: str, found: pl.DataFrame) -> np.ndarray:
    if kind == "Table 1":
        cells = found.select("column", "statistic").rows()
        means = (rows[x] if how == "mean" else rows[x].cast(pl.String) == how for x, how in cells)
        return np.array([x.mean() for x in means])
    coefficients = []
    for y, terms in [DECLARED] if kind == "declared" else UNDECLARED:
        x = rows.select(one=1.0, **{name: TERMS[name].cast(pl.Float64) for name in terms})
        coefficients += np.linalg.lstsq(x.to_numpy(), rows[y].to_numpy())[0].tolist()
    return np.array(coefficients)


def intervals(release: tabveil.Release, since: tabveil.Release | None) -> dict[str, pl.DataFrame]:
    table = release.table1(since=since).rename({"all low": "low", "all high": "high"})
    left_out = pl.col("statistic").is_in(["rows", "standard deviation", "missing"])
    return {
        "declared": release.estimate(since=since),
        "undeclared": release.estimate([formula(*x) for x in UNDECLARED], since=since),
        "Table 1": table.filter(~left_out, pl.col("column") != "workclass"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--epsilon", type=float, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", tabveil.TabveilWarning)
    (first, second), covered = populations(), defaultdict(lambda: defaultdict(list))

    def sample(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.sample(options.rows, with_replacement=True)

    def released(rows: pl.DataFrame, prior: object = None) -> tabveil.Release:
        return tabveil.synthesize(rows, options.epsilon, prior=prior, analyses=formula(*DECLARED))

    for _ in range(options.runs):
        earlier, rows = released(sample(first)), sample(second)
        priors = {"no prior": None, "last year's release": earlier}
        priors["a wrong prior"] = reversed_in(sample(first))
        for name, prior in priors.items():
            release = released(rows, prior)
            for what, since in (("The second year", None), ("The change", earlier)):
                for kind, found in intervals(release, since).items():
                    true = truth(second, kind, found) - (truth(first, kind, found) if since else 0)
                    inside = (found["low"] <= pl.Series(true)) & (pl.Series(true) <= found["high"])
                    covered[f"{what}, with {name}"][kind] += inside.drop_nulls().to_list()
    for name, kinds in sorted(covered.items()):
        cells = (f"{np.mean(x):.0%} of {len(x)}" for x in kinds.values())
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
