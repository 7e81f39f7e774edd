"""Measure a window where its chain is worst, fit, and measure again."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from tabveil.columns.encode.window import Feature
from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import Domain, Query, View, cells_of
from tabveil.privacy.curator import Candidate, MarginalCurator
from tabveil.synth.linked import offers
from tabveil.synth.linked.chain import Outcome, Term
from tabveil.synth.linked.denoise import denoised
from tabveil.synth.linked.fit import ChainFitter
from tabveil.synth.select.candidates import coarse
from tabveil.synth.select.rounds import noise_penalty

_SIZES = (18, 9, 4)
"""A feature is measured with its codes merged into about so many cells."""
_FOR_CHOICES = 0.08
_ROUNDS, _LAST_FITS = 5, 3
_MOST_MARGINALS, _MOST_CELLS = 70, 1500
_MOST_PAIRS, _MOST_TRIPLES = 900, 250
_SPREAD = 0.5
"""The usual radius of a person, over their number of rows."""
_FOR_STRENGTH = 0.25
_FOR_EACH_PAIR = 0.8
_PENALTY = 1.0
_ROWS_IN_A_CELL = 2.0


class Selection:
    def __init__(
        self,
        fitter: ChainFitter,
        offered: Mapping[Outcome, Sequence[int]],
        repeats: bool,
        rng: np.random.Generator,
    ) -> None:
        self._fitter, self._offered, self._rng = fitter, offered, rng
        self._chain, self._asked = fitter.walk.chain, set[Query]()
        self._ladders = self._views(self._chain.features)
        self._repeats: dict[Outcome, Query] = {}
        for outcome in self._chain.outcomes if repeats else ():
            feature, view = self._chain.features[outcome.feature], self._ladders[outcome.feature][1]
            if feature.kind == "column" and not outcome.steady and outcome not in self._chain.clock:
                number = offers.number_of(self._chain, offers.repeat_of(feature, view.cells))
                self._repeats[outcome] = View(number, (0, 1)), view
        fitter.walk.widen()

    def run(self, curator: MarginalCurator, max_rows: int, done: Callable[[float], None]) -> None:
        """It spends the curator's budget."""
        fitter, rho, rows = self._fitter, curator.accountant.rho_left, curator.noisy_rows
        spread = _SPREAD + (1 - _SPREAD) / max_rows
        pairs = sum(map(len, self._offered.values()))
        wanted = _FOR_STRENGTH * (rows / (spread * curator.sigma(rho))) ** (2 / 3)
        marginals = int(np.clip(min(wanted, _FOR_EACH_PAIR * pairs + 2), 1, _MOST_MARGINALS))
        rounds = min(_ROUNDS, math.ceil(marginals / 2))
        picks = math.ceil(marginals / rounds)
        for turn in range(rounds):
            each = curator.accountant.rho_left / (rounds - turn) / picks
            sigma = spread * curator.sigma(each)
            outcomes = dict(self._queries(rows / sigma))
            if not outcomes:
                break
            candidates = [
                Candidate(query, guess * rows, self._penalty(guess * rows, sigma), 1.0)
                for query, guess in zip(outcomes, fitter.guesses(list(outcomes)), strict=True)
            ]
            chosen = curator.choose(candidates, picks, each * _FOR_CHOICES)
            each = curator.accountant.rho_left / (rounds - turn) / len(chosen)
            for query in sorted(chosen, key=len):
                noisy = curator.marginal(query, each, "links")
                self._add(outcomes[query], noisy, rows, max_rows > 1)
            fitter.settle()
            done((turn + 1) / (rounds + 1))
        for turn in range(_LAST_FITS):
            fitter.settle(1 / (1 + turn / 2))
        done(1)

    def _penalty(self, guess: np.ndarray, sigma: float) -> float:
        """The guess is itself a count of drawn rows, and strays as one does."""
        stray = 0.5 * np.sqrt(guess * guess.sum() / self._fitter.counted.size).sum()
        return _PENALTY * noise_penalty(guess, sigma) + float(stray)

    def _add(self, outcome: Outcome, noisy: Marginal, rows: float, shortened: bool) -> None:
        term, features = Term.flat(noisy.query), self._chain.features
        guess = self._fitter.expected(outcome, term) * rows
        ordered = [len(set(v.cells[: features[v.column].ordered])) for v in noisy.query]
        if guess.any():
            self._fitter.add(outcome, term, denoised(noisy, guess, ordered, shortened))
        self._asked.add(noisy.query)

    def _queries(self, strength: float) -> Iterator[tuple[Query, Outcome]]:
        """`strength` is the rows for each deviation of noise."""
        pairs, triples = [], []
        for outcome, given in self._offered.items():
            pairs += [((x, outcome.feature), outcome) for x in given]
            used = {view.column for term in outcome.terms for view in term.given} & set(given)
            triples += [
                ((*x, outcome.feature), outcome) for x in itertools.combinations(sorted(used), 2)
            ]
            if (query := self._repeats.get(outcome)) and query not in self._asked:
                yield query, outcome
        done = {tuple(view.column for view in query) for query in self._asked}
        most = min(strength / _ROWS_IN_A_CELL, _MOST_CELLS)
        for cliques, limit in ((pairs, _MOST_PAIRS), (triples, _MOST_TRIPLES)):
            for at in self._rng.permutation(len(cliques))[:limit]:
                clique, outcome = cliques[at]
                if clique not in done and (query := self._affordable(clique, most)):
                    yield query, outcome

    def _affordable(self, clique: tuple[int, ...], most: float) -> Query | None:
        """The finest views in which the noise is small beside the rows. The outcome's go last."""
        ladders, rungs = [self._ladders[x] for x in clique], [0] * len(clique)
        while cells_of(query := tuple(x[r] for x, r in zip(ladders, rungs, strict=True))) > most:
            lower = [i for i, rung in enumerate(rungs) if rung + 1 < len(_SIZES)]
            if not lower:
                return query if len(clique) == 2 and cells_of(query) <= 4 * _MOST_CELLS else None
            rungs[
                max(lower, key=lambda i: query[i].size * (0.8 if i + 1 == len(rungs) else 1))
            ] += 1
        return query

    def _views(self, features: Sequence[Feature]) -> list[list[View]]:
        domain = Domain(tuple(x.size for x in features), tuple(x.ordered for x in features))
        wholes = [domain.whole(j) for j in range(len(features))]
        guesses = zip(wholes, self._fitter.guesses(wholes), strict=True)
        drawn = Evidence(domain, [Marginal(query, 1e5 * x, 1.0) for query, x in guesses])
        return [[coarse(drawn, j, size) for size in _SIZES] for j in range(len(features))]
