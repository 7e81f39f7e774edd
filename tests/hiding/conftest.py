import pytest

from support.hiding import RULE, hidden, staff
from support.quick import unoptimised


@pytest.fixture(autouse=True, scope="module")
def quickly_compiled():
    """Nearly all of a small training's time goes to the compiler."""
    with unoptimised():
        yield


@pytest.fixture(scope="session")
def staff_mechanism():
    schema = {"rules": {"always": [RULE]}}
    options = {"keep": "bonus", "schema": schema, "method": "transport"}
    return hidden(staff(), sensitive="group", distortion=0.3, **options)
