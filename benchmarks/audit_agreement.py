"""The audit's utility figures as ratios to those of an independent scorer, for the same release."""

import json

import tabveil
from harness import TABLES, Judge, heading, parser_for, row

NAMES = {"tv2": "tv2", "tv3": "tv3"} | {
    name: f"{name}_error" for name in ("covariance", "counting", "threshold", "downstream")
}


def main():
    judge = Judge(parser_for(__doc__).parse_args().judge)
    heading("table", *NAMES.values(), "membership_auc")
    for name in TABLES:
        folder, rows = judge.table(name), judge.synthetic(name, 2.5)
        theirs = judge.errors(name, rows)
        ours = tabveil.audit(
            folder / "train.csv.gz",
            rows,
            holdout=folder / "test.csv.gz",
            schema=folder / "schema.toml",
            target=json.loads((folder / "table.json").read_text())["target"],
        ).figures["release"]
        ratios = (f"{ours[figure] / theirs[key]:.3f}" for key, figure in NAMES.items())
        row(name, *ratios, ours["membership_auc"])


if __name__ == "__main__":
    main()
