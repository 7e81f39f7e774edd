"""A finding in plain words, and what the findings of several topics are made with."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

from msgspec import Struct

Level = Literal["bad", "warn", "unknown", "ok"]
LEVELS: tuple[Level, ...] = ("bad", "warn", "unknown", "ok")
"""Worst first."""
Values = Iterator[tuple[str, float | None]]
"""Figures by name. A name may come several times, and None is no value."""
EXAMPLES = 3  # That a sentence lists. A judgement.
# Rules of thumb, checked on fresh and on shuffled samples by benchmarks/audit_power.py.
RELATIONS = (0.25, 0.6)
COLUMNS = (0.03, 0.15)
PAIRS = (0.06, 0.25)
"""Each is where an error stops being good, and where it becomes poor."""
DESCRIBING, TABULATING = "describing columns", "cross-tabulations"


class Finding(Struct, frozen=True):
    level: Level
    topic: Literal["limits", "risk", "utility", "context"]
    text: str
    use: str | None = None
    """The purpose that it bears on."""


class Compared(Struct, frozen=True):
    """An error of the release, and the same error of the two baselines."""

    release: float
    real_sample: float
    independent: float

    @classmethod
    def of(cls, errors: Iterable[Any]) -> Self:
        return cls(*map(float, errors))

    @property
    def excess(self) -> float:
        return self.release - self.real_sample

    @property
    def clear_excess(self) -> float:
        """With a margin, as the real sample's error is itself random."""
        return self.release - 1.25 * self.real_sample

    def shown(self, what: str = "") -> str:
        return f"{percent(self.release)}{what} (in a real sample, {percent(self.real_sample)})"


class MarginalError(Struct, frozen=True):
    """The total variation on one column or one pair."""

    columns: tuple[str, ...]
    error: Compared


def of_use(level: Level, use: str, text: str) -> Finding:
    """A finding that counts towards the grade for utility."""
    return Finding(level, "utility", text, use)


def of_risk(level: Level, text: str) -> Finding:
    return Finding(level, "risk", text)


def unchecked(use: str, text: str) -> Finding:
    return Finding("unknown", "context", text, use)


def graded(error: float, bars: tuple[float, float]) -> Level:
    return "bad" if error > bars[1] else "warn" if error > bars[0] else "ok"


def worst(levels: Iterable[Level]) -> Level:
    return min(levels, key=LEVELS.index, default="ok")


def listed(names: Iterable[str], most: int = 6, last: str = "and") -> str:
    texts = list(names)
    if len(texts) > most + 1:
        texts[most:] = [f"{len(texts) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{3 if value >= 0.1 else 4}f}"


def percent(share: float) -> str:
    """A share that is neither none nor all never reads as such."""
    if 0 < share < 0.0001 or 0.999 < share < 1:
        return "<0.01%" if share < 0.5 else ">99.9%"
    return f"{share:.{0 if share in (0, 1) else 2 if abs(share) < 0.01 else 1}%}"
