"""Noisy histograms of one feature of a window, and the scales that they show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.columns.encode.window import Feature
from tabveil.measurements.evidence import Marginal
from tabveil.measurements.queries import View
from tabveil.measurements.significance import CLEAR, stands_out
from tabveil.privacy.linked import LinkedCurator
from tabveil.privacy.windows import WindowCurator
from tabveil.runtime.arrays import Array
from tabveil.synth.budget import Extent
from tabveil.synth.linked import offers, scales

_EXACT = {"count": 0.6, "step": 0.3}
"""The share of a scale's cells that hold one small number each. In others it is 0.06."""
_AGE_CODES, _BIAS_COST = 20, 0.15
"""Only the proportions of ages and moves are used, which clipping hardly changes."""
_FIRST_AGES = 100
_FOR_TIES = 0.15
_FOR_STEP_CELLS = 2.5
"""Steps get fewer cells, as first rows have none and a person's are often alike."""
_FOR_ZOOMING = {"step": 400, "since": 100}
"""From so many rows for each deviation of noise, full cells are counted again more finely."""


@dataclass(frozen=True)
class Tallies:
    curator: LinkedCurator
    extents: Mapping[str, Extent]

    def window(self, name: str, features: Sequence[Feature], rho: float) -> WindowCurator:
        extent, part = self.extents[name], self.curator.accountant.part(rho)
        window = self.curator.window(name, features, extent.max_rows, part)
        window.noisy_rows = round(extent.rows)
        return window

    def counts(self, name: str, feature: Feature, rho: float) -> Marginal:
        window = self.window(name, [feature], rho)
        window.bias_cost = _BIAS_COST if feature.kind in ("since", "move") else 1
        purpose = "numbers of rows" if feature.kind == "count" else "steps in time"
        query, rho = (View.whole(0, feature.size),), window.accountant.rho_left
        if feature.kind != "step" or feature.edges[:2] != (0, 1) or window.max_rows == 1:
            return window.marginal(query, rho, purpose)
        # A person's ties all lie in one cell, and so would set the radius for every other.
        moving = View(0, (0, *[1] * (feature.size - 2), 0))
        kinds = window.marginal((View(0, (*moving.cells[:-1], 2)),), rho * _FOR_TIES, purpose)
        rest = window.among(moving, query)
        rest.noisy_rows = window.noisy_rows
        noisy = rest.marginal(query, window.accountant.rho_left, purpose)
        ties, _, none = np.where(stands_out(kinds.counts, kinds.sigma, CLEAR), kinds.counts, 0)
        return replace(noisy, counts=np.array([ties, *noisy.counts[1:-1], none]))

    def scale(
        self, name: str, feature: Feature, most: float, rho: float, least: float = 0
    ) -> tuple[tuple[Bin, ...], float]:
        """Bins for the numbers of `feature`, and about the noise on the share of each code."""

        def tally(edges: Array, share: float) -> Marginal:
            return self.counts(name, with_edges(feature, edges.tolist()), rho * share)

        kind, strength = feature.kind, (2 * rho) ** 0.5 / self.extents[name].noise
        for_cells = strength / (_FOR_STEP_CELLS if kind == "step" else 1 + (least < 0))
        zoom = strength > _FOR_ZOOMING.get(kind, np.inf)
        # Ages are seldom small, so a first look in fine cells would see none there.
        for_cells = min(for_cells, _FIRST_AGES) if zoom and kind == "since" else for_cells
        edges = scales.fine(most, for_cells, _EXACT.get(kind, 0.06))
        if least < 0:
            edges = np.unique([least, *-scales.fine(-least, for_cells, 0.06), *edges])
        bins = scales.measured(edges, most, tally, kind == "count", zoom)
        scale = scales.coded(bins, most=_AGE_CODES) if kind == "since" else scales.coded(bins)
        return scale, (len(scale) / (scale[-1].code + 1)) ** 0.5 / strength


def with_edges(feature: Feature, edges: Sequence[float]) -> Feature:
    return offers.binned(feature.kind, edges, feature.child, feature.of)
