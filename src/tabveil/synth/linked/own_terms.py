"""A chain takes over what the table's own model says of its columns."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tabveil.measurements.queries import Query, cells_of, clique_of
from tabveil.synth.linked.chain import Outcome, Term
from tabveil.synth.linked.fit import ChainFitter
from tabveil.synth.release.release import Release

_MOST_PARTNERS, _MOST_CELLS = 7, 6000


def add_own_terms(
    fitter: ChainFitter, outcome: Outcome, own: Release, drawn: Sequence[int]
) -> None:
    """The chain's first features are the columns `drawn`."""
    evidence, before = own._evidence, drawn[: outcome.feature]
    counted = evidence.estimate((drawn[outcome.feature],))
    fitter.add_shares(outcome, outcome.shares, counted.sigma / evidence.rows if counted else 1)
    for query in _queries(own, before, drawn[outcome.feature]):
        views = sorted(query, key=lambda view: drawn.index(view.column))
        target = own._plain.marginal(query).transpose([query.index(view) for view in views])
        term = Term.flat(tuple(replace(x, column=drawn.index(x.column)) for x in views))
        fitter.add(outcome, term, target.astype(float))


def _queries(own: Release, before: Sequence[int], last: int) -> Iterator[Query]:
    """Its closest partners among the columns before it, and the triples that were measured."""
    pairs = [own._evidence.domain.whole(*sorted((j, last))) for j in before]

    def dependence(pair: Query) -> float:
        joint = own._plain.marginal(pair)
        return float(np.abs(joint - np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum())

    yield from sorted(pairs, key=dependence, reverse=True)[:_MOST_PARTNERS]
    triples = {clique_of(x.query): x.query for x in own._evidence.marginals if len(x.query) == 3}
    fitting = (q for c, q in triples.items() if last in c and set(c) <= {*before, last})
    yield from itertools.islice((q for q in fitting if cells_of(q) <= _MOST_CELLS), _MOST_PARTNERS)
