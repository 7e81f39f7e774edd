"""Errors, time and memory of `synth` on linked tables.

Each DATABASE is a folder with NAME.csv.gz for each table, and a schema.toml. It runs at epsilon 1,
with its columns declared and with them learnt. If it has an events.toml, it runs as it is, at the
`epsilon` and `delta` of that file, and is scored on what happens when.
"""

import argparse
import statistics
import subprocess
import sys
import tomllib
from pathlib import Path

import polars as pl

from harness import DELTA, heading, row, timed_tabveil, workplace

ERRORS, TIMING = ["rows", "sizes", "across", "next", "ever"], ["ever", "ages", "follows"]
BUDGET = ("--epsilon", 1, "--delta", DELTA, "--quiet")


def tables_of(folder):
    return tomllib.loads((folder / "schema.toml").read_text())["tables"]


def events_of(folder):
    path = folder / "events.toml"
    return tomllib.loads(path.read_text()) if path.exists() else {}


def synth(folder, data, schema, out):
    about = events_of(folder)
    own = ("--epsilon", about["epsilon"], "--delta", about["delta"], "--quiet") if about else BUDGET
    return timed_tabveil("synth", data, "--schema", schema, "-o", out, *own)


def written(path, sections):
    def value(x):
        return str(x).lower() if isinstance(x, bool) else repr(x)

    lines = (
        f"[{name}]\n" + "".join(f"{key} = {value(x)}\n" for key, x in entry.items())
        for name, entry in sections.items()
    )
    path.write_text("".join(lines))
    return path


def links_only(folder, scratch):
    entries = {f"tables.{name!r}": dict(entry) for name, entry in tables_of(folder).items()}
    for entry in entries.values():
        del entry["columns"]
    return written(scratch / "links.toml", entries)


def read(folder, name):
    return pl.read_csv(folder / f"{name}.csv.gz", infer_schema=False)


def errors(folder, schema, args, count):
    """The medians of the last `count` numbers that the scorer prints."""

    def once():
        with workplace() as scratch:
            synth(folder, folder, schema, scratch / "out")
            command = [sys.executable, args.scorer, folder, scratch / "out"]
            words = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return [float(x) for x in words.split() if x[0].isdigit()][-count:]

    return [statistics.median(x) for x in zip(*(once() for _ in range(args.runs)), strict=True)]


def over_the_trial(found, others):
    """An error under that of a fresh sample counts as that."""
    floor, trial = (others.filter(peer=x).select(ERRORS).row(0) for x in ("sample", "trial"))
    ratios = (max(x, low) / max(y, low) for x, y, low in zip(found, trial, floor, strict=False))
    return statistics.geometric_mean(ratios)


def timing(args):
    heading("database", *TIMING, "broken")
    for folder in args.databases:
        row(folder.name, *errors(folder, folder / "schema.toml", args, len(TIMING) + 1))


def accuracy(args):
    heading("database", "columns", *ERRORS, "broken", "over the trial's")
    for folder in args.databases:
        with workplace() as scratch:
            schemas = {"declared": folder / "schema.toml", "learnt": links_only(folder, scratch)}
            for kind, schema in schemas.items():
                found, trial = errors(folder, schema, args, len(ERRORS) + 1), ""
                if args.peer_errors:
                    others = pl.read_csv(args.peer_errors).filter(set=folder.name)
                    trial = over_the_trial(found, others)
                row(folder.name, kind, *found, trial)


def ids_of(folder):
    """The private tables' keys of one column, and the links to them."""
    private = (x for x in tables_of(folder).values() if not x.get("public"))
    return {x[y] for x in private for y in ("key", "link") if isinstance(x.get(y), str)}


def multiplied(folder, times, into):
    """Copies of every person, with keys of their own."""
    into.mkdir()
    for name, entry in tables_of(folder).items():
        frame = read(folder, name)
        ids, count = ids_of(folder) & {*frame.columns}, 1 if entry.get("public") else times
        copies = (frame.with_columns(pl.col(x) + f"-{i}" for x in ids) for i in range(count))
        pl.concat(copies).write_csv(into / f"{name}.csv")
    return into


def costs(args):
    heading(
        "database", "seconds", "MB", "over its largest table", f"{args.times}x the people", "MB"
    )
    for folder in args.databases:
        tables = tables_of(folder)
        largest = max(tables, key=lambda name: len(read(folder, name)))
        ids = ids_of(folder) & {*read(folder, largest).columns}
        columns = tables[largest].get("columns", {}) | {x: {"type": "drop"} for x in ids}
        with workplace() as scratch:
            alone = written(scratch / "one.toml", {f"columns.{x!r}": y for x, y in columns.items()})
            once, copies = (multiplied(folder, x, scratch / f"x{x}") for x in (1, args.times))
            jobs = [
                (once / f"{largest}.csv", alone, scratch / "one.csv"),
                (once, folder / "schema.toml", scratch / "all"),
                (copies, folder / "schema.toml", scratch / "more"),
            ]
            runs = [[synth(folder, *job) for job in jobs] for _ in range(args.runs)]
        one, whole, more = (min(x, key=lambda cost: cost.seconds) for x in zip(*runs, strict=True))
        ratios = whole.seconds / one.seconds, more.seconds / whole.seconds
        row(folder.name, whole.seconds, round(whole.megabytes), *ratios, round(more.megabytes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", type=Path, nargs="+", metavar="DATABASE")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--times", type=int, default=10, help="the people, in the larger run")
    parser.add_argument(
        "--scorer",
        type=Path,
        help="show errors, and not costs: a script that takes the real and the synthetic folder, "
        f"and prints {', '.join(ERRORS)} (or with an events.toml {', '.join(TIMING)}) and broken",
    )
    parser.add_argument(
        "--peer-errors",
        type=Path,
        help="a CSV file of those errors, with the columns set and peer: 'sample' and 'trial'",
    )
    args = parser.parse_args()
    scored = timing if events_of(args.databases[0]) else accuracy
    (scored if args.scorer else costs)(args)


if __name__ == "__main__":
    main()
