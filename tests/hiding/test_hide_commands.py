"""`hide`, `apply` and `tradeoff` from the command line."""

import math
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import tabveil
from support.hiding import THESIS, bells, coins
from support.shell import command

NAME = "=<b>$x^$</b>"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = coins(flip=0).with_columns(id=pl.int_range(2000), fee=pl.lit("$1,000.50"))
    table.write_csv("in.csv")
    table.sort("x").write_csv("sorted.csv")
    return tmp_path


def hide(source, *more):
    options = ("--sensitive", "x", "--keep", "fee", "--distortion", 0.2, "--method", "exact")
    return command("hide", source, *options, *more)


@pytest.mark.usefixtures("rough_fits")
def test_hide_then_apply(folder, capsys):
    more = ("--drop", "id", "--observe", "useful", "--save", "m.tvl", "--seed", 1)
    assert hide("in.csv", "-o", "out.csv", *more) == 0
    shown = capsys.readouterr()
    assert not shown.out
    assert "not differential privacy" in shown.err and "guesses the seed" in shown.err
    real, release = pl.read_csv("in.csv"), pl.read_csv("out.csv")
    assert release.columns == ["y", "fee"] and release["fee"].equals(real["fee"])
    assert (release["y"] != real["y"]).mean() == pytest.approx(0.2, abs=0.03)
    real.select("fee", "y").write_csv("new.csv")
    assert command("apply", "m.tvl", "new.csv", "-o", "new.parquet", "--seed", 2) == 0
    assert (pl.read_parquet("new.parquet")["y"] != real["y"]).mean() == pytest.approx(0.2, abs=0.03)
    assert "twice" in capsys.readouterr().err
    assert command("sample", "m.tvl", "-o", "s.csv") == 2
    assert "tabveil apply" in capsys.readouterr().err


@pytest.mark.usefixtures("rough_fits")
def test_each_command_writes_what_its_function_does(folder):
    options = {"sensitive": "x", "keep": "fee", "drop": "id", "method": "exact", "seed": 1}
    more = ("--drop", "id", "--seed", 1)
    assert hide("sorted.csv", "-o", "a.csv", "--save", "a.tvl", "--shuffle", *more) == 0
    outputs = {"output": "b.csv", "save": "b.tvl", "shuffle": True}
    written = tabveil.hide("sorted.csv", distortion=0.2, **options, **outputs).written
    assert (written.rows, written.distortion) == (2000, pytest.approx(0.2, abs=0.03))
    assert command("apply", "a.tvl", "in.csv", "-o", "a.tsv", "--seed", 2) == 0
    tabveil.load("b.tvl").write("in.csv", "b.tsv", seed=2)
    flags = ("--sensitive", "x", "--keep", "fee", "--method", "exact", "--distortion", 0, *more)
    assert command("tradeoff", "in.csv", "-o", "a.curve.csv", *flags) == 0
    tabveil.tradeoff("in.csv", distortion=0, output="b.curve.csv", **options)
    for suffix in ("csv", "tvl", "tsv", "curve.csv"):
        assert Path(f"a.{suffix}").read_bytes() == Path(f"b.{suffix}").read_bytes()


@pytest.mark.parametrize("name", ["hide", "apply", "tradeoff", "audit", "split"])
def test_help_groups_the_flags_and_names_no_python_type(capsys, name):
    assert command(name, "--help") == 0
    shown = capsys.readouterr().out
    assert "What to write" in shown and "Reading the file" in shown
    assert not re.search(r"<(bool|str|int|float|path)>", shown.partition("What to write")[2])


def test_a_refusal_writes_nothing(folder, capsys):
    assert hide("sorted.csv", "-o", "out.csv", "--drop", "id", "--save", "m.tvl") == 2
    assert "--shuffle" in capsys.readouterr().err
    assert hide("in.csv", "-o", "out.csv") == 2
    assert "identifier" in capsys.readouterr().err
    assert hide("in.csv", "-o", "in.csv") == 2
    assert command("apply", "in.csv", "in.csv", "-o", "out.csv") == 2
    assert command("tradeoff", "in.csv", "-o", "curve.pdf", "--sensitive", "x") == 2
    assert sorted(path.name for path in folder.iterdir()) == ["in.csv", "sorted.csv"]


@pytest.mark.usefixtures("rough_fits")
def test_shuffling_breaks_the_order(folder):
    assert hide("sorted.csv", "-o", "out.csv", "--drop", "id", "--shuffle", "--seed", 0, "-q") == 0
    assert pl.read_csv("out.csv")["y"][:1000].mean() == pytest.approx(0.5, abs=0.06)


def test_apply_names_the_command_for_a_saved_synthesis(folder, capsys):
    saved = Path(__file__).parents[1] / "stored" / "synthesis-1-mixture.tvl"
    assert command("apply", saved, "in.csv", "-o", "out.csv") == 2
    assert "tabveil sample" in capsys.readouterr().err


def test_the_curve_follows_the_optimum(folder):
    coins(6000, flip=0).rename({"x": NAME}).write_csv("named.csv")
    options = ("--sensitive", NAME, "--method", "exact", "--seed", 0)
    options += ("--observe", "full", "--no-keep-shares")
    budgets = ("--distortion", 0.3, "--distortion", 0.1)
    assert command("tradeoff", "named.csv", "-o", "curve.csv", *options, *budgets) == 0
    curve = pl.read_csv("curve.csv")
    assert curve["optimum_bits"].to_list() == pytest.approx([0.531, 0.119], abs=0.002)
    assert curve["leakage_bits"].to_list() == pytest.approx([0.531, 0.119], abs=0.06)
    assert (curve["distortion"] <= curve["budget"]).all()
    assert (curve["largest_shift"] < 0.05).all()
    by_group = curve.select(pl.selectors.starts_with("distortion of"))
    assert by_group.width == 2
    assert by_group.mean_horizontal().to_list() == pytest.approx([0.1, 0.3], abs=0.02)
    assert curve["sensitive"][0] == f"'{NAME}"


@pytest.mark.usefixtures("rough_fits")
def test_pages_and_pictures_keep_names_as_text(folder):
    options = {"sensitive": NAME, "method": "exact", "distortion": [0, 0.3], "seed": 0, **THESIS}
    curve = tabveil.tradeoff(bells(1500).rename({"x": NAME}), **options)
    optima = [point.optimum_bits * math.log(2) for point in curve.points]
    assert optima == pytest.approx([0.641, 0.098], abs=0.04)
    curve.save("curve.html")
    curve.save("curve.png")
    page = Path("curve.html").read_text("utf-8")
    assert "&lt;b&gt;" in page and "<b>" not in page and "not differential privacy" in page
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("rough_fits")
def test_no_optimum_is_claimed_for_numbers_that_are_not_gaussian():
    table = bells(300).with_columns(y=(pl.col("y") / 10).exp())
    curve = tabveil.tradeoff(table, sensitive="x", method="exact", distortion=0, seed=0)
    assert [point.optimum_bits for point in curve.points] == [None]


def test_the_commands_load_lightly_and_the_function_outlives_its_package():
    code = (
        "import sys, tabveil.cli.main\n"
        "assert not {'numpy', 'jax', 'cvxpy', 'sklearn', 'matplotlib'} & set(sys.modules)\n"
        "assert callable(tabveil.hide) and tabveil.leakage.alpha_loss(1, 2) == 0\n"
        "assert not {'jax', 'cvxpy', 'sklearn', 'matplotlib'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
