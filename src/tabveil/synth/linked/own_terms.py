"""A chain takes over what the table's own model says of its columns."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tabveil.measurements.queries import Query, View, cells_of, clique_of
from tabveil.runtime.arrays import Array
from tabveil.synth.generate.pairs import dependence
from tabveil.synth.linked.chain import Outcome, Term
from tabveil.synth.linked.fit import ChainFitter
from tabveil.synth.release.model import TableModel

_MOST_PARTNERS, _MOST_CELLS = 7, 6000
_LEAST = 0.2
"""Of an even share: the most that a key gets for having been found."""


def own_shares(own: TableModel, j: int, is_lookup: bool) -> Array:
    """Of a column's codes. A key that was found to be used keeps a share, which links can raise."""
    column, shares = own.record.columns[j], own.plain.marginal(own.evidence.domain.whole(j))
    if is_lookup and (counted := own.evidence.estimate((j,))):
        is_used = np.bincount(column.codes, column.has_role("value"), column.size) > 0
        least = min(counted.sigma / max(own.evidence.rows, 1), _LEAST / is_used.sum().clip(1))
        shares = np.maximum(shares, least * is_used)
    return shares.astype(float) / shares.sum()


def add_own_terms(
    fitter: ChainFitter, outcome: Outcome, own: TableModel, drawn: Sequence[int], first: int
) -> None:
    """The chain's first features are the columns `drawn`. Those before `first` get no terms."""
    counted = own.evidence.estimate((drawn[outcome.feature],))
    fitter.add_shares(outcome, outcome.shares, counted.sigma / own.evidence.rows if counted else 1)
    for query in _queries(own, drawn[first : outcome.feature], drawn[outcome.feature]):
        fitter.add(outcome, _term(query, drawn), _table(own, query, drawn))


def follow(fitter: ChainFitter, before: TableModel, after: TableModel) -> None:
    """Give a fitted chain targets that differ from its marginals as much as the two models do.

    That keeps what the links' counts added to them. A stopped run's file has no model `before`,
    but the chain still has its shares.
    """
    chain, targets = fitter.walk.chain, []
    drawn = [feature.number for feature in chain.features if feature.kind == "column"]
    for outcome in (x for x in chain.outcomes if x not in chain.clock and x.feature < len(drawn)):
        column, terms = drawn[outcome.feature], {x.query: x for x in reversed(outcome.terms)}
        joint = _queries(after, drawn[: outcome.feature], column)
        for query in (after.evidence.domain.whole(column), *joint):
            if term := terms.get(_term(query, drawn).query):
                now, new = fitter.expected(outcome, term), _table(after, query, drawn)
                if before.model or before.guide:
                    old = _table(before, query, drawn)
                else:
                    old = now if term.given else outcome.shares
                target = np.maximum(now + new - old, np.minimum(now, new) / 4)
                targets.append((outcome, term, target / target.sum()))
    for outcome, term, target in targets:
        fitter.retarget(outcome, term, target)


def _term(query: Query, drawn: Sequence[int]) -> Term:
    views = (View(drawn.index(view.column), view.cells) for view in query)
    return Term.flat(tuple(sorted(views, key=lambda view: view.column)))


def _table(own: TableModel, query: Query, drawn: Sequence[int]) -> Array:
    """The model's marginal, with its axes in the order of `_term`."""
    axes = np.argsort([drawn.index(view.column) for view in query])
    return own.plain.marginal(query).transpose(axes.tolist()).astype(float)


def _queries(own: TableModel, before: Sequence[int], last: int) -> Iterator[Query]:
    """Its closest partners among the columns before it, and the triples that were measured."""
    pairs = [own.evidence.domain.whole(*sorted((j, last))) for j in before]
    yield from sorted(pairs, key=lambda pair: -dependence(own.plain, pair))[:_MOST_PARTNERS]
    triples = {clique_of(x.query): x.query for x in own.evidence.marginals if len(x.query) == 3}
    fitting = (q for c, q in triples.items() if last in c and set(c) <= {*before, last})
    yield from itertools.islice((q for q in fitting if cells_of(q) <= _MOST_CELLS), _MOST_PARTNERS)
