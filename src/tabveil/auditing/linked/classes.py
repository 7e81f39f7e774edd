"""A few classes for a column, a count or a gap. The real tables decide them."""

from dataclasses import dataclass

import numpy as np

from tabveil.auditing.rows import Rows
from tabveil.runtime.arrays import Array

_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_TAIL = 0.98  # A judgement: a cap that cuts off more of the families shows in the last class.


def unit_of(seconds: float) -> tuple[str, int]:
    """The unit in which a duration reads best, and its seconds."""
    return next((x for x in _UNITS.items() if seconds >= x[1]), ("days", _UNITS["days"]))


def detail(people: int) -> int:
    """Classes of a number. With more, the noise of a small sample would drown every relation."""
    return int(np.clip(round(people ** (1 / 3) / 3), 3, 10))


@dataclass(frozen=True, eq=False)
class Classes:
    """Of a column: runs of its bins, its commonest labels, and the rest."""

    of_code: Array
    names: list[str]

    @classmethod
    def of(cls, rows: Rows, j: int, most: int) -> "Classes":
        scale, counts = rows.scales[j], rows.counts([j])
        bins, runs = scale.lows.size, []
        if (weights := counts[:bins]).any():
            part = (np.cumsum(weights) - weights / 2) * most // weights.sum()
            part = np.cumsum(weights > 0) if np.count_nonzero(weights) <= 2 * most else part
            runs = np.split(np.arange(bins), np.flatnonzero(np.diff(part)) + 1)
        labels = bins + np.argsort(-counts[bins:-1], kind="stable")[: 2 if bins else 3 * most]
        return cls(*scale.merged(runs, labels[counts[labels] > 0]))


@dataclass(frozen=True, eq=False)
class Bands:
    """Of counts or gaps. Each ends at an edge; then come all larger values, and then NaN."""

    edges: Array

    @classmethod
    def of(cls, real: Array, most: int) -> "Bands":
        levels = [*np.arange(1, 2 * most) / (2 * most), _TAIL]
        known = real[~np.isnan(real)]
        inner = np.quantile(known if known.size else np.zeros(1), levels, method="lower")
        return cls(np.unique([0, *inner]))

    @property
    def size(self) -> int:
        return self.edges.size + 2

    def codes(self, values: Array) -> Array:
        return np.where(np.isnan(values), self.size - 1, np.searchsorted(self.edges, values))

    def names(self, step: float, temporal: bool = False) -> list[str]:
        """`step` is the least difference between two values."""
        unit, size = unit_of(self.edges[-1]) if temporal else ("", 1)
        names = ["0"]
        for low, high in zip(self.edges[:-1], self.edges[1:], strict=True):
            shown = f"{high / size:,.6g}" if size <= step else f"{high / size:,.3g}"
            names.append(shown if high - low < 1.5 * step else f"up to {shown}")
        names.append(f"over {names[-1].removeprefix('up to ')}")
        return [*(f"{name} {unit}".rstrip() for name in names), "(missing)"]
