"""Declared analyses on raw tables: their errors, their cost, and the coverage of their intervals.

STUDIES and SCORER are as for studies.py. Each study.toml also lists `models`, with `y` and `x`
whose terms are a column or `column=label`. A model is logistic if its y has a label.

accuracy  declares each study's models, beside runs that declare none.
coverage  runs the whole pipeline on resamples of each table, whose own fit is then the truth. It
          also verifies the first model, less its last term, at half of the study's epsilon.
others    is the same for the further models in analyses.toml.
drawn     is the same for two new models in each run. In place of SCORER give a file whose
          `models(folder, seed, count)` draws them.

Real fits and their robust errors come from statsmodels and lifelines.
"""

import argparse
import runpy
import sys
import tempfile
import time
import tomllib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from lifelines import CoxPHFitter

import tabveil
from harness import heading, row
from public_tables import existing, stop

OTHERS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def kind(model):
    return model.get("model", "logistic" if "=" in model["y"] else "linear")


def declared(models):
    def term(text):
        column, _, label = text.partition("=")
        quote = "'" * (not label.replace(".", "").isdigit())
        return f'"{column}"' + f" = {quote}{label}{quote}" * bool(label)

    entries = (x | {"model": kind(x), "y": term(x["y"]), "x": [*map(term, x["x"])]} for x in models)
    return {"analyses": {str(i): entry for i, entry in enumerate(entries)}}


def real_fit(rows, model):
    """Coefficients and standard errors, in the order of tabveil's terms."""

    def term(text):
        column, _, label = text.partition("=")
        cells = rows[column].where(~rows[column].isin(["", "NA"]))
        return (cells == label).where(cells.notna()) if label else cells

    texts = [model["y"], *model["x"], *filter(None, [model.get("time")])]
    table = pd.DataFrame({text: term(text) for text in texts}).dropna().astype(float)
    y, x = table[model["y"]], table[model["x"]]
    if kind(model) == "survival":
        fit = CoxPHFitter().fit(table, model["time"], model["y"])
        return fit.params_.to_numpy(), fit.standard_errors_.to_numpy()
    if kind(model) == "mean":
        groups = y.groupby([x[name] for name in x] or np.zeros(len(y)))
        return groups.mean().to_numpy(), groups.sem().to_numpy()
    fit = sm.GLM(y, sm.add_constant(x), FAMILIES.get(kind(model))).fit(cov_type="HC0")
    return fit.params.to_numpy(), fit.bse.to_numpy()


def beside_real(estimates, rows, models):
    """The estimates of `models`, each with the real rows' own."""
    parts = []
    for i, model in enumerate(models):
        part = estimates[estimates["analysis"] == str(i)].copy()
        part["real"], part["real_se"] = real_fit(rows, model)
        parts.append(part)
    return pd.concat(parts, ignore_index=True)


def release_of(path, about, models, **options):
    schema = declared(models)
    return tabveil.synthesize(
        path, about["epsilon"], delta=about["delta"], schema=schema, **options
    )


def accuracy(folder, about, score, runs, scratch):
    path, output, found = folder / "table.csv.gz", scratch / "out.csv", []
    for models in [about["models"], []] * runs:
        began = time.perf_counter()
        release = release_of(path, about, models, output=output)
        figures = {"seconds": time.perf_counter() - began, "declared": bool(models)}
        if models:
            both = beside_real(release.estimate().to_pandas(), read(path), models)
            both = both[both["term"] != "(intercept)"]
            errors = (both["estimate"] - both["real"]).abs() / both["real_se"]
            figures["estimate"] = errors.fillna(20).mean()
        found.append(figures | score(folder, read(output).replace("NA", "")))
    medians = pd.DataFrame(found).groupby("declared").median()
    both, ratios = medians.loc[True], medians.loc[True] / medians.loc[False]
    figures = {"estimate": both["estimate"], "rows": both["effects"]}
    figures["rows, undeclared"] = medians.loc[False, "effects"]
    others = ratios.drop(["estimate", "effects"]).dropna()
    return figures | {f"{name} x": ratio for name, ratio in others.items()}


def coverage(folder, about, models, later, runs, scratch):
    """For `models` and for the `later` ones, which are verified: every estimate of every run."""
    table, path, found = read(folder / "table.csv.gz"), scratch / "table.csv", ([], [])
    truths = [np.concatenate([real_fit(table, x)[0] for x in y] or [[]]) for y in (models, later)]
    for run in runs:
        rows = table.sample(frac=1, replace=True, random_state=run).reset_index(drop=True)
        rows.to_csv(path, index=False)
        release = release_of(path, about, models)
        found[0].append(beside_real(release.estimate().to_pandas(), rows, models))
        if later:
            again = tabveil.verify(
                release, path, schema=declared(later), epsilon=about["epsilon"] / 2
            )
            found[1].append(beside_real(again.to_pandas(), rows, later))
    pairs = zip(found, truths, strict=True)
    return [pd.concat(x.assign(truth=truth) for x in each) for each, truth in pairs if each]


def drawn(folder, about, drawer, runs, scratch):
    sys.path.append(str(drawer.parent))  # For the modules beside it.
    draw, found = runpy.run_path(str(drawer))["models"], []
    for run in range(runs):
        models = [{"y": x["y"], "x": x["x"]} for x in draw(folder, 100 + run, 2)]
        found += coverage(folder, about, models, [], [run], scratch)
    return pd.concat(found)


def covered(name, found):
    """Coverage is that of the intervals that were given."""
    given = found.dropna(subset="low")
    inside = given["truth"].between(given["low"], given["high"])
    real = (found["real"] - found["truth"]).abs() <= 1.96 * found["real_se"]
    widths = ((found["high"] - found["low"]) / (3.92 * found["real_se"])).fillna(np.inf)
    row(name, len(found), inside.mean(), real.mean(), widths.median(), found["low"].isna().sum())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["accuracy", "coverage", "others", "drawn"])
    parser.add_argument("studies", type=existing, metavar="STUDIES")
    parser.add_argument("scorer", type=existing, metavar="SCORER", nargs="?")
    parser.add_argument("--only", default="*", help="a pattern for the studies' names")
    parser.add_argument("--runs", type=int, help="default: 5 for accuracy, and otherwise 60")
    args = parser.parse_args()
    if args.part in ("accuracy", "drawn") and not args.scorer:
        stop(f"{args.part} needs SCORER.")
    folders = sorted(path.parent for path in args.studies.glob(f"{args.only}/study.toml"))
    pooled = []
    if args.part != "accuracy":
        heading("analyses", "intervals", "cover", "real rows cover", "width x", "not estimated")
    for folder in folders or stop(f"{args.studies} has no folder with a study.toml."):
        about, runs = tomllib.loads((folder / "study.toml").read_text()), args.runs or 60
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
            if args.part == "accuracy":
                score = runpy.run_path(str(args.scorer))["score"]
                figures = accuracy(folder, about, score, args.runs or 5, Path(scratch))
                if folder == folders[0]:
                    heading("study", *figures)
                row(folder.name, *figures.values())
            elif args.part == "coverage":
                models = about["models"]
                later = [models[0] | {"x": models[0]["x"][:-1]}]
                first, second = coverage(folder, about, models, later, range(runs), Path(scratch))
                covered(folder.name, first)
                covered(f"{folder.name}, verify", second)
            elif args.part == "drawn":
                pooled.append(drawn(folder, about, args.scorer, runs, Path(scratch)))
                covered(folder.name, pooled[-1])
            elif models := OTHERS.get(folder.name):
                (found,) = coverage(folder, about, models, [], range(runs), Path(scratch))
                for i, part in found.groupby("analysis"):
                    covered(f"{folder.name}, {kind(models[int(i)])}", part)
    if pooled:
        covered("all", pd.concat(pooled))


if __name__ == "__main__":
    main()
