"""The measuring of several tables, or of a long one. A lone table loads none of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.tree import Tree
from tabveil.io.read.cells import Layout
from tabveil.privacy.linked import LinkedCurator
from tabveil.synth.budget import Extent, Most
from tabveil.synth.linked import analyses
from tabveil.synth.linked.constant import constant_columns
from tabveil.synth.linked.entries import Entry, entries_of
from tabveil.synth.linked.extents import measured_extents
from tabveil.synth.linked.learning import Learner
from tabveil.synth.linked.long import ROWS, tree_of_long_table
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.pipeline.setup import Setup
from tabveil.synth.release.record import Guarantee
from tabveil.synth.request import Request


def extents_of(curator: LinkedCurator, tree: Tree) -> dict[str, Extent]:
    shape = {name: (x.parent, x.max_rows) for name, x in tree.tables.items()}
    return measured_extents(curator, shape)


def constant_in_database(
    curator: LinkedCurator, entries: Mapping[str, Entry], extents: Mapping[str, Extent]
) -> dict[str, list[str]]:
    constant, most = {}, Most.CONSTANT * curator.accountant.budget.rho / max(len(entries) - 1, 1)
    for name, entry in entries.items():
        if entry.member.parent and min(entry.cap or 2, extents[name].most) > 1:
            names = [x for x in entry.names if x != entry.member.order]
            constant[name] = constant_columns(curator, name, names, extents[name].families, most)
    return constant


def split(
    curator: LinkedCurator, setup: Setup, extent: Extent, request: Request, rng: np.random.Generator
) -> tuple[dict[str, Entry], dict[str, list[str]]]:
    """A long table's constant columns become the table of its people. Some stay with the rows."""
    names = [x.name for x in setup.brief.storage if x.name != request.order]
    most = Most.CONSTANT_IF_LONG * curator.accountant.budget.rho
    constant = constant_columns(curator, ROWS, names, extent.families, most)
    entries = long_entries(setup.layout, request, constant, rng)
    return entries, {ROWS: [x for x in constant if x in entries[ROWS].names]}


def long_entries(
    layout: Layout, request: Request, constant: Sequence[str], rng: np.random.Generator
) -> dict[str, Entry]:
    tree, layouts = tree_of_long_table(layout, request, constant)
    return entries_of(tree, layouts, dict.fromkeys(layouts, ".csv"), {}, request, rng)


def steps(
    curator: LinkedCurator,
    entries: Mapping[str, Entry],
    extents: Mapping[str, Extent],
    constant: Mapping[str, list[str]],
    guarantee: Guarantee,
    request: Request,
    rng: np.random.Generator,
) -> Iterator[tuple[TreeRecord, list[str]]]:
    """After each step, so that a run that is stopped loses nothing that it measured."""
    accountant, people = curator.accountant, round(next(iter(extents.values())).rows)
    learner, imprint = Learner(curator, extents, guarantee, rng), request.schema.imprint

    def so_far(members: dict[str, Member]) -> TreeRecord:
        spent = replace(guarantee, charges=tuple(accountant.charges), plan=learner.stages)
        return TreeRecord(request.method, spent, people, members, imprint=imprint)

    messages = learner.warnings
    for members in learner.run(entries, constant):
        yield so_far(members), messages
    record = so_far(learner.members)
    for name in (name for name, entry in entries.items() if entry.analyses):
        asked, rows, rho = entries[name].analyses, extents[name].rows, learner.rho(name, "analyses")
        messages += analyses.measure(curator, record, name, asked, rows, rho, rng)
        yield so_far(learner.members), messages
