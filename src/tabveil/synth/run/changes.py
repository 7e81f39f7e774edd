"""What changed between two releases: the later figure less the earlier, with an interval.

Its variance is the sum of theirs. Each release has noise of its own. Two things tie their errors
together: the same people in both, and one release as the other's prior. Both pull the errors the
same way, which shrinks the error of a difference, so the sum is then too large and never too small.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from tabveil.columns.schema import Schema
from tabveil.rules.spell import literal
from tabveil.runtime.errors import TabveilError
from tabveil.synth.analyses.describing import Description, Line
from tabveil.synth.analyses.results import Change, Design, Estimate, Result
from tabveil.synth.analyses.undeclared import Answer
from tabveil.synth.linked.analyses import obstacle
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.release.estimating import same_model

_ABSENT = "the earlier release has no such figure"


def of_analysis(result: Result, record: TreeRecord, earlier: TreeRecord) -> Result:
    """A coefficient hangs on the other terms, so the earlier release is asked the same model."""
    if (design := result.design) is None:
        return replace(result, estimates=tuple(_change(x, None) for x in result.estimates))
    notes, table = list(design.notes), _table_of(result, record)
    member = earlier.members.get(table)
    found, reason = dict[str, Estimate](), _ABSENT
    if member and (measured := same_model(design, member.analyses)) and measured.design:
        found = _by_expression(measured.design, measured.estimates)
        notes += [f"before: {x}" for x in measured.design.notes if x not in notes]
    elif member and member.own and not obstacle(member) and design.terms:
        try:
            own, answers = member.own.estimator.answer(replace(design, notes=()))
        except TabveilError as refusal:
            reason = f"{_ABSENT}. {refusal}"
        else:
            found = _by_expression(own, [x.estimate for x in answers])
            notes += [f"before: {x}" for x in own.notes if x not in notes]
    expressions = dict(design.terms)
    changes = (_change(x, found.get(expressions.get(x.term, "")), reason) for x in result.estimates)
    design = replace(design, notes=tuple(notes))
    return replace(result, estimates=tuple(changes), curves=(), design=design)


def of_shares(result: Result, before: Result, record: TreeRecord) -> Result:
    """A bucket of rare labels is the same cell only if both releases have the same labels."""
    found = {x.term: x for x in before.estimates}
    if found.keys() != {x.term for x in result.estimates}:
        labels = (x for own in record.models.values() for c in own.record.columns for x in c.labels)
        buckets = {literal(x.text) for x in labels if x.role == "other"}
        found = {term: x for term, x in found.items() if not any(b in term for b in buckets)}
    return replace(result, estimates=tuple(_change(x, found.get(x.term)) for x in result.estimates))


def of_table_one(after: Description, before: Description) -> Description:
    found = {
        (column, statistic, group): cell.estimate
        for column, statistic, cells in before.lines
        for group, cell in zip(before.groups, cells, strict=False)
    }
    lines = []
    for column, statistic, cells in after.lines:
        pairs = zip(after.groups, cells, strict=False)
        changes = (_change(x.estimate, found.get((column, statistic, group))) for group, x in pairs)
        lines.append(Line(column, statistic, list(map(Answer, changes))))
    return replace(after, lines=lines)


def _change(after: Estimate, before: Estimate | None, reason: str = _ABSENT) -> Change:
    before = before or Estimate(after.term, None, None, reason)
    value = None if after.value is None or before.value is None else after.value - before.value
    se = None if after.se is None or before.se is None else math.hypot(after.se, before.se)
    earlier = f"before: {before.note}" if before.note not in ("", after.note) else ""
    note = "; ".join(filter(None, [after.note, earlier]))
    return Change(after.term, value, se, note, after.is_share, before.value, after.value)


def _by_expression(design: Design, estimates: Sequence[Estimate]) -> dict[str, Estimate]:
    expressions = dict(design.terms)
    return {expressions[x.term]: x for x in estimates if x.term in expressions}


def _table_of(result: Result, record: TreeRecord) -> str:
    """The table that an analysis is of. One that was not declared is named by its formula."""
    name = result.analysis.name
    declared = (
        x for x, y in record.members.items() if name in (z.analysis.name for z in y.analyses)
    )
    return next(declared, None) or next(iter(record.placed(Schema(), name)))
