"""Analyses of one table of a tree, which may name its ancestors' columns."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tabveil.columns.analysis import Analysis
from tabveil.columns.decode import DecodedRows
from tabveil.columns.encode.column import Column
from tabveil.privacy.linked import LinkedCurator
from tabveil.rules.parse import columns_of
from tabveil.runtime.errors import InputError, TabveilError
from tabveil.runtime.progress import Progress
from tabveil.runtime.randomness import seeded
from tabveil.synth.analyses import declaring
from tabveil.synth.analyses import measure as measuring
from tabveil.synth.analyses.design import trees_of
from tabveil.synth.analyses.results import Result
from tabveil.synth.linked.drawing import TreeDrawing
from tabveil.synth.linked.record import LinkedRecord
from tabveil.synth.release import estimating
from tabveil.synth.release.forecast import least_noise

_FITTING_ROWS, _MOST_ROWS, _MOST_PEOPLE = 50_000, 150_000, 300_000


def measure(
    curator: LinkedCurator,
    record: LinkedRecord,
    name: str,
    asked: Mapping[Analysis, Analysis],
    rows: float,
    rho: float,
    rng: np.random.Generator,
    progress: Progress,
) -> list[str]:
    """The results go into the table's member. Returns the warnings."""
    member, local = record.members[name], list(asked)
    above = _named_above(record, name, local)
    own = member.own.columns if member.own else []
    sigma = least_noise(max(len(own), 1), record.guarantee.rho, member.max_rows) * len(
        record.members
    )
    draw = partial(_joined, record, name, above, rng=rng)
    try:
        start = measuring.Start.of(
            local, [*member.columns, *above], draw, rows, sigma, member.max_rows
        )
    except TabveilError as reason:  # No row can be drawn, which sampling will say again.
        results = tuple(measuring.refused(x, reason) for x in local)
    else:
        places = record.names.above(name)
        part = curator.accountant.part(rho)
        table = curator.table(name, own, member.max_rows, part, [places[x.name] for x in above])
        results = measuring.measure(table, local, start, part.rho_left, progress)
    member.analyses = tuple(_as_declared(x, asked[x.analysis]) for x in results)
    return list(declaring.warnings(member.analyses))


def answer(record: LinkedRecord, text: str) -> Result:
    """`text` is the name of a measured analysis, or a formula."""
    measured = (x for member in record.members.values() for x in member.analyses)
    if found := next((x for x in measured if x.analysis.name == text), None):
        return found
    name, local = record.names.analysis(declared := record.names.formula(text))
    member, above = record.members[name], _named_above(record, name, [local])
    drawn = _joined(record, name, above, _FITTING_ROWS, seeded(0))
    result = estimating.answer(local, member.analyses, [*member.columns, *above], drawn)
    return _as_declared(result, declared)


def _named_above(record: LinkedRecord, name: str, analyses: Sequence[Analysis]) -> list[Column]:
    names = [*record.names.columns[name], *record.names.above(name)]
    trees = (tree for analysis in analyses for tree in trees_of(analysis, names))
    return record.above(name, (x for tree in trees for x in columns_of(tree)))


def _joined(
    record: LinkedRecord, name: str, above: Sequence[Column], count: int, rng: np.random.Generator
) -> DecodedRows:
    """About `count` rows, or fewer if people have very many: one at random of each person."""
    each = max(record.rows_each(name), 1e-3)
    people = min(math.ceil(min(count / min(each, 1), max(_MOST_ROWS / each, 1))), _MOST_PEOPLE)
    drawing = TreeDrawing(record, {}, rng, until=name)
    drawn = drawing.below(drawing.plain_top(people))[name]
    order = rng.permutation(len(drawn.rows))
    kept = np.sort(order[np.unique(drawn.rows.person[order], return_index=True)[1]])
    if not kept.size:
        raise InputError(f"The release has next to no rows in {name!r}.")
    return drawn.beside(record.names.above(name), above).take(kept)


def _as_declared(result: Result, declared: Analysis) -> Result:
    """With its terms spelt as the user spelt them."""
    local = result.analysis
    spelt = dict(zip((*local.x, local.by), (*declared.x, declared.by), strict=True))
    texts = sorted(filter(None, spelt), key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, texts)) or "(?!)")
    respelt = partial(pattern.sub, lambda found: str(spelt[found[0]]))
    estimates = tuple(replace(x, term=respelt(x.term)) for x in result.estimates)
    curves = tuple(replace(x, group=respelt(x.group)) for x in result.curves)
    return replace(result, analysis=declared, estimates=estimates, curves=curves)
