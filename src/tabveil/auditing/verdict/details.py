"""What the rare outcomes, the tails and the impossible rows show."""

from collections.abc import Iterator, Sequence

from tabveil.auditing import tallies
from tabveil.auditing.figures import percent
from tabveil.auditing.outcomes import RARE
from tabveil.auditing.results import Compared, Details, Finding, Level, RowTally
from tabveil.auditing.verdict.utility import SINGLE
from tabveil.auditing.verdict.words import EXAMPLES, counted, listed, of_use

_RARE, _TAILS, _ROWS = "studying rare outcomes", "studying extreme values", "row-by-row checks"
_IMPOSSIBLE = 0.005  # Of the rows. A judgement: a reader who scrolls would meet one.


def of_details(details: Details, rows: int, real_rows: int) -> Iterator[Finding]:
    yield from _of_outcomes(details, real_rows)
    yield from _of_tails(details)
    yield from _of_rows(details, (rows, real_rows))
    yield from of_rules(details)


def _examples(found: Sequence[RowTally], sign: str) -> str:
    texts = (
        f"{x.column} {sign}{x.value} ({counted(x.released_rows, 'row')} for "
        f"{x.expected_rows:,.0f} expected)"
        for x in found
    )
    return listed(texts, EXAMPLES)


def _typical(errors: Compared) -> str:
    return f"{percent(errors.release)} on average (in a real sample, {percent(errors.real_sample)})"


def _of_outcomes(details: Details, real_rows: int) -> Iterator[Finding]:
    if gone := sorted(details.vanished, key=lambda outcome: not outcome.major):
        level: Level = "bad" if gone[0].major else "warn"
        count = "An outcome has" if len(gone) == 1 else f"{len(gone):,} outcomes have"
        nearly = ", or nearly" if any(outcome.released_rows for outcome in gone) else ""
        yield of_use(level, _RARE, f"{count} vanished{nearly}: {_examples(gone, '= ')}.")
    far = [x for x in details.outcomes if x.state in ("too few", "too many")]
    if common := [x for x in far if x.real_rows > RARE * real_rows]:
        yield of_use("warn", SINGLE, f"Far from the real count: {_examples(common, '= ')}.")
    if off := [x for x in far if x.real_rows <= RARE * real_rows]:
        yield of_use("warn", _RARE, f"Far from the real count: {_examples(off, '= ')}.")
    if not gone and not off and (errors := details.measures.get("rare_error")):
        yield of_use("ok", _RARE, f"None has vanished. Their counts are off by {_typical(errors)}.")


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
        yield of_use("ok", _TAILS, f"The counts in the tails are off by {_typical(errors)}.")


def _of_rows(details: Details, sizes: tuple[int, int]) -> Iterator[Finding]:
    if share := details.measures.get("impossible_rows"):
        text = f"{percent(share.release)} of rows have two cells that no real row has together"
        counts = share.release * sizes[0], share.real_sample * sizes[1]
        if share.excess > _IMPOSSIBLE and tallies.exceeds(*counts, sizes):
            pair = details.impossible[0]
            cells = (f"{a} = {b}" for a, b in zip(pair.columns, pair.values, strict=True))
            yield of_use("warn", _ROWS, f"{text}, such as {' with '.join(cells)}.")
        elif share.independent:  # Otherwise the real rows show nothing to be impossible.
            yield of_use("ok", _ROWS, f"{text} (in a real sample, {percent(share.real_sample)}).")


def of_rules(details: Details) -> Iterator[Finding]:
    if broken := [rule for rule in details.rules if rule.worse]:
        texts = (f"{x.rule} ({x.released_rows:,} released, {x.real_rows:,} real)" for x in broken)
        yield of_use("warn", _ROWS, f"Rows break the schema's rules: {listed(texts, EXAMPLES)}.")
    elif details.rules:
        how = "clearly more often than in the real table" if details.broken else "by any row"
        yield of_use("ok", _ROWS, f"No rule of the schema is broken {how}.")
