"""Every method is a selector and a generator. This is the one table of them."""

import importlib
from dataclasses import dataclass
from typing import Any

from tabveil.errors import TabveilError, suggest


@dataclass(frozen=True)
class Method:
    selector: str
    """A module in `select/` with `measure(curator, task)`. It returns the evidence, and the
    generator's model if it had to fit one on the way."""
    generator: str
    """A package in `generate/` with `fit.fit(evidence, rng, progress) -> Model`."""


METHODS = {
    "auto": Method("adaptive", "mixture"),
    "privpgd": Method("pairs", "particles"),
}
GENERATORS = {"mixture": "Mixture", "particles": "Particles"}
"""Each generator's model class."""


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise TabveilError(f"There is no method {name!r}. {suggest(str(name), METHODS)}")
    return METHODS[name]


def generator_named(name: str) -> str:
    """A method's name stands for its generator."""
    if name in METHODS:
        return METHODS[name].generator
    if name not in GENERATORS:
        raise TabveilError(f"There is no generator {name!r}. {suggest(str(name), GENERATORS)}")
    return name


def selector(name: str) -> Any:
    return importlib.import_module(f"tabveil.select.{name}").measure


def fitter(generator: str) -> Any:
    return importlib.import_module(f"tabveil.generate.{generator}.fit").fit


def model_class(generator: str) -> Any:
    module = importlib.import_module(f"tabveil.generate.{generator}.model")
    return getattr(module, GENERATORS[generator])
