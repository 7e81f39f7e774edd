"""A database and a long table, from the files' bytes to the output's."""

import contextlib
import functools
import itertools
import sqlite3
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import tabveil
from support.clinic_tables import LINKS, clinic, long_table
from support.quick import token_fits
from support.replay import QUESTIONS, Leak, Tape, check_neighbour, private, record
from support.runs import request, verification_of
from tabveil.columns.encode import summaries, window
from tabveil.columns.encode.questions import Unlisted
from tabveil.io.read.database import open_database
from tabveil.io.read.source import Source, open_source
from tabveil.privacy import contributions, curator, links
from tabveil.privacy.linked import LinkedCurator
from tabveil.runtime import limits
from tabveil.synth.analyses import agreement, measure
from tabveil.synth.linked import analyses, fit, histories, learning, population, select

COLUMNS = {
    "patients": {
        "age": {"type": "integer", "min": 18, "max": 90},
        "sex": {"values": ["f", "m"], "missing": []},
    },
    "visits": {
        "day": {"type": "integer", "min": 0, "max": 900},
        "ward": {"values": ["north", "south", "east"], "missing": []},
    },
    "labs": {"value": {"type": "real", "min": 0, "max": 30, "decimals": 2}},
}
DECLARED = {"tables": {n: x | {"columns": COLUMNS[n]} for n, x in LINKS["tables"].items()}}
OPTIONS = {
    "declared": request(30.0, 1e-6, DECLARED, seed=3),
    "learnt": request(60.0, 1e-6, LINKS, seed=3, analyses="value ~ age"),
    "long": request(60.0, 1e-6, seed=3, person="id", order="day"),
}
NUMBERS = {"columns": {"day": COLUMNS["visits"]["day"]}}
SHARED = {
    "patients": {"key": "id"} | NUMBERS,
    "visits": DECLARED["tables"]["visits"],
    "calls": {"parent": "patients", "link": "patient_id", "order": "day"} | NUMBERS,
}
SOON = "any(visits.day - min(calls.day, calls.ward = 'east') BETWEEN 1 AND 200)"
OPTIONS["timeline"] = request(
    60.0, 1e-6, {"tables": SHARED}, seed=3, analyses=f"{SOON} ~ count(visits)"
)
OPTIONS["logic"] = request(200.0, 1e-6, {"tables": dict(list(LINKS["tables"].items())[:2])}, seed=3)
DROPPED = request(30.0, 1e-6, {"tables": DECLARED["tables"] | {"patients": {"drop": True}}}, seed=3)


@pytest.fixture(autouse=True, scope="module")
def short_fits():
    """How well the model fits has no bearing on what it may know."""
    with token_fits(2), pytest.MonkeyPatch.context() as patch:
        patch.setattr(population, "FITTED_ROWS", 300)
        patch.setattr(select, "_MOST_MARGINALS", 8)
        patch.setattr(fit, "_POLISHES", 2)
        patch.setattr(fit, "_RAKES", 1)
        patch.setattr(histories, "_LONG", 1)
        patch.setattr(select, "_ROUNDS", 2)
        patch.setattr(analyses, "_MOST_PEOPLE", 1000)
        patch.setattr(agreement, "_LEAST_SPARE", 100)
        patch.setattr(measure, "_POOL_ROWS", (2000, 2000))
        yield


def clinic_as_text(seed):
    tables = clinic(250, seed)
    tables["patients"], tables["visits"] = tables["patients"][:, :3], tables["visits"][:, :4]
    return {name: table.cast(pl.String) for name, table in tables.items()}


@functools.cache
def usual():
    """With orphans, and blank and repeated keys, at each level."""
    odd = {
        "patients": [("", "40", "f"), ("twin", "41", "f"), ("twin", "42", "m")],
        "visits": [(f"lost{i}", "lost", "7", "east") for i in range(30)],
        "labs": [("lost0", "1.00")] * 30 + [("gone", "2.00"), ("", "3.00")],
    }
    odd["visits"] += [("t", "lost", "1", "east"), ("t", "", "2", "east")]
    return beside(clinic_as_text(0), odd)


def beside(tables, extra):
    """The extra rows are spread through each table, from its very first row."""
    found = {}
    for name, table in tables.items():
        new = pl.DataFrame(extra.get(name, []), table.schema, orient="row")
        places = np.r_[np.linspace(0, len(table), len(new), endpoint=False), : len(table)]
        found[name] = pl.concat([new, table])[np.argsort(places, kind="stable")]
    return found


def person(keys, labs=1, key="new", cells=lambda _: ("89", "m", "899", "east", "29.00")):
    """With a visit for each of `keys`, and so many labs at each."""
    return {
        "patients": [(key, *cells(0)[:2])],
        "visits": [(x, key, *cells(i)[2:4]) for i, x in enumerate(keys)],
        "labs": [(x, cells(i)[4]) for i, x in enumerate(keys) for _ in range(labs)],
    }


def odd_cells(i):
    day = ["1e300", "", "soon", "-5", "2.5", "NaN"][i % 6]
    return "inf", "f", day, ["attic", f"room {i}", "east"][i % 3], f"{i},125"


def neighbour(name):
    visits, labs = usual()["visits"], usual()["labs"]
    fresh = [f"v{i}" for i in range(90)]
    shared = visits.join(labs, on="visit_id", how="anti")["visit_id"][:40].to_list()
    extra = {
        "very many rows": person(fresh, 12),
        "odd cells": person(fresh, 2, cells=odd_cells),
        "odd keys": person(["", "NA", "v", "v"], 3),
        "others' keys": person(shared, 0),
    }
    return beside(usual(), extra[name])


def saved(folder, tables, kind):
    if kind == "long":  # Long enough for a history to be drawn between its ends.
        rows = pl.concat([long_table(tables)] * 3)
        rows.filter(pl.col("id") != "twin").write_csv(folder / "in.csv")
        return folder / "in.csv"
    if kind == "timeline":  # Visits share it with calls, and both hang on a day of the patient's.
        days = pl.col("age").cast(pl.Int64, strict=False) * 5
        patients, visits = tables["patients"].select("id", day=days), tables["visits"]
        calls = visits.filter(pl.col("ward") != "north").select("patient_id", "day", "ward")
        tables = {"patients": patients, "visits": visits, "calls": calls}
    if kind == "logic":  # A total of the visits, a copy of the patient's sex, and a rising meter.
        day, age = (pl.col(x).cast(pl.Float64, strict=False) for x in ("day", "age"))
        fees = tables["visits"].group_by(id="patient_id").agg(total=(day % 50).sum())
        patients = tables["patients"].join(fees, on="id", how="left", maintain_order="left")
        people = patients.unique("id", keep="none").rename({"id": "patient_id"})
        visits = tables["visits"].join(people, on="patient_id", how="left", maintain_order="left")
        visits = visits.with_columns(fee=day % 50, meter=age * 200 + day)
        tables = {"patients": patients, "visits": visits.drop("age", "ward", "total")}
    (folder / "in").mkdir(exist_ok=True)
    for name, table in tables.items():
        table.write_csv(folder / "in" / f"{name}.csv")
    return folder / "in"


@pytest.fixture(scope="module")
def tape_of(tmp_path_factory):
    @functools.cache
    def tape(kind):
        folder = tmp_path_factory.mktemp(kind)
        return record(saved(folder, usual(), kind), OPTIONS[kind], folder)

    return tape


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("declared", name) for name in ("odd cells", "odd keys", "others' keys")),
        *itertools.product(
            ("learnt", "long", "timeline", "logic"), ("very many rows", "odd cells")
        ),
    ],
)
def test_one_more_person_changes_nothing_but_the_exact_answers(kind, name, tape_of, tmp_path):
    check_neighbour(tape_of(kind), saved(tmp_path, neighbour(name), kind), OPTIONS[kind], tmp_path)


def test_one_more_person_beside_a_prior(tmp_path):
    """The prior has that person, so every count of shared rows can move."""
    public = beside(clinic_as_text(1), person([f"v{i}" for i in range(90)], 12))
    options = replace(OPTIONS["declared"], prior=public)
    first = record(saved(tmp_path, usual(), "declared"), options, tmp_path)
    assert [x[0] for x in first.questions].count("shared") >= 3
    data = saved(tmp_path, neighbour("very many rows"), "declared")
    check_neighbour(first, data, options, tmp_path)


def test_one_more_person_where_the_table_of_people_is_dropped(tmp_path):
    first = record(saved(tmp_path, usual(), "declared"), DROPPED, tmp_path)
    assert set(first.published) == {"visits.csv", "labs.csv", "out.tvl", "card.html"}
    data = saved(tmp_path, neighbour("very many rows"), "declared")
    check_neighbour(first, data, DROPPED, tmp_path)


@pytest.mark.parametrize(("kind", "y"), [("declared", "value"), ("long", "day")])
def test_verify_with_one_more_person(kind, y, tape_of, monkeypatch, tmp_path):
    (tmp_path / "r.tvl").write_bytes(tape_of(kind).published["out.tvl"])
    models = {"lower": {"y": y, "x": ["age", "ward"]}, "top": {"y": "age", "x": ["sex"]}}
    if kind == "declared":
        models["top"]["x"].append("sum(value, ward = 'east')")
    verification = verification_of(tabveil.load(tmp_path / "r.tvl"), models)

    def run(tables, tape):
        data = saved(tmp_path, tables, kind)
        if kind == "long":
            return verification.run(data, request(30.0, person="id"), tape)[:2]
        return verification.run(open_database(data), request(30.0), tape)[:2]

    results, guarantee = run(usual(), first := Tape())
    assert len(results) == 2 and all(x.estimates[0].se for x in results)
    assert [x.calibration.rho for x in first.draws] == [x.rho for x in guarantee.charges]
    assert sum(x.rho for x in guarantee.charges) <= guarantee.rho
    for name in ("very many rows", "odd cells"):
        private(run(neighbour(name), Tape(first)) == (results, guarantee), "the estimates differ")
        monkeypatch.setattr(limits, "HELD_CELLS", 100)  # So the second is streamed.


def test_every_question_is_asked_and_every_table_is_compared(tape_of):
    asked = {call[0] for kind in OPTIONS for call in tape_of(kind).calls}
    assert asked >= {
        *QUESTIONS[LinkedCurator],
        "marginal",
        "worst",
        "among",
        "frequent",
        "clipped_sum",
    }
    assert all("fine_histogram" in {call[0] for call in tape_of(kind).calls} for kind in OPTIONS)
    assert any(call[0] == "table" and call[5:] for call in tape_of("learnt").calls)
    windows = (call[2] for call in tape_of("long").calls if call[0] == "window")
    assert "pace" in {feature.kind for features in windows for feature in features}
    windows = (call[2] for call in tape_of("declared").calls if call[0] == "window")
    features = {(x.kind, x.by_person, x.of and x.of.kind) for features in windows for x in features}
    assert features >= {("repeat", True, "column"), ("above", False, "near")}
    windows = (call[2] for call in tape_of("timeline").calls if call[0] == "window")
    features = {(x.kind, x.of and x.of.kind) for features in windows for x in features}
    assert features >= {("start", "value"), ("move", None), ("beside", None), ("near", "column")}
    calls = [call[:1] + call[7:8] for call in tape_of("timeline").calls]
    assert [x.name for call in calls if call[1:] for x in call[1]] == [SOON, "count(visits)"]
    assert ("clipped_sum",) in calls
    windows = (call[2][-1] for call in tape_of("logic").calls if call[0] == "window")
    bases = [(x.size, x.terms[1][1].terms[0][1].kind) for x in windows if x.kind == "linear"]
    assert {kind for _, kind in bases} >= {"above", "back", "sum"} and max(bases)[0] > 4
    tables = {f"{name}.csv" for name in COLUMNS}
    assert set(tape_of("learnt").published) == {*tables, "out.tvl", "card.html"}


def test_one_more_person_among_so_many_that_windows_take_a_sample(monkeypatch, tmp_path):
    monkeypatch.setattr(learning, "sampled", lambda extents, _: (2, extents))
    first = record(saved(tmp_path, usual(), "declared"), OPTIONS["declared"], tmp_path)
    data = saved(tmp_path, neighbour("very many rows"), "declared")
    check_neighbour(first, data, OPTIONS["declared"], tmp_path)


def thresholds_on_one_row_each(patch, folder):
    """The neighbour has many rows in a ward that is released, and many in one that is not."""
    patch.setattr(curator, "_NOISY", 0)
    options = request(60.0, 1e-6, {"tables": dict(list(LINKS["tables"].items())[:2])}, seed=3)

    def data(*extra):
        tables = beside(usual(), *extra)
        return saved(
            folder, {"patients": tables["patients"][:, :1], "visits": tables["visits"]}, ""
        )

    first = record(data({}), options, folder)
    assert max(call[3] for call in first.calls if call[0] == "table") > 1
    assert any(call[0] == "frequent" and isinstance(call[1], Unlisted) for call in first.calls)
    assert {x.calibration.sensitivity for x in first.draws if x.mechanism == "above"} == {1}
    keys, wards = [f"v{i}" for i in range(90)], ["east", "attic", "attic"]
    new = person(keys, 0, cells=lambda i: ("89", "m", "899", wards[i % 3], ""))
    check_neighbour(first, data(new), options, folder)


def test_one_more_person_where_one_row_of_each_meets_the_thresholds(monkeypatch, tmp_path):
    thresholds_on_one_row_each(monkeypatch, tmp_path)


@pytest.mark.parametrize("among_unlisted", [False, True])
def test_more_rows_of_each_at_those_thresholds_are_caught(among_unlisted, monkeypatch, tmp_path):
    thinned, table = links.Lineage.thinned, LinkedCurator.table

    def planted(*arguments):
        found = table(*arguments)
        if found._one_each:
            sample, each = found._one_each

            def several(question):
                with monkeypatch.context() as patch:
                    if bool(question) == among_unlisted:
                        patch.setattr(links.Lineage, "thinned", lambda x, _, y: thinned(x, 3, y))
                    return sample(question)

            found._one_each = several, each
        return found

    monkeypatch.setattr(LinkedCurator, "table", planted)
    with pytest.raises(Leak, match="moved too far"):
        thresholds_on_one_row_each(monkeypatch, tmp_path)


def test_the_person_who_makes_the_files_too_large_to_hold(tape_of, monkeypatch, tmp_path):
    first = tape_of("declared")
    monkeypatch.setattr(limits, "HELD_CELLS", 100)
    monkeypatch.setattr(limits, "BLOCK_CHARACTERS", 9000)
    monkeypatch.setattr(Source, "piles", lambda source, _=0: 1 if source.table else 3)
    data = saved(tmp_path, neighbour("very many rows"), "declared")
    assert open_source(data / "labs.csv").table is open_source(data / "visits.csv").table is None
    check_neighbour(first, data, OPTIONS["declared"], tmp_path)


def test_no_question_fails_on_empty_piles(tape_of, monkeypatch, tmp_path):
    """Noise can make a few people look like many, so any question may be put to them."""
    first = tape_of("learnt")
    monkeypatch.setattr("support.replay.movement", lambda *_: 0)
    monkeypatch.setattr(limits, "HELD_CELLS", -1)
    monkeypatch.setattr(Source, "piles", lambda source, _=0: 1 if source.table else 3)
    few = beside({name: x.clear() for name, x in usual().items()}, person(["v"], 0))
    check_neighbour(first, saved(tmp_path, few, "learnt"), OPTIONS["learnt"], tmp_path)


def test_no_one_against_one_person_in_a_sqlite_file(tmp_path):
    def database(name, rows):
        with contextlib.closing(sqlite3.connect(tmp_path / name)) as file, file:
            file.executescript(
                "CREATE TABLE patients (id PRIMARY KEY, age INTEGER, sex TEXT);"
                "CREATE TABLE visits (visit_id PRIMARY KEY, id REFERENCES patients, day, ward);"
                "CREATE TABLE labs (visit_id REFERENCES visits, value REAL);"
            )
            for table, cells in rows.items():
                marks = ", ".join("?" * len(cells[0]))
                file.executemany(f"INSERT INTO {table} VALUES ({marks})", cells)
        return tmp_path / name

    options = request(1.0, seed=3)
    first = record(database("none.db", {}), options, tmp_path)
    check_neighbour(first, database("one.db", person("abcdef", 9)), options, tmp_path)


def grandchildren_capped_by_parent(patch):
    thinned = links.Lineage.thinned

    def by_parent(self, *arguments):
        (rows,) = self.parts()
        return thinned(replace(self, _parts=[lambda: rows.with_columns(person="up")]), *arguments)

    patch.setattr(links.Lineage, "thinned", by_parent)


def grandchildren_clipped_by_parent(patch):
    rows = "tabveil.columns.encode.window.Rows.person"
    patch.setattr(rows, property(lambda self: self.up))


def a_person_clipped_as_if_spread_out(patch):
    patch.setattr(contributions._Block, "squares", lambda self, _: self.sizes)


def a_histogram_clipped_by_row(patch):
    of_classes = contributions.Contributions.of_classes

    def by_row(source, question, owners):
        return of_classes(source, question, (np.arange(x.size) for x in owners))

    patch.setattr(contributions.Contributions, "of_classes", by_row)


def a_row_that_sees_the_person_before(patch):
    in_pairs = property(lambda self: window.Rows.blank(self.person // 2, 0))
    patch.setattr(window.Rows, "by_person", in_pairs)


def varying_counted_by_row(patch):
    def varying(lineage, names):
        return np.full(len(names) + 1, (lineage.whole("up") >= 0).sum())

    patch.setattr(links.Lineage, "varying", varying)


def sizes_counted_by_parent(patch):
    def sizes(lineage, edges):
        return np.histogram(np.bincount(lineage.whole("up") + 1)[1:], [*edges, np.inf])[0]

    patch.setattr(links.Lineage, "sizes", sizes)


@pytest.mark.parametrize(
    "plant",
    [
        grandchildren_capped_by_parent,
        grandchildren_clipped_by_parent,
        a_person_clipped_as_if_spread_out,
        a_histogram_clipped_by_row,
        a_row_that_sees_the_person_before,
        varying_counted_by_row,
        sizes_counted_by_parent,
    ],
)
def test_a_planted_fault_is_caught(plant, monkeypatch, tmp_path):
    plant(monkeypatch)
    options = OPTIONS["declared"]
    first = record(saved(tmp_path, usual(), "declared"), options, tmp_path)
    data = saved(tmp_path, neighbour("very many rows"), "declared")
    with pytest.raises(Leak, match="moved too far"):
        check_neighbour(first, data, options, tmp_path)


def test_a_timeline_that_is_clipped_by_table_is_caught(monkeypatch, tmp_path):
    """Each table's rows of a person pass for a person of their own."""

    def by_table(self):
        return self.up if self.codes.size else 2 * self.up + self.moves // 3 % 2

    unchanged = LinkedCurator.window

    def planted(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr("tabveil.columns.encode.window.Rows.person", property(by_table))
            return unchanged(*arguments)

    monkeypatch.setattr(LinkedCurator, "window", planted)
    options = OPTIONS["timeline"]
    first = record(saved(tmp_path, usual(), "timeline"), options, tmp_path)
    with pytest.raises(Leak, match="moved too far"):
        check_neighbour(
            first, saved(tmp_path, neighbour("very many rows"), "timeline"), options, tmp_path
        )


def test_a_summary_that_reads_other_people_is_caught(tape_of, monkeypatch, tmp_path):
    """Each person's value is set against the greatest of anyone's."""
    reduced = summaries._reduced

    def relative(function, *arguments):
        found = reduced(function, *arguments)
        return found / max(found.max(initial=0), 1) if function == "sum" else found

    monkeypatch.setattr(summaries, "_reduced", relative)
    (tmp_path / "r.tvl").write_bytes(tape_of("declared").published["out.tvl"])
    models = {"top": {"y": "sum(value)", "model": "mean"}}
    verification = verification_of(tabveil.load(tmp_path / "r.tvl"), models)

    def run(tables, tape):
        verification.run(open_database(saved(tmp_path, tables, "declared")), request(30.0), tape)

    run(usual(), first := Tape())
    with pytest.raises(Leak, match="moved too far"):
        run(neighbour("very many rows"), Tape(first))


def test_a_total_that_reads_another_person_is_caught(tape_of, monkeypatch, tmp_path):
    """Every total gains the rows of the largest family beyond 50, as only the neighbour has."""
    first, aggregated = tape_of("logic"), window.aggregated

    def planted(function, numbers, up, parents):
        return aggregated(function, numbers, up, parents) + max(np.bincount(up).max() - 50, 0)

    monkeypatch.setattr(window, "aggregated", planted)
    data = saved(tmp_path, neighbour("very many rows"), "logic")
    with pytest.raises(Leak, match="moved too far"):
        check_neighbour(first, data, OPTIONS["logic"], tmp_path)
