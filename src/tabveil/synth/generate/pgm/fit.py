"""A graphical model from noisy marginals.

McKenna, Sheldon and Miklau, "Graphical-model based estimation and inference for differential
privacy". The last fit is the paper's mirror descent on squared error. It starts from a fit by
L-BFGS, which needs far fewer passes over the tree, and also serves between a selector's rounds.
"""

import numpy as np
from scipy.optimize import minimize

from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import Query, clique_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import all_cores
from tabveil.runtime.errors import ModelTooLarge
from tabveil.runtime.events import report
from tabveil.synth.generate.pgm.model import Graphical
from tabveil.synth.generate.pgm.propagation import Propagation
from tabveil.synth.generate.pgm.tree import JunctionTree

_MOST_CELLS = 20_000_000
"""A fit holds about six numbers of eight bytes for each, which makes 1 GB."""
_ROUND_STEPS, _WARM_STEPS, _FINAL_STEPS = 25, 300, 300  # Judgements.
_FIRST_RATE = 8.0  # Of the mirror descent, on shares. Its line search corrects it.
_RIDGE = 0.1  # The weight of the entropy. A judgement.
_LEAST_NOISE = 1e-5  # As a share of the rows. A judgement.


def fit(evidence: Evidence, rng: np.random.Generator) -> Graphical:
    return GraphicalFitter(evidence, rng).finish()


class GraphicalFitter:
    """The model is the product of the columns' own shares and of exp(`_logits`) of each query."""

    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None:
        self._evidence = evidence
        self._logits: dict[Query, Array] = {}
        self._shares: list[Array] = []

    def update(self) -> Graphical:
        propagation, logits = self._maximum_entropy(_ROUND_STEPS)
        return propagation.model(logits)

    def finish(self) -> Graphical:
        propagation, logits = self._maximum_entropy(_WARM_STEPS)
        rows, marginals = self._evidence.rows, self._evidence.merged()
        sigmas = np.concatenate([np.full(m.counts.size, m.sigma) for m in marginals])
        target = np.concatenate([m.counts.ravel() for m in marginals]) / rows
        logits = _mirror_descent(propagation, logits, target, (sigmas.min() / sigmas) ** 2)
        return propagation.model(logits)

    def _maximum_entropy(self, steps: int) -> tuple[Propagation, Array]:
        """L-BFGS on the dual of squared error plus a little entropy, scaled by its diagonal."""
        evidence, rows = self._evidence, self._evidence.rows
        marginals = evidence.merged()
        queries, cells = [m.query for m in marginals], [m.counts.size for m in marginals]
        self._shares = [evidence.shares(j) for j in range(len(evidence.domain))]
        propagation = Propagation(_checked_tree(evidence), self._shares, queries)
        noises = np.array([max(m.sigma / rows, _LEAST_NOISE) for m in marginals])
        ridge = np.repeat(_RIDGE * noises**2 / np.median(noises), cells)
        target = np.concatenate([self._consistent(m, rows).ravel() for m in marginals])
        scale = (np.maximum(target, 0) + np.repeat(noises, cells)) ** -0.5

        def dual(point: Array) -> tuple[float, Array]:
            fitted, log_sum = propagation.marginals(logits := point * scale)
            value = log_sum + logits @ (ridge * logits / 2 - target)
            return value, (fitted + ridge * logits - target) * scale

        known = (self._logits.get(q, np.zeros(n)) for q, n in zip(queries, cells, strict=True))
        start, limits = (
            np.concatenate([*known]) / scale,
            {"maxiter": steps, "ftol": 0, "gtol": 1e-7},
        )
        with all_cores():  # BLAS's threads cost more than they give on these vectors.
            logits = minimize(dual, start, jac=True, method="L-BFGS-B", options=limits).x * scale
        self._logits = dict(zip(queries, np.split(logits, np.cumsum(cells)), strict=False))
        return propagation, logits

    def _consistent(self, marginal: Marginal, rows: float) -> Array:
        """Its shares, moved to agree with each column's own. Disagreement slows L-BFGS."""
        shares = marginal.counts / rows
        shares += (1 - shares.sum()) / shares.size
        for axis, view in enumerate(marginal.query):
            others = tuple(i for i in range(shares.ndim) if i != axis)
            gap = view.matrix @ self._shares[view.column] - shares.sum(others)
            shares += np.expand_dims(gap, others) * view.size / shares.size
        return shares


def _mirror_descent(
    propagation: Propagation, logits: Array, target: Array, precision: Array
) -> Array:
    """The logits move against the gradient of the weighted squared error in the marginals.

    A step that fails Armijo's test is not taken, and halves the rate.
    """
    rate, fitted = _FIRST_RATE, propagation.marginals(logits)[0]
    for step in range(_FINAL_STEPS):
        gradient = precision * (fitted - target)
        trial = propagation.marginals(moved := logits - rate * gradient)[0]
        gain = (gradient * (fitted - target) - precision * (trial - target) ** 2).sum() / 2
        if gain >= (gradient * (fitted - trial)).sum() / 2:
            logits, fitted, rate = moved, trial, rate * 1.01
        else:
            rate /= 2
        report("Fitting", (step + 1) / _FINAL_STEPS)
    return logits


def _checked_tree(evidence: Evidence) -> JunctionTree:
    tree = JunctionTree.of(evidence.domain.sizes, [clique_of(m.query) for m in evidence.marginals])
    if tree.cells > _MOST_CELLS:
        raise ModelTooLarge(
            f"A graphical model of these measurements would have over {_MOST_CELLS:,} cells, and "
            "not fit in memory. Use another generator, such as 'mixture'. The generator 'pgm' "
            "suits the methods 'mst' and 'aim'."
        )
    return tree
