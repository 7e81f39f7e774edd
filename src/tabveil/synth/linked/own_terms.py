"""A chain takes over what the table's own model says of its columns."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tabveil.measurements.queries import Query, cells_of, clique_of
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.pairs import dependence
from tabveil.synth.linked.chain import Outcome, Term
from tabveil.synth.linked.fit import ChainFitter
from tabveil.synth.release.model import TableModel

_MOST_PARTNERS, _MOST_CELLS = 7, 6000


def add_own_terms(
    fitter: ChainFitter, outcome: Outcome, own: TableModel, drawn: Sequence[int]
) -> None:
    """The chain's first features are the columns `drawn`."""
    counted = own.evidence.estimate((drawn[outcome.feature],))
    fitter.add_shares(outcome, outcome.shares, counted.sigma / own.evidence.rows if counted else 1)
    for term, target in _targets(own, drawn, outcome):
        fitter.add(outcome, term, target)


def follow(fitter: ChainFitter, own: TableModel) -> None:
    """Move a fitted chain to a new model of its table. The links and times keep their log odds.

    A column's shares move by as much as the model's did, which keeps what the links' counts added
    to them. A pair that was counted again among the links stays as it is.
    """
    chain = fitter.walk.chain
    features = (chain.features[outcome.feature] for outcome in chain.outcomes)
    drawn = [feature.number for feature in features if feature.kind == "column"]
    for outcome in (x for x in chain.outcomes if x not in chain.clock):
        shares = own.plain.marginal(own.evidence.domain.whole(drawn[outcome.feature]))
        fitter.rebase(outcome, shares.astype(float))
        for term, target in _targets(own, drawn, outcome):
            alike = [x for x in outcome.terms if clique_of(x.query) == clique_of(term.query)]
            if [x.query for x in alike] == [term.query]:
                fitter.add(outcome, alike[0], target)
    fitter.settle(times=False)


def _targets(
    own: TableModel, drawn: Sequence[int], outcome: Outcome
) -> Iterator[tuple[Term, Array]]:
    for query in _queries(own, drawn[: outcome.feature], drawn[outcome.feature]):
        views = sorted(query, key=lambda view: drawn.index(view.column))
        target = own.plain.marginal(query).transpose([query.index(view) for view in views])
        term = Term.flat(tuple(replace(x, column=drawn.index(x.column)) for x in views))
        yield term, target.astype(float)


def _queries(own: TableModel, before: Sequence[int], last: int) -> Iterator[Query]:
    """Its closest partners among the columns before it, and the triples that were measured."""
    pairs = [own.evidence.domain.whole(*sorted((j, last))) for j in before]
    yield from sorted(pairs, key=lambda pair: -dependence(own.plain, pair))[:_MOST_PARTNERS]
    triples = {clique_of(x.query): x.query for x in own.evidence.marginals if len(x.query) == 3}
    fitting = (q for c, q in triples.items() if last in c and set(c) <= {*before, last})
    yield from itertools.islice((q for q in fitting if cells_of(q) <= _MOST_CELLS), _MOST_PARTNERS)
