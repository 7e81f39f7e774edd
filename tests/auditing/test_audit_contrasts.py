"""A contrast that a release reverses or invents is named, and one that luck made is not."""

import numpy as np
import polars as pl
import pytest

import tabveil
from support.audits import audited, findings, loaded, unfit
from tabveil.auditing.utility import contrasts

pytestmark = pytest.mark.usefixtures("rough_fits")

REGIONS = np.array(["north", "<b>south", "east"])
LINKS = {"tables": {"people": {"key": "id"}, "visits": {"parent": "people", "link": "id"}}}


def survey(seed, rows=6000, ill=(0.14, 0.06, 0.1), pay=(0, 0, 0), blank=(0, 0, 0)):
    """Each option has a figure for each region."""
    rng = np.random.default_rng(seed)
    region = rng.integers(3, size=rows)
    table = pl.DataFrame(
        {
            "region": REGIONS[region],
            "ill": np.where(rng.random(rows) < np.take(ill, region), "yes", "no"),
            "pay": rng.normal(100 + np.take(pay, region), 20).round(),
            "pet": rng.choice(["cat", "dog", "fish"], rows),
        }
    )
    answered = pl.Series(rng.random(rows) >= np.take(blank, region))
    return table.with_columns(pl.when(answered).then("pet"))


def search(real, release, person=None, asked=()):
    tables = loaded(real, {"release": release}, person=person)
    released = tables.releases[0]
    real, release = (x.select(tables.compared) for x in (tables.real, released.rows))
    return contrasts.of_table(real, release, released.owners, asked, np.random.default_rng(0))


def named(result):
    return [(x.state, x.column, x.value, x.by) for x in result.found + result.lost]


def test_a_reversed_table_is_named_everywhere_and_decides_the_verdict(tmp_path):
    real, wrong = survey(0), survey(1, ill=(0.06, 0.14, 0.1))
    releases = {"wrong": wrong, "fresh": survey(2)}
    audit = tabveil.audit(real, releases, limits={"max": {"reversed_contrasts": 0}})
    bad, fresh = audit.to_dict()["releases"]
    (found,) = bad["contrasts"]["found"]
    assert (found["state"], found["column"], found["by"]) == ("reversed", "ill", "region")
    assert (found["value"], found["groups"]) == ("yes", ["north", "<b>south"])
    audit.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<b>south" not in page and "region = &lt;b&gt;south</div>" in page
    for side, table in (("real", real), ("released", wrong)):
        groups = [table.filter(region=name)["ill"] == "yes" for name in found["groups"]]
        assert found[side]["values"] == pytest.approx([x.mean() for x in groups])
        assert found[side]["rows"] == [len(x) for x in groups]
        assert all(f"{x.mean():.1%}" in text for x in groups for text in (page, repr(audit)))
    assert (unfit(bad)["cross-tabulations"], bad["verdict"]["utility"]) == ("bad", "poor")
    assert [x["limits"][0]["value"] for x in (bad, fresh)] == [1, 0]
    assert audit.missed == ["reversed_contrasts"] and not unfit(fresh)


def test_an_invented_contrast_alone_makes_it_unfit_for_cross_tabulations():
    release = audited(survey(0), {"r": survey(1, pay=(0, 6, 0))})["r"]
    assert unfit(release) == {"cross-tabulations": "warn"}
    assert "The mean of pay is" in findings(release, "warn")
    assert [release["figures"][f"{x}_contrasts"] for x in ("reversed", "invented")] == [0, 1]


def test_means_are_in_the_columns_own_units():
    real, release = survey(0, pay=(5, 0, 0)), survey(1, pay=(-5, 0, 0))
    (found,) = search(real, release).found
    assert (found.state, found.column, found.value) == ("reversed", "pay", None)
    means = [release.filter(region=name)["pay"].mean() for name in found.groups]
    assert found.released.values == pytest.approx(means)


def test_a_mean_date_reads_as_a_date():
    day = pl.col("pay").cast(pl.Int32).cast(pl.Date)
    real, release = (survey(i, pay=(x, 0, 0)).with_columns(day) for i, x in enumerate((9, -9)))
    assert search(real, release).found[0].released.shown[0].startswith("1970-04-0")


@pytest.mark.parametrize(
    ("real", "state"), [((0.1, 0.3, 0.2), "reversed"), ((0, 0, 0), "invented")]
)
def test_missing_cells_are_an_outcome_though_the_real_column_has_none(real, state):
    result = search(survey(0, blank=real), survey(1, blank=(0.3, 0.1, 0.2)))
    assert named(result) == [(state, "pet", "(missing)", "region")]


def test_values_are_listed_before_missing_cells_unless_those_are_asked_about():
    real = survey(0, blank=(0.1, 0.5, 0.3))
    release = survey(1, ill=(0.06, 0.14, 0.1), blank=(0.5, 0.1, 0.3))
    assert [x.column for x in search(real, release).found] == ["ill", "pet"]
    assert [x.column for x in search(real, release, asked=["pet"]).found] == ["pet", "ill"]


def test_bands_of_a_number_are_groups_so_a_curve_turned_over_is_found():
    def table(seed, middle, ends):
        rng = np.random.default_rng(seed)
        age = rng.integers(20, 80, 6000)
        ill = rng.random(age.size) < np.where(abs(age - 50) < 15, middle, ends)
        return pl.DataFrame({"age": age, "ill": ill.astype(int)})

    result = search(table(0, 0.2, 0.1), table(1, 0.1, 0.2))
    assert named(result) == [("reversed", "ill", "1", "age")]


def test_a_gap_that_is_only_weaker_or_stronger_is_not_named():
    real = survey(0, ill=(0.4, 0.1, 0.25))
    for rates in ((0.7, 0.02, 0.35), (0.32, 0.17, 0.25)):
        assert named(search(real, survey(1, ill=rates))) == []


def test_one_relation_that_is_gone_is_named_though_the_others_keep_the_averages_good():
    real, gone = (
        x.with_columns(toy=pl.col("pet"), food=pl.col("pet"))
        for x in (survey(0, 3000, (0.25, 0.05, 0.15)), survey(1, 3000, (0.15, 0.15, 0.15)))
    )
    release = audited(real, {"r": gone})["r"]
    assert release["figures"]["relations_lost"] < 0.1 and not release["contrasts"]["found"]
    assert (unfit(release), release["figures"]["lost_contrasts"]) == (
        {"cross-tabulations": "warn"},
        1,
    )
    assert "loses a clear contrast" in findings(release, "warn")


def test_a_gap_too_small_to_matter_is_not_named_however_sure():
    def table(gap):
        rows = np.arange(200_000)
        return pl.DataFrame({"a": rows % 2, "b": rows // 2 % 1000 < 500 + gap * (rows % 2)})

    assert named(search(table(20), table(-20))) == []  # Nine standard errors apart.
    assert len(search(table(40), table(-40)).found) == 1


def test_samples_of_rare_and_skewed_columns_raise_no_alarm_whatever_their_sizes():
    rng, rows = np.random.default_rng(0), 12_000
    columns = {f"rare{j}": rng.random(rows) < 0.005 * (j + 1) for j in range(6)}
    columns |= {f"skewed{j}": rng.lognormal(0, 2.5, rows).round(2) for j in range(6)}
    whole = pl.DataFrame(columns | {f"code{j}": rng.integers(8, size=rows) for j in range(6)})
    for cut in (400, 6000, 11_600):
        result = search(whole[:cut], whole[cut:])
        assert result.compared > 5000 and named(result) == []


def visits(seed, people=300, each=40, rates=(0.3, 0.3)):
    """Both columns are traits of the person, so a person's further rows add nothing."""
    rng = np.random.default_rng(seed)
    sex = rng.integers(2, size=people)
    traits = {f"t{j}": rng.random(people) < np.take(rates, sex * (j == 0)) for j in range(5)}
    table = pl.DataFrame({"id": np.arange(people) + 1000 * seed, "sex": sex, **traits})
    return table[np.repeat(np.arange(people), each)]


def test_people_are_the_sample_where_they_are_known():
    real, fresh = visits(0), visits(1)
    assert search(real.drop("id"), fresh.drop("id")).found
    assert named(search(real, fresh, "id")) == named(search(real, fresh.drop("id"), "id")) == []
    turned = search(visits(0, rates=(0.15, 0.6)), visits(1, rates=(0.6, 0.15)), "id")
    assert [(x.state, {x.column, x.by}) for x in turned.found] == [("reversed", {"sex", "t0"})]


def test_one_released_person_with_many_rows_invents_nothing():
    real, fresh = (visits(seed, people=1000, each=1) for seed in (0, 1))
    heavy = pl.concat([fresh, *[fresh[:1]] * 600])
    assert search(real, heavy.drop("id"), "id").found
    assert named(search(real, heavy, "id")) == []


def database(seed, flu, count=(3, 3)):
    """Each option has a figure for each sex."""
    rng = np.random.default_rng(seed)
    sex = rng.integers(2, size=1200)
    owner = np.repeat(np.arange(sex.size), rng.poisson(np.take(count, sex)))
    why = np.where(rng.random(owner.size) < np.take(flu, sex[owner]), "flu", "cut")
    return {
        "people": pl.DataFrame({"id": np.arange(sex.size), "sex": np.array(["f", "m"])[sex]}),
        "visits": pl.DataFrame({"id": owner, "why": why}),
    }


def test_contrasts_across_a_link_are_named_and_decide_their_use(tmp_path):
    releases = {
        "fresh": database(1, (0.1, 0.3), (3.5, 2.5)),
        "wrong": database(2, (0.3, 0.1), (2.5, 3.5)),
    }
    audit = tabveil.audit(database(0, (0.1, 0.3), (3.5, 2.5)), releases, schema=LINKS)
    fresh, wrong = audit.to_dict()["releases"]
    assert fresh["figures"]["reversed_contrasts"] == fresh["figures"]["invented_contrasts"] == 0
    found = {
        error["aspect"]: (x["state"], {x["column"], x["by"]})
        for error in wrong["links"]["errors"]
        for x in error["contrasts"]["found"]
    }
    assert found["parents"] == ("reversed", {"people.sex", "why"})
    assert found["children"] == ("reversed", {"people.sex", "rows of visits"})
    assert found["ever"] == ("reversed", {"people.sex", "why"})
    assert wrong["figures"]["reversed_contrasts"] == 3
    assert unfit(wrong)["relating rows to their parents"] == "bad"
    assert "The rate of why = flu is" in repr(audit)
    audit.save(tmp_path / "report.html")
    assert "<div>people.sex = f</div>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_search_of_only_some_pairs_vouches_for_nothing(monkeypatch):
    monkeypatch.setattr(contrasts, "_WIDTH", 2)
    limits = {"max": {"reversed_contrasts": 0}}
    release = audited(survey(0, 1000), {"r": survey(1, 1000)}, limits=limits)["r"]
    assert not release["limits"][0]["met"] and "reversed_contrasts" in release["unmeasured"]
    assert "only neighbours" in findings(release, "unknown")
