"""Contrasts between large groups that a release has reversed, invented or lost."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct, field

from tabveil.auditing.results.findings import (
    EXAMPLES,
    Finding,
    Level,
    Values,
    counted,
    of_use,
    unchecked,
)

ContrastState = Literal["reversed", "invented", "lost"]
STATES: dict[ContrastState, tuple[Level, str]] = {
    "reversed": ("bad", "reverses a contrast between large groups"),
    "invented": ("warn", "shows a contrast between large groups that the real rows do not"),
    "lost": ("warn", "loses a clear contrast between large groups"),
}
"""Worst first."""


class GroupFigures(Struct, frozen=True):
    """A rate or a mean in each of two groups of one table."""

    values: list[float]
    """Moments are seconds."""
    shown: list[str]
    rows: list[int]
    """Those that each value rests on."""


class Contrast(Struct, frozen=True):
    """A rate or a mean of one column, in two groups of another."""

    state: ContrastState
    column: str
    value: str | None
    """What the rate is of, or None for the mean."""
    by: str
    groups: list[str]
    """The second is the higher in the release."""
    real: GroupFigures
    released: GroupFigures
    z: float
    """The difference between the two tables' gaps, in standard errors."""

    @property
    def subject(self) -> str:
        if self.value is None:
            return f"mean of {self.column}"
        return f"rate of {self.column} = {self.value}"


class Contrasts(Struct, frozen=True):
    compared: int = 0
    found: list[Contrast] = field(default_factory=list)
    """The clearest for each pair of columns that has one, worst first."""
    complete: bool = True
    """Whether every pair of columns was searched."""
    lost: list[Contrast] = field(default_factory=list)
    """As `found`, which has the reversed and the invented, for the other pairs."""

    def that_are(self, state: ContrastState) -> list[Contrast]:
        return [contrast for contrast in self.found + self.lost if contrast.state == state]


def figures_of_contrasts(searches: Sequence[Contrasts]) -> Values:
    """A search of only some pairs must not meet a limit."""
    if any(x.compared for x in searches) and all(x.complete for x in searches):
        yield from ((f"{y}_contrasts", len(x.that_are(y))) for x in searches for y in STATES)


def of_contrasts(contrasts: Contrasts, use: str, where: str = "") -> Iterator[Finding]:
    for state, (level, fault) in STATES.items():
        if found := contrasts.that_are(state):
            pairs = f"{counted(len(found), 'pair')} of columns{where}"
            examples = " ".join(map(_sentence, _varied(found)))
            lead = ", such as these." if len(found) > EXAMPLES else "."
            yield of_use(level, use, f"It {fault}, in {pairs}{lead} {examples}")
    if not contrasts.complete:
        text = f"There are so many columns{where} that only neighbours were searched for contrasts."
        yield unchecked(use, text)
    elif contrasts.compared and not contrasts.found + contrasts.lost:
        count = counted(contrasts.compared, "contrast")
        text = f"Of {count} between large groups{where}, none is reversed, invented or lost."
        yield of_use("ok", use, text)


def _varied(found: Sequence[Contrast]) -> list[Contrast]:
    """The worst few. One garbled column spoils many pairs, and must not hide another fault."""
    rest, chosen, seen = list(found), list[Contrast](), set[str]()
    while rest and len(chosen) < EXAMPLES:
        chosen.append(x := min(rest, key=lambda x: len(seen & {x.column, x.by})))
        rest.remove(x)
        seen |= {x.column, x.by}
    return chosen


def _sentence(x: Contrast) -> str:
    real, released = x.real.shown, x.released.shown
    return (
        f"The {x.subject} is {real[0]} for {x.by} = {x.groups[0]} and {real[1]} for "
        f"{x.groups[1]}, but {released[0]} and {released[1]} in the release."
    )
