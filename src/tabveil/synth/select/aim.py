"""AIM: one marginal a round, with less noise once a round teaches little.

McKenna, Mullins, Sheldon and Miklau, "AIM: an adaptive and iterative mechanism for differentially
private synthetic data".
"""

import itertools
import math
from collections import defaultdict

import numpy as np

from tabveil.measurements.evidence import Evidence
from tabveil.measurements.queries import MAX_CELLS, Clique, cells_of, clique_of
from tabveil.privacy.curator import Candidate, Curator
from tabveil.runtime.events import report
from tabveil.synth.generate.model import Model
from tabveil.synth.generate.pgm.fit import GraphicalFitter
from tabveil.synth.generate.pgm.tree import JunctionTree
from tabveil.synth.select.rounds import Rounds, measure_columns, without_rare
from tabveil.synth.select.task import Task

_MODEL_CELLS, _MOST_CANDIDATES = 400_000, 300  # Limits on a round's time. Judgements.
_ROUNDS_FOR_A_COLUMN, _MEASURING = 16, 0.9  # As in the authors' code.
_MEAN_DEVIATION = math.sqrt(2 / math.pi)  # The mean of |x| for a standard normal x.


def measure(curator: Curator, task: Task) -> tuple[Evidence, GraphicalFitter | None]:
    domain, budget = task.domain, task.rho_left()
    evidence, width = task.no_evidence(), len(domain.varied)
    if width < 2:
        measure_columns(curator, evidence, budget)
        return evidence, None
    rho, weights = budget / (_ROUNDS_FOR_A_COLUMN * width), _weights(task)
    measure_columns(curator, evidence, width * rho * _MEASURING)
    views = dict(zip(domain.varied, map(without_rare, evidence.marginals), strict=True))

    def offer(model: Model, sigma: float) -> list[Candidate]:
        """The model may grow as the budget is spent."""
        room, rows = _MODEL_CELLS * (1 - (task.rho_left() - rho) / budget), evidence.rows
        measured = {clique_of(marginal.query) for marginal in evidence.marginals}
        others = [clique for clique in weights if clique not in measured]
        drawn = (others[i] for i in np.sort(task.rng.permutation(len(others))[:_MOST_CANDIDATES]))
        fitting = [c for c in drawn if JunctionTree.of(domain.sizes, [*measured, c]).cells <= room]
        queries = {
            tuple(views[j] for j in c) if len(c) > 1 else domain.whole(*c): weights[c]
            for c in [*sorted(measured), *fitting]
        }
        return [
            Candidate(q, model.marginal(q) * rows, _MEAN_DEVIATION * sigma * cells_of(q), weight)
            for q, weight in queries.items()
        ]

    fitter = GraphicalFitter(evidence, task.rng)
    rounds, last = Rounds(curator, evidence, fitter, offer), False
    while not last:
        last = task.rho_left() < 2 * rho
        rho, before = task.rho_left() if last else rho, rounds.model
        (query,) = rounds.play(rho, 1, rho * (1 - _MEASURING))
        taught = np.abs(rounds.model.marginal(query) - before.marginal(query)).sum() * evidence.rows
        if taught <= _MEAN_DEVIATION * evidence.marginals[-1].sigma * cells_of(query):
            rho *= 4
        report("Measuring", 1 if last else 1 - task.rho_left() / budget)
    return evidence, fitter


def _weights(task: Task) -> dict[Clique, float]:
    """The workload's marginals and all within them, each weighted by its overlap with it.

    The workload is every pair by default, and a single column in it stands for its pairs.
    """
    varied = task.domain.varied
    workload = defaultdict[Clique, float](float)
    for asked, weight in (task.workload or {(j,): 1.0 for j in varied}).items():
        for more in [()] if len(asked) > 1 else [(j,) for j in varied if j not in asked]:
            workload[tuple(j for j in sorted(asked + more) if j in varied)] += weight
    interest = dict.fromkeys(varied, 1e-9)
    within: set[Clique] = {(j,) for j in varied}
    for clique, weight in workload.items():
        within.update(part for size in (2, 3) for part in itertools.combinations(clique, size))
        for j in clique:
            interest[j] += weight
    small = (c for c in sorted(within) if cells_of(task.domain.whole(*c)) <= MAX_CELLS)
    weights = {clique: sum(interest[j] for j in clique) for clique in small}
    top = max(weights.values())
    return {clique: weight / top for clique, weight in weights.items()}
