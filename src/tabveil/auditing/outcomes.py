"""Rare outcomes: labels, values of short scales and missing cells, real against released."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from msgspec import structs

from tabveil.auditing import tallies
from tabveil.auditing.results import Compared, RareOutcome
from tabveil.auditing.rows import Points
from tabveil.runtime.arrays import Array

RARE = 0.05  # Of the real rows. The usual bar for a rare event.
_FEWEST = 5  # Real rows. A second sample would often have none of an outcome with fewer.
_MAJOR = 0.01  # Of the real rows. A judgement: no private release need lose so common a value.


def measure(
    real: Points, tables: Sequence[Points], named: Collection[str]
) -> tuple[list[RareOutcome], Compared | None]:
    """Those that are rare or are far off, worst first; and the mean error of the rare ones.

    The first of `tables` is the release. `named` are the columns that some model is to explain.
    """
    found = [x for j in range(len(real.scales)) for x in _counted(real, tables, j, named)]
    # Events are tested among themselves, so that a long list of codes cannot hide their loss.
    events, outcomes = sum(is_event for _, is_event, _ in found), []
    for counted, is_event, is_missing in found:
        tally = counted.tally((len(real), len(tables[0])), events if is_event else len(found))
        if tally.real_rows <= RARE * len(real) or tally.state != "kept":
            major = not is_missing and (is_event or tally.real_rows >= _MAJOR * len(real))
            outcomes.append(RareOutcome(**structs.asdict(tally), major=major))
    rare = [x for x, _, _ in found if x.counts[0] <= RARE * len(real)]
    return sorted(outcomes, key=tallies.worst_first), tallies.mean_error(rare, real, tables)


def _counted(
    real: Points, tables: Sequence[Points], j: int, named: Collection[str]
) -> Iterator[tuple[tallies.Counted, bool, bool]]:
    """With whether it is an event, of a binary or a `named` column, and whether it is missing."""
    scale = real.scales[j]
    values = scale.lows.size if scale.is_short else 0
    size = values + len(scale.labels)

    def classes(rows: Points) -> Array:
        """Of each distinct cell: each value, each label, and last whatever is neither."""
        cells = rows.columns[j]
        of_value = np.where(cells.codes < values, cells.codes.astype(int), size)
        return np.where(cells.labels < 0, of_value, np.minimum(values + cells.labels, size))

    counts = np.stack(
        [np.bincount(t.spread(j, classes(t)), minlength=size + 1)[:-1] for t in (real, *tables)]
    )
    together = np.ones(size)
    if real.repeats:
        together = tallies.clustering(real.spread(j, classes(real)), real.owners, size + 1)
    missing = np.r_[np.zeros(values, bool), scale.blanks]
    is_binary = np.count_nonzero(counts[0][~missing]) == 2 and values == scale.lows.size
    for k in np.flatnonzero(counts[0] >= _FEWEST).tolist():
        name = scale.cell_names[k] if k < values else scale.label_name(k - values)
        is_event = not missing[k] and (is_binary or scale.name in named)
        yield tallies.Counted(scale.name, name, counts[:, k], together[k]), is_event, missing[k]
