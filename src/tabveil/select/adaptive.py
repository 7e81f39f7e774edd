"""The default selector: measure, fit, and measure again where the fit is worst."""

from functools import partial

from tabveil.generate.mixture.fit import Fitter
from tabveil.measurements import Domain, Evidence, clarity_of
from tabveil.privacy.curator import Curator
from tabveil.select.candidates import Menu
from tabveil.select.embedding import axes, embedding
from tabveil.select.plan import Plan
from tabveil.select.rounds import Rounds, measure_columns
from tabveil.select.task import Task

_COUNT_SHARES = (0.002, 0.025)
_LEAST_CLARITY = 24
"""Below it, the budget does more for the pairs if it all goes to the single columns."""
_WORKLOAD_SHARE = 0.3
_POWER = 2 / 3


def measure(curator: Curator, task: Task) -> tuple[Evidence, Fitter | None]:
    domain, ledger = task.domain, curator.ledger
    evidence = Evidence(domain, voids=task.voids)
    clarity = _clarity(curator, domain) if len(domain.varied) > 1 else 0
    rho = ledger.rho_left
    if clarity < _LEAST_CLARITY:
        measure_columns(curator, evidence, rho, _POWER)
        return evidence, None
    plan = Plan.of(domain, clarity)
    measure_columns(curator, evidence, rho * plan.one_way, _POWER)

    menu = Menu(evidence, plan, task.workload)
    _measure_workload(curator, evidence, menu, task, ledger.rho_left * _WORKLOAD_SHARE)

    for_moments = rho * plan.moments * (len(axes(domain)) > 1)
    fitter = Fitter(evidence, task.rng, plan.fit)
    rounds = Rounds(curator, evidence, fitter, partial(menu.candidates, rng=task.rng))
    rounds.play_evenly(
        ledger.rho_left - for_moments, plan.rounds, plan.picks, rho * plan.selection, task.progress
    )
    if for_moments:
        noise = curator.sigma(ledger.rho_left) / evidence.rows
        evidence.moments = curator.moments(
            embedding(rounds.model, domain, noise, task.rng), ledger.rho_left
        )
    return evidence, fitter


def _clarity(curator: Curator, domain: Domain) -> float:
    """From a cheap count of the rows, or from a dearer one if that was mostly noise."""
    for share in _COUNT_SHARES:
        rho = curator.ledger.rho_left * share
        if (rows := curator.count(rho)) > 4 * curator.sigma(rho):
            break
    return clarity_of(domain, rows, curator.sigma(curator.ledger.rho_left))


def _measure_workload(
    curator: Curator, evidence: Evidence, menu: Menu, task: Task, rho: float
) -> None:
    """The pairs and triples that the user named need no selecting."""
    varied, top = set(task.domain.varied), max(task.workload.values(), default=1)
    asked = {
        clique: max(weight / top, 1e-3) ** (2 / 3)
        for clique, weight in task.workload.items()
        if len(clique) > 1 and varied.issuperset(clique)
    }
    for clique, weight in asked.items():
        each = rho * weight / sum(asked.values())
        query = menu.affordable(clique, curator.sigma(each))
        evidence.marginals.append(curator.marginal(query, each, "selected marginals"))
