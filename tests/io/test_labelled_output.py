"""Stata and SPSS files as output. pandas reads Stata's with code of its own, as a second reader."""

import datetime as dt
import sys
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import tabveil
from support.runs import clinic, synth
from support.shell import command
from tabveil import TabveilError

pytestmark = pytest.mark.usefixtures("rough_fits")

ROWS = 2000
both = pytest.mark.parametrize("suffix", ["dta", "sav"])


def read(path, **options):
    return getattr(pyreadstat, f"read_{path.suffix[1:]}")(path, **options)


def survey(path, regions=None):
    """One person is from Atlantis, nobody from Lemuria, and a fifth refused to give an age."""
    rng, stata = np.random.default_rng(0), path.suffix == ".dta"
    refused = "r" if stata else 99
    frame = pd.DataFrame(
        {
            "sex": rng.choice([0, 5], ROWS),
            "region": [1, *rng.choice([2, 4], ROWS - 1)],
            "age": [refused if x < 30 else x for x in rng.integers(20, 70, ROWS).tolist()],
            "state": rng.choice(["NY", "TX"], ROWS),
            "seen": [dt.date(2020, 1, 1) + dt.timedelta(i % 300) for i in range(ROWS)],
        }
    )
    labels = {"sex": {0: "Male", 5: "Female"}, "age": {refused: "Refused"}}
    labels["region"] = regions or {1: "Atlantis", 2: "East", 3: "Lemuria", 4: "West"}
    getattr(pyreadstat, f"write_{path.suffix[1:]}")(
        frame,
        path,
        column_labels={"sex": "Sex at birth", "age": "Âge"},
        variable_value_labels=labels,
        **{"missing_user_values" if stata else "missing_ranges": {"age": [refused]}},
    )
    return path


def through(frame, path):
    """Every row of `frame`, written by a split and read again."""
    other = path.with_stem("held")
    tabveil.split(pl.concat([frame] * 20), 0.5, seed=0, output=path, holdout=other)
    return read(path)


@both
@pytest.mark.usefixtures("rough_fits")
def test_a_synthesis_has_the_variable_labels_and_codes_of_its_own(suffix, tmp_path):
    out, saved = tmp_path / f"out.{suffix}", tmp_path / "r.tvl"
    synth(survey(tmp_path / f"in.{suffix}"), 8, save=saved, rare="omit")
    assert command("sample", saved, "-o", out, "--seed", 1) == 0
    frame, about = read(out)
    assert about.column_labels == ["Sex at birth", None, "Âge", None, None]
    assert about.variable_value_labels["sex"] == {1: "Female", 2: "Male"}
    assert about.variable_value_labels["region"] == {1: "East", 2: "West"}
    assert list(about.variable_value_labels["age"].values()) == ["Refused"]
    assert (frame.age.isna().mean(), frame.age.mean()) == pytest.approx((0.2, 49.5), rel=0.15)
    assert set(frame.state) == {"NY", "TX"}
    assert abs(sorted(frame.seen)[len(frame) // 2] - dt.date(2020, 5, 25)).days < 30
    stored = out.read_bytes() + zipfile.ZipFile(saved).read("release.json")
    assert b"Atlantis" not in stored and b"Lemuria" not in stored
    assert about.creation_time == dt.datetime(2000, 1, 1)


def test_a_schemas_list_sets_the_codes_and_the_inputs_have_no_say(tmp_path):
    dropped = {name: {"type": "drop"} for name in ("age", "state", "seen")}
    schema = {"columns": {"sex": {"values": ["Male", "Female"]}, **dropped}}
    for name, regions in ("a", None), ("b", {1: "Atlantis", 2: "East", 4: "West", 9: "Mu"}):
        data = survey(tmp_path / "in.dta", regions)
        synth(data, 8, schema=schema, output=tmp_path / f"{name}.dta")
    assert (tmp_path / "a.dta").read_bytes() == (tmp_path / "b.dta").read_bytes()
    assert list(pd.read_stata(tmp_path / "a.dta").sex.cat.categories) == ["Male", "Female"]


@both
def test_a_split_keeps_every_code(suffix, tmp_path):
    data = survey(tmp_path / f"in.{suffix}")
    parts = [tmp_path / f"{name}.{suffix}" for name in "ab"]
    assert command("split", data, "-o", parts[0], "--holdout", parts[1], "--seed", 0) == 0

    def rows(path):
        cells = read(path, user_missing=True, output_format="dict")[0]
        return list(zip(*cells.values(), strict=True))

    assert sorted(rows(parts[0]) + rows(parts[1]), key=hash) == sorted(rows(data), key=hash)
    assert sum(b"Atlantis" in part.read_bytes() for part in parts) == 1
    assert not any(b"Lemuria" in part.read_bytes() for part in parts)
    assert read(parts[0])[0].age.max() == 69


@pytest.mark.parametrize(("given", "suffix"), [("dta", "dta"), ("dta", "sav"), ("sav", "dta")])
def test_hide_and_apply_keep_the_codes(given, suffix, tmp_path):
    data, out = survey(tmp_path / f"in.{given}"), tmp_path / f"out.{suffix}"
    roles = {"sensitive": "state", "keep": ["age", "region"], "drop": "seen"}
    tabveil.hide(
        data, distortion=0, method="exact", seed=0, output=out, save=tmp_path / "m.tvl", **roles
    )
    assert command("apply", tmp_path / "m.tvl", data, "-o", out.with_stem("again")) == 0
    for frame, about in map(read, (out, out.with_stem("again"))):
        assert about.variable_value_labels["sex"] == {0: "Male", 5: "Female"}
        assert about.variable_value_labels["region"] == {1: "Atlantis", 2: "East", 4: "West"}
        assert about.column_names_to_labels["age"] == "Âge"
        np.testing.assert_array_equal(frame.age.astype(float), read(data)[0].age.astype(float))


def test_the_parts_of_a_large_file_share_their_codes(tmp_path, small_parts):
    table = clinic(4000).sort("ward").drop("age")
    table.write_csv(data := tmp_path / "in.csv")
    options = {"distortion": 0, "seed": 0, "shuffle": True, "method": "exact"}
    tabveil.hide(data, sensitive="smoker", output=tmp_path / "out.dta", **options)
    out = pd.read_stata(tmp_path / "out.dta")
    assert sorted(zip(out.ward, out.visits, strict=True)) == sorted(table["ward", "visits"].rows())


@both
@pytest.mark.usefixtures("rough_fits")
def test_types_and_missing_cells(suffix, tmp_path):
    cells = {
        "count": -7,
        "large": 2**40,
        "real": 0.125,
        "flag": True,
        "day": dt.date(1931, 2, 3),
        "moment": dt.datetime(2021, 2, 3, 4, 5, 6),
        "clock": dt.time(7, 8, 9),
        "money": Decimal("1.25"),
    }
    table = pl.DataFrame({name: [cell, None] for name, cell in cells.items()})
    frame, about = through(table, tmp_path / f"t.{suffix}")
    assert frame.dropna().iloc[0].to_dict() == cells
    assert frame.isna().sum().nunique() == 1 and frame.isna().any().all()
    assert about.variable_value_labels == {"flag": {0: "false", 1: "true"}}
    release = synth(pl.concat([table] * 500), 30, logic=False)
    release.write(tmp_path / f"s.{suffix}", seed=0)
    assert read(tmp_path / f"s.{suffix}")[0].mode().iloc[0].to_dict() == cells


@both
def test_a_split_of_text_finds_the_types_and_loses_no_word(suffix, tmp_path):
    cells = {
        "n": ["1", "2.5", "3", "4", "5", "?", "NA", "<1", "lost", None],
        "whole": ["1", "2", "3", "4", "5", "6", "7", "8", "NA", None],
        "zip": ["00501", "02134"] * 5,
        "day": ["2020-01-02"] * 10,
        "clock": ["07:08:09"] * 10,
    }
    pl.DataFrame({n: x * 9 for n, x in cells.items()}).write_csv(data := tmp_path / "in.csv")
    path = tmp_path / f"t.{suffix}"
    tabveil.split(data, 0.1, seed=0, output=path, holdout=path.with_stem("held"))
    frame, about = read(path)
    assert set(frame.n.dropna()) == {1, 2.5, 3, 4, 5}
    assert set(frame.whole.dropna()) == set(range(1, 9))
    assert set(about.variable_value_labels["n"].values()) == {"?", "NA", "<1", "lost"}
    assert about.variable_value_labels["zip"] == {1: "00501", 2: "02134"}
    assert (frame.day[0], frame.clock[0]) == (dt.date(2020, 1, 2), dt.time(7, 8, 9))


@both
def test_what_no_number_or_label_can_hold_is_a_string(suffix, tmp_path):
    table = pl.DataFrame(
        {"code": [2**60 + i for i in range(1001)], "id": [f"p{i}" for i in range(1001)]}
    ).with_columns(note=pl.lit("é" * 300))
    frame, _ = through(table, path := tmp_path / f"t.{suffix}")
    assert set(frame.code) == set(table["code"].cast(pl.String))
    assert set(frame.id) == set(table["id"])
    assert set(read(path, apply_value_formats=True)[0].note) == {"é" * 300}


@both
def test_names_are_made_legal(suffix, tmp_path):
    names = ["a b", "a_b", "A_B", "2nd", "with", "größe €", "x" * 70, "x" * 71, "end.", "str5"]
    names.append("^a$")
    frame, about = through(pl.DataFrame({n: [1] for n in names}), tmp_path / f"t.{suffix}")
    width = 32 if suffix == "dta" else 64
    assert list(frame) == [
        *("a_b_2", "a_b", "A_B" if suffix == "dta" else "A_B_3", "v_2nd", "v_with", "größe__"),
        *("x" * width, "x" * (width - 2) + "_2", "end_", "v_str5" if suffix == "dta" else "str5"),
        "_a_" if suffix == "dta" else "v__a$",
    ]
    assert [x or name for name, x in about.column_names_to_labels.items()] == names


def test_no_two_columns_share_their_labels_by_accident(tmp_path):
    names = ["q1", *"abcdefghi", "q"]
    through(pl.DataFrame({name: [f"only {name}"] for name in names}), tmp_path / "t.dta")
    assert pd.read_stata(tmp_path / "t.dta").iloc[0].tolist() == [f"only {x}" for x in names]


@both
def test_no_rows(suffix, clinic_release, tmp_path):
    clinic_release.write(tmp_path / f"t.{suffix}", 0)
    assert read(tmp_path / f"t.{suffix}")[1].column_names == clinic_release.columns


def test_stata_holds_a_string_of_any_length(tmp_path):
    cells = ["é" * 40_000, "", "short", "é" * 40_000]
    through(pl.DataFrame({"x": cells, "y": cells[::-1]}), tmp_path / "t.dta")
    assert set(pd.read_stata(tmp_path / "t.dta").itertuples(index=False, name=None)) == set(
        zip(cells, cells[::-1], strict=True)
    )


def test_a_string_that_is_too_long_for_spss_leaves_the_older_file(tmp_path):
    (path := tmp_path / "t.sav").write_text("older")
    with pytest.raises(TabveilError, match=r"column 'x' has more than .* bytes"):
        through(pl.DataFrame({"x": ["x" * 40_000]}), path)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["older"]


def test_what_cannot_be_written_is_refused_before_any_budget_is_spent(tmp_path, monkeypatch):
    def refused(message, output, **options):
        with pytest.raises(TabveilError, match=message):
            synth(clinic(99), output=tmp_path / output, ledger=tmp_path / "ledger", **options)

    refused("folder does not exist", "none/out.dta")
    refused("made in memory", "out.dta", rows=2**31)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    refused("Writing .sav files needs pyreadstat", "out.sav")
    assert not list(tmp_path.iterdir())
