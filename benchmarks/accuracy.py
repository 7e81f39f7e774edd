"""Median errors at epsilon 2.5, beside the best peer's and the reference trial's."""

import pandas as pd

from harness import DISTANCES, TABLES, Judge, geometric_mean, heading, parser_for, row


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--method", default="auto", choices=["auto", "privpgd"])
    parser.add_argument("--tables", nargs="+", default=TABLES)
    args = parser.parse_args()
    judge = Judge(args.judge)
    trials = pd.read_csv(args.judge / "trials.csv").set_index(["table", "method"])
    heading("table", *DISTANCES, "downstream", "against the trial")
    for name in args.tables:
        errors = judge.median_errors(name, 2.5, args.runs, method=args.method)
        ratios = errors / pd.Series(judge.scorer.best_peer(name))
        trial = trials.loc[name, "mixture" if args.method == "auto" else args.method]
        cells = (f"{errors[key]:.4f} ({ratios[key]:.2f})" for key in errors.index)
        row(name, *cells, geometric_mean(errors) / geometric_mean(trial))


if __name__ == "__main__":
    main()
