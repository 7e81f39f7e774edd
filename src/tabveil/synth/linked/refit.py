"""The last fit of a release, or a new one: each table's own model, and then its chain."""

import contextlib
import copy
from dataclasses import replace

import numpy as np

from tabveil.runtime.compiled import all_cores
from tabveil.runtime.events import of_table
from tabveil.synth.linked.fit import ChainFitter
from tabveil.synth.linked.own_terms import follow
from tabveil.synth.linked.population import Population, in_turn
from tabveil.synth.linked.record import TreeRecord
from tabveil.synth.release.penalty import Penalty

_ROUNDS = 2


def fitted(
    record: TreeRecord,
    generator: str | None,
    rng: np.random.Generator,
    penalty: Penalty | None = None,
    anew: bool = False,
) -> TreeRecord:
    """The tables that lack their last fit, or all if `anew`. `penalty` is for the top one."""
    members = dict(record.members)
    sizes = {x: record.people * record.rows_each(x) for x in members}
    population = Population.for_fits(members, sizes, rng)
    for name, before in in_turn(record.members).items():
        member = members[name] = replace(before, chain=copy.deepcopy(before.chain))
        if before.own is None or (before.own.model and not anew):
            continue
        force = None if member.parent else penalty
        with contextlib.nullcontext() if record.is_lone else of_table(name):
            member.own = before.own.fitted(generator or before.own.generator, rng, force)
        if not member.chain:
            continue
        with all_cores():
            if len(rows := population.blank(name)):
                # Every draw takes the same random numbers, so that the terms fit no sampling error.
                state = rng.bit_generator.state
                fitter = ChainFitter(member.walk(member.chain, rows, rng), member.max_rows, rng)
                follow(fitter, before.own, member.own)
                for _ in range(_ROUNDS):
                    rng.bit_generator.state = state
                    fitter.settle(times=False)
    return replace(record, members=members)
