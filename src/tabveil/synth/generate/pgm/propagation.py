"""Hugin's belief propagation, compiled, for the thousands of passes that a fit makes on one tree.

A node's table is laid out as rows, whose columns are its last few axes. A factor is *linked* to it
by the factor's entries for each distinct row, so that both multiplying by the factor and summing
onto it are loops over whole rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tabveil.measurements.queries import Clique, Query, View, cells_of, clique_of, offsets_of
from tabveil.runtime.arrays import Array
from tabveil.runtime.compiled import kernel
from tabveil.synth.generate.pgm.model import Graphical
from tabveil.synth.generate.pgm.tree import Factor, JunctionTree

_LEAST_WIDTH = 24
"""Of a row, so that its loop fills a few vectors."""
_LEAST_LOGIT, _TINY = -150.0, 1e-300


class _Links(NamedTuple):
    nodes: Array
    """For each node: its start among the tables, rows, width, and the range of its links. Its
    separator is its first link, and is followed by its queries and its children's separators."""
    links: Array
    """For each link: its starts in `slots` and `entries`, its entries, and the start and the size
    of its factor."""
    slots: Array
    """For each of the node's rows, where its entries start among the link's."""
    entries: Array
    """Places in the factors, which lie end to end: the queries, and then the separators."""


class Propagation:
    """Of the product of the columns' `shares` and of exp(logits) on each of `queries`."""

    def __init__(self, tree: JunctionTree, shares: Sequence[Array], queries: Sequence[Query]):
        self._tree, self._cells = tree, np.array([cells_of(query) for query in queries])
        whole = [View.whole(j, size) for j, size in enumerate(tree.sizes)]
        factors = [*queries, *(tuple(whole[j] for j in shared) for shared in tree.separators)]
        members = [[len(queries) + i] for i in range(len(tree.nodes))]
        for k, query in enumerate(queries):
            members[tree.home(clique_of(query))].append(k)
        for own, children in zip(members, tree.children, strict=True):
            own += [len(queries) + child for child in children]
        self._links = _linked(tree, factors, members)
        self._base = np.ones(tree.cells)
        for j, own_shares in enumerate(shares):
            home = tree.home([j])
            self._split(self._base)[home] *= Factor((j,), own_shares).within(tree.nodes[home])
        self._tables, self._starts = np.empty(tree.cells), np.cumsum(self._cells) - self._cells
        self._values = np.ones(sum(map(cells_of, factors)))

    def marginals(self, logits: Array) -> tuple[Array, float]:
        """The queries' shares, end to end as `logits` are, and the log of the product's sum."""
        tops = np.maximum.reduceat(logits, self._starts)
        np.exp(
            np.maximum(logits - tops.repeat(self._cells), _LEAST_LOGIT), self._values[: logits.size]
        )
        sums = np.zeros_like(self._values)
        log_sum = _propagate(*self._links, self._base, self._tables, self._values, sums)
        return sums[: logits.size], log_sum + tops.sum()

    def model(self, logits: Array) -> Graphical:
        self.marginals(logits)
        tree, conditionals = self._tree, []
        for node, shared, table in zip(
            tree.nodes, tree.separators, self._split(self._tables), strict=True
        ):
            sums = Factor(shared, Factor(node, table).onto(shared) + _TINY)
            conditionals.append(Factor(node, table / sums.within(node)))
        return Graphical(tree, conditionals)

    def _split(self, flat: Array) -> list[Array]:
        pairs = zip(self._tree.nodes, np.split(flat, self._links.nodes[1:, 0]), strict=True)
        return [part.reshape(self._tree.shape(node)) for node, part in pairs]


def _linked(tree: JunctionTree, factors: Sequence[Query], members: list[list[int]]) -> _Links:
    starts = np.cumsum([0, *map(cells_of, factors)])
    links: list[list[int]] = []
    nodes, slots, entries, ends = [], [], [], np.zeros(3, np.int64)
    for node, own in zip(tree.nodes, members, strict=True):
        cut = len(node)
        while cut and math.prod(tree.shape(node[cut:])) < _LEAST_WIDTH:
            cut -= 1
        rows, width = math.prod(tree.shape(node[:cut])), math.prod(tree.shape(node[cut:]))
        nodes.append([ends[0], rows, width, len(links), len(links) + len(own)])
        for k in own:
            distinct, slot = np.unique(_places(tree, node[:cut], factors[k]), return_inverse=True)
            slots.append(slot * width)
            entries.append(
                np.add.outer(distinct + starts[k], _places(tree, node[cut:], factors[k]))
            )
            links.append([ends[1], ends[2], entries[-1].size, starts[k], cells_of(factors[k])])
            ends[1:] += rows, entries[-1].size
        ends[0] += rows * width
    flat = (np.concatenate(x, axis=None).astype(np.uint32) for x in (slots, entries))
    return _Links(np.array(nodes), np.array(links), *flat)


def _places(tree: JunctionTree, columns: Clique, factor: Query) -> Array:
    """For each cell of a table on `columns`, how far they move in the factor."""
    offsets = dict(zip(clique_of(factor), offsets_of(factor), strict=True))
    places = np.zeros(1, np.int64)
    for j in columns:
        step = offsets[j] if j in offsets else np.zeros(tree.sizes[j], np.int64)
        places = np.add.outer(places, step).ravel()
    return places


@kernel
def _multiply(table: Array, slots: Array, entries: Array, values: Array, work: Array) -> None:
    for i in range(entries.size):
        work[i] = values[entries[i]]
    for row in range(len(table)):
        for k in range(table.shape[1]):
            table[row, k] *= work[slots[row] + np.uint64(k)]


@kernel
def _sum(table: Array, slots: Array, entries: Array, sums: Array, work: Array) -> None:
    for i in range(entries.size):
        work[i] = 0
    for row in range(len(table)):
        for k in range(table.shape[1]):
            work[slots[row] + np.uint64(k)] += table[row, k]
    for i in range(entries.size):
        sums[entries[i]] += work[i]


@kernel
def _propagate(
    nodes: Array,
    links: Array,
    slots: Array,
    entries: Array,
    base: Array,
    tables: Array,
    values: Array,
    sums: Array,
) -> float:
    """Leaves each node's distribution in `tables`, and each factor's in `sums`.

    On the way up a separator's `values` are its message, scaled to a top of 1. On the way down they
    are its distribution over what the child summed to.
    """
    log_sum, tops, work = 0.0, np.empty(len(nodes)), np.empty(links[:, 2].max())
    for turn in range(2 * len(nodes)):
        is_up = turn < len(nodes)
        i = len(nodes) - 1 - turn if is_up else turn - len(nodes)
        start, rows, width, first, last = nodes[i]
        flat, source = tables[start : start + rows * width], base[start : start + rows * width]
        table, shared = (
            flat.reshape(rows, width),
            slice(links[first, 3], links[first, 3] + links[first, 4]),
        )
        message, summed = values[shared], sums[shared]
        for k in range(flat.size if is_up else 0):
            flat[k] = source[k]
        for k in range(0 if is_up else message.size):
            message[k] = (summed[k] if i else 1.0) / (message[k] * tops[i] + _TINY)
        own, others = (first, first + 1), (first + 1, last)
        for k in range(*(others if is_up else own)):
            places = entries[links[k, 1] : links[k, 1] + links[k, 2]]
            _multiply(table, slots[links[k, 0] :], places, values, work)
        for k in range(*(own if is_up else others)):
            places = entries[links[k, 1] : links[k, 1] + links[k, 2]]
            _sum(table, slots[links[k, 0] :], places, sums, work)
        if is_up:
            tops[i] = summed.max() + _TINY
            log_sum += math.log(tops[i])
            for k in range(message.size):
                message[k], summed[k] = summed[k] / tops[i], 0.0
    return log_sum
