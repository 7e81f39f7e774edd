"""The door to the rows of a database. It hands out a curator for each table and each window."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from tabveil.columns.encode.aligned import encode_all, numbers_of, times_of
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.expressions import Value
from tabveil.columns.encode.fields import Field
from tabveil.columns.encode.questions import Unlisted
from tabveil.columns.encode.summaries import Place, Population, Summary, cells_of
from tabveil.columns.encode.window import Feature, Rows
from tabveil.io.read.cells import Remarks, Storage, Table, remark_lines
from tabveil.io.read.keys import Keys
from tabveil.io.read.source import Source
from tabveil.privacy import links, vetting
from tabveil.privacy.accountant import Accountant, Charge
from tabveil.privacy.contributions import Contributions
from tabveil.privacy.curator import Curator
from tabveil.privacy.joins import Join, selected, whole_column
from tabveil.privacy.links import Lineage
from tabveil.privacy.noise import Calibration, Noise
from tabveil.privacy.unit import PrivacyUnit
from tabveil.privacy.windows import WindowCurator
from tabveil.runtime.arrays import Array

_FAR_FEWER = 0.8


@dataclass(frozen=True, eq=False)
class _CodedTable:
    rows: Rows
    read: Array
    """Where each of them stands in the table as it was read."""
    fits: Array
    """Whether its cells fit what is declared."""
    lineage: Lineage
    _measured: dict[int, Array] = field(default_factory=dict)

    def measured(self, max_rows: int) -> Array:
        """The rows that fit, of those that stay if a person keeps `max_rows`."""
        if max_rows not in self._measured:
            self._measured[max_rows] = self.lineage.thinned(max_rows)[self.read] & self.fits
        return np.flatnonzero(self._measured[max_rows])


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
        people = int((self._lineage[self._top].up >= 0).sum())
        self._remarks += vetting.large_delta(people, accountant.budget.delta)
        self._subsampling = 1
        self._coded: dict[str, _CodedTable] = {}
        self._shown: dict[str, tuple[Sequence[str], str | None]] = {}
        self.encode(self._top, (), (), None)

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
        exact, calibration = np.array([len(self._coded[self._top].rows)]), Calibration(1, rho)
        return int(self._noise.add(exact, calibration)[0]), calibration.scale

    def sample_windows(self, subsampling: int) -> None:
        """From the top table's next `encode`, windows hold about one person in `subsampling`."""
        self._subsampling = subsampling

    def varying(self, name: str, columns: Sequence[str], rho: float) -> tuple[Array, float]:
        """Noisy `links.varying`, and its noise. A person adds at most 1 to each count."""
        self.accountant.charge(Charge("constant columns", rho))
        gain = 64  # So that the root is rounded up by little.
        calibration = Calibration(math.ceil(gain * math.sqrt(len(columns) + 1)), rho)
        exact = gain * links.varying(self._sources[name], self._lineage[name], columns)
        return self._noise.add(exact, calibration) / gain, calibration.scale / gain

    def table(
        self,
        name: str,
        columns: Collection[str],
        max_rows: int,
        accountant: Accountant,
        above: Sequence[tuple[str, str]] = (),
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

        def read(place: Place) -> Value:
            return (fields or {})[place].value(whole_column(self._sources[place[0]], place[1]))

        population = Population({x: y.up for x, y in self._lineage.items()}, read)
        made = {x.name: cells_of(x.of(population)) for x in summaries}

        def kept(keep: Array) -> tuple[Source, Array]:
            joins = [Join(Storage(x), cells, lineage.person[keep]) for x, cells in made.items()]
            for table, column in above:
                rows, at = np.flatnonzero(keep), name
                while at != table:
                    rows, at = self._lineage[at].up[rows], str(self._branches[at].parent)
                source = self._sources[table]
                storage = next(x for x in source.layout.columns if x.name == column)
                storage = replace(storage, name=f"{table}.{column}")
                joins.append(Join(storage, whole_column(source, column), rows))
            return selected(whole, keep, columns, joins), lineage.person[keep]

        source, people = kept(lineage.thinned(max_rows))

        @cache
        def sample(question: Unlisted | None) -> Source:
            """Among only a person's unlisted rows, their common labels hide no rare one."""
            owners = lineage.person
            if question:
                classes = np.concatenate(list(whole.map(question.classes, question.columns)))
                owners = np.where(classes >= 0, owners, -1)
            return selected(whole, replace(lineage, person=owners).thinned(1), columns, ())

        one_each = (sample, each) if each and each < _FAR_FEWER * max_rows else None
        uncapped = None if name == self._top else lambda: kept(lineage.person >= 0)
        unit = PrivacyUnit(None, max_rows)
        curator = Curator(source, accountant, self._noise, unit, people, one_each, uncapped)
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
        up, parent = self._lineage[name].up, self._branches[name].parent
        source, keep = self._sources[name], self._lineage[name].sampled(self._subsampling)
        read = np.flatnonzero(keep)
        codes, fits, times, *values = _encoded(source, keep, columns, closed, order, valued)
        if parent is None:
            at = np.arange(read.size)
            rows = Rows(at, codes, times)
        else:
            above = self._coded[parent]
            places = np.zeros(self._lineage[parent].up.size, np.int64)
            places[above.read] = np.arange(above.read.size)
            # Rows of one moment stand by their first category, so that like sets look alike.
            ties = [x for x, c in zip(codes, columns, strict=True) if order and not c.bins][:1]
            at = np.lexsort([*ties, times, places[up[read]]])
            read = read[at]
            rows = Rows(places[up[read]], codes[:, at], times[at], above.rows)
            rows.join(name)
        rows.values |= {column.name: x[at] for column, x in zip(valued, values, strict=True)}
        for below, lineage in self._lineage.items():
            if below != name and (parent is None or self._branches[below].parent == name):
                owners = lineage.person if parent is None else lineage.up
                rows.counts[below] = links.tallied(owners, up.size)[read]
        self._coded[name] = _CodedTable(rows, read, fits[at], self._lineage[name])

    def merge(self, name: str, ticks: Mapping[str, float]) -> None:
        """Make one table, `name`, of the dated rows of some sibling tables. It is free too.

        Each has so many `ticks` in one unit of the common time.
        """
        tables = [self._coded[table] for table in ticks]
        for table, count in zip(tables, ticks.values(), strict=True):
            table.rows.moments = np.floor(table.rows.times / count + 1e-6)
        rows, order = Rows.merged([x.rows for x in tables], name)
        fits = np.concatenate([x.fits for x in tables])[order]
        person = self._coded[self._top].read[rows.person]
        lineage = Lineage(rows.up, person, tables[0].lineage.lots)
        self._coded[name] = _CodedTable(rows, np.arange(len(rows)), fits, lineage)

    def window(
        self, name: str, features: Sequence[Feature], max_rows: int, accountant: Accountant
    ) -> WindowCurator:
        """Of `max_rows` rows of each person, whose features see all of that person's rows."""
        coded = self._coded[name]
        at = coded.measured(max_rows)
        codes = [feature.values(coded.rows, at) for feature in features]
        people = Contributions(codes, coded.rows.person[at], self._sources[self._top].executor)
        return WindowCurator(accountant, self._noise, max_rows, people)

    def _remark(self, name: str, remarks: Remarks) -> None:
        self._remarks.update({(f"{name}: {a}", b): n for (a, b), n in remarks.items()})


def _encoded(
    source: Source,
    keep: Array,
    columns: Sequence[Column],
    closed: Sequence[str],
    order: Column | None,
    valued: Sequence[Column],
) -> list[Array]:
    """Of the rows to `keep`: their codes, whether they fit, their times, and the numbers."""
    if not columns:
        rows = int(keep.sum())
        return [np.zeros((0, rows), np.uint8), np.ones(rows, bool), np.full(rows, np.nan)]
    names = {name for column in columns for name in column.sources}
    job = partial(_encoded_part, columns, closed, order, valued)
    parts = selected(source, keep, names, ()).map(job, names)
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
