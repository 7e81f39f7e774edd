"""Test error of a model trained on the release, with and without --target."""

import json

import numpy as np
import pandas as pd

from harness import Judge, heading, parser_for, row


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--tables", nargs="+", default=["adult", "housing"])
    parser.add_argument("--epsilon", type=float, default=0.3)
    args = parser.parse_args()
    judge = Judge(args.judge)
    heading("table", "target", "real rows", "no --target", "--target", "share of the gap closed")
    for name in args.tables:
        about = json.loads((judge.table(name) / "table.json").read_text())
        plain = [judge.synthetic(name, args.epsilon) for _ in range(args.runs)]
        real = pd.read_csv(judge.table(name) / "train.csv.gz")
        others = [column for column in about["ordered"] if column != about["target"]]
        for target in [about["target"], others[0], others[-1]]:
            steered = [judge.synthetic(name, args.epsilon, target=target) for _ in range(args.runs)]
            best, before, after = (error(judge, name, target, x) for x in ([real], plain, steered))
            closed = f"{(before - after) / (before - best):.0%}"
            row(name, target, *(f"{x:.4g}" for x in (best, before, after)), closed)


def error(judge, name, target, tables):
    """The error rate for a column with two values, and otherwise the root mean squared error."""
    test = pd.read_csv(judge.table(name) / "test.csv.gz")
    task = (test.to_numpy(), test.columns.get_loc(target), test[target].nunique() == 2)
    return np.mean(
        [judge.scorer.downstream_error(t[test.columns].to_numpy(), *task) for t in tables]
    )


if __name__ == "__main__":
    main()
