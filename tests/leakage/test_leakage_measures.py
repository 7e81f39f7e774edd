"""The measures against closed forms, an outside oracle, and the laws that they must obey."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tabveil import TabveilError, leakage

ALPHAS = [1, 1 + 1e-12, 1.001, 1.2, 2, 100, 100_000, math.inf]
LINKED = [leakage.mutual_information, leakage.maximal_leakage] + [
    partial(leakage.maximal_alpha_leakage, alpha=alpha) for alpha in (1.5, 20)
]
ALL = LINKED + [partial(leakage.alpha_leakage, alpha=alpha) for alpha in (1.5, 20, math.inf)]
lawful = settings(max_examples=40, deadline=None, derandomize=True)


def channels(rows, columns):
    counts = arrays(float, (rows, columns), elements=st.integers(0, 20), fill=st.nothing())
    return counts.map(lambda c: c + np.eye(rows, columns) + 1e-3 * (c.sum(1, keepdims=True) == 0))


def rows_to_one(counts):
    return counts / counts.sum(1, keepdims=True)


def random_joints():
    rng = np.random.default_rng(0)
    return [rng.dirichlet(np.full(12, 0.6)).reshape(3, 4) for _ in range(20)]


def test_a_binary_symmetric_channel_has_its_closed_forms():
    joint = [[0.45, 0.05], [0.05, 0.45]]
    entropy = -0.1 * math.log2(0.1) - 0.9 * math.log2(0.9)
    assert leakage.mutual_information(joint, unit="bits") == pytest.approx(1 - entropy)
    assert leakage.maximal_leakage(joint, unit="nats") == pytest.approx(math.log(1.8))
    for function in (leakage.alpha_leakage, leakage.maximal_alpha_leakage):
        assert function(joint, 2, unit="bits") == pytest.approx(1 + math.log2(0.82))


def test_the_measures_agree_with_qif():
    measure = pytest.importorskip("qif").measure
    for joint in random_joints():
        prior, channel = joint.sum(1), rows_to_one(joint)
        assert leakage.mutual_information(joint, unit="bits") == pytest.approx(
            measure.shannon.add_leakage(prior, channel)
        )
        assert leakage.alpha_leakage(joint, math.inf, unit="bits") == pytest.approx(
            measure.bayes_vuln.min_entropy_leakage(prior, channel), abs=1e-12
        )
        assert leakage.maximal_leakage(joint, unit="nats") == pytest.approx(
            math.log(measure.bayes_vuln.mult_capacity(channel))
        )


@pytest.mark.parametrize("alpha", [1.001, 2, 7])
def test_maximal_alpha_leakage_is_alpha_leakage_under_the_worst_prior(alpha):
    channel = np.array([[0.97, 0.02, 0.01], [0.4, 0.3, 0.3]])
    searched = max(
        leakage.alpha_leakage(channel * [[p], [1 - p]], alpha, unit="nats")
        for p in np.linspace(0.3, 0.7, 801)
    )
    found = leakage.maximal_alpha_leakage(channel * [[0.9], [0.1]], alpha, unit="nats")
    assert found == pytest.approx(searched, abs=1e-6)


@lawful
@given(channels(3, 4), channels(4, 3))
def test_processing_a_release_never_raises_its_leakage(joint, processing):
    for function in ALL:
        after = function(joint @ rows_to_one(processing), unit="nats")
        assert after <= function(joint, unit="nats") + 1e-6


@lawful
@given(channels(3, 4), channels(4, 3))
def test_a_linked_secret_leaks_no_more_than_the_secret(linked, mechanism):
    channel = rows_to_one(mechanism)
    for function in LINKED:
        direct = function(linked.sum(0)[:, None] * channel, unit="nats")
        assert function(linked @ channel, unit="nats") <= direct + 1e-6


def test_plain_alpha_leakage_breaks_the_linkage_inequality():
    linked = np.array([[0.5, 0.0], [0.3, 0.2]])
    channel = np.array([[0.7, 0.3], [0.0, 1.0]])
    direct = leakage.alpha_leakage(linked.sum(0)[:, None] * channel, math.inf, unit="bits")
    assert direct == pytest.approx(0)
    assert leakage.alpha_leakage(linked @ channel, math.inf, unit="bits") > 0.1


@lawful
@given(channels(3, 4))
def test_the_limits_in_alpha(joint):
    plain = [leakage.alpha_leakage(joint, alpha, unit="nats") for alpha in ALPHAS]
    worst = [leakage.maximal_alpha_leakage(joint, alpha, unit="nats") for alpha in ALPHAS]
    assert plain[0] == worst[0] == leakage.mutual_information(joint, unit="nats")
    assert plain[1:3] == pytest.approx([plain[0]] * 2, abs=2e-3)
    assert plain[-2] == pytest.approx(plain[-1], abs=1e-4)
    assert worst[-2:] == pytest.approx([leakage.maximal_leakage(joint, unit="nats")] * 2, abs=1e-4)
    assert (np.diff(worst) > -1e-6).all()
    assert (np.array(worst) > np.array(plain) - 1e-6).all()


def test_values_that_never_occur_change_nothing():
    joint = np.array([[3, 1], [1, 2]])
    for function in ALL:
        assert function(np.pad(joint, 1), unit="bits") == pytest.approx(
            function(joint, unit="bits")
        )


def test_samples_with_several_columns_count_as_one_value():
    pairs = [["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"]]
    joint = leakage.joint_from_samples([0, 1, 1, 0], pairs)
    assert leakage.mutual_information(joint, unit="bits") == pytest.approx(1)
    joint = leakage.joint_from_samples([0, 1, 1, 0], [first for first, _ in pairs])
    assert leakage.mutual_information(joint, unit="bits") == 0


def test_breaches_go_both_ways_and_ignore_releases_that_never_occur():
    joint = [[0.04, 0.01, 0], [0.01, 0.94, 0]]
    found = leakage.breaches(joint, 0.1, 0.7)
    assert [(b.secret, b.release) for b in found] == [(0, 0), (1, 0)]
    assert (found[0].prior, found[0].posterior) == pytest.approx((0.05, 0.8))
    assert leakage.breaches(joint, 0.1, 0.9) == []


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: leakage.mutual_information([[1, -1]], unit="bits"), "none negative"),
        (lambda: leakage.mutual_information([[1, math.nan]], unit="bits"), "finite"),
        (lambda: leakage.mutual_information([[1]], unit="bytes"), "'bits' or 'nats'"),
        (lambda: leakage.alpha_leakage([[1]], 0.5, unit="bits"), "from 1 to inf"),
        (lambda: leakage.joint_from_samples([1, 2], [1]), "2 rows"),
        (lambda: leakage.breaches([[1]], 0.8, 0.2), "rho1 < rho2"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(TabveilError, match=words):
        call()
