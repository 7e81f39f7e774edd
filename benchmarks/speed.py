"""Whole commands on Adult beside dpmm's MST, and how the default's time grows with the rows."""

import tempfile
from pathlib import Path

import polars as pl

from harness import DELTA, PEER, Judge, heading, parser_for, row, timed, timed_tabveil


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--peers", type=Path, help="a Python that has dpmm")
    args = parser.parse_args()
    table = Judge(args.judge).table("adult")
    with tempfile.TemporaryDirectory() as scratch:
        data, output = Path(scratch) / "in.csv", Path(scratch) / "out.csv"

        def cost(path, method, runs):
            options = ["--schema", table / "schema.toml", "--epsilon", 2.5, "--delta", DELTA]
            command = ["synth", path, *options, "--method", method, "-o", output]
            costs = [timed_tabveil(*command) for _ in range(runs)]
            return sorted(costs, key=lambda cost: cost.seconds)[runs // 2]

        # The median leaves out a first run that compiles the kernels.
        costs = {m: cost(table / "train.csv.gz", m, args.runs) for m in ("auto", "privpgd")}
        if args.peers:
            costs["MST in dpmm"] = timed(args.peers, PEER, "mst", table, output)
        slowest = max(each.seconds for each in costs.values())
        heading("command", "seconds", "peak MB", "times faster")
        for name, each in costs.items():
            row(name, each.seconds, round(each.megabytes), slowest / each.seconds)

        print()
        heading("rows", "seconds", "peak MB")
        real = pl.read_csv(table / "train.csv.gz")
        for rows in (10_000, 100_000, 1_000_000):
            real.sample(rows, with_replacement=True, seed=0).write_csv(data)
            each = cost(data, "auto", 1)
            row(f"{rows:,}", each.seconds, round(each.megabytes))


if __name__ == "__main__":
    main()
