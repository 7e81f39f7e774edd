"""Which rare codes have rows, and which parts of each spare code.

A row is seldom rare in two ways, so the rare parts of all columns are counted in one histogram, for
the price of one. A row that is falls to the first, so the count is made in both orders.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.asking import Answer
from tabveil.columns.encode.codes import values_of
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.questions import Ranges
from tabveil.columns.encode.relations import Among, FirstAmong
from tabveil.measurements.evidence import Evidence
from tabveil.measurements.significance import CLEAR, HINT, LIKELY, SURE, threshold
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.crowding import MOST_ROWS_TOGETHER, Crowding
from tabveil.synth.discover.spares import Subcode, parts_of

_RARE, _ALL_RARE = 0.025, 0.12
"""Of the rows: the most in one code that is counted again, and in all that are counted together."""


def counts_of(evidence: Evidence, column: int) -> Answer:
    estimate = evidence.estimate((column,))
    if estimate is None:  # A column of one code.
        total, error = evidence.total()
        return Answer(np.array([total]), error)
    return Answer(estimate.counts, estimate.sigma)


def confirmed(
    columns: Sequence[Column],
    counts: Mapping[str, Answer],
    shaped: Mapping[str, Answer],
    unconfirmed: Iterable[tuple[Subcode, Answer]],
    rows: float,
    asker: PrivateAsker,
    crowding: Crowding,
) -> dict[str, list[Subcode]]:
    """For each column, the parts of the codes that were counted again, with their rows.

    The columns `shaped` come with counts of their spare codes' ranges. `unconfirmed` are further
    parts, each with a first count.
    """
    parts = {(c.name, c.spare): list(parts_of(c)) for c in columns if c.spare is not None}
    firsts = {
        (c.name, code): Answer(counts[c.name].counts[code : code + 1], counts[c.name].sigma)
        for c in columns
        for code in range(c.size)
    }
    is_long = rows > MOST_ROWS_TOGETHER
    # A spare code that surely has rows needs little precision, and might hide the others' rows.
    alone = [key for key in parts if firsts[key].stands_out(HINT if is_long else CLEAR)[0]]
    together = [key for key in parts if key not in alone and not is_long]
    faint = [
        (max(counts[c.name].counts[code], counts[c.name].sigma), c, code)
        for c in columns
        if c.name not in shaped and not c.anchor and not is_long
        for code in range(c.size)
        if code not in (c.spare, c.blank) and counts[c.name].counts[code] < _RARE * rows
    ]
    held = 0.0
    for count, column, code in sorted(faint, key=lambda x: x[0]):
        if (held := held + count) < _ALL_RARE * rows:
            parts[column.name, code] = [_whole(column, code)]
            together.append((column.name, code))
    alone = [key for key in alone if len(parts[key]) > 1 and key[0] not in shaped]
    counted_before = {key for key in parts if key[0] in shaped}
    for part, first in unconfirmed:
        assert part.among is not None
        key = part.among.column.name, part.code
        parts[key], firsts[key] = [part], first
        (alone if is_long else together).append(key)
    sizes = [max(firsts[key].counts[0], 2 * firsts[key].sigma) for key in alone]
    needs = np.array(
        [
            (asker.sigma(1) / x) ** 2 * 50 * len(parts[key])
            for key, x in zip(alone, sizes, strict=True)
        ]
    )
    needs = needs * (
        min(1, 0.6 / max(needs.sum(), 1e-9)) if together else 1 / max(needs.sum(), 1e-300)
    )
    groups = [(together, 1 - needs.sum()), *zip(([key] for key in alone), needs, strict=True)]
    again = {key: np.tile([0, 1e3 * firsts[key].sigma], (len(x), 1)) for key, x in parts.items()}
    for key in counted_before:
        answer = shaped[key[0]]
        again[key][: answer.counts.size] = np.stack(
            np.broadcast_arrays(answer.counts, answer.sigma), 1
        )
    for group, share in groups:
        asked = [
            (key, i, part.among)
            for key in group
            for i, part in enumerate(parts[key])
            if part.among and not (part.ranges and key in counted_before)
        ]
        if asked:
            counted = _count([among for *_, among in asked], rows, asker.scaled(share), crowding)
            for (key, i, _), *pair in zip(asked, *counted, strict=True):
                again[key][i] = pair
    found: dict[str, list[Subcode]] = {column.name: [] for column in columns}
    for key, candidates in parts.items():
        found[key[0]] += _chosen(candidates, again[key][:, 0], again[key][:, 1], firsts[key])
    return found


def _whole(column: Column, code: int) -> Subcode:
    ranges = tuple((b.low, b.high) for b in column.bins if b.code == code)
    labels = enumerate(column.labels, len(column.bins))
    among = Among(column, ranges, tuple(i for i, label in labels if label.code == code))
    return Subcode(code, among, LIKELY if ranges else None, ranges)


def _count(
    sets: list[Among], rows: float, asker: PrivateAsker, crowding: Crowding
) -> tuple[Array, Array]:
    """Each set's rows, and their deviation."""
    first, *others = sets
    if first.column.name in crowding.names and not (others or first.pieces):
        # The few rows beyond an edge are among those that were counted for the column's shape.
        question = Ranges(values_of(first.column, {}), first.ranges, (0,) * len(first.ranges))
        answer = asker.histogram(question, 1)
        return answer.counts.astype(float), np.array([answer.sigma])
    asker = crowding.about(asker, *(among.column.name for among in sets))
    if len({among.column.name for among in sets}) == 1:
        answer = asker.histogram(FirstAmong(tuple(sets)), 1)
        return answer.counts.astype(float), np.full(len(sets), answer.sigma)
    both = []
    for order in (1, -1):
        counts = asker.histogram(FirstAmong(tuple(sets[::order])), 0.5).counts
        # By chance alone, the sets before it took their share of a set's rows.
        taken = np.cumsum(np.where(counts > threshold(asker.sigma(0.5), HINT), counts, 0)) - counts
        both.append((counts / np.clip(1 - taken / rows, 0.5, 1))[::order])
    apart = np.abs(both[0] - both[1]) > threshold(2**0.5 * asker.sigma(0.5), HINT)
    means = np.where(apart, np.max(both, axis=0), np.mean(both, axis=0))
    return means, np.where(apart, asker.sigma(0.5), asker.sigma(1))


def _chosen(parts: list[Subcode], means: Array, sigmas: Array, first: Answer) -> Iterator[Subcode]:
    """Those that stand out, given the `first` count of them all, or else one with no rows."""
    total, chosen = float(first.counts[0]), list[int]()
    bars = np.array([threshold(1, x.rate) if x.rate else -np.inf for x in parts])
    while len(chosen) < len(parts):
        left = total - means[chosen].sum()
        spread = first.sigma**2 + (sigmas[chosen] ** 2).sum()
        precisions = sigmas**-2.0 + 1 / spread
        # Were the part to hold all that is left. Many rows left do not vouch for an empty part.
        vouched = np.minimum(left, np.maximum(means, 0) + sigmas * threshold(1, HINT))
        margins = (means / sigmas**2 + vouched / spread) / precisions**0.5 - bars
        margins[chosen] = -np.inf
        if margins.max() <= 0 and (chosen or total < first.threshold(SURE)):
            break
        chosen.append(int(margins.argmax()))
    if not chosen:
        yield parts[0]
        return
    variances, gap = sigmas[chosen] ** 2, total - means[chosen].sum()
    spread = variances.sum() + first.sigma**2
    # So large a gap is no noise: the parts lost rows to other columns', or have faint neighbours.
    pull = variances / (variances.sum() if gap > threshold(spread**0.5, CLEAR) else spread)
    for i, rows in zip(chosen, means[chosen] + pull * gap, strict=True):
        yield replace(parts[i], rows=max(float(rows), min(sigmas[i], first.sigma) / 2))
