"""Learn the columns that look up public tables: which keys are used, and what is copied by them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tabveil.columns import names
from tabveil.columns.asking import Answer
from tabveil.columns.encode.column import Column
from tabveil.columns.encode.questions import Listed
from tabveil.columns.encode.relations import Copy
from tabveil.measurements.evidence import Evidence
from tabveil.measurements.queries import MAX_CODES
from tabveil.measurements.significance import CLEAR, HINT, LIKELY, stands_out, threshold
from tabveil.privacy.curator import Curator
from tabveil.runtime.arrays import Array
from tabveil.synth.budget import Extent, Most
from tabveil.synth.discover.arithmetic import Search
from tabveil.synth.discover.asking import PrivateAsker
from tabveil.synth.discover.exceptions import MOST
from tabveil.synth.linked import features
from tabveil.synth.linked.entries import Entry
from tabveil.synth.pipeline.setup import Setup
from tabveil.synth.release.record import Record

FEW_ROWS, _POOLS = 8, 24
_KEY_NOISE = 1 / 20_000
"""Of the rows. With less noise on a key's count, no more keys would get a code of their own."""
_MOST_STRAYS = 0.1
"""Of the rows: the most that may differ from a copy, where noise hides a smaller share."""
_MOST_SPARSE = 0.15
"""Of the rows: the most that are given used keys in place of their own rare ones."""


def learnt(
    curator: Curator, few: Curator, entry: Entry, extent: Extent, rng: np.random.Generator
) -> dict[str, Column]:
    """The long lookups, and the copies of any lookup's columns. It leaves most of the budget.

    Keys are counted among a `few` rows of each person, or those with very many would hide the rest.
    """
    assert entry.setup is not None
    rho, rows = curator.accountant.rho_left, extent.rows
    curator.noisy_rows, few.noisy_rows = (
        round(rows),
        round(rows * min(few.max_rows / extent.each, 1)),
    )
    lookups = {x.name: x for x in entry.setup.lookups}
    found = {x.name: x for x in lookups.values() if len(x.labels) > _POOLS}
    for name, column in found.items():
        asker = PrivateAsker(few, rho * Most.USED_KEYS / len(found), 0, "long lists")
        asker = asker.with_noise(few.noisy_rows * _KEY_NOISE * few.max_rows**0.5)
        found[name] = _coded(column, entry.features.get(name, {}), asker, few.noisy_rows)
    storage = {x.name: x for x in entry.setup.brief.storage}
    candidates = _candidates(entry, lookups | found)
    while copy := _best_copy(curator, [x for x in candidates if x.name not in found], rows, rng):
        found[copy.name] = features.copied(storage[copy.name], copy.lookup, copy.listed)
    return found


def _best_copy(
    curator: Curator, candidates: list[Copy], rows: float, rng: np.random.Generator
) -> Copy | None:
    """Each search has an allowance of its own, as the one before it saved a column's budget."""
    asker = PrivateAsker(curator, curator.accountant.rho_left * Most.COPIES, 0, "logic")
    most = float(np.clip(5 * asker.sigma(1) / rows, MOST, _MOST_STRAYS))
    return next(iter(Search(asker, rows, rng).found(candidates, lambda *_: True, most=most)), None)


def _coded(column: Column, known: features.Features, asker: PrivateAsker, rows: float) -> Column:
    """A code for each key that stands out, and for each pool of the others."""
    *keys, blank = column.labels
    noisy = asker.fine_histogram(Listed(column.name, tuple(x.text for x in keys), column.holds), 1)
    noisy, weights = Answer(noisy.counts[:-1], noisy.sigma), noisy.counts[:-1].astype(float)
    clear = noisy.stands_out(LIKELY)
    most = int(np.clip((rows - weights[clear].sum()) / (5 * asker.sigma(1)), 2, _POOLS))
    pools = features.pools(known, noisy, clear, most)
    for pool in np.unique(pools[~clear]):
        weights[~clear & (pools == pool)] = _shrunk(weights[~clear & (pools == pool)], noisy.sigma)
    ranks = np.argsort(np.argsort(np.where(clear, -weights, np.inf), kind="stable"))
    is_own = clear & (ranks < MAX_CODES - 2 - 2 * (pools.max() + 1))
    groups = np.where(is_own, np.arange(len(keys)), len(keys) + 2 * pools + ~clear)
    codes = np.unique(groups, return_inverse=True)[1].tolist()
    coded = zip(keys, codes, weights.round(3).tolist(), strict=True)
    labels = (replace(x, code=code, weight=weight) for x, code, weight in coded)
    return replace(column, labels=(*labels, replace(blank, code=max(codes) + 1)))


def _shrunk(counts: Array, sigma: float) -> Array:
    """Towards their mean, by the share of their variance that is noise (James and Stein)."""
    mean, trust = counts.mean(), 1 - sigma**2 / max(counts.var(), sigma**2)
    return np.maximum(max(mean, sigma / counts.size**0.5) + trust * (counts - mean), 1e-3)


def _candidates(entry: Entry, lookups: Mapping[str, Column]) -> list[Copy]:
    """Each free column with each feature that varies. Those whose names share words are first."""
    member, schema = entry.member, entry.request.schema
    free = [x for x in entry.names if x not in (member.order, *member.keys.columns)]
    free = [x for x in free if not (schema.spec(x).derived or schema.spec(x).asked_if)]
    found = [
        Copy(name, lookups[lookup], place, cells)
        for lookup, known in entry.features.items()
        for place, cells in known.items()
        if len(cells.texts) > 1
        for name in free
    ]

    def alike(copy: Copy) -> int:
        own, theirs = (names.words_of(x).split("_") for x in (copy.name, "_".join(copy.place)))
        return len({*own} & {*theirs})

    return sorted(found, key=alike, reverse=True)


def with_given(setup: Setup, given: Mapping[str, Column]) -> Setup:
    """Until `settled`, a copy is a number like any other, with which a total can be found."""
    plain = {name: replace(x, formula=None) for name, x in given.items()}
    return replace(setup, brief=replace(setup.brief, given=plain))


def settled(
    record: Record, evidence: Evidence, given: Mapping[str, Column], entry: Entry
) -> Record:
    """After the marginals: copies are worked out, and no code is drawn that seems unused."""
    columns, notes = list(record.columns), dict(record.notes)
    lookups = {x for link in entry.member.keys.lookups for x in link.columns}
    for j, column in enumerate(columns):
        is_listed = (
            column.name in lookups and entry.request.schema.spec(column.name).values is not None
        )
        if is_listed and (estimate := evidence.estimate((j,))):
            counts, is_blank = estimate.counts, np.arange(column.size) == column.blank
            # A private lookup that is not declared NOT NULL is seldom always filled.
            bar = threshold(estimate.sigma, HINT if column.has_role("other").any() else CLEAR)
            unused = _unused(column, counts, estimate.sigma, column.name in given)
            unused = (unused | (is_blank & (counts < bar))) & (counts < counts.max())
            labels = (replace(x, role="omitted") if unused[x.code] else x for x in column.labels)
            missing = () if unused[is_blank].all() else column.missing
            columns[j] = replace(column, labels=tuple(labels), missing=missing)
        elif (copy := given.get(column.name)) and copy.formula:
            columns[j] = copy
            notes[column.name] = f"copied from the table that {copy.formula.text} looks up"
    return replace(record, columns=tuple(columns), notes=notes)


def _unused(column: Column, counts: Array, sigma: float, is_pooled: bool) -> Array:
    """Of the keys' codes: the faintest, as many as do not stand out together.

    A pool with fewer rows than keys would give mostly keys that no one has, so it goes too.
    """
    sizes, is_blank = np.bincount(column.codes), np.arange(column.size) == column.blank
    unused = ~stands_out(counts, sigma, LIKELY) & ~is_blank & ~(is_pooled & (sizes == 1))
    faint = np.flatnonzero(unused)[np.argsort(counts[unused])]
    sums = np.cumsum(counts[faint]) / np.sqrt(np.arange(faint.size) + 1)
    unused[faint[sums > threshold(sigma, LIKELY)]] = False
    sparse = ~unused & (sizes > np.maximum(counts, 1))
    return unused | (sparse & (counts[sparse].sum() < _MOST_SPARSE * counts.sum()))
