"""An interrupted run leaves no partial file, and loses no measurement."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tabveil
from support.runs import clinic, pair_distance, read_text
from support.shell import command
from tabveil.runtime import files
from tabveil.synth.generate.mixture.fit import MixtureFitter

STOP_WHILE_WRITING = """
import os, signal
from tabveil.__main__ import program
from tabveil.columns import render
from tabveil.runtime import limits

limits.PART_CELLS, spelled, calls = 8000, render.spelled, []

def stopping(column, sheet, compact=False):
    calls.extend([1] * (len(sheet) == 1000))
    if len(calls) == 9:
        os.kill(os.getpid(), int(os.environ["SIGNAL"]))
    return spelled(column, sheet, compact)

render.spelled = stopping
program()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out.csv").write_text("old")
    return tmp_path


def names():
    return sorted(path.name for path in Path().rglob("*"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files with no name")
@pytest.mark.parametrize(("stop", "status"), [("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_signal_in_mid_write_leaves_nothing(stop, status, clinic_release, folder):
    clinic_release.save("r.tvl")
    arguments = ["sample", "r.tvl", "--rows", "5000", "-o", "out.csv"]
    settings = os.environ | {"SIGNAL": str(getattr(signal, stop).value), "TMPDIR": str(folder)}
    done = subprocess.run(
        [sys.executable, "-c", STOP_WHILE_WRITING, *arguments],
        env=settings,
        capture_output=True,
    )
    assert (done.returncode, b"Traceback" in done.stderr) == (status, False)
    assert (names(), Path("out.csv").read_text()) == (["out.csv", "r.tvl"], "old")


STOP_IN_A_FINALISER = """
import signal, sys, time
from tabveil.__main__ import program
from tabveil.cli import main

class Handle:
    def __del__(self):
        signal.raise_signal(int(sys.argv[1]))

def work():
    Handle()
    for _ in range(1000):
        time.sleep(0.01)

main.main = work
if hasattr(signal, "SIGHUP"):  # A job in the background may inherit an order to ignore it.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
program()
"""


@pytest.mark.parametrize("stop", [x for x in signal.Signals if x.name in ("SIGINT", "SIGHUP")])
def test_a_signal_that_lands_in_a_finaliser_stops_the_run(stop):
    """These leave by the same exception as SIGTERM does above."""
    program = [sys.executable, "-c", STOP_IN_A_FINALISER, str(stop.value)]
    done = subprocess.run(program, capture_output=True)
    assert (done.returncode, done.stderr) == (128 + stop.value, b"")


def test_a_file_is_replaced_whole_or_not_at_all():
    with pytest.raises(tabveil.TabveilError, match="Free some"), files.replacing("out.csv") as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (names(), Path("out.csv").read_text()) == (["out.csv"], "old")
    with files.replacing("out.csv") as file:
        file.write(b"new")
    assert (names(), Path("out.csv").read_text()) == (["out.csv"], "new")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "xlsx"])
@pytest.mark.parametrize("rows", [900, 5000], ids=["one block", "several"])
def test_a_full_disk_gets_one_message(suffix, rows, clinic_release, monkeypatch):
    monkeypatch.setattr("tabveil.runtime.limits.PART_CELLS", 8000)
    monkeypatch.setattr(files, "nameless", lambda _: Path("/dev/full").open("wb"))  # noqa: SIM115
    with pytest.raises(tabveil.TabveilError, match="No space left on device"):
        clinic_release.write(f"out.{suffix}", rows)
    assert (names(), Path("out.csv").read_text()) == (["out.csv"], "old")


def test_sample_finishes_a_run_that_stopped_in_its_fit(capsys, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    clinic().write_csv("in.csv")
    with monkeypatch.context() as patch:
        patch.setattr(MixtureFitter, "finish", stop)
        assert command("synth", "in.csv", "-o", "out.csv", "--epsilon", 9, "--save", "r.tvl") == 130
    assert "tabveil sample r.tvl" in capsys.readouterr().err
    assert (names(), Path("out.csv").read_text()) == (["in.csv", "out.csv", "r.tvl"], "old")
    for name in ("out.csv", "again.csv"):
        assert command("sample", "r.tvl", "-o", name, "--seed", 1) == 0
    assert pair_distance(read_text("in.csv"), read_text("out.csv")) < 0.08
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()


def test_more_rows_than_a_sheet_holds_do_not_waste_the_run(clinic_release, monkeypatch):
    monkeypatch.setattr("tabveil.io.write.SHEET_ROWS", 100)
    with pytest.warns(tabveil.TabveilWarning, match="holds only 100 rows"):
        assert clinic_release.write("out.xlsx") == 100
