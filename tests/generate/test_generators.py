"""What every generator owes to its measurements."""

import numpy as np
import pytest

from support.runs import CLINIC_SCHEMA, clinic, pair_distance, synth
from tabveil import TabveilError, methods
from tabveil.generate.particles.seriation import code_order
from tabveil.measurements import Domain, Evidence, Marginal

DOMAIN = Domain((4, 6, 3, 5), (4, 6, 3, 5))
JOINT = np.random.default_rng(0).dirichlet(np.full(72, 0.4)).reshape(4, 6, 3)
LAST = np.array([0.5, 0.2, 0.15, 0.1, 0.05])


def fitted(generator, *marginals):
    exact = [Marginal(DOMAIN.whole(3), LAST * 1e5, 1.0), *marginals]
    return methods.fitter(generator)(Evidence(DOMAIN, exact), np.random.default_rng(0))


def gap(model, clique, expected):
    return np.abs(model.marginal(DOMAIN.whole(*clique)) - expected).sum() / 2


@pytest.mark.parametrize("generator", methods.GENERATORS)
def test_exact_measurements_of_one_and_three_columns_come_back(generator):
    model = fitted(generator, Marginal(DOMAIN.whole(0, 1, 2), JOINT * 1e5, 1.0))
    assert gap(model, (0, 1, 2), JOINT) < 0.04
    assert gap(model, (3,), LAST) < 0.01


@pytest.mark.parametrize("generator", methods.GENERATORS)
def test_the_less_noisy_of_two_measurements_prevails(generator):
    sure = Marginal(DOMAIN.whole(0, 1), JOINT.sum(axis=2) * 1e5, 1.0)
    vague = Marginal(DOMAIN.whole(0, 2), np.outer([1, 0, 0, 0], [0.3, 0.3, 0.4]) * 1e5, 300.0)
    assert gap(fitted(generator, sure, vague), (0, 1), JOINT.sum(axis=2)) < 0.03


def test_the_order_of_unordered_codes_owes_nothing_to_their_listing():
    rng, domain = np.random.default_rng(0), Domain((8, 10), (0, 10))
    counts = 1000 * np.exp(-((np.arange(8)[:, None] - np.arange(10)) ** 2) / 6) * rng.random((8, 1))

    def order(listing):
        marginals = [Marginal(domain.whole(0, 1), counts[listing], 1.0)]
        return listing[code_order(Evidence(domain, marginals), marginals, 0)].tolist()

    assert order(rng.permutation(8)) == order(rng.permutation(8))
    assert order(rng.permutation(8)) in (list(range(8)), list(range(7, -1, -1)))


def test_matched_rows_are_closer_to_the_model_than_plain_draws():
    model = fitted("mixture", Marginal(DOMAIN.whole(0, 1, 2), JOINT * 1e5, 1.0))

    def error(draw):
        codes = draw(3000, np.random.default_rng(0))
        return gap(
            model, (0, 1), np.bincount(codes[0] * 6 + codes[1], minlength=24).reshape(4, 6) / 3000
        )

    assert error(model.rows) < 0.3 * error(model.draws)


@pytest.fixture(scope="module")
def privpgd():
    return synth(clinic(), 3, schema=CLINIC_SCHEMA, method="privpgd")


def test_a_penalty_moves_its_statistic_and_leaves_the_others(privpgd):
    noisy = privpgd.marginal("visits")["count"].to_numpy()
    goal = np.arange(10) @ noisy / noisy.sum() + 0.5

    def penalty(points):
        visits = points["visits"]
        return {"visits": 2 * (visits.mean() - goal) / visits.size}

    before, after = privpgd.sample(seed=0), privpgd.refit(penalty=penalty, seed=0).sample(seed=0)
    assert after["visits"].mean() - before["visits"].mean() == pytest.approx(0.5, abs=0.1)
    assert pair_distance(before.drop("visits"), after.drop("visits")) < 0.03


@pytest.mark.parametrize(
    ("penalty", "message"),
    [(lambda _: {"age": np.nan}, "must be finite"), (lambda p: {"age": p["ward"]}, "cannot use")],
)
def test_a_faulty_penalty_is_named(privpgd, penalty, message):
    with pytest.raises(TabveilError, match=message):
        privpgd.refit(penalty=penalty)
