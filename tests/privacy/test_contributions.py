"""What one person can do to clipped counts, and to the scores that choose among them."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from support.replay import Tape, movement
from tabveil.columns.schema import MOST_ROWS
from tabveil.measurements.queries import View
from tabveil.privacy import contributions
from tabveil.privacy.accountant import Accountant, Budget
from tabveil.privacy.contributions import STEPS, Contributions
from tabveil.privacy.windows import Conditional, WindowCurator
from tabveil.runtime.executor import Threads

QUERY = (View(0, (0, 1, 1, 2)), View(1, (0, 1, 2, 3)))
PERSON = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=12)
CHANCES = arrays(float, (3, 4), elements=st.sampled_from([0, 0.3, 1, 7, -1, np.nan, np.inf]))


def held(people):
    codes = np.array([row for rows in people for row in rows], np.uint8).reshape(-1, 2).T
    owners = np.repeat(3 * np.arange(len(people)), list(map(len, people)))
    with mock.patch.object(contributions, "_BLOCK_ROWS", 7):
        return Contributions([(codes.copy(), owners)], Threads())


def answers(people, radius):
    rows = held(people)
    (plain,) = rows.marginals([QUERY], STEPS * MOST_ROWS)
    return rows.clipped(QUERY, radius), rows.losses(QUERY, [radius]), plain // STEPS


@given(st.lists(PERSON, max_size=6), PERSON, st.integers(0, 6), st.integers(STEPS, 12 * STEPS))
@example([], [(0, 0)] * MOST_ROWS, 0, STEPS * MOST_ROWS - 1)
@example([], [(0, 0)] * 3 + [(3, 3)] * 4, 0, 5 * STEPS)
def test_a_person_adds_no_more_than_the_radius_and_loses_no_more_than_their_rows(
    others, person, at, radius
):
    both = answers([*others[:at], person, *others[at:]], radius), answers(others, radius)
    moved, (lost,), plain = (a - b for a, b in zip(*both, strict=True))
    assert sum(int(x) ** 2 for x in moved) <= radius**2
    assert 0 <= lost == STEPS * len(person) - moved.sum() <= STEPS * len(person)
    assert plain.min() >= 0 and plain.sum() == len(person)
    length = np.linalg.norm(plain)
    assert moved == pytest.approx(plain * min(STEPS, radius / length), abs=int(plain.max()))


@given(st.integers(1, STEPS), st.integers(STEPS, STEPS * MOST_ROWS))
def test_rounding_never_lifts_a_weight_past_the_radius(weight, radius):
    squares = (radius**2 // weight**2 + np.arange(-1, 2)).clip(1, MOST_ROWS**2)
    for square, found in zip(squares, contributions._weights(squares, radius), strict=True):
        assert int(found) ** 2 * int(square) <= radius**2


@given(st.lists(PERSON, max_size=4), PERSON, st.floats(0, 12), CHANCES)
@example([], [(0, 0)] * 12, 2.0, np.eye(4)[1:])
@example([], [(0, 0)] * 12, 2.0, np.eye(2)[[1, 0] * 3])
def test_a_person_moves_the_error_of_any_prediction_by_no_more_than_is_paid_for(
    others, person, rows, chances
):
    def scored(people, tape):
        curator = WindowCurator(Accountant(Budget(1, 1e-9, 1, 0)), tape, 12, held(people))
        curator.worst([Conditional(QUERY, chances, 3, 1)], rows, 1)
        return tape.draws[0]

    first, second = scored(others, Tape()), scored([person, *others], Tape())
    assert movement(first, second) <= first.calibration.sensitivity
