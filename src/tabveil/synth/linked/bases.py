"""What a column may follow from, in its ancestors, its siblings or its children. It sees no row."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tabveil.columns.decode import decode
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.window import Feature, Kind
from tabveil.columns.names import is_age, is_birth
from tabveil.rules.spell import quoted
from tabveil.rules.tables import Place
from tabveil.runtime.arrays import Array
from tabveil.synth.linked import times
from tabveil.synth.linked.changes import Change
from tabveil.synth.linked.member import Member

_DRAWS, _YEAR = 1000, 365.25 * 86_400
_NEAR = 0.15
"""Of a column's spread. Normal changes lie within it in 70% of rows at a correlation of 0.93."""
_BY_CHANCE, _SPIKE = 0.1, 0.05
"""A base tells something if another row's value would miss in at least the first share of rows.
A column drifts only if under the second share of pairs are equal: a change knows no spikes."""
_MOST_INPUTS = 3


@dataclass(frozen=True, eq=False)
class Term:
    """A column as the row of some table sees it."""

    table: str
    column: Column
    draws: Array
    """From its model: values, or the texts of labels."""
    feature: Feature
    """In ticks."""

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def place(self) -> Place:
        return self.table, self.name

    @property
    def spread(self) -> float:
        return float(np.ptp(np.quantile(self.draws, [0.1, 0.9])))

    def through(self, kind: Kind, child: str = "") -> "Term":
        return replace(self, feature=Feature(kind, 1, of=self.feature, child=child))


@dataclass(frozen=True)
class Candidate:
    target: Term
    change: Change
    terms: tuple[Term, ...]
    doubt: float
    """The likeliest are tested first: how far the two sides' means differ, in spreads."""
    reach: float = 0
    """A row misses if its change is larger, in steps of the grid."""
    rule: str = ""
    """If it is kept as a rule of the lower table, and not as a change."""
    at_least: bool = False
    """Whether only a negative change is a miss."""
    one_way: bool = False
    """Whether changes of any size will do, if they all have one sign, as a meter's do."""

    @property
    def is_exact(self) -> bool:
        return not (self.reach or self.one_way)

    @property
    def chance(self) -> float:
        """How often another row's value would miss."""
        draws, column = self.target.draws, self.target.column
        if not column.bins:
            return float((draws != np.roll(draws, 1)).mean())
        return float((abs(np.diff(draws)) > (self.reach + 0.5) * times.tick_of(column)).mean())


def terms_of(member: Member, rng: np.random.Generator) -> list[Term]:
    """Its columns that vary."""
    if member.own is None:
        return []
    decoded, found = decode(member.columns, member.own.plain.draws(_DRAWS, rng), {}, rng), []
    for column in (x for x in member.columns if not (x.aspect or x.boxes)):
        if column.bins:
            draws = (values := decoded.values[column.name])[~np.isnan(values)]
        else:
            draws = np.array([x.text for x in column.labels])[decoded.pieces[column.name]]
        if np.unique(draws).size > 1:
            value = Feature("value", 1, column=column.name, grid=(0, column.notation.step))
            found.append(
                Term(member.name, column, np.resize(rng.permutation(draws), _DRAWS), value)
            )
    return found


def candidates(
    members: Mapping[str, Member],
    terms: Mapping[str, list[Term]],
    name: str,
    each: float | None,
    constant: Collection[str],
    taken: Collection[Place],
) -> list[Candidate]:
    """For a table of which a parent has `each` rows, or None if at most one.

    The columns `taken` are settled otherwise.
    """
    member, above, lifts = members[name], list[Term](), 0
    table = member.parent
    while table:
        lifted, lifts = terms[table], lifts + 1
        for _ in range(lifts):
            lifted = [x.through("above") for x in lifted]
        above, table = above + lifted, members[table].parent
    own, time = terms[name], next((x for x in terms[name] if x.name == member.order), None)
    free = [x for x in own if not (x is time or x.column.formula or x.column.anchor)]
    free = [x for x in free if x.place not in taken]
    moving = [x for x in own if x.column.bins and x.name not in constant]
    found = [c for x in free for c in _from_above(x, above, time)]
    if time and each:
        plain = [x for x in free if x.name not in constant]
        for x in (x for x in plain if x.column.bins):
            found += (earlier := list(_from_before(x, moving, time)))
            is_smooth = any(y.reach for y in earlier) and not x.column.notation.temporal
            found += _balances(x, member, plain) if is_smooth else ()
        found += _apart(time, moving)
    if each:
        parents = [x for x in terms[str(member.parent)] if x.column.bins and not x.column.formula]
        found += [c for x in parents for c in _totals(x, own, name, each)]
    found = [x for x in found if x.doubt < 1 and x.chance > _BY_CHANCE]
    return sorted(found, key=lambda x: x.doubt)


def mean_reverting(drift: Candidate) -> Candidate:
    """Halfway from the row before to the first.

    Where each row is a level plus its own noise, this gives the right variance both to the change
    from the row before and to that from the first. A walk would lose the level.
    """
    x = drift.target
    parts = (0.5, x.through("back")), (0.5, x.through("first"))
    return _near(_candidate(x, "its earlier values", *parts, dithered=True))


def through_opening(changes: Sequence[Change]) -> tuple[Change, ...]:
    """Where a row opens with what the one before closed at, it closes at that plus its change.

    So the first row adds up too. The changes come in the order in which they are drawn: the row
    before has the last word over an ancestor, and a closing value follows its opening one.
    """
    copies = (x for x in changes if x.is_exact and len(x.base.terms) == 1)
    openings = {y: x for x in copies for y in x.reads("back") if y != x.column}
    found, last = sorted(changes, key=lambda x: x.is_carried), []
    for change in (x for x in found if x.column in openings and x.reads("back") == [x.column]):
        (factor, back), *rest = change.base.terms
        if factor == openings[change.column].base.terms[0][0] and back.of:
            opening = replace(back.of, column=openings[change.column].column)
            last.append(
                replace(change, base=replace(change.base, terms=((factor, opening), *rest)))
            )
    return (*(x for x in found if x.column not in {y.column for y in last}), *last)


def from_first(drift: Candidate) -> Candidate:
    return _candidate(drift.target, "", (1, drift.target.through("first")))


def _candidate(
    x: Term, text: str, *parts: tuple[float, Term], offset: float = 0, dithered: bool = False
) -> Candidate:
    """`x` against the sum of `parts`, each a factor on a column's values."""
    tick, doubt = times.tick_of(x.column), 0.0
    terms = tuple((k * y.column.notation.step / tick, y.feature) for k, y in parts)
    base = Feature("linear", 1, grid=(offset / tick, 1), terms=terms)
    if x.column.bins:
        draws = offset + sum(k * y.draws for k, y in parts) + np.zeros(_DRAWS)
        doubt = abs(draws.mean() - x.draws.mean()) / max(draws.std(), x.draws.std()) * 2
    change = Change(x.name, base, text, dithered=dithered)
    return Candidate(x, change, (x, *(y for _, y in parts)), doubt)


def _near(exact: Candidate) -> Candidate:
    reach = _NEAR * exact.target.spread // times.tick_of(exact.target.column)
    return replace(exact, reach=reach * (exact.chance > 1 - _SPIKE))


def _alike(x: Term, y: Term) -> bool:
    """Whether `y` has numbers of the kind of `x`. A day cannot give a timestamp its hours."""
    a, b = x.column, y.column
    is_coarse = a.notation.temporal and b.notation.step > a.notation.step
    return bool(a.bins and b.bins) and a.notation.temporal == b.notation.temporal and not is_coarse


def _unlike(x: Term, y: Term) -> float:
    """0 if their spreads are the same, and 1 if one is twice the other."""
    return float(abs(np.log2(x.draws.std() / y.draws.std())))


def _years(time: Term | None) -> tuple[float, float] | None:
    """The factor and the offset that make a time a year of the calendar, if any do."""
    if time and time.column.kind in ("date", "datetime"):
        return 1 / _YEAR, 1970
    return (1, 0) if time and time.column.bins and 1800 < time.draws.mean() < 2200 else None


def _from_above(x: Term, above: list[Term], time: Term | None) -> Iterator[Candidate]:
    for y in above:
        text, renamed = f"{y.table}.{y.name}", 0.1 * (x.name != y.name)
        if not (x.column.bins or y.column.bins):
            codes = np.unique([x.draws, y.draws], return_inverse=True)[1].reshape(2, -1)
            apart = abs(np.bincount(codes.ravel(), np.repeat([1, -1], _DRAWS))).sum() / 2 / _DRAWS
            yield replace(_candidate(x, text, (1, y)), doubt=2 * apart + renamed)
        elif _alike(x, y):
            copy = _near(_candidate(x, text, (1, y)))
            yield replace(copy, doubt=max(copy.doubt, _unlike(x, y)) + renamed)
        now, born = _years(time), _years(y)
        if time and now and born and x.column.kind == "integer" and is_birth(y.name):
            parts, text = ((now[0], time), (-born[0], y)), f"the years since {text}"
            age = partial(_candidate, x, text, *parts)
            yield age(offset=now[1] - born[1], dithered=now[0] == 1 != born[0])
            if born[0] == 1:  # With only the year of birth, the birthday may be to come.
                yield age(offset=now[1] - (0.5 if now[0] == 1 else 1), dithered=True)


def _from_before(x: Term, moving: list[Term], time: Term) -> Iterator[Candidate]:
    before = (1, x.through("back"))
    if (drift := _near(_candidate(x, "the row before", before))).reach:
        yield drift
        yield replace(drift, reach=0, one_way=True, doubt=0.1)
    if (years := _years(time)) and is_age(x.name):
        passed = (years[0], time), (-years[0], time.through("back"))
        yield _candidate(x, "the row before and the years since", before, *passed, dithered=True)
    for y in (y for y in moving if y is not x and y is not time and _alike(x, y)):
        carried = _candidate(x, f"{y.name} in the row before", (1, y.through("back")))
        yield replace(carried, doubt=max(carried.doubt, _unlike(x, y)) / 2 + 0.15)


def _balances(x: Term, member: Member, free: list[Term]) -> Iterator[Candidate]:
    """The row before, plus or minus an amount. One of two labels may say which."""
    nearest = sorted(free, key=lambda y: abs(free.index(y) - free.index(x)))
    amounts = [y for y in nearest[1:] if _alike(x, y) and y.spread < 2 * x.spread]
    amounts = [y for y in amounts if y.column.notation.step == x.column.notation.step][
        :_MOST_INPUTS
    ]
    ways = [y for y in nearest if not y.column.bins and len({*y.draws} - {""}) == 2][:2]

    def signed(y: Term, by: Term, signs: Array | int) -> tuple[float, Term]:
        signs = np.broadcast_to(signs, by.column.size).astype(float)
        number, edges = member.columns.index(by.column), tuple(signs.tolist())
        feature = Feature("signed", 1, 0, y.feature, number, edges=edges, column=by.name)
        return 1, replace(y, feature=feature, draws=y.draws * signs.mean())

    found = {f"+ {y.name}": [signed(y, y, 1)] for y in amounts}
    found |= {f"- {y.name}": [signed(y, y, -1)] for y in amounts}
    for y, z in itertools.permutations(amounts, 2):
        found[f"+ {y.name} - {z.name}"] = [signed(y, y, 1), signed(z, z, -1)]
    for y, by in itertools.product(amounts, ways):
        for label in (label for label in by.column.labels if label.text and label.text in by.draws):
            signs = np.where(np.arange(by.column.size) == label.code, 1, -1)
            found[f"± {y.name}, added where {by.name} is {label.text}"] = [signed(y, by, signs)]
    for text, parts in found.items():
        balance = _candidate(x, f"the row before {text}", (1, x.through("back")), *parts)
        yield replace(balance, doubt=balance.doubt / 4 + 0.2 * len(parts))


def _apart(start: Term, moving: list[Term]) -> Iterator[Candidate]:
    """A row starts no sooner than the one before it ends."""
    for end in (x for x in moving if x.column.anchor and x.column.anchor.column == start.name):
        if np.median(end.draws) > np.median(start.draws) or end.column.bins[0].low >= 0:
            rule = f"{quoted(start.name)} >= LAG({quoted(end.name)})"
            found = _candidate(start, "", (1, end.through("back")))
            yield replace(found, doubt=0, rule=rule, at_least=True)


def _totals(x: Term, own: list[Term], table: str, each: float) -> Iterator[Candidate]:
    """A mean of totals is unsure, as `each` counts only the rows that are measured."""
    equals = f"{quoted(f'{x.table}.{x.name}')} = "

    def doubt(mean: float) -> float:
        return float(abs(mean - x.draws.mean()) / (abs(mean) + abs(x.draws.mean()) + 1e-9)) * 2

    if x.column.kind == "integer":
        count = Feature("linear", 1, terms=((1, Feature("count", 1, child=table)),))
        yield Candidate(x, Change(x.name, count, ""), (x,), doubt(each), rule=f"{equals}COUNT(*)")
    for y in (y for y in own if _alike(x, y)):
        kinds: list[Kind] = ["min", "max"] if x.column.notation.temporal else ["sum"]
        for kind in kinds:
            found = _candidate(x, "", (1, y.through(kind, table)))
            unsure = doubt(each * y.draws.mean()) if kind == "sum" else 0.3 + found.doubt / 4
            yield replace(found, doubt=unsure, rule=f"{equals}{kind.upper()}({quoted(y.name)})")
