"""The cells of the model that the rules leave empty."""

import math
from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from tabveil.columns.decode import decode
from tabveil.columns.encode.column import Column, Tendency
from tabveil.measurements.evidence import StructuralZeros
from tabveil.measurements.queries import Domain
from tabveil.rules.evaluate import Evaluator
from tabveil.rules.parse import Node, Rule, columns_of
from tabveil.synth.release.constraints import rules_of

_MOST_CELLS, _PROBES = 10_000, 24


def near_zeros(
    tendencies: Sequence[Tendency],
    columns: Sequence[Column],
    domain: Domain,
    rng: np.random.Generator,
) -> list[tuple[list[StructuralZeros], float]]:
    return [
        (structural_zeros(rules_of(x.rules, columns), columns, domain, rng), x.share)
        for x in tendencies
    ]


def structural_zeros(
    rules: Sequence[Rule], columns: Sequence[Column], domain: Domain, rng: np.random.Generator
) -> list[StructuralZeros]:
    """For each clause on up to three columns, the cells in which no probe passes it."""
    numbers = {column.name: j for j, column in enumerate(columns)}
    clauses: dict[tuple[int, ...], list[Node]] = {}
    for clause in (clause for rule in rules for clause in rule.clauses()):
        clauses.setdefault(tuple(sorted(numbers[x] for x in columns_of(clause))), []).append(clause)
    found = []
    for clique, together in clauses.items():
        involved, shape = [columns[j] for j in clique], [domain.sizes[j] for j in clique]
        if not 0 < len(clique) <= 3 or math.prod(shape) > _MOST_CELLS:
            continue
        if any(c.anchor or (c.formula and c.size == 1) for c in involved):
            continue
        # An equation between wide bins passes few probes, though it is met by working it out.
        exact = all(b.low == b.high for column in involved for b in column.bins)
        probes = 1 if exact and all(len(c.pieces) == c.size for c in involved) else _PROBES
        cells = np.tile(np.indices(shape).reshape(len(shape), -1), probes)
        evaluator = Evaluator({c.name: c for c in involved}, decode(involved, cells, {}, rng))
        empty = np.zeros(shape, bool)
        for clause in (x for x in together if exact or not isinstance(x, exp.EQ)):
            empty |= evaluator.broken(clause).reshape(probes, *shape).all(axis=0)
        if empty.any() and not empty.all():
            found.append(StructuralZeros(domain.whole(*clique), empty))
    return found
