import pytest

from support.parts import cut_small


@pytest.fixture
def small_parts(monkeypatch):
    cut_small(monkeypatch)
