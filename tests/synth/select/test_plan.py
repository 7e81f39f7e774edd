"""How many marginals the default method asks for."""

import math

import pytest

from tabveil.measurements.queries import Domain
from tabveil.synth.select.plan import Plan


def marginals(width, numbers, snr=20_000):
    plan = Plan.of(Domain((20,) * width, (20 * numbers,) * width), snr)
    return plan.rounds * plan.picks


@pytest.mark.parametrize("width", [3, 4, 5])
def test_a_few_categories_get_each_pair_and_little_more(width):
    pairs, triples = math.comb(width, 2), math.comb(width, 3)
    assert pairs <= marginals(width, numbers=False) <= 1.5 * (pairs + triples)


@pytest.mark.parametrize("width", [3, 4, 5])
def test_a_few_numbers_get_more_for_their_coarse_views(width):
    assert marginals(width, numbers=True) > marginals(width, numbers=False)


def test_a_wide_table_is_limited_by_its_noise_alone():
    assert marginals(15, numbers=True) == marginals(15, numbers=False)
    assert marginals(15, numbers=False, snr=30) < marginals(15, numbers=False) / 4
