"""`tabveil hide` on real tables: what it leaks to independent attackers, and how long it takes.

The attackers share no code with the product's. With --jobs, whole commands are timed instead.
"""

import os
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import roc_auc_score

from harness import heading, row, timed_tabveil, workplace
from public_tables import EXAMPLES, parser_for, present

NOTE = """DATA may hold NAME.csv.gz or NAME/table.csv.gz for each table. Adult is in examples/,
and docs/benchmarks.md says where the others come from. The job `wide` needs all of NHANES."""


class Case(NamedTuple):
    table: str
    secret: str
    kept: str
    budget: float = 0.15
    flags: str = ""

    def arguments(self):
        return f"--sensitive={self.secret}", f"--keep={self.kept}", *self.flags.split()


ADULT, FULL = Case("adult", "sex", "income", 0.1), "--observe=full --method=transport"
CASES = {
    "adult": ADULT,
    "k401ksubs": Case("k401ksubs", "marr", "e401k"),
    "wa_churn": Case("wa_churn", "partner", "churn"),
    "mplsstops": Case("mplsstops", "problem", "MDC"),
    "full": ADULT._replace(flags=FULL),
    "full-free": ADULT._replace(budget=0.065, flags=f"{FULL} --no-keep-shares"),
    "full-even": Case("k401ksubs", "marr", "e401k", flags=f"{FULL} --even"),
}
JOBS = {
    "small": ("hide", ADULT, 1000),
    "adult": ("hide", ADULT, None),
    "million": ("hide", ADULT, 1_000_000),
    "wide": ("hide", Case("nhanes", "Sex", "Diabetes", 0.1, "--drop=Gender"), None),
    "full": ("hide", ADULT._replace(flags="--observe=full"), None),
    "tradeoff": ("tradeoff", ADULT, None),
    "apply": ("apply", ADULT, 1_000_000),
}
"""A command, and how many rows are drawn from the table, with replacement."""


def find(folder, name):
    if name == "adult":
        return EXAMPLES / "adult.csv.gz"
    paths = folder / f"{name}.csv.gz", folder / name / "table.csv.gz"
    paths = () if folder == EXAMPLES else paths  # Its NHANES has only 14 columns.
    return next((path for path in paths if path.is_file()), None)


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def shuffled(source, path, rows=None):
    """The order of the rows could tell the secret."""
    table = read(source)
    table = table.sample(rows or len(table), replace=bool(rows), random_state=0)
    table.to_csv(path, index=False)
    return table.reset_index(drop=True)


def attack(table, secret):
    """The AUC of the better of boosting and a forest, for the commonest group against the rest."""
    numbers = table.apply(pd.to_numeric, errors="coerce")
    is_label = (numbers.notna().mean() < 0.5).to_numpy()
    codes = table.apply(lambda column: pd.factorize(column)[0])
    x, y = np.where(is_label, codes, numbers.fillna(-1e9)), (secret == secret.mode()[0]).to_numpy()
    unordered, cut = is_label & (codes.max() < 255).to_numpy(), len(y) * 2 // 3
    models = (
        HistGradientBoostingClassifier(categorical_features=unordered, random_state=0),
        RandomForestClassifier(30, min_samples_leaf=10, random_state=0),
    )
    guesses = (model.fit(x[:cut], y[:cut]).predict_proba(x[cut:])[:, 1] for model in models)
    return 0.5 + max(abs(roc_auc_score(y[cut:], guess) - 0.5) for guess in guesses)


def score(name, data, folder):
    case, source, output = CASES[name], folder / "real.csv", folder / "release.csv"
    real = shuffled(find(data, case.table), source)
    settings = f"--distortion={case.budget}", "--seed=0", "-o", output
    said = timed_tabveil("hide", source, *case.arguments(), *settings).messages
    method, spent = re.search(r"Method: (\w+). Expected distortion: (\d+\.\d{3})", said).groups()
    reported = re.search(r"the release +(\d\.\d+)", said)[1]
    shift = re.search(r"Largest shift of a share: .* by ([\d.]+) points", said)[1]
    views = real.drop(columns=case.secret), read(output), real[[case.kept]]
    aucs = (f"{attack(view, real[case.secret]):.3f}" for view in views)
    row(name, method, spent, *aucs, reported, shift)


def time(name, data, folder):
    (command, case, rows), source = JOBS[name], folder / "real.csv"
    table, output = find(data, case.table), ("--seed=0", "-o", folder / "out.csv")
    shuffled(table, source, rows)
    arguments = source, *case.arguments(), f"--distortion={case.budget}"
    if command == "apply":
        timed_tabveil("hide", table, *arguments[1:], "--save", folder / "m.tvl", *output)
        arguments = folder / "m.tvl", source
    start = sum(os.times()[2:4])
    cost = timed_tabveil(command, *arguments, *output)
    row(name, cost.seconds, sum(os.times()[2:4]) - start, f"{cost.megabytes:.0f}")


def main():
    parser = parser_for(__doc__, note=NOTE)
    parser.add_argument("--cases", nargs="+", choices=CASES, help="default: those that are found")
    parser.add_argument("--jobs", nargs="*", choices=JOBS, help="with no name: all")
    options = parser.parse_args()
    if options.jobs is None:
        names = options.cases or list(CASES)
        run, names = score, present(names, lambda name: find(options.data, CASES[name].table))
        heading("Case", "Method", "Spent", "AUC before", "After", "Floor", "Reported", "Shift")
    else:
        names = options.jobs or list(JOBS)
        run, names = time, present(names, lambda name: find(options.data, JOBS[name][1].table))
        heading("Job", "Seconds", "CPU seconds", "MB")
    for name in names:
        with workplace() as folder:
            run(name, options.data, folder)


if __name__ == "__main__":
    main()
