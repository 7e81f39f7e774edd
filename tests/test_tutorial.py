"""The commands of the clinical and the linked tutorial, as they stand in them."""

import contextlib
import re
import shlex
import shutil
import sqlite3
from pathlib import Path

import polars as pl
import pytest

from support.noise import SeededNoise
from support.quick import rough
from support.shell import command
from tabveil.api import synthesis

ROOT = Path(__file__).parents[1]


def commands_of(name):
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    return [shlex.split(line)[1:] for line in lines.splitlines()]


def test_the_clinical_tutorial_runs_and_its_estimates_are_right(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.setattr("tabveil.synth.release.card_precision._REGRESSIONS", 1)
    monkeypatch.setattr("tabveil.synth.analyses.undeclared._POOL_ROWS", (4000, 4000))
    commands = commands_of("tutorial.md")
    names = {"split", "plan", "synth", "audit", "estimate", "sample", "verify"}
    assert {x[0] for x in commands} == names
    with rough():
        assert [command(*x) for x in commands] == [0] * len(commands)

    # statsmodels gives these for age on the real rows. The noise is real: allow seven errors.
    for file, real in (("estimates.csv", 0.0585), ("verified.csv", 0.0583)):
        age = pl.read_csv(file).row(1, named=True)
        assert age["estimate"] == pytest.approx(real, abs=7 * age["se"]) and age["se"] < 0.005
    assert "Runs in nhanes.ledger: 2, for epsilon 1.089" in capsys.readouterr().err
    assert "(intercept)" in Path("card.html").read_text(encoding="utf-8")


def test_the_linked_tutorial_runs_on_fewer_patients(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(synthesis, "ExactNoise", lambda: SeededNoise(0))
    monkeypatch.setattr("tabveil.synth.linked.analyses._SUMMARISED_ROWS", 60_000)
    monkeypatch.setattr("tabveil.synth.linked.agreement._DRAWS", 1)
    monkeypatch.setattr("tabveil.synth.analyses.agreement._LEAST_SPARE", 100)
    Path("examples/omop").mkdir(parents=True)
    shutil.copy(ROOT / "examples/omop.toml", "examples")
    for file in (ROOT / "examples/omop").iterdir():
        table = pl.read_csv(file)
        kept = table.filter(pl.col("person_id") % 6 == 0) if "person_id" in table else table
        kept.write_csv(f"examples/omop/{file.stem}")
    commands = commands_of("linked-tutorial.md")
    names = ["schema", "plan", "split", "synth", "audit", "estimate", "sample"]
    assert [x[0] for x in commands] == names
    with rough():
        seeded = (command(*x, *["--seed", 0] * (x[0] in ("split", "synth"))) for x in commands)
        assert list(seeded) == [0] * len(names)

    assert 'order = "drug_era_start_date"' in Path("draft.toml").read_text(encoding="utf-8")
    report = Path("report.html").read_text(encoding="utf-8")
    assert "No link is broken" in report and "timing across tables" in report
    assert pl.read_csv("estimates.csv")["analysis"].unique().to_list() == ["bleeding"]
    with contextlib.closing(sqlite3.connect("women.sqlite")) as made:
        assert made.execute("PRAGMA foreign_key_check").fetchall() == []
        genders = made.execute("SELECT gender_concept_id + 0, count(*) FROM person GROUP BY 1")
        assert genders.fetchall() == [(8532, 500)]
