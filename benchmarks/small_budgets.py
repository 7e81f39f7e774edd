"""The default at epsilon 0.3 and 1, as the geometric mean of the five distances.

With --peers, AIM in dpmm is beside it.
"""

import itertools
from pathlib import Path

import pandas as pd

from coded import geometric_mean, parser_for, tables_of
from harness import PEER, add_dpmm, heading, row, timed, workplace

AIM_SETTINGS = {
    ("adult", 0.3): (2, 250),
    ("adult", 1): (2, 200),
    ("housing", 0.3): (80, 1000),
    ("housing", 1): (2, 500),
}
"""(max_model_size, n_iters): the largest tried that finish in ten minutes on one core."""


def compare(args, table, epsilon):
    ours = geometric_mean(table.median_errors(epsilon, args.runs))
    if not args.peers:
        return "", "", ours, ""
    size, steps = AIM_SETTINGS[table.name, epsilon]
    output = args.keep / f"{table.name}_{epsilon}_{size}_{steps}.csv"
    if not output.exists():
        settings = ["--epsilon", epsilon, "--model-size", size, "--iterations", steps]
        timed(args.peers, PEER, "aim", table.folder, output, *settings)
    theirs = geometric_mean(table.errors(pd.read_csv(output)))
    return f"{size} MB, {steps}", theirs, ours, ours / theirs


def main():
    parser = parser_for(__doc__, ("adult", "housing"))
    add_dpmm(parser)
    parser.add_argument("--keep", type=Path, help="a folder to keep AIM's outputs in")
    args = parser.parse_args()
    with tables_of(args) as tables, workplace(args.keep) as args.keep:
        heading("table", "epsilon", "AIM's model size, steps", "AIM", "default", "ratio")
        for table, epsilon in itertools.product(tables, (0.3, 1)):
            row(table.name, epsilon, *compare(args, table, epsilon))


if __name__ == "__main__":
    main()
