"""A skip pattern or a band starts at one value, such as age 20, which may lie inside a code."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.relations import Among, Breaks, Never
from tabveil.runtime.arrays import Array
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.blocks import Block, Edge, among, ruled_out
from tabveil.synth.discover.grid import round_step

_LOOKS, _SETTLED = 5, 5.0
"""An edge is counted until one place is 150 times likelier than the next."""
_NOISE = 0.27
"""Of the rows that one place would have. Most edges are then settled by two looks."""


class _Search:
    """The places where one edge may lie, and the log-likelihood of each."""

    def __init__(self, block: Block, edge: Edge) -> None:
        self.edge, self.low, self.high = edge, edge.bins[0].low, edge.bins[-1].high
        unit = block.first.unit
        width = max((edge.near[1] - edge.near[0] + 1) / 6, (self.high - self.low + 1) / 40)
        step = round_step(width / unit) * unit
        inner = np.arange(self.low // step + 1, self.high // step + 1) * step
        self.cuts = np.concatenate([[self.low], inner, [self.high + 1]])
        self.expected, self.odds = edge.expected(self.cuts), np.zeros(self.cuts.size)
        other = ruled_out(block.second, block.cells)
        self.places = [
            (Never(Among(block.first, ((a, b - 1),)), other),)
            for a, b in itertools.pairwise(self.cuts.tolist())
        ]

    def observe(self, counts: Array, sigma: float) -> None:
        """One side of the edge is empty, and the other full."""
        gains = np.cumsum(self.expected * (self.expected / 2 - counts)) / sigma**2
        self.odds[1:] += gains if self.edge.upper else -gains


class Edges:
    """Spends at most the asker's allowance."""

    def __init__(self, asker: PrivateAsker) -> None:
        self._asker, self._left = asker, 1.0
        self._cuts: dict[tuple[str, Edge], float] = {}

    def sharpened(self, group: Sequence[Block]) -> list[Never]:
        """The blocks of a group are all on one pair of columns."""
        waiting = [(block, edge) for block in group for edge in block.edges]
        while waiting := [pair for pair in waiting if self._cut(*pair) is None]:
            # Edges whose places do not overlap are counted together, for the price of one.
            batch: list[_Search] = []
            for pair in list(waiting):
                search = _Search(*pair)
                if all(search.high < x.low or x.high < search.low for x in batch):
                    batch.append(search)
                    waiting.remove(pair)
            self._locate(batch)
            for search in (x for x in batch if x.odds.any()):
                self._cuts[group[0].first.name, search.edge] = float(
                    search.cuts[search.odds.argmax()]
                )
        return [self._moved(block) for block in group]

    def _moved(self, block: Block) -> Never:
        first = among(block.first, block.rows)
        for edge in block.edges:
            if (cut := self._cut(block, edge)) is not None:
                ranges = (edge.moved(ends, cut) for ends in first.ranges)
                first = replace(first, ranges=tuple(x for x in ranges if x[0] <= x[1]))
        return Never(first, ruled_out(block.second, block.cells))

    def _cut(self, block: Block, edge: Edge) -> float | None:
        """The first tick above the edge. Forms use the same threshold many times."""
        known = (cut for (name, _), cut in self._cuts.items() if name == block.first.name)
        near = next((x for x in known if edge.near[0] <= x <= edge.near[1] + 1), None)
        return self._cuts.get((block.first.name, edge), near)

    def _locate(self, batch: list[_Search]) -> None:
        for _ in range(_LOOKS):
            rows = max(float(np.median(np.concatenate([x.expected for x in batch]))), 1e-9)
            wanted = (self._asker.sigma(1) / (_NOISE * rows)) ** 2
            if wanted > 2 * self._left or self._left < 1e-3:
                return
            self._left -= (part := min(wanted, 0.4, self._left))
            question = Breaks(tuple(place for search in batch for place in search.places))
            answer = self._asker.histogram(question, part)
            each = np.split(answer.counts, np.cumsum([len(search.places) for search in batch]))
            for search, counts in zip(batch, each, strict=False):
                search.observe(counts, answer.sigma)
            if all(np.diff(np.sort(search.odds))[-1] > _SETTLED for search in batch):
                return
