"""Relations as a saved mechanism holds them."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from tabveil.hiding.field import RealColumn
from tabveil.hiding.logic.relations import Asked, Derived, Lookup, Relation, admits
from tabveil.io.archive import require
from tabveil.rules.parse import parse_rule
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import TabveilError


class StoredRelation(msgspec.Struct):
    kind: Literal["formula", "lookup", "asked"]
    column: str
    inputs: tuple[str, ...]
    expression: str = ""
    gap: str | None = None
    zeros: bool = False


def described(logic: Sequence[Relation]) -> tuple[tuple[StoredRelation, ...], dict[str, Array]]:
    """Their entries in the manifest, and their arrays."""
    entries, arrays = [], {}
    for i, relation in enumerate(logic):
        names = relation.field.name, tuple(f.name for f in relation.inputs)
        if isinstance(relation, Lookup):
            entries.append(StoredRelation("lookup", *names))
            arrays[f"logic/{i}"] = relation.forced
        elif isinstance(relation, Asked):
            entries.append(StoredRelation("asked", *names, relation.expression.text))
        else:
            text, gap = relation.expression.text, relation.gap.name if relation.gap else None
            entries.append(StoredRelation("formula", *names, text, gap, relation.zeros))
    return tuple(entries), arrays


def restored(
    entries: Sequence[StoredRelation],
    arrays: dict[str, Array],
    kept: Sequence[RealColumn],
    useful: Sequence[RealColumn],
    gaps: Sequence[RealColumn],
) -> tuple[Relation, ...]:
    """What does not fit the columns raises one of the errors that mark a damaged file."""
    changeable, loose = ({f.name: f for f in fields} for fields in (useful, gaps))
    released = changeable | {f.name: f for f in kept}
    logic: list[Relation] = []
    for i, entry in enumerate(entries):
        field, inputs = changeable[entry.column], tuple(released[name] for name in entry.inputs)
        if entry.kind == "lookup":
            (gate,), forced = inputs, arrays[f"logic/{i}"]
            require(forced.shape == (len(gate.texts),) and forced.dtype.kind == "i")
            require(forced.min() >= -1 and forced.max() < len(field.texts))
            logic.append(Lookup(field, gate, forced))
            continue
        try:
            rule = parse_rule(entry.expression, entry.inputs, condition=entry.kind == "asked")
        except TabveilError as error:
            raise ValueError(entry.expression) from error
        if entry.kind == "asked":
            logic.append(Asked(field, rule, inputs))
        else:
            gap = None if entry.gap is None else loose[entry.gap]
            require(gap is None or bool(field.reading.notation and len(gap.values)))
            logic.append(Derived(field, rule, inputs, gap, entry.zeros))
    require(not logic or admits(logic[:-1], logic[-1]))
    return tuple(logic)
