"""Exchange synthetic rows for spare ones until an ordinary fit gives the measured coefficients.

A fit gives them exactly when the rows' scores at them sum to zero. Whole rows are exchanged, so
rules still hold, and each column's distribution stays as it was, as far as the estimates allow.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.fields import Variables
from tabveil.columns.encode.scores import Regression
from tabveil.rules.parse import parse_rule
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.synth.analyses import fitting
from tabveil.synth.analyses.design import terms_of
from tabveil.synth.analyses.results import Result
from tabveil.synth.analyses.variables import fields_of, variables_of

LEAST_ROWS = 200
"""With fewer rows nothing is exchanged, as a fit on them says little anyway."""
_SPARE_SHARE, _LEAST_SPARE = 0.6, 5_000
"""About a fifth of the rows are exchanged, and there must be some to choose from."""
_BATCHES, _SWEEPS, _TRIES = 4, 30, 4
_STALLED = 0.004
"""A sweep that exchanges a smaller share of the rows has used up what the spare ones offer."""
_CLOSE, _GOOD_ENOUGH = 0.03, 0.25
"""In standard errors of a fit on the rows: where exchanging stops, and where it is left at."""
_QUANTILES = np.r_[0.001, 0.003, 0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99, 0.997, 0.999]
_FOR_SCORES, _FOR_MEANS = 0.5, 0.5
"""The weights of the squared sums of scores and of means, where a bin's count has 1. Judgements."""
_PERIODS = 30


def agreeing(
    rows: DecodedRows,
    draw: Callable[[int], DecodedRows],
    results: Sequence[Result],
    columns: Sequence[Column],
    rng: np.random.Generator,
    batches: int = _BATCHES,
) -> tuple[DecodedRows, float]:
    """The rows, and the most standard errors by which a fit on them is still off."""
    count, off = len(rows), 0.0
    models = [x for x in results if any(e.value is not None for e in x.estimates)]
    if not models or count < LEAST_ROWS:
        return rows, off
    texts = [text for x in models if x.design for text in (x.design.y, x.design.time)]
    names = [column.name for column in columns]
    outcomes = {name for text in texts for name in parse_rule(text, names, False).columns}
    for _ in range(batches):
        spare = draw(max(int(_SPARE_SHARE * count), _LEAST_SPARE))
        both = DecodedRows.joined([rows, spare], rows.pieces)
        with np.errstate(all="ignore"):
            scores = np.vstack([_scores(x, columns, both, count) for x in models])
        codes, means, soft = _held(columns, both, count, outcomes)
        order = _exchanged(np.nan_to_num(scores), means, codes, soft, count, rng)
        rows = both.take(order[:count])
        off = float(abs(scores[:, order[:count]].sum(axis=1)).max(initial=0) / count**0.5)
        if off < _GOOD_ENOUGH:
            break
        outcomes = set(names)  # Then the estimates need other columns to give way too.
    return rows, off


def _scores(result: Result, columns: Sequence[Column], both: DecodedRows, count: int) -> Array:
    """(coordinates, rows), whitened, so that a random sum of n of them has a deviation of √n."""
    design = result.design
    assert design is not None
    terms = terms_of(design, fields_of(columns), design.terms)
    rows, complete = variables_of(terms, columns, both)
    rows, _, back = fitting.centred(design, rows)
    model = Regression(fitting.link_of(design), np.linalg.solve(back, result.coefficients))
    if design.model == "survival":
        model = _with_baseline(model, rows.take(slice(int(complete[:count].sum()))))
    own, baseline = model.scores(rows), len(model.periods)
    if baseline:  # It is fitted anew on any rows, so it is profiled out: the efficient score.
        curvature = fitting.information(model, rows)
        slopes = fitting.solve(curvature[:baseline, :baseline], curvature[:baseline, baseline:])
        own = own[baseline:] - slopes.T @ own[:baseline]
    own = own[[x.value is not None for x in result.estimates]]
    own /= np.maximum(np.sqrt((own**2).sum(axis=1, keepdims=True) / len(both)), 1e-300)
    sizes, axes = np.linalg.eigh(np.nan_to_num(own @ own.T / len(both)))
    whitening = (axes[:, sizes > 1e-10] / np.sqrt(sizes[sizes > 1e-10])).T
    scores = np.zeros((len(whitening), len(both)))
    scores[:, complete] = whitening @ own
    return scores


def _with_baseline(model: Regression, rows: Variables) -> Regression:
    """The baseline rates for these coefficients, in so many periods that the fit is Cox's."""
    periods = fitting.periods_of(rows, int(np.clip(rows.y.sum() / 20, 1, _PERIODS)))
    level = -np.median(model.coefficients @ rows.x) if rows.rows else 0.0
    coefficients = np.r_[np.full(len(periods), level), model.coefficients]
    flat = Regression("log", coefficients, periods, fitting.ties_of(rows, periods))
    counts = np.array([((gap + mean).sum(), mean.sum()) for gap, mean in flat.cells(rows)]) + 1e-9
    rates = level + np.log(counts[:, 0] / counts[:, 1])
    return replace(flat, coefficients=np.r_[rates, model.coefficients])


def _held(
    columns: Sequence[Column], both: DecodedRows, count: int, outcomes: Collection[str]
) -> tuple[Array, Array, Array]:
    """(rows, columns) bins, numbered through all columns; the standardised numbers; and for each
    of those numbers and then each bin, whether it is of one of the `outcomes`."""
    soft_means, soft_bins = list[bool](), list[bool]()
    codes, means, start = np.empty((len(both), len(columns)), np.int32), [], 0
    for j, column in enumerate(columns):
        pieces, values = both.pieces[column.name], both.values[column.name]
        own = values[:count][~np.isnan(values[:count])]
        if own.size:
            edges = np.unique(np.quantile(own, _QUANTILES, method="lower"))
            bins = np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")
            pieces = np.where(np.isnan(values), pieces, len(column.pieces) + bins)
            if edges.size > 2:
                means.append(np.nan_to_num((values - own.mean()) / own.std()))
                soft_means.append(column.name in outcomes)
        soft_bins += [column.name in outcomes] * (int(pieces.max()) + 1)
        codes[:, j], start = pieces + start, start + int(pieces.max()) + 1
    return codes, np.array(means).reshape(len(means), len(both)), np.array(soft_means + soft_bins)


def _exchanged(
    scores: Array, means: Array, codes: Array, soft: Array, count: int, rng: np.random.Generator
) -> Array:
    """An order of the rows, whose first `count` are kept."""
    vectors = np.vstack([scores * _FOR_SCORES**0.5, means * _FOR_MEANS**0.5]).T.copy()
    gap = np.r_[vectors[:count, : len(scores)].sum(axis=0), np.zeros(len(means))]
    order, surplus = np.arange(len(codes)), np.zeros(codes.max() + 1)
    close, tries = _CLOSE * (count * _FOR_SCORES) ** 0.5, max(_TRIES * count, 50_000)
    before = np.inf
    for _ in range(_SWEEPS):
        pairs = rng.integers(count, size=tries), rng.integers(count, len(codes), size=tries)
        if _exchange(vectors, codes, order, gap, surplus, *pairs) >= _STALLED * count:
            continue
        left = abs(gap[: len(scores)]).max(initial=0)
        if left < close or left > 0.9 * before:
            break
        # A measured mean or prevalence may need its outcome to move, so that column gives way.
        before, gap[len(scores) :][soft[: len(means)]], surplus[soft[len(means) :]] = left, 0, 0
    return order


@kernel
def _exchange(
    vectors: Array,
    codes: Array,
    order: Array,
    gap: Array,
    surplus: Array,
    leaving: Array,
    entering: Array,
) -> int:
    """Make each exchange that lowers the squares of `gap` and of the bins' `surplus`."""
    made = 0
    for t in range(leaving.size):
        old, new, change = order[leaving[t]], order[entering[t]], 0.0
        for k in range(gap.size):
            step = vectors[new, k] - vectors[old, k]
            change += step * (2 * gap[k] + step)
        for j in range(codes.shape[1]):
            if codes[new, j] != codes[old, j]:
                change += 2 * (surplus[codes[new, j]] - surplus[codes[old, j]] + 1)
        if change < 0:
            order[leaving[t]], order[entering[t]], made = new, old, made + 1
            for k in range(gap.size):
                gap[k] += vectors[new, k] - vectors[old, k]
            for j in range(codes.shape[1]):
                surplus[codes[new, j]] += 1
                surplus[codes[old, j]] -= 1
    return made
