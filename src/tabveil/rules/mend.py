"""Mend rows that break a rule by swapping cells between rows, which keeps every column's shares.

Drawing such rows anew would thin out the people whom the rules are about.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from sqlglot import exp

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.rules.parse import Rule
from tabveil.runtime.arrays import Array

_ROUNDS, _NEAR_ROUNDS = 40, 22
"""A swap mends a row about one time in five, so this leaves under 1% of them. The first
rounds swap values that are close, which bends the model least."""
_EDGE_ROUNDS = 12
"""A skip pattern's edge may lie inside a bin. So these first try the number that decides it."""
_FRUITFUL, _STRIDE = 0.03, 4
"""A round that mends less than this share of the broken rows counts as so many rounds."""
_TAKERS = 50
"""Rows that are tried for each cell that is given away."""

Cure = tuple[str, int, float]
"""A column, and the piece and the value that satisfy a rule."""
Judge = Callable[[DecodedRows], Array]
"""Which rules each row breaks, as (rules, rows)."""


def mend(
    decoded: DecodedRows,
    rules: Sequence[Rule],
    columns: Mapping[str, Column],
    free: Sequence[str],
    judge: Judge,
    rng: np.random.Generator,
) -> None:
    """Only the columns `free` change. Rows that it cannot mend stay broken."""
    broken = judge(decoded)
    counts = broken.sum(axis=0, dtype=np.int16)
    if not counts.any():
        return
    cures = [_cure(rule, columns, free) for rule in rules]
    named = np.array([[x in rule.columns for x in free] for rule in rules], np.float32)
    cured = np.array([[x == (cure or [None])[0] for x in free] for cure in cures], np.float32)
    early, late = named - cured, np.where(cured.any(axis=1, keepdims=True), cured, named)
    numbers = {j: x for j, x in enumerate(free) if columns[x].bins}
    attempt = 0
    while attempt < _ROUNDS and (bad := np.flatnonzero(counts)).size:
        movable = broken[:, bad].T.astype(np.float32) @ (early if attempt < _EDGE_ROUNDS else late)
        choice = np.argmax((movable > 0) * rng.random(movable.shape, np.float32), axis=1)
        if attempt < _NEAR_ROUNDS:
            pairs = _near_pairs(bad, choice, decoded, numbers, attempt, rng)
        else:
            pairs = _pairs(bad, choice, counts, attempt % 3 == 2, rng)
        if pairs.size:
            _swap_if_better(decoded, pairs, broken, counts, free, judge)
        is_fruitful = np.count_nonzero(counts) < (1 - _FRUITFUL) * bad.size
        attempt += 1 if is_fruitful else _STRIDE
    for cure, rows in zip(cures, broken, strict=True):
        if cure and rows.any():
            _give_away(decoded, np.flatnonzero(rows), counts == 0, cure, judge, rng)


def _swap_if_better(
    decoded: DecodedRows,
    pairs: Array,
    broken: Array,
    counts: Array,
    free: Sequence[str],
    judge: Judge,
) -> None:
    """Where the two rows then break fewer rules. `broken` and its `counts` are kept up to date."""
    pairs = pairs[:, np.argsort(pairs[2], kind="stable")]
    trial, count = decoded.take(pairs[:2].ravel()), pairs.shape[1]
    _swap(trial, np.arange(count), np.arange(count, 2 * count), pairs[2], free)
    after = judge(trial).reshape(-1, 2, count)
    left = after.sum(axis=0, dtype=np.int16)
    better = (left - counts[pairs[:2]]).sum(axis=0) < 0
    if (pairs := pairs[:, better]).size:
        _swap(decoded, pairs[0], pairs[1], pairs[2], free)
        broken[:, pairs[:2]], counts[pairs[:2]] = after[:, :, better], left[:, better]


def _swap(
    decoded: DecodedRows, rows: Array, partners: Array, choice: Array, names: Sequence[str]
) -> None:
    """`choice` is sorted."""
    ends = np.bincount(choice).cumsum().tolist()
    for name, start, end in zip(names, [0, *ends], ends, strict=False):
        own, other = rows[start:end], partners[start:end]
        for cells in (decoded.pieces[name], decoded.values[name]) if start < end else ():
            cells[own], cells[other] = cells[other], cells[own]


def _give_away(
    decoded: DecodedRows,
    rows: Array,
    sound: Array,
    cure: Cure,
    judge: Judge,
    rng: np.random.Generator,
) -> None:
    """`rows` take the cure. Their cells go to `sound` rows that have it and do not need it."""
    name, piece, value = cure
    pieces, values = decoded.pieces[name], decoded.values[name]
    cured = np.flatnonzero(sound & (pieces == piece if np.isnan(value) else values == value))
    takers = rng.choice(cured, min(_TAKERS * rows.size, cured.size), replace=False)
    trial, givers = decoded.take(takers), np.resize(rng.permutation(rows), takers.size)
    trial.pieces[name][:], trial.values[name][:] = pieces[givers], values[givers]
    passing = np.flatnonzero(~judge(trial).any(axis=0))[: rows.size] if takers.size else takers
    pieces[rows], values[rows] = piece, value
    pieces[takers[passing]], values[takers[passing]] = (
        trial.pieces[name][passing],
        trial.values[name][passing],
    )


def _near_pairs(
    bad: Array,
    choice: Array,
    decoded: DecodedRows,
    numbers: Mapping[int, str],
    attempt: int,
    rng: np.random.Generator,
) -> Array:
    """(row, partner, column), for columns of numbers. The partner's value is of a nearby rank."""
    found = [np.zeros((3, 0), int)]
    for j in sorted(numbers.keys() & np.flatnonzero(np.bincount(choice)).tolist()):
        values, rows = decoded.values[numbers[j]], bad[choice == j]
        rows = rows[~np.isnan(values[rows])]
        if rows.size:
            pool = rng.integers(len(decoded), size=min(20 * rows.size + 2000, len(decoded)))
            pool[0] = rows[0]
            order = np.argsort(own := values[pool])[: np.count_nonzero(own == own)]
            pool, ranks = pool[order], own[order].searchsorted(values[rows])
            # In a tail, ranks that are close hold values that are far apart.
            reach = np.minimum(np.minimum(ranks, pool.size - ranks) / 2 + 5, 0.012 * pool.size)
            places = np.abs(ranks + rng.normal(0, reach * 1.15**attempt)).astype(int)
            partners = pool[np.clip(np.minimum(places, 2 * pool.size - 1 - places), 0, None)]
            found.append(np.array([rows, partners, np.full(rows.size, j)]))
    pairs = np.hstack(found)
    # No row may be in two pairs. Of several with one partner, the last keeps it.
    taken = np.empty(len(decoded), np.int32)
    taken[pairs[1]], taken[pairs[0]] = np.arange(pairs.shape[1]), -1
    return pairs[:, taken[pairs[1]] == np.arange(pairs.shape[1])]


def _pairs(
    bad: Array, choice: Array, counts: Array, anyone: bool, rng: np.random.Generator
) -> Array:
    """(row, partner, column). The partner is broken in the same column, or else is `anyone`."""
    if anyone:
        sound = np.flatnonzero(counts == 0)
        others = rng.choice(sound, min(bad.size, sound.size), replace=False)
        return np.array([bad[: others.size], others, choice[: others.size]])
    order = np.argsort(choice + rng.random(bad.size))[: bad.size // 2 * 2].reshape(-1, 2)
    return np.array([bad[order[:, 0]], bad[order[:, 1]], choice[order[:, 0]]])


def _cure(rule: Rule, columns: Mapping[str, Column], free: Sequence[str]) -> Cure | None:
    """For `... OR column IS NULL` and `... OR column = value`."""
    tree = rule.tree.unnest()
    for term in reversed(list(tree.flatten())) if isinstance(tree, exp.Or) else ():
        term = term.unnest()
        if (
            isinstance(term, exp.Is)
            and isinstance(term.expression, exp.Boolean)
            and term.expression.this
        ):
            term = term.this.unnest()
        if not isinstance(term, exp.Is | exp.EQ) or term.args.get("negate"):
            continue
        if not isinstance(term.this, exp.Column) or term.this.name not in free:
            continue
        column, goal = columns[term.this.name], term.expression
        if isinstance(goal, exp.Null) and (blank := column.piece("missing")) is not None:
            return column.name, blank, np.nan
        for i, label in enumerate(column.labels, len(column.bins)):
            if isinstance(goal, exp.Literal) and label.role == "value" and label.text == goal.name:
                return column.name, i, np.nan
        if goal.is_number and column.bins and not column.notation.temporal:
            return column.name, 0, float(goal.to_py())
    return None
