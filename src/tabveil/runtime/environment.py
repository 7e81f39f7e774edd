"""Checks on this process and its libraries, so that they cannot fail a run that is paid for."""

import functools
import os

from tabveil.runtime.errors import SetupError


@functools.cache
def _first_user() -> int:
    return os.getpid()


def check_process() -> None:
    """A fork copies the locks of Polars' and Numba's thread pools, but not their threads."""
    if _first_user() != os.getpid():
        raise SetupError(
            "This process was forked from one that had used tabveil, and would hang. "
            "Start workers with multiprocessing.get_context('spawn')."
        )


@functools.cache
def check_libraries() -> None:
    """Installing another package can replace a library with one that is too old."""
    import importlib.metadata

    from packaging.requirements import Requirement

    found = next(iter(importlib.metadata.distributions(name="tabveil")), None)
    for need in map(Requirement, (found and found.requires) or ()):
        if need.marker is not None:
            continue
        try:
            version = importlib.metadata.version(need.name)
        except importlib.metadata.PackageNotFoundError:
            version = None
        if version is None or not need.specifier.contains(version, prereleases=True):
            raise SetupError(
                f"tabveil needs {need}, but {version or 'none'} is installed. "
                f"Install it: pip install '{need}'"
            )
