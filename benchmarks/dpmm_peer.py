"""Run MST or AIM from dpmm 0.1.9 on a coded table. Use the peers' own Python for this script."""

import argparse
import json
from pathlib import Path

import pandas as pd
from dpmm.models.aim import AIMGM
from dpmm.models.mst import MSTGM
from dpmm.pipelines.base import GenerativePipeline


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["mst", "aim"])
    parser.add_argument("table", type=Path, help="a folder with train.csv.gz and table.json")
    parser.add_argument("output", type=Path)
    parser.add_argument("--epsilon", type=float, default=2.5)
    parser.add_argument("--model-size", type=float, default=80, help="AIM's cap, in MB")
    parser.add_argument("--iterations", type=int, default=1000, help="AIM's steps for each fit")
    args = parser.parse_args()

    shared = {"epsilon": args.epsilon, "delta": 1e-5, "n_jobs": 1}
    if args.method == "mst":
        model = MSTGM(**shared)
    else:
        model = AIMGM(max_model_size=args.model_size, n_iters=args.iterations, **shared)
    rows = pd.read_csv(args.table / "train.csv.gz")
    pipeline = GenerativePipeline(gen=model)
    pipeline.fit(rows, domain=json.loads((args.table / "table.json").read_text())["sizes"])
    pipeline.generate(n_records=len(rows)).to_csv(args.output, index=False)


if __name__ == "__main__":
    main()
