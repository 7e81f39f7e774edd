"""What a second front end stands on: codes of errors, events, and cancelling."""

import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tabveil
from tabveil import Cancelled, Notice, Stage, TabveilError
from tabveil.privacy.linked import LinkedCurator
from tabveil.runtime.errors import InputError
from tabveil.runtime.events import warn
from tabveil.runtime.executor import Threads
from tabveil.synth.analyses import regression


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.choice(["yes", "no"], 600) for name in "abc"})
    frame.write_csv("t.csv")
    return frame


@pytest.mark.parametrize(
    ("given", "code", "setting"),
    [
        ({"epsilon": -1}, "setting", "epsilon"),
        ({"method": "aimm"}, "setting", "method"),
        ({"person": "a", "max_rows": 0}, "setting", "max_rows"),
        ({"schema": "none.toml"}, "input", "schema"),
        ({"schema": {"columns": {"d": {"type": "integer"}}}}, "schema", "schema"),
        ({"data": "none.csv"}, "input", "data"),
        ({"data": 3}, "input", "data"),
        ({"output": "t.csv"}, "output", "output"),
        ({"output": "s.pdf"}, "output", "output"),
        ({"output": "s.csv", "card": "none/c.html"}, "output", "card"),
        ({"ledger": "l.json", "cap": 0.5}, "budget", "epsilon"),
    ],
)
def test_an_error_of_a_synthesis_names_its_keyword(table, given, code, setting):
    with pytest.raises(TabveilError) as caught:
        tabveil.synthesize(**{"data": "t.csv", "epsilon": 1} | given)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.setting, error.receipt) == (code, setting, None)


def test_an_error_names_the_one_of_several_inputs_that_is_at_fault(table):
    for setting, (real, release, holdout) in {
        "real": ("none.csv", table, None),
        "releases": (table, "none.csv", None),
        "holdout": ("t.csv", table, "none.csv"),
    }.items():
        with pytest.raises(TabveilError) as caught:
            tabveil.audit(real, release, holdout=holdout)
        assert (caught.value.code, caught.value.setting) == ("input", setting)
    with pytest.raises(TabveilError) as caught:
        tabveil.hide(table, sensitive="a", keep="d", distortion=0.1)
    assert caught.value.setting == "keep"


def test_a_failed_read_is_not_taken_for_a_failed_fit(table, monkeypatch):
    def fail(*_):
        raise InputError("It changed while it was being read.")

    monkeypatch.setattr(regression, "measure", fail)
    with pytest.raises(TabveilError, match="It changed") as caught:
        tabveil.synthesize(table, 10, analyses="a ~ b")
    assert caught.value.receipt.spent


def test_a_listener_hears_what_the_callback_and_the_warnings_say(table):
    events, stages = [], []
    with tabveil.watch(events.append), warnings.catch_warnings(action="error"):
        tabveil.synthesize(
            table, 1, ledger="l.json", output="s.csv", progress=lambda *x: stages.append(Stage(*x))
        )
    assert [x for x in events if isinstance(x, Stage)] == stages
    assert stages[-1] == Stage("Drawing rows", 1)
    (new,) = (x for x in events if isinstance(x, Notice) and "is new" in x.message)
    assert (new.code, new.confidential) == ("setting", False)


def test_a_notice_from_a_worker_reaches_the_listener_and_is_confidential_by_default():
    events = []
    with tabveil.watch(events.append):
        list(Threads().map(warn, ["one", "two"]))
    assert sorted((x.message, x.confidential) for x in events) == [("one", True), ("two", True)]


def cancelled_at(stage, call):
    """The call runs on another thread, and this one cancels it when it reports `stage`."""
    reached, cancel, after = threading.Event(), threading.Event(), []

    def listen(event):
        after.extend([event] if cancel.is_set() else [])
        if isinstance(event, Stage) and event.name == stage:
            reached.set()
            cancel.wait()

    def run():
        try:
            with tabveil.watch(listen, cancel):
                call()
        finally:
            reached.set()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run)
        reached.wait()
        cancel.set()
        error = future.exception()
    assert isinstance(error, Cancelled)
    assert not after
    return error


@pytest.mark.parametrize(
    ("stage", "left"),
    [("Reading", set()), ("Measuring", {"l.json"}), ("Drawing rows", {"l.json", "r.tvl"})],
)
def test_a_cancelled_synthesis_says_what_it_spent_and_kept(table, tmp_path, stage, left):
    files = {"ledger": "l.json", "save": "r.tvl", "output": "s.csv", "card": "c.html"}
    error = cancelled_at(stage, lambda: tabveil.synthesize(table, 1, **files))
    assert {x.name for x in tmp_path.iterdir() if x.suffix != ".lock"} == {"t.csv", *left}
    assert bool(error.receipt) == ("l.json" in left)
    if "r.tvl" in left:
        assert error.receipt.kept == {"release": "r.tvl"}
        assert len(tabveil.load("r.tvl").sample(5)) == 5


def test_a_cancelled_hide_or_audit_leaves_nothing(table, tmp_path):
    options = {"sensitive": "a", "distortion": 0.1, "output": "h.csv", "save": "m.tvl"}
    cancelled_at("Attacking", lambda: tabveil.hide(table, **options))
    cancelled_at("Auditing", lambda: tabveil.audit(table, table, output="a.html"))
    assert [x.name for x in tmp_path.iterdir()] == ["t.csv"]


def test_only_the_accountants_own_checks_raise_an_error_with_no_code():
    root = Path(tabveil.__file__).parent
    bare = [x for x in root.rglob("*.py") if "raise TabveilError(" in x.read_text("utf-8")]
    assert bare == [root / "privacy" / "accountant.py"]


def test_what_a_linked_run_says_of_its_real_rows_is_a_confidential_notice(table, monkeypatch):
    monkeypatch.setattr(LinkedCurator, "confidential_remarks", lambda _: ["7 rows were cut."])
    people, events = table.with_columns(id=pl.row_index() // 2, day=pl.row_index() % 2), []
    with tabveil.watch(events.append):
        tabveil.synthesize(people, 1, person="id", order="day")
    said = [x for x in events if isinstance(x, Notice) and "7 rows" in x.message]
    assert [x.confidential for x in said] == [True, True]  # Before and after the measuring.
