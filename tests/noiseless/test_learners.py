"""The attackers' models against scikit-learn's: the same where they can be, and never weaker."""

import numpy as np
import pytest
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from tabveil.noiseless.boosting import Boosting
from tabveil.noiseless.forest import forest_chances
from tabveil.noiseless.learners import Attackers, SeenColumn

ROWS = 3000
KNOWN, ASKED = np.arange(ROWS), np.arange(ROWS, 2 * ROWS)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


def table(size, digits=1):
    """A category of 30 labels and five numbers, with a step, a product and a far outlier."""
    rng = np.random.default_rng(0)
    x = np.vstack([rng.integers(30, size=2 * ROWS), rng.normal(size=(5, 2 * ROWS)).round(digits)])
    score = rng.normal(size=30)[x[0].astype(int)] + 2 * (x[1] > 0.7) + x[2] * x[3]
    score += rng.logistic(size=2 * ROWS) / 2
    x[1, :20] = -1e4
    return x, np.digitize(score, np.quantile(score, np.arange(1, size) / size)), score


@pytest.mark.parametrize("size", [2, 3])
def test_boosting_on_few_values_gives_the_chances_of_scikit_learn(size):
    x, y, _ = table(size)
    oracle = HistGradientBoostingClassifier(max_iter=8, l2_regularization=1, early_stopping=False)
    theirs = oracle.fit(x.T[KNOWN], y[KNOWN]).predict_proba(x.T[ASKED])
    ours = Boosting(rounds=8, l2=1).chances(x[:, KNOWN], y[KNOWN], x[:, ASKED], size)
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_boosting_gives_the_numbers_of_scikit_learn():
    x, _, y = table(2)
    oracle = HistGradientBoostingRegressor(max_iter=20, max_depth=4, early_stopping=False)
    ours = Boosting(rounds=20, depth=4).numbers(x[:, KNOWN], y[KNOWN], x[:, ASKED])
    assert ours == pytest.approx(oracle.fit(x.T[KNOWN], y[KNOWN]).predict(x.T[ASKED]), abs=1e-5)


def test_boosting_on_categories_and_fine_numbers_is_no_weaker():
    x, y, _ = table(2, digits=5)
    oracle = HistGradientBoostingClassifier(max_iter=40, categorical_features=[0])
    theirs = oracle.fit(x.T[KNOWN], y[KNOWN]).predict_proba(x.T[ASKED])
    ours = Boosting([True], rounds=40).chances(x[:, KNOWN], y[KNOWN], x[:, ASKED], 2)
    assert log_loss(y[ASKED], ours) < 1.02 * log_loss(y[ASKED], theirs)


def test_boosting_stops_before_it_learns_noise():
    x, y, _ = table(2)
    y = np.random.default_rng(1).permutation(y)
    stopped, whole = (
        log_loss(y[ASKED], Boosting(checks=checks).chances(x[:, KNOWN], y[KNOWN], x[:, ASKED], 2))
        for checks in (300, 0)
    )
    assert stopped < np.log(2) + 0.015 < whole


def test_the_forest_is_no_weaker_than_a_random_forest():
    x, y, _ = table(3)
    oracle = RandomForestClassifier(30, min_samples_leaf=10, random_state=0)
    theirs = oracle.fit(x.T[KNOWN], y[KNOWN]).predict_proba(x.T[ASKED])
    ours = forest_chances(x[:, KNOWN], y[KNOWN], x[:, ASKED], 3, trees=30, leaf_rows=10)
    assert log_loss(y[ASKED], ours) < 1.02 * log_loss(y[ASKED], theirs)


def test_a_fully_grown_tree_remembers_every_row():
    x, y, _ = table(4, digits=5)
    assert np.array_equal(forest_chances(x, y, x[:, ::7], 4, trees=1), np.eye(4)[y[::7]])


def test_the_logistic_attacker_is_that_of_scikit_learn():
    x, y, _ = table(3)
    labels = x[0].astype(int)
    attackers = Attackers([SeenColumn(x[2], None, labels, None)], y, 0)
    design = np.c_[x[2], np.eye(30)[labels]]
    theirs = LogisticRegression(C=0.3).fit(design[KNOWN], y[KNOWN]).predict_proba(design[ASKED])
    assert attackers.logistic(KNOWN, ASKED) == pytest.approx(theirs, abs=0.01)


@pytest.mark.parametrize(("width", "answers"), [(0, [0, 2, 2, 2]), (2, [1, 1, 1, 1])])
def test_with_nothing_to_learn_from_both_give_the_shares(width, answers):
    x, answers = np.arange(4.0 * width).reshape(width, 4), np.array(answers)
    shares = np.tile(np.bincount(answers, minlength=3) / 4, (4, 1))
    assert Boosting().chances(x, answers, x, 3) == pytest.approx(shares)
    assert forest_chances(x, answers, x, 3, trees=2) == pytest.approx(shares)
