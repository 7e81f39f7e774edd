"""Odd tables give a report, respelled ones the same report, and wrong ones a clear message."""

import datetime
import math
import re

import msgspec
import numpy as np
import polars as pl
import pytest

import tabveil
from support.audits import audited, findings, population
from tabveil import TabveilError

pytestmark = pytest.mark.usefixtures("rough_fits")

REAL, OTHER = population(300, 0), population(300, 1)


def numbers_in(document):
    if isinstance(document, dict | list):
        for part in document.values() if isinstance(document, dict) else document:
            yield from numbers_in(part)
    elif isinstance(document, float):
        yield document


def check_whole(audit, folder):
    """Every figure is a number or has a reason, and both files can be written."""
    results = audit._results
    for release in results.releases:
        missing = {name for name, value in release.figures.items() if value is None}
        assert missing == set(release.unmeasured)
    assert all(map(math.isfinite, numbers_in(msgspec.to_builtins(results))))
    audit.save(folder / "report.html")
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"\b(?:nan|(?<!-)inf|None(?! of))\b", page) == []


def odd_columns(rows, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "constant": [7] * rows,
            "same word": ["x"] * rows,
            "empty": pl.Series([None] * rows, dtype=pl.String),
            "unique": [f"{seed}-{i}" for i in range(rows)],
            "long list": [f"code {i}" for i in rng.integers(10_000, size=rows)],
            "extreme": rng.choice([0.1, 1e300, -np.inf, np.nan, 1e-300, 2.5], rows),
            "tiny": rng.random(rows) * 1e-9,
            "huge": rng.integers(2**61, 2**62, rows),
            "day": [datetime.date(1600 + int(i), 1, 1) for i in rng.integers(500, size=rows)],
            "flag": rng.random(rows) < 0.5,
        }
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_odd_columns_together(tmp_path):
    real, fresh, holdout = (odd_columns(n, i) for i, n in enumerate((12_000, 3000, 500)))
    audit = tabveil.audit(real, fresh, holdout=holdout, target="constant", sensitive="long list")
    check_whole(audit, tmp_path)
    document = audit.to_dict()
    assert document["inputs"]["identifiers"] == ["unique", "huge"]
    assert document["releases"][0]["verdict"]["utility"] == "good"
    assert document["releases"][0]["verdict"]["risk"] != "leak"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", odd_columns(1, 0).columns)
def test_an_odd_column_alone(name, tmp_path):
    real, fresh, holdout = (odd_columns(40, seed).select(name) for seed in range(3))
    audit = tabveil.audit(real, fresh, holdout=holdout, target=name, sensitive=name)
    check_whole(audit, tmp_path)
    assert audit.figures["release"]["tv2"] is None


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("rows", [(2, 1, 1), (3, 300, 2), (300, 1, 300)])
def test_very_few_rows(rows, tmp_path):
    real, release, holdout = (population(n, seed) for seed, n in enumerate(rows))
    schema = {"analyses": {"owning": {"y": "owner = 'yes'", "time": "age", "x": ["sex"]}}}
    options = {"schema": schema, "analyses": ["height ~ age + weight", "income ~ 1"]}
    audit = tabveil.audit(real, release, holdout=holdout, target="age", sensitive="sex", **options)
    check_whole(audit, tmp_path)
    assert audit.to_dict()["releases"][0]["verdict"]["risk"] != "leak"


def test_a_release_of_nonsense_is_poor(tmp_path):
    nonsense = OTHER.with_columns(age=pl.lit("old"), region=pl.lit(None), income=-pl.col("income"))
    audit = tabveil.audit(REAL, nonsense, target="age", sensitive="region", analyses="age ~ region")
    check_whole(audit, tmp_path)
    (release,) = audit.to_dict()["releases"]
    errors = {
        spot["columns"][0]: spot["error"]["release"] for spot in release["utility"]["columns"]
    }
    assert [errors[name] for name in ("age", "region", "income")] == pytest.approx([1, 1, 1])
    assert release["verdict"]["utility"] == "poor"


def test_a_long_tail_that_was_swept_into_a_bucket_counts_as_an_error():
    real = pl.DataFrame({"job": [f"job {i:03}" for i in range(100)] * 40})
    swept = real.select(pl.when(pl.col("job") < "job 060").then("job").otherwise(pl.lit("(other)")))
    assert tabveil.audit(real, swept).figures["release"]["tv1"] == pytest.approx(0.4)


def test_a_copy_is_found_however_it_is_spelled(tmp_path):
    rows = [(i % 7, i * 1.25, 1 + i % 28, i % 2 == 0, "NA" if i % 5 else "a") for i in range(200)]
    real = "code;fee;day;flag;note\n" + "".join(
        f"0{c};{str(f).replace('.', ',')};{d:02}.03.2021;{str(t).upper()};{n}\n"
        for c, f, d, t, n in rows
    )
    copy = "note,flag,day,fee,code\n" + "".join(
        f"{n.replace('NA', '')},{int(t)},2021-03-{d:02},{f:.4f},{c}.0\n" for c, f, d, t, n in rows
    )
    (tmp_path / "real.csv").write_text(real, encoding="utf-16")
    (tmp_path / "copy.csv").write_text(copy)
    figures = tabveil.audit(tmp_path / "real.csv", tmp_path / "copy.csv").figures["copy.csv"]
    assert (figures["exact_copies"], figures["tv3"]) == (1, 0)


def test_pandas_arrow_and_files_agree(tmp_path):
    OTHER.write_csv(tmp_path / "other.csv")
    OTHER.write_parquet(tmp_path / "other.parquet")
    releases = [OTHER.to_arrow(), tmp_path / "other.csv", tmp_path / "other.parquet"]
    figures = tabveil.audit(REAL.to_pandas(), *releases).figures
    assert list(figures) == ["release 1", "other.csv", "other.parquet"]
    assert figures["release 1"] == figures["other.csv"] == figures["other.parquet"]


def test_the_schema_says_what_is_missing_and_what_is_dropped():
    real = REAL.with_columns(pl.col("age").replace(18, 999))
    release = REAL.with_columns(pl.col("age").replace(18, None)).drop("income")
    schema = {"columns": {"age": {"missing": [999]}, "income": {"type": "drop"}}}
    (declared,), (plain,) = (audited(real, release, schema=s).values() for s in (schema, None))
    assert declared["figures"]["tv1"] == 0 < plain["figures"]["tv1"]
    assert "lacks 'income'" in findings(plain, "warn")
    assert "lacks" not in findings(declared, "warn")


def test_a_column_that_was_not_examined_is_named():
    (release,) = audited(REAL, OTHER.with_columns(secret=1), holdout=population(300, 2)).values()
    assert release["verdict"]["risk"] == "incomplete"
    assert "'secret'" in findings(release, "unknown")


WITH_ID = REAL.with_columns(id=pl.row_index() // 2)
MISTAKES = {
    "Did you mean 'age'": (REAL, OTHER, {"target": "aeg"}),
    "'gender' for --sensitive is not in the real table": (REAL, OTHER, {"sensitive": ["gender"]}),
    "no column 'who' for --person": (REAL, OTHER, {"person": "who"}),
    "is the id, or is dropped": (WITH_ID, OTHER, {"person": "id", "target": "id"}),
    "none of the real table's columns": (REAL, pl.DataFrame({"x": [1]}), {}),
    "release has no rows": (REAL, OTHER[:0], {}),
    "only one row": (REAL[:1], OTHER, {}),
    "no release to audit": (REAL, [], {}),
    "saved model and not a table": (REAL, "census.tvl", {}),
    "holdout has no column 'age'": (REAL, OTHER, {"holdout": OTHER.drop("age")}),
    "holdout are also in the real table": (REAL, OTHER, {"holdout": REAL[:60]}),
    "1 people are in both": (WITH_ID[:101], OTHER, {"holdout": WITH_ID[101:], "person": "id"}),
    "Did you mean 'height'": (REAL, OTHER, {"analyses": "heigth ~ age"}),
    "is no formula": (REAL, OTHER, {"analyses": ["age"]}),
    "a number or have two values": (REAL, OTHER, {"analyses": "region ~ age"}),
    "Did you mean 'weight'": (REAL, OTHER, {"schema": {"rules": {"always": ["wieght > 0"]}}}),
    "same rows in the same order": (REAL, OTHER[:200], {"paired": True}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_get_a_message(message):
    real, release, options = MISTAKES[message]
    with pytest.raises(TabveilError, match=message):
        tabveil.audit(real, release, **options)


def test_saving_never_overwrites_an_input(tmp_path):
    (tmp_path / "limits.json").write_text("[max]\ntv1 = 1")
    audit = tabveil.audit(REAL[:50], OTHER[:50], limits=tmp_path / "limits.json")
    with pytest.raises(TabveilError, match="overwrite an input"):
        audit.save(tmp_path / "limits.json")
    with pytest.raises(TabveilError, match=r"\.html or \.json"):
        audit.save(tmp_path / "report.pdf")
