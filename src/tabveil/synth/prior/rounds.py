"""The default method's rounds with a prior: they measure where it is worst, until it is right."""

from functools import partial

import numpy as np

from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import View
from tabveil.measurements.significance import HINT, threshold
from tabveil.privacy.curator import Curator
from tabveil.runtime.events import report
from tabveil.synth.budget import POWER, WithPrior
from tabveil.synth.generate.by_column import by_column
from tabveil.synth.generate.model import Model
from tabveil.synth.prior.margins import allotted
from tabveil.synth.prior.trust import Trust, TrustingFitter
from tabveil.synth.select import adaptive
from tabveil.synth.select.candidates import CandidatePool, coarse
from tabveil.synth.select.rounds import Rounds, measure_columns
from tabveil.synth.select.settings import RoundSettings
from tabveil.synth.select.task import Task

_FEWER = 2
"""Times fewer picks than with no prior. Its errors are fewer, and take less noise to find."""
_QUIET = 3
"""So many picks in a row must find nothing wrong."""
_NOISE, _LEAST_ROWS = 5.5, 100
"""See `weight_of`. At any noise, a prior that is worth so few rows is not trusted."""
_SAMPLING = 4
"""The variance of a cell between two samples of one population, over its rows. It would be 2 if
people did not come in families."""
_PROOF = 6
"""A code that seems absent is counted until its rows in the prior are so many deviations."""
_CELLS = 10
"""A column is counted again in about so many. The prior divides each among its codes."""


def measure(trust: Trust, curator: Curator, task: Task) -> tuple[Evidence, TrustingFitter]:
    """It leaves a part unspent, which is larger if it stops early."""
    evidence, rho = task.no_evidence(), task.rho_left()
    measure_columns(curator, evidence, rho * WithPrior.ONE_WAY, POWER)
    settings = RoundSettings.of(task.domain, evidence.snr / WithPrior.ONE_WAY**0.5, True)
    pool = CandidatePool(evidence, settings, task.workload)
    adaptive.measure_workload(curator, evidence, pool, task, rho * WithPrior.WORKLOAD)
    fitter = TrustingFitter(trust, evidence, task.rng, settings.fit)
    rounds = Rounds(curator, evidence, fitter, partial(pool.candidates, rng=task.rng))
    each = rho * WithPrior.ROUNDS / settings.rounds
    picks, quiet = -(-settings.picks // _FEWER), 0
    for done in range(1, settings.rounds + 1):
        model, before = rounds.model, len(evidence.marginals)
        rounds.play(each, picks, each * WithPrior.CHOICES / picks)
        report("Measuring", done / settings.rounds)
        new = evidence.marginals[before:]
        quiet = 0 if _is_surprised(model, new, evidence.rows) else quiet + len(new)
        if quiet >= _QUIET and weight_of(evidence, curator) > 0.5:
            break
    report("Measuring", 1)
    return evidence, fitter


def weight_of(evidence: Evidence, curator: Curator) -> float:
    """The prior's part, from 0 to 1, of what can be known of a correlation in the median column.

    Second moments give each with a deviation of about `_NOISE` * columns * sigma / rows.
    """
    assert evidence.prior is not None
    varied, sigma = list(evidence.domain.varied), curator.sigma(curator.accountant.budget.rho)
    rows = float(np.median(evidence.prior.rows[varied]))
    return rows / (rows + max((evidence.rows / (_NOISE * len(varied) * sigma)) ** 2, _LEAST_ROWS))


def _is_surprised(model: Model, marginals: list[Marginal], rows: float) -> bool:
    """Whether any of them is further from the model than noise and sampling would put it."""
    for marginal in marginals:
        expected = model.marginal(marginal.query) * rows
        squares = (marginal.counts - expected) ** 2 / (marginal.sigma**2 + _SAMPLING * expected)
        if squares.sum() - squares.size > threshold(
            np.sqrt(2 * squares.size), HINT, len(marginals)
        ):
            return True
    return False


def recount(trust: Trust, curator: Curator, evidence: Evidence, rho: float) -> None:
    """Count the columns again for `rho`, most those that the prior has left the least sure."""
    if not trust.found or rho < 1e-3 * curator.accountant.budget.rho:
        return
    own = by_column(evidence)
    views = [coarse(own[j], j, _CELLS) for j in trust.found]
    variances = [np.diag(x.matrix @ trust.found[x.column].spread @ x.matrix.T) for x in views]
    parts = allotted(variances, (evidence.rows / curator.sigma(rho)) ** 2)
    for view, part in zip(views, parts.tolist(), strict=True):
        if part:
            evidence.marginals.append(curator.marginal((view,), rho * part, "recounts"))
    _update(trust, evidence)


def confirm(trust: Trust, curator: Curator, evidence: Evidence, most: float) -> None:
    """Among hundreds of codes some seem absent by chance. So those are counted apart, afresh."""
    asked, sizes = {}, evidence.domain.sizes
    for j in trust.found:
        absent = trust.absent(j)[0]
        rows = trust.expected[j][absent] * evidence.rows
        sigmas = trust.counted[j].sigmas[absent] * evidence.rows
        if (unsure := rows[(rows > sigmas) & (rows < 2 * _PROOF * sigmas)]).size:
            view = View.merging(j, np.where(absent, np.arange(sizes[j]), -1))
            asked[view] = (_PROOF * curator.sigma(1) / unsure.min()) ** 2
    for view, rho in asked.items() if most else ():
        rho *= min(1, most / sum(asked.values()))
        evidence.marginals.append(curator.marginal((view,), rho, "recounts"))
    if asked:
        _update(trust, evidence)


def _update(trust: Trust, evidence: Evidence) -> None:
    """A rival method has no prior in its evidence."""
    expected = trust.update(evidence)
    evidence.prior = evidence.prior and expected
