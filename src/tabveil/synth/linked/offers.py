"""The features of a window, and which of them are worth measuring against each outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.columns.encode.window import Feature, Kind, Rows
from tabveil.synth.linked import scales
from tabveil.synth.linked.chain import Chain, Outcome
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.timing import Timing

_PLACES = (0, 1, 2, 3, 5, 8, 14, 24, 48)
_MOST_KINDS, _COMMON = 8, (0.05, 0.9)
"""A sibling table gives at most so many features "has a row with this code", each true of a share
of parents within `_COMMON`."""
_BASIC = {
    *(("move", x) for x in ("move", "step", "left", "due", "since")),
    *(("step", x) for x in ("move", "step", "pace")),
    ("since", "move"),
}
_NOW, _FEW_CODES = (0.0, 0.0), 6
_SOON = 0.2
"""Two rows are close in time if this share of the steps between moments is as short."""
_MOST_SUMMED, _MOST_GROUPINGS = 6, 2
_TIMES = ("time", "since", "step", "pace", "start", "end", "span")
_INDIRECT, _FOR_INDIRECT = ("first", "usual", "alike", "opening", "closing", "has", "beside"), 0.7
"""Few analyses ask for these, so they are chosen only if they explain more."""


def column_feature(columns: Sequence[Column], number: int) -> Feature:
    return Feature("column", columns[number].size, columns[number].ordered_codes, number=number)


def binned(
    kind: Kind, edges: Sequence[float], child: str = "", of: Feature | None = None
) -> Feature:
    """A time or a step has one more code, for a row that has none."""
    size = len(edges) + (kind in _TIMES)
    return Feature(kind, size, len(edges), of, child=child, edges=tuple(map(float, edges)))


def above(feature: Feature) -> Feature:
    return Feature("above", feature.size, feature.ordered, feature)


def earlier(kind: Kind, of: Feature, number: int = 0) -> Feature:
    return Feature(kind, of.size + 1, of.ordered, of, number)


def weight_of(feature: Feature) -> float:
    feature = _source(feature)
    is_far = feature.kind == "back" and feature.number > 1
    return _FOR_INDIRECT if feature.kind in _INDIRECT or is_far else 1


def surroundings(
    members: Mapping[str, Member], name: str, rows: Rows, toward: str = ""
) -> list[Feature]:
    """The features that are known of a row of `name` when its children in `toward` are drawn."""
    member = members[name]
    found = [column_feature(member.columns, j) for j in member.modelled]
    for child in (x for x in members.values() if x.parent == name and x.sizes):
        assert child.sizes is not None
        found.append(binned("count", scales.edges_of(child.sizes.scale), child.name))
        if child.ends and child.name == toward:
            found += child.ends.features[:3]
        if child.chain and child.name != toward:
            found += _summaries(child, rows)
    if member.time and member.parent and (member.timeline or member).chain:
        found += _nearby(members, member, rows)
    return found + inherited(members, name, rows)


def inherited(members: Mapping[str, Member], name: str, rows: Rows) -> list[Feature]:
    """The features that are known of a row of `name` before its own columns are drawn."""
    parent = members[name].parent
    if parent is None or rows.parent is None:
        return []
    known = map(above, surroundings(members, parent, rows.parent, name))
    edges = [x for x in _PLACES if x < members[name].cap]
    return [*known, *(binned(kind, edges) for kind in ("place", "left") if len(edges) > 1)]


def dues(rows: Rows) -> list[Feature]:
    """How far each table of a timeline is behind the first. At 1 it has as many rows to go."""
    found, edges = [], {0, 0.01, 1}
    for number in range(1, rows.tables):
        ratios = rows.due[:, number] / (rows.due[:, 0] + 0.5)
        own = edges | {*np.quantile(np.append(ratios[ratios > 0], 1), [0.15, 0.5, 0.85]).round(2)}
        found.append(replace(binned("due", sorted(own)), number=number))
    return found


def concurrent(members: Mapping[str, Member], member: Member, rows: Rows) -> list[Feature]:
    """What a row sees of a timeline that its table shares, when its own columns are drawn."""
    assert member.timeline is not None
    timing, count = _timing(member), member.timeline.ticks[member.name]
    found = [binned("step", np.array(scales.edges_of(timing.steps)) * count)]
    if timing.origin:
        # By the root of their density, as kinds of row differ by age where rows are few too.
        ages = [replace(b, weight=(b.weight * (b.high - b.low + 1)) ** 0.5) for b in timing.ages]
        edges = scales.edges_of(scales.coded(ages, most=timing.ages[-1].code + 1))
        found.append(binned("since", edges, of=timing.origin))
    for kind in _kinds(member):
        found += [Feature("within", kind.size + 1, 0, kind, reach=x) for x in _reaches(member)[:2]]
    return found + _nearby(members, member, rows)


def _nearby(members: Mapping[str, Member], member: Member, rows: Rows) -> list[Feature]:
    """What the other tables of its timeline, and all tables below those, hold near a row's time."""
    assert rows.parent is not None
    found, reaches = list[Feature](), _reaches(member)
    tables = [members[x] for x in member.timeline.ticks] if member.timeline else [member]
    for lower in members.values():  # Each stands after its parent.
        tables += [lower] if lower.chain and members.get(lower.parent or "") in tables else []
    for other in tables:
        found += [replace(binned("beside", range(5), other.name), reach=x) for x in reaches]
        for kind in _kinds(other) if other.chain else ():
            codes = rows.parent.below(other.name)[-1].codes[kind.number]
            ranks = np.argsort(np.argsort(-np.bincount(codes, None, kind.size))).astype(float)
            near = Feature("near", kind.size + 1, 0, kind, 0, other.name, tuple(ranks.tolist()))
            found += [replace(near, reach=x) for x in reaches if other is not member or x != _NOW]
    return found


def _timing(member: Member) -> Timing:
    chain = (member.timeline or member).chain
    assert chain and chain.timing
    return chain.timing


def _reaches(member: Member) -> list[tuple[float, float]]:
    """A row's own moment, the time just before, and that just after."""
    steps = [b for b in _timing(member).steps if b.high > 0]
    soon = float(np.ceil(scales.quantiles(steps, [_SOON])[0])) if steps else 1.0
    return [_NOW, (-soon, -1.0), (1.0, soon)]


def _kinds(member: Member) -> list[Feature]:
    """The columns that say best what a row is: the categories with the most codes."""
    found = [column_feature(member.columns, j) for j in member.modelled]
    found = [
        x for x in found if x.ordered < _FEW_CODES and member.columns[x.number].name != member.order
    ]
    return sorted(found, key=lambda x: -x.size)[:_MOST_GROUPINGS]


def _summaries(child: Member, parents: Rows) -> list[Feature]:
    found, kinds = [], []
    for j in child.modelled[:_MOST_SUMMED]:
        own = column_feature(child.columns, j)
        is_time = child.columns[j].name == child.order
        ends: list[Kind] = ["opening", "closing"] if is_time else ["opening"]
        found += [Feature(end, own.size + 1, own.ordered, own, child=child.name) for end in ends]
        for code in range(own.size if own.ordered < _FEW_CODES and child.cap > 1 else 0):
            has = Feature("has", 2, 0, own, code, child.name)
            share = has.values(parents, np.arange(len(parents))).mean()
            if _COMMON[0] < share < _COMMON[1]:
                kinds.append((abs(share - 0.5), has))
    return found + [has for _, has in sorted(kinds, key=lambda x: x[0])[:_MOST_KINDS]]


def offered(
    chain: Chain, context: Sequence[Feature], cap: int, by_person: bool = False
) -> dict[Outcome, list[int]]:
    """For each outcome, the features that are known when it is drawn. They join the chain's.

    A parent has up to `cap` rows. `by_person`, a row sees those under earlier parents too.
    """
    own = {outcome: chain.features[outcome.feature] for outcome in chain.outcomes}
    moving, found = [x for outcome, x in own.items() if not outcome.constant], {}
    for at, (outcome, feature) in enumerate(own.items()):
        with_it = chain.clock if outcome in chain.clock else ()
        before = [own[x] for x in chain.outcomes[:at] if x not in with_it]
        before = [x for x in before if with_it or x.kind != "move"]
        seen = [*context, *before]
        if outcome.constant:
            seen = [x for x in seen if x.kind == "above" or x in before]
        elif cap > 1:
            seen += [
                earlier("back", x, 1)
                for x in moving
                if feature.kind != "column" or x.kind != "move"
            ]
        seen += [x for x in chain.features if x.kind == "pace" and feature.kind != "column"]
        groupings = [x for x in before if x.kind == "column" and x.ordered < 3 and x in moving]
        levels = [earlier("alike", feature, x.number) for x in groupings[:_MOST_GROUPINGS]]
        levels += [earlier("usual", feature)] if feature.ordered > 2 else []
        if cap > 2 and not outcome.constant:
            seen += [earlier("first", x) for x in moving if x.kind not in ("step", "move")]
            seen += [earlier("back", feature, 2), *levels]
        if by_person and feature.kind == "column" and not with_it:
            seen += [replace(x, by_person=True) for x in (earlier("back", feature, 1), *levels)]
        seen = [x for x in seen if x.kind != "due" or feature.kind == "move"]
        if with_it and feature.kind == "column" and chain.timing and chain.timing.spread:
            # The step ties a time to the one before. Odds for sharing its bin would add a sawtooth.
            seen = [x for x in seen if x != earlier("back", feature, 1)]
        if with_it and feature is own[with_it[0]] and chain.timing and _is_pinned(chain.timing):
            seen = []
        if chain.is_long and with_it and feature.kind != "step":
            seen = before  # Between its ends, a long history's times hardly heed anything else.
        found[outcome] = [number_of(chain, x) for x in seen if x.size > 1]
    return found


def _is_pinned(timing: Timing) -> bool:
    """Whether ages vary by less than a code of the calendar, which then follows from the origin."""
    within = scales.entropy(timing.times) - np.log(timing.times[-1].code + 1)
    return bool(timing.ages) and scales.entropy(timing.ages) < within


def basic(chain: Chain, outcome: Outcome, offered: Sequence[int]) -> list[int]:
    """Those of the features on offer that a timeline needs, and that are measured in any case.

    A choice sees only one row's error. That of a move or a step adds up along a history, and that
    of a rare kind of row is small beside the noise of a choice.
    """
    own, features = chain.features[outcome.feature], {x: chain.features[x] for x in offered}
    if own.kind == "count":
        return [n for n, x in features.items() if x.kind == "count"][:1]
    if own.kind == "column":
        columns = [chain.features[x.feature] for x in chain.outcomes]
        kind = max((x for x in columns if x.ordered < _FEW_CODES), key=lambda x: x.size, default=0)
        return _for_kind(features) if own == kind else []
    if not (chain.is_long or chain.features[0].kind == "time"):
        return []
    seen = {
        n: x.of.kind if x.kind == "back" and x.number == 1 and x.of else x.kind
        for n, x in features.items()
    }
    return [n for n, kind in seen.items() if (own.kind, kind) in _BASIC]


def _for_kind(features: Mapping[int, Feature]) -> list[int]:
    """For the column that says best what a row is: what else its moment holds, and when that is."""
    now = {n: y for n, x in features.items() if (y := _source(x)).reach == _NOW}
    near = {x.child: n for n, x in reversed(now.items()) if x.kind == "near"}
    found = [*near.values()][::-1][:2]
    if any(x.kind == "beside" for x in features.values()):  # Its first feature is its time.
        found.append(next((n for n, x in features.items() if x.kind == "since"), 0))
    return found + [n for n, x in now.items() if x.kind == "within"]


def is_age(feature: Feature) -> bool:
    """Of the row, or of an earlier one."""
    return "since" in (feature.kind, feature.of and feature.of.kind)


def _source(feature: Feature) -> Feature:
    return _source(feature.of) if feature.kind == "above" and feature.of else feature


def number_of(chain: Chain, feature: Feature) -> int:
    if feature not in chain.features:
        chain.features.append(feature)
    return chain.features.index(feature)


def repeat_of(feature: Feature, groups: Sequence[int], by_person: bool) -> Feature:
    return Feature("repeat", 2, 0, feature, edges=tuple(groups), by_person=by_person)
