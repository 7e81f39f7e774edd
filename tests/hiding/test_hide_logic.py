"""Totals, copies and skip patterns hold in a release, and give no secret away."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.hiding import hidden, problem_of, trips
from tabveil import TabveilError


def is_consistent(table):
    """All but the total, which has a gap."""
    return table.select(
        ((pl.col("zone") == "north") == (pl.col("code") == "N")).all()
        & ((pl.col("card") == "no") == pl.col("tip").is_null()).all()
    ).item()


def gaps(table):
    return (table["total"] - table["fare"] - table["tip"].fill_null(0) - table["toll"]).round(2)


@pytest.fixture(scope="module")
def mechanism():
    return hidden(trips(), sensitive="firm", distortion=1, method="transport")


def test_found_logic_holds_in_new_rows_and_a_total_that_is_off_no_longer_tells(mechanism):
    table = trips(2000, seed=1)
    release, second = mechanism.apply(table, seed=0), (table["firm"] == "b").to_numpy()
    assert (release["fare"] != table["fare"]).mean() > 0.2
    assert is_consistent(table) and is_consistent(release)
    assert (gaps(table).to_numpy()[second] != 0).mean() > 0.4
    assert (gaps(release) != 0).mean() < 0.02
    (found,) = mechanism.report.exposures
    assert found.after.auc < 0.6 < 0.85 < found.before.auc
    assert any(line.startswith("total = ") for line in mechanism.report.logic)


def test_logic_is_saved(mechanism, tmp_path):
    mechanism.save(tmp_path / "m.tvl")
    loaded, table = tabveil.load(tmp_path / "m.tvl"), trips(300, seed=1)
    assert loaded.apply(table, seed=4).equals(mechanism.apply(table, seed=4))
    assert loaded.report == mechanism.report
    with pytest.raises(TabveilError, match="needs a column 'total'"):
        loaded.apply(table.drop("total"))


def test_declared_logic_holds_and_uses_a_kept_number_that_is_new():
    columns = {"due": {"derived": "fare + toll"}, "tip": {"asked_if": "card = 'yes'"}}

    def table(rows, toll):
        whole = trips(rows).select("firm", "fare", "card", "tip", toll=pl.col("toll") + toll)
        return whole.with_columns(due=(pl.col("fare") + pl.col("toll")).round(2))

    options = {"keep": "toll", "schema": {"columns": columns}, "method": "transport"}
    new = table(300, 0.3)
    release = hidden(table(600, 0), sensitive="firm", distortion=1, **options).apply(new, seed=0)
    assert (release["fare"] != new["fare"]).mean() > 0.2
    assert (release["due"] - release["fare"] - release["toll"]).abs().max() < 1e-9
    assert release.filter(card="no")["tip"].is_null().all()


def test_a_total_is_worked_out_from_its_parts_unless_it_is_kept():
    table = trips(600).select("firm", "fare", "toll", total=pl.col("fare") + pl.col("toll"))
    assert [x.field.name for x in problem_of(table, "firm").roles.logic] == ["total"]
    (part,) = problem_of(table, "firm", "total").roles.logic
    assert part.expression.text.startswith('"total" - ')


def test_products_and_spans_are_found_and_unrelated_columns_have_no_logic():
    rng = np.random.default_rng(0)
    weight, height = rng.normal(75, 12, 500).round(1), rng.normal(170, 9, 500).round(1)
    start = rng.uniform(0, 1e5, 500).round(1)
    table = pl.DataFrame({"x": rng.integers(2, size=500), "kg": weight, "cm": height, "at": start})
    assert problem_of(table, "x").roles.logic == ()
    more = {"bmi": (1e4 * weight / height**2).round(2), "end": start + rng.integers(1, 90, 500)}
    logic = problem_of(
        table.with_columns(**more).with_columns(pl.col("end").round(1)), "x"
    ).roles.logic
    tied = {frozenset(f.name for f in (x.field, *x.inputs)) for x in logic}
    assert tied == {frozenset(["bmi", "kg", "cm"]), frozenset(["at", "end"])}
