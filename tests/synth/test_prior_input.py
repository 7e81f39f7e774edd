"""A prior is an input, and no way round the promise."""

import shutil
import sqlite3
from unittest import mock

import numpy as np
import polars as pl
import pytest

import tabveil
from support.runs import CLINIC_SCHEMA, clinic, synth
from tabveil import TabveilError
from tabveil.privacy.accountant import rounded_up
from tabveil.runtime import limits
from tabveil.synth.run import synthesis, trees

ACCEPTED, SHARED, HIDDEN = "accepted", "holds many of the private rows", "noise hides whether"


def survey(rows=4000, seed=0):
    """Nearly every row is unique. Each year numbers its people from 1."""
    rng = np.random.default_rng(seed)
    return clinic(rows, seed).with_columns(
        serial=np.arange(rows),
        year=2000 + seed,
        income=rng.lognormal(6, 1, rows).round(1),
        seen=pl.Series(rng.integers(18_000, 18_060, rows)).cast(pl.Date),
        job=pl.Series(rng.choice(["Clerk", "Nurse", "Cook", ""], rows)).replace("", None),
    )


@pytest.fixture
def verdict(monkeypatch):
    """The refusal, or ACCEPTED if a run gets past the test."""

    def verdict(data, prior, epsilon=1.0, **options):
        with pytest.raises(TabveilError) as refusal:
            synth(data, epsilon, prior=prior, **options)
        return str(refusal.value)

    for module, step in ((synthesis, "_of_table"), (trees, "extents_of")):
        monkeypatch.setattr(module, step, mock.Mock(side_effect=TabveilError(ACCEPTED)))
    return verdict


@pytest.mark.parametrize("option", ["output", "save", "card", "ledger"])
def test_no_output_overwrites_the_prior(option, tmp_path):
    clinic(50).write_csv(public := tmp_path / "public.csv")
    before = public.read_bytes()
    with pytest.raises(TabveilError, match="would overwrite an input"):
        synth(clinic(100), prior=public, **{option: public})
    assert public.read_bytes() == before


def test_the_data_as_its_own_prior_is_refused_for_nothing(verdict, tmp_path):
    (frame := clinic(50)).write_csv(file := tmp_path / "a.csv")
    (link := tmp_path / "b.csv").hardlink_to(file)
    database = sqlite3.connect(db := tmp_path / "c.db")
    for name, seed in (("now", 0), ("before", 1)):
        clinic(seed=seed).to_pandas().to_sql(name, database, index=False)
    database.close()
    ledger = tmp_path / "ledger"
    for data, prior, table in ((frame, frame, None), (file, link, None), (db, db, "now")):
        assert "private data itself" in verdict(data, prior, table=table, ledger=ledger)
    assert not ledger.exists()
    assert verdict(db, f"sqlite:///{db}?table=before", table="now") == ACCEPTED


DISGUISES = {
    "shuffled": lambda x: x.sample(fraction=1, shuffle=True, seed=1),
    "a fifth of it": lambda x: x.tail(800),
    "among many others": lambda x: pl.concat([survey(20_000, 5), x]),
    "a fifth in common": lambda x: pl.concat([x.head(800), survey(3200, 5)]),
    "fewer columns": lambda x: x.select("age", "income", "ward"),
    "more columns": lambda x: x.with_columns(weight=pl.col("income") * 2),
    "other names and ids": lambda x: x.with_columns(pl.col("serial").reverse(), year=1).rename(
        str.upper
    ),
    "one column in bands": lambda x: x.with_columns(pl.col("age") // 10 * 10),
    "other types": lambda x: x.with_columns(
        pl.col("age", "income").cast(pl.Float32),
        pl.col("seen").dt.strftime("%d/%m/%Y"),
        pl.col("job").str.to_uppercase().fill_null("NA"),
    ),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_prior_that_shares_many_rows_is_refused(disguise, verdict):
    assert SHARED in verdict(survey(), DISGUISES[disguise](survey()))


@pytest.mark.parametrize(("rows", "epsilon"), [(150, 1), (600, 1), (3000, 0.3)])
def test_a_recoded_column_hides_no_small_copy(rows, epsilon, verdict):
    private = survey(rows)
    for seed, column in enumerate(["age", "income", "visits"]):
        assert SHARED in verdict(
            private, private.with_columns(pl.col(column) + 100), epsilon, seed=seed
        )
    assert verdict(private, survey(rows, 1), epsilon) == ACCEPTED


def test_a_cap_hides_no_copy_with_other_ids_or_in_another_order(verdict):
    def visits(seed):
        return survey(9000, seed).with_columns(id=pl.col("serial") // 15).drop("serial")

    private, unit = visits(0), {"person": "id", "max_rows": 2}
    for copy in (private.with_columns(pl.col("id") + 7777), private.sort("seen")):
        assert SHARED in verdict(private, copy, **unit)
    assert verdict(private, visits(1), **unit) == ACCEPTED
    few = private.select("id", "ward", "age")
    assert SHARED in verdict(few, few.clone(), 10, **unit)


def test_the_input_of_an_earlier_run_is_refused_for_nothing(verdict, tmp_path):
    for seed, name in enumerate(("before.csv", "now.csv")):
        survey(1000, seed).write_csv(tmp_path / name)
    before, now, ledger = (tmp_path / x for x in ("before.csv", "now.csv", "ledger"))
    for data in (before, survey(1000, 2)):
        assert verdict(data, None, ledger=ledger) == ACCEPTED
    assert "was the private input of a run" in verdict(now, before, ledger=ledger)
    assert len(tabveil.ledger(ledger).runs) == 2
    assert verdict(now, survey(1000, 3), ledger=ledger) == ACCEPTED


def test_a_copy_is_found_in_another_dialect_and_in_parts(verdict, tmp_path, monkeypatch):
    survey().write_csv(private := tmp_path / "a.csv", separator=";", decimal_comma=True)
    survey().write_csv(public := tmp_path / "b.csv")
    monkeypatch.setattr(limits, "BLOCK_CHARACTERS", 50_000)
    monkeypatch.setattr(limits, "HELD_CELLS", 1000)
    assert SHARED in verdict(private, public)


@pytest.mark.parametrize("epsilon", [0.3, 1, 30])
@pytest.mark.parametrize("columns", [1, 2, 4, 9])
def test_rows_that_are_shared_by_chance_are_no_ground(columns, epsilon, verdict):
    private = survey()[:, :columns]
    for seed, rows in enumerate([400, 4000, 20_000], 1):
        assert verdict(private, survey(rows, seed)[:, :columns], epsilon, seed=seed) == ACCEPTED


def test_a_prior_with_a_large_group_that_the_private_table_lacks(verdict):
    def ages(seed):
        return survey(700, seed).select("age", "seen")

    children = pl.DataFrame({"age": [5] * 2000})
    assert verdict(ages(0), pl.concat([ages(1), children], how="diagonal"), 30) == ACCEPTED


def test_a_copy_with_few_columns_is_refused(verdict):
    assert SHARED in verdict(clinic(), clinic().reverse())
    assert SHARED in verdict(clinic()[:, :2], clinic()[:, :2], 3)


def test_a_small_epsilon_lets_no_copy_through(verdict):
    for seed, epsilon in enumerate([0.001, 0.01, 0.03, 0.1, 0.3]):
        assert verdict(survey(1000), survey(1000), epsilon, seed=seed) != ACCEPTED
    assert HIDDEN in verdict(survey(1000), survey(1000, 1), 0.01)
    assert verdict(survey(1000), survey(1000, 1), 0.2) == ACCEPTED


def linked(seed):
    rows = survey(6000, seed).with_columns(id=pl.col("serial") // 3).drop("serial", "year")
    people = rows.unique("id", keep="first").select("id", "ward", "smoker").sort("id")
    return {"people": people, "visits": rows.drop("ward", "smoker")}


TREE = {"tables": {"people": {"key": "id"}, "visits": {"parent": "people", "link": "id"}}}


def test_linked_and_long_tables_are_tested_too(verdict):
    for seed, expected in enumerate([SHARED, ACCEPTED]):
        assert expected in verdict(linked(0), linked(seed), schema=TREE)
        for unit in ({"order": "seen"}, {"max_rows": 2}):
            visits = linked(0)["visits"], linked(seed)["visits"]
            assert expected in verdict(*visits, person="id", **unit)


def test_a_prior_of_another_shape_or_with_nothing_in_common(verdict):
    assert "the prior is one table" in verdict(linked(0), clinic(9), schema=TREE)
    assert "the prior is linked tables" in verdict(clinic(9), linked(0))
    assert "none of the data's columns" in verdict(clinic(9), pl.DataFrame({"x": [1]}))
    assert "has no rows" in verdict(clinic(9), clinic(0))
    named, nameless = (clinic(9).with_columns(id=x) for x in (pl.int_range(9), pl.lit("")))
    assert "no rows with an id" in verdict(named, nameless, person="id", max_rows=2)


def test_a_refusal_costs_only_the_test_and_says_so(tmp_path):
    survey().write_parquet(private := tmp_path / "a.parquet")
    copy, ledger = shutil.copy(private, tmp_path / "b.parquet"), tmp_path / "ledger"
    with pytest.raises(TabveilError, match="would pass the cap"):
        synth(private, prior=copy, ledger=ledger, cap=0.9)
    assert not tabveil.ledger(ledger).runs
    with pytest.raises(TabveilError, match=SHARED) as refusal:
        synth(private, 0.8, prior=copy, ledger=ledger, output=tmp_path / "out.csv")
    (run,) = tabveil.ledger(ledger).runs
    assert (run.command, run.prior, run.outputs) == ("prior test", str(copy.resolve()), ())
    assert 0.06 < run.epsilon < 0.08 and run.threshold_delta == 0
    assert refusal.value.__notes__[0].startswith(f"Only epsilon {rounded_up(run.epsilon)}, for the")


def test_the_test_is_on_disk_before_its_count(tmp_path, monkeypatch):
    monkeypatch.setattr(synthesis.Curator, "shared", mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        synth(clinic(100), prior=clinic(100, 1), ledger=tmp_path / "l")
    assert [x.command for x in tabveil.ledger(tmp_path / "l").runs] == ["prior test"]


def test_the_card_names_the_prior_and_what_earlier_releases_cost(tmp_path, rough_fits):
    def release(prior, schema=CLINIC_SCHEMA, **options):
        return synth(clinic(), schema=schema, prior=prior, **options)

    clinic(seed=1).write_csv(public := tmp_path / "last & least.csv")
    drafted = CLINIC_SCHEMA | {"draft": {"reviewed": True}}
    first = release(public, drafted, ledger=tmp_path / "l", save=tmp_path / "first.tvl")
    card = first.card()
    assert "last &amp; least.csv" in card and "does not protect it" in card
    assert str(tmp_path) not in card
    (run,) = tabveil.ledger(tmp_path / "l").runs
    assert (run.command, run.epsilon) == ("synth", 1)
    counted = release(tmp_path / "first.tvl", ledger=tmp_path / "l")
    assert not counted.guarantee.prior.uncounted and counted.guarantee.total.runs == 2
    assert counted.guarantee.schema_drafted
    with pytest.warns(
        tabveil.TabveilWarning, match="in the data of both, the total is epsilon 1.7"
    ):
        apart = release(counted)
    assert "the total is epsilon 1.7" in apart.card()
