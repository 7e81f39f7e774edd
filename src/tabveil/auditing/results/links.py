"""What the links and histories show. An error counts only by what it adds to a real sample's."""

import itertools
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, field

from tabveil.auditing.results.contrasts import Contrasts, of_contrasts
from tabveil.auditing.results.findings import (
    COLUMNS,
    PAIRS,
    RELATIONS,
    Compared,
    Finding,
    MarginalError,
    Values,
    counted,
    graded,
    listed,
    of_use,
    percent,
    unchecked,
    worst,
)

Aspect = Literal["children", "parents", "siblings", "gaps", "since", "ever", "same", "after"]
JOINS, _COUNTS = "joining rows to their people", "counting a person's rows"
_HISTORIES, _SIBLINGS, _TIMING = "following histories", "comparing siblings", "timing across tables"
_ACROSS, _EVER = "relating rows to their parents", "asking who ever had what"
_ASPECTS: dict[Aspect, tuple[str, str, str]] = {
    "children": ("children_error", _COUNTS, "how a parent's columns go with its number of rows"),
    "parents": ("parent_error", _ACROSS, "how rows go with their ancestors"),
    "siblings": ("sibling_error", _SIBLINGS, "how siblings agree"),
    "gaps": ("gap_error", _HISTORIES, "what follows after how long"),
    "since": ("since_error", _TIMING, "the time since a parent's date"),
    "ever": ("ever_error", _EVER, "which kinds of row one person has"),
    "same": ("same_time_error", _TIMING, "what happens at the same time in two tables"),
    "after": ("follows_error", _TIMING, "what soon follows a row of another table"),
}
"""Each one's figure, the use that it bears on, and what it is about."""
# Judgements. Each pair is where an error stops being good, and where it becomes poor.
_VARYING, _MEANS, _EVER_ERROR = (0.01, 0.25), (0.1, 0.4), (0.1, 0.4)
_BROKEN = 0.01  # Of the rows, beyond the real share. Any at all is worse than good.
_FAULT_TEXTS = {
    "key": "have a blank or repeated {!r}",
    "link": "belong to no single parent by their {!r}",
    "lookup": "have a {!r} that its public table lacks",
}


class LinkError(Struct, frozen=True):
    """One aspect of one table's links. `error.independent` is of children dealt out at random."""

    aspect: Aspect
    table: str | None
    """None for "ever", "same" and "after", which span the tables."""
    ordered: bool
    error: Compared
    related: int
    """The pairs that dealing the children out clearly changes."""
    lost: float | None
    """In those pairs: 0 for a real sample, and 1 for children dealt out."""
    slack: float
    """How far luck alone may move `lost`."""
    worst: list[MarginalError]
    contrasts: Contrasts = field(default_factory=Contrasts)

    @property
    def figure(self) -> str:
        return _ASPECTS[self.aspect][0]


class Spread(Struct, frozen=True):
    """The shares of parents by their number of rows in a table, or of its gaps by their length."""

    aspect: Aspect
    table: str
    cells: list[str]
    real: list[float]
    released: list[float]
    error: Compared
    means: tuple[float, float] | None = None
    """The real and the released rows for each parent."""
    slack: float = 0.0
    """How far luck alone may part them."""


class Together(Struct, frozen=True):
    """The share of people who ever had each of one or two kinds of row."""

    kinds: tuple[str, ...]
    """For "same" and "after", the second says when."""
    real: float
    released: float
    independent: float
    aspect: Aspect = "ever"
    lost: bool = False
    """Whether the links clearly make this share, and the release is far off it."""


class KeyFault(Struct, frozen=True):
    """Rows whose key is blank or repeated, or whose link or lookup matches no single row."""

    table: str
    column: str
    kind: str
    real_rows: int
    real_share: float
    released_rows: int
    released_share: float


class Constant(Struct, frozen=True):
    """A column in which real siblings agree, and the share of families in which it varies."""

    table: str
    column: str
    real: float
    released: float


class Links(Struct, frozen=True):
    measures: dict[str, Compared]
    """Of the table that is worst in each."""
    errors: list[LinkError]
    spreads: list[Spread]
    together: list[Together]
    faults: list[KeyFault]
    constants: list[Constant]
    people: int
    """In the release, with a key of their own."""

    def figures(self) -> Values:
        yield from ((name, x.release) for name, x in self.measures.items())
        yield from (("links_lost", x.lost and min(x.lost, 1)) for x in self.errors)
        yield from (("varying_constants", x.released) for x in self.constants)
        for fault in self.faults:
            yield "repeated_keys" if fault.kind == "key" else "broken_links", fault.released_share


def of_links(links: Links) -> Iterator[Finding]:
    yield from _of_faults(links)
    yield from map(_of_spread, links.spreads)
    for error in links.errors:
        _, use, what = _ASPECTS[error.aspect]
        if error.aspect == "siblings" and error.ordered:
            use, what = _HISTORIES, "what follows what"
        yield from (
            x for x in of_contrasts(error.contrasts, use, _in(error.table)) if x.level != "ok"
        )
        yield _of_error(error, use, what + _in(error.table))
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
        fault, real = _FAULT_TEXTS[x.kind].format(x.column), percent(x.real_share)
        text = (
            f"{percent(x.released_share)} of rows{_in(x.table)} {fault} (of the real ones, {real})."
        )
        yield of_use("bad" if x.released_share - x.real_share > _BROKEN else "warn", JOINS, text)
    if not links.people:
        yield of_use("bad", JOINS, "No released person has a key of their own.")
    elif not faults:
        yield of_use("ok", JOINS, "No link is broken, and no key is repeated.")


def _of_spread(spread: Spread) -> Finding:
    level = graded(spread.error.clear_excess, COLUMNS)
    if spread.means is None:
        what = f" of the gaps between rows{_in(spread.table)} are misplaced"
        return of_use(level, _HISTORIES, f"{spread.error.shown(what)}.")
    real, released = spread.means
    off = (abs(released - real) - spread.slack) / max(real, 1e-9)
    text = f"A parent has on average {released:.3g} rows{_in(spread.table)} (real: {real:.3g}); "
    text += f"{spread.error.shown(' of parents are misplaced')}."
    return of_use(worst([level, graded(off, _MEANS)]), _COUNTS, text)


def _of_lost(x: Together) -> Finding:
    """One lost sequence may be what a study is about, however many others are kept."""
    text = f"{percent(x.real)} of real people have {', and '.join(x.kinds)}, "
    return of_use("warn", _TIMING, f"{text}but {percent(x.released)} of the released.")


def _of_error(x: LinkError, use: str, what: str) -> Finding:
    level = graded(x.error.clear_excess, _EVER_ERROR if x.table is None else PAIRS)
    errors = f"error is {x.error.shown()}"
    if level != "ok" and x.worst:
        errors += f", and worst for {listed(x.worst[0].columns)}"
    if x.lost is None:
        return of_use(level, use, f"The real rows show no clear pattern in {what}. Its {errors}.")
    lost = f"{percent(min(x.lost, 1))} of the pattern in {what}, in {counted(x.related, 'pair')}"
    level = worst([level, graded(x.lost - x.slack, RELATIONS)])
    if level == "ok" and x.lost > RELATIONS[0]:
        text = f"It seems to lose {lost}, but luck could make it seem that large."
        return unchecked(use, text)
    return of_use(level, use, f"It loses {lost}. Its {errors}.")
