"""A release in a .tvl file. See docs/releases.md for the format."""

import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tabveil.columns.encode.column import Bin, Tendency
from tabveil.columns.encode.window import Feature
from tabveil.columns.schema import Imprint
from tabveil.io.archive import read_array, read_manifest, require, write
from tabveil.io.read.cells import Layout
from tabveil.io.read.keys import Keys
from tabveil.measurements.queries import Query
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError
from tabveil.runtime.files import PathLike
from tabveil.synth.analyses.results import Result
from tabveil.synth.linked import times, validate
from tabveil.synth.linked.chain import Chain, Outcome, Term
from tabveil.synth.linked.changes import Change
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.public import PublicTable
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.linked.timing import Timing
from tabveil.synth.release import store, upgrade
from tabveil.synth.release.record import Guarantee

FORMAT, KIND = 4, "linked synthesis"


@dataclass(frozen=True)
class _Outcome:
    feature: int
    shares: list[float]
    terms: list[Query]
    constant: bool


@dataclass(frozen=True)
class _Chain:
    features: list[Feature]
    outcomes: list[_Outcome]
    scale: tuple[Bin, ...]
    timing: Timing | None = None
    times: tuple[Bin, ...] = ()
    """Only files up to format 2 have it: see `_upgrade_clock`."""


@dataclass(frozen=True)
class _Member:
    name: str
    layout: Layout
    suffix: str
    keys: Keys
    order: str | None
    rules: tuple[str, ...]
    max_rows: int
    analyses: tuple[Result, ...]
    own: Any
    """The manifest of a release of one table."""
    sizes: _Chain | None
    ends: _Chain | None
    chain: _Chain | None
    doubtful: tuple[str, ...] = ()
    unfinished: bool = False
    untimed: tuple[float, ...] = ()
    ticks: dict[str, float] = field(default_factory=dict)
    changes: tuple[Change, ...] = ()
    logic: tuple[Tendency, ...] = ()


@dataclass(frozen=True)
class _TreeManifest:
    format: int
    kind: str
    method: str
    guarantee: Guarantee
    people: int
    members: list[_Member]
    """The tables, and then the timelines that some of them share."""
    public: dict[str, PublicTable]
    long: Layout | None
    imprint: Imprint
    ledger: str | None = None


_CHAINS = ("sizes", "ends", "chain")
_PLAIN = [x for x in _Member.__annotations__ if x not in ("own", *_CHAINS)]


def save(path: PathLike, record: TreeRecord) -> None:
    ledger = store.way_to(record.ledger, path)
    if record.is_lone and record.top.own:
        write(path, *store.packed(record.top.own, ledger))
        return
    arrays, members = dict[str, Array](), []
    timelines = dict.fromkeys(x.timeline for x in record.members.values() if x.timeline)
    for at, member in enumerate([*record.members.values(), *timelines]):
        manifest, own = None, member.own
        if own:
            manifest, parts = store.packed(own)
            arrays |= {f"{at}/{name}": array for name, array in parts.items()}
        fields = {name: getattr(member, name) for name in (*_PLAIN, *_CHAINS)}
        fields |= {x: _packed(fields[x], f"{at}/{x}", arrays) for x in _CHAINS if fields[x]}
        members.append(_Member(**fields, own=manifest))
    whole = record.method, record.guarantee, record.people, members, record.public
    write(path, _TreeManifest(FORMAT, KIND, *whole, record.layout, record.imprint, ledger), arrays)


def load(path: PathLike, archive: zipfile.ZipFile) -> TreeRecord:
    document = read_manifest(path, archive)
    if document["kind"] == "mechanism":
        raise InputError(f"{path} is a mechanism from `tabveil hide`. Use it with `tabveil apply`.")
    if document["kind"] == KIND:
        record = _unpacked(path, document, archive)
    else:
        record = TreeRecord.of_table(store.unpacked(path, document, archive))
    way = document.get("ledger")
    return replace(record, ledger=Path(path).resolve().parent / way if way else None)


def _unpacked(path: PathLike, document: Any, archive: zipfile.ZipFile) -> TreeRecord:
    store.check_format(path, document, FORMAT)
    upgrade.tree(document)
    manifest, members = msgspec.convert(document, _TreeManifest), dict[str, Member]()
    for at, stored in enumerate(manifest.members):
        member = Member(**{x: getattr(stored, x) for x in _PLAIN})
        require(member.name not in members)
        for table in member.ticks:
            members[table].timeline = member
        if not member.ticks:
            members[member.name] = member
        if stored.own is not None:
            member.own = store.unpacked(path, stored.own, archive, f"{at}/")
        for name in (x for x in _CHAINS if getattr(stored, x)):
            logs = read_array(archive, f"{at}/{name}.npy")
            setattr(member, name, _chain(getattr(stored, name), logs, member))
    whole = manifest.method, manifest.guarantee, manifest.people, members, manifest.public
    record = TreeRecord(*whole, manifest.long, manifest.imprint)
    validate.check_record(record)
    return record


def _packed(chain: Chain, name: str, arrays: dict[str, Array]) -> _Chain:
    logs = [term.logs.ravel() for outcome in chain.outcomes for term in outcome.terms]
    arrays[name] = np.concatenate([np.zeros(0, np.float32), *logs])
    outcomes = [
        _Outcome(x.feature, x.shares.tolist(), [term.query for term in x.terms], x.constant)
        for x in chain.outcomes
    ]
    return _Chain(chain.features, outcomes, chain.scale, chain.timing)


def _chain(stored: _Chain, logs: Array, member: Member) -> Chain:
    outcomes, start = [], 0
    for outcome in stored.outcomes:
        for query in outcome.terms:
            validate.check_term(query, outcome.feature, stored.features)
        terms = [Term.flat(query) for query in outcome.terms]
        for term in terms:
            term.logs.ravel()[:] = logs[start : (start := start + term.logs.size)]
        outcomes.append(Outcome(outcome.feature, np.array(outcome.shares), terms, outcome.constant))
    require(start == logs.size)
    chain = Chain(stored.features, outcomes, stored.scale, stored.timing)
    if chain.timing is None:
        _upgrade_clock(chain, stored.times, member)
    validate.check_chain(chain)
    return chain


def _upgrade_clock(chain: Chain, ends: tuple[Bin, ...], member: Member) -> None:
    """Up to format 2, `scale` held the steps, and a time's bins were those of its column."""
    kinds = [chain.features[x.feature].kind for x in chain.outcomes]
    if ends:
        chain.scale, chain.timing = ends, Timing(ends, chain.scale)
    elif "step" in kinds and (time := member.time):
        shares = chain.outcomes[kinds.index("step") - 1].shares
        calendar, member.untimed = times.calendar_of(time, shares)
        habits = times.habits(time, member.columns, times.tick_of(time))
        chain.scale, chain.timing = (), Timing(calendar, chain.scale, habits=habits)
