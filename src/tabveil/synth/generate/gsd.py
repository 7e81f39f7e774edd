"""Private-GSD: a genetic search over tables, which needs no gradient.

Liu, Tang, Vietri and Wu, "Generating private synthetic data with genetic algorithms". Each child
differs from the elite table in one cell, so its loss follows from a few look-ups.
"""

import numpy as np

from tabveil.measurements.evidence import Evidence
from tabveil.measurements.queries import MAX_CODES, clique_of, offsets_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.runtime.events import report
from tabveil.synth.generate.model import Model, SteppedFitter
from tabveil.synth.generate.particles.model import Particles

_LEAST_ROWS, _MOST_ROWS = 2000, 50_000  # Judgements.
_CHILDREN = 4
"""In a generation: half by mutation, and half by crossover. A judgement: the authors have 100."""


class GsdFitter(SteppedFitter):
    round_steps, final_steps = 2, 20
    """Judgements. A step is a sweep: one generation for each cell of the table."""

    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None:
        self._evidence, self._rng = evidence, rng
        rows, domain = int(np.clip(evidence.rows, _LEAST_ROWS, _MOST_ROWS)), evidence.domain
        columns = [rng.choice(k, rows, p=evidence.shares(j)) for j, k in enumerate(domain.sizes)]
        self._table = np.stack(columns, axis=1).astype(np.uint8)

    @classmethod
    def fit(cls, evidence: Evidence, rng: np.random.Generator) -> Model:
        fitter = cls(evidence, rng)
        fitter.update()
        return fitter.finish()

    def advance(self, steps: int) -> Particles:
        domain, marginals, rows = self._evidence.domain, self._evidence.merged(), len(self._table)
        model, total = Particles(domain, self._table.T), self._evidence.rows
        excess = [model.marginal(m.query) - m.counts / total for m in marginals]
        starts = np.cumsum([0, *(table.size for table in excess)])
        cells = (rows * np.concatenate([table.ravel() for table in excess])).astype(np.float32)
        least = min(m.sigma for m in marginals)
        links = []
        for j in range(len(domain)):
            having = [i for i, m in enumerate(marginals) if j in clique_of(m.query)]
            columns = np.zeros((len(having), 3), np.uint32)
            offsets = np.zeros((len(having), 3, MAX_CODES), np.uint32)
            for link, i in enumerate(having):
                query, moves = marginals[i].query, offsets_of(marginals[i].query)
                axes = sorted(range(len(query)), key=lambda axis: query[axis].column != j)
                for place, axis in enumerate(axes):
                    columns[link, place] = query[axis].column
                    offsets[link, place, : moves[axis].size] = moves[axis]
                offsets[link, 0] += np.uint32(starts[i])
            weights = np.array([(least / marginals[i].sigma) ** 2 for i in having], np.float32)
            links.append((columns, offsets, weights))
        for sweep in range(1, steps + 1):
            for j in domain.varied:
                changed = self._rng.integers(rows, size=(rows, _CHILDREN), dtype=np.uint32)
                values = self._rng.integers(domain.sizes[j], size=changed.shape, dtype=np.uint8)
                donors = self._rng.integers(rows, size=(rows, _CHILDREN // 2))
                values[:, : _CHILDREN // 2] = self._table[donors, j]
                _evolve(self._table, j, changed, values, *links[j], cells)
            report("Fitting", sweep / steps)
        return Particles(domain, self._table.T.copy())


@kernel
def _evolve(
    table: Array,
    column: int,
    changed: Array,
    values: Array,
    columns: Array,
    offsets: Array,
    weights: Array,
    cells: Array,
) -> None:
    """In each generation the best child becomes the elite, if it is better.

    A child has `values[g, i]` in row `changed[g, i]`. For each marginal with this column,
    `offsets` turns the codes of its `columns` into a place in `cells`: the rows too many there.
    """
    for generation in range(len(changed)):
        best, least = -1, np.float32(0)
        for child in range(changed.shape[1]):
            row, new = table[changed[generation, child]], values[generation, child]
            if new == row[column]:
                continue
            change = np.float32(0)
            for m in range(len(weights)):
                rest = offsets[m, 1, row[columns[m, 1]]] + offsets[m, 2, row[columns[m, 2]]]
                source, goal = rest + offsets[m, 0, row[column]], rest + offsets[m, 0, new]
                change += weights[m] * (cells[goal] - cells[source] + np.float32(goal != source))
            if change < least:
                best, least = child, change
        if best >= 0:
            row, new = table[changed[generation, best]], values[generation, best]
            for m in range(len(weights)):
                rest = offsets[m, 1, row[columns[m, 1]]] + offsets[m, 2, row[columns[m, 2]]]
                cells[rest + offsets[m, 0, row[column]]] -= 1
                cells[rest + offsets[m, 0, new]] += 1
            row[column] = new
