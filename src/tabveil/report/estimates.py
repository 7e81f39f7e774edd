"""The geometry of the audit's forest plots, survival curves and ranges."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tabveil.auditing.results.analyses import AnalysisAudit, Effect, Survival
from tabveil.auditing.results.details import Range

_MARGIN = 4.0  # Percent of a plot's width at each side, so that no mark is cut off.
_BAND = 1.96  # Standard errors at each side of a curve: 95%, like the forest plot.


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def over(cls, values: Sequence[float]) -> "Axis":
        low, high = min(values, default=0), max(values, default=0)
        return cls(low, high) if high > low else cls(low - 1 - abs(low), high + 1 + abs(high))

    def share(self, value: float) -> float:
        return min(max((value - self.low) / (self.high - self.low), 0), 1)

    def at(self, value: float) -> str:
        """A position across an SVG of any width."""
        return f"{_MARGIN + (100 - 2 * _MARGIN) * self.share(value):.1f}%"

    @property
    def ticks(self) -> list[float]:
        """From two to five round values."""
        least = (self.high - self.low) / 4.5
        unit = 10 ** math.floor(math.log10(least))
        step = next(unit * k for k in (1, 2, 5, 10) if unit * k >= least)
        ends = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [float(f"{k * step:.6g}") for k in range(ends[0], ends[1] + 1)]


def forest_axis(analysis: AnalysisAudit, effect: Effect) -> Axis:
    """Terms have different units, so each has its own axis, with no effect in the middle.

    Means share a unit, and so an axis.
    """
    effects = analysis.effects if analysis.model == "mean" else [effect]
    ends = [end for e in effects for x in (e.real, e.released) if x for end in (x.low, x.high)]
    return Axis.over(ends if analysis.model == "mean" else [*ends, *(-end for end in ends)])


def range_axis(found: Range) -> Axis:
    return Axis.over([*found.real.marks, *(found.released.marks if found.released else ())])


@dataclass(frozen=True)
class CurveFrame:
    """The axes of one analysis's curves, in a box of 300 by 190."""

    time: Axis
    share: Axis

    @classmethod
    def of(cls, analysis: AnalysisAudit) -> "CurveFrame":
        curves = [x for pair in analysis.curves for x in (pair.real, pair.released) if x]
        end = max((time for curve in curves for time in curve.times), default=1)
        least = min((share for curve in curves for share in curve.shares), default=0)
        return cls(Axis(0, end), Axis(max(least - 0.15 * (1 - least) - 0.01, 0), 1))

    def x(self, time: float) -> float:
        return round(40 + 246 * self.time.share(time), 1)

    def y(self, share: float) -> float:
        return round(156 - 150 * self.share.share(share), 1)

    def line(self, curve: Survival) -> str:
        return "M" + "L".join(self._corners(curve, 0))

    def band(self, curve: Survival) -> str:
        return "M" + "L".join(self._corners(curve, _BAND) + self._corners(curve, -_BAND)[::-1])

    def _corners(self, curve: Survival, shift: float) -> list[str]:
        corners, last = [f"{self.x(0)} {self.y(1)}"], self.y(1)
        for time, share, se in zip(curve.times, curve.shares, curve.se, strict=True):
            level = self.y(share + shift * se)
            corners += [f"{self.x(time)} {last}", f"{self.x(time)} {level}"]
            last = level
        return corners
