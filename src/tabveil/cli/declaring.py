"""A function with annotated arguments, as a Click command whose help lists its flags in panels."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, get_args, get_origin

import click

from tabveil.cli.terminal import terminal


class Flag(NamedTuple):
    text: str
    metavar: str
    names: tuple[str, ...]
    panel: str


def option(text: str, metavar: str, *names: str, panel: str = "Options") -> Flag:
    """Without `names` it has the argument's own, and a switch has one with --no- too."""
    return Flag(text, metavar, names, panel)


def argument(text: str, metavar: str) -> Flag:
    return Flag(text, metavar, (), "Arguments")


class Command(click.Command):
    def __init__(self, function: Callable[..., None]) -> None:
        own, about = inspect.signature(function).parameters, inspect.getdoc(function)
        self._flags: dict[str | None, Flag] = {n: get_args(x.annotation)[1] for n, x in own.items()}
        params = [_parameter(x, self._flags[name]) for name, x in own.items()]
        super().__init__(function.__name__, None, function, params, about, short_help=about)

    def invoke(self, context: click.Context) -> Any:
        context.params = {
            name: (list(value) or None) if isinstance(value, tuple) else value
            for name, value in context.params.items()
        }
        with terminal.working(context.params.get("quiet", False)):
            return super().invoke(context)

    def format_arguments(self, *_: object) -> None:
        """They have a panel."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        panels: dict[str, list[tuple[str, str]]] = {"Arguments": []}
        for parameter in self.get_params(context):
            flag = self._flags.get(parameter.name) or option("", "")
            line = parameter.get_help_record(context) if flag.panel != "Arguments" else None
            panels.setdefault(flag.panel, []).append(line or (flag.metavar, flag.text))
        for panel in filter(panels.get, panels):
            with formatter.section(panel):
                formatter.write_dl(panels[panel])


def _parameter(own: inspect.Parameter, flag: Flag) -> click.Parameter:
    kind = get_args(own.annotation)[0]
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    if repeats := get_origin(kind) is list:
        kind = get_args(kind)[0]
    settings: dict[str, Any] = {"type": kind, "metavar": flag.metavar or None}
    settings |= {"required": True} if own.default is own.empty else {"default": own.default}
    if flag.panel == "Arguments":
        return click.Argument([own.name], nargs=-1 if repeats else 1, **settings)
    name = own.name.replace("_", "-")
    names = flag.names or [f"--{name}/--no-{name}" if kind is bool else f"--{name}"]
    settings |= {"is_flag": True} if kind is bool else {"multiple": repeats}
    return click.Option([own.name, *names], help=flag.text, show_default=True, **settings)
