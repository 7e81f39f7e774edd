"""From a file of any format to a release: upgrade, unpack, check."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tabveil.io.archive import read_array, read_manifest, require
from tabveil.measurements.evidence import Evidence, Marginal, PriorMixture, SecondMoments
from tabveil.measurements.queries import View
from tabveil.runtime.arrays import Array
from tabveil.runtime.errors import InputError
from tabveil.runtime.files import PathLike
from tabveil.synth import methods
from tabveil.synth.linked import validate as linked
from tabveil.synth.linked.chain import Chain, Outcome, Term
from tabveil.synth.linked.member import Member
from tabveil.synth.linked.public import PublicTable
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.release.model import TableModel
from tabveil.synth.release.record import Record, domain_of
from tabveil.synth.stored import upgrade, validate
from tabveil.synth.stored.records import FORMATS, TABLE, TREE, live

Arrays = dict[str, Array]


def load(path: PathLike, archive: zipfile.ZipFile) -> TreeRecord:
    document = read_manifest(path, archive)
    if document["kind"] == "mechanism":
        raise InputError(f"{path} is a mechanism from `tabveil hide`. Use it with `tabveil apply`.")
    _check_format(path, document)
    names = (name for name in archive.namelist() if name.endswith(".npy"))
    arrays = {name.removesuffix(".npy"): read_array(archive, name) for name in names}
    if document["kind"] == TREE:
        record = _tree(path, document, arrays)
    else:
        record = TreeRecord.of_table(_table(document, arrays))
    way = document.get("ledger")
    return replace(record, ledger=Path(path).resolve().parent / way if way else None)


def _check_format(path: PathLike, document: Any) -> None:
    newest = FORMATS.get(document["kind"], FORMATS[TABLE])
    if document["format"] > newest or document.get("generator") not in (None, *methods.GENERATORS):
        raise InputError(
            f"{path} was saved by a newer tabveil (format {document['format']}; this one reads "
            f"{newest}). Upgrade tabveil."
        )
    require(document["format"] >= 1)


def _table(document: Any, arrays: Arrays) -> TableModel:
    require(document["kind"] == TABLE)
    upgrade.table(document, arrays)
    record = live(document["record"], Record)
    validate.check_record(record)
    domain = domain_of(record.columns)
    marginals = [live(x, Marginal, counts=None) for x in document["marginals"]]
    counts = _cut(arrays["counts"], [validate.checked_shape(x.query, domain) for x in marginals])
    moments = [live(x, SecondMoments, sums=None) for x in document["moments"]]
    sums = _cut(arrays.get("moments", np.zeros(0)), [x.embedding.across.shape for x in moments])
    prior, model = _within(arrays, "prior"), _within(arrays, "model")
    evidence = Evidence(
        domain,
        [replace(x, counts=own) for x, own in zip(marginals, counts, strict=True)],
        [replace(x, sums=own) for x, own in zip(moments, sums, strict=True)],
        prior=live({}, PriorMixture, **prior) if prior else None,
    )
    validate.check_evidence(evidence)
    generator = document["generator"]
    restore = methods.model_class(generator).restore
    return TableModel(record, evidence, generator, restore(domain, model) if model else None)


def _tree(path: PathLike, document: Any, arrays: Arrays) -> TreeRecord:
    """The members are the tables, and then the timelines that some of them share."""
    upgrade.tree(document)
    members = dict[str, Member]()
    for at, own in enumerate(document["members"]):
        member = _member(path, own, _within(arrays, str(at)))
        require(member.name not in members)
        for table in member.ticks:
            members[table].timeline = member
        if not member.ticks:
            members[member.name] = member
    public = {name: live(table, PublicTable) for name, table in document["public"].items()}
    record = live(document, TreeRecord, members=members, public=public)
    linked.check_record(record)
    return record


def _member(path: PathLike, document: Any, arrays: Arrays) -> Member:
    if own := document["own"]:
        _check_format(path, own)
    chains = {x: document[x] and _chain(document[x], arrays[x]) for x in ("sizes", "ends", "chain")}
    member = live(document, Member, own=own and _table(own, arrays), **chains)
    for key in (x for x in chains if chains[x]):
        upgrade.clock(chains[key], document[key], member)
        linked.check_chain(chains[key])
    return member


def _chain(document: Any, logs: Array) -> Chain:
    chain = live(document, Chain, outcomes=[])
    for own in document["outcomes"]:
        outcome = live(own, Outcome, shares=np.array(own["shares"], float), terms=[])
        for query in (tuple(live(view, View) for view in x) for x in own["terms"]):
            linked.check_term(query, outcome.feature, chain.features)
            outcome.terms.append(Term.flat(query))
        chain.outcomes.append(outcome)
    terms = [term for outcome in chain.outcomes for term in outcome.terms]
    for term, own in zip(terms, _cut(logs, [x.logs.shape for x in terms]), strict=True):
        term.logs[:] = own
    return chain


def _within(arrays: Arrays, folder: str) -> Arrays:
    return {x.partition("/")[2]: y for x, y in arrays.items() if x.startswith(f"{folder}/")}


def _cut(flat: Array, shapes: list[tuple[int, ...]]) -> list[Array]:
    """Arrays that were stored end to end."""
    *parts, rest = np.split(flat.ravel(), np.cumsum([np.prod(x) for x in shapes], dtype=int))
    require(not rest.size)
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
