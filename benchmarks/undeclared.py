"""Analyses that nobody declared: how often their intervals hold the real table's figure.

STUDIES is as for studies.py: a folder for each table, with table.csv.gz and a study.toml that gives
`epsilon`, `delta` and the `numbers`. Each table is released with no schema, and then asked for

regressions  a random outcome on three to five random terms, linear or logistic
products     the same with the product of the first two terms, which alone is scored
Table 1      by a random column of a few groups: its means and shares

A width is over that of the real rows' robust interval. Real fits come from statsmodels.
"""

import argparse
import tempfile
import tomllib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

import tabveil
from harness import heading, row
from public_tables import existing, stop


def offered(table, numbers):
    """For each column, its terms as they are written in a formula, and their values."""
    found = {x: {f'"{x}"': table[x]} for x in numbers}
    for name in table.columns.difference(numbers):
        shares, cells = table[name].value_counts(normalize=True), table[name]
        for label in shares[shares.between(0.03, 0.5)].index if len(shares) <= 12 else ():
            text = f""""{name}" = '{label.replace("'", "''")}'"""
            found.setdefault(name, {})[f"({text})"] = (cells == label).where(cells.notna())
    return found


def real_fit(rows, is_logistic):
    """None if no analyst would mean the model: it is collinear, or a group has few events."""
    if rows.std().min() == 0 or np.linalg.eigvalsh(rows.corr())[0] < 0.02:
        return None
    y, x = rows.iloc[:, 0], rows.iloc[:, 1:]
    flags = [name for name in x if x[name].nunique() == 2]
    if is_logistic and any(pd.crosstab(x[name], y).min(axis=None) < 10 for name in flags):
        return None
    family = sm.families.Binomial() if is_logistic else None
    fit = sm.GLM(y, sm.add_constant(x / x.std()), family).fit(cov_type="HC0")
    return (fit.params.iloc[1:] / x.std()).to_numpy(), (fit.bse.iloc[1:] / x.std()).to_numpy()


def regressions(release, table, numbers, count, has_product, rng):
    terms, made = offered(table, numbers), 0
    for _ in range(50 * count):
        names = rng.permutation(sorted(terms))[: rng.integers(4, 7)]
        own = dict(list(terms[x].items())[rng.integers(len(terms[x]))] for x in names)
        rows = pd.DataFrame(own).dropna().astype(float)
        if has_product:
            first, second = rows.columns[1:3]
            rows[f"I({first} * {second})"] = rows[first] * rows[second]
        y, *x = rows.columns
        if len(rows) < len(table) / 4 or not (real := real_fit(rows, names[0] not in numbers)):
            continue
        found = pd.DataFrame({"real": real[0], "real_se": real[1], "low": np.nan, "high": np.nan})
        try:
            given = release.estimate(f"{y} ~ {' + '.join(x)}").to_pandas()[1:]
        except tabveil.TabveilError:
            given = []
        if len(given) == len(x):  # Else a number was learnt as a category.
            found[["low", "high"]] = given[["low", "high"]].to_numpy()
        yield found.tail(1) if has_product else found
        if (made := made + 1) == count:
            return


def table_one(release, table, numbers, rng):
    labels = table.drop(columns=numbers)
    by = rng.choice([x for x in labels if 1 < labels[x].nunique() <= 5] or [None])
    groups = {"all": table} | {f"{by} = '{x}'": y for x, y in (table.groupby(by) if by else ())}
    for line in release.table1(by).to_dicts()[1:]:
        name, statistic = line["column"], line["statistic"]
        for group, part in groups.items():
            if (
                group not in line
                or statistic == "standard deviation"
                or (name == by and group != "all")
            ):
                continue
            cells, kind = part[name].dropna(), "shares"
            if statistic == "missing":
                values = part[name].isna()
            elif statistic == "mean":
                values, kind = pd.to_numeric(cells, errors="coerce"), "means"
            else:
                values = cells == (float(statistic) if name in numbers else statistic)
            real, error = values.mean(), values.astype(float).sem()
            ends = {end: line[f"{group} {end}"] for end in ("low", "high")}
            yield kind, pd.DataFrame([{"real": real, "real_se": error} | ends], dtype=float)


def scored(folder, saved, args):
    about, path = tomllib.loads((folder / "study.toml").read_text()), folder / "table.csv.gz"
    if not saved.exists():
        epsilon = about["epsilon"] * args.scale
        tabveil.synthesize(path, epsilon, delta=about["delta"], method=args.method).save(saved)
    release, numbers, rng = tabveil.load(saved), about["numbers"], np.random.default_rng(args.seed)
    table = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=["", "NA"])
    table[numbers] = table[numbers].apply(pd.to_numeric, errors="coerce")
    found = [*table_one(release, table, numbers, rng)]
    for kind, count in (("regressions", args.models), ("products", args.models // 2)):
        drawn = regressions(release, table, numbers, count, kind == "products", rng)
        found += [(kind, part) for part in drawn]
    return pd.concat(part.assign(kind=kind) for kind, part in found).dropna(subset="real")


def covered(name, found):
    given = found.dropna(subset="low")
    widths = (given["high"] - given["low"]) / (3.92 * given["real_se"])
    inside = given["real"].between(given["low"], given["high"])
    row(name, len(found), len(given) / len(found), inside.mean(), widths.median())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("studies", type=existing, metavar="STUDIES")
    parser.add_argument("--only", nargs="+", help="the names of some studies")
    parser.add_argument("--models", type=int, default=20, help="regressions on each table")
    parser.add_argument("--seed", type=int, default=0, help="which ones are drawn")
    parser.add_argument("--scale", type=float, default=1, help="a factor on each epsilon")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--releases", type=existing, help="a folder to keep and reuse them in")
    args = parser.parse_args()
    folders = sorted(path.parent for path in args.studies.glob("*/study.toml"))
    folders = [x for x in folders if not args.only or x.name in args.only]
    heading("analyses", "terms", "have an interval", "of those cover", "median width x")
    found = []
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
        for folder in folders or stop(f"{args.studies} has no such folder with a study.toml."):
            found.append(scored(folder, Path(args.releases or scratch, f"{folder.name}.tvl"), args))
            covered(f"{folder.name}, regressions", found[-1].query("kind == 'regressions'"))
    for kind, part in pd.concat(found).groupby("kind"):
        covered(f"all, {kind}", part)


if __name__ == "__main__":
    main()
