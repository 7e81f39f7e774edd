"""Measure a window where its chain predicts worst, fit, and measure again."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from tabveil.columns.encode.column import Tendency
from tabveil.columns.encode.window import MOVES, Feature
from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import (
    MAX_CODES,
    Domain,
    Query,
    View,
    cells_of,
    clique_of,
    shape_of,
)
from tabveil.privacy.windows import Conditional, WindowCurator
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import report
from tabveil.synth.budget import Link
from tabveil.synth.linked import offers
from tabveil.synth.linked.chain import Outcome, Term
from tabveil.synth.linked.denoise import counted, denoised
from tabveil.synth.linked.fit import ChainFitter
from tabveil.synth.select.candidates import coarse
from tabveil.synth.select.rounds import noise_penalty

Exclusions = Callable[[Marginal], Iterable[tuple[Tendency, Array]]]
"""As `exclusions.found`."""
_STAGE = "Linking the rows"
_SIZES = (18, 9, 4)
"""A feature is measured with its codes merged into about so many cells."""
_FOR_LABELS, _SPARSE = 2, 0.6
"""One with no order gets so many times more. Tables of labels are mostly sparse, so its cells
count only to this power against what the noise allows."""
_BASIC, _MOST_BASIC, _FINER = 2.0, 0.75, 3
"""A marginal of `offers.basic` gets so many times the budget of another, and all such this share.
It gets `_FINER` times the cells."""
_MOST_REPEATS = 0.25
"""Of the other marginals: the most that count, unasked, how often a label repeats in a family."""
_PRICE = 3.75
"""The rows lost in clipping that are as bad as a deviation of noise on a cell. It is high, as the
model corrects for what clipping takes."""
_NEWS = 0.5
"""A marginal that would move the model by a smaller chi-square gets no term. That could only fit
the sampling error of the drawn rows."""
_ROUNDS, _LAST_RATES = 3, (1, 0.7, 0.5)
_MOST_MARGINALS, _MOST_CELLS = 60, 1500
_MOST_PAIRS, _MOST_TRIPLES = 60, 20
"""For each outcome, in one round."""
_SPREAD = 0.5
"""The usual L2 length of a person's counts, over their number of rows."""
_FOR_STRENGTH, _FOR_EACH_PAIR = 0.19, 0.42
"""The marginals for each unit of (rows / noise)^(2/3), and the most for each pair on offer."""
_ROWS_IN_A_CELL = 3.0
"""The least mean count of a cell, in deviations of noise."""
_FOR_TRIPLES = 0.55
"""A triple's weight in a choice, where a pair has 1. All these were set on the benchmarks."""


class Selection:
    def __init__(
        self,
        fitter: ChainFitter,
        offered: Mapping[Outcome, Sequence[int]],
        rng: np.random.Generator,
        families: Sequence[bool] = (),
        excluded: Exclusions = lambda _: (),
    ) -> None:
        """`families` has each `Feature.by_person` with which a row can repeat an earlier one."""
        self._fitter, self._offered, self._rng = fitter, offered, rng
        self._chain, self._asked = fitter.walk.chain, set[tuple[int, ...]]()
        self.features, self.logic, self._excluded = self._chain.features, list[Tendency](), excluded
        self._outcomes = {x.feature: x for x in self._chain.outcomes}
        self._ladders, self._repeats = self._views(self.features), list[Query]()
        for outcome, by_person in itertools.product(self._chain.outcomes, families):
            feature = self.features[outcome.feature]
            if feature.kind == "column" and not (outcome.constant or outcome in self._chain.clock):
                view = self._ladders[outcome.feature][feature.ordered > 2]
                repeat = offers.repeat_of(feature, view.cells, by_person)
                self._repeats.append((View(offers.number_of(self._chain, repeat), (0, 1)), view))
        fitter.walk.widen()

    def run(self, curator: WindowCurator) -> None:
        """It spends the curator's budget."""
        fitter, rho, rows = self._fitter, curator.accountant.rho_left, curator.noisy_rows
        spread = _SPREAD + (1 - _SPREAD) / curator.max_rows
        pairs = sum(map(len, self._offered.values()))
        wanted = _FOR_STRENGTH * (rows / (spread * curator.sigma(rho))) ** (2 / 3)
        total = int(np.clip(min(wanted, _FOR_EACH_PAIR * pairs + 2), 1, _MOST_MARGINALS))
        sigma = spread * curator.sigma(rho / total)
        unasked = self._unasked(total, rows / sigma)
        # Ages come once the rest is fitted, or its errors would pass for an effect of age.
        late = [x for x in unasked if any(offers.is_age(self.features[y.column]) for y in x)]
        for query in (x for x in unasked if x not in late):
            self._measure(curator, query, unasked[query] * rho / total)
        if has_basic := _BASIC in unasked.values():
            fitter.settle()
        for query in late:
            self._measure(curator, query, unasked[query] * rho / total)
        left = max(round(total - sum(unasked.values())), 1)
        for turns in range(min(_ROUNDS - has_basic, math.ceil(left / 2)), 0, -1):
            offered = {x: list(self._queries(x, rows / sigma)) for x in self._offered}
            predicted = {x: self._predictions(x, offered[x], rows, sigma) for x in offered}
            for _ in range(math.ceil(left / turns)):
                if not (choices := [y for ys in predicted.values() for y in ys.items()]):
                    break
                each = curator.accountant.rho_left / min(left, len(choices) * turns)
                at = curator.worst([x[1] for x in choices], fitter.usual_rows, each * Link.CHOICES)
                self._measure(curator, query := choices[at][0], each * (1 - Link.CHOICES))
                offered[outcome := self._outcomes[query[-1].column]].remove(query)
                for moved in self._chain.clock if outcome in self._chain.clock else [outcome]:
                    predicted[moved] = self._predictions(moved, offered[moved], rows, sigma)
                report(_STAGE, 1 - (left := left - 1) / total)
            fitter.settle()
        for rate in _LAST_RATES[1:] if has_basic else _LAST_RATES[:2]:
            fitter.settle(rate)
        fitter.polish()
        report(_STAGE, 1)

    def _unasked(self, total: int, strength: float) -> dict[Query, float]:
        """What is measured in any case, each for the budget of so many of `total` marginals.

        A choice weighs all rows alike, so it misses what holds among the few that have siblings.
        """
        basic = (offers.basic(self._chain, x, given) for x, given in self._offered.items())
        pairs = [(y, x.feature) for x, ys in zip(self._offered, basic, strict=True) for y in ys]
        pairs.sort(key=lambda x: self.features[x[0]].kind != "pace")
        queries = [query for x in pairs if (query := self._affordable(x, _FINER * strength))]
        queries += [x for x in self._repeats if x[-1].column in {y for _, y in pairs}]
        found = dict.fromkeys(queries[: int(_MOST_BASIC * total / _BASIC)], _BASIC)
        labels = (x for x in self._repeats if self.features[x[-1].column].ordered <= _SIZES[1])
        most = int(_MOST_REPEATS * (total - sum(found.values())))
        return found | dict.fromkeys([x for x in labels if x not in found][:most], 1.0)

    def _measure(self, curator: WindowCurator, query: Query, rho: float) -> None:
        """And add it as a term. Each table of a timeline is counted apart, with its own radius."""
        fitter, rows, term = self._fitter, curator.noisy_rows, Term.flat(query)
        outcome = self._outcomes[term.drawn.column]
        guess = fitter.expected(outcome, term) * rows
        ordered = [len(set(v.cells[: self.features[v.column].ordered])) for v in query]
        target, raw, sigmas = np.zeros((3, *guess.shape))
        for among, cells in (parts := self._parts(query)):
            rows_of = curator.among(among, query) if among else curator
            part, left, own = rho * (1 - 1e-9) / len(parts), np.ones(guess.shape), guess * cells
            if is_clipped := curator.max_rows > 1:
                price = _PRICE * cells.sum() / (2 * part) ** 0.5 / max(rows, 1)
                radius, left = fitter.clipping(query, price, among)
                noisy = rows_of.clipped(query, radius, part)
            else:
                noisy = rows_of.marginal(query, part, "links")
            if own.any():
                kept = counted(noisy, own * left, is_clipped)
                found = denoised(noisy, own * left, ordered, kept) / left
                for rule, empty in self._excluded(noisy) if len(query) == 2 and not among else ():
                    self.logic.append(rule)
                    found[empty] = 1e-12
                target += found / found.sum() * own.sum() / rows
                raw += (own > 0) * noisy.counts / left * (own * left).sum() / kept / rows
                sigmas += (own > 0) * noisy.sigma / kept * own.sum() / rows
        self._asked.add(clique_of(query))
        if target.any():
            unknown = np.where(sum(cells for _, cells in parts), 0, np.nan)
            fitter.pool(query, raw + unknown, sigmas, is_clipped)
            moves = fitter.surprise(outcome, term, target + unknown)
            if ((moves[sigmas > 0] / sigmas[sigmas > 0]) ** 2).sum() > _NEWS:
                fitter.add(outcome, term, target + unknown, sigmas, ordered)

    def _parts(self, query: Query) -> list[tuple[View | None, Array]]:
        """The rows that are counted together, each with the cells that they can lie in."""
        tables, cells, drawn = self._fitter.walk.rows.tables, np.indices(shape_of(query)), query[-1]
        if self.features[drawn.column].kind == "step" and self._chain.has_ties:
            # A move has settled the ties, which would only widen the radius.
            tie = drawn.cells[0]
            moving = View(drawn.column, tuple(int(x != tie) for x in drawn.cells))
            return [(moving, cells[-1] != tie)]
        for axis, view in enumerate(query if tables > 1 else ()):
            if self.features[view.column].kind == "move":
                owners = np.arange(view.size) // MOVES
                views = (View.merging(view.column, owners == x) for x in range(tables))
                return [(among, cells[axis] // MOVES == x) for x, among in enumerate(views)]
        return [(None, cells[0] >= 0)]

    def _predictions(
        self, outcome: Outcome, queries: Sequence[Query], rows: float, sigma: float
    ) -> dict[Query, Conditional]:
        found, features = {}, self._chain.features
        for query, shares in zip(queries, self._fitter.foreseen(outcome, queries), strict=True):
            penalty = noise_penalty(shares * rows, sigma) * self._fitter.usual_share
            weight = min(offers.weight_of(features[view.column]) for view in query[:-1])
            weight *= _FOR_TRIPLES if len(query) > 2 else 1
            # Whether a row repeats an earlier one follows from its code, and not the other way.
            asked, table = (query[::-1], shares.T) if query in self._repeats else (query, shares)
            chances = (table + 1e-9) / (table + 1e-9).sum(axis=1, keepdims=True)
            found[query] = Conditional(asked, chances, penalty, weight)
        return found

    def _queries(self, outcome: Outcome, strength: float) -> Iterator[Query]:
        """`strength` is the rows for each deviation of noise."""
        given = self._offered[outcome]
        used = {view.column for term in outcome.terms for view in term.given} & set(given)
        triples = list(itertools.combinations(sorted(used), 2))
        repeats = (x for x in self._repeats if x[-1].column == outcome.feature)
        yield from (x for x in repeats if clique_of(x) not in self._asked)
        for cliques, limit in (([(x,) for x in given], _MOST_PAIRS), (triples, _MOST_TRIPLES)):
            for at in self._rng.permutation(len(cliques))[:limit]:
                clique = (*cliques[at], outcome.feature)
                if clique not in self._asked and (query := self._affordable(clique, strength)):
                    yield query

    def _affordable(self, clique: tuple[int, ...], strength: float) -> Query | None:
        """The finest views in which the noise is small beside the rows. The outcome's go last."""
        ladders, rungs = [self._ladders[x] for x in clique], [0] * len(clique)
        powers = [1 if self.features[x].ordered else _SPARSE for x in clique]
        while True:
            query = tuple(x[r] for x, r in zip(ladders, rungs, strict=True))
            counted = [view.size**power for view, power in zip(query, powers, strict=True)]
            if math.prod(counted) <= strength / _ROWS_IN_A_CELL and cells_of(query) <= _MOST_CELLS:
                return query
            lower = [i for i, rung in enumerate(rungs) if rung + 1 < len(_SIZES)]
            if not lower:
                return query if len(clique) == 2 and cells_of(query) <= 4 * _MOST_CELLS else None
            sizes = [*counted[:-1], 0.8 * counted[-1]]
            rungs[max(lower, key=sizes.__getitem__)] += 1

    def _views(self, features: Sequence[Feature]) -> list[list[View]]:
        domain = Domain(tuple(x.size for x in features), tuple(x.ordered for x in features))
        wholes = [domain.whole(j) for j in range(len(features))]
        guesses = zip(wholes, self._fitter.guesses(wholes), strict=True)
        drawn = [Evidence(domain, [Marginal(query, 1e5 * x, 1.0)]) for query, x in guesses]
        labels = (MAX_CODES if x.kind == "move" else _FOR_LABELS for x in features)
        factors = enumerate(1 if x.ordered else n for x, n in zip(features, labels, strict=True))
        return [[coarse(drawn[j], j, size * factor) for size in _SIZES] for j, factor in factors]
