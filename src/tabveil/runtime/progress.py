"""How long steps say where they are."""

from collections.abc import Callable

from tabveil.runtime.events import checkpoint

Progress = Callable[[str, float], None]
"""Called with the name of a stage and the share of it that is done."""


def quiet(stage: str, done: float) -> None:
    """The progress report that shows nothing. The run can still stop here."""
    checkpoint()
