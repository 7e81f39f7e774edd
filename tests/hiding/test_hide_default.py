"""With no flags: changes that tell nothing, true shares, possible rows, and the budget needed."""

import re
import threading
import time
import warnings
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

import tabveil
from support.hiding import (
    DEFAULT,
    coins,
    drawn,
    fitted,
    hidden_by_default,
    problem_of,
    score,
    staff,
)
from tabveil import TabveilWarning
from tabveil.hiding import assess, methods, release
from tabveil.hiding.choice import pick_evenly
from tabveil.hiding.drawbacks import DrawbackMeter
from tabveil.hiding.problem import Channel
from tabveil.runtime.events import Cancelled, checkpoint
from tabveil.runtime.pool import Pool


def earners(rows=2500, seed=0):
    """`x` shows in `age`, `income` and `post`. A pupil is under 25, and a manager over 40."""
    rng = np.random.default_rng(seed)
    x = rng.random(rows) < 0.4
    age = np.rint(rng.normal(36 + 9 * x, 10)).clip(16, 70).astype(int)
    income = np.exp(rng.normal(3 + 0.35 * x, 0.4)).round(2)
    wanted = np.where(rng.random(rows) < 0.2 + 0.5 * x, "manager", "clerk")
    post = np.where(age < 25, "pupil", np.where(age > 40, wanted, "clerk"))
    table = {"x": x, "age": age, "income": income, "squared": (income**2).round(4), "post": post}
    return pl.DataFrame(table | {"k": rng.integers(2, size=rows)})


def impossible(table):
    """Ages are drawn within ranges, so a few years are allowed for."""
    age, post = pl.col("age"), pl.col("post")
    odd = ((post == "pupil") & (age > 27)) | ((post == "manager") & (age < 38))
    return table.select((odd | ((pl.col("income") ** 2 - pl.col("squared")).abs() > 1e-3)).mean())


@pytest.fixture(scope="module")
def mechanism():
    with warnings.catch_warnings():
        warnings.simplefilter("error", TabveilWarning)
        return tabveil.hide(earners(), sensitive="x", keep="k", distortion=1.5, seed=0)


def test_the_default_hides_with_no_network_and_a_change_tells_nothing(mechanism):
    (found,) = mechanism.report.exposures
    assert list(mechanism.report.tried) == ["none", "transport"]
    assert found.after.auc < 0.58 < 0.78 < found.before.auc
    assert found.knowing_row.auc < found.before.auc + 0.01
    assert abs(mechanism.report.most_shifted.shift) < 0.02
    table = earners(500, seed=1)
    flipped = table.with_columns(x=~pl.col("x"))
    assert mechanism.apply(flipped, seed=1).equals(mechanism.apply(table, seed=1))
    assert mechanism.apply(table.drop("x"), seed=1).height == 500


def test_new_rows_are_released_as_possible_rows_by_the_saved_mechanism_too(mechanism, tmp_path):
    table = earners(seed=1)
    release = mechanism.apply(table, seed=0)
    assert (release["post"] != table["post"]).mean() > 0.2
    assert impossible(release).item() == 0
    assert impossible(release.with_columns(post=table["post"])).item() > 0.05
    mechanism.save(tmp_path / "m.tvl")
    loaded = tabveil.load(tmp_path / "m.tvl")
    assert loaded.apply(table, seed=0).equals(release)
    assert loaded.report == mechanism.report


def test_rows_that_are_drawn_in_parts_keep_their_places(mechanism, monkeypatch):
    monkeypatch.setattr(release, "_PART", 400)
    table = earners(1000, seed=1)
    released = mechanism.apply(table, seed=0)
    assert impossible(released).item() == 0
    assert np.corrcoef(released["income"][800:], table["income"][800:])[0, 1] > 0.5


def test_every_stage_rises_to_its_end_on_the_callers_thread():
    heard = defaultdict(list)

    def progress(stage, done):
        assert threading.current_thread() is threading.main_thread()
        heard[stage].append(done)

    options = {"sensitive": "x", "distortion": [0.1, 0.3], "method": "transport"}
    tabveil.tradeoff(earners(300).select("x", "age", "post"), progress=progress, seed=0, **options)
    assert {"Finding logic", "Fitting transport", "Attacking"} < set(heard)
    assert all(shares == sorted(shares) and shares[-1] == 1 for shares in heard.values())


def test_leaving_a_pool_stops_its_jobs():
    begun = threading.Event()

    def job():
        begun.set()
        for _ in range(1000):
            checkpoint()
            time.sleep(0.01)

    with Pool("Waiting") as pool:
        started = pool.start(job)
        begun.wait()
    assert isinstance(started.exception(), Cancelled)


def test_the_exact_method_releases_only_rows_that_occur_and_keeps_shares():
    """Each pair of values occurs, but only half of the triples do."""
    a, b = np.random.default_rng(0).integers(2, size=(2, 1000))
    table = pl.DataFrame({"x": a, "a": a, "b": b, "c": a ^ b})
    problem = problem_of(table, "x", **DEFAULT)
    rows = drawn(problem, *fitted(problem, "exact", 0.4))
    a, b, c = (f.values[rows[f.name]] for f in problem.roles.useful)
    assert ((a != b) == c).all()
    assert score(problem, rows).auc < 0.6
    assert a.mean() == pytest.approx(table["a"].mean(), abs=0.015)


def test_a_code_moves_at_the_cost_of_the_columns_that_it_decides():
    """Drawing it anew within a range of codes would change `rate` at random, and hide nothing."""
    rng = np.random.default_rng(0)
    code, rates = rng.integers(60, size=2000), rng.integers(8, size=60)
    table = pl.DataFrame({"x": rng.random(2000) < code / 60, "code": code, "rate": rates[code]})
    problem = problem_of(table, "x", **DEFAULT)
    (choice,) = fitted(problem, "transport", 0.6)
    assert choice.channel.strength > 0.95
    assert score(problem, drawn(problem, choice)).auc < score(problem, problem.rows).auc - 0.1


def test_a_budget_that_is_too_small_says_first_how_much_would_do():
    table, options = coins(flip=0), {"sensitive": "x", "seed": 0}
    with pytest.warns(TabveilWarning) as caught:
        report = tabveil.hide(table, distortion=0.1, **options).report
    needed = float(re.match(r"A distortion of about ([\d.]+) would", str(caught[0].message))[1])
    assert needed == pytest.approx(0.52, abs=0.04)  # Half of the bits must be flipped.
    assert str(report).startswith(f"Hiding 'x' takes a distortion of about {needed}")
    assert "adversarial" not in report.tried
    enough = tabveil.hide(table, distortion=needed, **options).report
    assert not enough.shortfalls and enough.exposures[0].after.auc < 0.58


def test_even_works_without_the_secret_or_says_why_not():
    def spread(table, **options):
        problem = problem_of(table, "x", **DEFAULT, **options)
        costs = problem.roles.distortion(
            problem.rows, drawn(problem, *fitted(problem, "transport", 0.6))
        )
        each = np.bincount(problem.rows["x"], costs) / np.bincount(problem.rows["x"])
        return each.max() / each.min()

    rng = np.random.default_rng(0)
    x = rng.random(3000) < 0.3
    y, z = np.rint(rng.normal(2 * x, 1)), rng.random(3000) < 0.7 - 0.4 * x
    table = pl.DataFrame({"x": x, "y": y, "z": z})
    assert spread(table, even=True) < 1.5 < 2 < spread(table)
    rare = coins(6000).with_columns(x=pl.int_range(6000).shuffle(0) < 600).with_columns(y="x")
    with pytest.warns(TabveilWarning) as caught:
        tabveil.hide(rare, sensitive="x", distortion=0.2, even=True, method="transport", seed=0)
    assert any("only the group that a row looks like" in str(w.message) for w in caught)


def test_systematic_sampling_keeps_each_rows_chances_and_the_totals():
    rng = np.random.default_rng(0)
    chances = np.tile([[0.7, 0.1], [0.2, 0.3], [0.1, 0.6]], 5000)
    levels = pick_evenly(chances, rng)
    assert np.bincount(levels[::2]) / 5000 == pytest.approx([0.7, 0.2, 0.1], abs=0.02)
    assert np.bincount(levels)[0] == pytest.approx(4000, abs=1)


def test_drawbacks_find_impossible_rows_and_lost_predictions():
    table = earners().with_columns(k=pl.col("age") > 40).drop("squared")
    problem, rng = problem_of(table, "x", "k"), np.random.default_rng(0)
    meter, rows = DrawbackMeter(problem, rng), problem.rows
    order = rng.permutation(2500)
    true, mixed = meter(rows), meter(rows | {name: rows[name][order] for name in ("age", "post")})
    assert true.odd_rows < 0.03 and true.prediction_lost < 0.03
    assert mixed.odd_rows > 0.4 and mixed.prediction_lost > 0.8


def test_auto_prefers_possible_rows_to_a_little_less_leakage(monkeypatch):
    """`b` is mostly `a`. One candidate flips both a little, and the other each at random."""
    a, real = coins(4000, flip=0)["x"], methods.fit
    b = a.to_numpy() ^ (np.arange(4000) % 400 == 0)
    problem = problem_of(pl.DataFrame({"x": a, "a": a, "b": b}), "x")
    tables = {"exact": 0.7 * np.eye(4) + 0.3 * np.eye(4)[::-1], "transport": np.full((4, 4), 0.25)}

    def fit(problem, method, budgets, *rest):
        if method == "auto":
            return real(problem, method, budgets, *rest)
        channel = Channel(
            "lookup",
            {"table": np.broadcast_to(tables[method], (2, 1, 4, 4))},
        )
        return [methods.FittedChannel(method, channel, 0.3)]

    monkeypatch.setattr(methods, "fit", fit)
    (choice,) = fitted(problem, "auto", 1)
    assert choice.tried["transport"] < choice.tried["exact"] - 0.05
    assert choice.drawbacks["transport"].odd_rows > 0.4
    assert choice.method == "exact"


def test_rules_hold_by_default():
    schema = {"rules": {"always": ["job <> 'pilot' OR pay > 15"]}}
    table = staff(800).select("group", "job", "pay")
    problem = problem_of(table, "group", schema=schema, **DEFAULT)
    rows, (job, pay) = drawn(problem, *fitted(problem, "transport", 2)), problem.roles.useful
    assert (rows["job"] != problem.rows["job"]).mean() > 0.2
    assert pay.values[rows["pay"]][rows["job"] == job.texts.index("pilot")].min() > 15


def test_a_secret_with_many_groups_is_hidden_in_all_its_directions():
    rng, names = np.random.default_rng(0), np.array(list("abcdefghij"))
    x = rng.integers(10, size=3000)
    y = np.where(rng.random(3000) < 0.6, x, rng.integers(10, size=3000))
    problem = problem_of(pl.DataFrame({"x": names[x], "y": names[y]}), "x", **DEFAULT)
    assert score(problem, drawn(problem, *fitted(problem, "transport", 1))).auc < 0.55


def sites(rows=1500):
    """No value recurs, and the sites differ only in how they write them."""
    rng = np.random.default_rng(0)
    x, numbers, whole = rng.random(rows) < 0.5, rng.normal(50, 9, rows), rng.integers(9, size=rows)
    columns = {
        "digits": [f"{v:.7f}" if own else f"{v:.4f}" for own, v in zip(x, numbers, strict=True)],
        "code": [f"{'AB'[own]}{i}" if i % 3 else "" for i, own in enumerate(x.tolist())],
        "spelling": [f"{v}.0" if own else f"{v}" for own, v in zip(x, whole, strict=True)],
    }
    return pl.DataFrame({"x": x, "other": rng.random(rows) < 0.5} | columns)


@pytest.mark.parametrize("name", ["digits", "code", "spelling"])
def test_attackers_see_how_a_kept_cell_is_written(name):
    problem = problem_of(sites().select("x", "other", name), "x", name, **DEFAULT)
    assert score(problem, problem.rows).auc > 0.9


@pytest.mark.parametrize("name", ["digits", "code"])
def test_a_secret_in_how_cells_are_written_is_hidden(name):
    table = sites().select("x", name)
    schema = (
        {"columns": {"code": {"values": table["code"].unique().to_list()}}}
        if name == "code"
        else None
    )
    mechanism = hidden_by_default(table, sensitive="x", distortion=1, schema=schema)
    (found,), texts = mechanism.report.exposures, mechanism.apply(table, seed=0)[name]
    assert found.after.auc < 0.6 < 0.9 < found.before.auc
    marked = texts.str.starts_with("B") if name == "code" else texts.str.len_chars() > 8
    assert abs(np.corrcoef(marked.fill_null(False), table["x"])[0, 1]) < 0.1


def test_a_transport_that_leaves_its_budget_is_not_fitted_again(monkeypatch):
    monkeypatch.setattr(assess, "_is_exposed", lambda found: True)
    monkeypatch.setattr(assess, "unlimited", pytest.fail)
    with pytest.warns(TabveilWarning, match="No larger distortion was found to help"):
        tabveil.hide(coins(500), sensitive="x", distortion=1, method="transport", seed=0)
