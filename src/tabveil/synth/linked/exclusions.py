"""Labels that never go with an ancestor's, such as a code for one sex; or with a later row.

They are read from the marginals that a chain is fitted to, so they cost no budget. The fit leaves
their cells empty, or mending the rows would make such a label rarer than it is.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.column import Column, Tendency
from tabveil.columns.encode.window import Feature
from tabveil.measurements.evidence import Marginal
from tabveil.measurements.queries import View
from tabveil.measurements.significance import CLEAR, threshold
from tabveil.rules.parse import MAX_CHARACTERS
from tabveil.rules.spell import literal, quoted
from tabveil.runtime.arrays import Array
from tabveil.synth.linked.member import Member

_BY_CHANCE, _FEW = 10, 1 / 6
"""A cell's emptiness tells if chance would give it so many deviations of noise. It is empty if its
count may be noise, and is under `_FEW` of what chance would give."""


def found(
    members: Mapping[str, Member], member: Member, features: Sequence[Feature], noisy: Marginal
) -> Iterator[tuple[Tendency, Array]]:
    """The rules that a marginal of two features shows, each with the cells that it empties."""
    (given, drawn), cells = noisy.query, np.arange(noisy.query[0].size)
    (table, above), (_, own) = (_column(members, member, features[x.column]) for x in noisy.query)
    if not own or own.name in {x.column for x in member.changes}:
        return
    if features[given.column].kind == "left" and member.order:
        final = _final(noisy)
        if text := _among(f"LAG({quoted(own.name)})", own, drawn, final):
            yield Tendency((f"NOT ({text})",), 0), np.outer(cells != given.cells[0], final)
    if not above or table == member.name:
        return
    for cell, empty in enumerate(_empty(noisy)):
        first = _among(quoted(f"{table}.{above.name}"), above, given, cells == cell)
        second = _among(quoted(own.name), own, drawn, empty)
        if first and second and len(text := f"NOT ({first} AND {second})") < MAX_CHARACTERS / 2:
            yield Tendency((text,), 0), np.outer(cells == cell, empty)


def _empty(noisy: Marginal) -> Array:
    """The cells that chance would fill, and that hold no more than noise, alone or as a row."""
    counts, noise = noisy.counts, threshold(noisy.sigma, CLEAR)
    chance = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    empty = (chance > _BY_CHANCE * noisy.sigma) & (counts < np.minimum(noise, _FEW * chance))
    return empty & ((counts * empty).sum(axis=1) < noise * np.sqrt(empty.sum(axis=1)))[:, None]


def _final(noisy: Marginal) -> Array:
    """Of a marginal with the rows that are still to come: the cells of which none has any."""
    (left, _), counts = noisy.query, noisy.counts
    if left.cells.count(left.cells[0]) > 1:
        return np.zeros(counts.shape[1], bool)
    last = counts[left.cells[0]]
    merged = np.array([counts.sum(axis=0) - last, last])
    return _empty(replace(noisy, counts=merged, sigma=noisy.sigma * (left.size - 1) ** 0.5))[0]


def _column(
    members: Mapping[str, Member], member: Member, feature: Feature
) -> tuple[str, Column | None]:
    """The table that a feature reads, and the column if it is one of labels."""
    while feature.kind == "above" and feature.of:
        member, feature = members[str(member.parent)], feature.of
    column = member.columns[feature.number] if feature.kind == "column" else None
    is_plain = column and not (column.bins or column.aspect or column.name == member.order)
    return member.name, column if is_plain else None


def _among(term: str, column: Column, view: View, cells: Array) -> str:
    """A label that shares its code may be too rare to have shown, and is not named."""
    alone = np.bincount(column.codes) == 1
    labels = (x for x in column.labels if x.role == "value" and alone[x.code])
    texts = ", ".join(literal(x.text) for x in labels if cells[view.cells[x.code]])
    return texts and f"{term} IN ({texts})"
