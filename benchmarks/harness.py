"""What the benchmarks share: timing a command, finding a peer's Python, and printing a table."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

DELTA = 1e-5
ROOT = Path(__file__).resolve().parents[1]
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


def source_of(checkout):
    """A context in which commands run that checkout's source."""
    return mock.patch.dict(os.environ, PYTHONPATH=str(Path(checkout).resolve() / "src"))


def in_turns(checkouts, runs, job):
    """For each checkout, what `job` returns while commands run its source."""

    def once(checkout):
        with source_of(checkout):
            return job()

    return zip(*([once(checkout) for checkout in checkouts] for _ in range(runs)), strict=True)


@contextlib.contextmanager
def workplace(kept=None):
    """The folder `kept`, or else a temporary one."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = kept or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        yield folder


def add_peers(parser, packages, modules):
    """The flag --peers: the Python of an environment with `packages`, which give `modules`."""
    needed = f"the Python of a separate virtual environment with `pip install {packages}`"
    probe = f"from importlib.util import find_spec; assert all(map(find_spec, {modules!r}))"

    def python(text):
        try:
            subprocess.run([text, "-c", probe], capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            raise argparse.ArgumentTypeError(f"{text} is not {needed}") from None
        return text

    parser.add_argument("--peers", type=python, metavar="PYTHON", help=needed)


def add_dpmm(parser):
    add_peers(parser, "dpmm==0.1.9", ["dpmm"])


def row(*cells):
    """One line of a Markdown table."""
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def heading(*names):
    row(*names)
    row(*["---"] * len(names))


def tally(verdicts, *topics):
    """A table of how often each word was said. `verdicts` has a word on each topic, by release."""
    heading("release", *topics)
    for name, said in verdicts.items():
        counts = (Counter(words).most_common() for words in zip(*said, strict=True))
        row(name, *(", ".join(f"{n} {word}" for word, n in x) for x in counts))
