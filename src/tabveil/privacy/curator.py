"""The only door to the private rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.columns.encode.fields import Terms
from tabveil.columns.encode.fingerprints import Shared
from tabveil.columns.encode.questions import Histogram, Keys, Unlisted
from tabveil.columns.encode.relations import Relation
from tabveil.columns.encode.scores import RowVectors
from tabveil.columns.encode.weighted import Weighted
from tabveil.io.read.cells import Remarks, remark_lines
from tabveil.io.read.source import Source
from tabveil.measurements.embedding import GAIN, Embedding
from tabveil.measurements.evidence import Marginal, SecondMoments
from tabveil.measurements.queries import Query, View, cells_of, clique_of, shape_of
from tabveil.privacy import raw, vetting
from tabveil.privacy.accountant import Accountant, Charge
from tabveil.privacy.contributions import PERSON, STEPS, Contributions
from tabveil.privacy.counts import ExactCounts
from tabveil.privacy.exact import moments_sensitivity
from tabveil.privacy.histograms import ExactHistograms
from tabveil.privacy.noise import Calibration, Noise, Threshold
from tabveil.privacy.sums import GRID, ExactSums, PersonSums
from tabveil.privacy.unit import PrivacyUnit
from tabveil.runtime import limits
from tabveil.runtime.arrays import Array

_FRACTIONS = 16
"""Scores are integers in sixteenths of a row, as a model expects less than a row in many cells."""
_WEIGHT_STEPS = 64
"""Weights are integers too, so rounding moves one by under 1% of the largest."""
_LARGEST_COUNT = 1e10
"""Times the two above and 65,535 cells, a score stays within 64 bits."""
_MOST_KEYS = 250_000
"""About this many keys are kept in memory or given noise, however many rows there are."""
_SCORED_TOGETHER = 64
_NOISY = 3.0
"""In people. With more noise on a count, a sample's own error is small beside it."""
_FOR_A_RADIUS, _RADII, _LEANING = 0.04, 16, 0.5
"""The share of a marginal's rho that chooses its clipping radius, among `_RADII`. Each smaller
radius loses `_LEANING` of the choice's noise scale. Judgements."""
_NOISE_IN_A_CELL = 0.3
"""A cell's mean absolute error, in deviations. It would be √(2/π), but a fit removes much of it."""
_MOST_HELD_CODES = 300_000_000
"""To clip people, all codes are put in their order. A larger table has noise to spare."""
_MOST_REREAD_CELLS, _FINE_BIAS_COST = 20_000_000, 0.15
"""Judgements. A clipped histogram takes a pass of its own, and only its proportions are used."""


class Candidate(NamedTuple):
    """A marginal to choose or not. Its score is weight * (L1 error of `guess` - `penalty`)."""

    query: Query
    guess: Array
    """Its cells in any shape."""
    penalty: float
    weight: float
    """From 0 to 1."""
    scored: Array | None = None
    """The cells whose error counts, if not all."""


class MarginalCurator:
    """Holds coded rows and the budget. Each answer is charged, then computed, then noised."""

    def __init__(
        self, accountant: Accountant, noise: Noise, max_rows: int, people: Contributions | None
    ) -> None:
        self.accountant, self._noise, self._max_rows = accountant, noise, max_rows
        self._people = people
        self.bias_cost = 1.0
        """What a row that is lost in clipping counts for, beside a row of noise."""
        self.noisy_rows = 0

    @property
    def max_rows(self) -> int:
        """Of one person. It is declared, or comes from noisy counts."""
        return self._max_rows

    def sigma(self, rho: float) -> float:
        """The noise that a count would get for `rho`. It depends on no row."""
        return Calibration(self._max_rows, rho).scale

    def marginal(self, query: Query, rho: float, purpose: str) -> Marginal:
        """Where a person has several rows, their whole contribution is clipped to a radius."""
        if self._max_rows == 1 or self._people is None:
            calibration = self._pay(Charge(purpose, rho), 1)
            counts = self._noise.add(next(self._exact([query])), calibration)
            return Marginal(query, counts.reshape(shape_of(query)), calibration.scale)
        return self._clipped(self._people, query, Charge(purpose, rho), self.bias_cost)

    def choose(
        self, candidates: Sequence[Candidate], picks: int, rho: float, hands: int = 1
    ) -> list[Query]:
        """Up to `picks` badly guessed marginals, no two with the same pair, for `rho` each.

        The candidates are dealt into `hands`, and each choice is from the next of those.
        """
        weights = [round(min(max(c.weight, 0), 1) * _WEIGHT_STEPS) for c in candidates]
        columns = np.array([[-1, -1, *clique_of(c.query)][-3:] for c in candidates])
        is_open, sensitivity = np.ones(len(candidates), bool), _FRACTIONS * max(*weights, 1)
        scores, chosen = None, list[Query]()
        while (remaining := np.flatnonzero(is_open)).size and len(chosen) < picks:
            calibration = self._pay(Charge("selection", rho), sensitivity)
            if scores is None:
                exact = self._exact([candidate.query for candidate in candidates])
                scores = _errors(candidates, exact) * np.array(weights)
            if (hand := remaining[remaining % hands == len(chosen) % hands]).size:
                remaining = hand
            best = remaining[self._noise.best(scores[remaining], calibration)]
            chosen.append(candidates[best].query)
            shared = np.isin(columns, clique := clique_of(chosen[-1])).sum(axis=1)
            is_open &= shared < np.where((columns[:, 1] < 0) & (len(clique) == 1), 1, 2)
        return chosen

    def _clipped(
        self, people: Contributions, query: Query, charge: Charge, bias_cost: float
    ) -> Marginal:
        radius = self._radius(people, query, charge.rho, bias_cost)
        rest = charge.rho * (1 - _FOR_A_RADIUS - 1e-9)
        self.accountant.charge(Charge(charge.purpose, rest))
        calibration = Calibration(radius, rest)
        counts = self._noise.add(people.clipped(query, radius), calibration)
        return Marginal(query, counts.reshape(shape_of(query)) / STEPS, calibration.scale / STEPS)

    def _radius(self, people: Contributions, query: Query, rho: float, bias_cost: float) -> int:
        """The clipping radius with the least rows lost plus noise, by the exponential mechanism."""
        calibration = self._pay(Charge("radius", rho * _FOR_A_RADIUS), STEPS)
        radii = np.unique(np.geomspace(STEPS, STEPS * self._max_rows, _RADII).round().astype(int))
        # Each unit of radius adds this much noise. At its limit, about a third of people are cut.
        price = _NOISE_IN_A_CELL * cells_of(query) / math.sqrt(2 * rho) / bias_cost
        price = min(price, max(self.noisy_rows, 0) / self._max_rows / 3 / bias_cost**0.5)
        # A choice that is mostly noise leans to the radius that loses nothing.
        leaning = np.arange(radii.size)[::-1] * calibration.scale * _LEANING * bias_cost
        scores = -people.losses(query, radii.tolist()) - (price * radii + leaning).astype(np.int64)
        return int(radii[self._noise.best(scores, calibration)])

    def _exact(self, queries: Sequence[Query]) -> Iterator[Array]:
        assert self._people is not None
        return (x // STEPS for x in self._people.marginals(queries, STEPS * self._max_rows))

    def _pay(self, charge: Charge, row_sensitivity: int) -> Calibration:
        self.accountant.charge(charge)
        return Calibration(row_sensitivity * self._max_rows, charge.rho)


class Curator(MarginalCurator):
    """Holds a table's cells too."""

    def __init__(
        self,
        source: Source,
        accountant: Accountant,
        noise: Noise,
        unit: PrivacyUnit,
        owners: Callable[[], Iterable[Array]] | None = None,
        one_each: tuple[Callable[[Unlisted | None], Source], float] | None = None,
        uncapped: Callable[[], tuple[Source, Array]] | None = None,
    ) -> None:
        """The last three are for a linked table, whose `source` is already capped.

        `owners` gives each part's people. `one_each` gives one row of each person, an unlisted one
        if asked, and about how many a person has. `uncapped` gives all rows and their people.
        """
        super().__init__(accountant, noise, unit.max_rows, None)
        self._one_each = one_each
        self._source, capped = unit.capped(source)
        self._owners = owners or cache(partial(unit.kept_owners, source))
        self._remarks = source.value_counts.remarks + capped
        self._counts = ExactCounts(self._source, (), ())
        self._sums = ExactSums()
        self._uncapped = partial(_uncapped, source, unit.column) if unit.column else uncapped
        self._person_sums: PersonSums | None = None
        self._shown: tuple[Sequence[str], str | None] = (), None
        self._samples: dict[int, Source] = {}
        self._histograms = ExactHistograms(self._source)
        self._varieties: dict[int, dict[Keys, int]] = {}
        self._released: set[tuple[str, str]] = set()
        """Each column and text that passed a threshold."""

    def vet(self, closed: Sequence[Column], marked: Sequence[str]) -> None:
        """Refuse the table or remark on it, before anything is spent. It answers nothing.

        `closed` have declared domains, and the numbers in `marked` have no declared decimal mark.
        """
        source, shown = self._source, self._source.shown_decimal(marked)
        self._shown = marked, shown
        vetting.check_declared(source.with_decimal(shown or source.decimal), closed)
        self._remarks += vetting.large_delta(source.value_counts.rows, self.accountant.budget.delta)

    def confidential_remarks(self) -> list[str]:
        """Exact counts of odd rows and cells since the last call. They are for the steward only."""
        remarks, self._remarks = self._remarks + self._counts.remarks, Remarks()
        return remark_lines(remarks)

    def read_with(self, decimal: str) -> None:
        """Fix the decimal mark for later questions. It reveals nothing, so it is free."""
        self._source, (marked, shown) = self._source.with_decimal(decimal), self._shown
        self._samples = {
            subsampling: x.with_decimal(decimal) for subsampling, x in self._samples.items()
        }
        self._histograms, self._varieties = ExactHistograms(self._source), {}
        self._person_sums = None
        if shown and shown != decimal[0]:
            self._remarks += vetting.misread_decimals(self._source, marked, shown)

    @property
    def decimal(self) -> str:
        """The mark that was declared, or last given to `read_with`."""
        return self._source.decimal

    def count(self, rho: float) -> int:
        calibration = self._pay(Charge("row count", rho), 1)
        self.noisy_rows = self._noisy(self._source.value_counts.rows, calibration)
        return self.noisy_rows

    def shared(self, question: Shared, rho: float) -> Array:
        """How many rows a public table has too. See `Shared.counts`."""
        calibration = self._pay(Charge("shared rows", rho), 1)
        hits = zip(*self._source.map(question.hits, question.columns), strict=True)
        exact = question.counts([np.concatenate(x) for x in hits], self._source.value_counts.rows)
        return self._noise.add(exact, calibration)

    @property
    def room(self) -> int:
        """For the distinct cells of each column of a large file. It follows from the header."""
        return limits.most_texts(len(self._source.layout.names))

    def room_taken(self, name: str, rho: float) -> int:
        """A row adds at most one distinct cell, which takes a bounded amount of `room`."""
        calibration = self._pay(Charge("types", rho), limits.MOST_ROOM)
        return self._noisy(raw.room_taken(self._source, name, self.room), calibration)

    def expect(self, questions: Sequence[Histogram]) -> None:
        """Count these in one pass, for when they are asked. It reveals nothing, so it is free."""
        self._histograms.expect(questions)

    def histogram(
        self, question: Histogram, rho: float, purpose: str, subsampling: int = 1
    ) -> Array:
        """Of about one row in `subsampling`, which are held so that they take no pass."""
        calibration = self._pay(Charge(purpose, rho), 1)
        exact = ExactHistograms(self._rows(subsampling)) if subsampling > 1 else self._histograms
        return self._noise.add(exact.counts(question), calibration)

    def fine_histogram(self, question: Histogram, rho: float, purpose: str) -> tuple[Array, float]:
        """Counts and their noise, for classes over which a person's rows are likely to spread."""
        cells = self.noisy_rows * len(self._source.layout.names)
        if self._max_rows == 1 or not 0 < cells <= _MOST_REREAD_CELLS:
            return self.histogram(question, rho, purpose), self.sigma(rho)
        people = Contributions.of_classes(self._source, question, self._owners())
        query = (View.whole(0, question.size),)
        noisy = self._clipped(people, query, Charge(purpose, rho), _FINE_BIAS_COST)
        return noisy.counts, noisy.sigma

    def weighted(
        self, question: Weighted, radius: int, rho: float, purpose: str, subsampling: int = 1
    ) -> Array:
        """The sum of the rows' vectors, each clipped to `radius`."""
        calibration = self._pay(Charge(purpose, rho), radius)
        parts = self._rows(subsampling).map(partial(question.sums, radius), question.columns)
        zeros = np.zeros(sum(map(len, question.weights)), np.int64)
        return self._noise.add(sum(parts, zeros), calibration)

    def total(self, question: Histogram, scores: Sequence[int], rho: float, purpose: str) -> int:
        """The sum of the rows' scores, where each class has one."""
        calibration = self._pay(Charge(purpose, rho), max(1, *map(abs, scores)))
        exact = self._histograms.counts(question) @ np.array(scores, np.int64)
        return self._noisy(int(exact), calibration)

    def frequent(
        self,
        question: Keys | Unlisted,
        rho: float,
        delta: float,
        purpose: str,
        subsampling: int = 1,
    ) -> dict[str, int]:
        """The keys that many rows share, with noisy counts. See `Threshold`.

        Where noise sets the bar, one row of each person may stand for all of theirs, as few people
        have as many as the noise must allow for.
        """
        calibration = self._pay(Charge(purpose, rho, delta), 1)
        source, each = self._rows(subsampling), 1.0
        if self._one_each and subsampling == 1 and calibration.scale > _NOISY * self._max_rows:
            calibration, (sample, each) = Calibration(1, rho), self._one_each
            unlisted = question if isinstance(question, Unlisted) else None
            source = sample(unlisted).with_decimal(source.decimal)
            each = 1 + (each - 1) * (unlisted.share if unlisted else 1)
        threshold = Threshold.of(calibration, delta, self.noisy_rows // subsampling // _MOST_KEYS)
        eligible = raw.frequent(source, question, threshold.floor)
        found = self._noise.above(eligible, calibration, threshold.bar)
        found = {key: round(count * each) for key, count in found.items()}
        if isinstance(question, Unlisted):
            self._released |= set(map(question.cell_of, found))
        elif question == Keys(question.column, known=question.known):
            self._released |= {(question.column, text) for text in found}
        return found

    @property
    def samples_people(self) -> bool:
        """Whether `frequent` may take one row of each person, and so sees far more than a count."""
        return self._one_each is not None

    def variety(self, question: Keys, most: float, rho: float, purpose: str) -> int:
        """How many different keys there are. A row adds at most one.

        If there may be very many (`most`, which is public), only a share of the keys is counted.
        """
        calibration, subsampling = (
            self._pay(Charge(purpose, rho), 1),
            max(int(most) // _MOST_KEYS, 1),
        )
        if question not in self._varieties.setdefault(subsampling, {}):
            self._varieties[subsampling] |= raw.varieties(self._source, question, subsampling)
        return subsampling * self._noisy(self._varieties[subsampling][question], calibration)

    def best_kept(
        self, relations: Sequence[Relation], rho: float, purpose: str, subsampling: int = 1
    ) -> int:
        """The place of a relation that many rows keep and few break."""
        calibration = self._pay(Charge(purpose, rho), raw.BREAK_COST)
        return self._noise.best(raw.scores(self._rows(subsampling), relations), calibration)

    def order_of(self, name: str, texts: Sequence[str]) -> list[str]:
        """Released levels of an ordered categorical in their order, which is public; then the rest.

        Whether any other text is a level at all may depend on one row.
        """
        levels = self._source.table.levels[name] if self._source.table else []
        places = {
            text: place for place, text in enumerate(levels) if (name, text) in self._released
        }
        return sorted(texts, key=lambda text: places.get(text, len(levels)))

    def encode(self, columns: Sequence[Column], closed: Sequence[str]) -> None:
        """Fix the codes that the questions below are about. It reveals nothing, so it is free."""
        self._counts, self._people = ExactCounts(self._source, columns, closed), None
        if self._max_rows > 1 and 0 < self.noisy_rows * len(columns) <= _MOST_HELD_CODES:
            self._people = Contributions.of(self._source, columns, closed, self._owners())

    def person_counts(self, queries: Sequence[Query], rho: float) -> list[Marginal]:
        """Counts in which each person's rows share a weight of 1, for `rho` in all.

        There are none unless people have several rows, and their codes are held.
        """
        if self._people is None:
            return []
        found, calibration = [], Calibration(PERSON, rho / max(len(queries), 1))
        for query in queries:
            self.accountant.charge(Charge("people's shares", calibration.rho))
            counts = self._noise.add(self._people.of_people(query), calibration) / PERSON
            found.append(Marginal(query, counts, calibration.scale / PERSON))
        return found

    def moments(self, embeddings: Sequence[Embedding], rho: float) -> list[SecondMoments]:
        calibration = self._pay(Charge("second moments", rho), moments_sensitivity(embeddings))
        noisy, found = self._noise.add(self._counts.moments(embeddings), calibration), []
        for embedding in embeddings:
            measured, upper = np.triu(embedding.gains) > 0, np.zeros(embedding.across.shape)
            upper[measured], noisy = np.split(noisy, [measured.sum()])
            sums = (upper + np.triu(upper, 1).T) / np.maximum(embedding.gains, 1)
            found.append(SecondMoments(embedding, sums, calibration.scale / GAIN))
        return found

    def clipped_sum(
        self,
        terms: Terms,
        question: RowVectors,
        radius: float,
        rho: float,
        purpose: str,
        subsampling: int = 1,
    ) -> Array:
        """Of the rows' vectors, each cut to `radius`. Its noise is `radius * sum_sigma(rho)`.

        Where `by_person`, each person adds the mean of all their rows' vectors, with no cap.
        """
        self.accountant.charge(Charge(purpose, rho))
        if self.by_person:
            exact = self._of_people().total(terms, question, radius, subsampling)
        else:
            assert self._max_rows == 1
            exact = self._sums.total(self._rows(subsampling), terms, question, radius)
        return self._noise.add(exact, Calibration(GRID, rho)) * (radius / GRID)

    @property
    def by_person(self) -> bool:
        """Whether a person may have several rows, which then share one weight in a sum."""
        return self._uncapped is not None

    def sum_sigma(self, rho: float) -> float:
        """The noise on a `clipped_sum` with a radius of 1."""
        return Calibration(1, rho).scale

    def _noisy(self, exact: int, calibration: Calibration) -> int:
        return int(self._noise.add(np.array([exact]), calibration)[0])

    def _of_people(self) -> PersonSums:
        if self._person_sums is None:
            assert self._uncapped is not None
            source, owners = self._uncapped()
            if source.decimal != self.decimal:
                source = source.with_decimal(self.decimal)
            self._person_sums = PersonSums(source, owners)
        return self._person_sums

    def _exact(self, queries: Sequence[Query]) -> Iterator[Array]:
        return self._counts.marginals(queries)

    def _rows(self, subsampling: int) -> Source:
        if subsampling > 1 and subsampling not in self._samples:
            self._samples = {subsampling: raw.thinned(self._source, subsampling)}
        return self._samples.get(subsampling, self._source)


def _uncapped(source: Source, column: str) -> tuple[Source, Array]:
    """All rows that have an id, and their people."""
    unit = PrivacyUnit(column, max(source.value_counts.rows, 1))
    return unit.capped(source)[0], np.concatenate(unit.kept_owners(source))


def _errors(candidates: Sequence[Candidate], exact: Iterator[Array]) -> Array:
    """Each one's L1 error less its penalty, in fractions of a row."""
    errors = []
    for start in range(0, len(candidates), _SCORED_TOGETHER):
        some = candidates[start : start + _SCORED_TOGETHER]
        guesses = _in_fractions(np.concatenate([x.guess.ravel() for x in some], dtype=float))
        gaps = abs(np.concatenate([next(exact) for _ in some]) * _FRACTIONS - guesses)
        starts = np.cumsum([0, *(x.guess.size for x in some[:-1])])
        for at, candidate in zip(starts.tolist(), some, strict=True):
            if candidate.scored is not None:
                gaps[at : at + candidate.guess.size] *= candidate.scored.ravel()
        errors.append(np.add.reduceat(gaps, starts))
    return np.concatenate(errors) - _in_fractions(np.array([x.penalty for x in candidates]))


def _in_fractions(counts: Array) -> Array:
    return np.rint(np.fmin(np.fmax(counts, 0), _LARGEST_COUNT) * _FRACTIONS).astype(np.int64)
