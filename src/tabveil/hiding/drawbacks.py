"""What a release costs an analyst beyond its distortion. `auto` weighs this beside leakage."""

from dataclasses import replace

import numpy as np

from tabveil.hiding.attack import QUICK_ROWS, attack, attackers_of
from tabveil.hiding.field import Rows
from tabveil.hiding.findings import Drawbacks
from tabveil.hiding.problem import HideProblem, length
from tabveil.leakage.terms import Measure
from tabveil.runtime.arrays import Array

_TARGETS = 3  # Columns that are predicted. A judgement, for time.
_FALSE_ALARMS = 0.01  # The share of real rows that are taken for impossible. A judgement.
_NOISE = 0.05  # Bits, so that losing a prediction that was never good counts little. A judgement.


class DrawbackMeter:
    def __init__(self, problem: HideProblem, rng: np.random.Generator) -> None:
        self._problem, self._rng = problem, rng
        self._true_bits = self._predicted_bits(problem.rows)

    def __call__(self, released: Rows) -> Drawbacks:
        lost = (self._true_bits - self._predicted_bits(released)) / (self._true_bits + _NOISE)
        return Drawbacks(self._odd_share(released), max(lost, 0.0))

    def _mixed(self, released: Rows, is_true: Array) -> Rows:
        rows = self._problem.rows
        return {name: np.where(is_true, cells, released[name]) for name, cells in rows.items()}

    def _predicted_bits(self, released: Rows) -> float:
        """What models that are trained on the release tell of true, held-out rows.

        They predict the kept columns or, with none, changeable ones, each from all the others.
        """
        roles, rows = self._problem.roles, self._mixed(released, self._problem.held_out)
        problem, bits = replace(self._problem, rows=rows, measure=Measure()), 0.0
        for target in ([f for f in roles.kept if f.size > 1] or roles.useful)[:_TARGETS]:
            others = [f for f in roles.released if f is not target]
            bits += attack(problem, target, rows, self._rng, False, others).score.bits
        return bits

    def _odd_share(self, released: Rows) -> float:
        """The share of released rows that a classifier finds less real than 99% of the real rows,
        beyond the 1% that chance gives. It finds combinations of any number of columns."""
        order = self._rng.permutation(length(released))
        is_true = order % 2 == 0
        fields, rows = self._problem.roles.released, self._mixed(released, is_true)
        train, test = np.array_split(self._rng.permutation(order)[:QUICK_ROWS], 2)
        # Without the rates of exact values, as a number that is drawn anew often recurs.
        attackers = replace(attackers_of(fields, rows, is_true.astype(int), self._rng), encoded=0)
        realness = attackers.boosting(train, test)[:, 1]
        least = np.quantile(realness[is_true[test]], _FALSE_ALARMS)
        return max(float((realness[~is_true[test]] < least).mean()) - _FALSE_ALARMS, 0.0)
