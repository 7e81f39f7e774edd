"""The card of a release. It is given only what a saved release holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tabveil.columns.encode.column import Tendency
from tabveil.io.read.keys import Keys
from tabveil.rules.spell import quoted
from tabveil.runtime.errors import TabveilError
from tabveil.runtime.events import warn
from tabveil.synth.analyses.describing import groups_in, usual_group
from tabveil.synth.analyses.undeclared import Estimator
from tabveil.synth.linked.analyses import obstacle, placed_group
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.release import card, card_estimates
from tabveil.synth.release.card import TablePart
from tabveil.synth.release.card_precision import Precision


@dataclass(frozen=True)
class TreeLine:
    """A table's place in the tree, as `Member` has it."""

    name: str
    depth: int
    keys: Keys
    order: str | None
    constant: list[str]
    each: float
    """A parent's rows, on average."""
    cap: int
    max_rows: int


def render(record: TreeRecord) -> str:
    if record.is_lone and (own := record.top.own):
        return card.render(own.record, own.evidence, _own_part(record, record.top))
    layouts = {name: x.layout for name, x in record.members.items()}
    layouts |= {name: x.layout for name, x in record.public.items()}
    parts = [_part(record, member) for member in record.members.values()]
    swamped = [x.name for x, y in zip(parts, record.members.values(), strict=True) if y.is_swamped]
    warning = (
        f"Noise swamps some of this release ({'; '.join(swamped)}): there, only the largest groups "
        "and the strongest patterns survive."
    )
    return card.page(
        "card-linked.html",
        record.guarantee,
        {"": record.layout} if record.layout else layouts,
        imprint=record.imprint,
        method=record.method,
        parts=parts,
        rows=record.people,
        swamped=warning if swamped else "",
        is_long=record.layout is not None,
        branches=list(_branches(record, record.top, 0)),
        public={name: x.rows for name, x in record.public.items()},
    )


def _own_part(record: TreeRecord, member: Member) -> TablePart:
    if member.own is None:
        return TablePart("")
    part = TablePart.of(member.own.record, member.own.evidence)
    if reason := obstacle(member):
        return replace(part, obstacle=reason)
    try:
        estimator = member.own.estimator
    except TabveilError:  # Sampling says why.
        return replace(part, obstacle="no row can be drawn")
    by = _declared_group(record, member, estimator) or usual_group(estimator)
    return replace(part, precision=Precision.of(estimator, by))


def _declared_group(record: TreeRecord, member: Member, estimator: Estimator) -> str | None:
    """Only the release shows how many values a column has, so a mistake costs just the groups."""
    if record.imprint.by is None:
        return None
    try:
        name, by = placed_group(record, record.imprint.by)
        return by if name == member.name and groups_in(estimator, by) else None
    except TabveilError as refusal:
        warn(f"The card's Table 1 cannot use `by` under [card]. {refusal}", "release")
        return None


def _part(record: TreeRecord, member: Member) -> TablePart:
    part = _own_part(record, member)
    name, rules = member.name, member.all_rules
    if record.layout:  # Its reader knows of one table only.
        name = "Each row" if member.parent else "Each person"
        for label, (_, column) in record.names.above(member.name).items():
            rules = [text.replace(quoted(label), quoted(column)) for text in rules]
    declared, notes = (
        len(member.rules),
        {x.column: x.note[0].upper() + x.note[1:] for x in member.changes},
    )
    found = [Tendency((x,), y.share) for x, y in zip(rules[declared:], member.logic, strict=True)]
    return replace(
        part,
        name=name,
        entries=[replace(x, remark=notes.get(x.name, x.remark)) for x in part.entries],
        rules=[*part.rules, *rules[:declared]],
        logic=[*part.logic, *(x.rules[0] for x in found if not x.share)],
        tendencies=[*part.tendencies, *(x for x in found if x.share)],
        analyses=[card_estimates.shown(result) for result in member.analyses],
        max_rows=member.max_rows if member.parent else None,
    )


def _branches(record: TreeRecord, member: Member, depth: int) -> Iterator[TreeLine]:
    """Each table, and then its descendants."""
    constant = record.top.names if record.layout else []
    yield TreeLine(
        member.name,
        depth,
        member.keys,
        member.order,
        [*constant, *member.constant],
        member.rows_each,
        member.cap,
        member.max_rows,
    )
    for child in record.members.values():
        if child.parent == member.name:
            yield from _branches(record, child, depth + 1)
