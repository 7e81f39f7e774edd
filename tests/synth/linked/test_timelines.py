"""What happens when: across a person's tables, since an ancestor's date, and on a schedule."""

import itertools

import numpy as np
import polars as pl
import pytest

import tabveil
from support.quick import quick_fits
from support.runs import synth
from tabveil import TabveilWarning
from tabveil.synth.stored import saving

PEOPLE = 4000
LINKS = {"patients": {"key": "id"}} | {x: {"parent": "patients"} for x in ("drugs", "visits")}


def dates(days):
    return (
        pl.Series(np.asarray(days, float) + 16_000, nan_to_null=True).cast(pl.Int32).cast(pl.Date)
    )


def hospital():
    """A cough gets syrup on the day and pain gets pills, after which half bleed within ten days."""
    rng = np.random.default_rng(0)
    joined, life = rng.integers(0, 2000, PEOPLE), rng.integers(100, 2000, PEOPLE)
    who = np.repeat(np.arange(PEOPLE), rng.poisson(np.minimum(life, 1000) / 300))
    end = joined + np.minimum(life, 1000)
    day, kind = (
        rng.integers(joined[who], end[who]),
        rng.choice(["cough", "pain", "check"], who.size),
    )
    bled = day + rng.integers(1, 10, who.size)
    bleeds = (kind == "pain") & (rng.random(who.size) < 0.5) & (bled <= end[who])
    visits = pl.concat(
        [
            pl.DataFrame({"id": who, "day": dates(day), "kind": kind}),
            pl.DataFrame({"id": who, "day": dates(bled), "kind": "bleed"}).filter(bleeds),
        ]
    )
    drugs = visits.filter(pl.col("kind").is_in(["cough", "pain"]))
    hours = pl.Series(rng.integers(8 * 3600, 18 * 3600, len(drugs)) * 10**6).cast(pl.Duration("us"))
    drugs = drugs.select(
        "id",
        at=pl.col("day").cast(pl.Datetime) + hours,
        drug=pl.col("kind").replace({"cough": "syrup", "pain": "pills"}),
    )
    died = dates(np.where(life < 1000, end, np.nan))
    patients = pl.DataFrame({"id": range(PEOPLE), "joined": dates(joined), "died": died})
    return {"patients": patients, "drugs": drugs, "visits": visits}


REAL = hospital()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saves")


@pytest.fixture(scope="module")
def release(folder):
    """With only the links declared. Each save goes to a file of its own."""
    numbers, save = itertools.count(), saving.save
    with quick_fits(12_000, 20), pytest.MonkeyPatch.context() as patch:
        patch.setattr(saving, "save", lambda _, x: save(folder / f"{next(numbers)}.tvl", x))
        return synth(REAL, 20.0, schema={"tables": LINKS}, save=folder / "release.tvl")


@pytest.fixture(scope="module")
def fake(release):
    return release.sample(seed=0)


def followed(drug, kind, low, high):
    """The share of a drug's rows with such a visit so many days later."""

    def share(tables):
        given = tables["drugs"].filter(drug=drug).with_row_index()
        lag = (pl.col("day") - pl.col("at").dt.date()).dt.total_days()
        pairs = given.join(tables["visits"].filter(kind=kind), on="id")
        return pairs.filter(lag.is_between(low, high))["index"].n_unique() / len(given)

    return share


def since_joining(level):
    days = (pl.col("day") - pl.col("joined")).dt.total_days().quantile(level)
    return lambda t: t["visits"].join(t["patients"], on="id").select(days).item()


FIGURES = {
    "syrup on the day of a cough": (followed("syrup", "cough", 0, 0), 0.1),
    "no syrup for pain": (followed("syrup", "pain", 0, 0), 0.05),
    "a bleed soon after pills": (followed("pills", "bleed", 1, 30), 0.15),
    "and not after syrup": (followed("syrup", "bleed", 1, 30), 0.08),
    "early visits": (since_joining(0.1), 25),
    "late visits": (since_joining(0.9), 40),
    "office hours": (lambda t: t["drugs"]["at"].dt.hour().is_between(8, 17).mean(), 0.05),
    "rows": (lambda t: len(t["visits"]) / len(t["patients"]), 0.15),
}


@pytest.mark.parametrize("name", FIGURES)
def test_timing_survives(fake, name):
    figure, slack = FIGURES[name]
    assert figure(fake) == pytest.approx(figure(REAL), abs=slack)


def test_nothing_comes_before_joining_or_after_death(fake):
    assert (fake["patients"]["died"] >= fake["patients"]["joined"]).all()
    for rows in (fake["visits"], fake["drugs"].select("id", day=pl.col("at").dt.date())):
        rows = rows.join(fake["patients"], on="id")
        assert rows["day"].null_count() < 0.01 * len(rows) < rows["died"].count()
        assert (rows["day"] >= rows["joined"]).all()
        assert (rows["day"] <= rows["died"]).all()


def test_a_saved_timeline_draws_alike_and_in_order(release, fake, tmp_path):
    release.save(tmp_path / "r.tvl")
    loaded = tabveil.load(tmp_path / "r.tvl").sample(seed=0)
    assert all(x.equals(fake[name]) for name, x in loaded.items())
    assert fake["drugs"].select(pl.col("at").diff().over("id").min().dt.total_seconds()).item() >= 0


def test_a_run_can_be_finished_from_what_it_had_saved_at_any_step(folder, release):
    """The file as it stood after the patients, the drugs, all columns, and the timeline."""
    saves, spent = sorted(folder.glob("?.tvl")), []
    for path in saves[:4]:
        stopped = tabveil.load(path)
        with pytest.warns(
            TabveilWarning, match="stopped before it had measured all of drugs, visits"
        ):
            fake = stopped.sample(500, seed=0)
        assert len(fake["visits"]) / 500 == pytest.approx(len(REAL["visits"]) / PEOPLE, rel=0.2)
        assert set(fake["drugs"]["id"]) <= set(fake["patients"]["id"])
        spent.append(len(stopped.guarantee.charges))
        assert stopped.guarantee.charges == release.guarantee.charges[: spent[-1]]
    assert spent == sorted(set(spent))
    assert followed("syrup", "cough", 0, 0)(fake) > 0.15 and "bleed" in fake["visits"]["kind"]


def test_a_visit_keeps_its_schedule_within_days():
    rng, ids = np.random.default_rng(0), np.arange(10_000) // 4
    days = rng.integers(0, 900, 2500)[ids] + 42 * (np.arange(ids.size) % 4)
    real = pl.DataFrame({"id": ids, "on": dates(days + rng.integers(-1, 2, ids.size))})
    with quick_fits(3000, 4):
        fake = synth(real, 2.0, person="id", order="on").sample(seed=0)
    steps = pl.col("on").diff().over("id").dt.total_days()
    assert fake.select(steps.is_between(39, 45).mean()).item() > 0.97


def test_the_tables_of_a_timeline_may_come_smallest_first():
    rng, names = np.random.default_rng(0), {"few": 1, "some": 2, "many": 3}
    real = {"people": pl.DataFrame({"id": range(600)})}
    for name, each in names.items():
        ids = np.repeat(np.arange(600), rng.poisson(each, 600))
        real[name] = pl.DataFrame({"id": ids, "day": rng.integers(0, 500, ids.size)})
    links = {"people": {"key": "id"}} | {x: {"parent": "people", "order": "day"} for x in names}
    with quick_fits(1000, 3):
        fake = synth(real, 50.0, schema={"tables": links}).sample(seed=0)
    assert {x: len(fake[x]) / len(fake["people"]) for x in names} == pytest.approx(names, rel=0.15)


def test_statements_come_on_the_first_of_each_month():
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(2500), rng.integers(2, 6, 2500))
    real = pl.DataFrame({"id": ids, "month": rng.integers(0, 48, 2500)[ids]})
    month = pl.col("month") + pl.int_range(pl.len()).over("id")
    real = real.select("id", on=pl.date(2020 + month // 12, month % 12 + 1, 1))
    with quick_fits():
        fake = synth(real, 3.0, person="id", order="on").sample(seed=0)
    months = (pl.col("on").dt.year() * 12 + pl.col("on").dt.month()).diff().over("id")
    assert (fake["on"].dt.day() == 1).mean() > 0.99
    assert fake.select((months == 1).mean()).item() > 0.98


def test_a_grandchild_sees_the_persons_other_tables_and_earlier_visits():
    """A visit's code has no date. Gout gets its drug on the day, and a patient has one allergy."""
    rng, ids = np.random.default_rng(0), np.arange(4500) // 3
    visits = pl.DataFrame({"id": ids, "day": rng.integers(0, 900, ids.size)}).with_row_index("no")
    allergies = rng.choice(["nuts", "dust", "cats", "eggs"], 1500)[ids]
    code = np.where(rng.random(ids.size) < 0.3, "gout", allergies)
    real = {
        "patients": pl.DataFrame({"id": range(1500)}),
        "visits": visits,
        "drugs": visits.filter(code == "gout").drop("no"),
        "codes": visits.select("no", code=code),
    }
    dated = {"parent": "patients", "order": "day"}
    links = {"patients": {"key": "id"}, "visits": dated | {"key": "no"}, "drugs": dated}
    with quick_fits(4000, 12):
        release = synth(real, 30.0, schema={"tables": links | {"codes": {"parent": "visits"}}})
    fake = release.sample(seed=0)
    coded = fake["codes"].join(fake["visits"], on="no")
    assert (coded.join(fake["drugs"], on=["id", "day"])["code"] == "gout").mean() > 0.9
    kinds = coded.filter(pl.col("code") != "gout").group_by("id").agg(pl.col("code").n_unique())
    assert (kinds["code"] == 1).mean() > 0.85  # Unrelated visits give 0.38.


def test_the_tables_below_a_visit_keep_its_day():
    rng, ids = np.random.default_rng(0), np.arange(2000) // 2
    visits = pl.DataFrame({"no": range(2000), "id": ids, "day": dates(rng.integers(0, 900, 2000))})
    below = {x: visits.sample(1500, seed=i).drop("id") for i, x in enumerate(("drugs", "labs"))}
    links = {"patients": {"key": "id"}, "visits": {"parent": "patients", "key": "no"}}
    links |= {x: {"parent": "visits"} for x in below}
    real = {"patients": pl.DataFrame({"id": range(1000)}), "visits": visits} | below
    with quick_fits(1000, 3):
        fake = synth(real, 30.0, schema={"tables": links}).sample(seed=0)
    for name in below:
        assert (
            len(fake[name].join(fake["visits"], on=["no", "day"])) > 0.98 * len(fake[name]) > 1300
        )
