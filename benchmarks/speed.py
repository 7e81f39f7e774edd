"""Whole commands on Adult, `sample` among them, beside dpmm's MST; and growth with the rows."""

import tempfile
import timeit
from pathlib import Path

import polars as pl

import tabveil
from coded import parser_for, tables_of
from harness import PEER, add_dpmm, heading, row, timed, timed_tabveil

RAW = Path(__file__).parents[1] / "examples" / "adult.csv.gz"


def main():
    parser = parser_for(__doc__, ("adult",), scorer=False)
    add_dpmm(parser)
    parser.add_argument("--rows", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
    args = parser.parse_args()
    with tables_of(args) as (table, *_), tempfile.TemporaryDirectory() as scratch:
        data, output = Path(scratch) / "in.csv", Path(scratch) / "out.csv"

        def cost(path, method, runs):
            costs = [table.timed_synth(2.5, method, output, path) for _ in range(runs)]
            return sorted(costs, key=lambda cost: cost.seconds)[runs // 2]

        # The median leaves out a first run that compiles the kernels.
        costs = {m: cost(table.train, m, args.runs) for m in ("auto", "privpgd", "aim", "mst")}
        saved, many = Path(scratch) / "saved.tvl", Path(scratch) / "many.parquet"
        release = tabveil.synthesize(RAW, 1.0)
        release.save(saved)
        costs["sample, 2 million rows"] = timed_tabveil(
            "sample", saved, "--rows", 2 * 10**6, "-o", many
        )
        if args.peers:
            costs["MST in dpmm"] = timed(args.peers, PEER, "mst", table.folder, output)
        slowest = max(each.seconds for each in costs.values())
        heading("command", "seconds", "peak MB", "times faster")
        for name, each in costs.items():
            row(name, each.seconds, round(each.megabytes), slowest / each.seconds)

        seconds = min(timeit.repeat(lambda: release.sample(1000), number=1, repeat=10))
        print(f"\nA further sample of 1,000 rows takes {seconds:.3f} s.\n")
        heading("rows", "seconds", "peak MB")
        real = pl.read_csv(table.train)
        for rows in args.rows:
            real.sample(rows, with_replacement=True, seed=0).write_csv(data)
            each = cost(data, "auto", 1)
            row(f"{rows:,}", each.seconds, round(each.megabytes))


if __name__ == "__main__":
    main()
