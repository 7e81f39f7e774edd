"""Contrasts between large groups that a release has reversed, invented or lost.

A contrast is the gap between two groups in a rate or a mean. If the release is a second sample of
the population, its gap differs from the real one by sampling alone. That is tested for all
contrasts together, with Bonferroni's correction.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy.special import ndtri, stdtrit

from tabveil.auditing.classes import MISSING, RARER, Binned, binned_column
from tabveil.auditing.results.contrasts import (
    STATES,
    Contrast,
    Contrasts,
    ContrastState,
    GroupFigures,
)
from tabveil.auditing.results.findings import percent
from tabveil.auditing.rows import Points, renumbered
from tabveil.auditing.utility.crosstabs import LARGE, Crosstabs, GroupMoments, RateOrMean
from tabveil.noiseless import intervals
from tabveil.noiseless.intervals import ENOUGH
from tabveil.runtime.arrays import Array

FALSE_ALARMS = 0.001
"""The family-wise error rate over all of a table's contrasts."""
MATTERS = 0.05  # A judgement.
"""The least gap, in standard deviations of the outcome: 1.5 points at a rate of 10%. The two tables
must differ by twice that."""
_NOTABLE, _LEFT = 0.2, 0.25  # Cohen's small effect, and a judgement.
"""A real gap of so many standard deviations is lost if the release keeps less than this share."""
_BATCHES = 100  # Of people, for the jackknife. They give a standard error to within 7%.
_TINY = 1e-12  # Added to a variance, which is 0 where a rate is 0% or 100%.
_WIDTH = 300  # Variables that are all set against each other. Beyond it, time would go as a square.
_CLASSES = 600  # Of the variables that are tabulated at once. A judgement, for memory.
Panel = tuple[Sequence[Binned], Sequence[Binned]]
"""The variables that make groups, and those that make outcomes."""


def of_table(
    real: Points, release: Points, owners: Array, named: Collection[str], rng: np.random.Generator
) -> Contrasts:
    """`owners` are the released rows' people. Contrasts in the `named` columns are listed first."""
    columns = [binned_column(real, release, j) for j in range(len(real.scales))]
    return measure([(columns, columns)], (real.owners, owners), named, rng)


def measure(
    panels: Sequence[Panel],
    owners: Sequence[Array],
    named: Collection[str],
    rng: np.random.Generator,
) -> Contrasts:
    """`owners` has the person of each real observation, and of each released one."""
    if np.count_nonzero(np.bincount(owners[0])) < 2 * ENOUGH:
        return Contrasts()
    blocks = [_blocks(*panel) for panel in panels if all(panel)]
    tiles = [tile for block in blocks for x in block for tile in _tiles(*x)]
    pairs, batches = sum(len(by) * len(of) for by, of in tiles), [_batches(x, rng) for x in owners]
    compared, clearest = 0, dict[frozenset[str], tuple[tuple[float, ...], Contrast]]()
    for by, of in tiles:  # Each has its share of the error rate, and is done with before the next.
        tables = Crosstabs(by, of, [x.size for x in owners])
        count, places, z = _changed(tables)
        compared += count
        level = FALSE_ALARMS * len(by) * len(of) / pairs / (2 * max(count, 1))
        sure = z > -ndtri(level)
        for key, contrast in _examples(tables, places[:, sure], z[sure], level, batches, named):
            columns = frozenset((contrast.column, contrast.by))
            if columns not in clearest or key < clearest[columns][0]:
                clearest[columns] = key, contrast
    found = sorted((x for _, x in clearest.values()), key=lambda x: _order(x, named))
    wrong, lost = ([x for x in found if (x.state == "lost") == y] for y in (False, True))
    return Contrasts(compared, wrong, all(len(block) == 1 for block in blocks), lost)


def _order(x: Contrast, named: Collection[str]) -> tuple[float, ...]:
    """Only the first few are in the summary, and one about missing cells is seldom published."""
    is_obscure = bool({x.value, *x.groups} & {MISSING, RARER})
    return x.state != "reversed", x.column not in named, is_obscure, -x.z


def _blocks(by: Sequence[Binned], of: Sequence[Binned]) -> list[Panel]:
    """Runs of neighbouring variables, which are the likeliest to be tabulated together."""
    count = min(math.ceil(math.sqrt(len(by) * len(of)) / _WIDTH), len(by), len(of))
    return list(zip(_runs(by, count), _runs(of, count), strict=True))


def _tiles(by: Sequence[Binned], of: Sequence[Binned]) -> Iterator[Panel]:
    """All of a block, in pieces of about `_CLASSES` a side."""
    runs = (_runs(x, math.ceil(sum(len(y.classes) for y in x) / _CLASSES)) for x in (by, of))
    return itertools.product(*runs)  # type: ignore[return-value]


def _runs(variables: Sequence[Binned], count: int) -> list[Sequence[Binned]]:
    ends = [len(variables) * i // count for i in range(count + 1)]
    return [variables[start:stop] for start, stop in itertools.pairwise(ends) if start < stop]


def _batches(owners: Array, rng: np.random.Generator) -> list[Array]:
    """The rows of people drawn at random. There are none if each row stands alone, or seems to."""
    index = renumbered(owners)
    people = index.max(initial=-1) + 1
    if not 2 * ENOUGH <= people < owners.size:
        return []
    batch = (rng.permutation(people) % _BATCHES).astype(np.uint8)[index]
    return np.split(np.argsort(batch, kind="stable"), np.cumsum(np.bincount(batch))[:-1])


def _changed(tables: Crosstabs) -> tuple[int, Array, Array]:
    """How many contrasts there are, and the places and z-scores of those that changed by enough.

    A place is the variable that makes the groups, the two groups, and the outcome. The z-scores
    take every row for a person.
    """
    (real, release), spreads = tables.whole, tables.spreads
    large = (real.rows >= LARGE * real.rows[0]) & (spreads > 0)
    large &= np.minimum(real.rows, release.rows) >= ENOUGH
    # The variance of the change in a group's mean is the larger of the pooled and the unpooled one.
    # Either alone is too small for a rare or a skewed outcome when the tables differ in size.
    change, n, m = release.mean - real.mean, np.maximum(real.rows, 1), np.maximum(release.rows, 1)
    pooled = real.variance / m + release.variance / n + change**2 / (n + m)
    noise = np.maximum(pooled, real.variance / n + release.variance / m) + _TINY
    sources = np.array([id(x.variable) for x in tables.outcomes])
    compared, places, scores = 0, [], []
    for j, (by, (a, b)) in enumerate(tables.pairs):
        asked = large[a] & large[b] & (sources != id(by))
        compared += int(np.count_nonzero(asked))
        gap, variance = np.abs(change[a] - change[b]), noise[a] + noise[b]
        asked &= (gap >= 2 * MATTERS * spreads) & (gap**2 > ndtri(FALSE_ALARMS) ** 2 * variance)
        pair, outcome = np.nonzero(asked)
        places.append(np.array([np.full(pair.size, j), a[pair], b[pair], outcome], np.int32))
        scores.append(gap[asked] / np.sqrt(variance[asked]))
    return compared, np.concatenate(places, axis=1), np.concatenate(scores)


def _examples(
    tables: Crosstabs,
    places: Array,
    z: Array,
    level: float,
    batches: Sequence[list[Array]],
    named: Collection[str],
) -> Iterator[tuple[tuple[float, ...], Contrast]]:
    """The clearest for each pair of variables, after the key that chose it."""
    if not z.size:
        return
    (by, a, b, k), outcomes = places, tables.outcomes
    gaps = np.array([x.mean[a, k] - x.mean[b, k] for x in tables.whole])
    variances = np.array(
        [sum(x.variance[g, k] / x.rows[g, k] for g in (a, b)) for x in tables.whole]
    )
    if any(batches):
        design, people = _design_effect(tables, batches, places, variances)
        z, variances = z / np.sqrt(design), variances * design
        z[(people < ENOUGH) | (z <= -stdtrit(2 * people - 2, level))] = 0
    columns = np.unique([x.variable.name for x in outcomes], return_inverse=True)[1]
    pairs = by * len(outcomes) + columns[k]
    # Towards the release's gap, in standard errors, and 0 for one that is too small to matter.
    sizes, clear = np.abs(gaps) / tables.spreads[k], intervals.z()
    real, released = (
        np.copysign(1, gaps[1]) * gaps / np.sqrt(variances + _TINY) * (sizes >= MATTERS)
    )
    # Among the many gaps of an invented relation, some real one runs the other way by luck.
    flipped = real < ndtri((1 - intervals.CONFIDENCE) / (2 * np.bincount(pairs)[pairs]))
    shown = (released > clear) & (real < clear)
    lost = (abs(real) > clear) & (sizes[0] >= _NOTABLE) & (gaps[1] * gaps[0] < _LEFT * gaps[0] ** 2)
    states, plain = np.where(shown, ~flipped, 2), np.array([x.is_plain for x in tables.groups])
    ranks = np.array([_rank(x, y, named) for x, y in zip(outcomes, tables.spreads, strict=True)])
    keys = np.array([states, ~(plain[a] & plain[b]), ranks[k], -z])
    order = np.lexsort(keys[::-1])
    order = order[((z > 0) & (shown | lost))[order]]
    for i in order[np.unique(pairs[order], return_index=True)[1]]:
        state = [*STATES][states[i]]
        yield tuple(keys[:, i].tolist()), _contrast(tables, places[:, i], state, z[i])


def _design_effect(
    tables: Crosstabs, batches: Sequence[list[Array]], places: Array, variances: Array
) -> tuple[Array, Array]:
    """By what factor people widen each gap's variance, and how many batches that rests on.

    It is the delete-a-group jackknife's variance over the rows' own. The larger of the two tables'
    counts, as a few people with many rows may have fallen into either.
    """
    _, a, b, k = places
    design, fewest = np.ones(k.size), np.full(k.size, _BATCHES)
    for side, whole in enumerate(tables.whole):
        squares, held = np.zeros(k.size), np.zeros(whole.rows.shape, int)
        for batch in batches[side]:
            part = tables.moments(side, batch)
            pull = part.rows * (part.mean - whole.mean) / np.maximum(whole.rows - part.rows, 1)
            squares += (pull[a, k] - pull[b, k]) ** 2
            held += part.rows > 0
        if batches[side]:
            design = np.maximum(design, squares / (variances[side] + _TINY))
            fewest = np.minimum.reduce([fewest, held[a, k], held[b, k]])
    return design, fewest


def _contrast(tables: Crosstabs, place: Array, state: ContrastState, z: float) -> Contrast:
    by, a, b, k = place.tolist()
    variable, value, centre, spread = tables.outcomes[k]
    groups = sorted((a, b), key=lambda group: tables.whole[1].mean[group, k])
    show, label = (variable.show, None) if value is None else (percent, variable.classes[value])

    def figures(moments: GroupMoments) -> GroupFigures:
        means = (centre + spread * moments.mean[groups, k]).tolist()
        return GroupFigures(
            means, [*map(show, means)], moments.rows[groups, k].astype(int).tolist()
        )

    (real, release), names = map(figures, tables.whole), [tables.groups[x].name for x in groups]
    return Contrast(
        state, variable.name, label, tables.pairs[by][0].name, names, real, release, float(z)
    )


def _rank(outcome: RateOrMean, spread: float, named: Collection[str]) -> float:
    """Illness by region reads better than region by illness. The lowest rank is shown.

    First come the named columns; then a yes or a no, the rarer the sooner; then means.
    """
    variable = outcome.variable
    if outcome.value is None:
        rank = 3.0
    elif variable.answers[outcome.value]:
        rank = variable.distinct + (spread if variable.distinct <= 2 else 1)
    else:
        rank = 4.5
    return rank - 1000 * (variable.name in named)
