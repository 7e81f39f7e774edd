"""MST: a spanning tree of the pairs that are furthest from independent.

McKenna, Miklau and Sheldon, "Winning the NIST contest: a scalable and general approach to
differentially private synthetic data". Each of its three steps has a third of the budget.
"""

import itertools

import numpy as np

from tabveil.measurements.evidence import Evidence
from tabveil.measurements.queries import clique_of
from tabveil.privacy.curator import Candidate, Curator
from tabveil.runtime.events import report
from tabveil.synth.select.rounds import measure_columns, without_rare
from tabveil.synth.select.task import Task


def measure(curator: Curator, task: Task) -> tuple[Evidence, None]:
    evidence, edges = task.no_evidence(), len(task.domain.varied) - 1
    measure_columns(curator, evidence, task.rho_left() / (3 if edges > 0 else 1))
    if edges < 1:
        return evidence, None
    views, rows = [without_rare(marginal) for marginal in evidence.marginals], evidence.rows
    shares = {view: view.matrix @ evidence.shares(view.column) for view in views}
    candidates = [
        Candidate((a, b), rows * np.outer(shares[a], shares[b]), penalty=0, weight=1)
        for a, b in itertools.combinations(views, 2)
    ]
    each, component = task.rho_left() / (2 * edges), np.arange(len(task.domain))
    for done in range(1, edges + 1):
        joining = [c for c in candidates if len({component[v.column] for v in c.query}) == 2]
        (query,) = curator.choose(joining, 1, each)
        evidence.marginals.append(curator.marginal(query, each, "selected marginals"))
        a, b = clique_of(query)
        component[component == component[b]] = component[a]
        report("Measuring", done / edges)
    return evidence, None
