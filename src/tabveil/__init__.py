"""Share a table about people: make a private copy, hide a column, audit a release.

The public API is what `__all__` lists. It is imported on first use, so that the command line's
help needs no heavy package.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tabveil.io.read.dialect import Dialect
from tabveil.runtime.errors import TabveilError
from tabveil.runtime.events import Cancelled, Notice, Stage, TabveilWarning, watch

if TYPE_CHECKING:
    from tabveil import leakage
    from tabveil.api.auditing import Audit, audit, split
    from tabveil.api.drafting import draft_schema
    from tabveil.api.estimating import verify
    from tabveil.api.hiding import hide, tradeoff
    from tabveil.api.ledgers import Statement, ledger
    from tabveil.api.planning import plan
    from tabveil.api.saved import load
    from tabveil.api.synthesis import synthesize
    from tabveil.hiding.exact.optimum import optimal_channel, optimal_gaussian
    from tabveil.hiding.mechanism import Mechanism
    from tabveil.hiding.settings import Training
    from tabveil.synth.run.release import Release

__version__ = "0.2.0"
__all__ = [
    "Audit", "Cancelled", "Dialect", "Mechanism", "Notice", "Release", "Stage", "Statement",
    "TabveilError", "TabveilWarning", "Training", "audit", "draft_schema", "hide", "leakage",
    "ledger", "load", "optimal_channel", "optimal_gaussian", "plan", "split", "synthesize",
    "tradeoff", "verify", "watch",
]  # fmt: skip

_HOMES = {
    "api.auditing": ("Audit", "audit", "split"),
    "api.drafting": ("draft_schema",),
    "api.estimating": ("verify",),
    "api.hiding": ("hide", "tradeoff"),
    "api.ledgers": ("Statement", "ledger"),
    "api.planning": ("plan",),
    "api.saved": ("load",),
    "api.synthesis": ("synthesize",),
    "hiding.exact.optimum": ("optimal_channel", "optimal_gaussian"),
    "hiding.mechanism": ("Mechanism",),
    "hiding.settings": ("Training",),
    "synth.run.release": ("Release",),
}


def __getattr__(name: str) -> Any:
    if name == "leakage":
        return importlib.import_module("tabveil.leakage")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"tabveil.{home}"), name)
    raise AttributeError(f"module 'tabveil' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
