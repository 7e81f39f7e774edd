"""The tables of a run that is not over yet, made such that they can be saved and drawn."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.column import Bin
from tabveil.synth.budget import Extent
from tabveil.synth.linked import offers
from tabveil.synth.linked.chain import Chain, Outcome
from tabveil.synth.linked.entries import Entry
from tabveil.synth.linked.member import Member


def so_far(
    entries: Mapping[str, Entry], learnt: Mapping[str, Member], extents: Mapping[str, Extent]
) -> dict[str, Member]:
    """A table whose columns are not `learnt` has only keys, and one with no links has no order."""
    found = {}
    for name, entry in entries.items():
        member = found[name] = replace(learnt.get(name, entry.member))
        if name not in learnt:
            member.keys = replace(member.keys, lookups=())
        if len(learnt) < len(entries):
            member.rules = ()
        if not member.parent or (member.sizes and (member.chain or not entry.setup)):
            continue
        member.unfinished, member.changes, member.logic = True, (), ()
        if not (member.timeline and member.timeline.chain):
            member.order, member.timeline, member.ends = None, None, None
        each = extents[name].rows / extents[member.parent].rows
        member.sizes = member.sizes or _on_average(name, min(each, entry.cap or each))
    return found


def _on_average(name: str, rows: float) -> Chain:
    """Each parent gets one of the two whole numbers around `rows`."""
    whole, part = divmod(rows, 1)
    bins = Bin(whole, whole, 0, 1 - part), Bin(whole + 1, whole + 1, 0, part + 1e-9)
    return Chain([offers.binned("count", [0], name)], [Outcome(0, np.ones(1))], bins)
