"""What each epsilon would give, as text, CSV, a picture or a page."""

import base64
import math
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabveil.report import pages
from tabveil.report.pages import COLOURS
from tabveil.runtime.executor import Threads
from tabveil.runtime.files import PathLike, by_suffix, check_outputs, replacing

_LINES = ("-", "--", ":")
_LONGEST_NAME = 40
_GROUPS = {"smallest_listed_group": "a listed", "smallest_unlisted_group": "an unlisted"}
_APART = ("rows", "columns")
_REHEARSED = {
    f"tv{order}{key}": f"Error on {what}, {how}"
    for order, what in ((1, "single columns"), (2, "pairs of columns"))
    for key, how in (
        ("", "with the prior"),
        ("_no_prior", "with none"),
        ("_prior_alone", "of the prior alone"),
    )
}
_PLOTTED = 14
"""Points on each curve, besides those asked for. Each takes a search for its rho."""

Figures = Mapping[str, Any]
"""The fields of an `Outlook` of `synth/planning.py`."""


@dataclass(frozen=True)
class Rehearsed:
    """Errors measured on public rows: the mean total variation of single columns, and of pairs."""

    epsilon: float
    table: str
    """Empty, but in a database."""
    tv1: float | None
    tv2: float | None
    """None where the prior would be refused, or nothing came out. One column has no pairs."""
    tv1_no_prior: float | None
    tv2_no_prior: float | None
    tv1_prior_alone: float | None
    tv2_prior_alone: float | None
    """Of the prior's own rows, taken as the release."""


@dataclass(frozen=True, repr=False)
class Plan:
    """Forecasts from public figures alone. Print it, or read its `table`."""

    rows: int
    notes: tuple[str, ...]
    """What was assumed."""
    rehearsed: tuple[Rehearsed, ...]
    """With a prior, for each epsilon and table."""
    _asked: tuple[float, ...]
    _figures: Callable[[float], Figures]
    """For any epsilon, as the plot also needs those between the ones asked for."""
    _stages: Mapping[str, str]
    """The title of each stage of the budget."""
    _inputs: tuple[Path, ...] = field(default=(), compare=False)

    @property
    def table(self) -> pl.DataFrame:
        """A row for each epsilon. A linked table's figures end in "of NAME", as do the widths."""
        rows = []
        for figures in self._chosen:
            row = {key: figures[key] for key in ("epsilon", "rho", "best_guess")}
            for name, table in figures["tables"].items():
                row |= {_of(key, name): x for key, x in table.items() if key not in _APART}
                row |= {_of(f"swamped column {x}", name): y for x, y in table["columns"].items()}
            for x in (x for x in self.rehearsed if x.epsilon == figures["epsilon"]):
                row |= {_of(key, x.table): getattr(x, key) for key in _REHEARSED}
            row |= {f"width of {name}": x for name, x in figures["widths"].items()}
            rows.append(row | {f"budget for {name}": x for name, x in figures["stages"].items()})
        return pl.DataFrame(rows).cast({pl.Null: pl.Int64})

    def save(self, path: PathLike) -> None:
        """As .html, .png or .csv."""
        render = renderer_of(path)
        check_outputs([path], self._inputs)
        with replacing(path) as file:
            file.write(render(self))

    def __repr__(self) -> str:
        lines = [[_one_line(name, 2 * _LONGEST_NAME), *cells] for name, cells in _lines(self)]
        full = (line for line in lines if len(line) > 1)
        first, *widths = (max(map(len, cells)) for cells in zip(*full, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) if cells else f"\n{name}"
            for name, *cells in lines
        )

    @property
    def _chosen(self) -> list[Figures]:
        return self._at(self._asked)

    def _at(self, epsilons: Sequence[float]) -> list[Figures]:
        """On all cores, as each is mostly OpenDP's search for its rho."""
        return list(Threads().map(self._figures, epsilons))


def renderer_of(path: PathLike) -> Callable[[Plan], bytes]:
    return by_suffix(path, {".html": _page, ".png": _picture, ".csv": _csv})


def _of(figure: str, table: str) -> str:
    return f"{figure} of {table}" if table else figure


def _lines(plan: Plan) -> Iterator[tuple[str, list[str]]]:
    """The table for people: a line for each figure, with a cell for each epsilon; and headings."""
    chosen = plan._chosen
    yield "Epsilon", [f"{x['epsilon']:g}" for x in chosen]
    yield "An attacker guesses right at most", [f"{x['best_guess']:.1%}" for x in chosen]
    for name in chosen[0]["widths"]:
        yield f"Interval over real: {name}", [_times(x["widths"][name]) for x in chosen]
    for name in chosen[0]["tables"]:
        own = [x["tables"][name] for x in chosen]
        if name:
            yield f"The table {name}", []
        yield "Noise on a share, in points", [f"±{_rounded(100 * x['share_error']):g}" for x in own]
        for key, kind in _GROUPS.items():
            if own[0][key]:
                cells = [f"{_rounded(x[key]):,.0f}" if x[key] <= x["rows"] else "none" for x in own]
                yield f"Smallest group, of {kind} value", cells
        yield "Noise swamps the table", ["yes" if x["swamped"] else "no" for x in own]
        yield from _swamped_columns(own)
    for name, runs in _by_table(plan).items():
        yield f"Rehearsed on the prior{f': {name}' if name else ''}", []
        for key, title in _REHEARSED.items():
            errors = [getattr(x, key) for x in runs]
            if getattr(runs[0], f"{key[:3]}_prior_alone") is not None:
                yield title, ["no result" if x is None else f"{x:.3f}" for x in errors]
    yield "Where the budget would go", []
    for stage, title in plan._stages.items():
        if any(shares := [x["stages"][stage] for x in chosen]):
            yield title, [f"{share:.0%}" if share >= 0.01 else f"{share:.1%}" for share in shares]


def _by_table(plan: Plan) -> dict[str, list[Rehearsed]]:
    return {x.table: [y for y in plan.rehearsed if y.table == x.table] for x in plan.rehearsed}


def _swamped_columns(own: list[Figures]) -> Iterator[tuple[str, list[str]]]:
    """Of one table. Those that are swamped at the same epsilons share a line, the worst first."""
    groups: dict[tuple[bool, ...], list[str]] = {}
    for name in own[0]["columns"]:
        groups.setdefault(tuple(x["columns"][name] for x in own), []).append(name)
    for flags in sorted(filter(any, groups), reverse=True):
        for names in textwrap.wrap(", ".join(groups[flags]), 56, break_on_hyphens=False):
            yield f"Noise swamps {names.removesuffix(',')}", ["yes" if x else "no" for x in flags]


def _rounded(number: float) -> float:
    """A forecast is worth two digits."""
    return float(f"{number:.2g}")


def _times(ratio: float) -> str:
    return f"{ratio:.1f}x" if ratio < 10 else f"{_rounded(ratio):,.0f}x"


def _one_line(text: str, most: int) -> str:
    text = pages.printable(text).replace("\n", " ")
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _csv(plan: Plan) -> bytes:
    """Users' text never starts a cell, so no cell is a formula to a spreadsheet."""
    figures = pl.col(pl.Float64).exclude("epsilon", "rho")
    return plan.table.with_columns(figures.round_sig_figs(4)).write_csv().encode()


def _picture(plan: Plan) -> bytes:
    between = np.geomspace(plan._asked[0] / 1.5, plan._asked[-1] * 1.5, _PLOTTED).tolist()
    points = plan._at(sorted({*plan._asked, *between}))
    epsilons = [x["epsilon"] for x in points]
    panels = [
        (title, {name: dict(zip(epsilons, x, strict=True)) for name, x in series.items()})
        for title, series in _panels(points, plan.rows)
    ]
    if measured := _measured(plan):
        panels.insert(0, ("Rehearsed error on pairs", measured))

    def draw(figure: Any) -> None:
        for axes, (title, series) in zip(figure.subplots(1, len(panels)), panels, strict=True):
            _draw(axes, points, plan._asked, series)
            axes.set_title(title, loc="left", fontsize="medium", fontweight="bold")

    return pages.png((max(11, 3.5 * len(panels)), 4.1), draw, 9.5)


def _measured(plan: Plan) -> dict[str, dict[float, float]]:
    series = {
        _of(label, name): {x.epsilon: getattr(x, key) for x in runs if getattr(x, key)}
        for name, runs in _by_table(plan).items()
        for key, label in (("tv2", "with the prior"), ("tv2_no_prior", "with none"))
    }
    return dict([x for x in series.items() if x[1]][: len(COLOURS)])


def _panels(points: list[Figures], rows: int) -> Iterator[tuple[str, dict[str, list[float]]]]:
    tables = {name: [x["tables"][name] for x in points] for name in points[0]["tables"]}
    errors, groups = {}, {}
    for name, own in list(tables.items())[: len(COLOURS) - 1]:
        errors[_of("noise", name)] = [100 * x["share_error"] for x in own]
        keys = [key for key in _GROUPS if own[0][key]]
        for key in keys[-1:] if name else keys:  # One line for each linked table.
            groups[_of(f"{_GROUPS[key]} value", name)] = [x[key] for x in own]
    errors["sampling, for a share of a half"] = [98 / math.sqrt(rows)] * len(points)
    yield "Error of a share, ± points", errors
    yield "Smallest group that survives, rows", groups
    # Analyses with as many terms have the same line, which is drawn once.
    lines: dict[tuple[float, ...], list[str]] = {}
    for name in points[0]["widths"]:
        lines.setdefault(tuple(x["widths"][name] for x in points), []).append(name)
    if lines:
        shown = list(lines.items())[: len(COLOURS)]
        yield "Interval's width over the real one", {", ".join(v): list(k) for k, v in shown}


def _draw(
    axes: Any,
    points: list[Figures],
    asked: tuple[float, ...],
    series: dict[str, dict[float, float]],
) -> None:
    from matplotlib import ticker

    epsilons, lines = [x["epsilon"] for x in points], []
    for i, (curve, colour) in enumerate(zip(series.values(), COLOURS, strict=False)):
        style = {"color": colour, "marker": "o", "markevery": [x in asked for x in curve]}
        lines += axes.plot(list(curve), list(curve.values()), _LINES[i % 3], **style)
    names = [_one_line(name, _LONGEST_NAME) for name in series]
    if swamped := [x["epsilon"] for x in points if any(t["swamped"] for t in x["tables"].values())]:
        lines.append(axes.axvspan(epsilons[0], swamped[-1], color="#fdf3df", zorder=0))
        names.append("noise swamps a table")
    axes.set(xscale="log", yscale="log", xlabel="epsilon", xlim=(epsilons[0], epsilons[-1]))
    low, high = axes.get_ylim()
    axes.set_ylim(low, max(high * (high / low) ** 0.2, 2 * low))  # Room for the legend.
    for axis in (axes.xaxis, axes.yaxis):
        span = math.log10(axis.get_view_interval()[1] / axis.get_view_interval()[0])
        steps = (1, 1.2, 1.5, 2, 3, 5, 7) if span < 1 else (1, 2, 5) if span < 3.2 else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=steps))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
        axis.set_minor_locator(ticker.NullLocator())
    axes.legend(lines, names, loc="upper right", fontsize="small", framealpha=0.85, edgecolor="w")


def _page(plan: Plan) -> bytes:
    head, *lines = _lines(plan)
    picture = base64.b64encode(_picture(plan)).decode()
    values = {"head": head[1], "lines": lines, "picture": picture, "first": plan._chosen[0]}
    return pages.render("plan.html", plan=plan, **values).encode()
