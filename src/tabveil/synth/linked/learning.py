"""All that is asked about a tree of tables: each one's own columns, and then the links."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.columns.names import is_birth
from tabveil.privacy.linked import LinkedCurator
from tabveil.runtime.compiled import all_cores
from tabveil.runtime.events import of_table
from tabveil.synth import methods
from tabveil.synth.budget import Extent, Link, TableSizes, tree_plan, tree_stages
from tabveil.synth.linked import histories, logic, lookups, marks
from tabveil.synth.linked.bases import Term
from tabveil.synth.linked.constant import with_aspects
from tabveil.synth.linked.entries import Entry
from tabveil.synth.linked.extents import sampled
from tabveil.synth.linked.linking import Linker
from tabveil.synth.linked.member import Member, names_of
from tabveil.synth.linked.tallies import Tallies
from tabveil.synth.linked.times import ranges_of
from tabveil.synth.linked.unfinished import so_far
from tabveil.synth.pipeline.learning import learn
from tabveil.synth.release.model import TableModel
from tabveil.synth.release.record import Guarantee


class Learner:
    def __init__(
        self,
        curator: LinkedCurator,
        extents: Mapping[str, Extent],
        guarantee: Guarantee,
        rng: np.random.Generator,
    ) -> None:
        self._curator, self._extents, self._guarantee = curator, extents, guarantee
        self._rng = rng
        self.members: dict[str, Member] = {}
        self.warnings: list[str] = []
        self._plan: dict[tuple[str, str], float] = {}
        self._reserves: dict[tuple[str, str], float] = {}
        """Of the steps that are still to come."""

    def run(
        self, entries: Mapping[str, Entry], constant: Mapping[str, Collection[str]]
    ) -> Iterator[dict[str, Member]]:
        """Spend all but what is kept for analyses. After each step, tables that can be drawn."""
        accountant = self._curator.accountant
        sizes = {name: _sizes(entry, self._extents[name]) for name, entry in entries.items()}
        self._plan = tree_plan(sizes, accountant.budget.rho, accountant.rho_left)
        self._reserves = dict(self._plan)
        delta = accountant.delta_left / max(sum(x.needs_thresholds for x in entries.values()), 1)
        for name, entry in entries.items():
            member = replace(entry.member, max_rows=self._extents[name].max_rows)
            with of_table(name):
                own_delta = delta if entry.needs_thresholds else 0
                self._own(entry, member, self.rho(name, "own"), own_delta)
            self._find_times(member, constant.get(name, ()))
            self.members[name] = member
            if any(x.own for x in self.members.values()):
                yield so_far(entries, self.members, self._extents)
        for _ in self._links(entries, constant):
            yield so_far(entries, self.members, self._extents)

    def rho(self, table: str, step: str) -> float:
        """All that the other steps to come leave. So what one does not need goes to the next."""
        del self._reserves[table, step]
        return max(self._curator.accountant.rho_left - sum(self._reserves.values()), 0)

    @property
    def stages(self) -> dict[str, float]:
        own = (x.own.record.guarantee.plan for x in self.members.values() if x.own)
        return tree_stages(self._plan, own, self._guarantee.rho)

    def _own(self, entry: Entry, member: Member, rho: float, delta: float) -> None:
        """As one table, of which a person has `max_rows` rows at most."""
        name, rng, request = member.name, self._rng, entry.request
        if entry.setup is None:
            return
        part, extent, given = self._curator.accountant.part, self._extents[name], {}
        table = partial(self._curator.table, name, entry.names)
        if entry.setup.lookups:
            first, few = part(rho), min(member.max_rows, lookups.FEW_ROWS)
            given = lookups.learnt(
                table(member.max_rows, first), table(few, first), entry, extent, rng
            )
            rho = first.rho_left
        curator = table(member.max_rows, part(rho, delta), (), extent.each)
        guarantee = replace(self._guarantee, max_rows=member.max_rows)
        record, evidence, fitter, messages = learn(
            curator, lookups.with_given(entry.setup, given), request, guarantee, rng, member.order
        )
        record = lookups.settled(record, evidence, given, entry)
        own = TableModel(record, evidence, request.generator_name, fitter=fitter)
        # The links are measured against this model, and a rough one leaves them worse.
        full = own.fitted(methods.method_named(request.method).generator, rng)
        is_last = full.generator == own.generator
        member.own = full if is_last else replace(own, guide=full.model, fitter=None)
        if member.is_swamped:
            messages.append(
                "Noise will swamp it: only its largest groups and strongest patterns survive. "
                "More people, a larger epsilon, or fewer tables and columns would help."
            )
        self.warnings += [f"{text} (In {name!r}.)" for text in messages]
        self._curator.read_with(name, curator.decimal)

    def _find_times(self, member: Member, constant: Collection[str]) -> None:
        """Check its order column. If it has none, its dates give it one."""
        if member.parent and not member.order:
            dated = (x.name for x in member.columns if _is_event(x) and x.name not in constant)
            member.order = next(dated, None)
        if (time := member.time) and ranges_of(time) and (time.bins or time.ordered_codes):
            member.untimed = histories.own_calendar(member)[1]
        elif time:
            self.warnings.append(
                f"Column {time.name!r} was not found to hold numbers or dates, so the rows follow "
                "one another as in the input. Declare its type, or its values with ordered = true. "
                f"(In {member.name!r}.)"
            )
            member.order = None

    def _links(
        self, entries: Mapping[str, Entry], constant: Mapping[str, Collection[str]]
    ) -> Iterator[None]:
        curator, members = self._curator, self.members
        subsampling, extents = sampled(self._extents, curator.accountant.budget.rho)
        curator.sample_windows(subsampling)
        offered = [x for member in members.values() for x in marks.candidates(members, member)]
        allowances = {x: self._reserves[x, "links"] for x in list(members)[1:]}
        bases = logic.affordable(members, extents, constant, allowances, self._rng)
        read: list[marks.Candidate | Term] = [
            *offered,
            *(x for found in bases.values() for base in found for x in base.terms),
        ]
        for name, member in members.items():
            closed = [x.name for x in setup.closed] if (setup := entries[name].setup) else []
            valued = list({x.column.name: x.column for x in read if x.table == name}.values())
            curator.encode(name, member.columns, closed, member.time, valued)
        for name, rho in allowances.items():
            before = curator.accountant.rho_left
            logic.Finder(Tallies(curator, extents), members, name, self._rng).run(bases[name], rho)
            self._reserves[name, "links"] -= before - curator.accountant.rho_left
        linker = Linker(curator, members, extents, self._rng)
        groups = histories.by_timeline(list(members.values())[1:])
        for member in (x for group in groups if len(group) > 1 for x in group):
            self._reserves[member.name, "links"] *= Link.SHARED
        self._rescale()
        named = names_of(members).named_siblings({x: y.rules for x, y in members.items()})
        for group in groups:
            # A small table learns much more of a large one than that does of it.
            group.sort(key=lambda x: (x.name not in named, -self._extents[x.name].rows))
            for member in group:
                cap = entries[member.name].cap or self._extents[member.name].most
                with of_table(member.name), all_cores():
                    member.sizes = linker.sizes(member, cap, self.rho(member.name, "sizes"))
            if len(group) > 1:
                self._reserves["", "timeline"] = sum(map(self._for_timeline, group))
                with of_table("timeline"), all_cores():
                    linker.timeline(group, self.rho("", "timeline"))
                yield
            for member in group:
                rho, held = self.rho(member.name, "links"), list(constant.get(member.name, ()))
                if member.own:
                    with of_table(member.name), all_cores():
                        member.chain = linker.chain(member, with_aspects(held, member.columns), rho)
                yield

    def _rescale(self) -> None:
        """Make the reserves for sizes and links add up to what those for analyses leave."""
        steps = [x for x in self._reserves if x[1] != "analyses"]
        spare = self._curator.accountant.rho_left - sum(self._reserves.values())
        factor = 1 + spare / sum(self._reserves[x] for x in steps) if steps else 1
        self._reserves |= {x: self._reserves[x] * factor for x in steps}

    def _for_timeline(self, member: Member) -> float:
        """Take it from the table's reserve for its links."""
        has_others = any(member.columns[j] is not member.time for j in member.modelled)
        given = self._reserves[member.name, "links"] * (Link.TIMELINE if has_others else 1)
        self._reserves[member.name, "links"] -= given
        return given


def _is_event(column: Column) -> bool:
    """Whether it may say when a row happened. Dates of birth would only shuffle a household."""
    is_dated = column.kind in ("date", "datetime") and bool(column.bins)
    return is_dated and not (column.anchor or column.formula or is_birth(column.name))


def _sizes(entry: Entry, extent: Extent) -> TableSizes:
    """The columns' types are not known yet, so each term of an analysis counts as two."""
    return TableSizes(
        entry.member.parent,
        len(entry.names),
        len(entry.setup.brief.open) if entry.setup else 0,
        bool(entry.member.order),
        min(entry.cap or extent.most, extent.most),
        sum(1 + 2 * len(x.x) for x in entry.analyses),
        extent,
    )
