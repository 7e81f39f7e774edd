"""The plan of the budget leaves every step a part, and passes on what one does not spend."""

import itertools
from dataclasses import replace

import pytest

from tabveil.privacy.accountant import Accountant, Budget, Charge
from tabveil.synth.budget import TablePlan, available, by_stage


def test_a_step_gets_what_earlier_ones_left_and_nothing_of_a_later_one():
    reserves, accountant = {"a": 0.5, "b": 0.3, "c": 0.2}, Accountant(Budget(1, 1e-9, 1, 0))
    assert available(reserves, "a", accountant) == pytest.approx(0.5)
    accountant.charge(Charge("a", 0.1))
    assert available(reserves, "b", accountant) == pytest.approx(0.7)
    accountant.charge(Charge("b", 0.8))
    assert available(reserves, "b", accountant) == 0


def test_the_reserves_leave_the_marginals_a_part_at_any_size():
    for rows, parameters, left in itertools.product((1, 300, 1e4, 1e9), (0, 40), (0.35, 1)):
        plan = TablePlan(1, 3, 9, 9, logic=True, parameters=parameters, rows=rows, left=left)
        plan = replace(plan, shaped=9, spared=9, rare_outcome=True)
        assert min(plan.reserves.values()) >= 0
        assert left - plan.people - sum(plan.reserves.values()) > 0.2 * (left - plan.analyses)


def test_a_choice_counts_with_the_answer_that_it_chose():
    purposes = ("selection", "radius", "links", "selection", "selected marginals")
    stages = by_stage([Charge(x, 1) for x in purposes])
    assert {x: len(own) for x, own in stages.items() if own} == {"links": 3, "marginals": 2}
