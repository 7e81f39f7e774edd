"""The posterior mean of a noisy table, against tables whose truth is known."""

import numpy as np
import pytest

from tabveil.measurements.evidence import Marginal
from tabveil.synth.linked.denoise import denoised

GUESS, SIGMA = np.full((20, 10), 100.0), 40.0
TREND = GUESS * np.where(np.arange(10) == 0, np.linspace(0.1, 1.9, 20)[:, None], 1)
SPARSE = 1000.0 * (np.arange(20)[:, None] % 10 == np.arange(10))


@pytest.mark.parametrize(
    ("truth", "ordered", "most"),
    [(GUESS, 20, 0.1), (TREND, 20, 0.2), (SPARSE, 0, 0.25)],
    ids=["as the model has it", "one label has a trend", "sparse"],
)
def test_most_of_the_noise_goes(truth, ordered, most):
    noise = np.random.default_rng(0).normal(0, SIGMA, truth.shape)
    found = denoised(Marginal((), truth + noise, SIGMA), GUESS, [ordered, 0], GUESS.sum())
    assert abs(found * GUESS.sum() - truth).sum() < most * abs(noise).sum()
    assert abs(found * GUESS.sum() - truth)[:, 0].sum() < 0.6 * abs(noise[:, 0]).sum()
