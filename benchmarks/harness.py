"""What the benchmarks share: timing a command, and scoring a release with the judge."""

import argparse
import importlib.util
import json
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import tabveil

TABLES = ["adult", "acs_income", "diamonds", "housing"]
DISTANCES = ["tv2", "tv3", "covariance", "counting", "threshold"]
DELTA = 1e-5
LAUNCHER = Path(__file__).with_name("launcher.py")
PEER = Path(__file__).with_name("dpmm_peer.py")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    finished: bool
    messages: str


def timed(*command, patience=1e6):
    """Wall time and peak resident memory. The command is stopped after `patience` seconds."""
    launch = [sys.executable, LAUNCHER, patience, *command]
    done = subprocess.run(list(map(str, launch)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Cost(*json.loads(done.stdout), done.stderr)


def timed_tabveil(*arguments):
    return timed(sys.executable, "-m", "tabveil", *arguments)


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("judge", type=Path, help="a folder with score.py, peers.csv and tables/")
    parser.add_argument("--runs", type=int, default=3)
    return parser


class Judge:
    """A folder of coded tables, with the scorer and the figures of other tools."""

    def __init__(self, folder):
        self.folder = folder
        spec = importlib.util.spec_from_file_location("score", folder / "score.py")
        self.scorer = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.scorer)

    def table(self, name):
        return self.folder / "tables" / name

    def synthetic(self, name, epsilon, **options):
        data, schema = self.table(name) / "train.csv.gz", self.table(name) / "schema.toml"
        with warnings.catch_warnings(action="ignore", category=tabveil.TabveilWarning):
            release = tabveil.synthesize(data, epsilon, delta=DELTA, schema=schema, **options)
        return release.sample().to_pandas()

    def errors(self, name, rows):
        return pd.Series(self.scorer.score(self.table(name), rows))

    def median_errors(self, name, epsilon, runs, **options):
        scores = [self.errors(name, self.synthetic(name, epsilon, **options)) for _ in range(runs)]
        return pd.DataFrame(scores).median()


def geometric_mean(errors):
    return errors[DISTANCES].prod() ** (1 / len(DISTANCES))


def row(*cells):
    """One line of a Markdown table."""
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def heading(*names):
    row(*names)
    row(*["---"] * len(names))
