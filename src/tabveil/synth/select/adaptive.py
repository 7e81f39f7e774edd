"""The default selector: measure, fit, and measure again where the fit is worst."""

from functools import partial

from tabveil.measurements.evidence import Evidence, signal_to_noise
from tabveil.measurements.queries import Domain
from tabveil.privacy.curator import Curator
from tabveil.synth.generate.mixture.fit import MixtureFitter
from tabveil.synth.select.candidates import CandidatePool
from tabveil.synth.select.embedding import axes, embedding
from tabveil.synth.select.plan import Plan
from tabveil.synth.select.rounds import Rounds, measure_columns
from tabveil.synth.select.task import Task

_COUNT_SHARES = (0.002, 0.025)  # Of the budget, for a first count and a second. Judgements.
_WORKLOAD_SHARE = 0.3  # Of what the single columns leave. A judgement.
_LEAST_SELECTED = 0.25  # Of what those two leave, for the marginals that are chosen. A judgement.
_LEAST_SNR = 24
"""Below it, independent columns give the better pairs. Chosen on the benchmark tables."""
_POWER = 2 / 3
"""An error of cells / √rho, summed over marginals, is least when rho grows as cells^(2/3)."""


def measure(curator: Curator, task: Task) -> tuple[Evidence, MixtureFitter | None]:
    domain, accountant, evidence = task.domain, curator.accountant, task.no_evidence()
    snr = _noisy_snr(curator, domain) if len(domain.varied) > 1 else 0
    rho = accountant.rho_left
    if snr < _LEAST_SNR:
        measure_columns(curator, evidence, rho, _POWER)
        return evidence, None
    plan = Plan.of(domain, snr, task.learnt)
    measure_columns(curator, evidence, rho * plan.one_way, _POWER)

    pool = CandidatePool(evidence, plan, task.workload)
    _measure_workload(curator, evidence, pool, task, accountant.rho_left * _WORKLOAD_SHARE)

    for_moments, for_choices = rho * plan.moments * (len(axes(domain)) > 1), rho * plan.selection
    # With much noise or a workload, these two could take all that the single columns left.
    room = min(1, (1 - _LEAST_SELECTED) * accountant.rho_left / (for_moments + for_choices))
    for_moments, for_choices = room * for_moments, room * for_choices
    fitter = MixtureFitter(evidence, task.rng, plan.fit)
    rounds = Rounds(curator, evidence, fitter, partial(pool.candidates, rng=task.rng))
    for_rounds = accountant.rho_left - for_moments
    rounds.play_evenly(for_rounds, plan.rounds, plan.picks, for_choices, task.progress)
    if for_moments:
        noise = curator.sigma(accountant.rho_left) / evidence.rows
        evidence.moments = curator.moments(
            embedding(rounds.model, domain, noise, task.rng), accountant.rho_left
        )
    return evidence, fitter


def _noisy_snr(curator: Curator, domain: Domain) -> float:
    """From a cheap count of the rows, or from a dearer one if that was mostly noise."""
    for share in _COUNT_SHARES:
        rho = curator.accountant.rho_left * share
        if (rows := curator.count(rho)) > 4 * curator.sigma(rho):
            break
    return signal_to_noise(domain, rows, curator.sigma(curator.accountant.rho_left))


def _measure_workload(
    curator: Curator, evidence: Evidence, pool: CandidatePool, task: Task, rho: float
) -> None:
    """The pairs and triples that the user named need no selecting."""
    varied, top = set(task.domain.varied), max(task.workload.values(), default=1)
    asked = {
        clique: max(weight / top, 1e-3) ** _POWER
        for clique, weight in task.workload.items()
        if len(clique) > 1 and varied.issuperset(clique)
    }
    for clique, weight in asked.items():
        each = rho * weight / sum(asked.values())
        query = pool.affordable(clique, curator.sigma(each))
        evidence.marginals.append(curator.marginal(query, each, "selected marginals"))
