"""Candidates for a column that is the product or the ratio of two others, up to a power of ten."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.columns.encode.relations import Needs, Product
from tabveil.rules.spell import quoted
from tabveil.runtime.arrays import Array

_NEAREST, _SLACK = 8, 0.1
"""Factors are sought among so many neighbours. Rough histograms miss a mean log10 by so much."""
_MOST_DIGITS = 6
"""Of the power of ten. Grams over square millimetres need no more."""


def candidates(draws: list[tuple[Column, Array]]) -> Iterator[tuple[float, Product]]:
    """Each with how unlikely it looks. The mean logarithms must add up."""
    logs = {
        i: np.log10(x[x > 0])
        for i, (_, x) in enumerate(draws)
        if (x > 0).mean() > 0.3 and (x < 0).mean() < 0.1 and np.unique(x[x > 0]).size > 2
    }
    means, spreads = ({i: float(f(x)) for i, x in logs.items()} for f in (np.mean, np.std))
    digits = {i: means[i] - math.log10(draws[i][0].unit * draws[i][0].notation.step) for i in logs}
    for whole in logs:
        near = sorted(logs.keys() - {whole}, key=lambda j: (abs(j - whole), j))[:_NEAREST]
        for (a, b), power in itertools.product(itertools.permutations(near, 2), (1, 2)):
            gap = means[whole] - means[a] - power * means[b]
            sides = sorted([spreads[whole], spreads[a], power * spreads[b]])
            off, tens = abs(gap - round(gap)) / _SLACK, round(gap)
            possible = sides[2] < 1.5 * (sides[0] + sides[1]) and abs(tens) <= _MOST_DIGITS
            if off >= 1 or not possible or (power == 1 and a > b):
                continue
            powers = {whole: -1, a: 1, b: power}
            # Rounding the column with the most digits changes the others' formulas least.
            finest = max((whole, a, b)[: 4 - power], key=lambda i: digits[i] + 0.3 * (i == whole))
            sign = -powers.pop(finest)
            factors = tuple((draws[i][0], sign * p) for i, p in powers.items())
            apart = max(whole, a, b) - min(whole, a, b)
            yield (
                off + 0.3 * (tens != 0) + 0.1 * apart,
                Product(draws[finest][0], factors, sign * tens),
            )


def formula_of(product: Product) -> str:
    above, below = (
        [quoted(column.name) for column, power in product.factors for _ in range(side * power)]
        + ([str(10 ** abs(product.tens))] if side * product.tens > 0 else [])
        for side in (1, -1)
    )
    divisor = f"({' * '.join(below)})" if len(below) > 1 else "".join(below)
    return " * ".join(above) + (f" / {divisor}" if below else "")


def rules_of(needs: Needs) -> list[str]:
    result, *inputs = (f"{quoted(name)} IS NULL" for name in needs.columns)
    return [*(f"NOT ({x}) OR {result}" for x in inputs), " OR ".join([f"NOT ({result})", *inputs])]
