"""Our MST, AIM, RAP, GEM and GSD against other tools' errors, and beside dpmm's times."""

import json
import re
import tempfile
from pathlib import Path

import pandas as pd

from harness import DELTA, PEER, TABLES, Judge, heading, parser_for, row, timed, timed_tabveil

YARDSTICKS = {"mst": "mst", "aim": "aim", "rap": "mst", "gem": "mst", "gsd": "mst"}


def best_run(judge, table, peer):
    runs = pd.read_csv(judge.folder / "peers.csv").sort_values("tv2")
    return runs[(runs["table"] == table) & runs["peer"].str.startswith(peer.upper())].iloc[0]


def peer_times(args, judge, output):
    """Seconds and whether it finished, for each table and peer. AIM has its best run's settings."""
    times = json.loads(args.keep.read_text()) if args.keep.exists() else {}
    for peer in ("mst", "aim"):
        for table in (table for table in TABLES if f"{table} {peer}" not in times):
            settings = dict(re.findall(r"(\w+)=(\d+)", best_run(judge, table, peer)["settings"]))
            command = [args.peers, PEER, peer, judge.table(table), output]
            if peer == "aim":
                command += ["--model-size", settings["max_model_size"]]
                command += ["--iterations", settings["n_iters"]]
            cost = timed(*command, patience=args.patience)
            times[f"{table} {peer}"] = cost.seconds, cost.finished
            args.keep.write_text(json.dumps(times))
    return times


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="a Python that has dpmm")
    parser.add_argument("--keep", type=Path, required=True, help="a file for the peers' times")
    parser.add_argument("--patience", type=float, default=240, help="seconds for each peer")
    parser.add_argument("--methods", nargs="*", default=list(YARDSTICKS))
    args = parser.parse_args()
    judge = Judge(args.judge)
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "out.csv"
        times = peer_times(args, judge, output)
        heading("method", "table", "tv2", "over the peer's", "seconds", "times faster", "peak MB")
        for method, table in ((method, table) for method in args.methods for table in TABLES):
            folder, peer, runs = judge.table(table), YARDSTICKS[method], []
            options = ["--schema", folder / "schema.toml", "--epsilon", 2.5, "--delta", DELTA]
            for _ in range(args.runs):
                command = ["synth", folder / "train.csv.gz", *options, "--method", method]
                cost = timed_tabveil(*command, "-o", output)
                tv2 = judge.errors(table, pd.read_csv(output))["tv2"]
                runs.append((tv2, cost.seconds, cost.megabytes))
            tv2, seconds, megabytes = pd.DataFrame(runs).median()
            theirs, finished = times[f"{table} {peer}"]
            faster = f"{'' if finished else 'over '}{theirs / seconds:.1f}"
            ratio = tv2 / best_run(judge, table, peer)["tv2"]
            row(method, table, tv2, ratio, seconds, faster, round(megabytes))


if __name__ == "__main__":
    main()
