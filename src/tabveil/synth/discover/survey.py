"""Before the marginals: a rough look at each column, and codes that leave no cell out.

What the look misses goes to a spare code or to the outermost one, and `refine` finds it later.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from tabveil.columns import declared, forms
from tabveil.columns.asking import Answer
from tabveil.columns.encode.column import Column, Hollow, Tendency
from tabveil.columns.encode.questions import Form, Keys, Listed
from tabveil.columns.encode.relations import Product, Relation
from tabveil.columns.forms import Sketch
from tabveil.columns.schema import Schema
from tabveil.io.read.cells import Storage
from tabveil.measurements.significance import HINT, SURE
from tabveil.privacy.curator import Curator
from tabveil.runtime import limits
from tabveil.runtime.events import report
from tabveil.synth.budget import Look, Most, TablePlan
from tabveil.synth.discover import categories, lists, quantities, reading
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.crowding import Crowding
from tabveil.synth.discover.grouping import Resolution

T = TypeVar("T")

_WORTH = 30
"""A last look at a column costs at most so many times the share of all cells at stake."""
_SAMPLED_CELLS = 6_000_000
"""Half of the cells past which a file is read in parts."""
_SAMPLED_ROWS = 45_000
"""Times the noise of all of rho. That is 300,000 at ε = 1, and more would show no more logic."""
_LEAST_SAMPLE = 150
"""Times the noise of a column's look at its values. One in 25 rows would then be seen."""


@dataclass(frozen=True)
class Brief:
    """What to find out. All of it is public."""

    storage: Sequence[Storage]
    schema: Schema
    ruled: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """The columns that a rule names, and the numbers at which it divides them."""
    date_order: str | None = None
    keep_rare: bool = True
    separator: str | None = None
    """Of a text file whose decimal mark is not declared, and empty for such a sheet."""
    given: Mapping[str, Column] = field(default_factory=dict)
    """The columns that are known already."""
    resolution: Resolution | None = None
    """If the codes are to suit another table's noise."""

    @property
    def marked(self) -> list[str]:
        """The columns whose numbers depend on a decimal mark that is still to be learnt."""
        specs = ((s.name, self.schema.spec(s.name)) for s in self.storage)
        return [name for name, spec in specs if spec.is_numeric and self.separator is not None]

    @property
    def closed(self) -> list[Storage]:
        """Those with a declared domain that has no place for any other cell."""
        specs = ((s, self.schema.spec(s.name)) for s in self.storage)
        return [s for s, x in specs if x.is_full and not (x.missing or x.other or x.derived)]

    @property
    def open(self) -> list[Storage]:
        rest = (s for s in self.storage if s.name not in self.given)
        return [s for s in rest if not declared.is_settled(s, self.schema.spec(s.name))]

    @property
    def needs_thresholds(self) -> bool:
        return any(self.schema.spec(storage.name).values is None for storage in self.open)


@dataclass
class Discovery:
    """What is known of the columns. All of it is public or noisy."""

    plan: TablePlan
    columns: dict[str, Column] = field(default_factory=dict)
    """The table's own, and after them those that stand for an aspect of one."""
    notes: dict[str, str] = field(default_factory=dict)
    """What became of each column."""
    sketches: dict[str, Sketch] = field(default_factory=dict)
    """Of the columns that were learnt."""
    logic: list[str] = field(default_factory=list)
    """The rules that were found."""
    tendencies: list[Tendency] = field(default_factory=list)
    hollows: list[Hollow] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rows: float = math.inf
    delta: float = 0.0
    """For each thresholded question."""
    resolution: Resolution = field(default_factory=Resolution)
    crowding: Crowding = field(default_factory=Crowding)
    is_known: Callable[[Relation], bool] | None = None
    """Whether a public prior keeps a relation."""

    def subsampling(self, curator: Curator) -> int:
        """Questions about several columns of a large table count one row in so many."""
        most = _SAMPLED_CELLS / max(len(self.notes), limits.NARROWEST)
        wanted = _SAMPLED_ROWS * max(curator.sigma(curator.accountant.budget.rho), 1)
        return math.ceil(self.rows / min(most, wanted)) if 2 * most < self.rows < math.inf else 1

    def count_rows(self, curator: Curator) -> None:
        self.rows = max(curator.count(self.plan.count), curator.sigma(self.plan.count))
        self.plan = replace(self.plan, rows=self.rows, subsampling=self.subsampling(curator))

    def tend(self, rules: Sequence[str], share: float) -> None:
        """All but `share` of the rows keep these rules."""
        self.tendencies.append(Tendency(tuple(rules), float(f"{min(share, 1):.3g}")))

    def add(self, columns: Sequence[Column]) -> bool:
        """Unless a new name among them is already a column's."""
        if fits := not any(c.aspect and c.name in self.columns for c in columns):
            self.columns |= {column.name: column for column in columns}
        return fits


def survey(
    curator: Curator,
    brief: Brief,
    plan: TablePlan,
    borrow: Callable[[Brief, Discovery], Brief] = lambda brief, found: brief,
) -> Discovery:
    """`borrow` may settle some columns before the first look, or give a category its sketch."""
    found = Discovery(plan, notes={storage.name: "" for storage in brief.storage})
    if brief.open:
        found.count_rows(curator)
        found.crowding = _crowding(curator, brief, found)
    if found.crowding.names:
        found.plan = replace(found.plan, crowded_subsampling=found.crowding.subsampling)
    if brief.marked:
        asker = PrivateAsker(curator, found.plan.decimal_mark, 0, "types")
        separator = brief.separator or ""
        curator.read_with(reading.decimal_mark(brief.marked, separator, asker, found.crowding))
    specs = dict(brief.schema.columns)
    names = [s.name for s in brief.storage if s.name in specs and specs[s.name].is_full]
    gapless = {x: specs[x] for x in names if specs[x].missing is None and not specs[x].derived}
    specs |= reading.with_blanks(gapless, PrivateAsker(curator, plan.count, 0, "blanks"))
    for name in gapless:
        if specs[name].missing:
            found.warnings.append(
                f"Column {name!r} has blanks that the schema does not declare. They are released "
                f"as missing. To say so, add missing = {json.dumps(specs[name].missing)} to it."
            )
    brief = replace(brief, schema=replace(brief.schema, columns=specs))
    for storage in brief.storage:
        spec = brief.schema.spec(storage.name)
        found.columns[storage.name] = (
            declared.stand_in(storage, spec, brief.date_order)
            if declared.is_settled(storage, spec)
            else categories.withheld(storage.name)
        )
        found.notes[storage.name] = f"{'derived' if spec.derived else spec.type}, as declared"
        if spec.values == ():
            found.notes[storage.name] = "left empty, as ids are; a database gets made-up values"
    if brief.open:
        found.delta = found.plan.threshold_delta(curator.accountant.delta_left)
        sigma = curator.sigma(found.plan.after_survey / (3 * len(brief.storage)))
        codes = int(np.clip(found.rows / (2 * sigma), 8, declared.MAX_BINS))
        found.resolution = brief.resolution or Resolution(codes, sigma / 2)
        brief = borrow(brief, found)
    found.columns |= brief.given
    if brief.open:
        _Survey(curator, brief, found).run()
    return found


def _crowding(curator: Curator, brief: Brief, found: Discovery) -> Crowding:
    """Unless the table is short, or the noise would leave too little to be seen in its sample."""
    subsampling, share = found.subsampling(curator), Most.SURVEY * Look.VALUES / len(brief.storage)
    sigma = curator.sigma(found.plan.survey * share)
    if subsampling == 1 or found.rows / subsampling < _LEAST_SAMPLE * sigma:
        return Crowding()
    return Crowding.of(curator, [storage.name for storage in brief.open], subsampling)


class _Survey:
    def __init__(self, curator: Curator, brief: Brief, found: Discovery) -> None:
        self._curator, self._brief, self._found = curator, brief, found
        self._rows = found.rows

    def run(self) -> None:
        brief, found, asker = self._brief, self._found, self._asker(Look.TYPES, "types")
        sketches = [
            found.sketches.get(s.name)
            or forms.sketch(
                s,
                brief.schema.spec(s.name),
                self._rows,
                found.crowding.about(asker, s.name),
                brief.date_order,
                s.name in brief.ruled,
            )
            for s in self._counted(brief.open, 0)
        ]
        unlisted = [c for c in sketches if c.spec.values is None and not c.spec.derived]
        self._find_values(unlisted)
        numeric = [column for column in unlisted if column.kind != "category"]
        blank = quantities.common_blank(numeric)
        for column in numeric:
            column.blank = blank if column.storage.family == "free" else ""
        for column in filter(quantities.has_unspelled_gaps, numeric):
            asker = self._about(column, self._asker(Look.TYPES, "types"))
            column.blank = quantities.usual_blank(column, asker)
        needs = [self._need(column) for column in numeric]
        part = Look.RANGES * min(found.plan.shortfall, 1.5)
        for column, asker in self._shared(numeric, needs, part, "ranges", 3):
            cuts = (*column.spec.cuts, *brief.ruled.get(column.name, ()))
            self._keep(
                column,
                *quantities.found_quantity(column, asker, self._rows, found.resolution, cuts),
            )
            if not found.columns[column.name].bins:
                quantities.fall_back_to_words(column, self._rows)
        for column in sketches:
            if column.spec.derived:
                found.columns[column.name] = declared.derived(
                    column.storage, column.spec, column.notation
                )
            elif column.spec.values is not None:
                asker = self._about(column, self._asker(Look.LONG_LIST, "long lists"))
                listed = categories.long_list(column, asker, self._rows, found.resolution.light)
                self._keep(
                    column, listed, "category, as declared; rare values are modelled in pools"
                )
            elif column.kind == "category" and not found.columns[column.name].boxes:
                light = found.resolution.light
                self._keep(column, *categories.found_category(column, light, brief.keep_rare))
            found.warnings += column.warnings

    def _find_values(self, columns: list[Sketch]) -> None:
        asker = self._asker(Look.SMALL_NUMBERS, "frequent values")
        known = [c for c in columns if c.keys]
        columns = [
            c
            for c in columns
            if not c.keys and not quantities.are_small_numbers(c, self._rows, self._about(c, asker))
        ]
        scarcities = [self._scarcity(column.present) for column in columns]
        for column, asker in self._shared(columns, scarcities, Look.VALUES, "frequent values", 1):
            self._find_keys(
                column, asker.scaled(self._found.plan.shortfall if column.kind == "category" else 1)
            )
            if self._is_code_list(column):
                column.kind, column.keys = "category", {}
                column.rest = Answer(np.array([self._rows]), 1)
        listing = [
            c for c in columns if c.separator and c.rest and c.rest.counts[0] > self._rows / 20
        ]
        for column in listing:
            asker = self._about(column, self._with(Most.LISTS / len(listing)))
            asker = asker.with_noise(self._rows / 3000)
            if (made := lists.as_boxes(column, asker)) and self._found.add(made):
                self._found.notes[column.name] = f"list of {len(made) - 1} boxes"
                columns.remove(column)
        gappy = [c for c in columns if c.kind != "category" and quantities.is_gappy(c)]
        pool = Look.RARER_VALUES * min(len(self._brief.open) / max(len(gappy), 1), 5)
        for column, asker in self._shared(gappy, [1] * len(gappy), pool, "frequent values", 2):
            self._find_keys(column, asker)
        self._find_rarer_labels([c for c in (*known, *columns) if c.kind == "category"])

    def _find_rarer_labels(self, columns: list[Sketch]) -> None:
        """In all columns, and then with less noise in those where many rows still lack a label."""
        batches = categories.batches(columns, self._rows)
        most = Most.RARER_KINDS if self._curator.samples_people else Most.RARER_LABELS
        share = most * min(1, 1.5 / max(len(batches), 1))
        for batch in batches:
            asker = self._about(batch[0], self._with(share))
            categories.find_rarer(batch, asker.with_noise(self._rows / 2500))
        columns = [c for c in columns if c.rest and c.rest.stands_out(HINT)[0] and len(c.keys) > 1]
        batches = categories.batches(columns, self._rows)
        cells = self._rows * len(self._brief.storage)
        shares = np.array([_WORTH * sum(map(categories.unlisted, x)) / cells for x in batches])
        shares *= min(1, Most.LAST_LOOKS / max(shares.sum(), 1e-9))
        delta = self._curator.accountant.delta_left / (2 * len(batches) + 1)
        for batch, share in zip(batches, shares.tolist(), strict=True):
            asker = self._about(batch[0], replace(self._with(share), delta=delta))
            assert batch[0].rest is not None
            if asker.sigma(0.2) < (before := batch[0].rest.sigma):
                categories.find_rarer(batch, asker.with_noise(before / 6))

    def _with(self, share: float) -> PrivateAsker:
        rho = self._found.plan.rho * share
        return PrivateAsker(self._curator, rho, self._found.delta, "frequent values")

    def _asker(self, part: float, purpose: str) -> PrivateAsker:
        return PrivateAsker(
            self._curator, self._found.plan.column * part, self._found.delta, purpose
        )

    def _about(self, column: Sketch, asker: PrivateAsker) -> PrivateAsker:
        return self._found.crowding.about(asker, column.name)

    def _counted(self, items: Sequence[T], stage: int) -> Iterator[T]:
        for done, item in enumerate(items, 1):
            yield item
            report("Learning the columns", (stage + done / len(items)) / 4)

    def _shared(
        self, columns: list[Sketch], weights: list[float], part: float, purpose: str, stage: int
    ) -> Iterator[tuple[Sketch, PrivateAsker]]:
        """`part` of an allowance for each column, shared out again by `weights`."""
        for column, weight in zip(self._counted(columns, stage), weights, strict=True):
            asker = self._asker(part * weight * len(weights) / sum(weights), purpose)
            yield column, self._about(column, asker)

    def _scarcity(self, rows: float) -> float:
        """A column that few rows fill needs less noise to be seen at all."""
        return float(np.clip(self._rows / max(rows, 1), 1, 4))

    def _need(self, column: Sketch) -> float:
        rest = quantities.unexplained(column, self._rows)
        return self._scarcity(rest) if rest > 0.01 * self._rows or not column.keys else 0.5

    def _find_keys(self, column: Sketch, asker: PrivateAsker) -> None:
        if column.kind != "category":
            question = Keys(column.name, quantities.values_of(column), known=tuple(column.keys))
            column.keys |= asker.frequent(question, 1)
            return
        column.keys |= asker.frequent(Keys(column.name, known=tuple(column.keys)), 0.85)
        listed = tuple(dict.fromkeys([*column.keys, *(column.spec.missing or ())]))
        rest = asker.histogram(Listed(column.name, listed), 0.15)
        column.rest = Answer(rest.counts[-1:], rest.sigma)

    def _is_code_list(self, column: Sketch) -> bool:
        """Numbers among many different words are codes, as 250.01 is beside V27 and E849."""
        if column.spec.type or column.kind not in ("integer", "real") or not column.forms:
            return False
        counts, words = column.forms.counts, sum(quantities.words_of(column).values())
        stray = counts[Form.TEXT] - max(words - max(counts[Form.MISSING], 0), 0)
        is_text = column.storage.family in ("free", "object", "text")
        many = stray > max(column.forms.threshold(SURE), 0.01 * self._rows)
        return is_text and len(column.keys) >= 6 and many

    def _keep(self, sketch: Sketch, column: Column, note: str) -> None:
        if sketch.storage.ordered and not column.bins and sketch.spec.values is None:
            column = categories.in_order(column, self._curator.order_of)
        self._found.columns[sketch.name], self._found.notes[sketch.name] = column, note
        self._found.sketches[sketch.name] = sketch
