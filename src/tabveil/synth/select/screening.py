"""Which pairs of a wide table are worth scoring. It sees only the model and the workload.

Scoring every pair would take time in the square of the columns, and among so many the noisy choice
would often fall on one that is not wrong at all.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tabveil.measurements.queries import Clique

Partners = Mapping[int, Mapping[int, float]]
"""For each column, those that it was measured with, and how far from independent the model has each
pair."""

_MOST_PARTNERS = 12
"""Of a column: its strongest. A target has hundreds, whose pairs would fill the list."""
_LED, _NEAR = 0.4, 0.25
"""The most of the list for leads, and for neighbours. The rest is random. Judgements."""


def promising(
    columns: Sequence[int],
    partners: Partners,
    asked: Sequence[Clique],
    most: int,
    rng: np.random.Generator,
) -> list[Clique]:
    """`most` pairs, of more than that. Those that the user `asked` about come first."""
    found = dict.fromkeys(asked[:most])
    room = most - len(found)
    found |= dict.fromkeys(_leads(partners)[: int(_LED * room)])
    found |= dict.fromkeys(itertools.islice(_neighbours(columns), int(_NEAR * room)))
    while len(found) < most:
        drawn = np.sort(rng.choice(columns, (most, 2)), axis=1)
        found |= dict.fromkeys((a, b) for a, b in drawn.tolist() if a != b)
    return sorted(itertools.islice(found, most))


def _leads(partners: Partners) -> list[Clique]:
    """Two columns that depend on a third are likely to depend on each other."""
    merit = defaultdict[Clique, float](float)
    for gaps in partners.values():
        strongest = sorted(gaps, key=gaps.__getitem__, reverse=True)[:_MOST_PARTNERS]
        for a, b in itertools.combinations(sorted(strongest), 2):
            merit[a, b] += gaps[a] * gaps[b]
    return sorted(merit, key=merit.__getitem__, reverse=True)


def _neighbours(columns: Sequence[int]) -> Iterator[Clique]:
    """The nearest first, as a form keeps related questions together."""
    for distance in range(1, len(columns)):
        yield from zip(columns, columns[distance:], strict=False)
