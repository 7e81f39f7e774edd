"""What `tabveil hide --observe full` leaks and costs: shares, --even, numbers and methods.

SCORER is a script, run as `SCORER ORIGINAL RELEASE --sensitive COLUMN --target COLUMN`, that prints
a name and a figure on each line, among them those of `SCORES`.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import heading, row, timed_tabveil
from hiding_defaults import largest_shift, read
from public_tables import existing, parser_for, stop

COMPARED_ROWS = 500
SCORES = ("attacker_auc", "floor_auc", "target_accuracy", "unseen_pairs")
NOTE = """DATA may hold adult_banded.csv.gz (Adult with its numbers in bands), adult.csv.gz,
nyc_taxi_green_2025_11.csv.gz, bank_marketing.csv.gz and nhanes.csv.gz."""


class Case(NamedTuple):
    table: str
    secret: str
    target: str
    budget: float
    flags: tuple[str, ...] = ("--no-keep-shares",)
    drop: tuple[str, ...] = ()
    methods: tuple[str, ...] = ("transport",)
    """Each after the first gets the distortion that the first one spent."""


BOTH, TAXI = ("transport", "adversarial"), "nyc_taxi_green_2025_11"
CASES = {
    "plain": Case("adult_banded", "sex", "income", 0.065),
    "keep-shares": Case("adult_banded", "sex", "income", 0.1, ("--keep-shares",)),
    "even": Case("adult_banded", "race", "income", 0.1, ("--even", "--no-keep-shares")),
    "unbanded": Case("adult", "sex", "income", 0.065),
    "taxi-vendor": Case(TAXI, "VendorID", "trip_type", 0.15),
    "taxi-payment": Case(TAXI, "payment_type", "trip_type", 0.15),
    "taxi-unkept": Case(TAXI, "VendorID", "ehail_fee", 0.15),  # An empty column: no floor.
    "adult": Case("adult", "sex", "income", 0.1, methods=BOTH),
    "bank": Case("bank_marketing", "marital", "y", 0.1, methods=BOTH),
    "nhanes": Case("nhanes", "Sex", "Diabetes", 0.1, drop=("Gender",), methods=BOTH),
}


def unevenness(real, release, secret):
    """The share of cells changed in the most changed group, and in the least."""
    groups = (release != real[release.columns]).mean(axis=1).groupby(real[secret])
    changed = groups.mean()[groups.size() >= COMPARED_ROWS]
    return f"{changed.min():.3f} to {changed.max():.3f}"


def run(name, case, source, options, folder):
    original, output = folder / "original.csv", folder / "release.csv"
    real = read(source, ";" if case.table == "bank_marketing" else ",").drop(columns=[*case.drop])
    real = real.sample(frac=1, random_state=0).reset_index(drop=True)  # An order may tell.
    real.to_csv(original, index=False)
    budget = case.budget
    for method in [options.method] if options.method else case.methods:
        roles = [
            f"--sensitive={case.secret}",
            f"--keep={case.target}",
            "--observe=full",
            *case.flags,
        ]
        settings = [f"--distortion={budget}", f"--method={method}", f"--seed={options.seed}"]
        cost = timed_tabveil("hide", original, "-o", output, *roles, *settings)
        budget = float(re.search(r"Expected distortion: (\d+\.\d+)", cost.messages)[1])
        command = [options.scorer, original, output, "--sensitive", case.secret]
        command = [sys.executable, *command, "--target", case.target]
        scored = subprocess.run(command, capture_output=True, text=True, check=True)
        figures, release = dict(map(str.split, scored.stdout.splitlines())), read(output)
        row(
            name,
            method,
            f"{budget:.4f}",
            *(figures[key] for key in SCORES),
            f"{largest_shift(real, release):.1f}",
            unevenness(real, release.drop(columns=case.target), case.secret),
        )


def main():
    parser = parser_for(__doc__, note=NOTE)
    parser.add_argument("--scorer", type=existing, required=True, help="see above")
    parser.add_argument("--cases", nargs="+", choices=CASES, help="default: those that are found")
    parser.add_argument("--method", help="a method of hide, in place of each case's own")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sources = {name: options.data / f"{case.table}.csv.gz" for name, case in CASES.items()}
    names = options.cases or [name for name in CASES if sources[name].is_file()]
    for name in (name for name in names or CASES if not sources[name].is_file()):
        stop(f"{sources[name]} does not exist. See --help for the files that DATA may hold.")
    heading("Case", "Method", "Spent", *SCORES, "Shift", "Changed, by group")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            run(name, CASES[name], sources[name], options, Path(folder))


if __name__ == "__main__":
    main()
