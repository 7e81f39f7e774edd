"""One linked synthesis: read -> curator -> extent -> each table and its links -> analyses."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tabveil.columns.tree import tree_of
from tabveil.io.read import header
from tabveil.io.read.database import Database
from tabveil.io.read.header import Expected
from tabveil.io.read.implied import implied_table
from tabveil.io.read.source import open_source
from tabveil.privacy.accountant import Accountant, Budget
from tabveil.privacy.ledger import Protected
from tabveil.privacy.linked import LinkedCurator
from tabveil.privacy.noise import Noise
from tabveil.privacy.unit import Branch
from tabveil.runtime.cluster import executor_for
from tabveil.runtime.device import on_device
from tabveil.runtime.environment import check_libraries
from tabveil.runtime.events import warn
from tabveil.runtime.executor import Executor
from tabveil.runtime.progress import Progress, quiet
from tabveil.runtime.randomness import seeded
from tabveil.synth import methods, room, spending, unit
from tabveil.synth.budget import Extent, Most
from tabveil.synth.linked import analyses
from tabveil.synth.linked.entries import Entry, check_time, entries_of
from tabveil.synth.linked.extents import measured_extents
from tabveil.synth.linked.learning import Learner
from tabveil.synth.linked.long import PEOPLE, ROWS, tree_of_long_table
from tabveil.synth.linked.public import PublicTable
from tabveil.synth.linked.record import LinkedRecord
from tabveil.synth.linked.release import LinkedRelease
from tabveil.synth.linked.steady import steady_columns
from tabveil.synth.pipeline.setup import Setup
from tabveil.synth.release.record import Guarantee
from tabveil.synth.request import Request
from tabveil.synth.verification import confidential


def run(data: Any, request: Request, noise: Noise, progress: Progress = quiet) -> LinkedRelease:
    """`data` is a `Database`, or else one long table."""
    check_libraries()
    own = methods.method_named(request.method).generator
    with on_device(request.device), executor_for(request.cluster) as executor:
        methods.generator(methods.generator_named(request.generator or own))
        progress("Reading", 0)
        measure = _database if isinstance(data, Database) else _long_table
        record, messages = measure(data, request, noise, executor, progress)
    release = LinkedRelease(record)
    request.receipt.keep("release", request.save, release.save)
    for message in messages:
        warn(message)
    return release


def _database(
    database: Database, request: Request, noise: Noise, executor: Executor, progress: Progress
) -> tuple[LinkedRecord, list[str]]:
    tree, rng = tree_of(request.schema, database.catalogue, request.said), seeded(request.seed)
    suffixes, sources, public = {tree.top: ".csv"} | database.suffixes, {}, {}
    for name in tree.public:
        source = database.source(name, request.dialect, tree.expected(name))
        tree.check_header(name, source.layout.names)
        public[name] = PublicTable.of(name, source, tree, suffixes[name])
    for name in tree.written:
        sources[name] = database.source(
            name, request.dialect, tree.expected(name), executor, progress
        )
        if request.person is not None and tree.tables[name].link == request.person:
            header.position(f"The top table {name!r}", request.person, sources[name].layout.names)
        tree.check_header(name, sources[name].layout.names)
    if (top := tree.tables[tree.top]).drop:
        links = [(sources[x], str(tree.tables[x].link)) for x in tree.children(tree.top)]
        sources[tree.top] = implied_table(str(top.key), links)
    layouts = {name: source.public_layout for name, source in sources.items()}
    entries = entries_of(tree, layouts, suffixes, public, request, rng)
    thresholds = any(entry.needs_thresholds for entry in entries.values())
    budget = Budget.of(request.epsilon, request.delta, thresholds=thresholds)
    branches = {name: Branch(x.key, x.parent, x.link) for name, x in tree.tables.items()}
    unit.check_tree(tree, sources, request.said)
    outlines = {name: table.outline() for name, table in public.items()}
    room.check_tree(tree, sources, outlines, suffixes, request)
    curator = LinkedCurator(sources, branches, Accountant(budget), noise)
    del sources  # From here on, only the curator has the rows.
    setups = {name: entry.setup for name, entry in entries.items() if entry.setup}
    unnamed = ", ".join(map(repr, tree.left_out))
    cautions = [f"The schema does not name {unnamed}, which is left out."] * bool(unnamed)
    guarantee = _start(curator, setups, request, Protected(*tree.protected), noise, cautions)
    guarantee = replace(guarantee, max_rows=1, top=tree.top, top_dropped=top.drop)
    progress("Reading", 1)

    extents = measured_extents(curator, {n: (x.parent, x.max_rows) for n, x in tree.tables.items()})
    steady, most = {}, Most.STEADY * budget.rho / max(len(entries) - 1, 1)
    for name, entry in entries.items():
        if entry.member.parent and min(entry.cap or 2, extents[name].most) > 1:
            names = [x for x in entry.names if x != entry.member.order]
            steady[name] = steady_columns(curator, name, names, extents[name].families, most)
    record, messages = _learnt(curator, entries, extents, steady, guarantee, request, rng, progress)
    return replace(record, public=public), messages


def _long_table(
    data: Any, request: Request, noise: Noise, executor: Executor, progress: Progress
) -> tuple[LinkedRecord, list[str]]:
    schema, rng, order = request.schema, seeded(request.seed), str(request.order)
    expected = Expected(schema.columns, request.person, schema.categories)
    source = open_source(data, request.dialect, expected, executor, progress)
    layout = source.public_layout
    setup = Setup.of(layout, request, rng)
    header.position("The table", order, layout.names)
    check_time(schema, order)
    unit.check_table(source, request)
    room.check_table(source, request)
    budget = Budget.of(request.epsilon, request.delta, thresholds=setup.brief.needs_thresholds)
    branches = {PEOPLE: Branch(request.person), ROWS: Branch(None, PEOPLE, request.person)}
    curator = LinkedCurator(dict.fromkeys(branches, source), branches, Accountant(budget), noise)
    del source  # From here on, only the curator has the rows.
    guarantee = _start(curator, {ROWS: setup}, request, Protected(None, request.person), noise, [])
    progress("Reading", 1)

    extents = measured_extents(curator, {PEOPLE: (None, None), ROWS: (PEOPLE, request.max_rows)})
    names = [x.name for x in setup.brief.storage if x.name != order]
    most = Most.STEADY_IF_LONG * budget.rho
    steady = steady_columns(curator, ROWS, names, extents[ROWS].families, most)
    tree, layouts = tree_of_long_table(layout, request, steady)
    entries = entries_of(tree, layouts, dict.fromkeys(layouts, ".csv"), {}, request, rng)
    guarantee = replace(guarantee, max_rows=1, top=PEOPLE)
    held = {ROWS: [x for x in steady if x in entries[ROWS].names]}
    record, messages = _learnt(curator, entries, extents, held, guarantee, request, rng, progress)
    return replace(record, long=layout), messages


def _start(
    curator: LinkedCurator,
    setups: Mapping[str, Setup],
    request: Request,
    protected: Protected,
    noise: Noise,
    cautions: Iterable[str],
) -> Guarantee:
    """The last checks, after which spending starts."""
    for name, setup in setups.items():
        curator.vet(name, [*setup.closed, *setup.lookups], setup.brief.marked)
    messages = (*cautions, *confidential(curator))
    return spending.begin(request, curator.accountant.budget, protected, noise, messages)


def _learnt(
    curator: LinkedCurator,
    entries: Mapping[str, Entry],
    extents: Mapping[str, Extent],
    steady: Mapping[str, list[str]],
    guarantee: Guarantee,
    request: Request,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[LinkedRecord, list[str]]:
    accountant, people = curator.accountant, round(next(iter(extents.values())).rows)
    learner = Learner(curator, extents, guarantee, rng, progress)
    learner.run(entries, steady)
    imprint, messages = request.schema.imprint, learner.warnings
    record = LinkedRecord(request.method, guarantee, people, learner.members, imprint=imprint)
    for name in (name for name, entry in entries.items() if entry.analyses):
        asked, rows, rho = entries[name].analyses, extents[name].rows, learner.rho(name, "analyses")
        messages += analyses.measure(curator, record, name, asked, rows, rho, rng, progress)
    guarantee = replace(guarantee, charges=tuple(accountant.charges), plan=learner.stages)
    return replace(record, guarantee=guarantee), [*messages, *confidential(curator)]
