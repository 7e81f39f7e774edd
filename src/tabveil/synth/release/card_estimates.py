"""The declared analyses as the card shows them: tables of text, and the geometry of curves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.synth.analyses.results import BY_PERSON, INTERCEPT, Curve, Estimate, Result

_MODELS = {
    "mean": ("Mean", "Mean"),
    "linear": ("Linear regression", "Coefficient"),
    "logistic": ("Logistic regression", "Log odds"),
    "poisson": ("Poisson regression", "Log rate"),
    "survival": ("Proportional hazards", "Log hazard"),
}
"""What each model is called, and its estimates."""
_Z = 1.96


@dataclass(frozen=True)
class Line:
    """One term. A figure that the release lacks is empty."""

    term: str
    value: str
    interval: str
    ratio: str
    ratio_interval: str
    note: str


@dataclass(frozen=True)
class Trace:
    """One group's curve and its 95% band, as points in a box of 100 by 100 whose y runs down."""

    curve: Curve
    line: str
    band: str


@dataclass(frozen=True)
class Plot:
    traces: list[Trace]
    across: list[tuple[float, str]]
    """Each tick's place in the box, and its text."""
    down: list[tuple[float, str]]


@dataclass(frozen=True)
class Shown:
    result: Result
    model: str
    scale: str
    lines: list[Line]
    notes: list[str]
    """Those that hold for every term."""
    plot: Plot | None

    @property
    def is_by_person(self) -> bool:
        return BY_PERSON in self.notes


def shown(result: Result) -> Shown:
    model, scale = _MODELS.get(result.model or "", ("Analysis", "Estimate"))
    if result.estimates and all(x.is_share for x in result.estimates):
        model = scale = "Share"
    notes = [[*filter(None, x.note.split("; "))] for x in result.estimates]
    common = [note for note in (notes or [[]])[0] if all(note in own for own in notes)]
    lines = [
        _line(estimate, bool(result.ratio), "; ".join(x for x in own if x not in common))
        for estimate, own in zip(result.estimates, notes, strict=True)
    ]
    common = [*dict.fromkeys([*(result.design.notes if result.design else ()), *common])]
    return Shown(result, model, scale, lines, common, _plot(result.curves))


def spelled(estimate: Estimate) -> tuple[str, str]:
    """Its value and its 95% interval."""
    if estimate.value is None:
        return "", ""
    error, scale = estimate.se or abs(estimate.value) / 10, 100 if estimate.is_share else 1
    figures = [estimate.value, *(estimate.interval() or ())]
    texts = (_rounded(scale * x, scale * error) for x in figures)
    value, *ends = (f"{x}%" if estimate.is_share else x for x in texts)
    return value, " to ".join(ends)


def _line(estimate: Estimate, has_ratio: bool, note: str) -> Line:
    ratio, ends = "", list[str]()
    if has_ratio and estimate.value is not None and estimate.term != INTERCEPT:
        figures = [estimate.value, *(estimate.interval() or ())]
        ratio, *ends = _ratios(figures, estimate.se or abs(estimate.value) / 10)
    return Line(estimate.term, *spelled(estimate), ratio, " to ".join(ends), note)


def _rounded(number: float, error: float) -> str:
    """To the second digit of its error."""
    places = max(1 - math.floor(math.log10(error)), 0) if 0 < error < math.inf else 0
    text = f"{number:z,.{places}f}" if places <= 7 and abs(number) < 1e12 else f"{number:.3g}"
    return text.replace("-", "\N{MINUS SIGN}")


def _ratios(logs: Sequence[float], error: float) -> list[str]:
    """A narrow interval's ends get the digits of its middle, and a wide one's their own."""

    def ratio(log: float) -> str:
        if abs(log) > math.log(1e6):
            return "over a million" if log > 0 else "under a millionth"
        is_narrow = error < 0.5
        return _rounded(
            math.exp(log), math.exp(logs[0]) * error if is_narrow else math.exp(log) / 2
        )

    return [ratio(log) for log in logs]


def _plot(curves: Sequence[Curve]) -> Plot | None:
    last = max((curve.times[-1] for curve in curves if curve.times), default=0)
    if last <= 0:
        return None
    drawn = [_with_band(curve) for curve in curves]
    # The axis starts at a round share below every band, so that high curves can be told apart.
    lowest = min(float(low.min()) for _, _, low, _ in drawn)
    step = _step(max(1 - lowest, 0.01))
    depth = min(step * math.ceil(max(1 - lowest, 0.01) / step - 1e-9), 1)

    def points(times: np.ndarray, shares: np.ndarray) -> str:
        pairs = zip(100 * times / last, 100 * (1 - shares) / depth, strict=True)
        return " ".join(f"{x:.2f},{y:.2f}" for x, y in pairs)

    traces = [
        Trace(curve, points(t, middle), f"{points(t, high)} {points(t[::-1], low[::-1])}")
        for curve, (t, middle, low, high) in zip(curves, drawn, strict=True)
    ]
    across = [(100 * x / last, f"{x:,.10g}") for x in _ticks(last, _step(last))]
    down = [(100 * x / depth, f"{100 * (1 - x):z.4g}%") for x in _ticks(depth, step)]
    return Plot(traces, across, down)


def _with_band(curve: Curve) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Times, shares and the two ends of their intervals, from time 0."""
    shares, margins = np.array([1, *curve.survival]), _Z * np.array([0, *(curve.se or ())])
    low, high = np.clip(shares - margins, 0, 1), np.clip(shares + margins, 0, 1)
    return np.array([0, *curve.times], float), shares, low, high


def _step(span: float) -> float:
    """A round number that goes into `span` at most six times."""
    unit = 10.0 ** math.floor(math.log10(span / 6))
    return next(unit * x for x in (1, 2, 5, 10) if span / (unit * x) <= 6 + 1e-9)


def _ticks(end: float, step: float) -> list[float]:
    return [k * step for k in range(int(end / step + 1e-9) + 1)]
