"""The selector of RAP, GEM and Private-GSD: each round, the pairs that the model has worst."""

import itertools
import math
from typing import cast

from tabveil.measurements.evidence import Evidence
from tabveil.privacy.curator import Candidate, Curator
from tabveil.synth.generate.model import Fitter, Model, SteppedFitter
from tabveil.synth.select.rounds import Rounds, measure_columns, noise_penalty
from tabveil.synth.select.task import Task

_ONE_WAY, _SELECTION = 0.15, 0.1
_MOST_ROUNDS, _PAIRS_FOR_A_COLUMN = 10, 3
"""Ten rounds are the default in the code of RAP and of GEM. The other three are judgements."""


def measure(curator: Curator, task: Task) -> tuple[Evidence, Fitter | None]:
    domain, evidence = task.domain, task.no_evidence()
    pairs = [domain.whole(*pair) for pair in itertools.combinations(domain.varied, 2)]
    measure_columns(curator, evidence, task.rho_left() * (_ONE_WAY if pairs else 1))
    if not pairs:
        return evidence, None

    def offer(model: Model, sigma: float) -> list[Candidate]:
        rows = evidence.rows
        guesses = ((query, model.marginal(query) * rows) for query in pairs)
        return [Candidate(query, guess, noise_penalty(guess, sigma), 1) for query, guess in guesses]

    wanted = min(len(pairs), _PAIRS_FOR_A_COLUMN * len(domain.varied))
    rounds, rho = min(wanted, _MOST_ROUNDS), task.rho_left()
    fitter = cast(type[SteppedFitter], task.generator)(evidence, task.rng)
    Rounds(curator, evidence, fitter, offer).play_evenly(
        rho, rounds, math.ceil(wanted / rounds), rho * _SELECTION
    )
    return evidence, fitter
