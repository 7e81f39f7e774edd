"""Runs that stop, and the real program with its real processes."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import polars as pl
import pytest

import tabveil
from support import sql_clinic
from support.app import Steward, serving
from support.runs import clinic
from support.servers import PASSWORD, Postgres, program
from support.shell import command
from tabveil.app import server, spending
from tabveil.app.runs import Run
from tabveil.runtime.events import Cancelled
from tabveil.synth.run import synthesis


def cancel(*_):
    raise Cancelled


def test_a_run_that_was_measured_is_finished_for_nothing(steward, table, monkeypatch):
    url = steward.ready(table)
    with monkeypatch.context() as patch:
        patch.setattr(synthesis, "fitted", cancel)
        stopped = steward.release(url)
    assert "It spent ε = 1 , which is in the ledger" in stopped.words
    assert "Real beside synthetic" in steward.post(stopped.path, action="finish").words
    assert len(tabveil.ledger(steward.workspace.folder / "clinic/ledger.json").runs) == 1

    steward.post(f"{url}/columns", kept=[0, 1])  # The release keeps the columns that it had.
    assert "smoker" in steward.get(f"{stopped.path}/rows").words
    shares = steward.post(f"{stopped.path}/estimate", what="shares", shares="smoker")
    assert re.search(r"smoker = 'yes' 3\d\.\d%", shares.words)
    described = steward.post(f"{stopped.path}/estimate", what="table1").words
    assert re.search(r"age mean 2\d.* smoker no 6\d\.\d%", described), described
    assert "A release" in steward.get(f"{url}/ledger").words


def test_a_repeated_id_stops_the_run_and_is_mended_on_its_page(steward, tmp_path):
    rows = clinic(1500).with_columns(patient_id=pl.int_range(pl.len()) // 3 + 70_001)
    rows.write_csv(path := tmp_path / "visits.csv")
    url = steward.ready(path)
    assert "is named like a person's id" in steward.get(f"{url}/people").words
    failed = steward.release(url)
    assert (
        "It spent Nothing" in failed.words and f"{url}/people?problem=1".encode() in failed.content
    )
    message = steward.get(f"{url}/people?problem=1").problem[1]
    assert "looks like a person's id" in message and "--" not in message
    steward.post(f"{url}/people", each="several", person="patient_id", max_rows=3, people=500)
    assert "with up to 3 rows" in steward.get(f"{url}/review").words


def test_a_rehearsal_shows_each_level_even_where_noise_leaves_nothing(steward, tmp_path):
    for seed in (0, 1):
        clinic(400, seed).select("ward", "smoker").write_csv(tmp_path / f"{seed}.csv")
    url = steward.project(tmp_path / "0.csv")
    steward.post(f"{url}/people", people=400)
    steward.post(f"{url}/prior", where="path", path=tmp_path / "1.csv", is_public="yes")
    shown = steward.post(f"{url}/prior", action="rehearse").words
    assert "ε = 0.1 50.5% no result" in shown and "ε 3 left" in shown
    assert re.search(r"ε = 10 83.2% [\d.]+% [\d.]+% Over the cap", shown)
    assert b'value="3" autocomplete="off" checked' in steward.get(f"{url}/budget?choice=3").content


def test_a_run_that_was_not_measured_says_what_it_lost(steward, table, unmeasured):
    failed = steward.release(steward.ready(table))
    assert all(x in failed.words for x in ("ZeroDivisionError", "ε = 1 ,", "It kept Nothing"))
    assert "Finish it" not in failed.words
    assert "ZeroDivisionError" in steward.post(failed.path, action="finish").words


def test_a_run_whose_process_is_gone_is_stopped_and_its_project_can_go(steward, table, monkeypatch):
    monkeypatch.setattr(Run, "launch", lambda run, _: run.store(type(run.status)("running")))
    url = steward.ready(table)
    assert "It spent Nothing" in steward.release(url).words
    with (run := steward.workspace.project("clinic").run(1)).lock:
        assert "Cancel the run" in steward.get(run.url).words
        assert "still going" in steward.post(f"{url}/delete", confirm="yes").problem[1]
    assert steward.post(f"{url}/delete", confirm="yes").path == "/"


def test_the_shown_commands_repeat_a_run_on_the_same_ledger(steward, table, tmp_path, monkeypatch):
    rows = pl.read_csv(table).with_columns(fee=pl.col("age") / 4)
    rows.write_csv(table := tmp_path / "it's $(a) table.csv", separator=";", decimal_comma=True)
    url = steward.ready(table, holdout="yes", target="smoker", sensitive="ward", rows=50)
    assert "Real beside synthetic" in steward.release(url).words
    (run,) = steward.workspace.projects()[0][0].runs()
    monkeypatch.chdir(tmp_path)
    Path("schema.toml").write_bytes(steward.get(f"{run.url}/schema.toml").content)
    folders, *lines = map(shlex.split, run.job.script().replace("\\\n", "").split("\n\n"))
    subprocess.run(folders, check=True)
    assert [(x[1], command(*x[1:])) for x in lines] == [("split", 0), ("synth", 0), ("audit", 0)]
    for folder in (tmp_path, run.folder):
        made = pl.read_csv(folder / "publish/synthetic.csv")
        assert made.height == 50 and 2 < made["fee"].mean() < 10
    assert "1.41 spent" in steward.get(run.url).words


@pytest.mark.skipif(not (program("initdb") or os.environ.get("CI")), reason="Needs PostgreSQL")
def test_a_servers_password_is_used_and_never_written(steward):
    with Postgres.running() as postgres:
        name = postgres.made(sql_clinic.script("postgresql", 300)).rpartition("/")[2]
        where = {"where": "server", "engine": "postgresql", "host": "127.0.0.1", "user": "reader"}
        where |= {"port": postgres.port, "database": name, "table": "patients"}
        refused = steward.post("/new", **where, password="not-this-one")
        assert refused.problem[0] == "host" and b"not-this-one" not in refused.content
        steward.post("/new", **where, password=PASSWORD, name="long" * 30)  # Refused for its name.
        url = steward.post("/new", **where).path.removesuffix("/people")
        steward.post(f"{url}/people", people=300)
        steward.post(f"{url}/budget", choice=1, delta="1e-9")
        assert "Real beside synthetic" in steward.release(url).words
        with serving(steward.workspace.folder) as later:
            assert "password is forgotten" in later.release(url).problem[1]
    files = (x for x in steward.workspace.folder.rglob("*") if x.is_file())
    assert not any(PASSWORD.encode() in file.read_bytes() for file in files)


def until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_program_prints_its_address_and_a_run_outlives_it(table, tmp_path):
    line = [sys.executable, "-m", "tabveil", "app", "--folder", tmp_path / "p", "--no-browser"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as app:
        try:
            origin, token = app.stdout.readline().strip().split("/?token=")
            host, port = origin.removeprefix("http://").split(":")
            assert host == "127.0.0.1" and len(token) > 40
            assert (tmp_path / "p").stat().st_mode & 0o077 == 0
            steward = Steward(int(port), token=token)
            url = steward.ready(table)
            steward.post(steward.release(url).path, action="cancel")
            run = steward.release(url).path
        finally:
            app.send_signal(signal.SIGINT)
    with serving(tmp_path / "p") as later:
        until(lambda: not any(x.is_active for x in later.workspace.project("clinic").runs()))
        assert "You cancelled this run" in later.get(f"{url}/runs/1").words
        assert "Real beside synthetic" in later.get(run).words
        assert tomllib.loads(later.get(f"{run}/schema.toml").content.decode()) == {}


def test_the_browser_is_opened_through_a_private_file(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    with server._opened_in_browser("http://127.0.0.1:1/?token=secret", tmp_path):
        until(lambda: opened)
        (page,) = tmp_path.glob("*/*")
        assert opened == [page.as_uri()] and "token=secret" in page.read_text()
        assert page.parent.stat().st_mode & 0o077 == 0
    assert not page.exists()


def test_a_port_that_is_taken_gets_one_message(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert command("app", "--folder", tmp_path, "--port", taken.getsockname()[1]) == 2
    assert "is in use" in capsys.readouterr().err


def test_the_shown_command_repeats_a_hiding_with_no_shuffle(steward, table, monkeypatch):
    pl.read_csv(table).select("ward", "smoker").write_csv(table)
    monkeypatch.setattr(Run, "launch", lambda *_: None)
    page = f"{steward.project(table)}/hide"
    fields = {"sensitive": "ward", "distortion": 0.1, "method": "exact", "confirm": "yes"}
    steward.post(page, action="hide", ticket=steward.get(page).ticket, **fields)
    (run,) = steward.workspace.projects()[0][0].runs()
    monkeypatch.chdir(run.folder)
    assert command(*shlex.split(run.job.calls[0].typed().replace("\\\n", ""))[1:]) == 0
    assert pl.read_csv("changed-rows/hidden.csv").shape == (1000, 1)


def test_a_page_reads_the_ledger_once(steward, table, unmeasured, monkeypatch):
    run, reads = steward.release(url := steward.ready(table)).path, []
    balance = spending.balance
    monkeypatch.setattr(spending, "balance", lambda project: reads.append(1) or balance(project))
    pages = [steward.get(page) for page in (run, f"{url}/review", f"{url}/ledger")]
    assert all("1 spent" in page.words for page in pages) and len(reads) == len(pages)
