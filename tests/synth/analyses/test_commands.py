"""`synth --analysis`, `estimate` and `verify` as they are typed, and what they refuse."""

import datetime

import openpyxl
import pandas as pd
import polars as pl
import pytest

import tabveil
from support.runs import CLINIC_SCHEMA, clinic, synth
from support.shell import command
from support.trials import cohort, plain_release
from tabveil.privacy.ledger import read_ledger


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort().write_csv("t.csv")
    plain_release().save("plain.tvl")
    return tmp_path


def test_declare_estimate_and_verify_on_one_ledger(folder, capsys, rough_fits):
    cohort().with_columns(pl.col("pressure") / 10).write_csv(
        "t.csv", separator=";", decimal_comma=True
    )
    ledger, model = ["--ledger", "l.json"], ["--analysis", "died ~ age + sex"]
    made = ["-o", "o.csv", "--save", "r.tvl", "--epsilon", 5]
    assert command("synth", "t.csv", *made, *ledger, *model) == 0
    assert command("estimate", "r.tvl", "-o", "e.csv") == 0
    assert "odds ratio" in capsys.readouterr().out
    age = pl.read_csv("e.csv").row(1, named=True)
    assert age["term"] == "age" and 0.03 < age["low"] < age["estimate"] < age["high"] < 0.07

    later = ["--analysis", "pressure ~ age", "--epsilon", 2, "-o", "v.csv"]
    assert command("verify", "r.tvl", "t.csv", *later, *ledger) == 0
    age = pl.read_csv("v.csv").row(1, named=True)
    assert age["estimate"] == pytest.approx(0.04, abs=0.01) and "verified at" in age["note"]
    assert [run.epsilon for run in read_ledger(folder / "l.json").runs] == [5, 2]
    assert "Runs in l.json: 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        ("died", "no formula"),
        ("died ~ agee", "Did you mean 'age'"),
        ("died ~ age^2", "I(age^2)"),
        ("died ~ __import__('os').getcwd()", "not a released column"),
        ("died ~ age + died", "both sides"),
        ("ward ~ age", "ward = 'south'"),
    ],
)
def test_verify_refuses_a_formula_before_it_spends(analysis, message, folder, capsys):
    asked = ["--analysis", analysis, "--epsilon", 1, "--ledger", "l.json"]
    assert command("verify", "plain.tvl", "t.csv", *asked) == 2
    assert message in capsys.readouterr().err and not (folder / "l.json").exists()


def test_verify_refuses_another_table_a_full_ledger_and_its_own_inputs(folder):
    def refusal(data="t.csv", **options):
        with pytest.raises(tabveil.TabveilError) as refused:
            tabveil.verify("plain.tvl", data, "died ~ age", **{"epsilon": 1.0} | options)
        return str(refused.value)

    assert "no column 'age'" in refusal(cohort().drop("age"))
    assert "t.csv" in refusal(output="t.csv") and "End its name" in refusal(output="e.html")
    synth(clinic(300), schema=CLINIC_SCHEMA, ledger="l.json", cap=1.2)
    assert "cap" in refusal(ledger="l.json") and len(read_ledger(folder / "l.json").runs) == 1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"x": ["age"]}, "y is needed"),
        ({"y": "age", "model": "logit"}, "'logistic'"),
        ({"y": "age", "model": "survival"}, "time of follow-up"),
        ({"y": "age", "x": ["SIN(visits)"]}, "not supported"),
        ({"y": "'age'"}, "names no column"),
        ({"y": "age", "where": "visits + 1"}, "not a SQL condition"),
        ({"y": "smoker = 'Yes'"}, "Did you mean 'yes'"),
        ({"y": "visits", "model": "logistic"}, "two values"),
        ({"y": "age", "x": ["visits", "ward", "smoker"], "model": "mean"}, "limit is 40"),
    ],
)
def test_a_synthesis_refuses_a_declaration_before_it_spends(entry, message, tmp_path):
    schema = CLINIC_SCHEMA | {"analyses": {"mine": entry}}
    with pytest.raises(tabveil.TabveilError, match="'mine'") as refused:
        synth(clinic(300), schema=schema, ledger=tmp_path / "l.json")
    assert message in str(refused.value) and not (tmp_path / "l.json").exists()


def test_a_type_that_shows_only_after_spending_costs_that_analysis_alone():
    with pytest.warns(tabveil.TabveilWarning, match="'ward ~ age' was not measured"):
        release = synth(clinic(), 3.0, analyses=["ward ~ age", "smoker ~ age"], logic=False)
    found = release.estimate()
    assert found["estimate"].is_null().to_list() == [True, False, False]
    assert "y is smoker = 'yes'" in found["note"][1] and len(release.sample(500)) == 500


def test_a_release_with_no_analysis_says_what_to_ask_for(folder, capsys):
    assert command("estimate", "plain.tvl") == 2
    assert "--shares" in capsys.readouterr().err
    assert command("estimate", "plain.tvl", "--shares", "sex, died") == 0
    assert "sex = 'F' AND died = " in capsys.readouterr().out


def test_names_stay_text_and_pandas_gets_pandas(folder):
    rows = clinic().to_pandas().rename(columns={"age": "=1+1", "visits": "visits per year"})
    rows["came"] = pd.Timestamp(2020, 1, 1) + rows["=1+1"] * datetime.timedelta(10)
    declared = {
        "@sum": {"y": "visits per year", "x": ["=1+1"]},
        "by day": {"y": "=1+1", "x": "came"},
    }
    release = synth(rows, 5.0, schema={"analyses": declared}, save="r.tvl", logic=False)
    assert release.estimate()["estimate"].iloc[-1] == pytest.approx(0.1, abs=0.002)
    assert [command("estimate", "r.tvl", "-o", name) for name in ("e.csv", "e.xlsx")] == [0, 0]
    assert pl.read_csv("e.csv").row(1)[:2] == ("'@sum", "'=1+1")
    cell = openpyxl.load_workbook("e.xlsx").active["B3"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_verify_reads_as_the_release_did_and_gives_back_the_kind_of_table(folder):
    doses = clinic().with_columns(dose=pl.format("{},125", pl.col("age") // 4))
    doses.write_csv("doses.tsv", separator="\t")
    release = synth("doses.tsv", 5.0, dialect=tabveil.Dialect(decimal=","), logic=False)
    found = tabveil.verify(release, "doses.tsv", "dose ~ age", epsilon=5.0)
    assert found["estimate"][1] == pytest.approx(0.25, abs=0.02)
    found = tabveil.verify("plain.tvl", cohort().to_pandas(), "pressure ~ 1", epsilon=1.0)
    assert isinstance(found, pd.DataFrame) and "of the rows are complete" in found["note"][0]


@pytest.mark.parametrize(
    ("table", "entry", "message"),
    [
        (cohort().with_columns(pl.col("sex") + "x"), {"y": "age", "x": ["sex"]}, "column 'sex'"),
        (cohort(), {"y": "days", "model": "logistic"}, "must be 0 or 1"),
        (cohort(), {"y": "age - 50", "model": "poisson"}, "must be 0 or more"),
        (cohort(), {"y": "age", "where": "ward = 'west'"}, "meets its conditions"),
    ],
)
def test_verify_refuses_what_could_only_waste_its_budget(table, entry, message, folder):
    with pytest.raises(tabveil.TabveilError, match=message):
        tabveil.verify(
            "plain.tvl", table, epsilon=1.0, schema={"analyses": {"m": entry}}, ledger="l"
        )
    assert not (folder / "l").exists()
