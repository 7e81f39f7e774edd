"""Each remedy that the warning names ends it, and is not far more than is needed."""

import re

import numpy as np
import pytest

from tabveil.measurements.evidence import Evidence, Marginal
from tabveil.measurements.queries import Domain
from tabveil.privacy.accountant import Budget
from tabveil.synth.release.forecast import forecast, least_noise
from tabveil.synth.release.record import Guarantee

REMEDIES = {
    "rows": (r"help: about ([\d,]+) rows", 0.7),
    "epsilon": (r"epsilon of (\d+(?:\.\d+)?)", 0.7),
    "columns": (r"than (\d+) columns", 2),
    "max_rows": (r"--max-rows (\d+)", 2),
}


def warning(rows, epsilon, columns, max_rows):
    budget = Budget.of(epsilon, 1e-9, thresholds=True)
    guarantee = Guarantee(**vars(budget), charges=(), max_rows=int(max_rows))
    domain, sigma = Domain((2,) * int(columns), ()), least_noise(columns, budget.rho, max_rows)
    counts = [Marginal(domain.whole(j), np.full(2, rows / 2), sigma) for j in range(len(domain))]
    return forecast(Evidence(domain, counts), guarantee, False)


@pytest.mark.parametrize("option", REMEDIES)
@pytest.mark.parametrize(("rows", "epsilon"), [(9000, 1), (4000, 3), (90_000, 0.1)])
def test_following_a_remedy_ends_the_warning(option, rows, epsilon):
    run, (pattern, short) = {"rows": rows, "epsilon": epsilon}, REMEDIES[option]
    run |= {"columns": 40, "max_rows": 6}
    advised = float(re.search(pattern, warning(**run))[1].replace(",", ""))
    assert warning(**run | {option: advised}) is None
    assert warning(**run | {option: advised * short})


def test_no_remedy_is_named_that_gives_up_privacy_or_rests_on_noise():
    assert "epsilon" not in warning(300, 2, 80, 1)
    lost = warning(30, 0.1, 5, 1)
    assert "too few rows to count" in lost
    assert "; or" not in lost
