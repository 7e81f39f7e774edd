"""Find the numbers that are worked out from others: totals, products and the ends of spans.

They are sought on a sample, among columns that stand near each other. A formula that is only nearly
true does no harm, as its gap carries the rest.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tabveil.hiding.field import Reading, RealColumn, Rows, ranges
from tabveil.hiding.logic.relations import Derived, Relation, admits
from tabveil.rules.parse import parse_rule
from tabveil.rules.spell import quoted
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import report

_SAMPLE, _FEWEST, _PARTS, _FACTORS = 2000, 30, 24, 10
"""Judgements: rows searched, rows that must show a formula, and the nearest columns that are tried
as the parts of a total and as the factors of a product."""
_MOST, _CLOSE, _ROUNDS = 0.5, 0.1, 25
"""Judgements: the share of rows in which a total must add up, the spread of a span beside that of
its ends, and the rounds of a robust regression."""
_POWERS = ((1, 1), (1, 2), (2, 1), (1, -1), (1, -2))
_VARIED = 0.02  # The least spread of a factor's logarithm, so that no constant passes for it.
_TOLERANCE = 0.005  # Of a product's logarithm, for the rounding of its factors. A judgement.


def find_formulas(
    released: Sequence[RealColumn],
    open_: Sequence[RealColumn],
    rows: Rows,
    known: Sequence[Relation],
) -> list[Relation]:
    """`known`, and formulas for the columns of `open_`. `released` is in the table's order."""
    count = len(rows[released[0].name])
    picks = np.linspace(0, count - 1, min(count, _SAMPLE)).astype(int)
    pool = [f for f in released if len(f.values) > 1]
    sample, found = {f.name: f.numbers[rows[f.name][picks]] for f in pool}, list(known)
    left = [f for f in pool if f in open_ and f.numeric and len(f.values) > 2]
    sizes = {f: float(np.abs(f.values) @ f.counts[: len(f.values)]) for f in pool}
    # A subtotal comes before its total, and a difference only if the total itself is kept.
    searches = (
        (_totals, sizes.get),
        (_differences, sizes.get),
        (_products, lambda f: -len(f.values)),
        (_spans, lambda f: -sizes[f]),
    )
    for done, (search, key) in enumerate(searches):
        fields = sorted(left, key=key)  # type: ignore[call-overload]
        for place, field in enumerate(fields):
            report("Finding logic", (done + place / len(fields)) / len(searches))
            if field not in left:
                continue
            at = pool.index(field)
            near = sorted(pool, key=lambda f: abs(pool.index(f) - at))[1:]
            near = [f for f in near if _is_moment(f) == _is_moment(field)]
            made = (_checked(_as_total(f, left), rows) for f in search(field, near, sample))
            if formula := next((f for f in made if f and admits(found, f)), None):
                found.append(formula)
                left.remove(formula.field)
                pool.remove(formula.field)
    return found


def _is_moment(field: RealColumn) -> bool:
    return bool(field.reading.notation and field.reading.notation.temporal)


def _formula(
    field: RealColumn, text: str, inputs: Sequence[RealColumn], zeros: bool = False
) -> Derived:
    expression = parse_rule(text, [f.name for f in inputs], condition=False)
    return Derived(field, expression, tuple(inputs), zeros=zeros)


def _totals(
    field: RealColumn, near: Sequence[RealColumn], sample: Rows, signs: tuple[int, ...] = (0, 1)
) -> Iterator[Derived]:
    """By least absolute deviations, which the rows that do not add up cannot sway."""
    total, parts = sample[field.name], near[:_PARTS]
    known = ~np.isnan(total)
    if _is_moment(field) or len(parts) < 2 or known.sum() < _FEWEST:
        return
    total, step = total[known], field.reading.notation.step  # type: ignore[union-attr]
    values = np.nan_to_num(np.column_stack([sample[f.name][known] for f in parts]))
    distinct, counts = np.unique(total, return_counts=True)
    usual = distinct[counts.argmax()]
    scales, weights = np.abs(values).max(0) + step, np.ones(len(total))
    for _ in range(_ROUNDS):
        weighted = (values / scales).T * weights
        slopes = np.linalg.lstsq(weighted @ (values / scales), weighted @ total)[0] / scales
        weights = 1 / np.maximum(np.abs(total - values @ slopes), step / 100)
    if (
        np.median(np.abs(total - values @ slopes))
        > _CLOSE * np.median(np.abs(total - usual)) + step
    ):
        return
    slopes = np.where(np.isin(np.rint(slopes), signs), np.rint(slopes), 0)
    # A small count lies within half a unit of many sums, so only a finer total may be rounded.
    slack = step * (0.501 if len(distinct) > _FEWEST else 1e-3)
    slopes = _most_exact(total, values, slopes, signs, slack)
    # Rows with the usual total, or in which one part is the whole, add up under many formulas.
    telling = (np.count_nonzero(values * slopes, axis=1) > 1) & (total != usual)
    right = np.abs(total - values @ slopes) < slack
    if (right & telling).sum() >= max(_FEWEST, _MOST * telling.sum()) and right.mean() >= _MOST:
        terms = sorted(
            ((s, f) for s, f in zip(slopes, parts, strict=True) if s), key=lambda t: -t[0]
        )
        text = " ".join(f"{'+' if s > 0 else '-'} {quoted(f.name)}" for s, f in terms)
        for zeros in (False, True):
            yield _formula(field, text.removeprefix("+ "), [f for _, f in terms], zeros)


def _most_exact(
    total: Array, values: Array, slopes: Array, signs: tuple[int, ...], slack: float
) -> Array:
    """Change one or two signs at a time while more rows add up.

    A regression cannot tell apart the fees that are nearly constant.
    """
    while True:
        changes = [(j, s - slope) for j, slope in enumerate(slopes) for s in signs if s != slope]
        moves = np.array([change * np.eye(len(slopes))[j] for j, change in [(0, 0), *changes]])
        shifts, left = moves @ values.T, total - values @ slopes
        hits = np.array([(np.abs(left - shift - shifts) < slack).sum(1) for shift in shifts])
        hits[np.abs(moves) @ np.abs(moves).T > 0] = 0
        first, second = np.unravel_index(hits.argmax(), hits.shape)
        if hits[first, second] <= hits[0, 0]:
            return slopes
        slopes = slopes + moves[first] + moves[second]


def _differences(field: RealColumn, near: Sequence[RealColumn], sample: Rows) -> Iterator[Derived]:
    return _totals(field, near, sample, (-1, 0, 1))


def _as_total(formula: Derived, open_: Sequence[RealColumn]) -> Derived:
    """a = t - b - c is t = a + b + c, if t may be worked out. A part has a far smaller spread."""
    total, *parts = formula.inputs
    difference = " - ".join(quoted(f.name) for f in formula.inputs)
    if not parts or formula.expression.text != difference or total not in open_:
        return formula
    parts.append(formula.field)
    return _formula(total, " + ".join(quoted(f.name) for f in parts), parts, formula.zeros)


def _products(field: RealColumn, near: Sequence[RealColumn], sample: Rows) -> Iterator[Derived]:
    """a * b, a * b * b, a / b or a / (b * b), times a power of ten."""
    if _is_moment(field):
        return
    with np.errstate(all="ignore"):
        logs = {f: np.log(sample[f.name]) for f in (field, *near[:_FACTORS])}
    for a, b in itertools.permutations(near[:_FACTORS], 2):
        known = np.isfinite(logs[field] + logs[a] + logs[b])
        if known.sum() < _FEWEST:
            continue
        result, first, second = (logs[f][known] for f in (field, a, b))
        for p, q in _POWERS:
            rest = result - p * first - q * second
            tens = round(rest.mean() / np.log(10))
            if (np.abs(rest - tens * np.log(10)) < _TOLERANCE).mean() < 0.9 or abs(tens) > 12:
                continue
            if min(x.std() for x in (result, first, second)) > _VARIED:
                text = " * ".join([quoted(a.name)] * p)
                text += f" {'*' if q > 0 else '/'} {quoted(b.name)}" * abs(q)
                text = f"{10**tens} * {text}" if tens > 0 else text
                yield _formula(field, f"{text} / {10**-tens}" if tens < 0 else text, [a, b])


def _spans(field: RealColumn, near: Sequence[RealColumn], sample: Rows) -> Iterator[Derived]:
    """An end that lies close to its start, and on one side of it, moves with it."""
    for other in near[:_PARTS]:
        gaps = sample[field.name] - sample[other.name]
        if (gaps := gaps[~np.isnan(gaps)]).size < _FEWEST or not field.is_quantity:
            continue
        one_sided = max((gaps >= 0).mean(), (gaps <= 0).mean()) > 0.99
        low, high = np.nanquantile(sample[field.name], [0.1, 0.9])
        if one_sided and np.quantile(np.abs(gaps), 0.8) < _CLOSE * (high - low):
            yield _formula(field, quoted(other.name), [other])


def _checked(formula: Derived, rows: Rows) -> Derived | None:
    """With its gap, unless some number of the column stands where the formula is unknown."""
    field, unknown = formula.field, np.isnan(formula.ticks(rows))
    labelled, gaps = rows[field.name] >= len(field.values), formula.differences(rows)
    if (unknown & ~labelled).any() or np.nanmax(np.abs(gaps)) >= 2**52:
        return None
    values, counts = np.unique(gaps[~labelled], return_counts=True)
    texts, starts, count = [f"{v:.0f}" for v in values], ranges(values, counts), len(field.values)
    if (labelled & ~unknown).any():
        texts += field.texts[count:]
        counts = np.append(counts, field.counts[count:])
        starts = np.append(starts, field.starts[field.starts >= count] - count + len(values))
    else:
        counts[counts.argmax()] += labelled.sum()
    name = gap_name(field)
    return replace(
        formula, gap=RealColumn(name, Reading(), tuple(texts), counts, values, starts, True)
    )


def gap_name(field: RealColumn) -> str:
    return f"\0gap {field.name}"
