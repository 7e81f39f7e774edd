"""What the links and histories show. An error counts only by what it adds to a real sample's."""

import itertools
from collections.abc import Iterator

from tabveil.auditing.figures import percent
from tabveil.auditing.results import LEVELS, Finding, Level, LinkError, Links, Spread, Together
from tabveil.auditing.verdict.contrasts import of_contrasts
from tabveil.auditing.verdict.utility import COLUMNS, PAIRS, RELATIONS, beyond_luck
from tabveil.auditing.verdict.words import counted, graded, listed, of_use

_JOINS, _COUNTS = "joining rows to their people", "counting a person's rows"
_ACROSS, _EVER = "relating rows to their parents", "asking who ever had what"
_HISTORIES, _SIBLINGS = "following histories", "comparing siblings"
_TIMING = "timing across tables"
# Judgements. Each pair is where an error stops being good, and where it becomes poor.
_VARYING, _MEANS, _EVER_ERROR = (0.01, 0.25), (0.1, 0.4), (0.1, 0.4)
_BROKEN = 0.01  # Of the rows, beyond the real share. Any at all is worse than good.
_FAULT_TEXTS = {
    "key": "have a blank or repeated {!r}",
    "link": "belong to no single parent by their {!r}",
    "lookup": "have a {!r} that its public table lacks",
}


def of_links(links: Links) -> Iterator[Finding]:
    yield from _of_faults(links)
    for spread in links.spreads:
        yield _of_spread(spread)
    for error in links.errors:
        use, what = _subject(error)
        between = of_contrasts(error.contrasts, use, _in(error.table))
        yield from (finding for finding in between if finding.level != "ok")
        yield _of_error(error, use, what)
        if error.aspect in ("same", "after"):
            lost = (x for x in links.together if x.lost and x.aspect == error.aspect)
            yield from map(_of_lost, itertools.islice(lost, 2))
    for x in (x for x in links.constants if x.released - x.real > _VARYING[0]):
        text = f"Real siblings{_in(x.table)} agree in {x.column!r}, which varies in "
        text += f"{percent(x.released)} of the released families."
        yield of_use(graded(x.released - x.real, _VARYING), _SIBLINGS, text)


def _in(table: str | None) -> str:
    return f" in {table!r}" if table else ""


def _of_faults(links: Links) -> Iterator[Finding]:
    faults = [x for x in links.faults if x.released_rows]
    for x in faults:
        text = f"{percent(x.released_share)} of rows{_in(x.table)} "
        text += (
            f"{_FAULT_TEXTS[x.kind].format(x.column)} (of the real ones, {percent(x.real_share)})."
        )
        yield of_use("bad" if x.released_share - x.real_share > _BROKEN else "warn", _JOINS, text)
    if not links.people:
        yield of_use("bad", _JOINS, "No released person has a key of their own.")
    elif not faults:
        yield of_use("ok", _JOINS, "No link is broken, and no key is repeated.")


def _worse(*levels: Level) -> Level:
    return min(levels, key=LEVELS.index)


def _of_spread(spread: Spread) -> Finding:
    level = graded(beyond_luck(spread.error), COLUMNS)
    misplaced = f"{percent(spread.error.release)} of"
    sample = f"(in a real sample, {percent(spread.error.real_sample)})"
    if spread.means is None:
        text = f"{misplaced} the gaps between rows{_in(spread.table)} are misplaced {sample}."
        return of_use(level, _HISTORIES, text)
    real, released = spread.means
    off = (abs(released - real) - spread.slack) / max(real, 1e-9)
    text = f"A parent has on average {released:.3g} rows{_in(spread.table)} (real: {real:.3g}); "
    text += f"{misplaced} parents are misplaced {sample}."
    return of_use(_worse(level, graded(off, _MEANS)), _COUNTS, text)


def _of_lost(x: Together) -> Finding:
    """One lost sequence may be what a study is about, however many others are kept."""
    text = f"{percent(x.real)} of real people have {', and '.join(x.kinds)}, "
    return of_use("warn", _TIMING, f"{text}but {percent(x.released)} of the released.")


def _subject(x: LinkError) -> tuple[str, str]:
    """The use that an aspect bears on, and what it is about."""
    use, what = {
        "children": (_COUNTS, "how a parent's columns go with its number of rows"),
        "parents": (_ACROSS, "how rows go with their ancestors"),
        "siblings": (_HISTORIES, "what follows what")
        if x.ordered
        else (_SIBLINGS, "how siblings agree"),
        "gaps": (_HISTORIES, "what follows after how long"),
        "since": (_TIMING, "the time since a parent's date"),
        "ever": (_EVER, "which kinds of row one person has"),
        "same": (_TIMING, "what happens at the same time in two tables"),
        "after": (_TIMING, "what soon follows a row of another table"),
    }[x.aspect]
    return use, what + _in(x.table)


def _of_error(x: LinkError, use: str, what: str) -> Finding:
    level = graded(beyond_luck(x.error), _EVER_ERROR if x.table is None else PAIRS)
    errors = (
        f"error is {percent(x.error.release)} (in a real sample, {percent(x.error.real_sample)})"
    )
    if level != "ok" and x.worst:
        errors += f", and worst for {listed(x.worst[0].columns)}"
    if x.lost is None:
        return of_use(level, use, f"The real rows show no clear pattern in {what}. Its {errors}.")
    lost = f"{percent(min(x.lost, 1))} of the pattern in {what}, in {counted(x.related, 'pair')}"
    level = _worse(level, graded(x.lost - x.slack, RELATIONS))
    if level == "ok" and x.lost > RELATIONS[0]:
        text = f"It seems to lose {lost}, but luck could make it seem that large."
        return Finding("unknown", "context", text, use)
    return of_use(level, use, f"It loses {lost}. Its {errors}.")
