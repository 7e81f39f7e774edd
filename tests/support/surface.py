"""All that a program can call: each public callable's arguments, and each command's flags."""

import inspect

import tabveil
from tabveil.cli.main import commands


def _arguments(function):
    """Each as its name, how it may be passed, and its default."""
    parameters = inspect.signature(function).parameters.values()
    return [f"{p.name} {p.kind.name} {_default(p.default)}" for p in parameters]


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return repr(value) if isinstance(value, str | int | float | tuple | None) else "object"


def surface():
    found = {}
    for module in (tabveil, tabveil.leakage):
        for name in module.__all__:
            thing, name = getattr(module, name), f"{module.__name__}.{name}"
            made_by_users = name.endswith(("Dialect", "Training")) or module is tabveil.leakage
            has_arguments = inspect.isfunction(thing) or (made_by_users and callable(thing))
            found[name] = _arguments(thing) if has_arguments else []
            for key, member in vars(thing).items() if inspect.isclass(thing) else ():
                if not key.startswith("_"):
                    found[f"{name}.{key}"] = (
                        _arguments(member) if inspect.isfunction(member) else []
                    )
    for name, command in commands.commands.items():
        for place, p in enumerate(command.params):
            how = ["required" if p.required else _default(p.default)]
            for flag in [*p.opts, *p.secondary_opts]:
                found[f"{name} {flag if flag[0] == '-' else place}"] = how
    return found
