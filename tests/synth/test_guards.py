"""The steward's slips are caught, and whatever can fail without the data fails unpaid."""

import importlib.metadata
import multiprocessing
import sys
import warnings

import numpy as np
import polars as pl
import pytest

import tabveil
from support.runs import CLINIC_SCHEMA, clinic, read_text, synth, through_csv
from tabveil import Dialect, TabveilError, TabveilWarning
from tabveil.runtime import environment

HIV = {"columns": {"hiv": {"values": ["positive", "negative"]}}}


def said(job, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = job(*arguments, **options)
    return result, " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("blank", ["", "NA"])
def test_many_blanks_in_a_declared_column_are_released_as_blanks(blank, tmp_path):
    cells = ["positive"] * 20 + [blank] * 900 + ["negative"] * 2080
    (_, out), words = said(through_csv, tmp_path, {"hiv": cells, "n": [1] * 3000}, schema=HIV)
    assert [(out["hiv"] == x).sum() for x in ("positive", blank)] == pytest.approx(
        [20, 900], abs=40
    )
    assert f'missing = ["{blank}"]' in words


def test_a_few_misfits_in_a_declared_column_are_counted_as_no_answer():
    table = pl.DataFrame({"hiv": [None] * 30 + ["unsure"] * 60 + ["negative"] * 2000})
    release, words = said(synth, table, 3, schema=HIV)
    assert release.marginal("hiv")["count"].to_list() == pytest.approx([0, 2000], abs=12)
    assert "hiv: 90 cells fit none of its values, and their rows were left out" in words


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"delta": 5e-4}, "not below 1 / rows"),
        ({"ledger": "typo.ledger"}, "typo.ledger is new"),
    ],
)
def test_a_doubtful_option_is_warned_of_before_anything_is_spent(
    options, words, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    options = {"ledger": "l", "schema": CLINIC_SCHEMA} | options
    with warnings.catch_warnings(action="ignore"), pytest.raises(TabveilWarning, match=words):
        warnings.filterwarnings("error", f".*{words}")
        synth(clinic(), **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "absent/out.csv"}, "folder does not exist"),
        ({"output": "out.doc"}, "Cannot tell the format"),
        ({"output": "out.xlsx", "rows": 2**21}, "A sheet holds"),
        ({"card": "l"}, "would overwrite"),
        ({"delta": 0.001}, "must be below 0.001"),
        ({"unit": "person"}, "only beside --person"),
        ({"schema": {"draft": {"reviewed": False}}}, "nobody has reviewed it"),
        ({"schema": {"columns": {"ward": {"public": True}}}}, "only for the columns of a public"),
        ({"schema": {"rules": {"always": ["20 <= age <= 30"]}}}, "20 <= age <= 30"),
        ({"generator": "mixtrue"}, "Did you mean 'mixture'"),
        ({"schema": {"columns": {"ward": {"values": ["North", "South"]}}}}, "Most cells of"),
    ],
)
def test_a_mistake_costs_nothing(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TabveilError, match=message):
        tabveil.synthesize(clinic(), 1, ledger="l", **options)
    assert not list(tmp_path.iterdir())


def test_a_library_that_is_too_old_or_broken_costs_nothing(tmp_path, monkeypatch):
    version = importlib.metadata.version
    with (
        monkeypatch.context() as patch,
        pytest.raises(TabveilError, match=r"needs numpy>=.* 2.0.2"),
    ):
        patch.setattr(
            importlib.metadata, "version", lambda x: "2.0.2" if x == "numpy" else version(x)
        )
        environment.check_libraries.cache_clear()
        synth(clinic(), ledger=tmp_path / "l")
    monkeypatch.setitem(sys.modules, "tabveil.synth.generate.gsd", None)
    with pytest.raises(ImportError):
        synth(clinic(), generator="gsd", ledger=tmp_path / "l")
    assert not list(tmp_path.iterdir())


def _in_child(job, answers):
    try:
        job()
    except TabveilError as error:
        answers.put(str(error))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_worker_says_why_it_cannot_work(clinic_release):
    context, table = multiprocessing.get_context("fork"), clinic()
    for job in (lambda: synth(table), clinic_release.sample):
        child = context.Process(
            target=_in_child, args=(job, answers := context.Queue()), daemon=True
        )
        child.start()
        assert "spawn" in answers.get(timeout=30)


def decimal_file(folder, cells, separator="\t", ids=None):
    rows = zip(ids or range(len(cells)), cells, strict=True)
    (folder / "t.csv").write_text("".join(f"{a}{separator}{b}\n" for a, b in [("id", "x"), *rows]))
    return folder / "t.csv"


def median(path, **options):
    synth(path, output=path.with_name("out.csv"), **options)
    return read_text(path.with_name("out.csv"))["x"].cast(pl.Float64, strict=False).median()


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1.250", "1.250", "17,5"], "\t", 1250),
        (["1.250", "1.250", "17.5"], ";", 1.25),
        (["1,250", "1,250", "17.5"], "\t", 1250),
        (["1,250", "1,250", "17,5"], "\t", 1.25),
    ],
)
def test_the_decimal_mark_is_learnt_with_noise(cells, separator, expected, tmp_path):
    assert median(decimal_file(tmp_path, cells * 1000, separator)) == expected


def test_one_persons_many_commas_do_not_set_the_decimal_mark(tmp_path):
    cells = [f"{x:.3f}" for x in np.linspace(1, 2, 2000)] + ["1,5"] * 3000
    path = decimal_file(tmp_path, cells, ids=[*range(2000), *[9999] * 3000])
    assert median(path, person="id", max_rows=1) == pytest.approx(1.5, abs=0.1)


def test_a_mark_that_too_few_rows_show_is_remarked_on(tmp_path):
    path = decimal_file(tmp_path, ["1,250"] * 100 + ["17,5"] * 20)
    assert "100 numbers were misread" in said(synth, path)[1]
    assert "misread" not in said(synth, path, dialect=Dialect(decimal=","))[1]


def test_microseconds_in_a_packed_format(tmp_path):
    entry = {"type": "datetime", "format": "%Y%m%d%H%M%S%f"}
    cells = {"x": ["20220910020235123456"] * 2000}
    (_, out), words = said(through_csv, tmp_path, cells, schema={"columns": {"x": entry}})
    assert set(out["x"]) == {"20220910020235123456"} and "%f" not in words
