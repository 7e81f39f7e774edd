"""Numbers that move along a history, and logic across rows and tables, found or declared."""

import json
import zipfile

import numpy as np
import polars as pl
import pytest

import tabveil
from support.quick import quick_fits
from support.runs import synth
from tabveil.runtime.errors import InputError, SchemaError, SettingError

PEOPLE = 1500
LINKS = {"people": {"key": "id"}, "stays": {"parent": "people", "order": "start"}}
DAYS, YEAR = (lambda x: x.dt.total_days()), 365.25


def dates(days):
    return pl.Series(np.asarray(days) + 16_000).cast(pl.Int32).cast(pl.Date)


def before(name):
    return pl.col(name).shift().over("id")


def hospital():
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(PEOPLE), rng.integers(1, 6, PEOPLE))

    def running(steps):
        return pl.DataFrame({"id": who, "x": steps}).select(pl.col("x").cum_sum().over("id"))["x"]

    nights, fee = rng.integers(1, 60, who.size), rng.integers(10, 200, who.size)
    end = running(nights + rng.geometric(0.02, who.size)) + rng.integers(0, 1500, PEOPLE)[who]
    born, paid = rng.integers(-30_000, -7000, PEOPLE), rng.integers(1, 91, who.size)
    town, way = rng.choice(list("ABCDEF"), PEOPLE), rng.choice(["in", "out"], who.size)
    sex, ward = rng.choice(["f", "m"], PEOPLE), rng.choice(["birth", "breast", "heart"], who.size)
    ward[(sex[who] == "m") & ((ward == "birth") | (rng.random(who.size) < 0.9))] = "heart"
    stays = {
        "id": who,
        "start": dates(end - nights),
        "end": dates(end),
        "town": town[who],
        "age": ((end - nights - born[who]) // YEAR).cast(int),
        "kilos": (rng.normal(80, 15, PEOPLE)[who] + running(rng.normal(0, 1, who.size))).round(1),
        "fee": fee,
        "miles": running(rng.integers(0, 3000, who.size)),
        "paid": paid,
        "way": way,
        "balance": rng.integers(500, 5000, PEOPLE)[who]
        + running(np.where(way == "in", paid, -paid)),
        "ward": ward,
        "pulse": rng.normal(70, 10, who.size).round(),
    }
    people = {"id": range(PEOPLE), "born": dates(born), "town": town, "sex": sex}
    people |= {"total": np.bincount(who, fee).astype(int), "stays": np.bincount(who)}
    people |= {"resting": rng.normal(70, 10, PEOPLE).round()}
    return {"people": pl.DataFrame(people), "stays": pl.DataFrame(stays)}


REAL = hospital()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    with quick_fits(1500, 3):
        release = synth(
            REAL | {"stays": REAL["stays"].drop("ward")}, 80.0, schema={"tables": LINKS}
        )
    release.save(path := tmp_path_factory.mktemp("across") / "release.tvl")
    return path


@pytest.fixture(scope="module")
def drawn(saved):
    tables = tabveil.load(saved).sample(seed=1)
    return tables["stays"].join(tables["people"], on="id", suffix="_above", maintain_order="left")


@pytest.mark.parametrize(
    "holds",
    [
        pl.col("town") == pl.col("town_above"),
        pl.col("age") == DAYS(pl.col("start") - pl.col("born")) // YEAR,
        pl.col("balance")
        == before("balance") + pl.col("paid") * (2 * (pl.col("way") == "in").cast(int) - 1),
        pl.col("start") >= before("end"),
        pl.col("miles") >= before("miles"),
        pl.col("total") == pl.col("fee").sum().over("id"),
        pl.col("stays") == pl.len().over("id"),
    ],
    ids=["copy", "age", "balance", "no overlap", "meter", "sum", "count"],
)
def test_what_holds_in_every_real_row_is_found(holds, drawn):
    assert drawn.select(holds.mean()).item() > 0.995


def test_a_weight_drifts_and_keeps_its_spread(drawn):
    moves = (pl.col("kilos") - before("kilos")).abs()
    assert drawn.select(moves.median()).item() == pytest.approx(0.67, abs=0.15)
    assert drawn["kilos"].std() == pytest.approx(15, abs=1.5)


def test_columns_that_only_look_alike_stay_apart(saved, drawn):
    for other in (pl.col("resting"), before("pulse")):
        assert abs(drawn.select(pl.corr("pulse", other)).item()) < 0.1
    assert "follows" not in tabveil.load(saved).notes["stays.pulse"]


def test_a_code_for_one_sex_is_kept_to_it_and_a_rare_one_is_not():
    tables = {
        "people": REAL["people"].select("id", "sex"),
        "stays": REAL["stays"].select("id", "ward"),
    }
    with quick_fits(1500, 3):
        release = synth(tables, 10.0, schema={"tables": LINKS | {"stays": {"parent": "people"}}})
    tables = release.sample(rows=20_000, seed=1)
    men = tables["stays"].join(tables["people"], on="id").filter(sex="m")["ward"]
    assert not (men == "birth").any()
    assert (men == "breast").mean() == pytest.approx(0.033, abs=0.015)


def test_a_total_cannot_be_given(saved):
    with pytest.raises(SettingError, match="worked out from the rows below"):
        tabveil.load(saved).sample(given={"stays": 2})


@pytest.mark.parametrize(
    "damage",
    [
        lambda x: x["changes"][0].update(column="gone"),
        lambda x: x["changes"][-1]["base"]["terms"][0][1]["of"].update(column="gone"),
        lambda x: x["changes"][-1]["scale"][0].update(weight=-1),
        lambda x: x["logic"][0].update(rules=["LAG("]),
    ],
)
def test_a_damaged_change_is_refused_at_load(damage, saved, tmp_path):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "bad.tvl", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if name.endswith(".json"):
                damage((manifest := json.loads(data))["members"][1])
                data = json.dumps(manifest)
            new.writestr(name, data)
    with pytest.raises(InputError):
        tabveil.load(tmp_path / "bad.tvl")


def with_rules(*rules):
    """None of them holds in the real rows, so only the declaration can make them hold."""
    deaths = REAL["stays"].group_by("id", maintain_order=True).agg(died=pl.col("start").median())
    tables = {
        "people": REAL["people"].select("id", "resting", "total"),
        "stays": REAL["stays"].select("id", "start", "fee", "paid", "pulse"),
        "deaths": deaths.with_columns(pl.col("died").cast(pl.Date) + pl.duration(days=200))[::3],
    }
    tables = {name: x.filter(pl.col("id") < 900) for name, x in tables.items()}
    links = LINKS | {"deaths": {"parent": "people", "key": "id"}}
    with quick_fits(1000, 2):
        return synth(tables, 40.0, schema={"tables": links, "rules": {"always": list(rules)}})


@pytest.mark.filterwarnings("ignore:The data hardly ever")
def test_declared_rules_reach_the_row_before_a_total_and_a_sibling():
    tables = with_rules(
        "pulse >= LAG(pulse) - 15",
        "total = SUM(stays.fee + 2)",
        "SUM(paid) <= resting + 250",
        "stays.start <= deaths.died",
    ).sample(seed=1)
    rows = tables["stays"].join(tables["people"], on="id", maintain_order="left")
    rows = rows.join(tables["deaths"], on="id", how="left", maintain_order="left")
    held = rows.select(
        lag=pl.col("pulse") >= before("pulse") - 15,
        total=pl.col("total") == (pl.col("fee") + 2).sum().over("id"),
        limit=pl.col("paid").sum().over("id") <= pl.col("resting") + 250,
        sibling=pl.col("start") <= pl.col("died"),
    )
    assert all(x.all() and x.count() > 500 for x in held)
    assert len(rows) == pytest.approx(3 * 900, rel=0.1)


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        (["SUM(fee) = 100"], "a column of the parent alone on one side"),
        (["fee > LAG(fee, 2)"], "LAG takes one column"),
        (["fee > LAG(resting)"], "inside LAG"),
        (["total > LAG(total)"], "a table that has a parent"),
        (["total = SUM(fee)", "total > resting"], "Write that total in its place"),
    ],
)
def test_a_rule_that_cannot_be_met_is_refused(rules, said):
    with pytest.raises(SchemaError, match=said):
        with_rules(*rules)


def test_a_long_table_takes_such_rules_too():
    table = REAL["stays"].select("id", "start", "fee", "paid", owed=pl.col("fee") * 3)
    rules = {"always": ["paid = LAG(paid) + 1", "owed = SUM(fee)"]}
    with quick_fits(1000, 2):
        release = synth(table[:2000], 40.0, person="id", order="start", schema={"rules": rules})
    rows = release.sample(seed=1).filter(pl.col("id") != pl.col("id").last())
    assert rows.select((pl.col("paid") == before("paid") + 1).all()).item()
    assert rows.select((pl.col("owed") == pl.col("fee").sum().over("id")).all()).item()


@pytest.mark.parametrize("rules", [[], ["LAG(state) <> 'dead'"]], ids=["found", "declared"])
def test_a_final_state_is_a_last_row_and_stays_as_common(rules):
    rng = np.random.default_rng(0)
    real = pl.DataFrame({"id": np.repeat(np.arange(2000), rng.integers(1, 5, 2000))})
    real = real.with_columns(year=2000 + pl.int_range(pl.len()).over("id"))
    dies = real["id"].is_last_distinct().to_numpy() & (real["id"].to_numpy() % 3 == 0)
    real = real.with_columns(state=np.where(dies, "dead", rng.choice(["ill", "well"], len(real))))
    schema = {"rules": {"always": rules}}
    with quick_fits():
        release = synth(real, 10.0, seed=1, person="id", order="year", schema=schema)
    fake = release.sample(seed=0)
    assert not fake.select((before("state") == "dead").any()).item()
    assert (fake["state"] == "dead").mean() == pytest.approx(dies.mean(), abs=0.03)
