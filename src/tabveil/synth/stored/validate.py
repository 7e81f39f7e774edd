"""Checks on a loaded release. The kernels index without bounds, so a file cannot be trusted."""

import numpy as np
import polars as pl

from tabveil.columns import render
from tabveil.columns.decode import decode
from tabveil.columns.encode.aspects import CALENDAR
from tabveil.columns.encode.column import Bin, Column
from tabveil.columns.formula import MOST_TERMS
from tabveil.io.archive import require
from tabveil.measurements.evidence import Evidence, PriorMixture
from tabveil.measurements.queries import (
    MAX_CELLS,
    MAX_CODES,
    Domain,
    Query,
    cells_of,
    clique_of,
    shape_of,
)
from tabveil.runtime import limits
from tabveil.runtime.errors import TabveilError
from tabveil.synth.analyses.design import terms_of
from tabveil.synth.analyses.results import Result
from tabveil.synth.analyses.variables import fields_of
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.release.record import Record

_MOST_DECIMALS = 38
"""A decimal column's largest scale, which an older file may state."""
_MOST_PARTICLES = 512
"""Of a prior. The last fit may split each in two."""


def check_record(record: Record) -> None:
    names = {column.name: column for column in record.columns}
    require(0 < len(names) == len(record.columns) <= 60 * limits.COLUMNS)
    for column in record.columns:
        _check_column(column)
        if column.anchor:
            base = names[column.anchor.column]
            require(bool(base.bins) != bool(column.anchor.scales) and not base.anchor)
            require(bool(column.anchor.own_bins))
            _check_bins(column.anchor.own_bins)
        if column.aspect and column.aspect.kind in CALENDAR:
            require(0 <= len(column.labels) - len(CALENDAR[column.aspect.kind]) <= 1)
    for x in record.person_counts:
        require(0 <= x.column < len(names) and len(x.counts) == record.columns[x.column].size)
        require(1e-12 < x.sigma < 1e18 and bool(np.isfinite(x.counts).all()))
    require(all(abs(x) < 1e18 for x in record.capped_rows or ()))
    for hollow in record.hollows:
        pair = hollow.first, hollow.second
        require(0 <= min(pair) < max(pair) < len(names) and all(0 <= x <= 1 for x in hollow.caps))
        require(len(hollow.tiers) == record.columns[hollow.first].size)
        require(all(len(x) == record.columns[hollow.second].size for x in hollow.tiers))
        require(all(0 <= min(x) <= max(x) <= len(hollow.caps) for x in hollow.tiers))
    for result in record.analyses:
        _check_result(result, record)
    # Whatever else is wrong with a type or a spelling shows when a row of each code is written.
    codes = np.array([np.arange(MAX_CODES) % column.size for column in record.columns])
    decoded = decode(record.columns, codes, {}, np.random.default_rng(0))
    try:
        render.typed_frame(record.released, record.layout, decoded)
        for column in record.released:
            render.spelled(column, decoded)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        require(False)


def _check_column(column: Column) -> None:
    codes = {piece.code for piece in column.pieces}
    require(0 < len(codes) <= MAX_CODES and codes == set(range(len(codes))))
    require(bool((column.weights > 0).all()) and bool(column.bins) == (column.kind != "category"))
    notation = column.notation
    require(notation.step > 0 and 0 <= notation.min_decimals <= notation.decimals <= _MOST_DECIMALS)
    require(all(code in codes and 0 <= share <= 1 for code, share in column.shares))
    _check_bins(column.bins)


def _check_result(result: Result, record: Record) -> None:
    require(all(len(x.times) == len(x.survival) == len(x.se) for x in result.curves))
    if result.design is None:
        require(all(x.value is None for x in result.estimates))
        return
    require(len(result.estimates) == len(result.design.terms) <= MOST_TERMS)
    is_fitted = any(x.value is not None for x in result.estimates)
    require(not is_fitted or len(result.coefficients) == len(result.estimates))
    try:
        terms_of(result.design, fields_of(record.columns), result.design.terms)
    except TabveilError:
        require(False)


def _check_bins(bins: tuple[Bin, ...]) -> None:
    require(all(b.low <= b.high and b.weight > 0 for b in bins))


def checked_shape(query: Query, domain: Domain) -> tuple[int, ...]:
    clique = clique_of(query)
    require(1 <= len(clique) <= 3 and list(clique) == sorted(set(clique)) and clique[0] >= 0)
    for view in query:
        require(len(view.cells) == domain.sizes[view.column] >= view.size)
        require(set(view.cells) == set(range(view.size)))
        require(not view.is_whole or view == domain.whole(view.column)[0])
    require(cells_of(query) <= MAX_CELLS)
    return shape_of(query)


def _check_prior(prior: PriorMixture, domain: Domain) -> None:
    Mixture.restore(domain, vars(prior))
    require(prior.weights.size <= _MOST_PARTICLES and prior.margins.shape == (domain.starts[-1],))
    require(prior.rows.shape == prior.sigmas.shape == (len(domain),))
    require(bool(((prior.margins > 0) & (prior.margins <= 1)).all()))
    require(all(0 <= x < 1e18 for x in (*prior.rows, *prior.sigmas)))


def check_evidence(evidence: Evidence) -> None:
    require(bool(evidence.marginals) and all(1e-12 < m.sigma < 1e18 for m in evidence.marginals))
    if prior := evidence.prior:
        _check_prior(prior, evidence.domain)
    for moments in evidence.moments:
        embedding, sizes = moments.embedding, evidence.domain.sizes
        require(moments.sigma > 0 and embedding.radius > 0)
        require(np.shape(embedding.whitening) in ((0,), (len(embedding.columns),) * 2))
        require(min(embedding.columns) >= 0)
        require(
            [len(scores) for scores in embedding.scores] == [sizes[j] for j in embedding.columns]
        )
