"""`plan --prior`: releases of a part of the public data, and their errors as `audit` has them.

One part of its people stands in for the private ones, and the others are that part's prior.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tabveil.api.synthesis import synthesized
from tabveil.auditing import sides, study
from tabveil.auditing.comparison import cliques
from tabveil.auditing.options import ONLY, AuditOptions, stream
from tabveil.columns.schema import Schema
from tabveil.columns.tree import tree_of
from tabveil.io.read.cells import Table, used_texts
from tabveil.io.read.database import Database, chosen, is_database, open_database
from tabveil.io.read.dialect import Dialect
from tabveil.io.read.formats import Input
from tabveil.io.read.header import Expected
from tabveil.io.read.parts import Stream
from tabveil.privacy.accountant import MAX_EPSILON, MIN_EPSILON, rho_of
from tabveil.privacy.noise import epsilon_of
from tabveil.report.plan import Rehearsed
from tabveil.runtime.errors import InputError, SettingError, TabveilError
from tabveil.runtime.events import report, unheard
from tabveil.runtime.executor import Executor
from tabveil.synth.request import Request
from tabveil.synth.run.places import place_of
from tabveil.synth.run.prior import release_in

_MOST_CELLS, _LEAST_PEOPLE, _MOST_PAIRS = 400_000, 20, 300
"""For time, the part that stands in has at most so many cells."""
_ALONE = "the other part"


@dataclass
class _Held(Input):
    given: Table

    def stream(self, dialect: Dialect, expected: Expected, executor: Executor) -> Stream:
        return Stream.of("The prior", self.given)


class Rehearsal:
    """Making it reads the prior. `request` has the options of the planned runs."""

    def __init__(self, prior: Any, rows: int, request: Request, folder: Path) -> None:
        self.name, self._rows, self._folder = place_of(prior, public=True), rows, folder
        if release := release_in(prior):
            prior = folder / ("public.csv" if release._record.layout else "public")
            release.write(prior, min(2 * rows, _MOST_CELLS // len(release.columns)), seed=0)
        schema, tree = request.schema, None
        self._request = replace(request, unit="person" if request.person else "row", seed=0)
        self.data = chosen(prior, several=bool(schema.tables) or None)
        if is_database(self.data, bool(schema.tables)):
            self.data = open_database(self.data)
            tree = tree_of(schema, self.data.catalogue, self._request.said)
        self._options = AuditOptions(schema, Dialect(), said=self._request.said, tree=tree)
        with unheard():
            self._side = side = sides.read(self.data, {}, None, self._options).real
        if tree is None:  # What the prior lacks is left out of the rehearsal.
            own = {x: y for x, y in schema.columns.items() if x in side.tables[ONLY].cells}
            self._request = replace(self._request, schema=replace(schema, columns=own))
            self._options = replace(self._options, schema=self._request.schema)
        held = side.size * side.share
        cells = sum(x.rows * len(x.cells) for x in side.tables.values())
        self.people = int(min(rows, held / 2, held * _MOST_CELLS / cells))
        """The size of the part that stands in, counted as the planned `rows` are."""
        if held < _LEAST_PEOPLE:
            raise InputError(
                f"The prior {self.name} has too few rows for a rehearsal. Give a larger one.",
                "prior",
            )
        self._share = self.people / held

    @property
    def note(self) -> str:
        unit = "people" if self._options.is_linked else "rows"
        scaled = f", under the noise of {self._rows:,}" if self.people < self._rows else ""
        return (
            f"The rehearsal released {self.people:,} {unit} of {self.name} once for each figure"
            f"{scaled}, with the others as their prior. The less the private data is like the "
            "prior, the nearer its errors will be to those with no prior. All other figures are "
            "forecasts for a run with none. The prior was read with no noise, so this plan is no "
            "more public than it is."
        )

    def listed(self, schema: Schema) -> Schema:
        """With the prior's tables and columns."""

        def completed(own: Schema, table: str) -> Schema:
            names = (x for x in self._side.tables[table].cells if x != self._request.person or tree)
            return replace(own, columns={**{x: own.spec(x) for x in names}, **own.columns})

        if (tree := self._options.tree) is None:
            return completed(schema, ONLY)
        tables = {
            name: x if x.drop else replace(x, schema=completed(x.schema, name))
            for name, x in tree.tables.items()
        }
        return replace(schema, tables={**tables, **tree.public})

    @property
    def rows_each(self) -> dict[str, float] | float | None:
        tables, tree = self._side.tables, self._options.tree
        if tree is None:
            return (
                tables[ONLY].rows / self._side.size / self._side.share
                if self._request.order
                else None
            )
        parents = {x: y.parent for x, y in tree.tables.items() if y.parent}
        return {x: max(tables[x].rows, 1) / max(tables[y].rows, 1) for x, y in parents.items()}

    def run(self, epsilons: Sequence[float]) -> Iterator[Rehearsed]:
        numbers = max(int(x.max(initial=0)) for x in self._side.owners.values()) + 1
        stands_in = stream(0).permutation(numbers) < self._share * numbers
        private, public = self._part(stands_in), self._part(~stands_in)
        made: dict[str, Any] = {_ALONE: public}
        runs = [(x, prior) for x in epsilons for prior in (public, None)]
        for done, (epsilon, prior) in enumerate(runs):
            report("Rehearsing", done / len(runs))
            made |= self._released(private, prior, epsilon)
        with unheard():
            errors = self._errors(private, made)
        report("Rehearsing", 1)
        for epsilon in epsilons:
            for table, own in errors.items():
                names = _name(epsilon, True), _name(epsilon, False), _ALONE
                figures = (x for name in names for x in own.get(name, (None, None)))
                yield Rehearsed(epsilon, table, *figures)

    def _part(self, people: np.ndarray) -> Any:
        side = self._side
        tables: dict[str, Input] = {
            name: _Held(used_texts(x.keep(np.append(people, False)[side.owners[name]])))
            for name, x in side.tables.items()
        }
        if not isinstance(self.data, Database):
            return tables[ONLY]
        own = {name: tables.get(name, x) for name, x in self.data.tables.items()}
        return Database(self.data.catalogue, own, [])

    def _released(self, private: Any, prior: Any, epsilon: float) -> dict[str, Path]:
        """Nothing if the prior is refused, as it is where noise hides whether it is a copy, or
        if noise leaves no column with two values: rows that are all empty cannot be read back."""
        name, delta = _name(epsilon, prior is not None), self._request.delta / 2
        output = self._folder / (name if isinstance(private, Database) else f"{name}.csv")
        # Noise on a share goes as 1 / (rows √rho), so fewer rows get a larger budget.
        rho = rho_of(epsilon, delta) * (self._rows / self.people) ** 2
        scaled = np.clip(epsilon_of(rho, delta) if rho < 700 else rho, MIN_EPSILON, MAX_EPSILON)
        rows = None if self._request.order else min(self._rows, 2 * self.people)
        request = replace(
            self._request, epsilon=float(scaled), prior=prior, output=output, rows=rows
        )
        try:
            with unheard():
                models = synthesized(private, request)._record.models.values()
        except TabveilError as error:
            if error.receipt and error.receipt.tested:
                return {}
            # Its note of what was spent would be untrue.
            raise SettingError(f"In the rehearsal on the prior: {error}", error.setting) from None
        return {name: output} if any(y.size > 1 for x in models for y in x.record.columns) else {}

    def _errors(self, private: Any, made: dict[str, Any]) -> dict[str, dict[str, list[Any]]]:
        """For each table and each release, the mean total variation of columns and of pairs."""
        read, found = sides.read(private, made, None, self._options), {}
        for table, options in self._options.by_table(read.real.tables).items():
            loaded = study.load(read, options, table)
            found[table] = own = dict[str, list[Any]]()
            for release in loaded.releases:
                rows = release.rows.select(loaded.compared)
                real, own[release.name] = loaded.real.select(rows.names), []
                for order in (1, 2):
                    marginals = cliques(len(rows.names), order, _MOST_PAIRS, stream(1))
                    gaps = [np.abs(real.shares(x) - rows.shares(x)).sum() / 2 for x in marginals]
                    own[release.name].append(float(np.mean(gaps)) if gaps else None)
        return found


def _name(epsilon: float, has_prior: bool) -> str:
    return f"{epsilon.hex()}-{has_prior}".replace(".", "_")
