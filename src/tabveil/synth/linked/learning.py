"""All that is asked about a tree of tables: its extent, then each table and its links in turn."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from tabveil.privacy.linked import LinkedCurator
from tabveil.runtime.compiled import all_cores
from tabveil.runtime.events import of_table, report
from tabveil.synth import methods
from tabveil.synth.budget import Extent, TableSizes, available, tree_plan, tree_stages
from tabveil.synth.linked import lookups
from tabveil.synth.linked.constant import with_aspects
from tabveil.synth.linked.entries import Entry
from tabveil.synth.linked.extents import sampled
from tabveil.synth.linked.linking import Linker
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.timeline import ranges_of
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
        self._reserves: dict[tuple[str, str], float] = {}

    def run(self, entries: Mapping[str, Entry], constant: Mapping[str, Collection[str]]) -> None:
        """It spends the curator's budget, but for what is kept for analyses."""
        curator, accountant = self._curator, self._curator.accountant
        subsampling, extents = sampled(self._extents, accountant.budget.rho)
        curator.sample_windows(subsampling)
        linker = Linker(curator, self.members, extents, self._rng)
        sizes = {name: _sizes(entry, self._extents[name]) for name, entry in entries.items()}
        self._reserves = tree_plan(sizes, accountant.budget.rho, accountant.rho_left)
        delta = accountant.delta_left / max(sum(x.needs_thresholds for x in entries.values()), 1)
        for name, entry in entries.items():
            member = replace(entry.member, max_rows=self._extents[name].max_rows)
            if member.parent:
                cap = entry.cap or self._extents[name].most
                done = partial(report, f"Counting each parent's {name}")
                with all_cores():
                    member.sizes = linker.sizes(member, cap, self.rho(name, "sizes"), done)
            with of_table(name):
                own_delta = delta if entry.needs_thresholds else 0
                self._own(entry, member, self.rho(name, "own"), own_delta)
            self.members[name] = member
            if member.parent and member.own:
                held = with_aspects(list(constant.get(name, ())), member.columns)
                done = partial(report, f"Linking {name}")
                with all_cores():
                    member.chain = linker.chain(member, held, self.rho(name, "links"), done)

    def rho(self, table: str, step: str) -> float:
        return available(self._reserves, (table, step), self._curator.accountant)

    @property
    def stages(self) -> dict[str, float]:
        own = (x.own.record.guarantee.plan for x in self.members.values() if x.own)
        return tree_stages(self._reserves, own, self._guarantee.rho)

    def _own(self, entry: Entry, member: Member, rho: float, delta: float) -> None:
        """As one table, of which a person has `max_rows` rows at most."""
        name, rng, request = member.name, self._rng, entry.request
        if entry.setup is None:
            self._curator.encode(name, (), (), None)
            return
        part, extent, given = self._curator.accountant.part, self._extents[name], {}
        table = partial(self._curator.table, name, entry.names, member.max_rows)
        if entry.setup.lookups:
            given = lookups.learnt(table(first := part(rho)), entry, extent.rows, rng)
            rho = first.rho_left
        curator = table(part(rho, delta), (), extent.each)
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
        order = next((x for x in record.columns if x.name == member.order), None)
        if order and not (ranges_of(order) and (order.bins or order.ordered_codes)):
            messages.append(
                f"Column {order.name!r} was not found to hold numbers or dates, so the rows follow "
                "one another as in the input. Declare its type, or its values with ordered = true."
            )
            member.order = order = None
        if member.is_swamped:
            messages.append(
                "Noise will swamp it: only its largest groups and strongest patterns survive. "
                "More people, a larger epsilon, or fewer tables and columns would help."
            )
        self.warnings += [f"{text} (In {name!r}.)" for text in messages]
        self._curator.read_with(name, curator.decimal)
        self._curator.encode(name, record.columns, [x.name for x in entry.setup.closed], order)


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
