import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import tabveil
from support.runs import clinic, read_text
from support.shell import command
from tabveil.privacy.curator import Curator

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clinic(3000).write_csv("in.csv")
    Path("broken.toml").write_text("[columns")
    return tmp_path


def test_the_adult_example_keeps_its_shape(capsys, rough_fits):
    options = ["--schema", EXAMPLES / "adult.toml", "--epsilon", 1, "-o", "out.csv"]
    assert command("synth", EXAMPLES / "adult.csv.gz", *options) == 0
    told = capsys.readouterr()
    assert "epsilon 1, delta 1e-09 for each row" in told.err and not told.out
    real, out = read_text(EXAMPLES / "adult.csv.gz"), read_text("out.csv")
    assert out.columns == real.columns
    assert len(out) == pytest.approx(len(real), rel=0.01)
    assert (out["capital-gain"] == "0").mean() == pytest.approx(0.917, abs=0.02)


def test_draft_save_and_sample(capsys, rough_fits):
    assert command("schema", "in.csv", "-o", "s.toml") == 0
    draft = Path("s.toml")
    draft.write_text(draft.read_text().replace("\nreviewed = false", "\nreviewed = true"))
    options = "--schema s.toml --epsilon 5 --save r.tvl --ledger l.json --cap 6"
    assert command("synth", "in.csv", "-o", "a.parquet", *options.split()) == 0
    assert "Runs in l.json: 1" in capsys.readouterr().err
    for name in ("b.csv", "c.csv"):
        options = "--rows 50 --seed 1 --given ward=east --generator privpgd"
        assert command("sample", "r.tvl", "-o", name, *options.split()) == 0
    assert Path("b.csv").read_bytes() == Path("c.csv").read_bytes()
    assert pl.read_csv("b.csv")["ward"].to_list() == ["east"] * 50
    assert command("synth", "in.csv", "-o", "d.csv", "--epsilon", 5, "--ledger", "l.json") == 2
    assert "would pass the cap" in capsys.readouterr().err


MISTAKES = {
    "absent.csv -o out.csv --epsilon 1": "absent.csv does not exist",
    "in.csv -o out.csv --epsilon 1 --schema broken.toml": "not valid TOML",
    "in.csv -o out.csv --epsilon 0": "epsilon must be a positive number",
    "in.csv -o out.csv --epsilon -1": "epsilon must be a positive number",
    "in.csv -o out.csv --epsilon nan": "epsilon must be a positive number",
    "in.csv -o out.csv --epsilon inf": "epsilon must be a positive number",
    "in.csv -o out.csv --epsilon 1 --delta 0": "delta must lie strictly",
    "in.csv -o out.csv --epsilon 1 --delta 1": "delta must lie strictly",
    "in.csv -o absent/out.csv --epsilon 1": "folder does not exist",
    "in.csv -o out.csv --epsilon 1 --save absent/r.tvl": "folder does not exist",
    "in.csv -o ./in.csv --epsilon 1": "would overwrite an input",
    "in.csv -o out.json --epsilon 1": "Cannot tell the format",
    "in.csv -o out.csv --epsilon 1 --rows -1": "whole number",
    "in.csv -o out.xlsx --epsilon 1 --rows 2000000": "A sheet holds at most",
    "in.csv -o out.csv --epsilon 1 --device tpu": "There is no device",
    "in.csv -o out.csv --epsilon 1 --seed -1": "whole number",
    "in.csv -o out.csv --epsilon 1 --method privpg": "Did you mean 'privpgd'",
}


@pytest.mark.parametrize("arguments", MISTAKES)
def test_a_mistake_gets_one_message_and_costs_nothing(arguments, folder, capsys, monkeypatch):
    monkeypatch.setattr(Curator, "_pay", lambda *_: pytest.fail("budget was spent"))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert command("synth", *arguments.split(), "--ledger", "l.json") == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert MISTAKES[arguments] in message
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_missing_gpu_is_found_before_anything_is_spent(folder, capsys, monkeypatch):
    def absent(_):
        raise RuntimeError("Unknown backend")

    monkeypatch.setattr("jax.devices", absent)
    for words in ("synth --epsilon 1 --ledger l.json", "hide --sensitive smoker --distortion 0.1"):
        assert command(*words.split(), "in.csv", "-o", "out.csv", "--device", "gpu") == 2
        (message,) = capsys.readouterr().err.splitlines()
        assert "leave out `--device gpu`" in message
    assert sorted(path.name for path in folder.iterdir()) == ["broken.toml", "in.csv"]


def test_help_loads_no_heavy_package():
    program = [sys.executable, "-X", "importtime", "-m", "tabveil", "synth", "--help"]
    done = subprocess.run(program, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "polars", "numba", "opendp", "scipy", "jax", "distributed"}


def test_a_plan_loads_no_compiler():
    code = "import sys, tabveil; print(tabveil.plan(None, 900, 1, columns=3), *sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert {"opendp", "numba", "jax"} & {*done.stdout.split()} == {"opendp"}


def test_every_public_name_can_be_had():
    assert all(callable(getattr(tabveil, name)) for name in {*tabveil.__all__} - {"leakage"})
