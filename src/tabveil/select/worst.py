"""The selector of RAP, GEM and Private-GSD: each round, the pairs that the model has worst."""

import itertools
import math

from tabveil.generate.model import Fitter, Model
from tabveil.measurements import Evidence
from tabveil.privacy.curator import Candidate, Curator
from tabveil.select.rounds import Rounds, measure_columns, toll
from tabveil.select.task import Task

_ONE_WAY, _SELECTION = 0.15, 0.1
_MOST_ROUNDS, _PAIRS_FOR_A_COLUMN = 10, 3


def measure(curator: Curator, task: Task) -> tuple[Evidence, Fitter | None]:
    domain, ledger = task.domain, curator.ledger
    evidence = Evidence(domain, voids=task.voids)
    pairs = [domain.whole(*pair) for pair in itertools.combinations(domain.varied, 2)]
    measure_columns(curator, evidence, ledger.rho_left * (_ONE_WAY if pairs else 1))
    if not pairs:
        return evidence, None

    def offer(model: Model, sigma: float) -> list[Candidate]:
        rows = evidence.rows
        guesses = ((query, model.marginal(query) * rows) for query in pairs)
        return [Candidate(query, guess, toll(guess, sigma), 1) for query, guess in guesses]

    wanted = min(len(pairs), _PAIRS_FOR_A_COLUMN * len(domain.varied))
    rounds, rho = min(wanted, _MOST_ROUNDS), ledger.rho_left
    fitter = task.generator.Fitter(evidence, task.rng)
    Rounds(curator, evidence, fitter, offer).play_evenly(
        rho, rounds, math.ceil(wanted / rounds), rho * _SELECTION, task.progress
    )
    return evidence, fitter
