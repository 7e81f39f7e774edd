"""What a release's links are judged against.

The baselines are people drawn again from the real ones, and the real children shuffled among the
parents, which is what perfect single tables would give.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.auditing.classes import Binned, Classes, binned_column
from tabveil.auditing.linked.tables import People
from tabveil.auditing.results.findings import Compared
from tabveil.auditing.rows import resample_size
from tabveil.runtime.arrays import Array

RESAMPLES = 10  # A judgement, for time. They give the spread of sampling error to within a quarter.


@dataclass(frozen=True, eq=False)
class Baselines:
    real: People
    release: People
    shuffled: People
    resamples: Array
    """(real people, resamples): how often each is drawn."""
    bands: int
    """Of a number. With more, the noise of a small sample would drown every relation."""
    classes: Mapping[str, Sequence[Classes]]
    binned: Mapping[str, Sequence[Binned]]
    """Each table's columns: for total variation, and for contrasts."""

    @classmethod
    def of(cls, real: People, release: People, rng: np.random.Generator) -> "Baselines":
        n, m = real.persons, release.persons
        draws = rng.integers(n, size=(RESAMPLES, resample_size(n, m)))
        resamples = np.stack([np.bincount(x, minlength=n) for x in draws], 1).astype(np.uint8)
        bands, classes, binned = int(np.clip(round(min(n, m) ** (1 / 3) / 3), 3, 10)), {}, {}
        for name, table in real.tables.items():
            columns, released = range(len(table.rows.scales)), release.tables[name].rows
            classes[name] = [Classes.of(table.rows, j, bands, 3 * bands) for j in columns]
            binned[name] = [binned_column(table.rows, released, j) for j in columns]
        return cls(real, release, real.shuffled(rng), resamples, bands, classes, binned)

    @property
    def all(self) -> tuple[People, People, People]:
        return self.real, self.release, self.shuffled

    def codes(self, people: People, table: str, j: int) -> Array:
        """Each row's class in one column."""
        return self.classes[table][j].of_code[people.tables[table].rows.codes[j]]


def compared(distances: Array) -> Compared:
    """From the release's distance to the real people, the shuffled rows', and the resamples'."""
    return Compared.of([distances[0], distances[2:].mean(), distances[1]])


def lost_of(distances: Array, related: Array) -> tuple[int, float | None, float]:
    """How far the release is on the way from a real sample to shuffled rows, and a margin.

    `distances` is (pairs, 2 + resamples), in the order of `compared`. Only `related` pairs count.
    """
    release, shuffled, *samples = distances[related].sum(0)
    if not related.any() or (span := shuffled - np.mean(samples)) <= 0:
        return 0, None, 0.0
    lost = max(float((release - np.mean(samples)) / span), 0.0)
    return int(related.sum()), lost, float(3 * np.std(samples, ddof=1) / span)
