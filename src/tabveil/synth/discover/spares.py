"""The spare code, which takes whatever the survey did not see. It is split once it proves real."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabveil.columns.encode.codes import values_of
from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.columns.encode.questions import Keys, Listed, Ranges
from tabveil.columns.encode.relations import Among
from tabveil.columns.forms import Sketch
from tabveil.measurements.significance import CLEAR, HINT, LIKELY, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.crowding import Crowding
from tabveil.synth.discover.grouping import FILLER, SMALL

_CLUSTER = 1.3
"""In doublings: half of a cluster's rows lie within a factor of three, as amounts often do."""
_PENALTY_OF_A_CLUSTER, _PENALTY_BY_DOUBLING = (0.5, 5.0), 0.1
"""Log odds against it, beside one or two known values and beside more. Judgements."""
_WHOLE = re.compile("0|-?[1-9][0-9]{0,14}")
_STAND_INS = (-999, -99, -9, -8, -7, -1, 77, 88, 97, 98, 99, 777, 888, 998, 999, 9999, 99999)
"""Surveys' usual codes for a refusal or an unknown. Being public, they need no threshold."""

Ends = tuple[float, float]


@dataclass(frozen=True)
class Subcode:
    """Some of a code's cells: ranges of ticks, or with none of them its label."""

    code: int
    among: Among | None
    """None if it cannot be counted from one column's cells."""
    rate: float | None
    """Of false alarms in the test of whether it has rows. None if it is known to."""
    ranges: tuple[Ends, ...] = ()
    rows: float = 0.0

    @property
    def is_wide(self) -> bool:
        """Whether it has rows, and more must be asked to know what they hold."""
        if not self.rows or self.rate is None:
            return False
        if self.ranges:
            return len(self.ranges) > 1 or self.ranges[0][0] < self.ranges[0][1]
        return bool(self.among and not self.among.column.bins)


def parts_of(column: Column) -> Iterator[Subcode]:
    """Each small whole number; what is below, between and above the known values; the label."""
    spare = column.spare
    assert spare is not None
    known = column.regular_bins
    own = [(b.low, b.high) for b in column.bins if b.code == spare]
    ticks = {b.low for b in known}
    listed = column.notation.step == 1 and not column.notation.temporal and not column.anchor
    small = range(SMALL) if listed and known and known[-1].high < SMALL else ()
    for tick in (float(x) for x in small if any(low <= x <= high for low, high in own)):
        rate = LIKELY / 2 if ticks & {tick - 1, tick + 1} else CLEAR
        rate = HINT if ticks | {tick} == {0, 1} else rate  # A column of 0s is expected to have 1s.
        yield Subcode(spare, Among(column, ((tick, tick),)), rate, ((tick, tick),))
    if small:
        own = [x for a, b in own for x in ((a, min(b, -1)), (max(a, SMALL), b)) if x[0] <= x[1]]
    sides = itertools.groupby(own, lambda x: (x[0] > known[0].low) + (x[0] > known[-1].low))
    for ranges in (tuple(side) for _, side in sides):
        yield Subcode(spare, None if column.anchor else Among(column, ranges), CLEAR, ranges)
    labels = enumerate(column.labels, len(column.bins))
    if pieces := tuple(i for i, label in labels if label.code == spare):
        yield Subcode(spare, None if column.anchor else Among(column, (), pieces), CLEAR)


def split(
    column: Column,
    columns: Mapping[str, Column],
    sketch: Sketch,
    parts: Sequence[Subcode],
    total: float,
    asker: PrivateAsker,
    crowding: Crowding,
) -> tuple[Column, str]:
    """The code holds `parts`, of `total` rows. Also returns what to add to the column's note."""
    rows, spare = sum(part.rows for part in parts), column.spare
    assert spare is not None
    if not rows:
        return _unused(column, spare, sketch), ""
    if not column.bins:
        asker = crowding.about(asker, column.name).with_noise(rows / 60)
        return _labels(column, spare, sketch, rows, total, asker)
    bins = column.regular_bins
    wide = [part for part in parts if part.is_wide]
    bins += [Bin(*x.ranges[0], spare, x.rows) for x in parts if x.ranges and not x.is_wide]
    crowded = column.name in crowding.names
    bins += _numbers(column, columns, wide, asker.with_noise(rows / 60), crowded) if wide else ()
    blanks = sum(part.rows for part in parts if not part.ranges)
    labels = [x if x.code != spare else replace(x, weight=blanks) for x in column.labels]
    return replace(
        column,
        bins=tuple(sorted(bins, key=lambda b: b.low)),
        labels=tuple(x for x in labels if x.code != spare or blanks),
    ), ""


def _unused(column: Column, spare: int, sketch: Sketch) -> Column:
    """The code stays in the model, and is never drawn."""
    labels = [label for label in column.labels if label.code != spare]
    whole = not column.bins and all(_WHOLE.fullmatch(x.text) for x in labels if x.role == "value")
    untyped = sketch.storage.family in ("free", "object") and not sketch.as_text
    return replace(
        column,
        bins=tuple(column.regular_bins),
        labels=(*labels, Label("", spare, role="omitted")),
        holds="integer" if whole and untyped else column.holds,
    )


def _labels(
    column: Column, spare: int, sketch: Sketch, rows: float, total: float, asker: PrivateAsker
) -> tuple[Column, str]:
    *labels, bucket = column.labels
    known, found = tuple(sketch.keys), {}
    public = _counterparts(column) + (("",) if column.piece("missing") is None else ())
    if public:
        answer = asker.histogram(Listed(column.name, public), 0.4)
        counts = zip(public, answer.counts.tolist(), strict=False)
        found = {x: n for x, n in counts if n > max(answer.threshold(LIKELY), rows / 20)}
    unwanted = (*known, *public, "", bucket.text, *(sketch.spec.missing or ()))
    found |= asker.frequent(Keys(column.name, known=unwanted), 0.6 if public else 1)
    labels += [Label(x, spare, n, "value" if x else "missing") for x, n in found.items()]
    rest = rows - sum(found.values())
    noise = threshold(asker.sigma(0.4) * len(found) ** 0.5, CLEAR)
    if found and (rest < noise or bucket.role == "omitted"):
        return replace(column, labels=tuple(labels)), ""
    fate = f"become {bucket.text!r}" if bucket.role == "other" else "are left out"
    amount = "under 1%" if rest < 0.01 * total else f"about {min(rest / total, 1):.0%}"
    labels.append(replace(bucket, weight=round(float(rest), 3)))
    return replace(column, labels=tuple(labels)), f"; rarer ones ({amount} of rows) {fate}"


def _counterparts(column: Column) -> tuple[str, ...]:
    """The yes of a column that showed only no, in the same letters, and the reverse."""
    pairs = [("no", "yes"), ("n", "y"), ("false", "true"), ("f", "t"), ("negative", "positive")]
    others = dict(pairs) | {b: a for a, b in pairs}
    texts = [label.text for label in column.labels if label.role == "value"]
    if len(texts) != 1 or (other := others.get(texts[0].lower())) is None:
        return ()
    return (
        other.upper() if texts[0].isupper() else other if texts[0].islower() else other.title(),
    )


def questions(column: Column, columns: Mapping[str, Column]) -> Iterator[Ranges]:
    """The ranges that `split` may count, unless it first finds frequent values in them."""
    if column.spare is not None and column.bins:
        wide = (part for part in parts_of(column) if replace(part, rows=1).is_wide)
        if ranges := sorted(
            x[:2] for part in wide for x in _cells(column, part, _stand_ins(column))
        ):
            yield Ranges(values_of(column, columns), tuple(ranges))


def _stand_ins(column: Column) -> set[float]:
    if column.notation.temporal or column.anchor:
        return set()
    return {float(round(x / column.notation.step)) for x in _STAND_INS}


def _numbers(
    column: Column,
    columns: Mapping[str, Column],
    parts: Sequence[Subcode],
    asker: PrivateAsker,
    crowded: bool,
) -> Iterator[Bin]:
    """Cells that stand out get their counts. The other rows of a part thin out with distance."""
    values, points = values_of(column, columns), _stand_ins(column)
    exact = sum(part.rows for part in parts) > 8 * asker.sigma(0.4) and not (
        column.anchor or crowded
    )
    if exact:
        within = tuple(sorted(ends for part in parts for ends in part.ranges))
        keys = asker.frequent(Keys(column.name, values, within=within), 0.4)
        points |= {float(key[1:]) for key in keys}
    cells = sorted((*x, i) for i, part in enumerate(parts) for x in _cells(column, part, points))
    lows, highs, priors, owners = np.array(cells).T
    question = Ranges(values, tuple(cell[:2] for cell in cells))
    answer = asker.histogram(question, 0.6 if exact else 1)
    for i, part in enumerate(parts):
        counts, prior = answer.counts[owners == i], priors[owners == i]
        weights = np.where(answer.stands_out(LIKELY)[owners == i], counts, 0.0)
        rest = part.rows - weights.sum()
        spread = rest * prior / max(prior.sum(), 1e-300)
        if not weights.any() and len(part.ranges) == 1:
            ends = lows[owners == i], highs[owners == i]
            spread = _likeliest(column, spread, ends, counts, answer.sigma)
        if not weights.any():  # All in one cell, if that is far likelier than spread out.
            gains = (counts * rest - rest**2 / 2 - spread @ (counts - spread / 2)) / answer.sigma**2
            # The further out a stand-in lies, the more it would move the mean if it were false.
            at, usual = lows[owners == i], spread @ lows[owners == i] / max(spread.sum(), 1e-9)
            far = 1 + abs(at - usual) / max(abs(usual), column.unit)
            gains += np.log(spread / rest + 0.1 * np.isin(at, list(points)) / far**2 + 1e-12)
            weights = np.eye(counts.size)[gains.argmax()] * rest if gains.max() > 1.5 else spread
        elif rest > answer.threshold(LIKELY):
            weights += spread
        for k in np.flatnonzero(weights > part.rows / 300):
            cell = np.flatnonzero(owners == i)[k]
            yield Bin(float(lows[cell]), float(highs[cell]), part.code, round(float(weights[k]), 3))


def _likeliest(
    column: Column, spread: Array, ends: tuple[Array, Array], counts: Array, sigma: float
) -> Array:
    """`spread`, or as many rows in a cluster further out, if the counts favour that.

    Such are the amounts of a column that is mostly 0, whose known values suggest no scale at all.
    """
    known = [b.low for b in column.regular_bins if b.weight > FILLER]
    edge = ends[0][0] - 1 if ends[0][0] > known[0] else ends[1][-1] + 1
    near, far = np.log2(np.sort(abs(np.array(ends) - edge), axis=0) + np.array([[-0.5], [0.5]]))
    centres = np.arange(np.log2(column.unit) + 2, far.max())[:, None]
    clusters = np.tanh((far - centres) / _CLUSTER) - np.tanh((near - centres) / _CLUSTER)
    options = np.vstack([spread, clusters / clusters.sum(axis=1, keepdims=True) * spread.sum()])
    penalties = _PENALTY_OF_A_CLUSTER[len(known) > 2] + _PENALTY_BY_DOUBLING * np.arange(
        centres.size
    )
    gains = (options @ counts - (options**2).sum(axis=1) / 2) / sigma**2
    # A false cluster moves the mean by its distance, so its matched filter must stand out the more.
    bars = [threshold(sigma, HINT / 2 ** (k / 2)) for k in range(centres.size)]
    seen = clusters @ counts > np.linalg.norm(clusters, axis=1) * bars
    return options[np.argmax(gains - np.append(0, np.where(seen, penalties, np.inf)))]


def _cells(
    column: Column, part: Subcode, points: set[float]
) -> Iterator[tuple[float, float, float]]:
    """Ranges that widen away from the known values, each with its chance before any count."""
    known = [b for b in column.regular_bins if b.weight > FILLER]
    middles, weights = np.array([((b.low + b.high) / 2, b.weight) for b in known]).T
    unit, lowest = column.unit, known[0].low
    apart = np.abs(middles - middles[weights.argmax()])
    scale = max(weights @ apart / max(weights[apart > 0].sum(), 1e-9), unit)
    far = np.unique(np.ceil(np.append(0, 2.0 ** np.arange(-2, 22)) * scale / unit)) * unit
    for low, high in part.ranges:
        edge, sign = (high + 1, -1) if high < lowest else (low, 1)
        cuts = {*(edge + sign * far).tolist(), *(x + after for x in points for after in (0, 1))}
        ends = max(low, edge - far[-1]), min(high + 1, edge + far[-1])
        starts = sorted(x for x in cuts | {*ends, 0.0} if ends[0] <= x <= ends[1])
        for start, after in itertools.pairwise(starts):
            mass = abs(np.exp(-abs(start - edge) / scale) - np.exp(-abs(after - edge) / scale))
            yield start, after - 1, float(mass)
