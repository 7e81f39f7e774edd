"""The commands of the clinical and the linked tutorial, as they stand in them."""

import contextlib
import re
import shlex
import shutil
import sqlite3
from pathlib import Path

import polars as pl
import pytest

from support.audits import few_queries, one_thread  # noqa: F401
from support.noise import SeededNoise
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
    commands = commands_of("clinical-tutorial.md")
    assert {x[0] for x in commands} == {"plan", "synth", "audit", "estimate", "verify"}
    assert [command(*x) for x in commands] == [0] * len(commands)

    # statsmodels gives these for age on the real rows. The noise is real: allow seven errors.
    for file, real in (("estimates.csv", 0.0585), ("verified.csv", 0.0583)):
        age = pl.read_csv(file).row(1, named=True)
        assert age["estimate"] == pytest.approx(real, abs=7 * age["se"]) and age["se"] < 0.005
    assert "Runs in nhanes.ledger: 2, for epsilon 1.09" in capsys.readouterr().err
    assert "(intercept)" in Path("card.html").read_text(encoding="utf-8")


def test_the_linked_tutorial_runs_on_fewer_students(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(synthesis, "ExactNoise", lambda: SeededNoise(0))
    Path("examples/oulad").mkdir(parents=True)
    shutil.copy(ROOT / "examples/oulad.toml", "examples")
    kept = None
    for name, link in (
        ("students", ""),
        ("enrolments", "id_student"),
        ("submissions", "enrolment"),
    ):
        table = pl.read_csv(ROOT / f"examples/oulad/{name}.csv.gz", infer_schema=False)
        kept = table.join(kept, on=link, how="semi") if link else table.gather_every(15)
        kept.write_csv(f"examples/oulad/{name}.csv")
    commands = commands_of("linked-tutorial.md")
    assert [x[0] for x in commands] == ["schema", "split", "synth", "audit", "estimate", "sample"]
    assert [command(*x, *["--seed", 0] * (x[0] in ("split", "synth"))) for x in commands] == [0] * 6

    assert 'order = "date_submitted"' in Path("draft.toml").read_text(encoding="utf-8")
    assert "No link is broken" in Path("report.html").read_text(encoding="utf-8")
    assert pl.read_csv("estimates.csv")["analysis"].unique().to_list() == ["withdrawal"]
    with contextlib.closing(sqlite3.connect("women.sqlite")) as made:
        assert made.execute("PRAGMA foreign_key_check").fetchall() == []
        genders = made.execute("SELECT gender, count(*) FROM students GROUP BY 1").fetchall()
        late, rows = made.execute(
            "SELECT total(date_submitted > date_unregistration), count(*) "
            "FROM submissions JOIN enrolments USING (enrolment)"
        ).fetchone()
    assert genders == [("F", 2000)]
    assert late == 0 < rows
