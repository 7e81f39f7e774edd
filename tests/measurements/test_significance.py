"""The test of a noisy count raises false alarms at the rate that it is set to."""

import numpy as np
import pytest

from tabveil.measurements.significance import HINT, stands_out, threshold


@pytest.mark.parametrize(("empty", "full"), [(1, 0), (40, 0), (3, 40)])
def test_false_alarms_come_at_the_set_rate_however_many_cells_are_tested(empty, full):
    true = np.repeat([0, 300], [empty, full])
    draws = np.random.default_rng(0).normal(true, 30, (4000, true.size))
    passed = np.array([stands_out(counts, 30, HINT) for counts in draws])
    assert passed[:, empty:].all()
    assert passed[:, :empty].any(axis=1).mean() == pytest.approx(HINT, abs=0.011)


def test_the_threshold_is_the_normal_quantile():
    assert threshold(10, 0.05, 2) == pytest.approx(19.6, abs=0.01)
