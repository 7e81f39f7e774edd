"""What the adaptive selectors share: choose where the model is worst, measure there, refit."""

from collections.abc import Callable, Sequence

import numpy as np

from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import Query, View
from tabveil.privacy.curator import Candidate, Curator
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import report
from tabveil.synth.generate.model import Fitter, Model

Offer = Callable[[Model, float], Sequence[Candidate]]
"""The candidates, given the model and the noise that a measurement will have."""
_LEAST_HAND, _MANY_PICKS = 50, 20
"""Of so many picks each has a hand. Fewer repeat each other less, and share fewer hands."""


class Rounds:
    def __init__(
        self, curator: Curator, evidence: Evidence, fitter: Fitter, offer: Offer, deal: bool = False
    ) -> None:
        """With `deal`, the choices of a round have separate candidates. A wide table's worst
        marginals mostly show one fault, which a few of them would mend, so that spreads the budget
        better. It is also quicker."""
        self._curator, self._evidence, self._fitter, self._offer = curator, evidence, fitter, offer
        self._deal = deal
        self.model = fitter.update()

    def play(self, rho: float, picks: int, for_choice: float) -> list[Query]:
        """One round that spends `rho`, of which `for_choice` goes to each choice."""
        curator = self._curator
        candidates = self._offer(self.model, curator.sigma(rho / picks - for_choice))
        most = min(picks, picks**2 // _MANY_PICKS, len(candidates) // _LEAST_HAND)
        hands = max(most, 1) if self._deal else 1
        chosen = curator.choose(candidates, picks, for_choice, hands)
        each = rho / len(chosen) - for_choice
        self._evidence.marginals += [
            curator.marginal(q, each, "selected marginals") for q in chosen
        ]
        self.model = self._fitter.update()
        return chosen

    def play_evenly(self, rho: float, rounds: int, picks: int, for_choices: float) -> None:
        for done in range(1, rounds + 1):
            self.play(rho / rounds, picks, for_choices / (rounds * picks))
            report("Measuring", done / rounds)


def measure_columns(curator: Curator, evidence: Evidence, rho: float, power: float = 0) -> None:
    """Each column's share of `rho` grows as its size to `power`."""
    domain = evidence.domain
    columns = domain.varied or (0,)
    weights = np.array([domain.sizes[j] for j in columns], float) ** power
    for j, weight in zip(columns, weights / weights.sum(), strict=True):
        evidence.marginals.append(curator.marginal(domain.whole(j), rho * weight, "single columns"))


def noise_penalties(guess: Array, sigma: float) -> Array:
    """The error that measuring would leave in each cell. Its three factors are judgements.

    AIM charges every cell alike. But little noise survives the fit in a nearly empty cell.
    """
    return 0.45 * np.minimum(2 * guess + 0.02 * sigma, sigma)


def noise_penalty(guess: Array, sigma: float) -> float:
    return float(noise_penalties(guess, sigma).sum())


def without_rare(marginal: Marginal) -> View:
    """The codes with a count under three deviations of the noise share one cell, as in MST."""
    codes = np.arange(marginal.counts.size)
    cells = np.where(marginal.counts < 3 * marginal.sigma, codes.size, codes)
    if (cells == codes.size).sum() == 1:
        cells = codes
    return View.merging(marginal.query[0].column, cells)
