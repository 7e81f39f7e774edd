"""What the benchmarks share: timing a command, and scoring a release with the judge."""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import tabveil

TABLES = ["adult", "acs_income", "diamonds", "housing"]
DISTANCES = ["tv2", "tv3", "covariance", "counting", "threshold"]
DELTA = 1e-5
PEER = Path(__file__).with_name("dpmm_peer.py")


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    messages: str
    finished: bool = True


def timed(*command, patience=1e6):
    """Time and peak resident memory, as Linux counts it. It is stopped after `patience` seconds."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        alarm = threading.Timer(patience, os.kill, (process.pid, signal.SIGKILL))
        alarm.daemon = True
        alarm.start()
        _, status, usage = os.wait4(process.pid, 0)
        alarm.cancel()
        seconds, process.returncode = time.perf_counter() - start, status
        log.seek(0)
        if status and seconds < patience:
            raise SystemExit(log.read())
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Cost(seconds, cpu_seconds, usage.ru_maxrss / 1024, log.read(), not status)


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
