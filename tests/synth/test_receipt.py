"""A run that stops after the charge says what it spent and what it kept."""

import re

import pytest

import tabveil
from support.runs import CLINIC_SCHEMA, clinic, synth
from tabveil import TabveilError
from tabveil.synth.pipeline import learning
from tabveil.synth.run.release import Release


def full_disk(*_, **__):
    raise TabveilError("The disk is full.")


def note_of(stop, **options):
    with pytest.raises(stop) as caught:
        synth(clinic(500), schema=CLINIC_SCHEMA, **options)
    return " ".join(getattr(caught.value, "__notes__", []))


def test_an_interrupt_names_the_charge(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(learning, "survey", interrupt)
    note = note_of(KeyboardInterrupt, ledger=tmp_path / "l")
    assert f"epsilon 1 was spent and charged to {tmp_path / 'l'}. Nothing was kept." in note


def test_a_refusal_by_the_ledger_claims_no_spending(tmp_path):
    assert note_of(TabveilError, ledger=tmp_path / "l", cap=0.5) == ""


def test_a_release_that_cannot_be_saved_does_not_cost_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(Release, "save", full_disk)
    note = note_of(TabveilError, save=tmp_path / "r.tvl", output=tmp_path / "out.csv")
    assert f"It kept the rows in {tmp_path / 'out.csv'}." in note
    assert len((tmp_path / "out.csv").read_text().splitlines()) > 400


def test_rows_that_cannot_be_written_leave_a_release_to_draw_them_from(tmp_path, monkeypatch):
    monkeypatch.setattr(Release, "write", full_disk)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    note = note_of(TabveilError, output=tmp_path / "out.csv")
    assert len(tabveil.load(re.search(r"tabveil sample (\S+)", note)[1]).sample(9)) == 9
