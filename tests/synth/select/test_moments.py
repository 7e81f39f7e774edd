"""The second moments: their features, their loss, and the adjusted effects that they keep."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.runs import coded, own, synth
from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.measurements.embedding import GAIN, UNIT, Embedding
from tabveil.measurements.evidence import Evidence, Marginal, SecondMoments
from tabveil.measurements.queries import Domain
from tabveil.synth.generate.mixture.fit import MixtureFitter, MixtureSettings, fit
from tabveil.synth.generate.mixture.lanes import Lanes
from tabveil.synth.generate.mixture.losses import MarginalLoss
from tabveil.synth.generate.mixture.model import Mixture
from tabveil.synth.generate.mixture.moments import MomentLoss
from tabveil.synth.select import moments
from tabveil.synth.select.features import features


def test_a_skewed_number_enters_by_its_value_its_rank_and_its_blanks():
    values, shares = np.array([0, 1, 2, 3, 5, 8, 20, 90]), np.array([30, 20, 12, 8, 5, 3, 1, 1, 20])
    bins = tuple(Bin(x, x, code) for code, x in enumerate(values))
    column = Column("days", "integer", bins, (Label("", 8, role="missing"),))
    scores, _ = features(column, shares / 100, np.random.default_rng(0))
    assert (scores * shares / 100) @ scores.T == pytest.approx(np.eye(3), abs=1e-9)
    span = np.vstack([scores, np.ones(9)]).T
    for term in (np.r_[values, 0], np.eye(9)[8]):
        assert span @ np.linalg.lstsq(span, term)[0] == pytest.approx(term, abs=1e-6)


def test_each_level_of_a_short_scale_is_a_feature():
    column = Column("agrees", "integer", tuple(Bin(x, x, x) for x in range(5)))
    scores, _ = features(column, np.full(5, 0.2), np.random.default_rng(0))
    assert np.linalg.matrix_rank(scores) == 4


def test_the_gradients_are_those_of_the_squared_error():
    rng, domain = np.random.default_rng(0), Domain((3, 4), (3, 4))
    whitening = tuple(map(tuple, rng.integers(-UNIT, UNIT, (3, 3))))
    embedding = Embedding((0, 1, 1), ((9, 0, -4), (1, 5, -7, 2), (3, -3, 8, 0)), 5, 40, whitening)
    sums = rng.normal(0, 9, (4, 4))
    measured = SecondMoments(embedding, sums + sums.T, 30)
    evidence = Evidence(domain, [Marginal(domain.whole(0), np.ones(3), 0.1)], [measured])
    codes = np.indices(domain.sizes).reshape(2, -1)
    shares = np.vstack([rng.dirichlet([1] * size, 5).T for size in domain.sizes])
    weights, vectors = np.full(5, 0.2), embedding.vectors(codes)

    def loss(shares, weights):
        joint = Mixture(domain, shares, weights).marginal(domain.whole(0, 1)).ravel()
        gaps = (
            (3 * (vectors * joint) @ vectors.T - measured.sums)
            * embedding.gains
            / GAIN
            / measured.sigma
        )
        return (np.triu(gaps) ** 2).sum() / 2

    laid = MomentLoss.of(evidence, np.tile(codes, 5000), 1.0)
    empty = MarginalLoss(evidence, ())
    empty.precisions[:] = 0
    lanes = Lanes(empty, laid, 5, 1)
    in_shares = lanes.gradient(shares)
    in_weights = lanes.weigh(weights.astype(np.float32))
    step, nudge = np.zeros((7, 5)), 1e-6 * rng.normal(size=5)
    step[[0, 2, 3, 5]] = np.outer([1, -1, 2, -2], 1e-6 * rng.normal(size=5))
    expected = (in_shares * weights * step).sum() + in_weights @ nudge
    found = loss(shares + step, weights + nudge) - loss(shares, weights)
    assert found == pytest.approx(expected, rel=1e-3)


def test_a_refit_takes_in_moments_that_came_after_the_last_marginal():
    rng, domain = np.random.default_rng(0), Domain((2, 2, 2), (2, 2, 2))
    codes = rng.integers(2, size=(2, 5000), dtype=np.uint8)[[0, 0, 1]]
    pairs = [Marginal(domain.whole(j, 2), np.full((2, 2), 1250), 5) for j in (0, 1)]
    evidence, embedding = Evidence(domain, pairs), Embedding((0, 1), ((-100, 100),) * 2, 100, 300)
    fitter = MixtureFitter(evidence, rng, MixtureSettings.of(evidence.snr))
    before = fitter.update().marginal(domain.whole(0, 1)).trace()
    vectors = embedding.vectors(codes) * embedding.factors(embedding.vectors(codes))
    evidence.moments = [SecondMoments(embedding, vectors @ vectors.T, 5 * 300**2)]
    assert before < 0.55 < 0.7 < fitter.update().marginal(domain.whole(0, 1)).trace()


def test_a_fit_has_the_measured_moments_when_it_is_clipped_too():
    rng, domain = np.random.default_rng(0), Domain((9,) * 4, (9,) * 4)
    latent = 0.7 * rng.normal(size=20_000) + 0.7 * rng.normal(size=(4, 20_000))
    codes = np.rint(4 + 1.6 * latent).clip(0, 8).astype(np.uint8)
    embedding = Embedding((0, 1, 2, 3), (tuple(range(-400, 401, 100)),) * 4, 100, 300)
    vectors = embedding.vectors(codes) * embedding.factors(embedding.vectors(codes))
    sums = vectors @ vectors.T
    one_way = [Marginal(domain.whole(j), np.bincount(codes[j]), 5) for j in range(4)]
    evidence = Evidence(domain, one_way, [SecondMoments(embedding, sums, 5 * 300**2)])
    drawn = fit(evidence, rng).draws(200_000, rng)
    vectors = embedding.vectors(drawn) * embedding.factors(embedding.vectors(drawn))
    assert vectors[1] @ vectors[2:].T / 10 == pytest.approx(sums[1, 2:], rel=0.05)
    assert np.cov(drawn)[0, 1] > 1.1 * sums[1, 2] / 20_000 / 100**2


def confounded(rows, width, seed=0):
    """Every column follows every other a little, which no few marginals hold."""
    rng = np.random.default_rng(seed)
    mixing = np.eye(width) + rng.normal(0, 0.07, (width, width))
    latent = rng.normal(size=(rows, width)) @ mixing
    return np.rint(3.5 + 1.4 * latent / latent.std(axis=0)).clip(0, 7).astype(int)


def error(real, fake, outcome=0):
    """Of the regression on all other columns, in the real fit's standard errors."""
    fits = []
    for table in (np.asarray(fake, float), real):
        x, y = np.c_[np.delete(table, outcome, 1), np.ones(len(table))], table[:, outcome]
        fits.append(np.linalg.lstsq(x, y)[0])
    errors = np.sqrt(np.diag(np.linalg.inv(x.T @ x))) * np.std(y - x @ fits[1])
    return np.mean(abs(fits[0] - fits[1])[:-1] / errors[:-1])


def test_adjusted_effects_are_kept_and_a_refit_keeps_them(tmp_path):
    real = confounded(8000, 10)
    synth(pl.DataFrame(real), 2, logic=False).save(tmp_path / "r.tvl")
    release = tabveil.load(tmp_path / "r.tvl")

    def mean_error(release):
        fake = release.sample(seed=0)
        return np.mean([error(real, fake, j) for j in range(10)])

    assert mean_error(release) < 1.3
    assert mean_error(release.refit(seed=0)) < 1.3


def test_a_wide_table_is_measured_in_blocks_that_all_have_the_target(monkeypatch, tmp_path):
    monkeypatch.setattr(moments, "_BLOCK", 8)
    table, schema = coded(confounded(1500, 20), 8)
    synth(table, 1, schema=schema, target="c7").save(tmp_path / "r.tvl")
    blocks = [x.embedding.columns for x in own(tabveil.load(tmp_path / "r.tvl")).evidence.moments]
    assert len(blocks) == 3
    assert sorted(sum(blocks, ())) == sorted([*range(20), 7, 7])
    assert all(7 in block for block in blocks)


def test_a_targets_regression_is_sharper():
    real = confounded(6000, 16)
    table, schema = coded(real, 8)
    plain, steered = (synth(table, 1, schema=schema, target=x) for x in (None, "c0"))
    assert error(real, steered.sample(seed=0)) < 0.7 * error(real, plain.sample(seed=0))
