"""The model of a table's rows given their window: a multinomial logit for each outcome in turn."""

from dataclasses import dataclass, field

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.columns.encode.window import Feature
from tabveil.measurements.queries import Query, View, cells_of
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.timing import Timing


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
    """In the order in which they are drawn."""
    scale: tuple[Bin, ...] = ()
    """The bins of the outcome that is a count or a start."""
    timing: Timing | None = None

    @property
    def clock(self) -> tuple[Outcome, ...]:
        """The codes of a time, which are drawn together: in the calendar, as a step, as an age."""
        if self.timing is None:
            return ()
        kinds = enumerate(self.features[x.feature].kind for x in self.outcomes)
        at = next(at for at, kind in kinds if kind in ("step", "span"))
        return tuple(self.outcomes[at - 1 : at + 1 + bool(self.timing.ages)])

    @property
    def is_long(self) -> bool:
        """Whether its histories are drawn between a first and a last time."""
        return any(x.kind == "pace" for x in self.features)

    @property
    def has_moves(self) -> bool:
        return any(self.features[x.feature].kind == "move" for x in self.outcomes)

    @property
    def has_ties(self) -> bool:
        """Whether the first code of a step is 0 alone, and follows from the move."""
        return bool(self.has_moves and self.timing and self.timing.ties)

    def is_intensity(self, outcome: Outcome) -> bool:
        """Whether its shares follow its odds over a whole history, and hardly in any one row."""
        return bool(self.timing and self.timing.tilted) and outcome in self.clock[::2]

    def is_paced(self, outcome: Outcome) -> bool:
        """Whether it is the step of a long history. Its ends fix the steps' sum, so their shares
        cannot show if they are too long: only the time that is left for each row does."""
        return self.is_long and outcome is self.clock[1]

    def is_pace(self, term: Term) -> bool:
        kinds = [self.features[view.column].kind for view in term.query]
        return kinds == ["pace", "step"]

    def is_tilt(self, term: Term) -> bool:
        """Whether a term of the clock is no part of its intensity."""
        varies = any(self.features[view.column].kind != "above" for view in term.given)
        return bool(varies and self.timing and self.timing.tilted)

    def is_repeat(self, term: Term) -> bool:
        return bool(term.given) and self.features[term.given[0].column].kind == "repeat"
