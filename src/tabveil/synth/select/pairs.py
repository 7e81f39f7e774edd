"""PrivPGD's selector: every pair of columns, with equal noise."""

import itertools

from tabveil.measurements.evidence import Evidence
from tabveil.privacy.curator import Curator
from tabveil.runtime.events import report
from tabveil.synth.select.task import Task


def measure(curator: Curator, task: Task) -> tuple[Evidence, None]:
    columns = task.domain.varied or (0,)
    cliques = list(itertools.combinations(columns, min(2, len(columns))))
    each = task.rho_left() / len(cliques)
    evidence = task.no_evidence()
    for done, clique in enumerate(cliques, 1):
        evidence.marginals.append(curator.marginal(task.domain.whole(*clique), each, "all pairs"))
        report("Measuring", done / len(cliques))
    return evidence, None
