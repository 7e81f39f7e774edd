"""Differentially private synthetic tables.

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
    from tabveil.auditing import Audit, audit
    from tabveil.release.release import Release, load
    from tabveil.splitting import split
    from tabveil.synthesis import synthesize

__version__ = "0.1.0"
__all__ = ["Dialect", "Release", "TabveilError", "TabveilWarning", "load", "synthesize"]
__all__ += ["Audit", "audit", "split"]

_HOMES = {"Release": "release.release", "load": "release.release", "synthesize": "synthesis"}
_HOMES |= {"Audit": "auditing", "audit": "auditing", "split": "splitting"}


class _Package(types.ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        """Importing the subpackage `audit` must not put it in the place of the function."""
        if name not in _HOMES or not isinstance(value, types.ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tabveil' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tabveil.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
