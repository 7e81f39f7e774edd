"""Every method is a selector and a generator. This is the one table of them."""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tabveil.runtime.errors import SettingError, suggest

if TYPE_CHECKING:
    from tabveil.synth.generate.model import Generator, Model
    from tabveil.synth.select.task import Selector


@dataclass(frozen=True)
class Method:
    selector: str
    """A module in `select/` whose `measure` is a `Selector`."""
    generator: str
    steerable: bool = False
    """Whether the selector heeds a target or a workload."""


@dataclass(frozen=True)
class GeneratorPaths:
    """`module:` or `module:Class` in `generate/`. Imported on use, so the command starts fast."""

    generator: str
    model: str


METHODS = {
    "auto": Method("adaptive", "mixture", steerable=True),
    "privpgd": Method("pairs", "particles"),
    "aim": Method("aim", "pgm", steerable=True),
    "mst": Method("mst", "pgm"),
    "rap": Method("worst", "rap"),
    "gem": Method("worst", "gem"),
    "gsd": Method("worst", "gsd"),
}
GENERATORS = {
    "mixture": GeneratorPaths("mixture.fit:", "mixture.model:Mixture"),
    "particles": GeneratorPaths("particles.fit:", "particles.model:Particles"),
    "pgm": GeneratorPaths("pgm.fit:", "pgm.model:Graphical"),
    "rap": GeneratorPaths("rap:RapFitter", "mixture.model:Mixture"),
    "gem": GeneratorPaths("gem:GemFitter", "mixture.model:Mixture"),
    "gsd": GeneratorPaths("gsd:GsdFitter", "particles.model:Particles"),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise SettingError(f"There is no method {name!r}. {suggest(str(name), METHODS)}", "method")
    return METHODS[name]


def generator_named(name: str) -> str:
    """A method's name stands for its generator."""
    if name in METHODS:
        return METHODS[name].generator
    if name not in GENERATORS:
        raise SettingError(
            f"There is no generator {name!r}. {suggest(str(name), GENERATORS)}", "generator"
        )
    return name


def selector(name: str) -> "Selector":
    return pkgutil.resolve_name(f"tabveil.synth.select.{name}:measure")


def generator(name: str) -> "Generator":
    return pkgutil.resolve_name(f"tabveil.synth.generate.{GENERATORS[name].generator}")


def model_class(name: str) -> "type[Model]":
    return pkgutil.resolve_name(f"tabveil.synth.generate.{GENERATORS[name].model}")
