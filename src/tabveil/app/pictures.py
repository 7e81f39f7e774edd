"""The geometry of the pages' pictures. The templates draw them, as SVG with real text."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tabveil.app.choices import Entry, listed, lookups_of

BOX_WIDTH, BOX_HEIGHT = 184, 54
_ACROSS, _DOWN = BOX_WIDTH + 64, BOX_HEIGHT + 16


class Box(NamedTuple):
    name: str
    role: str
    x: float
    y: float


class Arrow(NamedTuple):
    path: str
    is_parent: bool
    tip: str


class Diagram(NamedTuple):
    boxes: list[Box]
    arrows: list[Arrow]
    width: float
    height: float


def role_of(entry: Entry) -> str:
    if entry.get("drop") or entry.get("public"):
        return "drop" if entry.get("drop") else "public"
    return "child" if entry.get("parent") else "people"


def diagram(tables: Mapping[str, Entry]) -> Diagram:
    """The people on the left, each table to the right of its parent, and public ones last."""
    shown = {name: entry for name, entry in tables.items() if role_of(entry) != "drop"}

    def line(name: str) -> list[str]:
        found = [name]
        while (parent := shown[found[0]].get("parent")) in shown and parent not in found:
            found.insert(0, parent)
        return found

    depths = {x: len(line(x)) - 1 for x in sorted(shown, key=line) if role_of(shown[x]) != "public"}
    last = max(depths.values(), default=-1) + 1
    depths |= {name: last for name in shown if name not in depths}
    counts, placed, boxes = Counter(depths.values()), Counter[int](), {}
    tallest = max(counts.values(), default=1)
    for name, depth in depths.items():
        y = (placed[depth] + (tallest - counts[depth]) / 2) * _DOWN
        boxes[name] = Box(name, role_of(shown[name]), 2 + depth * _ACROSS, 2 + y)
        placed[depth] += 1
    arrows = []
    for name, entry in shown.items():
        links = [(listed(entry.get("link")), entry.get("parent", "")), *lookups_of(entry).values()]
        for i, (columns, other) in enumerate(links):
            if other in boxes and other != name:
                tip = f"{name} points to {other} by {', '.join(columns) or 'its key'}"
                arrows.append(Arrow(_curve(boxes[name], boxes[other]), i == 0, tip))
    return Diagram([*boxes.values()], arrows, len(counts) * _ACROSS - 24, tallest * _DOWN - 12)


def _curve(start: Box, end: Box) -> str:
    """Between the sides that face each other. Within a column, it bows out to the right."""
    first = start.x + (BOX_WIDTH if start.x <= end.x else 0)
    last = end.x + (BOX_WIDTH if end.x <= start.x else 0)
    middle = first + 40 if first == last else (first + last) / 2
    top, bottom = start.y + BOX_HEIGHT / 2, end.y + BOX_HEIGHT / 2
    return f"M{first} {top}C{middle} {top} {middle} {bottom} {last} {bottom}"


def steps(shares: Sequence[float], top: float) -> str:
    """A path along the tops of bars of width 1, in a box that is 100 high."""
    tops = (f"V{100 - 96 * share / (top or 1):.1f}H{x}" for x, share in enumerate(shares, 1))
    return f"M0 100{''.join(tops)}V100"


def along(value: float, low: float, high: float) -> str:
    """A place on an axis, as a percentage of its length."""
    return f"{100 * min(max((value - low) / ((high - low) or 1), 0), 1):.2f}%"


def interval(row: Mapping[str, str]) -> tuple[str, ...] | None:
    """An estimate and its ends, on an axis of their own that has 0 in the middle."""
    if not all(row[x] for x in ("estimate", "low", "high")):
        return None
    values = [float(row[x]) for x in ("low", "estimate", "high")]
    reach = 1.1 * max(map(abs, values))
    return tuple(along(x, -reach, reach) for x in values)


def ratio(estimate: str) -> float:
    return math.exp(min(float(estimate), 30))


def curve(points: Sequence[Mapping[str, Any]]) -> list[tuple[float, float]]:
    """Attackers' AUC against the budget, in a box from (50, 10) to (620, 210)."""
    widest = max(point["budget"] for point in points) or 1
    return [(50 + 570 * x["budget"] / widest, height(x["auc"])) for x in points]


def height(auc: float) -> float:
    return 210 - 400 * min(max(auc - 0.5, 0), 0.5)
