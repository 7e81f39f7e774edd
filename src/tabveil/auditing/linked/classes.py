"""A few classes for a count or a gap. The real tables decide them."""

from dataclasses import dataclass

import numpy as np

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
