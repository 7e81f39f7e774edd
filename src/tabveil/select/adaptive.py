"""The default selector: measure, fit, and measure again where the fit is worst."""

import itertools
from dataclasses import dataclass

import numpy as np

from tabveil.generate.mixture.fit import Fitter, Settings
from tabveil.measurements import Domain, Embedding, Evidence, View, cells_of
from tabveil.privacy.curator import Candidate, Curator


@dataclass(frozen=True)
class Plan:
    one_way: float = 0.05
    selection: float = 0.05
    moments: float = 0.05
    rounds: int = 8
    picks: float = 0.5
    round_steps: int = 80
    final_steps: int = 300
    toll: float = 0.4
    max_cells: int = 6000
    levels: tuple = (4, 10)
    whiten: float = 0.0
    clip: float = 1.0
    triple: float = 1.0
    mix: float = 0.5
    grow: float = 1.0
    coarse: float = 1.0
    quad: int = 0


def coarsen(column, shares, ordered, size, mix):
    cells = np.zeros(len(shares), int)
    if ordered:
        mass = shares[:ordered] ** mix
        middle = (np.cumsum(mass) - mass / 2) / mass.sum()
        cells[:ordered] = np.unique((middle * size).astype(int), return_inverse=True)[1]
        cells[ordered:] = cells.max() + 1 + np.arange(len(shares) - ordered)
    else:
        rank = np.argsort(np.argsort(-shares))
        if len(shares) > size and shares[rank >= size - 1].sum() < 0.2:
            cells = np.minimum(rank, size - 1)
        else:
            cells = np.arange(len(shares))
    return View(column, tuple(cells.tolist()))


def embed(model, domain, rows, sigma, plan, rng):
    columns = [j for j in range(len(domain)) if domain.ordered[j] > 1 or domain.sizes[j] == 2]
    scores = []
    for j in columns:
        p = model.marginal(domain.whole(j))
        x = (np.arange(p.size) + 0.5) / p.size
        x = x - p @ x
        scores.append(x / (np.sqrt(p @ x**2) + 0.01) ** plan.whiten)
    codes = model.draws(50000, rng)
    norms = np.sqrt(sum(s[codes[j]] ** 2 for j, s in zip(columns, scores)))
    radius = np.quantile(norms, 1 - min(0.2, plan.clip * sigma * len(columns) / rows))
    return Embedding(
        tuple(columns),
        tuple(
            tuple(np.clip(np.rint(s / radius * 1000), -4096, 4096).astype(int).tolist())
            for s in scores
        ),
        400,
        1000,
    )


def adaptive(curator: Curator, domain: Domain, rng, plan: Plan, settings: Settings, log=None):
    rho, d = curator.ledger.rho_left, len(domain)
    evidence = Evidence(domain)
    w = np.array(domain.sizes) ** (2 / 3)
    for j in range(d):
        evidence.marginals.append(
            curator.marginal(domain.whole(j), rho * plan.one_way * w[j] / w.sum(), "one")
        )
    fitter = Fitter(evidence, rng, settings)
    model = fitter.fit(10)
    picks = max(1, round(plan.picks * d))
    ladders = [[domain.whole(j)[0] for j in range(d)]]
    for size in plan.levels:
        ladders.append(
            [
                coarsen(j, evidence.shares(j), domain.ordered[j], size, plan.mix)
                if domain.sizes[j] > size * 1.3
                else domain.whole(j)[0]
                for j in range(d)
            ]
        )
    queries = list(
        dict.fromkeys(
            q
            for views in ladders
            for k in (2, 3)
            for q in itertools.combinations(views, k)
            if cells_of(q) <= plan.max_cells
        )
    )
    if plan.quad:
        queries = list(
            dict.fromkeys(
                queries
                + [
                    (a[i], b[j])
                    for a in ladders
                    for b in ladders
                    for i, j in itertools.combinations(range(d), 2)
                ]
            )
        )
    growth = plan.grow ** np.linspace(0, 1, plan.rounds)
    growth /= growth.sum()
    for r in range(plan.rounds):
        each = rho * (1 - plan.one_way - plan.selection - plan.moments) * growth[r] / picks
        sigma, rows = curator.sigma(each), evidence.rows
        candidates = []
        for q in queries:
            guess = model.marginal(q) * rows
            toll = plan.toll * np.minimum(2 * guess + 0.02 * sigma, sigma).sum()
            weight = (plan.triple if len(q) == 3 else 1) * (
                1 if all(v.is_whole for v in q) else plan.coarse
            )
            candidates.append(
                Candidate(q, guess, toll, weight / max(1, plan.triple) / max(1, plan.coarse))
            )
        chosen = curator.choose(candidates, picks, rho * plan.selection * growth[r] / picks)
        for q in chosen:
            evidence.marginals.append(curator.marginal(q, each * picks / len(chosen), "m"))
        model = fitter.fit(plan.round_steps)
    if plan.moments:
        left = curator.ledger.rho_left
        evidence.moments = curator.moments(
            embed(model, domain, evidence.rows, curator.sigma(left), plan, rng), left
        )
    return evidence, fitter.fit(plan.final_steps)
