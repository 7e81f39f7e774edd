"""`tabveil hide` with no flags but the column, --keep and --distortion, on real tables.

SCORER is a Python file with `judge(original, release, sensitive, target)`, which gives a dictionary
with `attacker_auc`, `floor_auc`, `unseen_pairs` and `real_accuracy`; `codes(table)`; and
`attacker_auc(codes, secret)`. It sees each number as one of 16 quantile ranges of the real column.
"""

import os
import re
import runpy
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from harness import heading, row, source_of, timed_tabveil
from public_tables import existing, parser_for, present, stop

RANGES = 16
NOTE = """DATA may hold adult_banded.csv.gz (Adult with its numbers in bands), and NAME.csv.gz or
NAME/table.csv.gz for each other case. docs/hide-methods.md says where they come from."""


class Case(NamedTuple):
    secret: str
    kept: str
    budget: float = 0.15


CASES = {
    "adult_banded": Case("sex", "income", 0.1),
    "k401ksubs": Case("marr", "e401k"),
    "wa_churn": Case("partner", "churn"),
    "yrbss": Case("gender", "age"),
    "healthinsurance": Case("married", "insurance"),
    "nmes1988": Case("gender", "insurance"),
    "nasscds": Case("sex", "dead"),
    "flchain": Case("sex", "death"),
    "gss_wages": Case("gender", "maritalcat"),
    "lending_club": Case("term", "Class"),
    "vietnami": Case("married", "insurance"),
    "chem97": Case("gender", "score"),
    "covid_testing": Case("drive_thru_ind", "result"),
    "mplsstops": Case("problem", "MDC"),
}


def find(folder, name):
    paths = folder / f"{name}.csv.gz", folder / name / "table.csv.gz"
    return next((path for path in paths if path.is_file()), None)


def read(path, separator=","):
    return pd.read_csv(path, dtype=str, keep_default_na=False, sep=separator)


def in_ranges(table, real):
    """Each column of many numbers as the quantile ranges of the real one."""
    result = table.copy()
    for name in table:
        true, own = (pd.to_numeric(t[name], errors="coerce") for t in (real, table))
        if true.nunique() > RANGES:
            edges = np.unique(true.quantile(np.arange(1, RANGES) / RANGES))
            ranges = np.char.zfill(np.searchsorted(edges, own).astype(str), 2)
            result[name] = np.where(own.isna(), table[name], ranges)
    return result


def largest_shift(real, release):
    """Of one value's share, in points."""
    shares = ([t[name].value_counts(normalize=True) for t in (real, release)] for name in release)
    return 100 * max(old.sub(new, fill_value=0).abs().max() for old, new in shares)


def figures(real, release, case, scorer):
    real, release = in_ranges(real, real), in_ranges(release, real)
    judged, true = scorer["judge"](real, release, case.secret, case.kept), real[release.columns]
    secret = real[case.secret] == real[case.secret].mode()[0]
    views = [true], [true, release, release != true]
    codes = (np.hstack([scorer["codes"](table) for table in view]) for view in views)
    before, knowing = (scorer["attacker_auc"](x, secret) for x in codes)
    after, floor = judged["attacker_auc"], judged["floor_auc"]
    return (
        *(f"{auc:.3f}" for auc in (before, after, floor)),
        f"{(before - after) / (before - floor):.0%}",
        f"{knowing - before:+.3f}",
        f"{largest_shift(real, release):.1f}",
        f"{judged['unseen_pairs']:.1%}",
        f"{judged['real_accuracy']:.3f}",
    )


def hide(*arguments):
    """The messages, and the seconds of processor time."""
    start = sum(os.times()[2:4])
    messages = timed_tabveil("hide", *arguments).messages
    return messages, sum(os.times()[2:4]) - start


def run(name, options, folder):
    case, original, output = CASES[name], folder / "original.csv", folder / "release.csv"
    real = read(find(options.data, name)).sample(frac=1, random_state=0).reset_index(drop=True)
    real.to_csv(original, index=False)
    arguments = [original, f"--sensitive={case.secret}", f"--keep={case.kept}"]
    arguments += [f"--distortion={case.budget}", f"--seed={options.seed}"]
    messages, seconds = hide(*arguments, "-o", output, *options.flag)
    method, spent = re.search(r"Method: (\w+). Expected distortion: (\d+\.\d+)", messages).groups()
    time = f"{seconds:.0f}"
    if options.earlier:
        with source_of(options.earlier):
            _, earlier = hide(
                *arguments, "-o", folder / "b.csv", "--keep-shares", "--observe=useful"
            )
        time += f" of {earlier:.0f}: {seconds / earlier:.2f}"
    scorer = runpy.run_path(str(options.scorer))
    row(name, method, spent, *figures(real, read(output), case, scorer), time)


def main():
    parser = parser_for(__doc__, note=NOTE)
    parser.add_argument("--scorer", type=existing, required=True, help="see above")
    parser.add_argument("--cases", nargs="+", choices=CASES, help="default: those that are found")
    parser.add_argument(
        "--earlier",
        type=existing,
        metavar="CHECKOUT",
        help="also time that version, with --keep-shares --observe useful",
    )
    parser.add_argument("--flag", action="append", default=[], help="of hide, as in --flag=--even")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    names = options.cases or present(CASES, lambda name: find(options.data, name))
    for name in (name for name in names or CASES if not find(options.data, name)):
        stop(f"{options.data} has no {name}.csv.gz. See --help for the files that DATA may hold.")
    aucs, costs = ("Before", "After", "Floor", "Closed"), ("Shift", "Unseen pairs", "Accuracy")
    heading("Table", "Method", "Spent", *aucs, "Gain from the change", *costs, "CPU seconds")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            run(name, options, Path(folder))


if __name__ == "__main__":
    main()
