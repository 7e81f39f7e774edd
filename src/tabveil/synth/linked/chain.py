"""The model of a table's rows given their window: a multinomial logit for each outcome in turn."""

from dataclasses import dataclass, field

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.columns.encode.window import Feature
from tabveil.measurements.queries import Query, View, cells_of
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.timeline import Timeline


@dataclass(eq=False)
class Term:
    """It adds `logs[cell of given, cell of drawn]` to the log odds. Views are of features."""

    given: Query
    drawn: View
    logs: Array

    @classmethod
    def flat(cls, query: Query) -> "Term":
        given, drawn = query[:-1], query[-1]
        return cls(given, drawn, np.zeros((cells_of(given), drawn.size), np.float32))

    @property
    def query(self) -> Query:
        return (*self.given, self.drawn)


@dataclass(eq=False)
class Outcome:
    feature: int
    shares: Array
    """The base shares of its codes, to whose logs the terms are added."""
    terms: list[Term] = field(default_factory=list)
    constant: bool = False
    """Whether siblings share it."""


@dataclass(eq=False)
class Chain:
    features: list[Feature]
    outcomes: list[Outcome]
    """In the order in which they are drawn. A time is followed by its step."""
    scale: tuple[Bin, ...] = ()
    """The bins of the outcome that is a count, a step or a span."""
    times: tuple[Bin, ...] = ()
    """The bins of the outcomes that are a start and an end."""
    timeline: Timeline | None = None
    tilts: tuple[float, ...] = ()
    """A fitted factor on the weight of each of the timeline's ranges: see `pacing`."""

    @property
    def clock(self) -> tuple[Outcome, ...]:
        """The time and the step, if there are such."""
        kinds = enumerate(self.features[x.feature].kind for x in self.outcomes)
        at = next((at for at, kind in kinds if kind in ("step", "span")), 0)
        return tuple(self.outcomes[at - 1 : at + 1]) if at else ()

    def is_repeat(self, term: Term) -> bool:
        return bool(term.given) and self.features[term.given[0].column].kind == "repeat"
