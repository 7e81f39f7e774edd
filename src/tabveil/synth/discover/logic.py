"""Cells that never meet: skip patterns, a column that another determines, and empty corners.

The model that the marginals gave proposes blocks that look empty. Among many blocks some always do,
so each is counted afresh, and then those that seem empty are counted together. A block that proves
to have a few rows keeps them.
"""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tabveil.columns.encode.column import Column
from tabveil.columns.encode.relations import Breaks, Never
from tabveil.measurements.evidence import Evidence
from tabveil.measurements.significance import HINT, LIKELY, stands_out, threshold
from tabveil.privacy.curator import Curator
from tabveil.rules.spell import rule_of
from tabveil.runtime.arrays import Array
from tabveil.synth.discover import hollows
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.blocks import proposed, reopened
from tabveil.synth.discover.edges import Edges
from tabveil.synth.discover.exceptions import MOST, Tally
from tabveil.synth.discover.survey import Discovery
from tabveil.synth.generate.mixture.fit import MixtureFitter, MixtureSettings
from tabveil.synth.generate.model import Fitter

_MOST_GROUPS, _TIERS = 80, (0.4, 0.7)
_FIT_STEPS = 150

Found = list[tuple[list[Never], float]]
"""Sets of blocks, each with the rows that lie in any of them. 0 if they do not show."""


def empty_blocks(
    curator: Curator,
    found: Discovery,
    evidence: Evidence,
    fitter: Fitter | None,
    rng: np.random.Generator,
) -> Found:
    """The hollows that no rule describes are measured too, and go into `found`."""
    plan, columns = found.plan, tuple(found.columns.values())
    asker, rows = PrivateAsker(curator, plan.blocks, 0, "logic", plan.subsampling), evidence.rows
    if not plan.blocks or all(len(marginal.query) == 1 for marginal in evidence.marginals):
        return []
    if not isinstance(fitter, MixtureFitter):
        fitter = MixtureFitter(evidence, rng, MixtureSettings.of(evidence.snr))
        fitter.fit(_FIT_STEPS)
    model = fitter.fit(_FIT_STEPS // 3)
    if plan.hollows:
        found.hollows = hollows.measured(columns, model, rows, replace(asker, rho=plan.hollows))
    groups = proposed(columns, model, rows, asker.sigma(1), rng)[:_MOST_GROUPS]
    if not groups:
        return []
    spare = plan.available("logic", curator.accountant) - 3 * plan.blocks
    for_maps = min(0.8 * plan.blocks, spare / 2) if any(len(x) > 1 for x in groups) else 0
    edges = Edges(replace(asker, rho=min(plan.edges, spare - for_maps)))
    never = {k: x for group in groups for k, x in zip(group, edges.sharpened(group), strict=True)}
    groups = [
        tuple(x for x in group if never[x].first.ranges or never[x].first.pieces)
        for group in groups
    ]
    # One wrong entry of a map from column to column would fail all the others.
    if entries := [block for group in groups if len(group) > 1 for block in group]:
        question = Breaks(tuple((never[block],) for block in entries))
        answer = replace(asker, rho=for_maps).histogram(question, 1)
        wrong = list(
            itertools.compress(entries, stands_out(answer.counts[:-1], answer.sigma, HINT))
        )
        groups = [tuple(x for x in group if x not in wrong) for group in groups]
        groups += [(block,) for block in wrong]
    if not (groups := [group for group in groups if group]):
        return []
    relations = [tuple(never[block] for block in group) for group in groups]
    allowed = np.array([sum(block.allowed for block in group) for group in groups])
    penalties = np.array([np.mean([block.penalty for block in group]) for group in groups])
    sets = _counted(Tally(asker, relations), allowed, penalties, MOST * rows)
    # A lone block's exceptions were counted better than their hollow. A map leaves much unsaid.
    lone = [(relations[i], count) for own, count in sets for i in own if len(relations[i]) == 1]
    excused = [set(block.columns) for (block,), count in lone if count]
    found.hollows = [
        x for x in found.hollows if {columns[x.first].name, columns[x.second].name} not in excused
    ]
    return [([x for i in own for x in relations[i]], count) for own, count in sets]


def _counted(
    tally: Tally, allowed: Array, penalties: Array, most: float
) -> list[tuple[Array, float]]:
    """The sets of groups that are nearly empty, with their rows. It takes three counts."""
    passed, bar = np.arange(allowed.size), threshold(1, LIKELY)
    for turn in (0, 1):
        tally.count(passed, 0.8)
        rows, sigmas = tally.estimates()
        is_small = (rows + turn * sigmas < allowed) & (rows < np.maximum(most, bar * sigmas))
        passed = tally.by_suspicion(passed[is_small[passed]])
        if not passed.size:
            return []
    scores = tally.scores()
    suspects, clean = passed[scores[passed] > bar], passed[scores[passed] <= bar]
    clean = clean[np.argsort((penalties * np.exp(np.clip(scores, 0, bar)))[clean])]
    # Rows that are too few to show in any one group may show in many together.
    ends = np.ceil(np.array(_TIERS) * clean.size).astype(int)
    sets = [tier for tier in np.split(clean, ends) if tier.size]
    last = tally.count(suspects, 1.4, sets)
    found, unseen = [], list[float]()
    for tier, count in zip(sets, last.counts.tolist(), strict=False):
        together = [*unseen, count]
        if max(count, sum(together) / len(together) ** 0.5) > bar * last.sigma:
            found.append((tier, max(count, last.sigma)))
        else:
            found.append((tier, 0.0))
            unseen.append(count)
    rows, scores = tally.estimates()[0], tally.scores()
    for group, count in zip(suspects, last.counts[len(sets) :], strict=True):
        may_hide = any(before for _, before in found)
        is_cleared = (count < last.sigma and not may_hide) or scores[group] < bar / 2
        found.append((np.array([group]), 0.0 if is_cleared else float(rows[group])))
    return found


def add_rules(blocks: Found, found: Discovery, rows: float) -> None:
    """Once the columns are refined."""
    for own, count in blocks:
        rules = [_rule(block, found.columns) for block in own]
        if count:
            found.tend(rules, count / rows)
        else:
            found.logic += rules


def _rule(block: Never, refined: Mapping[str, Column]) -> str:
    sides = (reopened(x, refined[x.column.name]) for x in (block.first, block.second))
    return rule_of(Never(*sides))
