"""From a release to its manifest and its arrays."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tabveil.io import archive
from tabveil.runtime.arrays import Array
from tabveil.runtime.files import PathLike
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.release.model import TableModel
from tabveil.synth.stored.records import FORMATS, TABLE, TREE, stored

if TYPE_CHECKING:
    from tabveil.synth.linked.chain import Chain
    from tabveil.synth.linked.member import Member


def save(path: PathLike, record: TreeRecord) -> None:
    arrays = dict[str, Array]()
    if record.is_lone and record.top.own:
        manifest = _table(record.top.own, "", arrays)
    else:
        timelines = dict.fromkeys(x.timeline for x in record.members.values() if x.timeline)
        tables = enumerate([*record.members.values(), *timelines])
        members = [_member(member, f"{at}/", arrays) for at, member in tables]
        public = {name: stored(table) for name, table in record.public.items()}
        manifest = {"format": FORMATS[TREE], "kind": TREE}
        manifest |= stored(record, members=members, public=public)
    archive.write(path, manifest | {"ledger": _way_to(record.ledger, path)}, arrays)


def _way_to(ledger: Path | None, path: PathLike) -> str | None:
    """From the folder of the file `path`, which is public, and so holds no whole path."""
    if ledger is None:
        return None
    try:
        return Path(os.path.relpath(ledger, Path(path).resolve().parent)).as_posix()
    except ValueError:  # No way leads to another drive.
        return None


def _table(own: TableModel, folder: str, arrays: dict[str, Array]) -> dict[str, Any]:
    """Here and below, the arrays go into `arrays`."""
    evidence = own.evidence
    arrays[f"{folder}counts"] = np.concatenate([x.counts.ravel() for x in evidence.marginals])
    if evidence.moments:
        arrays[f"{folder}moments"] = np.concatenate([x.sums.ravel() for x in evidence.moments])
    parts = {"model": own.model and own.model.arrays(), "prior": stored(evidence.prior)}
    arrays |= {f"{folder}{x}/{name}": y for x in parts for name, y in (parts[x] or {}).items()}
    return {
        "format": FORMATS[TABLE],
        "kind": TABLE,
        "record": stored(own.record),
        "marginals": stored(evidence.marginals),
        "moments": stored(evidence.moments),
        "generator": own.generator,
    }


def _member(member: "Member", folder: str, arrays: dict[str, Array]) -> Any:
    chains = {"sizes": member.sizes, "ends": member.ends, "chain": member.chain}
    packed = {key: _chain(x, folder + key, arrays) for key, x in chains.items() if x}
    return stored(member, own=member.own and _table(member.own, folder, arrays), **packed)


def _chain(chain: "Chain", name: str, arrays: dict[str, Array]) -> Any:
    logs = [term.logs.ravel() for outcome in chain.outcomes for term in outcome.terms]
    arrays[name] = np.concatenate([np.zeros(0, np.float32), *logs])
    outcomes = [
        stored(x, shares=x.shares.tolist(), terms=stored([term.query for term in x.terms]))
        for x in chain.outcomes
    ]
    return stored(chain, outcomes=outcomes)
