"""The door to the rows of a database. It hands out a curator for each table and each window."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import polars as pl

from tabveil.columns.encode.aligned import encode_all, numbers_of, times_of
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.expressions import Value
from tabveil.columns.encode.fields import Field
from tabveil.columns.encode.questions import Unlisted
from tabveil.columns.encode.summaries import Place, Population, Summary, cells_of
from tabveil.columns.encode.window import Feature, Rows
from tabveil.io.read.cells import Remarks, Storage, Table, remark_lines
from tabveil.io.read.keys import Keys
from tabveil.io.read.source import Source, unpacked
from tabveil.measurements.evidence import Marginal
from tabveil.measurements.queries import View
from tabveil.privacy import links, vetting
from tabveil.privacy.accountant import Accountant, Charge
from tabveil.privacy.contributions import Contributions
from tabveil.privacy.curator import Curator
from tabveil.privacy.joins import Join, selected, whole_column
from tabveil.privacy.noise import Calibration, Noise
from tabveil.privacy.unit import PrivacyUnit
from tabveil.privacy.windows import WindowCurator
from tabveil.runtime.arrays import Array

_FAR_FEWER = 0.8


@dataclass(frozen=True, eq=False)
class _CodedTable:
    rows: Rows
    lineage: pl.DataFrame
    """Of the same rows, in the order in which a person's are thinned."""
    order: Array
    """Where each of `rows` stands in that."""
    fits: Array
    """Whether its cells fit what is declared."""
    _measured: dict[int, Array] = field(default_factory=dict)

    def measured(self, max_rows: int) -> Array:
        """The rows that fit, of those that stay if a person keeps `max_rows`."""
        if max_rows not in self._measured:
            self._measured[max_rows] = links.stays(self.lineage, max_rows)[self.order] & self.fits
        return np.flatnonzero(self._measured[max_rows])

    def places(self, read: pl.Series) -> Array:
        """Where the rows with these numbers in the input stand among `rows`."""
        places = np.empty_like(self.order)
        places[self.order] = np.arange(self.order.size)
        return places[np.searchsorted(self.lineage["row"].to_numpy(), read.to_numpy())]


class LinkedCurator:
    """The unit is a top row with all its descendants. No answer here is exact."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        branches: Mapping[str, Keys],
        accountant: Accountant,
        noise: Noise,
    ) -> None:
        """A long table is given twice, for its people and for their rows, as the same source."""
        self._sources, self._branches = dict(sources), dict(branches)
        self.accountant, self._noise = accountant, noise
        (self._top, top), *others = branches.items()
        if others and sources[self._top] is sources[others[0][0]]:
            *both, self._remarks = links.of_long_table(sources[self._top], top.primary[0])
            self._lineage = dict(zip(branches, both, strict=True))
        else:
            self._lineage, self._remarks = links.of_tree(sources, branches)
        for name, source in {id(x): (name, x) for name, x in sources.items()}.values():
            self._remark(name, source.value_counts.remarks)
        self._people = sum(x["person"].count() for x in self._lineage[self._top].parts())
        self._remarks += vetting.large_delta(self._people, accountant.budget.delta)
        self._samples: dict[str, tuple[pl.DataFrame, list[Array]]] = {}
        """Each table's rows that windows hold: their lineage, and their masks."""
        self._coded: dict[str, _CodedTable] = {}
        self._shown: dict[str, tuple[Sequence[str], str | None]] = {}

    def vet(self, name: str, closed: Sequence[Column], marked: Sequence[str]) -> None:
        """As `Curator.vet`."""
        source = self._sources[name]
        self._shown[name] = marked, (shown := source.shown_decimal(marked))
        vetting.check_declared(source.with_decimal(shown or source.decimal), closed)

    def confidential_remarks(self) -> list[str]:
        remarks, self._remarks = self._remarks, Remarks()
        return remark_lines(remarks)

    def people(self, rho: float) -> tuple[int, float]:
        """Their noisy number, and its noise."""
        self.accountant.charge(Charge("row count", rho))
        exact, calibration = np.array([self._people]), Calibration(1, rho)
        return int(self._noise.add(exact, calibration)[0]), calibration.scale

    def sizes(self, name: str, edges: Sequence[int], rho: float) -> Marginal:
        """The people by their number of rows there. `edges` ascend from 0."""
        self.accountant.charge(Charge("numbers of rows", rho))
        exact, calibration = self._lineage[name].sizes(edges), Calibration(1, rho)
        exact[0] += self._people - exact.sum()
        query = (View.whole(0, len(edges)),)
        return Marginal(query, self._noise.add(exact, calibration), calibration.scale)

    def sample_windows(self, subsampling: int) -> None:
        """Windows will hold about one person in `subsampling`. It comes before any `encode`."""
        test = links.is_sampled(subsampling)
        for name, lineage in self._lineage.items():
            rows = pl.concat((x.filter(test) for x in lineage.parts()), rechunk=True)
            self._samples[name] = rows, lineage.where(test)

    def varying(self, name: str, columns: Sequence[str], rho: float) -> tuple[Array, float]:
        """Noisy `Lineage.varying`, and its noise. A person adds at most 1 to each count."""
        self.accountant.charge(Charge("constant columns", rho))
        gain = 64  # So that the root is rounded up by little.
        calibration = Calibration(math.ceil(gain * math.sqrt(len(columns) + 1)), rho)
        exact = gain * self._lineage[name].varying(columns)
        return self._noise.add(exact, calibration) / gain, calibration.scale / gain

    def table(
        self,
        name: str,
        columns: Collection[str],
        max_rows: int,
        accountant: Accountant,
        above: Sequence[Place] = (),
        each: float | None = None,
        summaries: Sequence[Summary] = (),
        fields: Mapping[Place, Field] | None = None,
    ) -> Curator:
        """Of `max_rows` rows of each person, with the columns `above` as "table.column".

        `each` is about how many of those a person has, if they have any. Each row also has its
        person's `summaries`, of all their rows, whose columns are read by `fields`.
        """
        lineage, whole = self._lineage[name], self._sources[name]
        columns = columns or whole.layout.names[: len(summaries)]  # The rows need one of their own.
        joins = self._joins(name, above, summaries, fields or {}) if above or summaries else []

        def kept(masks: list[Array]) -> Source:
            own = [x._replace(rows=x.rows[np.concatenate([*map(unpacked, masks)])]) for x in joins]
            return selected(whole, masks, columns, own)

        @cache
        def sample(question: Unlisted | None) -> Source:
            """Among only a person's unlisted rows, their common labels hide no rare one."""
            parts = whole.map(question.classes, question.columns) if question else None
            among = (x >= 0 for x in parts) if parts else None
            return whole.keeping(lineage.thinned(1, among), columns)

        def uncapped() -> tuple[Source, Array]:
            masks = lineage.where(pl.col("person").is_not_null())
            return kept(masks), np.concatenate([*lineage.people(masks)])

        masks, unit = lineage.thinned(max_rows), PrivacyUnit(None, max_rows)
        one_each = (sample, each) if each and each < _FAR_FEWER * max_rows else None
        linked = partial(lineage.people, masks), one_each, None if name == self._top else uncapped
        curator = Curator(kept(masks), accountant, self._noise, unit, *linked)
        curator.confidential_remarks()  # Those of the reader are made here, of all rows.
        return curator

    def read_with(self, name: str, decimal: str) -> None:
        """As `Curator.read_with`."""
        source = self._sources[name] = self._sources[name].with_decimal(decimal)
        marked, shown = self._shown.get(name, ((), None))
        if shown and shown != decimal[0]:
            self._remark(name, vetting.misread_decimals(source, marked, shown))

    def encode(
        self,
        name: str,
        columns: Sequence[Column],
        closed: Sequence[str],
        order: Column | None,
        valued: Sequence[Column] = (),
    ) -> None:
        """Fix a table's codes, once its parent's are fixed. It reveals nothing, so it is free.

        The columns `valued` keep their numbers too.
        """
        (lineage, masks), parent = self._samples[name], self._branches[name].parent
        codes, fits, times, *values = _encoded(
            self._sources[name], masks, len(lineage), columns, closed, order, valued
        )
        if parent is None:
            rows = Rows(at := np.arange(len(lineage)), codes, times)
        else:
            up = self._coded[parent].places(lineage["up"])
            # Rows of one moment stand by their first category, so that like sets look alike.
            ties = [x for x, c in zip(codes, columns, strict=True) if order and not c.bins][:1]
            at = np.lexsort([*ties, times, up])
            rows = Rows(up[at], codes[:, at], times[at], self._coded[parent].rows)
            rows.join(name)
        rows.values |= {column.name: x[at] for column, x in zip(valued, values, strict=True)}
        coded = self._coded[name] = _CodedTable(rows, lineage, at, fits[at])
        for below in (x for x, keys in self._branches.items() if keys.parent == name):
            up = coded.places(self._samples[below][0]["up"])
            rows.counts[below] = np.bincount(up, minlength=len(rows))

    def merge(self, name: str, ticks: Mapping[str, float]) -> None:
        """Make one table, `name`, of the dated rows of some sibling tables. It is free too.

        Each has so many `ticks` in one unit of the common time.
        """
        tables = [self._coded[table] for table in ticks]
        for table, count in zip(tables, ticks.values(), strict=True):
            table.rows.moments = np.floor(table.rows.times / count + 1e-6)
        rows, order = Rows.merged([x.rows for x in tables], name)
        fits = np.concatenate([x.fits for x in tables])[order]
        lineage = self._coded[self._top].lineage.select("person", "lot")[rows.person]
        self._coded[name] = _CodedTable(rows, lineage, np.arange(len(rows)), fits)

    def window(
        self, name: str, features: Sequence[Feature], max_rows: int, accountant: Accountant
    ) -> WindowCurator:
        """Of `max_rows` rows of each person, whose features see all of that person's rows."""
        coded = self._coded[name]
        at = coded.measured(max_rows)
        codes = [feature.values(coded.rows, at) for feature in features]
        people = Contributions([(codes, coded.rows.person[at])], self._sources[self._top].executor)
        return WindowCurator(accountant, self._noise, max_rows, people)

    def _joins(
        self,
        name: str,
        above: Sequence[Place],
        summaries: Sequence[Summary],
        fields: Mapping[Place, Field],
    ) -> list[Join]:
        """For all rows of the table. These columns and the links are held whole."""

        def read(place: Place) -> Value:
            return fields[place].value(whole_column(self._sources[place[0]], place[1]))

        ups, people = {x: y.whole("up") for x, y in self._lineage.items()}, self._lineage[name]
        made = {x.name: cells_of(x.of(Population(ups, read))) for x in summaries}
        joins = [Join(Storage(x), cells, people.whole("person")) for x, cells in made.items()]
        for table, column in above:
            rows, at, source = np.arange(ups[name].size), name, self._sources[table]
            while at != table:  # A row that is no one's stays so.
                rows, at = np.append(ups[at], -1)[rows], str(self._branches[at].parent)
            storage = next(x for x in source.layout.columns if x.name == column)
            storage = replace(storage, name=f"{table}.{column}")
            joins.append(Join(storage, whole_column(source, column), rows))
        return joins

    def _remark(self, name: str, remarks: Remarks) -> None:
        self._remarks.update({(f"{name}: {a}", b): n for (a, b), n in remarks.items()})


def _encoded(
    source: Source,
    masks: Sequence[Array],
    rows: int,
    columns: Sequence[Column],
    closed: Sequence[str],
    order: Column | None,
    valued: Sequence[Column],
) -> list[Array]:
    """Of the `rows` in the `masks`: their codes, whether they fit, their times, and the numbers."""
    if not columns:
        return [np.zeros((0, rows), np.uint8), np.ones(rows, bool), np.full(rows, np.nan)]
    names = {name for column in columns for name in column.sources}
    job = partial(_encoded_part, columns, closed, order, valued)
    parts = source.keeping(masks, names).map(job, names)
    return [np.concatenate(x, axis=-1) for x in zip(*parts, strict=True)]


def _encoded_part(
    columns: Sequence[Column],
    closed: Sequence[str],
    order: Column | None,
    valued: Sequence[Column],
    table: Table,
) -> list[Array]:
    times = times_of(order, table) if order else np.full(table.rows, np.nan)
    return [*encode_all(columns, closed, table), times, *(numbers_of(x, table) for x in valued)]
