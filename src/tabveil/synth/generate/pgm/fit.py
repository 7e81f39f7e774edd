"""A graphical model from noisy marginals.

McKenna, Sheldon and Miklau, "Graphical-model based estimation and inference for differential
privacy". The last fit is the paper's mirror descent, in mbi. That is compiled anew for each set of
cliques, so the fits between rounds are in NumPy, and the last one starts where they end.
"""

import numpy as np
from scipy.optimize import minimize

from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import Clique, Query, clique_of, merge_cells
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import ModelTooLarge
from tabveil.synth.generate.pgm.model import Graphical
from tabveil.synth.generate.pgm.tree import Factor, JunctionTree

_MOST_CELLS = 20_000_000
"""A fit holds about fifteen numbers of eight bytes for each, which makes 2.4 GB."""
_ROUND_STEPS, _WARM_STEPS, _FINAL_STEPS = 25, 300, 300  # Judgements.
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
        return self._maximum_entropy(_ROUND_STEPS)

    def finish(self) -> Graphical:
        tree = self._maximum_entropy(_WARM_STEPS).tree
        from tabveil.synth.generate.pgm.adapter import mirror_descent

        rows, marginals = self._evidence.rows, self._evidence.merged()
        least = min(m.sigma for m in marginals)
        measured = {m.query: (m.counts / rows, (least / m.sigma) ** 2) for m in marginals}
        potentials = mirror_descent(tree.sizes, self._potentials(), measured, _FINAL_STEPS)
        return _calibrated(tree, potentials, {c: tree.home(c) for c in potentials})[0]

    def _maximum_entropy(self, steps: int) -> Graphical:
        """L-BFGS on the dual of squared error plus a little entropy, scaled by its diagonal."""
        evidence, rows = self._evidence, self._evidence.rows
        marginals = evidence.merged()
        tree = _checked_tree(evidence)
        self._shares = [evidence.shares(j) for j in range(len(evidence.domain))]
        for m in marginals:
            self._logits.setdefault(m.query, np.zeros(m.counts.shape))
        noises = np.array([max(m.sigma / rows, _LEAST_NOISE) for m in marginals])
        cells = [m.counts.size for m in marginals]
        ridge = np.repeat(_RIDGE * noises**2 / np.median(noises), cells)
        target = np.concatenate([self._consistent(m, rows).ravel() for m in marginals])
        scale = (np.maximum(target, 0) + np.repeat(noises, cells)) ** -0.5
        homes = {clique: tree.home(clique) for clique in self._potentials()}
        owners = [_owner(clique_of(m.query), list(homes)) for m in marginals]

        def model_at(point: Array) -> tuple[Graphical, float]:
            for m, part in zip(marginals, np.split(point * scale, np.cumsum(cells)), strict=False):
                self._logits[m.query] = part.reshape(m.counts.shape)
            return _calibrated(tree, self._potentials(), homes)

        def dual(point: Array) -> tuple[float, Array]:
            (model, log_sum), logits = model_at(point), point * scale
            tables = {c: Factor(c, model.beliefs[home].onto(c)) for c, home in homes.items()}
            fitted = [
                merge_cells(tables[owner].onto(clique_of(m.query)), m.query).ravel()
                for m, owner in zip(marginals, owners, strict=True)
            ]
            value = log_sum + logits @ (ridge * logits / 2 - target)
            return value, (np.concatenate(fitted) + ridge * logits - target) * scale

        start = np.concatenate([self._logits[m.query].ravel() for m in marginals]) / scale
        limits = {"maxiter": steps, "ftol": 0, "gtol": 1e-7}
        return model_at(minimize(dual, start, jac=True, method="L-BFGS-B", options=limits).x)[0]

    def _consistent(self, marginal: Marginal, rows: float) -> Array:
        """Its shares, moved to agree with each column's own. Disagreement slows L-BFGS."""
        shares = marginal.counts / rows
        shares += (1 - shares.sum()) / shares.size
        for axis, view in enumerate(marginal.query):
            others = tuple(i for i in range(shares.ndim) if i != axis)
            gap = view.matrix @ self._shares[view.column] - shares.sum(others)
            shares += np.expand_dims(gap, others) * view.size / shares.size
        return shares

    def _potentials(self) -> dict[Clique, Array]:
        """The logs of the factors, gathered on the cliques that lie within no other."""
        terms = [Factor((j,), np.log(shares)) for j, shares in enumerate(self._shares)]
        for query, logits in self._logits.items():
            for axis, view in enumerate(query):
                logits = logits if view.is_whole else logits.take(view.cells, axis)
            terms.append(Factor(clique_of(query), logits))
        potentials: dict[Clique, Array] = {}
        for term in sorted(terms, key=lambda term: -len(term.columns)):
            owner = _owner(term.columns, list(potentials))
            potentials[owner] = potentials.get(owner, 0) + term.within(owner)
        return potentials


def _owner(clique: Clique, cliques: list[Clique]) -> Clique:
    return next(filter(set(clique).issubset, cliques), clique)


def _checked_tree(evidence: Evidence) -> JunctionTree:
    tree = JunctionTree.of(evidence.domain.sizes, [clique_of(m.query) for m in evidence.marginals])
    if tree.cells > _MOST_CELLS:
        raise ModelTooLarge(
            f"A graphical model of these measurements would have over {_MOST_CELLS:,} cells, and "
            "not fit in memory. Use another generator, such as 'mixture'. The generator 'pgm' "
            "suits the methods 'mst' and 'aim'."
        )
    return tree


def _calibrated(
    tree: JunctionTree, potentials: dict[Clique, Array], homes: dict[Clique, int]
) -> tuple[Graphical, float]:
    tables = [np.zeros(tree.shape(node)) for node in tree.nodes]
    for clique, values in potentials.items():
        tables[homes[clique]] += Factor(clique, values).within(tree.nodes[homes[clique]])
    tops = [table.max() for table in tables]
    for table, top in zip(tables, tops, strict=True):
        np.exp(np.maximum(table - top, -200, out=table), out=table)
    model, log_sum = Graphical.of(tree, tables)
    return model, log_sum + sum(tops)
