"""Checks on a loaded linked release. The kernels index without bounds, so a file is not trusted."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.window import Feature
from tabveil.columns.schema import MOST_ROWS
from tabveil.columns.tree import MOST_TABLES
from tabveil.io.archive import require
from tabveil.io.write import FORMATS
from tabveil.measurements.queries import MAX_CELLS, MAX_CODES, Query, cells_of
from tabveil.runtime.errors import TabveilError
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.linked import output
from tabveil.synth.linked.chain import Chain
from tabveil.synth.linked.drawing import TreeDrawing
from tabveil.synth.linked.member import Member, rules_across
from tabveil.synth.linked.population import Population
from tabveil.synth.linked.public import PublicTable
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.linked.timing import MOST_TIME

_MOST_LOG, _MOST_REACH = 100, 8


def check_term(query: Query, drawn: int, features: Sequence[Feature]) -> None:
    require(1 <= len(query) <= 3 and query[-1].column == drawn)
    for view in query:
        require(view.column >= 0 and len(view.cells) == features[view.column].size <= MAX_CODES + 1)
        require(set(view.cells) == set(range(view.size)))
    require(cells_of(query) <= MAX_CELLS)


def check_chain(chain: Chain) -> None:
    for outcome in chain.outcomes:
        require(
            outcome.feature >= 0 and outcome.shares.size == chain.features[outcome.feature].size
        )
        require(bool((outcome.shares >= 0).all()) and 0 < outcome.shares.size <= MAX_CODES)
        require(all(abs(term.logs).max() < _MOST_LOG for term in outcome.terms))
    for feature in chain.features:
        require(len(feature.edges) <= MAX_CODES)
        require(feature.kind != "back" or 0 <= feature.number <= _MOST_REACH)
    timing = chain.timing
    for bins in filter(None, (chain.scale, *((timing.steps, timing.ages) if timing else ()))):
        require(bins[0].code == 0)
        require(all(0 <= b.code - a.code <= 1 for a, b in itertools.pairwise(bins)))
    for bins in (chain.scale, *((timing.times, timing.steps, timing.ages) if timing else ())):
        require(all(-MOST_TIME < b.low <= b.high < MOST_TIME and b.weight > 0 for b in bins))
        require(all(a.high < b.low for a, b in itertools.pairwise(bins)))
    require(all(b.low >= 0 for b in (timing.steps if timing else chain.scale)))
    if timing:
        scales = zip(chain.clock, (timing.times, timing.steps, timing.ages), strict=False)
        require(all(bins and all(0 <= b.code < x.shares.size for b in bins) for x, bins in scales))
        lacking = zip(chain.clock[1:], (timing.steps, timing.ages), strict=False)
        require(all(bins[-1].code + 2 == x.shares.size for x, bins in lacking))
        require(bool(timing.ages) == bool(timing.origin) == (len(chain.clock) == 3))


def _check_logic(record: TreeRecord, member: Member) -> None:
    require(all(0 <= x.share <= 1 and len(x.rules) == 1 for x in member.logic))
    columns, above = {x.name: x for x in member.columns}, record.names.above(member.name)
    for change in member.changes:
        base, scale = change.base, change.scale
        require(change.column in columns and base.kind == "linear" and bool(scale))
        require(bool(columns[change.column].bins) or change.text in above)
        require(all(-1e18 < b.low <= b.high < 1e18 and b.weight > 0 for b in scale))
        require([*dict.fromkeys(b.code for b in scale)] == [*range(len(change.cuts) + 1)])
        require(bool(np.isfinite([*base.grid, *(k for k, _ in base.terms)]).all()))
        for _, term in base.terms:
            table = member
            if term.kind == "signed" and term.of:
                require(len(term.edges) == member.columns[term.number].size)
                term = term.of
            while term.kind in ("above", "back", "first") and term.of and table.parent:
                table, term = (
                    record.members[table.parent] if term.kind == "above" else table,
                    term.of,
                )
            require(term.kind == "value" and term.column in table.names and term.grid[1] > 0)
    try:
        rules_across(record.names, member.name, member.all_rules)
    except TabveilError:
        require(False)


def check_record(record: TreeRecord) -> None:
    require(0 < len(record.members) <= MOST_TABLES and record.people > 0)
    require(record.layout is None or len(record.members) == 2)
    for at, (name, member) in enumerate(record.members.items()):
        require(member.parent in list(record.members)[:at] if at else member.parent is None)
        require(member.suffix in FORMATS)
        require((member.sizes is None) == (at == 0) == (member.keys.link is None))
        require(
            (member.chain is None) == (at == 0 or member.own is None or member.unfinished)
            and member.max_rows > 0
        )
        require(member.cap <= 2 * MOST_ROWS and record.rows_each(name) <= 10 * MOST_ROWS)
        for outcome in member.chain.outcomes if member.chain else ():
            feature = member.chain.features[outcome.feature]  # type: ignore[union-attr]
            require(feature.kind != "column" or member.columns[feature.number].size == feature.size)
        _check_logic(record, member)
    for table in record.public.values():
        require(table.suffix in FORMATS and list(table.texts) == table.layout.names)
        require({x.table for x in table.keys.links} <= set(record.public))
        require(len(set(map(len, table.texts.values()))) == 1)
    tables: dict[str, Member | PublicTable] = {**record.public, **record.members}
    for keys, layout in ((x.keys, x.layout) for x in tables.values()):
        require({*keys.columns} <= {*layout.names})
        for link in keys.links:
            require(link.key in tables[link.table].keys.candidates)
            require(len(link.columns) == len(link.key))
    # Whatever else is wrong shows when a few people are drawn and written.
    rng, top = np.random.default_rng(0), record.top
    if top.own and top.own.model is None:  # A uniform model spares the fit.
        domain = top.own.evidence.domain
        shares = 1 / np.repeat(domain.sizes, domain.sizes).astype(np.float32)[:, None]
        top.own = replace(top.own, guide=Mixture(domain, shares, np.ones(1, np.float32)))
    try:
        Population(record.members, 2, rng).draw()
        for pages in output.pages_of(record, TreeDrawing(record, {}, rng).blocks(0)):
            for page in pages.values():
                page.typed()
    except (AssertionError, AttributeError, StopIteration):
        require(False)
    except TabveilError:  # Sampling will say the same.
        return
