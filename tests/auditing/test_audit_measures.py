"""Each measure against an independent computation of it."""

import itertools

import numpy as np
import ot
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score

import tabveil
from support.audits import loaded, population
from support.runs import coded, distance
from tabveil.auditing.risk import copies
from tabveil.auditing.risk.neighbours import nearest
from tabveil.auditing.scales import scale_of
from tabveil.auditing.utility import geometry
from tabveil.columns.schema import Spec
from tabveil.noiseless import intervals
from tabveil.noiseless.reading import read_source

SIZE = 8


def chain(rows, seed, pull):
    """Five columns of codes, each drawn towards the one before it."""
    rng = np.random.default_rng(seed)
    codes = rng.binomial(SIZE - 1, 0.4, (rows, 5))
    for j in range(1, 5):
        codes[:, j] = np.where(rng.random(rows) < pull, codes[:, j - 1], codes[:, j])
    return codes


REAL, TEST, FAKE = chain(3000, 0, 0.7), chain(1000, 1, 0.7), chain(2500, 2, 0.3)


@pytest.fixture(scope="module")
def figures():
    (real, schema), (test, _), (fake, _) = (coded(codes, SIZE) for codes in (REAL, TEST, FAKE))
    return tabveil.audit(real, fake, holdout=test, schema=schema, target="c4").figures["release"]


@pytest.mark.parametrize("order", [1, 2, 3])
def test_total_variation(figures, order):
    real, fake = (coded(codes, SIZE)[0] for codes in (REAL, FAKE))
    each = [distance(real, fake, list(c)) for c in itertools.combinations(real.columns, order)]
    assert figures[f"tv{order}"] == pytest.approx(np.mean(each))


def test_covariance_error(figures):
    truth, other = np.cov(REAL.T), np.cov(FAKE.T)
    error = np.linalg.norm(truth - other) / np.linalg.norm(truth)
    assert figures["covariance_error"] == pytest.approx(error)


def box(rng):
    columns, low = rng.choice(5, 3, replace=False), rng.integers(SIZE, size=3)
    high = rng.integers(low, SIZE)
    return [((t[:, columns] >= low) & (t[:, columns] <= high)).all(1).mean() for t in (REAL, FAKE)]


def half_space(rng):
    columns, direction = rng.choice(5, 3, replace=False), rng.normal(size=3)
    real, fake = (t[:, columns] @ direction for t in (REAL, FAKE))
    cut = rng.uniform(real.min(), real.max())
    return (real > cut).mean(), (fake > cut).mean()


@pytest.mark.parametrize(
    ("name", "query"), [("counting_error", box), ("threshold_error", half_space)]
)
def test_query_errors_up_to_the_choice_of_queries(figures, name, query):
    rng = np.random.default_rng(0)
    answers = np.array([query(rng) for _ in range(4000)])
    truths, estimates = answers[(answers[:, 0] >= 0.05) & (answers[:, 0] <= 0.95)].T
    assert figures[name] == pytest.approx(
        np.abs(truths - estimates).mean() / truths.mean(), rel=0.1
    )


def test_downstream_error_of_a_number(figures):
    model = HistGradientBoostingRegressor(max_depth=4, early_stopping=False, random_state=0)
    guesses = model.fit(FAKE[:, :4], FAKE[:, 4]).predict(TEST[:, :4])
    error = np.sqrt(np.mean((guesses - TEST[:, 4]) ** 2))
    assert figures["downstream_error"] == pytest.approx(error, rel=1e-3)


def test_downstream_error_of_two_classes():
    real, test, fake = (np.c_[t[:, :3], t[:, 3] > 2] for t in (REAL, TEST, FAKE))
    model = HistGradientBoostingClassifier(max_depth=4, early_stopping=False, random_state=0)
    error = np.mean(model.fit(fake[:, :3], fake[:, 3]).predict(test[:, :3]) != test[:, 3])
    real, test, fake = (coded(codes, SIZE)[0] for codes in (real, test, fake))
    audit = tabveil.audit(real, fake, holdout=test, target="c3")
    assert audit.figures["release"]["downstream_error"] == pytest.approx(error)


def test_sliced_wasserstein_is_that_of_pot():
    rng = np.random.default_rng(0)
    real, fake = rng.random((4, 300)), rng.random((4, 170)) ** 2
    along = geometry.directions(4, rng)
    oracle = ot.sliced_wasserstein_distance(real.T, fake.T, projections=along.T, p=2)
    assert geometry.sliced_wasserstein(real, [fake], along)[0] == pytest.approx(oracle, rel=1e-5)


def test_nearest_rows_are_those_of_a_plain_search():
    real = population(700, 0).with_columns(pl.when(pl.col("age") < 50).then("weight"))
    other = population(1100, 1).with_columns(pl.when(pl.col("age") < 40).then("weight"))
    tables = loaded(real, {"other": other})
    total = np.zeros((700, 1100))
    for a, b in zip(real, other, strict=True):
        x, y = a.to_numpy()[:, None], b.to_numpy()
        if a.dtype.is_numeric():
            gaps = np.minimum(np.abs(x - y) / a.std(ddof=0), 1)
            total += np.where(np.isnan(gaps), np.isnan(x) != np.isnan(y), gaps)
        else:
            total += x != y
    found = nearest(tables.real, tables.releases[0].rows, 3)
    assert found == pytest.approx(np.sort(total)[:, :3], abs=1e-4)
    capped = nearest(tables.real, tables.releases[0].rows, within=0.7)[:, 0]
    assert capped == pytest.approx(np.minimum(total.min(1), 0.7), abs=1e-4)
    assert not nearest(tables.real, tables.real).any()
    assert nearest(tables.real, tables.real, strangers=True).all()


@pytest.mark.parametrize("hits", [0, 3, 40, 100])
def test_the_interval_of_a_proportion_is_wilsons(hits):
    ours, theirs = intervals.proportion(hits / 100, 100), binomtest(hits, 100)
    assert (ours.low, ours.high) == pytest.approx(theirs.proportion_ci(0.99, "wilson"), abs=1e-9)


def test_the_interval_of_an_auc_covers_the_truth_and_no_more():
    rng = np.random.default_rng(0)
    draws = [(rng.integers(5, size=400), rng.integers(5, size=300)) for _ in range(1500)]
    found = [intervals.auc(*pair) for pair in draws]
    labels = np.repeat([1, 0], [400, 300])
    assert found[0].value == pytest.approx(roc_auc_score(labels, np.concatenate(draws[0])))
    assert 0.003 < np.mean([not e.low < 0.5 < e.high for e in found]) < 0.02


def test_a_lucky_handful_proves_nothing():
    assert intervals.auc(np.array([3, 4, 5]), np.array([0, 1, 2])).low < 0.5


def test_the_control_for_copies_is_of_holdout_rows_that_no_real_person_has():
    real, holdout, release = (coded(chain(3000, seed, 0.3), SIZE)[0] for seed in range(3))
    tables = loaded(real, {"release": release}, holdout)
    found = copies.exact(tables.real, tables.releases[0].rows, tables.holdout, None)
    apart = holdout.join(real, on=real.columns, how="anti")
    hits = apart.join(release, on=real.columns, how="semi")
    assert found.control.value == pytest.approx(len(hits) / len(apart))


def test_a_repeated_id_is_an_id_unless_it_is_declared():
    table = read_source(pl.DataFrame({"household_id": np.arange(300) // 3 * 7}), None).table
    (storage,) = table.layout.columns
    assert scale_of(table, storage, Spec(), None).identifier
    assert not scale_of(table, storage, Spec("integer"), None).identifier


def test_a_column_of_rare_labels_stays_in_the_attacks():
    table = read_source(pl.DataFrame({"diagnosis": [f"c{i}" for i in range(400)] * 3}), None).table
    assert not scale_of(table, table.layout.columns[0], Spec(), None).identifier
