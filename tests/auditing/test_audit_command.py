"""`tabveil audit` and its limits."""

import json

import pytest

import tabveil
from support.audits import population
from support.shell import command

pytestmark = pytest.mark.usefixtures("rough_fits")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for seed, name in enumerate(("real", "holdout", "fresh")):
        population(300, seed).write_csv(tmp_path / f"{name}.csv")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(folder, limits, *arguments):
    (folder / "limits.toml").write_text(limits)
    return command("audit", "real.csv", *arguments, "-o", "out.html", "--limits", "limits.toml")


def test_the_page_the_json_and_the_summary_say_the_same(folder, capsys):
    limits = "[max]\ntv2 = 0.3\nmembership_auc = 0.6\nexact_copies = 0\ndownstream_error = 0.4"
    options = ("--holdout", "holdout.csv", "--target", "owner", "--json", "out.json")
    assert run(folder, limits, "fresh.csv", *options) == 0
    document, (out, err) = json.loads((folder / "out.json").read_text()), capsys.readouterr()
    (release,) = document["releases"]
    assert document["notice"].startswith("Confidential")
    assert [limit["met"] for limit in release["limits"]] == [True] * 4
    assert not out
    assert err.endswith("out.html\n")
    assert f"{release['figures']['tv2']:.4f}" in err
    for text in (err, (folder / "out.html").read_text()):
        assert "Confidential" in text
        assert release["verdict"]["headline"] in text


def test_the_function_writes_what_the_command_does(folder):
    formulas = ["owner ~ age", "height ~ sex"]
    flags = ("--analysis", formulas[0], "--analysis", formulas[1], "--json", "a.json")
    assert command("audit", "real.csv", "fresh.csv", "-o", "a.html", *flags) == 0
    audit = tabveil.audit(
        "real.csv", "fresh.csv", analyses=formulas, output="b.html", json="b.json"
    )
    assert [x["name"] for x in audit.to_dict()["releases"][0]["analyses"]] == formulas
    for suffix in ("html", "json"):
        assert (folder / f"a.{suffix}").read_bytes() == (folder / f"b.{suffix}").read_bytes()
    with pytest.raises(tabveil.TabveilError, match="overwrite an input"):
        tabveil.audit("real.csv", "fresh.csv", json="fresh.csv", progress=pytest.fail)


def test_missed_limits_give_status_1_and_their_names(folder, capsys):
    limits = "\ufeff[max]\r\ntv2 = 0.3\r\nexact_copies = 0.01\r\n"
    assert run(folder, limits, "fresh.csv", "real.csv", "--quiet") == 1
    err = capsys.readouterr().err
    assert "real.csv: Limit missed: exact_copies is 1" in err
    assert "real.csv leaks" in err
    assert "tv2" not in err
    assert "fresh.csv" not in err
    assert (folder / "out.html").exists()


def test_a_figure_that_turns_out_unmeasurable_misses_its_limit():
    real, fresh = (population(100, seed).select("age") for seed in (0, 1))
    assert tabveil.audit(real, fresh, limits={"max": {"tv1": 1, "tv2": 1}}).missed == ["tv2"]


BAD_LIMITS = {
    "[max]\ntv_2 = 0.1": "Did you mean 'tv2'",
    "[max]\nmembership_auc = 0.55": "give --holdout",
    "[max]\ndownstream_error = 0.2": "give --target",
    "[max]\nattacker_auc = 0.6": "give --paired",
    "[max]\neffect_error = 1.5": "give --analysis",
    "[max]\nsurvival_error = 0.1": 'model = "survival"',
    "[max]\nbroken_rules = 0": "needs [rules]",
    "[max]\ntv2 = '0.1'": "without quotes",
    "[max]\ntv2 = nan": "a number from 0 up",
    "[max]\nexact_copies = 5": "Write 5% as 0.05",
    "tv2 = 0.1": "outside [max]",
    "": "set no ceiling",
    "[max": "not valid TOML",
}


@pytest.mark.parametrize("limits", BAD_LIMITS)
def test_a_limit_that_cannot_be_checked_stops_the_run(folder, capsys, limits):
    assert run(folder, limits, "fresh.csv") == 2
    assert BAD_LIMITS[limits] in capsys.readouterr().err
    assert not (folder / "out.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-o", "fresh.csv"), "overwrite an input"),
        (("-o", "out.html", "--json", "real.csv"), "overwrite an input"),
        (("-o", "out.pdf"), "end its name with .html"),
        (("-o", "out.html", "--holdout", "nowhere.csv"), "does not exist"),
    ],
)
def test_bad_paths_get_a_message_and_nothing_is_written(folder, capsys, arguments, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert command("audit", "real.csv", "fresh.csv", *arguments) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
