"""The measures run side by side: progress, stopping, and the same figures however they are cut."""

import threading

import pytest

import tabveil
from support.audits import jittered, population
from tabveil.auditing.utility import contrasts
from tabveil.runtime import limits, pool
from tabveil.runtime.events import checkpoint

pytestmark = pytest.mark.usefixtures("rough_fits")

REAL = population(1200, 0)
RELEASE = population(1200, 1).with_columns(
    REAL["sex"].sort(), height=REAL["height"].sort(descending=True)
)


def test_progress_rises_in_small_steps_on_the_callers_thread():
    seen = []

    def progress(stage, share):
        seen.append((stage, share, threading.current_thread()))

    tabveil.audit(REAL, REAL[:200], REAL[:300], progress=progress)
    shares = [share for stage, share, _ in seen if stage == "Auditing"]
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)
    assert len(set(shares)) > 20
    assert {thread for *_, thread in seen} == {threading.current_thread()}


def test_cancelling_stops_a_job_that_is_running():
    cancel = threading.Event()

    def endless():
        cancel.set()
        while True:
            checkpoint()

    stopping = pytest.raises(tabveil.Cancelled)
    with stopping, tabveil.watch(cancel=cancel), pool.side_by_side("Auditing") as started:
        future = started.start(endless)
    assert isinstance(future.exception(0), tabveil.Cancelled)


def test_neither_threads_nor_tiles_nor_the_kind_of_frame_change_a_figure(monkeypatch):
    whole = tabveil.audit(REAL, RELEASE, target="owner", sensitive="sex").figures
    assert whole["release"]["reversed_contrasts"] > 0
    monkeypatch.setattr(pool, "_AUDIT_THREADS", 1)
    monkeypatch.setattr(contrasts, "_CLASSES", 15)
    frames = REAL.to_pandas(), RELEASE.to_arrow()
    assert tabveil.audit(*frames, target="owner", sensitive="sex").figures == whole


def test_many_releases_share_the_room(monkeypatch):
    monkeypatch.setattr(limits, "AUDITED_ROWS", 300)
    real, release = (x[:300].select("age") for x in (REAL, RELEASE))
    few, many = (tabveil.audit(real, *[release] * x).to_dict()["inputs"]["rows"] for x in (1, 4))
    assert (few, many) == (300, pytest.approx(150, abs=30))


def test_a_sample_of_the_holdout_is_named_and_hides_no_copy(monkeypatch):
    monkeypatch.setattr(limits, "AUDITED_ROWS", 300)
    audit = tabveil.audit(REAL[:300], REAL[:300], holdout=REAL[300:600])
    assert "The figures of the holdout are from a random sample" in repr(audit)
    assert audit.figures["release"]["exact_copies"] == 1


def test_a_long_narrow_table_is_sampled_and_a_copy_of_it_is_not_cleared(monkeypatch):
    monkeypatch.setattr(limits, "AUDITED_ROWS", 400)
    with pytest.warns(tabveil.TabveilWarning, match="a random sample of"):
        (found,) = tabveil.audit(REAL, jittered(REAL).reverse()).to_dict()["releases"]
    assert found["rows"] < 500
    assert found["verdict"]["risk"] in ("leak", "incomplete")
