import json
import math
import re
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from dataclasses import astuple
from pathlib import Path

import pytest

import tabveil
from support.runs import CLINIC_SCHEMA, clinic, synth
from support.shell import command
from tabveil import TabveilError
from tabveil.io.read.database import chosen
from tabveil.io.read.sql.address import address_of
from tabveil.privacy.accountant import Accountant, Budget, Charge, rho_of
from tabveil.privacy.ledger import Protected, Run, charge_ledger, read_ledger
from tabveil.privacy.noise import epsilon_of
from tabveil.synth.pipeline import learning
from tabveil.synth.run.places import place_of


def run_at(epsilon, delta=1e-9, thresholds=False):
    return Run(*astuple(Budget.of(epsilon, delta, thresholds=thresholds)))


ONE, ROW = run_at(1), Protected()


@pytest.mark.parametrize(
    ("epsilon", "delta", "rho"), [(1, 1e-5, 0.030557), (1, 1e-9, 0.014973), (2.5, 1e-5, 0.161847)]
)
def test_the_conversion_gives_the_known_rho(epsilon, delta, rho):
    assert rho_of(epsilon, delta) == pytest.approx(rho, rel=1e-4)


@pytest.mark.parametrize("epsilon", [1e-3, 0.1, 1, 30, 1000])
@pytest.mark.parametrize("delta", [1e-30, 1e-9])
def test_the_conversion_uses_all_of_epsilon_and_no_more(epsilon, delta):
    assert epsilon * (1 - 1e-8) < epsilon_of(rho_of(epsilon, delta), delta) <= epsilon


def test_thresholds_take_their_delta_from_the_conversion():
    budget = Budget.of(1, 2e-5, thresholds=True)
    assert (budget.threshold_delta, budget.rho) == (1e-5, rho_of(1, 1e-5))


def test_an_overdraft_is_refused_with_what_was_asked_and_what_is_left():
    ledger = Accountant(Budget(1, 1e-5, 0.5, 0))
    ledger.charge(Charge("first", 0.375))
    with pytest.raises(TabveilError, match=r"second asked for rho 0\.25 .* rho 0\.125 "):
        ledger.charge(Charge("second", 0.25))
    with pytest.raises(TabveilError, match="overdrawn"):
        ledger.charge(Charge("threshold", 0.01, 1e-12))
    assert len(ledger.charges) == 1


@pytest.mark.parametrize("rho", [0, -1, math.nan, math.inf])
def test_a_cost_that_would_refill_the_budget_is_refused(rho):
    with pytest.raises(TabveilError, match="not a valid cost"):
        Accountant(ONE).charge(Charge("odd", rho))


def test_the_file_adds_runs_up_and_refuses_the_one_past_its_cap(tmp_path):
    path = tmp_path / "ledger.json"
    charge_ledger(path, ONE, ROW, 1.5)
    charge_ledger(path, ONE, ROW, None)
    before = path.read_bytes()
    with pytest.raises(TabveilError, match=r"would pass the cap.*An epsilon of up to") as refusal:
        charge_ledger(path, ONE, ROW, None)
    assert path.read_bytes() == before
    assert 1.3 < read_ledger(path).summary().epsilon < 1.5
    offered = float(str(refusal.value).split("up to ")[1].split()[0])
    ledger = charge_ledger(path, run_at(offered), ROW, None)
    assert len(ledger.runs) == 3


def test_a_cap_stands_though_it_refused_the_run_that_brought_it(tmp_path):
    for cap in (0.5, None):
        with pytest.raises(TabveilError, match="would pass the cap"):
            charge_ledger(tmp_path / "l", ONE, ROW, cap)


def test_a_run_can_neither_loosen_the_cap_nor_change_the_unit(tmp_path):
    charge_ledger(tmp_path / "l", ONE, ROW, 2.0)
    with pytest.raises(TabveilError, match="cannot loosen"):
        charge_ledger(tmp_path / "l", ONE, ROW, 3.0)
    with pytest.raises(TabveilError, match="different units"):
        charge_ledger(tmp_path / "l", ONE, Protected(None, "patient"), None)


def test_a_caps_delta_is_small_too(tmp_path):
    with pytest.raises(TabveilError, match="--cap-delta must be below"):
        charge_ledger(tmp_path / "l", ONE, ROW, (3, 0.001))
    large = run_at(1, 5e-4, thresholds=True)
    assert charge_ledger(tmp_path / "l", large, ROW, 3).cap.delta < 0.001


def test_a_unit_is_a_table_and_a_key(tmp_path):
    for unit in (Protected(None, "id"), Protected("patients", "id"), Protected(None, "id")):
        charge_ledger(tmp_path / "l", ONE, unit, None)
    with pytest.raises(TabveilError, match=r"each 'id' of 'patients'.* each 'id' of 'visits'"):
        charge_ledger(tmp_path / "l", ONE, Protected("visits", "id"), None)
    assert len(read_ledger(tmp_path / "l").runs) == 3


@pytest.mark.parametrize("text", ["", "{", "[]", '{"format": 1}', '{"format": "x"}'])
def test_a_damaged_file_is_refused_and_left_alone(text, tmp_path):
    (tmp_path / "l").write_text(text)
    with pytest.raises(TabveilError, match="damaged"):
        charge_ledger(tmp_path / "l", ONE, ROW, None)
    assert (tmp_path / "l").read_text() == text


def test_the_charge_is_on_disk_before_the_first_question(tmp_path, monkeypatch):
    def crash(curator, *_):
        assert not curator.accountant.charges
        raise KeyboardInterrupt

    monkeypatch.setattr(learning, "survey", crash)
    with pytest.raises(KeyboardInterrupt):
        synth(clinic(100), ledger=tmp_path / "l")
    assert len(read_ledger(tmp_path / "l").runs) == 1


def test_a_crash_while_charging_leaves_the_old_total(tmp_path, monkeypatch):
    charge_ledger(tmp_path / "l", ONE, ROW, None)
    monkeypatch.setattr("os.fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        charge_ledger(tmp_path / "l", ONE, ROW, None)
    monkeypatch.undo()
    assert len(charge_ledger(tmp_path / "l", ONE, ROW, None).runs) == 2


def test_a_mistake_in_the_options_costs_nothing(tmp_path):
    with pytest.raises(TabveilError, match="cannot be a target"):
        synth(clinic(100), schema=CLINIC_SCHEMA, target="height", ledger=tmp_path / "l")
    assert not (tmp_path / "l").exists()


RACER = """
import sys
from tabveil import TabveilError
from tabveil.privacy.ledger import Protected, Run, charge_ledger
print(flush=True)
input()
for _ in range(40):
    try:
        charge_ledger(sys.argv[1], Run(1, 1e-9, 0.001, 0), Protected(), (1.5, 2e-5))
        print("granted")
    except TabveilError:
        pass
"""


def test_runs_at_once_lose_no_charge_and_never_pass_the_cap(tmp_path):
    command = [sys.executable, "-c", RACER, tmp_path / "l"]
    racers = [subprocess.Popen(command, stdin=-1, stdout=-1, text=True) for _ in range(3)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    granted = sum(racer.communicate()[0].count("granted") for racer in racers)
    assert granted == len(read_ledger(tmp_path / "l").runs) == int(rho_of(1.5, 1e-5) / 0.001)


def test_a_stored_ledger_of_format_1_keeps_its_total_and_its_cap(tmp_path):
    path = Path(shutil.copy(Path(__file__).parents[1] / "stored/ledger-1.json", tmp_path))
    assert astuple(read_ledger(path).summary())[:2] == pytest.approx((1.0, 1e-9), rel=1e-3)
    with pytest.raises(TabveilError, match="would pass the cap"):
        charge_ledger(path, run_at(2), ROW, None)


def test_a_stored_ledger_of_format_1_is_carried_over_by_the_next_run(tmp_path):
    path = Path(shutil.copy(Path(__file__).parents[1] / "stored/ledger-1.json", tmp_path))
    before = read_ledger(path)
    charge_ledger(path, ONE, ROW, None)
    after = read_ledger(path)
    assert (after.cap, after.runs[:1], len(after.runs)) == (before.cap, before.runs, 2)


def test_a_stored_ledger_of_format_2_keeps_its_total():
    ledger = read_ledger(Path(__file__).parents[1] / "stored/ledger-2.json")
    assert (ledger.person, ledger.cap.epsilon, len(ledger.runs)) == ("id", 3, 2)
    assert ledger.summary().rho == pytest.approx(2 * 0.014973, rel=1e-4)


@pytest.mark.parametrize("stored", ["ledger-1.json", "ledger-2.json"])
@pytest.mark.parametrize(
    ("old", "new"),
    [('"rho": ', '"rho": -'), ('"rho": 0.0', '"rho": 0.00'), ('"epsilon": 1', '"epsilon": -1'),
     ('"delta": 1e-8', '"delta": -1e-8')],
)  # fmt: skip
def test_an_edited_ledger_is_refused(stored, old, new, tmp_path):
    text = (Path(__file__).parents[1] / "stored" / stored).read_text()
    (tmp_path / "l").write_text(text.replace(old, new, 1))
    with pytest.raises(TabveilError, match="edited"):
        read_ledger(tmp_path / "l")


def test_a_deleted_run_is_noticed_and_the_cap_may_be_edited(tmp_path):
    document = json.loads((Path(__file__).parents[1] / "stored/ledger-2.json").read_text())
    document["cap"]["epsilon"] = 4
    (tmp_path / "l").write_text(json.dumps(document))
    assert read_ledger(tmp_path / "l").cap.epsilon == 4
    (tmp_path / "l").write_text(json.dumps(document | {"runs": document["runs"][1:]}))
    with pytest.raises(TabveilError, match="edited"):
        read_ledger(tmp_path / "l")


def test_verify_is_charged_to_the_ledger_of_its_release(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    synth(clinic(), schema=CLINIC_SCHEMA, ledger=home / "l", cap=1.3, save=home / "r.tvl")
    assert str(tmp_path).encode() not in zipfile.ZipFile(home / "r.tvl").read("release.json")
    home = home.rename(tmp_path / "moved")

    def verify(epsilon, **options):
        return tabveil.verify(home / "r.tvl", clinic(), "visits ~ age", epsilon=epsilon, **options)

    with pytest.raises(TabveilError, match="would pass the cap"):
        verify(5)
    charge_ledger(tmp_path / "other", ONE, ROW, None)
    for name in ("other", "new"):
        with pytest.raises(TabveilError, match="is not that one"):
            verify(5, ledger=tmp_path / name)
    (home / "l").rename(tmp_path / "l")
    with pytest.raises(TabveilError, match="no longer where it was"):
        verify(5)
    verify(0.3, ledger=tmp_path / "l", output=tmp_path / "estimates.csv")
    made, verified = tabveil.ledger(tmp_path / "l").runs
    assert (made.command, made.epsilon, made.input) == ("synth", 1, "(in memory)")
    assert made.outputs == (str(tmp_path.resolve() / "home" / "r.tvl"),)
    assert (verified.command, verified.epsilon) == ("verify", 0.3)
    assert verified.outputs == (str(tmp_path.resolve() / "estimates.csv"),)


def test_the_card_states_what_was_spent_on_these_people_in_all(tmp_path):
    charge_ledger(tmp_path / "l", run_at(3), ROW, None)
    synth(clinic(), schema=CLINIC_SCHEMA, ledger=tmp_path / "l", save=tmp_path / "r.tvl")
    card = tabveil.load(tmp_path / "r.tvl").card()
    shown = float(re.search(r"Epsilon \(ε\)</dt><dd><b>([\d.]+)", card)[1])
    assert 3 < read_ledger(tmp_path / "l").summary().epsilon <= shown < 3.3
    assert "For all 2 runs" in card and "This run alone had ε&nbsp;=&nbsp;1 " in card


@pytest.mark.parametrize("thresholds", [False, True])
def test_the_epsilon_that_is_left_fits_and_little_more_does(thresholds, tmp_path):
    empty = tabveil.ledger(path := tmp_path / "l", cap=2)
    assert (empty.runs, empty.epsilon, empty.cap.delta) == ((), 0, 1e-8)
    charge_ledger(path, run_at(1, thresholds=thresholds), Protected("people", "id"), None)
    found = tabveil.ledger(path)
    assert (found.unit, found.epsilon) == ("each 'id' of 'people'", pytest.approx(1))
    with pytest.raises(TabveilError, match="would pass the cap"):
        charge_ledger(
            path, run_at(1.03 * found.left, 1e-9, thresholds), Protected(None, "id"), None
        )
    charge_ledger(path, run_at(found.left, 1e-9, thresholds), Protected(None, "id"), None)
    assert tabveil.ledger(path).left < 0.4


def test_nothing_is_left_once_the_caps_delta_is_used(tmp_path):
    for _ in range(10):
        assert tabveil.ledger(tmp_path / "l", cap=5).left > 4
        charge_ledger(tmp_path / "l", run_at(0.1, thresholds=True), ROW, None)
    assert tabveil.ledger(tmp_path / "l").left == 0


def test_the_command_lists_the_runs_and_makes_no_file_without_a_cap(tmp_path, capsys):
    assert command("ledger", tmp_path / "l") == 2
    assert "does not exist" in capsys.readouterr().err and not list(tmp_path.iterdir())
    for stored, lines in {
        "ledger-3.json": ["2. 2027-01-01 23:05 UTC  a run: epsilon 4, delta 1e-09"],
        "ledger-4.json": ["verify: epsilon 0.5", "input   /data/2019.csv", "Total: epsilon 1.1,"],
    }.items():
        assert command("ledger", Path(__file__).parents[1] / "stored" / stored) == 0
        shown = capsys.readouterr().out
        assert all(x in shown for x in [*lines, "One more run fits"])


def test_a_place_has_no_password_and_no_text_of_a_query(tmp_path):
    url = address_of("postgresql://me:hunter2@db.invalid/clinic?sslpassword=hunter2&schema=a")
    assert place_of(url) == "postgresql://me@db.invalid/clinic?schema=a"
    assert place_of(url, public=True) == "the database clinic"
    sqlite3.connect(file := tmp_path / "c.db").execute("CREATE TABLE t (name)").connection.close()
    query = chosen(file, query="SELECT * FROM t WHERE name <> 'Ann'")
    assert place_of(query) == f"a query of {file.resolve()}"
    query.snapshot.close()
