"""Record a run's noisy answers, and force them on a run over a neighbouring table.

If all that the run publishes follows from those answers, and no exact answer moves by more than
the sensitivity that was paid for, then the run is as private as its noise.
"""

import contextlib
import functools
import math
import tempfile
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np

from support.noise import SeededNoise
from tabveil.io.read.database import is_database
from tabveil.privacy.accountant import Accountant
from tabveil.privacy.curator import Curator, MarginalCurator
from tabveil.privacy.linked import LinkedCurator
from tabveil.privacy.noise import Threshold
from tabveil.privacy.windows import WindowCurator
from tabveil.synth.run.synthesis import run

QUESTIONS = {
    MarginalCurator: ("marginal", "choose"),
    Curator: (
        *("count", "histogram", "total", "frequent", "variety", "best_kept", "order_of"),
        *("read_with", "encode", "moments", "clipped_sum", "expect", "room_taken"),
        *("fine_histogram", "weighted", "person_counts", "shared"),
    ),
    WindowCurator: ("worst", "clipped", "among"),
    LinkedCurator: (
        "people",
        "sizes",
        "sample_windows",
        "varying",
        "table",
        "read_with",
        "encode",
        "merge",
        "window",
    ),
}


class Leak(Exception):
    """Something depends on a person by more than was paid for. No other fault raises it."""


def private(condition, leak):
    if not condition:
        raise Leak(leak)


@dataclass
class Draw:
    mechanism: str
    calibration: object
    bar: int | None
    exact: object
    answer: object


@dataclass
class Tape:
    """A source of noise that keeps its draws. With `forced`, it repeats that tape's answers."""

    forced: "Tape | None" = None
    source: SeededNoise = field(default_factory=SeededNoise)
    draws: list = field(default_factory=list)
    questions: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    published: dict = field(default_factory=dict)

    def add(self, exact, calibration):
        return self._draw("add", exact.copy(), calibration)

    def best(self, scores, calibration):
        return self._draw("best", scores.copy(), calibration)

    def above(self, counts, calibration, bar):
        return self._draw("above", dict(counts), calibration, bar)

    def _draw(self, mechanism, exact, calibration, *bar):
        draw = Draw(mechanism, calibration, *(bar or [None]), exact, None)
        if self.forced is None:
            draw.answer = getattr(self.source, mechanism)(exact, calibration, *bar)
        else:
            private(len(self.draws) < len(self.forced.draws), "the neighbour drew more noise")
            first = self.forced.draws[len(self.draws)]
            paid = (first.mechanism, first.calibration, first.bar)
            private((mechanism, calibration, draw.bar) == paid, "the neighbour drew other noise")
            private(movement(first, draw) <= calibration.sensitivity, "an answer moved too far")
            draw.answer = first.answer
        self.draws.append(draw)
        return draw.answer if mechanism == "best" else draw.answer.copy()


def movement(first, second):
    if first.mechanism != "above":
        private(first.exact.shape == second.exact.shape, "an answer changed its shape")
        assert first.exact.dtype.kind == second.exact.dtype.kind == "i"
        return np.linalg.norm(first.exact - second.exact, 2 if first.mechanism == "add" else np.inf)
    # A key that only one table has at the floor is paid for by delta, if it is barely there.
    below = Threshold.of(first.calibration, 0.1).floor - 1
    keys = first.exact.keys() | second.exact.keys()
    return sum(abs(first.exact.get(key, below) - second.exact.get(key, below)) for key in keys)


def _spy(tape, name, method):
    def spying(self, *arguments):
        if name in ("choose", "worst"):
            fields = (x if name == "choose" else vars(x).values() for x in arguments[0])
            asked = [[x.tobytes() if isinstance(x, np.ndarray) else x for x in y] for y in fields]
            tape.questions.append((name, asked, arguments[1:]))
        else:
            plain = [x.budget if isinstance(x, Accountant) else x for x in arguments]
            tape.questions.append((name, repr(plain)))
        tape.calls.append((name, *arguments))
        return method(self, *arguments)

    return spying


def record(data, request, folder, forced=None):
    """Run from the bytes of `data` to the bytes of everything that may be published."""
    tape, linked = Tape(forced), is_database(data, bool(request.schema.tables))
    with contextlib.ExitStack() as stack, warnings.catch_warnings(record=True) as told:
        for door, name in ((door, x) for door, names in QUESTIONS.items() for x in names):
            stack.enter_context(mock.patch.object(door, name, _spy(tape, name, vars(door)[name])))
        warnings.simplefilter("always")
        release = run(data, request, tape)
    tables = ["out"] if linked else ["out.csv", "out.parquet"]
    writers = dict.fromkeys(tables, functools.partial(release.write, seed=1))
    writers |= {"out.tvl": release.save, "card.html": release.card}
    with tempfile.TemporaryDirectory(dir=folder) as out:
        for name, write in writers.items():
            write(Path(out, name))
        tape.published = {x.name: x.read_bytes() for x in Path(out).rglob("*.*")}
    messages = [str(warning.message) for warning in told]
    tape.warnings = [m for m in messages if not m.startswith("Confidential")]
    _check_paid(tape, release.guarantee)
    return tape


def _check_paid(tape, guarantee):
    charges = guarantee.charges
    private([x.calibration.rho for x in tape.draws] == [x.rho for x in charges], "unpaid noise")
    private(math.fsum(x.rho for x in charges) <= guarantee.rho, "rho is overdrawn")
    private(math.fsum(x.delta for x in charges) <= guarantee.threshold_delta, "delta is overdrawn")
    for draw, charge in zip(tape.draws, charges, strict=True):
        if draw.bar is not None:
            private(draw.bar == Threshold.of(draw.calibration, charge.delta).bar, "a wrong bar")


def check_neighbour(first, data, request, folder):
    second = record(data, request, folder, forced=first)
    private(len(second.draws) == len(first.draws), "the neighbour drew less noise")
    private(second.questions == first.questions, "the neighbour was asked other questions")
    private(second.warnings == first.warnings, "the public warnings differ")
    for name in first.published | second.published:
        private(second.published.get(name) == first.published.get(name), f"{name} differs")
