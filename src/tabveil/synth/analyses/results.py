"""What an analysis gives, as a release stores it."""

from dataclasses import dataclass
from statistics import NormalDist

from tabveil.columns.analysis import Analysis, ModelName

INTERCEPT = "(intercept)"
BY_PERSON = "over people: each person counts once, and their rows share that weight equally"


@dataclass(frozen=True)
class Estimate:
    """On the model's own scale. Where a figure cannot be had it is None, and `note` says why."""

    term: str
    value: float | None
    se: float | None
    note: str = ""
    is_share: bool = False
    _least = 0.0

    def interval(self, level: float = 0.95) -> tuple[float, float] | None:
        if self.value is None or self.se is None:
            return None
        margin = NormalDist().inv_cdf((1 + level) / 2) * self.se
        low, high = self.value - margin, self.value + margin
        return (max(low, self._least), min(high, 1.0)) if self.is_share else (low, high)


@dataclass(frozen=True)
class Change(Estimate):
    """Its value is `after` less `before`. It is never stored."""

    before: float | None = None
    after: float | None = None
    _least = -1.0


@dataclass(frozen=True)
class Curve:
    """The share of a group that is still free of the event at each time."""

    group: str
    times: tuple[float, ...]
    survival: tuple[float, ...]
    se: tuple[float, ...]


@dataclass(frozen=True)
class Design:
    """An analysis with its terms spelt out, as expressions."""

    model: ModelName
    y: str
    terms: tuple[tuple[str, str], ...]
    """Each one's name and expression."""
    where: str = "TRUE"
    time: str = "1"
    groups: tuple[tuple[str, str], ...] = ()
    """Of the survival curves, likewise."""
    is_binary: bool = False
    """Whether y is 0 or 1."""
    notes: tuple[str, ...] = ()

    @property
    def is_share(self) -> bool:
        return self.model == "mean" and self.is_binary


@dataclass(frozen=True)
class Result:
    analysis: Analysis
    model: ModelName | None
    """None if the analysis could not be set up. Its one estimate then says why."""
    estimates: tuple[Estimate, ...]
    curves: tuple[Curve, ...] = ()
    design: Design | None = None
    coefficients: tuple[float, ...] = ()
    """One for each term, whether it is shown or not. The synthetic rows are made to agree."""

    @property
    def ratio(self) -> str | None:
        """What exp(estimate) is called, for a model that has ratios."""
        names = {"logistic": "odds ratio", "poisson": "rate ratio", "survival": "hazard ratio"}
        return names.get(self.model or "")
