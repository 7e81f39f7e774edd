"""PrivPGD from measurements to a model.

Donhauser, Abad, Hulkund and Yang, "Privacy-preserving data release leveraging optimal transport
and particle gradient descent".
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import MAX_CELLS, Domain, cells_of, clique_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import all_cores
from tabveil.runtime.device import is_accelerated
from tabveil.runtime.events import report
from tabveil.synth.generate.particles.model import Particles
from tabveil.synth.generate.particles.problem import Descent, Force, ParticleSettings, Target
from tabveil.synth.generate.particles.projection import project
from tabveil.synth.generate.particles.seriation import code_order


def fit(
    evidence: Evidence,
    rng: np.random.Generator,
    force: Force | None = None,
    settings: ParticleSettings | None = None,
) -> Particles:
    domain = evidence.domain
    marginals = [_unmerged(x, evidence) for m in evidence.merged() for x in _small(m, domain)]
    marginals.sort(key=lambda x: x.counts.shape)  # Those of one shape share a bank of slices.
    orders = [code_order(evidence, marginals, column) for column in range(len(domain))]
    targets = _targets(evidence, marginals, orders, rng)
    if is_accelerated():
        from tabveil.synth.generate.particles.accelerated import descend
    else:
        from tabveil.synth.generate.particles.descent import descend
    run = Descent(domain.sizes, targets, settings or ParticleSettings())
    positions = descend(run, rng, force)
    codes = [
        order[np.minimum((x * order.size).astype(int), order.size - 1)]
        for x, order in zip(positions, orders, strict=True)
    ]
    return Particles(domain, np.array(codes, dtype=np.uint8))


def _small(marginal: Marginal, domain: Domain) -> list[Marginal]:
    """A coarse triple whose own grid would be too large stands as its three pairs."""
    query, counts = marginal.query, marginal.counts
    if cells_of(domain.whole(*clique_of(query))) <= MAX_CELLS:
        return [marginal]
    return [
        Marginal(query[:i] + query[i + 1 :], counts.sum(i), marginal.sigma * view.size**0.5)
        for i, view in enumerate(query)
    ]


def _unmerged(marginal: Marginal, evidence: Evidence) -> Marginal:
    """Share each merged cell among its codes, as the column's own marginal does."""
    counts = marginal.counts
    for axis, view in enumerate(marginal.query):
        if not view.is_whole:
            split = view.matrix * evidence.shares(view.column)
            split /= split.sum(axis=1, keepdims=True)
            counts = np.moveaxis(np.tensordot(counts, split, (axis, 0)), -1, axis)
    return Marginal(evidence.domain.whole(*clique_of(marginal.query)), counts, marginal.sigma)


def _targets(
    evidence: Evidence,
    marginals: list[Marginal],
    orders: list[Array],
    rng: np.random.Generator,
) -> list[Target]:
    """Each marginal, projected, and weighted by its precision. The weights average 1."""
    rows, precisions = evidence.rows, np.array([marginal.sigma**-2 for marginal in marginals])

    def target(marginal: Marginal, weight: float, rng: np.random.Generator) -> Target:
        clique = clique_of(marginal.query)
        arranged = np.ix_(*(orders[column] for column in clique))
        counts = marginal.counts[arranged]
        shares = project((counts + (rows - counts.sum()) / counts.size) / rows, rng)
        for zeros in (z for z in evidence.structural_zeros if z.query == marginal.query):
            forbidden = replace(zeros, cells=zeros.cells[arranged])
            if forbidden.is_plausible(shares):
                shares = np.where(forbidden.cells, 0, shares)
        return Target(clique, shares / shares.sum(), weight)

    targets = []
    with all_cores() as threads, ThreadPoolExecutor(threads) as pool:
        weights = precisions / precisions.mean()
        for done in pool.map(target, marginals, weights, rng.spawn(len(marginals))):
            targets.append(done)
            report("Projecting", len(targets) / len(marginals))
    return targets
