"""What averages hide: rare outcomes, tails, ranges, impossible rows and broken rules."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from tabveil.auditing.results.findings import (
    DESCRIBING,
    EXAMPLES,
    Compared,
    Finding,
    Level,
    counted,
    listed,
    of_use,
    percent,
)
from tabveil.noiseless.intervals import exceeds

TallyState = Literal["vanished", "too few", "too many", "too short", "too long", "kept"]
RARE = 0.05  # Of the real rows. The usual bar for a rare event.
_RARE, _TAILS, _ROWS = "studying rare outcomes", "studying extreme values", "row-by-row checks"
_IMPOSSIBLE = 0.005  # Of the rows. A judgement: a reader who scrolls would meet one.


class RowTally(Struct, frozen=True):
    """The rows with one value of a column, or in one of its tails."""

    column: str
    value: str
    real_rows: int
    released_rows: int
    expected_rows: float
    """The real rows, scaled to the release's size."""
    state: TallyState


class RareOutcome(RowTally, frozen=True):
    major: bool
    """Whether its loss makes the release poor."""


class Tail(RowTally, frozen=True):
    means: list[str]
    """Of the real and of the released values in it, if both tables have some."""


class ValueSpan(Struct, frozen=True):
    low: str
    high: str
    marks: list[float]
    """The least value, percentiles 1, 50 and 99, and the greatest. Moments are seconds."""


class Range(Struct, frozen=True):
    column: str
    real: ValueSpan
    released: ValueSpan | None
    below: int
    above: int
    """Released values outside the real range."""
    strays: bool
    """Whether they are many, and more than a second sample would have."""

    @property
    def is_flag(self) -> bool:
        """Whether both columns seem to be 0 or 1, which no picture of a range helps with."""
        spans = (self.real, self.released)
        return all(x and (x.low, x.high) == ("0", "1") and set(x.marks) == {0, 1} for x in spans)


class Combination(Struct, frozen=True):
    """Two cells that no real row has together."""

    columns: tuple[str, str]
    values: tuple[str, str]
    released_rows: int
    chance_rows: float
    """The real rows that would have both, were the columns independent."""


class BrokenRule(Struct, frozen=True):
    """The rows that break one rule."""

    rule: str
    real_rows: int
    released_rows: int
    worse: bool
    """Whether the release breaks it and the real table does not, or clearly less often."""


class Details(Struct, frozen=True):
    """Its lists are sorted worst first."""

    measures: dict[str, Compared]
    outcomes: list[RareOutcome]
    tails: list[Tail]
    ranges: list[Range]
    impossible: list[Combination]
    rules: list[BrokenRule]
    broken: float | None
    """The share of released rows that break some rule."""

    @property
    def vanished(self) -> list[RareOutcome]:
        return [outcome for outcome in self.outcomes if outcome.state == "vanished"]


def of_details(details: Details, rows: int, real_rows: int) -> Iterator[Finding]:
    yield from _of_outcomes(details, real_rows)
    yield from _of_tails(details)
    yield from _of_rows(details, (rows, real_rows))


def _examples(found: Sequence[RowTally], sign: str) -> str:
    texts = (
        f"{x.column} {sign}{x.value} ({counted(x.released_rows, 'row')} for "
        f"{x.expected_rows:,.0f} expected)"
        for x in found
    )
    return listed(texts, EXAMPLES)


def _of_outcomes(details: Details, real_rows: int) -> Iterator[Finding]:
    if gone := sorted(details.vanished, key=lambda outcome: not outcome.major):
        level: Level = "bad" if gone[0].major else "warn"
        count = "An outcome has" if len(gone) == 1 else f"{len(gone):,} outcomes have"
        nearly = ", or nearly" if any(outcome.released_rows for outcome in gone) else ""
        yield of_use(level, _RARE, f"{count} vanished{nearly}: {_examples(gone, '= ')}.")
    far = [x for x in details.outcomes if x.state in ("too few", "too many")]
    if common := [x for x in far if x.real_rows > RARE * real_rows]:
        yield of_use("warn", DESCRIBING, f"Far from the real count: {_examples(common, '= ')}.")
    if off := [x for x in far if x.real_rows <= RARE * real_rows]:
        yield of_use("warn", _RARE, f"Far from the real count: {_examples(off, '= ')}.")
    if not gone and not off and (errors := details.measures.get("rare_error")):
        yield of_use(
            "ok",
            _RARE,
            f"None has vanished. Their counts are off by {errors.shown(' on average')}.",
        )


def _of_tails(details: Details) -> Iterator[Finding]:
    off = [tail for tail in details.tails if tail.state != "kept"]
    if counts := [x for x in off if x.state not in ("too short", "too long")]:
        yield of_use("warn", _TAILS, f"Tails are too thin or too heavy: {_examples(counts, '')}.")
    if texts := [
        f"{x.column} {x.value} (its mean is {x.means[1]}, and the real one {x.means[0]})"
        for x in off
        if x not in counts
    ]:
        yield of_use("warn", _TAILS, f"Tails are too short or too long: {listed(texts, EXAMPLES)}.")
    strays = [
        f"{x.column} ({counted(x.below + x.above, 'row')} outside {x.real.low} to {x.real.high})"
        for x in details.ranges
        if x.strays
    ]
    if strays:
        yield of_use("warn", _TAILS, f"Values leave the real range: {listed(strays, EXAMPLES)}.")
    if not off and not strays and (errors := details.measures.get("tail_error")):
        yield of_use(
            "ok", _TAILS, f"The counts in the tails are off by {errors.shown(' on average')}."
        )


def _of_rows(details: Details, sizes: tuple[int, int]) -> Iterator[Finding]:
    if share := details.measures.get("impossible_rows"):
        text = f"{percent(share.release)} of rows have two cells that no real row has together"
        counts = share.release * sizes[0], share.real_sample * sizes[1]
        if share.excess > _IMPOSSIBLE and exceeds(*counts, sizes):
            pair = details.impossible[0]
            cells = (f"{a} = {b}" for a, b in zip(pair.columns, pair.values, strict=True))
            yield of_use("warn", _ROWS, f"{text}, such as {' with '.join(cells)}.")
        elif share.independent:  # Otherwise the real rows show nothing to be impossible.
            yield of_use("ok", _ROWS, f"{text} (in a real sample, {percent(share.real_sample)}).")
    if broken := [rule for rule in details.rules if rule.worse]:
        texts = (f"{x.rule} ({x.released_rows:,} released, {x.real_rows:,} real)" for x in broken)
        yield of_use("warn", _ROWS, f"Rows break the schema's rules: {listed(texts, EXAMPLES)}.")
    elif details.rules:
        how = "clearly more often than in the real table" if details.broken else "by any row"
        yield of_use("ok", _ROWS, f"No rule of the schema is broken {how}.")
