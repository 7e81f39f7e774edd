"""Measure a window where its chain predicts worst, fit, and measure again."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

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

_STAGE = "Linking the rows"
_SIZES = (18, 9, 4)
"""A feature is measured with its codes merged into about so many cells."""
_FOR_LABELS, _SPARSE = 2, 0.6
"""One with no order gets so many times more. Tables of labels are mostly sparse, so its cells
count only to this power against what the noise allows."""
_BASIC, _MOST_BASIC, _FINER = 2.0, 0.75, 3
"""A marginal of `offers.basic` gets so many times the budget of another, and all such this share.
It gets `_FINER` times the cells."""
_PRICE = 3.75
"""The rows lost in clipping that are as bad as a deviation of noise on a cell. It is high, as the
model corrects for what clipping takes."""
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
        repeats: bool,
        rng: np.random.Generator,
    ) -> None:
        self._fitter, self._offered, self._rng = fitter, offered, rng
        self._chain, self._asked = fitter.walk.chain, set[tuple[int, ...]]()
        self.features, self.measured = self._chain.features, list[Marginal]()
        self._basic = [(x, y) for x in offered for y in offers.basic(self._chain, x, offered[x])]
        self._basic.sort(key=lambda x: self.features[x[1]].kind != "pace")
        self._ladders = self._views(self.features)
        self._repeats: dict[Outcome, Query] = {}
        for outcome in self._chain.outcomes if repeats else ():
            feature, view = self._chain.features[outcome.feature], self._ladders[outcome.feature][0]
            view = self._ladders[outcome.feature][1] if feature.ordered > 2 else view
            if (
                feature.kind == "column"
                and not outcome.constant
                and outcome not in self._chain.clock
            ):
                number = offers.number_of(self._chain, offers.repeat_of(feature, view.cells))
                self._repeats[outcome] = View(number, (0, 1)), view
        fitter.walk.widen()

    def run(self, curator: WindowCurator) -> None:
        """It spends the curator's budget."""
        fitter, rho, rows = self._fitter, curator.accountant.rho_left, curator.noisy_rows
        spread = _SPREAD + (1 - _SPREAD) / curator.max_rows
        pairs = sum(map(len, self._offered.values()))
        wanted = _FOR_STRENGTH * (rows / (spread * curator.sigma(rho))) ** (2 / 3)
        total = int(np.clip(min(wanted, _FOR_EACH_PAIR * pairs + 2), 1, _MOST_MARGINALS))
        sigma, left = spread * curator.sigma(rho / total), total
        cliques = ((x, (y, x.feature)) for x, y in self._basic)
        basic = [(x, q) for x, y in cliques if (q := self._affordable(y, _FINER * rows / sigma))]
        basic += [(x, self._repeats[x]) for x in dict(self._basic) if x in self._repeats]
        basic = basic[: int(_MOST_BASIC * total / _BASIC)]
        for outcome, query in basic:
            self._measure(curator, outcome, query, _BASIC * rho / total)
        left = max(round(total - _BASIC * len(basic)), 1)
        if basic:
            fitter.settle()
        for turns in range(min(_ROUNDS - bool(basic), math.ceil(left / 2)), 0, -1):
            offered = {x: list(self._queries(x, rows / sigma)) for x in self._offered}
            predicted = {x: self._predictions(x, offered[x], rows, sigma) for x in offered}
            for _ in range(math.ceil(left / turns)):
                if not (choices := [(x, *y) for x, ys in predicted.items() for y in ys.items()]):
                    break
                each = curator.accountant.rho_left / min(left, len(choices) * turns)
                at = curator.worst([x[2] for x in choices], fitter.usual_rows, each * Link.CHOICES)
                outcome, query, _ = choices[at]
                self._measure(curator, outcome, query, each * (1 - Link.CHOICES))
                offered[outcome].remove(query)
                for moved in self._chain.clock if outcome in self._chain.clock else [outcome]:
                    predicted[moved] = self._predictions(moved, offered[moved], rows, sigma)
                report(_STAGE, 1 - (left := left - 1) / total)
            fitter.settle()
        for rate in _LAST_RATES[1:] if basic else _LAST_RATES[:2]:
            fitter.settle(rate)
        fitter.polish()
        report(_STAGE, 1)

    def _measure(self, curator: WindowCurator, outcome: Outcome, query: Query, rho: float) -> None:
        """And add it as a term. Each table of a timeline is counted apart, with its own radius."""
        fitter, rows, term = self._fitter, curator.noisy_rows, Term.flat(query)
        guess = fitter.expected(outcome, term) * rows
        ordered = [len(set(v.cells[: self.features[v.column].ordered])) for v in query]
        target, raw, sigmas = np.zeros((3, *guess.shape))
        for among, cells in (parts := self._parts(outcome, query)):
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
                target += found / found.sum() * own.sum() / rows
                raw += (own > 0) * noisy.counts / left * (own * left).sum() / kept / rows
                sigmas += (own > 0) * noisy.sigma / kept * own.sum() / rows
            if own.any() and among is None:
                self.measured.append(noisy)
        if target.any():
            unknown = np.where(sum(cells for _, cells in parts), 0, np.nan)
            fitter.pool(query, raw + unknown, sigmas, is_clipped)
            fitter.add(outcome, term, target + unknown, sigmas, ordered)
        self._asked.add(clique_of(query))

    def _parts(self, outcome: Outcome, query: Query) -> list[tuple[View | None, Array]]:
        """The rows that are counted together, each with the cells that they can lie in."""
        tables, cells = self._fitter.walk.rows.tables, np.indices(shape_of(query))
        if self.features[outcome.feature].kind == "step" and self._chain.has_ties:
            # A move has settled the ties, which would only widen the radius.
            tie = query[-1].cells[0]
            moving = View(outcome.feature, tuple(int(x != tie) for x in query[-1].cells))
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
            is_repeat = query == self._repeats.get(outcome)
            asked, table = (query[::-1], shares.T) if is_repeat else (query, shares)
            chances = (table + 1e-9) / (table + 1e-9).sum(axis=1, keepdims=True)
            found[query] = Conditional(asked, chances, penalty, weight)
        return found

    def _queries(self, outcome: Outcome, strength: float) -> Iterator[Query]:
        """`strength` is the rows for each deviation of noise."""
        given = self._offered[outcome]
        used = {view.column for term in outcome.terms for view in term.given} & set(given)
        triples = list(itertools.combinations(sorted(used), 2))
        query = self._repeats.get(outcome)
        if query and clique_of(query) not in self._asked:
            yield query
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
        drawn = Evidence(domain, [Marginal(query, 1e5 * x, 1.0) for query, x in guesses])
        labels = (MAX_CODES if x.kind == "move" else _FOR_LABELS for x in features)
        factors = enumerate(1 if x.ordered else n for x, n in zip(features, labels, strict=True))
        return [[coarse(drawn, j, size * factor) for size in _SIZES] for j, factor in factors]
