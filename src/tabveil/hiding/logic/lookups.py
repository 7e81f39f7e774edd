"""Find the columns that another one decides: in all rows, or in those that skip a question.

No real row may break such a relation, and chance must be unable to explain that.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from tabveil.hiding.field import MOST_GROUPS, RealColumn, Rows
from tabveil.hiding.logic.relations import Lookup, Relation, admits, fixes
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import checkpoint, report

_EVIDENCE = 20.0  # In nats: chance would do as much once in 500 million tries.
_ROWS_PER_CELL, _SCREENED, _GATES, _GAIN = 20, 500, 3, 0.05
"""Judgements: rows for each value of a column that decides another, rows on which a pair is tried
first, and how many columns may each explain this share of a column's skips."""


def find_lookups(
    released: Sequence[RealColumn],
    open_: Sequence[RealColumn],
    rows: Rows,
    known: Sequence[Relation],
) -> list[Relation]:
    """`known`, and lookups for the columns of `open_` that no relation fixes.

    Of a code and its name, the name is the gate: moving along codes would rename many rows.
    """
    found = list(known)
    gates = sorted(released, key=lambda f: (f in open_, f.numeric, -len(f.texts)))
    for done, gate in enumerate(gates):
        report("Finding logic", done / len(gates) / 2)
        for lookup in _decided_by(gate, _unfixed(open_, found), rows):
            if admits(found, lookup):
                found.append(lookup)
    usual = {f: _skipped_as(f) for f in _unfixed(open_, found)}
    usual = {f: cell for f, cell in usual.items() if cell >= 0}
    skips: dict[RealColumn, list[Lookup]] = {field: [] for field in usual}
    if usual:
        answered = np.column_stack([rows[f.name] != cell for f, cell in usual.items()])
        answered = answered.astype(np.float32)
        for done, gate in enumerate(released):
            report("Finding logic", (1 + done / len(released)) / 2)
            for lookup in _skipped_by(gate, rows[gate.name], usual, answered):
                skips[lookup.field].append(lookup)
    # Of two questions that are skipped together, the one that is skipped more follows the other.
    for field in sorted(usual, key=lambda f: -f.counts[usual[f]]):
        checkpoint()
        left = rows[field.name] == usual[field]
        for _ in range(_GATES):
            gains = [(x.forced[rows[x.gate.name][left]] >= 0).sum() for x in skips[field]]
            ranked = (skips[field][i] for i in np.argsort(gains)[::-1])
            best = next((lookup for lookup in ranked if admits(found, lookup)), None)
            if not best or gains[skips[field].index(best)] < _GAIN * field.counts[usual[field]]:
                break
            found.append(best)
            left &= best.forced[rows[best.gate.name]] < 0
    report("Finding logic", 1)
    return found


def _unfixed(fields: Sequence[RealColumn], relations: Sequence[Relation]) -> list[RealColumn]:
    fixed = {relation.field for relation in relations if fixes(relation) or relation.declared}
    return [f for f in fields if f not in fixed and len(f.texts) > 1]


def _decided_by(gate: RealColumn, fields: Sequence[RealColumn], rows: Rows) -> Iterator[Lookup]:
    """The columns that are functions of `gate`. Any is one of a nearly unique gate, so each value
    of the gate, or each run of its numbers, must have enough rows."""
    cells = rows[gate.name]
    first = np.unique(cells, return_index=True)[1]
    for field in (f for f in fields if f is not gate and len(f.texts) <= len(gate.texts)):
        own = rows[field.name]
        if (own[first[cells[-_SCREENED:]]] != own[-_SCREENED:]).any():
            continue
        forced = own[first]
        runs = np.flatnonzero(np.append(True, forced[1:] != forced[:-1]))
        is_banded = gate.numeric and len(runs) <= len(field.texts) + len(
            gate.texts[len(gate.values) :]
        )
        groups = runs if is_banded else np.arange(len(forced))
        repeats = np.add.reduceat(gate.counts, groups) - 1
        evidence = -repeats @ np.log(field.counts[forced[groups]] / len(own))
        # A rare label that one of the gate's own rare labels happens to mark is no function of it.
        varied = len(own) - field.counts.max() >= _ROWS_PER_CELL
        few = len(groups) * _ROWS_PER_CELL <= len(own)
        is_shown = (few and evidence > _EVIDENCE) or _is_curve(gate, field, forced)
        if varied and is_shown and (forced[cells] == own).all():
            yield Lookup(field, gate, forced)


def _is_curve(gate: RealColumn, field: RealColumn, forced: Array) -> bool:
    """Whether one quantity rises or falls with another, and turns once at most: as its logarithm or
    its square does, or the same amount in other units. Chance orders no 32 values so."""
    if not (gate.is_quantity and field.is_quantity):
        return False
    cells = forced[: len(gate.values)]
    steps = np.sign(np.diff(cells[cells < len(field.values)]))
    steps = steps[steps != 0]
    return len(steps) >= MOST_GROUPS and int(np.count_nonzero(np.diff(steps))) <= 1


def _skipped_as(field: RealColumn) -> int:
    """The missing cell, or else a code such as 0 or 999 that most rows hold; or -1."""
    if field.blank >= 0:
        return field.blank
    common = int(field.counts.argmax())
    return common if 2 * field.counts[common] > field.counts.sum() else -1


def _skipped_by(
    gate: RealColumn, cells: Array, usual: dict[RealColumn, int], answered: Array
) -> Iterator[Lookup]:
    """`answered` is (rows, columns of `usual`). A run at either end of the numbers may skip."""
    count, numbers = len(cells), len(gate.values) * gate.numeric
    members = sparse.csr_array((np.ones(count, np.float32), (cells, np.arange(count))))
    for (field, cell), silent in zip(usual.items(), (members @ answered).T == 0, strict=True):
        if field is gate or not silent.any() or (gate.is_quantity and cell != field.blank):
            continue
        evidence = -np.log(field.counts[cell] / count) * gate.counts
        skipped = silent & (evidence > _EVIDENCE)
        skipped[: numbers * gate.is_quantity] = False
        for end in (slice(numbers), slice(numbers - 1, None, -1))[: 2 * bool(numbers)]:
            run = np.logical_and.accumulate(silent[end])
            skipped[end] |= run & (evidence[end] @ run > _EVIDENCE)
        if skipped.any():
            yield Lookup(field, gate, np.where(skipped, cell, -1))
