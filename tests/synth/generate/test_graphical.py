"""The junction tree's arithmetic, against the whole joint table."""

import functools
import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabveil.measurements.queries import Domain, View, clique_of, merge_cells, shape_of
from tabveil.synth.generate.pgm import propagation
from tabveil.synth.generate.pgm.model import Graphical
from tabveil.synth.generate.pgm.tree import Factor, JunctionTree

DOMAIN = Domain((2, 3, 1, 4, 2, 3, 2), (0,) * 7)
ALL = tuple(range(7))
CLIQUES = st.lists(st.sets(st.sampled_from(ALL), min_size=1, max_size=3).map(sorted), max_size=8)


@given(CLIQUES)
def test_every_marginal_is_that_of_the_product_of_the_tables(cliques):
    tree, rng = JunctionTree.of(DOMAIN.sizes, cliques), np.random.default_rng(0)
    assert all(any(set(clique) <= set(node) for node in tree.nodes) for clique in cliques)
    tables, joint = [rng.random(tree.shape(node)) for node in tree.nodes], 1
    for node, table in zip(tree.nodes, tables, strict=True):
        joint = joint * Factor(node, table).within(ALL)
    model, log_sum = Graphical.of(tree, tables)
    assert log_sum == pytest.approx(np.log(joint.sum()))
    for clique in [(3,), *itertools.combinations(ALL, 2), (0, 3, 6), (1, 4, 5)]:
        expected = Factor(ALL, joint / joint.sum()).onto(clique)
        np.testing.assert_allclose(model.marginal(DOMAIN.whole(*clique)), expected)


@given(CLIQUES.filter(len), st.sampled_from([1, 3, 24]))
def test_compiled_propagation_gives_the_marginals_of_the_joint_table(cliques, width):
    rng = np.random.default_rng(0)
    shares = [rng.dirichlet(np.ones(size)) for size in DOMAIN.sizes]
    queries = [
        tuple(View.merging(j, np.sort(rng.integers(3, size=DOMAIN.sizes[j]))) for j in clique)
        for clique in cliques
    ]
    logits = [rng.normal(0, 3, shape_of(query)) for query in queries]
    joint = functools.reduce(np.multiply.outer, shares)
    for query, own in zip(queries, logits, strict=True):
        table = np.exp(own[np.ix_(*(view.cells for view in query))])
        joint = joint * Factor(clique_of(query), table).within(ALL)
    with mock.patch.object(propagation, "_LEAST_WIDTH", width):
        passes = propagation.Propagation(JunctionTree.of(DOMAIN.sizes, cliques), shares, queries)
    fitted, log_sum = passes.marginals(flat := np.concatenate(logits, axis=None))
    assert log_sum == pytest.approx(np.log(joint.sum()))
    whole = Factor(ALL, joint / joint.sum())
    expected = [merge_cells(whole.onto(clique_of(query)), query) for query in queries]
    np.testing.assert_allclose(fitted, np.concatenate(expected, axis=None))
    np.testing.assert_allclose(passes.model(flat).marginal(DOMAIN.whole(0, 6)), whole.onto((0, 6)))


def test_stored_nodes_that_form_a_loop_are_refused():
    nodes = np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]], np.uint8)
    with pytest.raises(ValueError, match="no junction tree"):
        Graphical.restore(
            Domain((2, 2, 2), (0, 0, 0)), {"nodes": nodes, "conditionals": np.full(12, 0.5)}
        )
