import pytest

from support.app import serving, work_here
from support.noise import SeededNoise
from support.quick import rough
from support.runs import clinic
from tabveil.app.runs import Run


@pytest.fixture
def steward(tmp_path, monkeypatch):
    """Its runs are made in this process, with seeded noise and short fits."""
    monkeypatch.setattr(Run, "launch", work_here)
    monkeypatch.setattr("tabveil.api.synthesis.ExactNoise", lambda: SeededNoise(0))
    with rough(), serving(tmp_path / "projects") as steward:
        yield steward


@pytest.fixture
def unmeasured(monkeypatch):
    """A release is charged, and then fails."""
    monkeypatch.setattr("tabveil.synth.run.synthesis.learn", lambda *_: 1 / 0)


@pytest.fixture
def table(tmp_path):
    clinic(1000).write_csv(path := tmp_path / "clinic.csv")
    return path
