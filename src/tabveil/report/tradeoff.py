"""Leakage, shares and each group's change against distortion, as a picture, a page or CSV."""

import base64
import csv
import io
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from tabveil.hiding.assess import LARGE_SHIFT
from tabveil.hiding.curve import CurvePoint
from tabveil.report import pages
from tabveil.report.pages import COLOURS
from tabveil.runtime.files import PathLike, by_suffix, check_outputs, replacing


@dataclass(frozen=True)
class TradeoffCurve:
    """It comes from the real rows without noise, so it is confidential."""

    measure: str
    points: tuple[CurvePoint, ...]
    cautions: tuple[str, ...]
    _inputs: tuple[Path, ...] = field(default=(), repr=False, compare=False)

    def save(self, path: PathLike) -> None:
        """As .html, .png or .csv."""
        render = renderer_of(path)
        check_outputs([path], self._inputs)
        with replacing(path) as file:
            file.write(render(self))


def renderer_of(path: PathLike) -> Callable[[TradeoffCurve], bytes]:
    return by_suffix(path, {".html": _page, ".png": _picture, ".csv": _table})


def _table(curve: TradeoffCurve) -> bytes:
    def cell(value: object) -> object:
        if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
            return f"'{value}"  # A spreadsheet would run it as a formula.
        return f"{value:.6g}" if isinstance(value, float) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    names = [column.name for column in fields(CurvePoint) if column.name != "groups"]
    groups = list(dict.fromkeys((p.sensitive, g.label) for p in curve.points for g in p.groups))
    writer.writerow([*names, *(f"distortion of {name} = {label}" for name, label in groups)])
    for point in curve.points:
        own = {(point.sensitive, group.label): group.distortion for group in point.groups}
        writer.writerow(map(cell, [*(getattr(point, n) for n in names), *map(own.get, groups)]))
    return text.getvalue().encode()


def _picture(curve: TradeoffCurve) -> bytes:
    return pages.png((10, 8), lambda figure: _draw_panels(figure, curve))


def _draw_panels(figure: Any, curve: TradeoffCurve) -> None:
    (left, right), (shares, groups) = panels = figure.subplots(2, 2, sharex=True)
    names, legend = dict.fromkeys(point.sensitive for point in curve.points), []
    for i, name in enumerate(names):
        points = [point for point in curve.points if point.sensitive == name]
        legend += _draw(left, right, points, COLOURS[i % len(COLOURS)])
    left.set(title="Leakage that fresh attackers showed", ylabel=f"{curve.measure}, bits")
    right.set(title="Their AUC, with a 95% interval", ylabel="AUC (0.5 is chance)")
    left.set_ylim(bottom=-0.02 * left.get_ylim()[1])
    right.set_ylim(0.48, 1.01)
    _draw_shifts(shares, points)  # These are the same for every secret.
    _draw_groups(groups, curve.points, len(names))
    for axes in panels.flat:
        axes.set_xlabel("distortion budget")
        axes.tick_params(labelbottom=True)
    left.legend(*zip(*legend, strict=True), fontsize="small", frameon=False)
    figure.suptitle("Lower bounds on leakage. Not differential privacy.", size="medium")


def _draw(left: Any, right: Any, points: list[CurvePoint], colour: str) -> list[tuple[Any, str]]:
    """One column's lines, each with its label."""
    budgets, first = [p.budget for p in points], points[0]
    name = pages.printable(first.sensitive[:30])
    (line,) = left.plot(budgets, [p.leakage_bits for p in points], "o-", color=colour)
    aucs, margins = [p.auc for p in points], [p.auc_margin for p in points]
    right.errorbar(budgets, aucs, margins, fmt="o-", color=colour, capsize=3)
    floor = left.axhline(first.floor_bits, color=colour, linestyle=":")
    right.axhline(first.floor_auc, color=colour, linestyle=":")
    lines = [(line, f"{name}, from the release"), (floor, f"{name}, from the kept columns alone")]
    if known := [(p.budget, p.optimum_bits) for p in points if p.optimum_bits is not None]:
        lines.append((left.plot(*zip(*known, strict=True), "k--")[0], "optimum"))
    return lines


def _draw_shifts(axes: Any, points: list[CurvePoint]) -> None:
    shifts = [100 * p.largest_shift for p in points]
    axes.plot([p.budget for p in points], shifts, "o-", color="#444444")
    line = axes.axhline(100 * LARGE_SHIFT, color="#444444", linestyle=":")
    axes.legend([line], ["hide warns above this"], fontsize="small", frameon=False)
    axes.set(title="Largest shift of a share, in any column", ylabel="percentage points")
    top = 1.15 * max(*shifts, 200 * LARGE_SHIFT)
    axes.set_ylim(-0.02 * top, top)


def _draw_groups(axes: Any, points: tuple[CurvePoint, ...], secrets: int) -> None:
    """The groups that are changed most and least are named. Any others are grey."""
    series: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for point in points:
        for group in point.groups:
            line = series.setdefault((point.sensitive, group.label), [])
            line.append((point.budget, group.distortion))
    ranked = sorted(series, key=lambda key: -series[key][-1][1])
    named = ranked if len(ranked) <= len(COLOURS) else [*ranked[: len(COLOURS) - 1], ranked[-1]]
    for key in (key for key in ranked if key not in named):
        axes.plot(*zip(*series[key], strict=True), color="#bbbbbb", linewidth=0.8)
    lines = [
        axes.plot(*zip(*series[key], strict=True), "o-", color=colour)[0]
        for key, colour in zip(named, COLOURS, strict=False)
    ]
    labels = [f"{name[:20]}: {label[:30]}" if secrets > 1 else label[:30] for name, label in named]
    axes.legend(lines, list(map(pages.printable, labels)), fontsize="small", frameon=False)
    axes.set(title="Distortion of each group", ylabel="distortion")


def _page(curve: TradeoffCurve) -> bytes:
    picture = base64.b64encode(_picture(curve)).decode()
    return pages.render("tradeoff.html", curve=curve, picture=picture).encode()
