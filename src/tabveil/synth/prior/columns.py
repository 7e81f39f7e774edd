"""The prior's columns, which are free: surveyed in its rows without noise, or a release's own."""

import itertools
import math
from dataclasses import replace

import numpy as np

from tabveil.columns import declared
from tabveil.columns.encode.codes import pieces_of
from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.columns.encode.relations import Breaks, Relation
from tabveil.columns.forms import Sketch
from tabveil.io.read.cells import Storage, Table
from tabveil.io.read.source import Source
from tabveil.privacy.accountant import Accountant, Budget
from tabveil.privacy.curator import Curator
from tabveil.privacy.noise import Calibration
from tabveil.privacy.unit import PrivacyUnit
from tabveil.runtime.arrays import Array
from tabveil.runtime.events import muted
from tabveil.synth.budget import TablePlan
from tabveil.synth.discover import quantities
from tabveil.synth.discover.categories import OTHER
from tabveil.synth.discover.exceptions import MOST
from tabveil.synth.discover.grouping import FILLER, Resolution, fillers, seen_bins
from tabveil.synth.discover.survey import Brief, survey
from tabveil.synth.prior.public import Prior

_LEAST_ROWS = 4
"""That a label or an exact value must have in the prior."""
_SIGMA, _LEAST_SIGMA = 1 / 50_000, 0.03
"""Nothing is spent, but a survey sets its thresholds by its noise. So it is told that all of its
budget would buy this, as a share of the rows and in rows, in a table of one column."""


class _NoNoise:
    def add(self, exact: Array, calibration: Calibration) -> Array:
        return exact

    def best(self, scores: Array, calibration: Calibration) -> int:
        return int(scores.argmax())

    def above(self, counts: dict[str, int], calibration: Calibration, bar: int) -> dict[str, int]:
        return {key: counts[key] for key in sorted(counts) if counts[key] >= _LEAST_ROWS}


def offered(
    prior: Prior, public: Table, brief: Brief, resolution: Resolution, rows: float
) -> list[tuple[Column, Sketch]]:
    """For the columns that `brief` leaves to be learnt: each as a survey would leave it, with a
    code for what it lacks, and weights that are scaled to the private table's `rows`."""
    specs = {x: brief.schema.spec(x.name) for x in brief.open if x.name in public.cells}
    # The order of a categorical's levels is the private table's alone.
    wanted = [x for x, y in specs.items() if y.values is None and not (y.derived or x.ordered)]
    names = prior.matched([x.name for x in brief.storage])
    found = {x.name: _inherited(prior.column(names[x.name], x), x, brief) for x in wanted}
    rest = [x for x in wanted if found[x.name] is None]
    found |= _surveyed(public, replace(brief, storage=rest, resolution=resolution))
    offers = []
    for storage in wanted:
        column = found[storage.name]
        if column and column.is_read and not column.boxes:
            column = _weighed(column, public, rows)
            offers.append((column, _sketch(column, storage, brief, rows)))
    return offers


def _surveyed(public: Table, brief: Brief) -> dict[str, Column]:
    """By the private table's own survey, with a curator that holds only the public rows."""
    if not (count := len(brief.storage)):
        return {}
    sigma = max(_SIGMA * public.rows, _LEAST_SIGMA)
    budget = Budget(math.inf, 0.5, count / (2 * sigma**2), 0.5)
    curator = Curator(Source.of(public), Accountant(budget), _NoNoise(), PrivacyUnit(None, 1))
    plan = TablePlan(budget.rho, 1, count, count)
    with muted("Learning the columns"):
        return survey(curator, replace(brief, separator=None, given={}), plan).columns


def _inherited(column: Column | None, storage: Storage, brief: Brief) -> Column | None:
    """A release's column with its codes, unless it hangs on others or this run's schema differs."""
    spec = brief.schema.spec(storage.name)
    if not column or column.anchor or column.formula or spec.type not in (None, column.kind):
        return None
    if not column.bins:
        return None if column.ordered else replace(column, shares=())
    step, bins = column.notation.step, column.regular_bins
    cuts = [math.ceil(round(x / step, 6)) for x in (*spec.cuts, *brief.ruled.get(storage.name, ()))]
    sides = {
        (b.code, int(np.searchsorted(sorted(cuts), x, "right")))
        for b in bins
        for x in (b.low, b.high)
    }
    blanks = {*column.missing, *(x.text for x in column.labels if x.role == "missing")}
    if (
        (column.low, column.high) != declared.bounds(storage, spec, column.notation)
        or len(sides) > len({b.code for b in bins})
        or not blanks.issuperset(spec.missing or ())
    ):
        return None
    return _reopened(column, _sketch(column, storage, brief, 0))


def _reopened(column: Column, sketch: Sketch) -> Column:
    """With the ranges between and beyond its values, and a blank, in which rows may turn up."""
    spare = column.size if column.spare is None else column.spare
    known = [replace(b, weight=max(b.weight, 2 * FILLER)) for b in column.bins]
    gaps = fillers(column, known, spare, quantities.is_gappy(sketch), ())
    labels = [x for x in column.labels if x.role != "omitted"]
    if column.piece("missing") is None:
        labels.append(Label("", spare, role="missing"))
    bins = sorted([*known, *gaps], key=lambda b: b.low)
    column = replace(column, bins=tuple(bins), labels=tuple(labels), shares=(), strays=())
    return replace(column, spare=spare if spare in column.codes else None)


def _weighed(column: Column, public: Table, rows: float) -> Column:
    """Labels by their rows in the prior. Bins keep their proportions within each code."""
    counts = np.bincount(pieces_of(public, column, {}), minlength=len(column.pieces))
    is_stray = (column.codes == column.spare) & (counts < _LEAST_ROWS)
    counts = np.where(
        is_stray, FILLER / 2, np.maximum((counts + 0.05) * rows / public.rows, 2 * FILLER)
    )
    own = zip(column.labels, counts[len(column.bins) :].round(4).tolist(), strict=True)
    labels = tuple(replace(x, weight=weight) for x, weight in own)
    scales = np.bincount(column.codes, counts) / np.bincount(column.codes, column.weights)
    bins = tuple(
        replace(b, weight=max(float(f"{b.weight * scales[b.code]:.4g}"), 2 * FILLER))
        if b.weight > FILLER
        else b
        for b in column.bins
    )
    return replace(column, bins=bins, labels=labels)


def keeps(public: Table, relation: Relation) -> bool:
    """Whether nearly all of the prior's rows keep it."""
    if not public.cells.keys() >= set(relation.columns):
        return False
    classes = Breaks(((relation,),)).classes(public)
    rows = np.count_nonzero(classes >= 0)
    return bool(rows * MOST >= 1 and np.count_nonzero(classes == 0) < MOST * rows)


def closed(column: Column) -> Column:
    """A column of numbers with only what the prior has seen, as no rows turned up elsewhere."""
    labels = tuple(x for x in column.labels if x.code != column.spare or x.weight > FILLER)
    column = replace(column, bins=seen_bins(column), labels=labels)
    if column.spare is None or column.spare in column.codes:
        return column
    return replace(column, labels=(*labels, Label("", column.spare, role="omitted")))


def coarsened(column: Column, share: float) -> Column:
    """With fewer bins, as refining takes time in their cube.

    A run of bins with under that `share` of the rows becomes one range, or its heaviest value if
    there are gaps in it.
    """
    most, runs = share * column.weights[: len(column.bins)].sum(), list[list[Bin]]()
    for b in column.bins:
        run = runs[-1] if runs else []
        is_light = sum(x.weight for x in (*run, b)) < most and b.code != column.spare
        if run and is_light and run[0].code == b.code and min(run[0].weight, b.weight) > FILLER:
            run.append(b)
        else:
            runs.append([b])
    bins = []
    for run in runs:
        is_whole = all(a.high + 1 == b.low for a, b in itertools.pairwise(run))
        one = replace(run[0], high=run[-1].high) if is_whole else max(run, key=lambda b: b.weight)
        bins.append(replace(one, weight=sum(b.weight for b in run)))
    return replace(column, bins=tuple(bins))


def _sketch(column: Column, storage: Storage, brief: Brief, rows: float) -> Sketch:
    """What a survey of the private table would have known."""
    sketch = Sketch(storage, brief.schema.spec(storage.name), column.kind, rows, column.notation)
    if column.bins:
        sketch.keys = {f"#{b.low}": b.weight for b in seen_bins(column) if b.low == b.high}
        return sketch
    known = (x for x in column.labels if x.role in ("value", "missing") and x.text != OTHER)
    sketch.keys = dict.fromkeys(column.missing, FILLER) | {x.text: x.weight for x in known}
    sketch.as_text = storage.family == "object" and column.holds == "text"
    return sketch
