import json
import sqlite3

import polars as pl
import pytest

import tabveil
from support.audits import findings, unfit
from support.clinic_tables import LINKS, clinic, dealt, long_table, renumbered
from support.quick import rough
from support.shell import command
from tabveil import TabveilError
from tabveil.runtime import limits

pytestmark = pytest.mark.usefixtures("rough_fits")

REAL, HOLDOUT, FRESH = clinic(700, 0), clinic(400, 1), renumbered(clinic(700, 2))
NARROW = {"tables": LINKS["tables"] | {"labs": {"drop": True}}}


def by_name(audit):
    return {release["name"]: release for release in audit.to_dict()["releases"]}


def lost(release, aspect, table):
    errors = release["links"]["errors"]
    return next(x["lost"] for x in errors if (x["aspect"], x["table"]) == (aspect, table))


@pytest.fixture(scope="module")
@rough()
def audit():
    releases = {"fresh": FRESH, "dealt": dealt(FRESH), "copy": renumbered(REAL)}
    ceilings = {"max": {"links_lost": 0.6, "person_copies": 0.01, "tv2": 0.3}}
    return tabveil.audit(REAL, releases, holdout=HOLDOUT, schema=LINKS, limits=ceilings)


def test_a_fresh_sample_is_good_on_links_and_does_not_leak(audit):
    fresh = by_name(audit)["fresh"]
    assert (fresh["verdict"]["links"], fresh["verdict"]["risk"]) == ("good", "none_found")
    assert all(limit["met"] for limit in fresh["limits"])
    assert fresh["figures"]["broken_links"] == fresh["figures"]["repeated_keys"] == 0
    for errors in fresh["links"]["measures"].values():
        assert 0.4 < errors["release"] / errors["real_sample"] < 2
    assert fresh["figures"]["tv2"] == max(
        x["figures"]["tv2"] or 0 for x in fresh["tables"].values()
    )
    assert [x["columns"] for x in fresh["tables"]["labs"]["utility"]["columns"]] == [["value"]]


def test_children_dealt_out_at_random_are_poor_though_each_table_is_right(audit):
    fresh, random = (by_name(audit)[name] for name in ("fresh", "dealt"))
    assert (random["verdict"]["links"], random["verdict"]["utility"]) == ("poor", "poor")
    assert random["figures"]["tv2"] == fresh["figures"]["tv2"]
    for place in [
        ("parents", "visits"),
        ("parents", "labs"),
        ("siblings", "visits"),
        ("ever", None),
    ]:
        assert lost(fresh, *place) < 0.25 < 0.75 < lost(random, *place)
    assert unfit(random)["following histories"] == "bad"
    assert audit.missed == ["links_lost", "person_copies"]


def test_a_copy_of_whole_persons_leaks_whatever_its_keys(audit):
    copy = by_name(audit)["copy"]
    assert copy["verdict"]["risk"] == "leak"
    assert copy["figures"]["person_copies"] == 1
    assert all(x["auc"]["value"] > 0.9 for x in copy["persons"]["membership"]["attacks"][:3])
    assert "copy leaks: see the report." in audit.alarms


def test_the_page_has_links_persons_and_each_table(audit, tmp_path):
    audit.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for text in ("Poor links", "What follows what in visits", "Shared rows", "in labs, of copy"):
        assert text in page


def test_rules_and_analyses_may_name_an_ancestors_columns():
    tables = NARROW["tables"]
    visits = tables["visits"] | {"rules": {"always": ["fee > age"]}}
    schema = {
        "tables": tables | {"visits": visits},
        "rules": {"always": ["visits.day >= patients.age - 90"]},
    }
    real, release = clinic(200, 0), dealt(clinic(200, 2))
    found = by_name(tabveil.audit(real, release, schema=schema, analyses="fee ~ age"))["release"]
    joined = long_table(release)
    broken = [x["released_rows"] for x in found["tables"]["visits"]["details"]["rules"]]
    assert broken == [(joined["fee"] <= joined["age"]).sum(), 0]
    assert broken[0] > 0
    assert unfit(found)["the analysis 'fee ~ age'"] == "bad"


def baskets(people, seed, first=0):
    """Every row is common, and only whole persons are rare."""
    rows = pl.select(
        id=pl.int_range(12 * people) // 12 + first, step=pl.int_range(12 * people) % 12
    )
    return rows.with_columns(item=pl.int_range(12 * people).shuffle(seed) % 5)


def test_copied_histories_leak_where_no_single_row_could():
    real, holdout = baskets(300, 0), baskets(300, 1, 1000)
    some = pl.concat([real[:360].with_columns(pl.col("id") + 300), baskets(270, 2)])
    options = {"holdout": holdout, "person": "id"}
    found = by_name(tabveil.audit(real, some, order="step", **options))["release"]
    assert found["risk"]["exact"] is None or not found["risk"]["exact"]["found"]
    assert (found["figures"]["person_copies"], found["verdict"]["risk"]) == (0.1, "leak")
    assert "30 of the 300 unique real people" in findings(found, "bad")


def test_one_long_table_is_judged_on_its_histories_and_constants(tmp_path):
    real, fresh = long_table(REAL), long_table(FRESH)
    releases = {"fresh": fresh, "rows": fresh.with_columns(pl.col("id").shuffle(0))}
    audit = tabveil.audit(real, releases, person="id", order="day")
    good, poor = by_name(audit).values()
    assert (good["verdict"]["links"], poor["verdict"]["links"]) == ("good", "poor")
    assert [x["column"] for x in good["links"]["constants"]] == ["age", "sex", "weight"]
    assert good["figures"]["varying_constants"] == 0 < 0.9 < poor["figures"]["varying_constants"]
    assert good["figures"]["tv2"] == good["utility"]["measures"]["tv2"]["release"]
    assert "--holdout" in good["unmeasured"]["person_membership_auc"]
    audit.save(tmp_path / "report.html")
    assert "Rows for each person" in (tmp_path / "report.html").read_text()


def test_the_command_counts_broken_links_and_keys_and_holds_limits(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tabveil.split(REAL, schema=LINKS, seed=0, output="a.db", holdout="b.db")
    with sqlite3.connect("a.db") as connection:
        connection.execute("DROP TABLE labs")
    connection.close()
    (tmp_path / "out").mkdir()
    patients, visits = FRESH["patients"], FRESH["visits"]
    pl.concat([patients[:-70], patients[:7]]).write_csv("out/patients.csv")
    visits.write_csv("out/visits.csv")
    visits.write_csv("out/<b>.csv")
    (tmp_path / "limits.toml").write_text("[max]\nbroken_links = 0\n")
    flags = ["-o", "out/report.html", "--json", "a.json", "--limits", "limits.toml"]
    assert command("audit", "a.db", "out", *flags) == 1
    assert "Limit missed: broken_links" in capsys.readouterr().err
    (found,) = json.loads((tmp_path / "a.json").read_text())["releases"]
    orphans = ~visits["patient_id"].is_between(8, 630)
    assert found["figures"]["broken_links"] == pytest.approx(orphans.mean())
    assert found["figures"]["repeated_keys"] == pytest.approx(14 / 637)
    assert unfit(found)["joining rows to their people"] == "bad"
    assert (
        "were not examined: &#39;&lt;b&gt;&#39;" in (tmp_path / "out" / "report.html").read_text()
    )


def test_a_large_database_is_sampled_by_person_and_an_empty_table_is_poor(monkeypatch):
    monkeypatch.setattr(limits, "AUDITED_CELLS", 8000)
    empty = FRESH | {"visits": FRESH["visits"].clear()}
    sampled, hollow = by_name(tabveil.audit(REAL, FRESH, empty, schema=NARROW)).values()
    assert sampled["tables"]["patients"]["rows"] < sampled["rows"] == 700
    assert sampled["links"]["spreads"][0]["means"] == pytest.approx([3, 3], abs=0.4)
    assert (sampled["figures"]["person_copies"], sampled["verdict"]["risk"]) == (None, "incomplete")
    assert "The table 'visits' has no rows." in findings(hollow, "bad")
    assert (hollow["figures"]["tv2"], hollow["verdict"]["links"]) == (None, "poor")


@pytest.mark.parametrize("is_long", [False, True])
def test_when_even_the_keys_are_sampled_a_copy_still_leaks_and_no_link_is_vouched_for(
    is_long, monkeypatch
):
    monkeypatch.setattr(limits, "AUDITED_KEYS", 1800)
    monkeypatch.setattr(limits, "AUDITED_ROWS", 1600)
    real, copy = (long_table(x) if is_long else x for x in (REAL, renumbered(REAL)))
    options = {"person": "id", "order": "day"} if is_long else {"schema": NARROW}
    audit = tabveil.audit(real, copy, limits={"max": {"broken_links": 0}}, **options)
    (found,) = by_name(audit).values()
    assert (found["verdict"]["risk"], audit.missed) == ("leak", ["broken_links"])
    assert found["links"]["people"] == pytest.approx(670, rel=0.1)
    assert found["links"]["spreads"][0]["means"] == pytest.approx([3.1, 3.1], abs=0.6)
    assert "Keys and links were checked for a random" in findings(found, "unknown")
    assert "% of its roughly" in findings(found, "warn")
    with pytest.raises(TabveilError, match="people are in both"):
        tabveil.audit(real, copy, holdout=real, **options)


@pytest.mark.parametrize(
    ("release", "options", "message"),
    [
        ({"patients": FRESH["patients"]}, {}, "has no table 'visits'"),
        (FRESH | {"labs": FRESH["labs"].drop("visit_id")}, {}, "has no column 'visit_id'"),
        (FRESH, {"holdout": REAL}, "700 people are in both"),
        (FRESH, {"sensitive": "visit_id"}, "--sensitive: No table has a released column"),
        (FRESH, {"target": "visits.fees"}, "Did you mean 'visits.fee'"),
        (FRESH, {"person": "id", "order": "age"}, "--order has no rows to order"),
        (FRESH, {"order": "day"}, "--order goes with --person"),
        (FRESH, {"paired": True}, "--paired is for one table"),
        (FRESH, {"limits": {"max": {"person_membership_auc": 0.6}}}, "give --holdout"),
    ],
)
def test_mistakes_are_refused(release, options, message):
    with pytest.raises(TabveilError, match=message):
        tabveil.audit(REAL, release, schema=LINKS, **options)


def test_one_table_has_no_figures_of_links():
    table = long_table(REAL)
    with pytest.raises(TabveilError, match="It is for linked tables"):
        tabveil.audit(table, table, person="id", limits={"max": {"ever_error": 0.1}})
    with pytest.raises(TabveilError, match="release has no column 'id' for --person"):
        tabveil.audit(table, table.drop("id"), person="id", order="day")


def test_a_dropped_column_of_lists_is_passed_over_in_one_table_as_in_a_database():
    real, release = clinic(80, 0), clinic(80, 2)
    real["patients"] = real["patients"].with_columns(tags=pl.concat_list("age"))
    dropped = {"columns": {"tags": {"type": "drop"}}}
    linked = {"tables": NARROW["tables"] | {"patients": {"key": "id"} | dropped}}
    whole = by_name(tabveil.audit(real, release, schema=linked))["release"]
    alone = tabveil.audit(real["patients"], release["patients"], schema=dropped)
    assert whole["tables"]["patients"]["figures"] == alone.figures["release"]


def test_a_row_with_no_parent_has_missing_cells_for_its_ancestors():
    real, release = clinic(80, 0), clinic(80, 2)
    release["patients"] = release["patients"][:60]
    schema = NARROW | {"rules": {"always": ["visits.day < 0 OR patients.age IS NOT NULL"]}}
    found = by_name(tabveil.audit(real, release, schema=schema))["release"]
    (rule,) = found["tables"]["visits"]["details"]["rules"]
    assert rule["released_rows"] == len(release["visits"]) - len(long_table(release)) > 0
