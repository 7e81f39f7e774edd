"""Short fits, for tests of linked tables that have only a few columns."""

import contextlib

import pytest

from tabveil.synth.generate.mixture.fit import MixtureFitter
from tabveil.synth.linked import linking, select


@contextlib.contextmanager
def quick_fits(drawn=6000, marginals=14):
    with pytest.MonkeyPatch.context() as patch:
        fit = MixtureFitter.fit
        patch.setattr(
            MixtureFitter, "fit", lambda self, steps, *rest: fit(self, min(steps, 40), *rest)
        )
        patch.setattr(linking, "_DRAWN_ROWS", drawn)
        patch.setattr(select, "_MOST_MARGINALS", marginals)
        yield
