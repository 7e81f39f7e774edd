import functools
import gc
import os
import shutil

import pytest
from hypothesis import settings

from support.parts import cut_small
from support.quick import rough, unoptimised
from support.runs import CLINIC_SCHEMA, clinic, synth
from tabveil.synth.generate.particles import fit
from tabveil.synth.generate.particles.problem import ParticleSettings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # As in the program: searching the libraries for cycles is wasted.

FIRST = ("test_tutorial.py", "hiding")
"""Two long runs, of which one compiles the kernels of a synthesis and the other needs none."""


def pytest_collection_modifyitems(items):
    """The workers take the files in this order, and the last ones are short."""
    items.sort(key=lambda item: [x not in item.path.parts[-2:] for x in FIRST])


@pytest.fixture(autouse=True, scope="session")
def few_particles():
    """PrivPGD at a size that suits tables of a few columns."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            fit, "ParticleSettings", functools.partial(ParticleSettings, particles=8000, epochs=30)
        )
        yield


@pytest.fixture
def rough_fits():
    """For tests of types, files and messages. A cached release must not be made under it."""
    with rough():
        yield


@pytest.fixture
def compiled_quickly():
    with unoptimised():
        yield


@pytest.fixture
def small_parts(monkeypatch):
    cut_small(monkeypatch)


@pytest.fixture(scope="session")
def clinic_release():
    return synth(clinic(), 3.0, schema=CLINIC_SCHEMA)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: its event loop would be in the way of a cluster's."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    frugal = ["--disable-gpu", "--in-process-gpu", "--disable-site-isolation-trials"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet + frugal)
