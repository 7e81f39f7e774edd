"""Short fits and quick compiling, for tests whose assertions do not need the full effort."""

import contextlib
from dataclasses import replace

import pytest

from tabveil.auditing.utility import geometry
from tabveil.noiseless.boosting import Boosting
from tabveil.synth.discover import density
from tabveil.synth.generate.mixture.fit import MixtureFitter
from tabveil.synth.linked import population, select
from tabveil.synth.release import card_precision


@contextlib.contextmanager
def quick_fits(drawn=6000, marginals=14):
    """For linked tables that have only a few columns."""
    with pytest.MonkeyPatch.context() as patch:
        fit = MixtureFitter.fit
        patch.setattr(
            MixtureFitter, "fit", lambda self, steps, *rest: fit(self, min(steps, 40), *rest)
        )
        patch.setattr(population, "FITTED_ROWS", drawn)
        patch.setattr(select, "_MOST_MARGINALS", marginals)
        yield


@contextlib.contextmanager
def token_fits(steps=5):
    """For tests of what a run may know, on which the quality of its fits has no bearing."""
    with pytest.MonkeyPatch.context() as patch:
        fit = MixtureFitter.fit
        patch.setattr(MixtureFitter, "fit", lambda x, n, *rest: fit(x, min(n, steps), *rest))
        patch.setattr(density, "_STEPS", 3)
        patch.setattr(card_precision, "_TRIES", 3)
        yield


@contextlib.contextmanager
def rough():
    """Every model is fitted, but poorly. Never for a test that an attacker learns nothing."""
    fitted = Boosting._fitted
    with quick_fits(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Boosting, "_fitted", lambda x, *rest: fitted(replace(x, rounds=5, rate=0.5), *rest)
        )
        patch.setattr(geometry, "QUERIES", 50)
        patch.setattr(geometry, "DIRECTIONS", 4)
        yield


@contextlib.contextmanager
def unoptimised():
    """JAX compiles about three times as fast, and its long loops over large arrays run slower."""
    import jax

    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", before)
