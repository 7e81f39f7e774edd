"""The marginals that a round may choose from, and what each would cost in noise."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial

import numpy as np

from tabveil.measurements.evidence import Evidence
from tabveil.measurements.queries import Clique, Query, View, cells_of, clique_of
from tabveil.privacy.curator import Candidate
from tabveil.synth.generate.by_column import by_column
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.generate.model import Model
from tabveil.synth.generate.pairs import dependence
from tabveil.synth.select.rounds import noise_penalties
from tabveil.synth.select.screening import Partners, promising
from tabveil.synth.select.settings import RoundSettings

_COARSE_WEIGHT = 0.75
"""Merged cells leave the error within them unmended. A judgement, as are the limits below."""
_UNASKED_WEIGHT = 0.2
"""Of a marginal that has none of the workload's columns. A judgement."""
_MOST_PAIRS, _MOST_TRIPLES = 3000, 1200
_TRIPLES_SCORED = 400
"""In one round, counting each choice of views. Scoring them is most of a round's time."""


class CandidatePool:
    """Each column has a ladder of views, from its own codes to a few merged cells."""

    def __init__(
        self, evidence: Evidence, settings: RoundSettings, workload: Mapping[Clique, float]
    ) -> None:
        domain, own = evidence.domain, by_column(evidence)
        self._evidence, self._settings, self._workload = evidence, settings, workload
        self._ladders = {
            j: [domain.whole(j)[0], *(coarse(own[j], j, size) for size in settings.coarse_sizes)]
            for j in domain.varied
        }
        self._rows, self._steps = evidence.rows, cache(self._rungs)
        self._weights: dict[Clique, float] = {}
        self._interests: list[list[tuple[Clique, float]]] = [[] for _ in domain.sizes]
        top = max(workload.values(), default=1)
        for clique, weight in workload.items():
            for column in clique:
                self._interests[column].append((clique, weight / top))

    def candidates(self, model: Model, sigma: float, rng: np.random.Generator) -> list[Candidate]:
        assert isinstance(model, Mixture)
        self._rows = self._evidence.rows
        queries = list(dict.fromkeys(self._queries(model, sigma, rng)))
        guesses, starts = model.marginals(queries)
        guesses *= self._rows
        penalties = np.add.reduceat(noise_penalties(guesses, sigma), starts[:-1]).tolist()
        each = zip(queries, itertools.pairwise(starts.tolist()), penalties, strict=True)
        return [Candidate(x, guesses[a:b], penalty, self._worth(x)) for x, (a, b), penalty in each]

    def _queries(self, model: Model, sigma: float, rng: np.random.Generator) -> Iterable[Query]:
        ladders, rungs = self._ladders, 1 + len(self._settings.coarse_sizes)
        yield from ((ladder[0],) for ladder in ladders.values())
        count, partners = math.comb(len(ladders), 2), cache(partial(self._partners, model))
        pairs: Iterable[Clique] = itertools.combinations(ladders, 2)
        if count > _MOST_PAIRS:
            pairs = promising(list(ladders), partners(), self._asked(rng), _MOST_PAIRS, rng)
        if count * rungs <= _MOST_PAIRS:
            mixed = count * rungs**2 <= _MOST_PAIRS
            for a, b in pairs:
                yield from (itertools.product if mixed else zip)(ladders[a], ladders[b])
        else:
            yield from (self.affordable(pair, sigma) for pair in pairs)
        if not self._settings.triples:
            return
        steps = (step for triple in self._triples(partners) for step in self._steps(triple))
        triples = [query for query, cells in steps if cells <= self._settings.max_cells]
        yield from self._some(triples, _TRIPLES_SCORED, rng)

    def affordable(self, clique: Clique, sigma: float) -> Query:
        """The finest views in which the noise is small beside the rows."""
        most = min(self._rows / (3 * sigma), self._settings.max_cells)
        for query, cells in self._steps(clique):  # noqa: B007
            if cells <= most:
                break
        return query

    def _rungs(self, clique: Clique) -> list[tuple[Query, int]]:
        """From the finest views to the coarsest, each with its cells."""
        return [(x, cells_of(x)) for x in zip(*(self._ladders[j] for j in clique), strict=True)]

    def _worth(self, query: Query) -> float:
        weight = self._weight(clique_of(query)) if self._workload else 1
        return weight if all(view.is_whole for view in query) else weight * _COARSE_WEIGHT

    def _some(self, queries: list[Query], most: int, rng: np.random.Generator) -> list[Query]:
        """Past `most`, each round sees another sample. The workload's own come first."""
        weights = [self._weight(clique_of(query)) for query in queries] if self._workload else 1
        lots = 0.1 * rng.random(len(queries)) + weights
        return [queries[i] for i in np.sort(np.argsort(-lots)[:most])]

    def _asked(self, rng: np.random.Generator) -> list[Clique]:
        """The pairs within the workload's marginals, and those of a column that it names alone."""
        pairs: dict[Clique, None] = {}
        for clique in self._workload:
            own = [j for j in clique if j in self._ladders]
            others = own if len(clique) > 1 else self._ladders
            pairs |= {(min(a, b), max(a, b)): None for a in own for b in others if a != b}
        return sorted(pairs, key=lambda pair: -self._weight(pair) - 0.1 * rng.random())

    def _partners(self, model: Model) -> Partners:
        partners: dict[int, dict[int, float]] = {j: {} for j in self._ladders}
        for a, b in dict.fromkeys(
            pair
            for marginal in self._evidence.marginals
            for pair in itertools.combinations(clique_of(marginal.query), 2)
        ):
            coarsest = self._ladders[a][-1], self._ladders[b][-1]
            partners[a][b] = partners[b][a] = dependence(model, coarsest)
        return partners

    def _triples(self, partners: Callable[[], Partners]) -> Iterable[Clique]:
        """All of them, or those whose pairs the model already finds the most dependent."""
        columns = list(self._ladders)
        if math.comb(len(columns), 3) <= _MOST_TRIPLES:
            return itertools.combinations(columns, 3)
        merit: dict[Clique, float] = {}
        for j, gaps in partners().items():
            for a, b in itertools.combinations(gaps, 2):
                triple = tuple(sorted((j, a, b)))
                both = gaps[a] * gaps[b] * self._weight(triple)
                merit[triple] = merit.get(triple, 0) + both
        asked = [c for c in self._workload if len(c) == 3 and set(c) <= set(columns)]
        return asked + sorted(merit, key=merit.__getitem__, reverse=True)[: _MOST_TRIPLES // 2]

    def _weight(self, clique: Clique) -> float:
        if not self._workload:
            return 1.0
        if clique not in self._weights:
            interest = max(
                (
                    weight * (sum(j in asked for j in clique) / len(asked)) ** 2
                    for column in clique
                    for asked, weight in self._interests[column]
                ),
                default=0,
            )
            self._weights[clique] = _UNASKED_WEIGHT + (1 - _UNASKED_WEIGHT) * interest
        return self._weights[clique]


def coarse(evidence: Evidence, column: int, size: int) -> View:
    """Ordered codes merge with their neighbours; unordered ones only if they are rare."""
    shares, ordered = evidence.shares(column), evidence.domain.ordered[column]
    cells = np.arange(shares.size)
    if shares.size > 1.3 * size and ordered:
        # The root is halfway between cells of equal width and cells of equal mass.
        mass = np.sqrt(shares[:ordered])
        middles = (np.cumsum(mass) - mass / 2) / mass.sum()
        cells[:ordered] = (middles * size).astype(int)
        cells[ordered:] += size
    elif shares.size > 1.3 * size:
        rare = np.argsort(-shares, kind="stable")[size - 1 :]
        cells[rare] = shares.size if shares[rare].sum() < 0.2 else rare
    return View.merging(column, cells)
