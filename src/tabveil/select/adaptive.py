"""The default selector: measure, fit, and measure again where the fit is worst."""

import numpy as np

from tabveil.compiled import all_cores
from tabveil.generate.mixture.fit import Fitter
from tabveil.generate.model import Model
from tabveil.measurements import Domain, Evidence, clarity_of
from tabveil.privacy.curator import Curator
from tabveil.select.candidates import Menu
from tabveil.select.embedding import axes, embedding
from tabveil.select.plan import Plan
from tabveil.select.task import Task

_COUNT_SHARES = (0.002, 0.025)
_LEAST_CLARITY = 24
"""Below it, the budget does more for the pairs if it all goes to the single columns."""
_WORKLOAD_SHARE = 0.3
_FIRST_STEPS, _ROUND_STEPS = 10, 30


def measure(curator: Curator, task: Task) -> tuple[Evidence, Model | None]:
    # Between fits too: BLAS threads that wait for more work would spin beside the kernels' own.
    with all_cores():
        return _measure(curator, task)


def _measure(curator: Curator, task: Task) -> tuple[Evidence, Model | None]:
    domain, ledger = task.domain, curator.ledger
    evidence = Evidence(domain, voids=task.voids)
    clarity = _clarity(curator, domain) if len(domain.varied) > 1 else 0
    rho = ledger.rho_left
    if clarity < _LEAST_CLARITY:
        _measure_columns(curator, evidence, rho)
        return evidence, None
    plan = Plan.of(domain, clarity)
    _measure_columns(curator, evidence, rho * plan.one_way)

    menu = Menu(evidence, plan, task.workload)
    _measure_workload(curator, evidence, menu, task, ledger.rho_left * _WORKLOAD_SHARE)

    for_moments = rho * plan.moments * (len(axes(domain)) > 1)
    for_choice = rho * plan.selection / (plan.rounds * plan.picks)
    fitter = Fitter(evidence, task.rng, plan.fit)
    model = fitter.fit(_FIRST_STEPS)
    for done in range(plan.rounds):
        for_round = (ledger.rho_left - for_moments) / (plan.rounds - done)
        sigma = curator.sigma(for_round / plan.picks - for_choice)
        chosen = curator.choose(menu.candidates(model, sigma, task.rng), plan.picks, for_choice)
        each = for_round / len(chosen) - for_choice
        evidence.marginals += [curator.marginal(q, each, "selected marginals") for q in chosen]
        model = fitter.fit(_ROUND_STEPS)
        task.progress("Measuring", (done + 1) / plan.rounds)
    if for_moments:
        noise = curator.sigma(ledger.rho_left) / evidence.rows
        evidence.moments = curator.moments(
            embedding(model, domain, noise, task.rng), ledger.rho_left
        )
    return evidence, fitter.finish(task.progress)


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


def _measure_columns(curator: Curator, evidence: Evidence, rho: float) -> None:
    """Shares that grow as size^(2/3) give the least total error."""
    domain = evidence.domain
    columns = domain.varied or (0,)
    weights = np.array([domain.sizes[j] for j in columns]) ** (2 / 3)
    for j, weight in zip(columns, weights / weights.sum(), strict=True):
        evidence.marginals.append(curator.marginal(domain.whole(j), rho * weight, "single columns"))
