"""The geometry of the audit's pictures. The templates draw them, as SVG with real text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tabveil.auditing.results.audits import Profile
from tabveil.auditing.results.utility import PairPicture, Utility

HEAT_COLUMNS = 80  # The most that are drawn. A judgement, for the page's size.
_HEAT = np.array([(247, 245, 240), (250, 210, 150), (228, 110, 60), (140, 25, 45)])
_DENSITY = np.array([(246, 247, 249), (160, 190, 220), (55, 110, 170), (15, 40, 85)])
_GAP = np.array([(90, 60, 150), (247, 245, 240), (217, 102, 31)])
_LETTER = 6.1  # The width of an average letter, in the units of a grid. An estimate.


@dataclass(frozen=True)
class Tile:
    row: int
    column: int
    colour: str
    tip: str = ""


@dataclass(frozen=True)
class Grid:
    down: list[str]
    across: list[str]
    panels: list[list[Tile]]
    cell: int
    top: float
    """The value that has the darkest colour."""

    @property
    def left(self) -> int:
        """Room for the names of the rows. Those of the columns slant, and start within it."""
        return round(_LETTER * max(*map(len, self.down), 0.5 * len(self.across[0]))) + 14

    @property
    def below(self) -> int:
        return round(0.9 * _LETTER * max(map(len, self.across))) + 20


def short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def colour(strength: float, ramp: np.ndarray = _HEAT) -> str:
    stops = np.linspace(0, 1, len(ramp))
    return "#" + "".join(f"{round(np.interp(strength, stops, band)):02x}" for band in ramp.T)


def heat_map(utility: Utility) -> Grid:
    """What each pair's error adds to a real sample's, worst columns first. Single columns lie on
    the diagonal."""
    spots = [*utility.columns, *utility.pairs]
    totals = dict.fromkeys((spot.columns[0] for spot in utility.columns), 0.0)
    for spot in spots:
        for name in spot.columns:
            totals[name] += spot.error.excess
    names = sorted(totals, key=lambda name: -totals[name])[:HEAT_COLUMNS]
    place = {name: i for i, name in enumerate(names)}
    top = max(0.1, *(spot.error.excess for spot in spots))
    tiles = []
    for spot in (spot for spot in spots if all(name in place for name in spot.columns)):
        at = [place[name] for name in spot.columns]
        tip = f"{' and '.join(short(n, 40) for n in spot.columns)}: {spot.error.excess:+.3f}"
        tiles.append(Tile(max(at), min(at), colour(spot.error.excess / top), tip))
    labels = [short(name, 22) for name in names]
    return Grid(labels, labels, [tiles], int(np.clip(560 // len(names), 12, 48)), top)


def pair_grid(picture: PairPicture) -> Grid:
    """Real shares, released shares and their difference. Square roots let small cells show."""
    real, released = np.array(picture.real), np.array(picture.released)
    top, gaps = max(real.max(), released.max()), released - real
    widest = max(np.abs(gaps).max(), 0.01)
    panels = [
        [Tile(*at, colour((x / top) ** 0.5, _DENSITY), f"{x:.2%}") for at, x in _cells(shares)]
        for shares in (real, released)
    ]
    panels.append(
        [Tile(*at, colour(0.5 + x / widest / 2, _GAP), f"{x:+.2%}") for at, x in _cells(gaps)]
    )
    down, across = ([short(name, 20) for name in axis] for axis in (picture.down, picture.across))
    return Grid(down, across, panels, int(np.clip(190 // max(len(down), len(across)), 15, 44)), top)


def _cells(matrix: np.ndarray) -> list[tuple[tuple[int, int], float]]:
    return [((row, column), x) for (row, column), x in np.ndenumerate(matrix)]


def tallest(profile: Profile, stop: int | None = None) -> float:
    series = (shares[:stop] for shares in (profile.real, *profile.released) if shares)
    return max((share for shares in series for share in shares), default=0) or 1


def steps(shares: Sequence[float], top: float) -> str:
    """An SVG path along the tops of bars of width 1, in a box that is 100 high."""
    heights = [100 - 96 * share / (top or 1) for share in shares]
    return "M0 100" + "".join(f"V{y:.1f}H{x}" for x, y in enumerate(heights, 1)) + "V100"
