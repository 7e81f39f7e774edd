"""The release card says what the release holds, and only that."""

import re
from dataclasses import replace
from unittest import mock

import numpy as np
import polars as pl
import pytest

import tabveil
from support.pages import words
from support.runs import CLINIC_SCHEMA, altered, clinic, synth
from support.shell import command
from tabveil.columns.analysis import Analysis
from tabveil.columns.schema import Imprint
from tabveil.synth.analyses.results import INTERCEPT, Curve, Design, Estimate, Result


def page_with(release, **changes):
    """Without the section on precision, which takes most of the time."""
    with mock.patch("tabveil.synth.linked.card.obstacle", return_value="it is left out"):
        return altered(release, **changes).card()


def claiming(release, rules=(), **changes):
    """The card of `release`, had its guarantee been otherwise."""
    guarantee = replace(release.guarantee, **{"private": True} | changes)
    return words(page_with(release, guarantee=guarantee, rules=rules))


def test_the_command_writes_the_card_that_the_saved_release_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clinic(600).select("ward", "smoker").write_csv("in.csv", separator=";")
    options = ("--epsilon", 2, "--delta", 1e-6, "--save", "r.tvl", "--card", "card.html")
    assert command("synth", "in.csv", "-o", "out.csv", *options) == 0
    page = (tmp_path / "card.html").read_text(encoding="utf-8")
    assert page == tabveil.load("r.tvl").card()
    text = words(page)
    for fact in ("Public", "(ε) 2 ", "(δ) 1e-06", "One row", "separator: semicolon", "60.2%"):
        assert fact in text
    assert "too many false positives" in text
    assert "onfidential" not in text


def test_the_card_never_overwrites_the_input(tmp_path, capsys):
    clinic(50).write_csv(source := tmp_path / "in.csv")
    assert command("synth", source, "-o", tmp_path / "o.csv", "--epsilon", 1, "--card", source) == 2
    assert "overwrite an input" in capsys.readouterr().err


def test_counts_and_error_bars_are_the_noisy_ones(clinic_release):
    text = words(clinic_release.card())
    for name in CLINIC_SCHEMA["columns"]:
        marginal = clinic_release.marginal(name)
        cells = " ".join(f"{cell}( or \\w+)? {round(n):,}" for cell, n, _ in marginal.rows())
        assert re.search(f"± {round(1.96 * marginal['standard_error'][0])}. {cells}", text)
    assert re.search(r"10 or less \S+ 11 .* 38 \S+ 39 or more", text)


def test_the_budget_adds_up_and_rho_is_not_understated(clinic_release):
    text, guarantee = claiming(clinic_release), clinic_release.guarantee
    steps = re.findall(r" (\d+) [\d.e-]+ ([\d.]+)%", text.partition("Where the budget went")[2])
    assert sum(int(answers) for answers, _ in steps) == len(guarantee.charges)
    assert sum(float(share) for _, share in steps) == pytest.approx(100, abs=0.5)
    assert 1 <= float(re.search(r"Rho \(.\) (\S+)", text)[1]) / guarantee.rho < 1.001


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"private": False}, "Nothing below is guaranteed"),
        ({"epsilon": 30, "rho": 7}, "the guarantee says little"),
        ({"epsilon": 10, "rho": 1}, "the guarantee is weak"),
        ({"delta": 0.01}, "exposed outright"),
        ({"schema_drafted": True}, "was not marked as reviewed"),
        ({"schema_drafted": True, "schema_reviewed": True}, "outside the guarantee"),
        ({"rho": 1e-7}, "Noise will swamp"),
        ({"rules": ("age < 40 OR ward <> 'east'",)}, "age < 40 OR ward <> 'east'"),
    ],
)
def test_what_weakens_the_promise_is_said(clinic_release, changes, warning):
    assert warning in claiming(clinic_release, **changes)
    assert warning not in claiming(clinic_release)


DEATH = Result(
    Analysis("death", "status = 1", ("age", "male"), "survival", "age >= 40", "days"),
    "survival",
    (
        Estimate("male", 0.4, 0.1, "days is clamped to 0 to 900"),
        Estimate("age", None, None, "it repeats another term; days is clamped to 0 to 900"),
        Estimate("rare", 900.0, 800.0, "days is clamped to 0 to 900"),
    ),
    (
        Curve("men", (100, 200), (0.9, 0.6), (0.01, 0.1)),
        Curve("women", (100,), (0.95,), (0.01,)),
        Curve("others", (), (), ()),
    ),
    design=Design("survival", "status = 1", (), notes=("the reference is male = 0",)),
)


def test_the_estimates_come_with_intervals_ratios_and_notes(clinic_release):
    odds = (Estimate(INTERCEPT, -2, 0.5), Estimate("age", 0.05, None, "not measured"))
    results = (
        DEATH,
        Result(Analysis("smoking", "smoker", ("age",)), "logistic", odds),
        Result(Analysis("rate", "smoker"), "mean", (Estimate("all", 0.01, 0.02, is_share=True),)),
        Result(Analysis("broken", "x"), None, (Estimate("", None, None, "the column is empty"),)),
    )
    text = words(page_with(clinic_release, analyses=results)).replace("\N{MINUS SIGN}", "-")
    for fact in (
        "Proportional hazards of status = 1 over days , in the rows where age >= 40",
        "Hazard ratio 95% interval male 0.40 0.20 to 0.60 1.49 1.23 to 1.81",
        "age It repeats another term. none none",
        "over a million under a millionth to over a million",
        "(intercept) -2.00 -2.98 to -1.02 age Not measured. 0.0500 none 1.0513 rate",
        "all 1.0% 0.0% to 4.9%",
        "The column is empty.",
        "The reference is male = 0.",
        "men 200 60.0% 10.00%",
        "others (too few rows)",
        "unless it was declared",
    ):
        assert fact in text
    assert text.count("clamped to 0 to 900") == 1
    assert "No analysis was declared" in words(clinic_release.card())


def test_a_curve_and_its_band_lie_where_the_axes_say(clinic_release):
    page = page_with(clinic_release, analyses=(DEATH,))
    assert re.search(r'y="100.0%"[^>]*>40%<', page)
    assert '<polyline points="0.00,0.00 50.00,16.67 100.00,66.67"' in page
    assert "100.00,34.00 100.00,99.33" in page  # 60% ± 19.6%, on an axis from 100% to 40%.


def test_the_publishers_words_are_shown_as_text(clinic_release):
    hostile = "<script>alert(1)</script>"
    result = Result(
        Analysis(hostile, hostile, time=hostile, where=hostile),
        "survival",
        (Estimate(hostile, 1, 1, hostile),),
        (Curve(hostile, (1,), (0.5,), (0.1,)),),
    )
    imprint = Imprint(f"Clinic {hostile}", f"Trust {hostile}", f"Ask {hostile}")
    page = page_with(
        clinic_release, imprint=imprint, descriptions={"age": hostile}, analyses=(result,)
    )
    assert "<script" not in page
    for fact in ("Clinic {}", "Published by Trust {}", "Contact Ask {}", "age {} integer 10 to 39"):
        assert fact.format(hostile) in words(page)


def test_a_learnt_range_holds_the_drawn_rows_and_an_end_bin_its_real_ones():
    rng = np.random.default_rng(0)
    fees = np.rint(np.append(rng.normal(500, 60, 2990), np.full(10, 1e6))).astype(int)
    release = synth(pl.DataFrame({"fee": fees}), 1.0)
    text, drawn = words(release.card()), release.sample(20_000, seed=0)["fee"]
    low, high = map(int, re.search(r"fee integer (\d+) to (\d+)", text).groups())
    assert low <= drawn.min() < drawn.max() <= high < 1e6
    start, count = re.search(r"(\d+) or more (\S+)", text).groups()
    error = release.marginal("fee")["standard_error"][0]
    assert int(count) == pytest.approx((fees >= int(start)).sum(), abs=3 * error)


def test_people_and_columns_with_nothing_to_count():
    table = clinic(1500).select(
        "ward", who=pl.row_index() // 2, note=pl.format("secret {}", pl.row_index()), same=1
    )
    text = claiming(synth(table, 4.0, person="who", max_rows=2))
    for fact in (
        "Each person counts once",
        "One person",
        "At most 2 rows of each person",
        "note Left empty",
        "who: UInt32",
    ):
        assert fact in text
    assert "secret" not in text
