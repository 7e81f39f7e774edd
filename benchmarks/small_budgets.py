"""The default against AIM in dpmm at epsilon 0.3 and 1: geometric means of the five distances."""

from pathlib import Path

import pandas as pd

from harness import PEER, Judge, geometric_mean, heading, parser_for, row, timed

AIM_SETTINGS = {
    ("adult", 0.3): (2, 250),
    ("adult", 1): (2, 200),
    ("housing", 0.3): (80, 1000),
    ("housing", 1): (2, 500),
}
"""(max_model_size, n_iters): the largest tried that finish in ten minutes on one core."""


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="a Python that has dpmm")
    parser.add_argument("--keep", type=Path, required=True, help="a folder for AIM's outputs")
    args = parser.parse_args()
    judge = Judge(args.judge)
    args.keep.mkdir(exist_ok=True)
    heading("table", "epsilon", "AIM's model size, steps", "AIM", "default", "ratio")
    for (name, epsilon), (size, steps) in AIM_SETTINGS.items():
        output = args.keep / f"{name}_{epsilon}_{size}_{steps}.csv"
        if not output.exists():
            settings = ["--epsilon", epsilon, "--model-size", size, "--iterations", steps]
            timed(args.peers, PEER, "aim", judge.table(name), output, *settings)
        theirs = geometric_mean(judge.errors(name, pd.read_csv(output)))
        ours = geometric_mean(judge.median_errors(name, epsilon, args.runs))
        row(name, epsilon, f"{size} MB, {steps}", theirs, ours, ours / theirs)


if __name__ == "__main__":
    main()
