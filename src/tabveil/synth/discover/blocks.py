"""The blocks of pairs of columns that a fitted model finds nearly empty. It asks nothing."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from tabveil.columns.encode.column import Bin, Column
from tabveil.columns.encode.relations import Among
from tabveil.io.read.numbers import MISSING_WORDS
from tabveil.measurements.significance import HINT, SURE, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.grouping import FILLER, SMALL
from tabveil.synth.discover.hollows import hollow_pairs
from tabveil.synth.discover.pieces import has_shape
from tabveil.synth.generate.model import Model

_EMPTY, _FILLED = 0.15, 3.0
"""A cell looks empty below this share of what independent columns would put there. Each row above
that counts so many times against a block."""
_UNANSWERED = 0.35
"""The same share, for those who were never asked. A model blurs a pair that it did not measure."""
_DETERMINED = 0.7
"""The share of the way from a blind guess to a sure one, at which a column may be determined."""
_BLOCKS_IN_A_PAIR, _MOST_PAIRS, _DRAWS = 6, 150, 30_000
_KINDS = {"skip": (0.05, 0.15), "gaps": (1.0, 0.1), "edge": (0.6, 0.05), "other": (1.0, 0.03)}
"""For each kind of block: its penalty, and the share of chance's rows that it may have. Chosen on
benchmarks/studies.py."""
_NOTHING = 0.1
"""With that share of zeros, an amount may have a skip pattern."""
_PENALTY = 0.003
"""Of the rows, added to a block's own in its penalty, so that large blocks come first."""
_USEFUL = 4e-4
"""Of the model's rows: the least that a block must rule out beyond those before it."""


@dataclass(frozen=True)
class Edge:
    """A block ends sharply at the tick `at`, or elsewhere in `bins`."""

    at: float
    upper: bool
    near: tuple[float, float]
    """The ends of the two codes that meet there."""
    bins: tuple[Bin, ...]
    """Those and two more beyond the block, as a model blurs an edge."""
    rows: float
    """How many the block's other side would have in `bins`, were it not empty there."""

    def expected(self, cuts: Array) -> Array:
        """Of `rows`, between each cut and the next."""
        below = np.cumsum([0, *(b.weight for b in self.bins)])
        ends = [*(b.low for b in self.bins), self.bins[-1].high + 1]
        return np.diff(np.interp(cuts, ends, below)) / below[-1] * self.rows

    def moved(self, ends: tuple[float, float], cut: float) -> tuple[float, float]:
        if ends[self.upper] != self.at:
            return ends
        return (ends[0], cut - 1) if self.upper else (cut, ends[1])


@dataclass(frozen=True, eq=False)
class Block:
    """The codes `rows` of `first` against the codes `cells` of `second`, both as masks."""

    first: Column
    rows: Array
    second: Column
    cells: Array
    allowed: float
    """It is taken to be empty only if it surely has fewer rows than this."""
    penalty: float
    """From the model alone. Lower for a block that is likelier to be empty."""
    edges: tuple[Edge, ...]
    is_skip: bool


def proposed(
    columns: Sequence[Column], model: Model, rows: float, sigma: float, rng: np.random.Generator
) -> list[tuple[Block, ...]]:
    """Groups of blocks that stand or fall together, the likeliest first."""
    # A block that chance would not fill well above the noise cannot be shown to be empty.
    least = 2 * threshold(sigma, SURE) * _EMPTY / rows
    groups: list[tuple[Block, ...]] = []
    axis = cache(lambda j: _RuleAxis(columns[j]))
    for pair in hollow_pairs(columns, model, _UNANSWERED, least, _MOST_PAIRS):
        (a, b), joint = (view.column for view in pair), model.marginal(pair).astype(float) * rows
        chance = np.outer(joint.sum(axis=1), joint.sum(axis=0)) / rows
        first, second = axis(a), axis(b)
        joint, chance = (
            first.merged(second.merged(joint.T).T),
            first.merged(second.merged(chance.T).T),
        )
        if (first.resolution, first.column.size) < (second.resolution, second.column.size):
            first, second, joint, chance = second, first, joint.T, chance.T
        if group := tuple(_determined(first, second, joint, chance, sigma)):
            groups.append(group)
        else:
            groups += [(x,) for x in _rectangles(first, second, joint, chance, sigma)]
    groups.sort(key=lambda group: np.mean([block.penalty for block in group]))
    codes = dict(zip((c.name for c in columns), model.draws(_DRAWS, rng), strict=True))
    return list(_useful(groups, codes))


def _useful(
    groups: list[tuple[Block, ...]], codes: dict[str, Array]
) -> Iterator[tuple[Block, ...]]:
    """Without those that say little more than the ones before them. Skip patterns all stay."""
    covered = np.zeros(_DRAWS, bool)
    for group in groups:
        hits = [x.rows[codes[x.first.name]] & x.cells[codes[x.second.name]] for x in group]
        hit = np.any(hits, axis=0)
        fresh = (hit & ~covered).sum()
        if fresh > _USEFUL * _DRAWS or (group[0].is_skip and fresh >= 0.2 * hit.sum()):
            covered |= hit
            yield group


def _is_dense(column: Column) -> bool:
    """Whether it has many values with few gaps, unlike a list of codes."""
    ticks = [b.low for b in column.regular_bins]
    return len(ticks) > max(SMALL, 0.7 * (ticks[-1] - ticks[0]) / column.unit)


class _RuleAxis:
    """A column as a rule can speak of it. Of some, only whether a cell has a value can be said."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.opaque = bool(column.anchor or column.formula or column.notation.temporal)
        self.ranked = column.ordered_codes if column.bins else 0
        self.is_range = bool(column.bins) and (
            has_shape(column) or self.opaque or _is_dense(column)
        )
        self.resolution = self.is_range and not self.opaque
        codes = np.arange(column.size)
        words = (x.code for x in column.labels if x.text.lower() in MISSING_WORDS)
        blank = (
            next((x for x in words if x != column.spare), None)
            if column.blank is None
            else column.blank
        )
        self.blank, self.values = codes == blank, codes != blank
        if column.spare is not None:
            self.values[column.spare] = False
        self.answers = [self.values] if self.blank.any() else []
        """The codes that only those who are asked have: any value, or any amount above nothing."""
        zero = [b for b in column.bins if b.code == 0]
        is_heap = len(zero) == 1 and zero[0].weight > _NOTHING * column.weights.sum()
        if self.resolution and is_heap and zero[0].low == zero[0].high == 0:
            self.answers.append((codes > 0) & (codes < self.ranked))

    def is_answer(self, codes: Array) -> bool:
        return any((codes == answer)[self.values].all() for answer in self.answers)

    def is_soft(self, codes: Array) -> bool:
        """Whether `codes` end inside a range of values."""
        part = 0 < codes[: self.ranked].sum() < self.ranked
        return self.resolution and part and not self.is_answer(codes)

    def merged(self, table: Array) -> Array:
        """Where the values cannot be told apart, each of their codes gets the same rows."""
        if self.opaque:
            table = table.copy()
            table[: self.ranked] = table[: self.ranked].mean(axis=0)
        return table

    @cached_property
    def sets(self) -> Array:
        """(sets, codes): each label, all values, and all values up to or from each code."""
        codes = np.arange(self.column.size)
        single = codes[self.ranked if self.is_range else 0 :]
        sets = [codes == code for code in single if code != self.column.spare]
        ends = range(1, self.ranked) if not self.opaque else ()
        sets += [self.values, *(codes < end for end in ends)]
        return np.array(sets + [(codes >= end) & (codes < self.ranked) for end in ends])

    def best(self, gains: Array, shown: Array) -> Array:
        """For each row of `gains`, the set of codes with the largest sum that a rule can name.

        A label too rare to be `shown` absent goes only with all the other values.
        """
        if self.is_range:
            sets = self.sets
            return sets[np.argmax(gains @ sets.T, axis=1)]
        chosen = (gains > 0) & shown & (self.values | self.blank)
        whole = (chosen | ~shown)[:, self.values].all(axis=1) & chosen[:, self.values].any(axis=1)
        whole &= gains[:, self.values].min(axis=1, initial=0) > -0.2 * gains.max(axis=1)
        return chosen | (whole[:, None] & self.values)

    def unasked(self, answers: Array, chance: Array, least: float) -> list[Array]:
        """Sets of codes with few `answers`. Labels that may have some do not sink the others."""
        sure, few = self.best(
            np.outer([_EMPTY, _UNANSWERED], chance) - answers, np.tile(chance > least, (2, 1))
        )
        return [few] if self.is_range else [sure, few & ~sure]


def _hollows(
    a: _RuleAxis, b: _RuleAxis, joint: Array, chance: Array, sigma: float
) -> Iterator[tuple[Array, Array]]:
    """The codes of `a` and of `b` for each rectangle that looks empty."""
    gains, fresh, sets = _EMPTY * chance - joint, chance.copy(), a.sets
    gains *= np.where(gains < 0, _FILLED, 1)
    least = threshold(sigma, SURE)

    def is_hollow(rows: Array, cells: Array, share: float = _EMPTY) -> bool:
        inside = np.outer(rows, cells)
        if fresh[inside].sum() < least or joint[inside].sum() > share * chance[inside].sum():
            return False
        gains[inside] = fresh[inside] = 0
        return True

    # First those who give no answer at all, which shows better than each answer does.
    asked = [(y, x) for x in b.answers for y in a.unasked(joint @ x, chance @ x, least)]
    asked += [(x, y) for x in a.answers for y in b.unasked(x @ joint, x @ chance, least)]
    yield from (pair for pair in asked if is_hollow(*pair, _UNANSWERED))
    for _ in range(_BLOCKS_IN_A_PAIR):
        across = b.best(sums := sets @ gains, sets @ chance > least)
        cells = across[np.argmax((sums * across).sum(axis=1))]
        rows = a.best((gains @ cells)[None], (chance @ cells > least)[None])[0]
        if not is_hollow(rows, cells):
            return
        yield rows, cells


def _rectangles(
    a: _RuleAxis, b: _RuleAxis, joint: Array, chance: Array, sigma: float
) -> Iterator[Block]:
    mirrors = []
    for rows, cells in _hollows(a, b, joint, chance, sigma):
        block = _block(a, rows, b, cells, joint, chance)
        # Forms ask by whole numbers. Where values only thin out, no rule can say where they end.
        is_sharp = block.edges and a.column.notation.step >= 1
        if block.allowed > sigma and (is_sharp or not (a.is_soft(rows) or b.is_soft(cells))):
            mirrors.append(block)
    # Anyone may leave a question out. That a whole range never does needs a skip pattern.
    skips = any(x.edges and not x.cells[b.blank].any() for x in mirrors)
    for block in mirrors:
        lacks = (block.cells[b.blank].any() and a.is_range and not block.rows[a.values].all()) or (
            block.rows[a.blank].any() and b.is_range and not block.cells[b.values].all()
        )
        if not lacks or (skips and block.edges):
            yield block


def _determined(
    a: _RuleAxis, b: _RuleAxis, joint: Array, chance: Array, sigma: float
) -> Iterator[Block]:
    """For each value of `b`: the values of `a` that go with it, against all its other values."""
    filled, best = joint[np.ix_(a.values, b.values)], joint.argmax(axis=1)
    if b.is_range or a.opaque or (filled.sum(axis=0) > threshold(sigma, SURE)).sum() < 3:
        return
    blind = filled.sum(axis=0).max()
    if filled.max(axis=1).sum() - blind < _DETERMINED * (filled.sum() - blind):
        return
    top, second = np.sort(joint, axis=1)[:, :-3:-1].T
    clear = top > np.maximum(3 * second, threshold(sigma, HINT))
    clear &= np.arange(best.size) != a.column.spare
    if joint[clear].sum() < _DETERMINED * joint.sum():
        return
    for value in np.unique(best[clear]):
        rows, cells = clear & (best == value), np.arange(joint.shape[1]) != value
        if value != b.column.spare:
            yield _block(a, rows, b, cells, joint, chance)


def _block(
    a: _RuleAxis, rows: Array, b: _RuleAxis, cells: Array, joint: Array, chance: Array
) -> Block:
    """The spare code goes with all the other labels, or all but one of several."""
    column, spare = a.column, b.column.spare
    if spare is not None:
        cells = cells.copy()
        cells[spare] = not b.column.bins and (~cells[b.values]).sum() <= (b.values.sum() > 2)
    totals, rates = joint.sum(axis=1), joint @ cells / np.maximum(joint.sum(axis=1), 1e-9)
    edges = []
    sharp, asked = a.is_soft(rows) and not b.is_soft(cells), b.is_answer(cells)
    for code in np.flatnonzero(np.diff(rows[: a.ranked])).tolist() if sharp else ():
        upper = bool(rows[code])
        past = np.array([code + 2, code + 2 + asked] if upper else [code - 1, code - 1 - asked])
        beyond = max(np.clip(past, 0, a.ranked - 1), key=rates.__getitem__)
        bins = [x for x in column.bins if x.code in (code, code + 1)]
        known = [x for x in bins if x.weight > FILLER] or bins
        at = max(x.high for x in bins if x.code == code) + (not upper)
        low, high = known[0].low, known[-1].high
        full = (0.5 if asked else 0.7) * np.quantile(rates[: a.ranked], 0.9)
        if high - low > column.unit and rates[beyond] > full:
            wide = (
                range(code, min(code + 4, a.ranked)) if upper else range(max(code - 2, 0), code + 2)
            )
            around = tuple(x for x in column.bins if x.code in wide and x.weight > FILLER)
            expected = rates[beyond] * totals[wide].sum()
            edges.append(Edge(at, upper, (low, high), around or tuple(known), expected))
    rows = rows & (np.arange(rows.size) != column.spare)
    inside, by_chance = np.outer(rows, cells), float(chance[np.outer(rows, cells)].sum())
    # Forms make answers impossible. Missing cells and extreme values are more often merely rare.
    only_blank = not (rows & a.values).any() or not (cells & b.values).any()
    if asked or a.is_answer(rows):
        kind = "gaps" if only_blank else "skip"
    else:
        kind = "edge" if edges or only_blank else "other"
    risk, allowed = _KINDS[kind]
    penalty = risk * (joint[inside].sum() + _PENALTY * chance.sum()) / max(by_chance, 1e-9)
    return Block(
        column,
        rows,
        b.column,
        cells,
        allowed * by_chance,
        float(penalty),
        tuple(edges),
        kind in ("skip", "gaps"),
    )


def among(column: Column, codes: Array) -> Among:
    """A run of values takes in the gaps between its codes, and is open where the column ends.

    Only a run of all values takes in the spare code's, whose few rows no count would miss.
    """
    ranges: list[tuple[float, float]] = []
    bins = column.regular_bins
    for inside, group in itertools.groupby(bins, key=lambda b: codes[b.code]):
        run = list(group)
        if inside:
            whole, single = len(run) == len(bins), run[0].low == run[-1].high
            below, above = (whole or (run[i] is column.bins[i] and not single) for i in (0, -1))
            ranges.append((-np.inf if below else run[0].low, np.inf if above else run[-1].high))
    labels = enumerate(column.labels, len(column.bins))
    pieces = tuple(i for i, label in labels if codes[label.code] and label.role != "loose")
    return Among(column, tuple(ranges), pieces)


def ruled_out(column: Column, codes: Array) -> Among:
    """As `among`. Where one number is left, the rule will name it, which rules out all others."""
    found = among(column, codes)
    left = [x for x in column.pieces if not codes[x.code] and x.code != column.spare]
    if len(left) != 1 or not isinstance(one := left[0], Bin) or one.low < one.high:
        return found
    return replace(found, ranges=((-np.inf, one.low - 1), (one.low + 1, np.inf)))


def reopened(among: Among, refined: Column) -> Among:
    """Open at an end of the column beyond which the spare code proved to have no values."""
    known = among.column.regular_bins
    if not known:
        return among
    first, last = known[0].low, known[-1].high
    lowest, highest = refined.bins[0].low >= first, refined.bins[-1].high <= last
    ranges = (
        (-np.inf if a == first and lowest else a, np.inf if b == last and highest else b)
        if a < b
        else (a, b)
        for a, b in among.ranges
    )
    return replace(among, ranges=tuple(ranges))
