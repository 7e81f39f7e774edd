import sqlite3

import numpy as np
import polars as pl
import pytest

from support.runs import CLINIC_SCHEMA, clinic, distance, synth
from tabveil import TabveilError, TabveilWarning
from tabveil.columns.decode import decode
from tabveil.columns.encode.column import Bin, Column, Label
from tabveil.columns.render import spelled
from tabveil.rules.enforce import Enforcer
from tabveil.rules.evaluate import Evaluator
from tabveil.rules.judge import Judge
from tabveil.rules.parse import parse_rule


def ruled(*rules, table=None, **options):
    schema = CLINIC_SCHEMA | {"rules": {"always": list(rules)}}
    return synth(clinic() if table is None else table, schema=schema, **options)


@pytest.mark.parametrize(
    "rule",
    [
        "a > b OR c = 'x'",
        "NOT (a + 1 <= b * 2 AND c <> 'y')",
        "a IN (1, 2, NULL)",
        "c NOT IN ('x') AND b IS NOT NULL",
        "a IS NULL OR ABS(a - b) BETWEEN 1 AND 3",
        "a * 1.0 / b > 1.5",
        "-a % 3 = -1",
        "c < 'y'",
        "a BETWEEN 1 AND 4 OR b <> 5",
        "NOT (2 >= a AND c = 'y') AND b NOT IN (0, 3.5, 6)",
        "a > -1 + 3 OR b IS NULL OR c IS NULL",
    ],
)
def test_the_evaluator_agrees_with_sqlite(rule):
    rng, missing = np.random.default_rng(0), Label("", 2, role="missing")
    columns = [Column(n, "integer", (Bin(0, 2, 0), Bin(3, 6, 1)), (missing,)) for n in "ab"]
    columns.append(
        Column("c", "category", (), (Label("x", 0), Label("y", 1), missing), holds="text")
    )
    decoded = decode(columns, rng.integers(3, size=(3, 400)), {}, rng)
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (a INTEGER, b INTEGER, c TEXT)")
    rows = zip(*(spelled(column, decoded) for column in columns), strict=True)
    database.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
    expected = [result == 0 for (result,) in database.execute(f"SELECT {rule} FROM t")]
    database.close()
    evaluator = Evaluator({column.name: column for column in columns}, decoded)
    assert evaluator.broken(parse_rule(rule, "abc").tree).tolist() == expected
    rules = [parse_rule(text, "abc") for text in ("a <> 4 OR b < 2", rule)]
    judge = Judge(rules, {column.name: column for column in columns})
    assert judge.broken(decoded)[1].tolist() == expected
    assert judge.of(rules[1:]).broken(decoded).tolist() == [expected]


def test_a_swapped_cell_of_an_equation_takes_its_value_along():
    rng, missing = np.random.default_rng(0), Label("", 1, role="missing")
    columns = [Column(n, "integer", (Bin(0, 9, 0),), (missing,)) for n in "ab"]
    columns.append(Column("c", "category", (), (Label("x", 0), Label("y", 1)), holds="text"))
    rules = [parse_rule(text, "abc") for text in ("a = b", "c = 'x' OR a IS NULL")]
    codes = np.array([rng.random(500) < 0.7, np.zeros(500), rng.random(500) < 0.3], np.uint8)
    decoded = decode(columns, codes, {}, rng)
    Enforcer(rules, columns, {}, rng).enforce(decoded, lambda _: pytest.fail("swaps would do"))
    assert (np.isnan(decoded.values["a"]) == (decoded.pieces["a"] == 1)).all()
    assert decoded.pieces["a"].sum() == codes[0].sum()


def test_the_pieces_of_a_code_get_their_shares_and_owe_nothing_to_another_column():
    weights = {"a": (0, 3.0), "b": (1, 1.0), "c": (0, 0.0), "d": (0, 1.0), "e": (2, 5), "f": (2, 5)}
    labels = tuple(Label(text, *rest) for text, rest in weights.items())
    columns = [Column(name, "category", (), labels) for name in "xy"]
    codes = np.tile(np.repeat(np.arange(3, dtype=np.uint8), [4000, 10, 600]), (2, 1))
    x, y = decode(columns, codes, {}, np.random.default_rng(0)).pieces.values()
    assert np.bincount(x).tolist() == [3000, 10, 0, 1000, 300, 300]
    assert (columns[0].codes[x] == codes[0]).all()
    assert (y[x == 3] == 3).mean() == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("method", ["auto", "privpgd"])
def test_every_row_satisfies_rules_that_real_rows_break(method):
    broken = (pl.col("age") < 16) & (pl.col("smoker") == "yes") | (
        pl.col("visits") * 4 > pl.col("age")
    )
    assert len(clinic().filter(broken)) > 100
    out = ruled("age >= 16 OR smoker = 'no'", "visits * 4 <= age", method=method).sample(5000)
    assert (len(out), len(out.filter(broken))) == (5000, 0)
    assert distance(clinic().filter(~broken), out, ["ward"]) < 0.04


def test_an_equation_holds_on_decoded_decimals():
    fare, tip = np.random.default_rng(0).uniform(1, 60, (2, 6000)).round(2)
    table = pl.DataFrame({"fare": fare, "tip": tip, "total": (fare + tip).round(2)})
    out = synth(table, 3, schema={"rules": {"always": ["total = fare + tip"]}}).sample()
    assert (out["total"] - out["fare"] - out["tip"]).abs().max() < 1e-9
    assert out["total"].mean() == pytest.approx(61, rel=0.05)


def test_a_rule_that_the_data_never_meets_still_holds_with_a_warning():
    release = ruled(
        "age > 38 AND ward = 'north'", table=clinic().filter(pl.col("age") < 25), epsilon=1e6
    )
    with pytest.warns(TabveilWarning, match="hardly ever"):
        assert set(release.sample(200).select("ward", "age").rows()) == {("north", 39)}


@pytest.mark.parametrize("rules", [["age > 50"], ["age > 30", "age < visits"], ["1 = 2"]])
def test_rules_that_nothing_satisfies_are_refused_before_any_spending(rules, tmp_path):
    with pytest.raises(TabveilError, match="No row was found"):
        ruled(*rules, ledger=tmp_path / "l")
    assert not (tmp_path / "l").exists()


def test_a_condition_against_a_rule_is_impossible():
    with pytest.raises(TabveilError, match="impossible"):
        ruled("age >= 20 OR smoker = 'no'").sample(9, given={"age": 18, "smoker": "yes"})


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("__import__('os').getcwd()", "not a SQL condition"),
        ("age > 1; DROP TABLE t", "not a SQL condition"),
        ("age + 1", "not a SQL condition"),
        ("age IN (SELECT 1)", "not supported"),
        ("length(ward) > 1", "not supported"),
        ("ward = north", "'single' quotes"),
        ("(" * 5000 + "age > 1" + ")" * 5000, "not a SQL condition"),
    ],
    ids=lambda text: text[:24],
)
def test_what_is_no_rule_is_refused(rule, message):
    with pytest.raises(TabveilError, match=message):
        parse_rule(rule, CLINIC_SCHEMA["columns"])
