"""Measure an analyst's later models on the real rows, with a saved release as their start."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tabveil.columns import declared
from tabveil.columns.analysis import Analysis
from tabveil.columns.encode.fields import Field
from tabveil.columns.schema import Schema, Spec, TableSpec
from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Layout
from tabveil.io.read.keys import Keys
from tabveil.privacy.curator import Curator
from tabveil.privacy.linked import LinkedCurator
from tabveil.privacy.noise import Noise
from tabveil.rules.summaries import summaries_named
from tabveil.runtime.cluster import executor_for
from tabveil.runtime.errors import InputError, SettingError, TabveilError, suggest
from tabveil.runtime.files import PathLike
from tabveil.runtime.randomness import seeded
from tabveil.synth.analyses.design import terms_of
from tabveil.synth.analyses.measure import Start, parameters
from tabveil.synth.analyses.ordinary import obstacle_to
from tabveil.synth.analyses.results import Result
from tabveil.synth.budget import TablePlan
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.crowding import Crowding
from tabveil.synth.discover.reading import decimal_mark
from tabveil.synth.linked import analyses
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.linked.summaries import inputs_of
from tabveil.synth.receipt import Receipt
from tabveil.synth.release.record import Guarantee
from tabveil.synth.request import Request
from tabveil.synth.run.opening import Opening, Vetting, read_with


class Verified(NamedTuple):
    results: tuple[Result, ...]
    guarantee: Guarantee
    layout: Layout
    """Of the table that was given."""


class Verification:
    """Making it reads no row, and refuses an analysis that the release cannot start."""

    def __init__(self, record: TreeRecord, asked: Mapping[str, Mapping[Analysis, Analysis]]):
        """`asked` is as `TreeRecord.placed` gives it."""
        self._record, self._asked = record, asked
        self._starts: dict[str, Start] = {}
        self._sizes = dict.fromkeys(asked, 0)
        self._fields: dict[str, dict[str, Field]] = {}
        """The columns that are read, by their table and their name there."""
        for table, own in asked.items():
            rows = record.rows_measured(table)
            start = analyses.start_of(record, table, list(own), rows, seeded(0))
            self._starts[table], above = start, record.names.above(table)
            for analysis in own:
                if isinstance(design := start.design(analysis), TabveilError):
                    raise design
                if obstacle := obstacle_to(design, start.synthetic(design).rows):
                    raise SettingError(
                        f"The analysis {analysis.name!r} cannot be verified: {obstacle}.",
                        "analyses",
                    )
                self._sizes[table] += max(parameters(design), 1)
                for field in terms_of(design, start.fields, [*design.terms, *design.groups]).fields:
                    made = summaries_named([field.name], record.names)
                    place = above.get(field.name, (table, field.name))
                    for (home, name), read in (
                        inputs_of(record, made) if made else {place: field}
                    ).items():
                        self._fields.setdefault(home, {})[name] = read

    def run(
        self,
        data: Any,
        request: Request,
        noise: Noise,
        receipt: Receipt | None = None,
        output: PathLike | None = None,
    ) -> Verified:
        """Of `request`, only the budget, the unit of privacy, the ledger and the dialect count."""
        record, results = self._record, list[Result]()
        with executor_for(None) as executor:
            opening = Opening(data, _tree_of(record, request.person), request, executor)
            layouts = opening.layouts
            vettings = {x: self._vetting(record.members[x], layouts[x]) for x in self._fields}
            receipt = receipt or Receipt()
            curator, spent = opening.charge(vettings, False, noise, receipt, "verify", [output])
            for table, vetting in vettings.items():
                if vetting.marked:
                    self._find_mark(curator, table, list(vetting.marked), layouts[table])
            left = sum(self._sizes.values())
            for table, size in self._sizes.items():
                rho, left = curator.accountant.rho_left * (size / left), left - size
                asked, start = self._asked[table], self._starts[table]
                results += analyses.results_of(curator, record, table, asked, start, rho)
        # The release's columns are used, and so whatever its schema took from the rows.
        drafted, reviewed = record.guarantee.schema_drafted, record.guarantee.schema_reviewed
        charges = tuple(curator.accountant.charges)
        spent = replace(spent, charges=charges, schema_drafted=drafted, schema_reviewed=reviewed)
        return Verified(tuple(results), spent, layouts[next(iter(self._asked))])

    def _vetting(self, member: Member, layout: Layout) -> Vetting:
        fields, before = self._fields[member.name], member.layout
        table = "The table" if self._record.layout else f"The table {member.name!r}"
        for name in (x for x in fields if x not in layout.names):
            raise InputError(
                f"{table} has no column {name!r}. {suggest(name, layout.names)} "
                "Give the table that the release was made from."
            )
        for storage in (x for x in layout.columns if x.name in fields):
            declared.check_supported(storage)
        is_alike = before.dialect.get("separator", "") == layout.dialect.get("separator")
        mark = before.decimal if is_alike and layout.decimal is None else None
        numeric = [name for name, x in fields.items() if x.holds != "text" or x.notation]
        # Only a category that the release has whole can show that the table spells it otherwise.
        used = (x for x in member.columns if x.name in fields)
        return Vetting(
            [x for x in used if not x.bins and x.piece("other") is None],
            [] if layout.decimal or mark else numeric,
            mark,
            "Here the release stands for the schema. Give the table it was made from.",
        )

    def _find_mark(
        self, curator: Curator | LinkedCurator, table: str, marked: list[str], layout: Layout
    ) -> None:
        record, whole = self._record, curator.accountant.budget.rho
        max_rows, rows = record.members[table].max_rows, record.rows_measured(table)
        rho = TablePlan(whole, max_rows, marked=len(marked), rows=rows).decimal_mark
        own = analyses.curator_of(curator, record, table, marked, curator.accountant.rho_left)
        asker, separator = PrivateAsker(own, rho, 0, "types"), layout.dialect.get("separator", "")
        read_with(curator, table, decimal_mark(marked, separator, asker, Crowding()))


def _tree_of(record: TreeRecord, person: str | None) -> Tree:
    """The release's, so that the unit of privacy is the same."""
    members, tables = record.members.values(), {}
    categories = {x.name: {c.name for c in x.columns if not c.bins} for x in members}
    for member in members:
        coded = set().union(*categories.values()) if record.layout else categories[member.name]
        names = (record.layout or member.layout).names
        tables[member.name] = TableSpec(
            Schema({x: Spec("category" if x in coded else None) for x in names}),
            Keys((person,)) if record.is_lone and person else member.keys,
            drop=member.name not in record.written,
        )
    return Tree(tables, {}, doubtful={x.name: list(x.doubtful) for x in members})
