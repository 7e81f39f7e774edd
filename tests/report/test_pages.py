"""The pages in a real browser: whole, quiet, offline, and with users' text as text."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.audits import population
from support.quick import rough
from support.runs import synth
from tabveil.auditing.utility import contrasts

NAME = "<script>alert(1)</script>"
DOLLARS = r"$\frac{a$ {{ 7 * 7 }}"
LABELS = ['"><img src=x onerror=alert(2)>', "</svg></style>&amp;", "$5 & $6", "w" * 300]


def hostile(seed):
    table = population(500, seed).select("region", "age", "sex", "height")
    labels = pl.col("region").replace(["north", "south", "east", "west"], LABELS)
    return table.with_columns(labels).rename({"region": NAME, "age": DOLLARS})


@pytest.fixture(scope="module")
@rough()
def pages(tmp_path_factory):
    folder, (real, holdout, fresh) = tmp_path_factory.mktemp("pages"), map(hostile, range(3))
    options = {"holdout": holdout, "target": DOLLARS, "sensitive": NAME}
    releases = {LABELS[0]: fresh, "copy": real.drop("sex")}
    curves = {"y": "sex = 'f'", "time": DOLLARS, "x": [NAME]}
    rules = {"always": [f"\"{NAME}\" <> '{LABELS[1]}'"]}
    options["schema"] = {"analyses": {NAME: curves}, "rules": rules}
    tabveil.audit(real, releases, limits={"max": {"tv2": 0.01}}, **options).save(
        folder / "two.html"
    )
    tabveil.audit(real, real.drop(NAME), paired=True).save(folder / "paired.html")
    schema = {"columns": {NAME: {"values": LABELS}}}
    schema["rules"] = {"always": [f"\"{NAME}\" <> '{LABELS[1]}' OR height > 0"]}
    synth(real, 10.0, schema=schema).card(folder / "card.html")
    return folder


def visit(browser, path, width):
    """The open page, and all that it logged, threw or asked for."""
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    return page, [event for event in events if event != path.as_uri()]


@pytest.mark.parametrize("name", ["two", "paired", "card"])
def test_a_page_loads_with_no_error_and_no_request(browser, pages, name):
    page, events = visit(browser, pages / f"{name}.html", 1200)
    assert events == []
    assert page.locator("script, img").count() == 0
    text = page.inner_text("body")
    assert text.lower().startswith("not private" if name == "card" else "confidential")
    assert all(piece in text for piece in (NAME, DOLLARS, *LABELS[:3]))
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_plots_show_names_and_labels_as_text(browser, pages):
    page, _ = visit(browser, pages / "two.html", 1200)
    drawn = page.locator("svg text").all_text_contents()
    assert DOLLARS in drawn
    assert any(text.startswith("<script>") for text in drawn)
    assert page.locator("#columns ~ .gallery figure").count() == 4
    assert page.locator("#release-0 .curves figure").count() == 4
    assert page.locator("#release-0 .forest circle").count() == 6
    assert LABELS[1] in page.inner_text("#release-0 .forest")


def test_the_page_is_whole_in_a_frame_that_allows_no_script_and_no_request(browser, pages):
    (pages / "outer.html").write_text('<iframe sandbox src="two.html" width="900"></iframe>')
    page, events = visit(browser, pages / "outer.html", 1200)
    assert events == [(pages / "two.html").as_uri()]
    assert page.frame_locator("iframe").locator("#columns ~ .gallery figure").count() == 4


def test_the_browser_check_can_fail(browser, pages, tmp_path):
    page = (pages / "card.html").read_text(encoding="utf-8")
    (tmp_path / "bad.html").write_text(
        page.replace("<main>", '<main><img src="logo.png">'), "utf-8"
    )
    assert any("logo.png" in event for event in visit(browser, tmp_path / "bad.html", 1200)[1])


@pytest.mark.usefixtures("rough_fits")
def test_the_page_for_78_columns_is_small(tmp_path, monkeypatch):
    monkeypatch.setattr(contrasts, "_WIDTH", 4)  # So few rows show none, and the search is slow.
    codes = np.random.default_rng(0).integers(20, size=(78, 200))
    table = pl.DataFrame({f"a rather long name {j}": column for j, column in enumerate(codes)})
    tabveil.audit(table[:100], table[100:]).save(tmp_path / "wide.html")
    assert (tmp_path / "wide.html").read_text(encoding="utf-8").count(
        "<title>a rather"
    ) == 78 * 79 / 2
    assert (tmp_path / "wide.html").stat().st_size < 2_000_000
