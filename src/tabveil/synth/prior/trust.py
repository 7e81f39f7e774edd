"""How far the prior holds for the private table, column by column, from the noisy marginals alone.

As in Fuentes et al., "Joint Selection: Adaptively Incorporating Public Information for Private
Synthetic Data", the rounds measure where the prior is worst. What they find sets its weight.
"""

import itertools
from collections.abc import Collection, Iterator

import numpy as np

from tabveil.measurements.evidence import Evidence, Marginal, PriorMixture
from tabveil.measurements.queries import Clique
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.by_column import by_column
from tabveil.synth.generate.mixture.fit import MixtureFitter, MixtureSettings
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.prior import margins
from tabveil.synth.prior.margins import SHIFTS, Counted, Posterior

F = np.float32
_KEPT, _STRAYS = (
    x.ravel() for x in np.meshgrid([1, 0], [0, 1e-4, 4e-4, 2e-3, 1e-2, 5e-2], indexing="ij")
)
"""A column's levels of trust: whether the private rows have its associations in the prior,
and the variance of what they have besides, as `SHIFTS` are."""
_BEFOREHAND = np.where(_KEPT, 0.9, 0.1) / 6
_POOLING = 3.0
"""The columns that it takes to outweigh what is thought beforehand of all."""
_MOST_FACTOR = 4.0
"""A code's rows are weighted up so far. Its further rows are like any others."""
_SWEEPS, _REWEIGHED = 2, 0.3


class Trust:
    def __init__(self, public: Mixture, shared: Collection[int], rows: int) -> None:
        """`public` was fitted to so many `rows`, which have the columns `shared`."""
        self.public, self._rows = public, rows
        self._shared = [j for j in public.domain.varied if j in shared]
        self._blocks = np.split(public.shares.astype(float), public.domain.starts[1:-1])
        self._factors: dict[int, tuple[Array, Array | float]] = {}
        self._shifts = np.full(SHIFTS.size, 1 / SHIFTS.size)
        self.kept, self.strays = np.ones(len(self._blocks), bool), np.zeros(len(self._blocks))
        self._judged = -1
        self.found: dict[int, Posterior] = {}
        self.counted: dict[int, Counted] = {}
        self.expected: dict[int, Array] = {}
        self._variances: dict[int, float] = {}

    def update(self, evidence: Evidence) -> PriorMixture:
        """The prior, reweighted to the private table's shares, with its weight in each column."""
        own, total = by_column(evidence), evidence.rows
        sampling = 1 / total + 1 / self._rows
        self.counted = counted = {
            j: Counted.of(own[j].views(j), evidence.domain.sizes[j], total) for j in self._shared
        }
        blocks = [
            np.outer(x.shares(j), np.ones(self.public.weights.size)) for j, x in enumerate(own)
        ]
        # Afresh and briefly: where noisy counts of like columns disagree, raking would drift apart.
        self._factors = {j: (np.ones(len(self._blocks[j])), 0.0) for j in self._shared}
        for _ in range(_SWEEPS):
            weights = self._reweigh(blocks, counted, sampling)
        model = Mixture(evidence.domain, np.vstack(blocks, dtype=F), weights.astype(F))
        if len(pairs := list(_pairs(evidence, self._shared))) > self._judged:
            self._judge(model, pairs, total, sampling)
        rows, sigmas = np.zeros((2, len(blocks)))
        for j in self._shared:
            blend = max(self.strays[j], 0) if self.kept[j] else 1
            blocks[j] += blend * (self.found[j].shares[:, None] - blocks[j])
            rows[j] = 1 / (sampling + 2 * self.strays[j] + np.sum(self._factors[j][1]) / 100)
            sigmas[j] = total * np.sqrt(self.found[j].spread.diagonal().mean())
        shares = [self.found[j].shares if rows[j] else x[:, 0] for j, x in enumerate(blocks)]
        weights = self.public.weights ** (1 - _REWEIGHED) * weights**_REWEIGHED
        return PriorMixture(
            np.vstack(blocks, dtype=F),
            (weights / weights.sum()).astype(F),
            rows,
            np.concatenate(shares),
            sigmas,
        )

    def absent(self, column: int) -> tuple[Array, Array]:
        """The codes that the private table may lack, and those that it clearly does."""
        return margins.absent(self.expected[column], self.counted[column], self._variances[column])

    def _reweigh(self, blocks: list[Array], counted: dict[int, Counted], sampling: float) -> Array:
        """One sweep of raking, into `blocks`. Returns the particles' weights.

        Each column is raked to its posterior, for which the prior is what the other columns' raking
        leads one to expect. So columns that go together pool their counts.
        """
        passing = {j: self._passing(j) for j in self._shared}
        logs = np.log(self.public.weights) + sum(np.log(x) for x in passing.values())
        for j in self._shared:
            logs -= np.log(passing[j])
            block, weights = self._blocks[j], np.exp(logs - logs.max())
            expected, ordered = block @ weights / weights.sum(), self.public.domain.ordered[j]
            found = margins.posterior(expected, counted[j], ordered, sampling, self._shifts)
            factors = np.minimum(found.shares / expected, _MOST_FACTOR)
            further = np.maximum(found.shares - factors * expected, 0)
            self.found[j], self._factors[j] = found, (factors, further)
            self.expected[j] = expected
            self._variances[j] = sampling + SHIFTS[np.argmax(found.fits * self._shifts)]
            blocks[j] = factors[:, None] * block + further[:, None]
            blocks[j] /= blocks[j].sum(axis=0)
            logs += np.log(self._passing(j))
        for _ in range(5):
            chances = np.array(
                [x.fits * self._shifts / (x.fits @ self._shifts) for x in self.found.values()]
            )
            self._shifts = (chances.sum(axis=0) + _POOLING / SHIFTS.size) / (
                len(chances) + _POOLING
            )
        weights = np.exp(np.maximum(logs - logs.max(), -20))
        return weights / weights.sum()

    def _passing(self, column: int) -> Array:
        """What the column's raking multiplies each particle's weight by."""
        factors, further = self._factors[column]
        raked = factors @ self._blocks[column] + np.sum(further)
        return raked if self.kept[column] else np.ones_like(raked)

    def _judge(self, model: Mixture, pairs: list[Marginal], rows: float, sampling: float) -> None:
        """Each column's level, by belief propagation along the pairs that were measured.

        A pair that is wrong may be so by either column. The chances of the levels are estimated
        from all columns, so those that no pair has are trusted as far as the others are.
        """
        fits: dict[Clique, Array] = {}
        self._judged = len(pairs)
        for pair in pairs:
            a, b = (view.column for view in pair.query)
            fits[a, b] = fits.get((a, b), 0) + _log_likelihoods(model, pair, rows, sampling)
        fits |= {(b, a): x.T for (a, b), x in fits.items()}
        messages, usual = dict.fromkeys(fits, np.zeros(_KEPT.size)), _BEFOREHAND
        for _ in range(6):
            logs = np.tile(np.log(usual), (len(self.kept), 1))
            for (a, _), message in messages.items():
                logs[a] += message
            for a, b in fits:
                new = np.logaddexp.reduce(fits[a, b] + logs[b] - messages[b, a], axis=1)
                logs[a] += new - new.max() - messages[a, b]
                messages[a, b] = new - new.max()
            chances = np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))
            seen = sorted({a for a, _ in fits})
            usual = (chances[seen].sum(axis=0) + _POOLING * _BEFOREHAND) / (len(seen) + _POOLING)
        # A column that loses its associations loses the right ones too, so that takes clear signs.
        self.kept = chances @ _KEPT > 0.2
        self.strays = np.exp(chances @ np.log(_STRAYS + sampling / 2)) - sampling / 2


def _pairs(evidence: Evidence, columns: Collection[int]) -> Iterator[Marginal]:
    for whole in evidence.marginals:
        shared = [view.column for view in whole.query if view.column in columns]
        yield from map(whole.summed, itertools.combinations(shared, 2))


def _log_likelihoods(model: Mixture, pair: Marginal, rows: float, sampling: float) -> Array:
    """(levels of the first column, levels of the second)."""
    joint, counted = model.marginal(pair.query).astype(float), pair.counts.ravel() / rows
    chance = np.outer(joint.sum(axis=1), joint.sum(axis=0)).ravel()
    means = chance + np.outer(_KEPT, _KEPT)[..., None] * (joint.ravel() - chance)
    spreads = (_STRAYS[:, None] + _STRAYS)[..., None] * (means + chance) / 2 + sampling * means
    variances = (pair.sigma / rows) ** 2 + spreads
    return -((counted - means) ** 2 / variances + np.log(variances)).sum(axis=2) / 2


class TrustingFitter(MixtureFitter):
    """Before each round's fit, it weighs the prior again."""

    def __init__(
        self, trust: Trust, evidence: Evidence, rng: np.random.Generator, settings: MixtureSettings
    ) -> None:
        self._trust, evidence.prior = trust, trust.update(evidence)
        self._weighed = len(evidence.marginals)
        super().__init__(evidence, rng, settings)

    def update(self) -> Mixture:
        if self._weighed < (count := len(self._evidence.marginals)):
            self._evidence.prior, self._weighed = self._trust.update(self._evidence), count
            self.centre_on(self._evidence.prior)
        return super().update()
