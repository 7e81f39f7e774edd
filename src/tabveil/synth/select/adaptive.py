"""The default selector: measure, fit, and measure again where the fit is worst."""

from functools import partial

from tabveil.measurements.evidence import Evidence, signal_to_noise
from tabveil.measurements.significance import SURE, threshold
from tabveil.privacy.curator import Curator
from tabveil.synth.budget import COUNTS, POWER, Marginals
from tabveil.synth.generate.mixture.fit import MixtureFitter
from tabveil.synth.select.candidates import CandidatePool
from tabveil.synth.select.rounds import Rounds, measure_columns
from tabveil.synth.select.settings import RoundSettings
from tabveil.synth.select.task import Task

_LEAST_SNR = 24
"""Below it, independent columns give the better pairs. Chosen on the benchmark tables."""


def measure(curator: Curator, task: Task) -> tuple[Evidence, MixtureFitter | None]:
    """If it fits a model, it leaves the share of the second moments unspent."""
    domain, evidence = task.domain, task.no_evidence()
    snr = _noisy_snr(curator, task) if len(domain.varied) > 1 else 0
    rho = task.rho_left()
    if snr < _LEAST_SNR:
        measure_columns(curator, evidence, rho, POWER)
        return evidence, None
    shares = Marginals.of(snr, task.learnt, any(len(clique) == 1 for clique in task.workload))
    settings = RoundSettings.of(domain, snr, task.learnt)
    measure_columns(curator, evidence, rho * shares.one_way, POWER)

    pool = CandidatePool(evidence, settings, task.workload)
    measure_workload(curator, evidence, pool, task, task.rho_left() * shares.workload)

    # Moments pay for the cap on a person's rows, and marginals only for a radius.
    for_moments = rho * (min(shares.moments, 0.1) if curator.samples_people else shares.moments)
    for_choices = rho * shares.selection
    # With much noise or a workload, these two could take all that the single columns left.
    room = min(1, (1 - shares.least_chosen) * task.rho_left() / (for_moments + for_choices))
    for_moments, for_choices = room * for_moments, room * for_choices
    fitter = MixtureFitter(evidence, task.rng, settings.fit)
    rounds = Rounds(curator, evidence, fitter, partial(pool.candidates, rng=task.rng), deal=True)
    for_rounds = task.rho_left() - for_moments
    rounds.play_evenly(for_rounds, settings.rounds, settings.picks, for_choices)
    return evidence, fitter


def _noisy_snr(curator: Curator, task: Task) -> float:
    """From a cheap count of the rows, or from a dearer one if that was mostly noise."""
    for share in COUNTS:
        rho = task.rho_left() * share
        if (rows := curator.count(rho)) > threshold(curator.sigma(rho), SURE):
            break
    return signal_to_noise(task.domain, rows, curator.sigma(task.rho_left()))


def measure_workload(
    curator: Curator, evidence: Evidence, pool: CandidatePool, task: Task, rho: float
) -> None:
    """The pairs and triples that the user named need no selecting."""
    varied, top = set(task.domain.varied), max(task.workload.values(), default=1)
    asked = {
        clique: max(weight / top, 1e-3) ** POWER
        for clique, weight in task.workload.items()
        if len(clique) > 1 and varied.issuperset(clique)
    }
    for clique, weight in asked.items():
        each = rho * weight / sum(asked.values())
        query = pool.affordable(clique, curator.sigma(each))
        evidence.marginals.append(curator.marginal(query, each, "selected marginals"))
