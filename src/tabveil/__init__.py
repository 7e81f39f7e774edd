"""Share a table about people: make a private copy, hide a column, audit a release.

The public API is what `__all__` lists. It is imported on first use, so that the command line's
help needs no heavy package.
"""

import importlib
import sys
import types
from typing import TYPE_CHECKING, Any

from tabveil.errors import TabveilError, TabveilWarning
from tabveil.options import Dialect

if TYPE_CHECKING:
    from tabveil import leakage
    from tabveil.auditing import Audit, audit
    from tabveil.hide.api import hide, tradeoff
    from tabveil.hide.exact.optimum import optimal_channel, optimal_gaussian
    from tabveil.hide.mechanism import Mechanism
    from tabveil.hide.settings import Training
    from tabveil.release.release import Release
    from tabveil.saved import load
    from tabveil.splitting import split
    from tabveil.synthesis import synthesize

__version__ = "0.1.0"
__all__ = [
    "Audit", "Dialect", "Mechanism", "Release", "TabveilError", "TabveilWarning", "Training",
    "audit", "hide", "leakage", "load", "optimal_channel", "optimal_gaussian", "split",
    "synthesize", "tradeoff",
]  # fmt: skip

_HOMES = {
    "Audit": "auditing",
    "Mechanism": "hide.mechanism",
    "Release": "release.release",
    "Training": "hide.settings",
    "audit": "auditing",
    "hide": "hide.api",
    "load": "saved",
    "optimal_channel": "hide.exact.optimum",
    "optimal_gaussian": "hide.exact.optimum",
    "split": "splitting",
    "synthesize": "synthesis",
    "tradeoff": "hide.api",
}


class _Package(types.ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        """Importing the subpackage `audit` or `hide` must not put it in its function's place."""
        if name not in _HOMES or not isinstance(value, types.ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package


def __getattr__(name: str) -> Any:
    if name == "leakage":
        return importlib.import_module("tabveil.leakage")
    if name not in _HOMES:
        raise AttributeError(f"module 'tabveil' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tabveil.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
