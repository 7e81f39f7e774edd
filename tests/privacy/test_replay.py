"""Every method, with and without a schema, from the file's bytes to the output's."""

import datetime
import functools
import itertools
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from support.quick import token_fits
from support.replay import QUESTIONS, Leak, check_neighbour, record
from support.runs import request, synth
from tabveil import Dialect
from tabveil.columns.encode.fingerprints import Shared, fingerprints
from tabveil.privacy import curator
from tabveil.privacy.curator import Curator, MarginalCurator
from tabveil.privacy.unit import PrivacyUnit
from tabveil.rules import enforce
from tabveil.synth.generate import gem, rap
from tabveil.synth.generate.particles import fit as particles
from tabveil.synth.generate.particles.problem import ParticleSettings
from tabveil.synth.generate.pgm import fit as pgm
from tabveil.synth.methods import METHODS
from tabveil.synth.pipeline import learning

HEADER = "ward,age,fee,came,left\n"
SCHEMA = {
    "columns": {
        "ward": {"values": ["north", "south", "east"], "missing": [""]},
        "age": {"type": "integer", "min": 0, "max": 110},
        "fee": {"type": "real", "min": 0, "max": 5000, "decimals": 2},
        "came": {"type": "date", "min": "2020-01-01", "max": "2021-12-31", "format": "%d/%m/%Y"},
        "left": {"type": "date", "min": "2020-01-01", "max": "2021-12-31", "format": "%d/%m/%Y"},
    },
    "rules": {"always": ['"left" >= came']},
}
SCHEMAS = ("schema", "no schema")
EXTRA_ROWS = {
    "a new category": "attic,40,12.50,13/01/2020,15/01/2020",
    "an extreme value": "north,1e300,-99999999999,01/01/0001,31/12/9999",
    "NaN and infinity": "NaN,nan,inf,NaT,-inf",
    "empty cells": "north,,,,",
    "text in number columns": "south,forty,free,soon,never",
    "one more decimal": "east,40.5,12.505,13/01/2020 10:30,2020-01-15T10:30:00+02:00",
    "the month first": "east,40,0.00,01/13/2020,01/15/2020",
    "a byte that is not UTF-8": "caf\udce9,40,0.00,13/01/2020,15/01/2020",
    "unquoted carriage returns": "attic\r" * 50 + "north,40,0.00,13/01/2020,15/01/2020",
    "decimal commas": 'east,"40,5","12,50",13/01/2020,15/01/2020',
    "too many cells": "north,40,0.00,13/01/2020,15/01/2020,6,7",
}


@pytest.fixture(autouse=True)
def short_fits(monkeypatch, compiled_quickly):
    monkeypatch.setattr(
        particles, "ParticleSettings", functools.partial(ParticleSettings, particles=500, epochs=2)
    )
    for generator in (rap.RapFitter, gem.GemFitter):
        monkeypatch.setattr(generator, "round_steps", 2)
        monkeypatch.setattr(generator, "final_steps", 2)
    monkeypatch.setattr(pgm, "_WARM_STEPS", 3)
    monkeypatch.setattr(pgm, "_ROUND_STEPS", 3)
    monkeypatch.setattr(pgm, "_FINAL_STEPS", 0)
    monkeypatch.setattr(enforce, "_POOLS", 1)
    monkeypatch.setattr(enforce, "_POOL_ROWS", (500, 500))
    with token_fits():
        yield


def lines(count=600):
    rng, start = np.random.default_rng(0), datetime.date(2020, 1, 1)
    for _ in range(count):
        came = start + datetime.timedelta(int(rng.integers(600)))
        left = came + datetime.timedelta(int(rng.integers(5)))
        fee = rng.lognormal(4, 1) * (rng.random() < 0.6)
        ward = rng.choice(["north", "south", "east"])
        yield f"{ward},{rng.integers(18, 90)},{fee:.2f},{came:%d/%m/%Y},{left:%d/%m/%Y}\n"


def saved(folder, rows, header=HEADER):
    path = folder / "table.csv"
    path.write_bytes((header + "".join(rows)).encode(errors="surrogateescape"))
    return path


def request_for(method, schema):
    return request(8.0, 1e-6, SCHEMA if schema == "schema" else None, method=method, seed=3)


RIVALS = [method for method in METHODS if method != "auto"]


@pytest.fixture(scope="module")
def tapes():
    return {}


# All methods read, discover and encode alike, so a rival gets one case with each kind of schema.
@pytest.mark.parametrize(
    ("method", "schema", "extra"),
    [
        *itertools.product(["auto"], SCHEMAS, EXTRA_ROWS),
        *itertools.product(RIVALS, ["schema"], ["an extreme value"]),
        *itertools.product(RIVALS, ["no schema"], ["a new category"]),
    ],
)
def test_one_more_row_changes_nothing_but_the_exact_answers(method, schema, extra, tapes, tmp_path):
    rows, key, options = list(lines()), (method, schema), request_for(method, schema)
    if key not in tapes:
        tapes[key] = record(saved(tmp_path, rows), options, tmp_path)
    # First in the file, where it would head any list that is kept in order of appearance.
    neighbour = saved(tmp_path, [EXTRA_ROWS[extra] + "\n", *rows])
    check_neighbour(tapes[key], neighbour, options, tmp_path)


@pytest.mark.parametrize(
    ("method", "schema", "rows"),
    [
        *itertools.product(["auto"], SCHEMAS, [0, 1]),
        *itertools.product(RIVALS, ["schema"], [0]),
        *itertools.product(RIVALS, ["no schema"], [1]),
    ],
)
def test_no_rows_against_one(method, schema, rows, tmp_path):
    options = request_for(method, schema)
    first = record(saved(tmp_path, lines(rows)), options, tmp_path)
    check_neighbour(first, saved(tmp_path, lines(1 - rows)), options, tmp_path)


def with_a_prior(folder):
    """Its last rows are the private table's too, but too few for a refusal."""
    (folder / "public").mkdir()
    rows = [x.replace(",", f",w{i % 7},", 1) for i, x in enumerate(lines(1200))]
    header = HEADER.replace(",", ",wing,", 1)
    options = replace(
        request_for("auto", "no schema"), prior=saved(folder / "public", rows[590:], header)
    )
    return rows, header, options


def test_one_more_row_beside_a_prior(tmp_path):
    rows, header, options = with_a_prior(tmp_path)
    first = record(saved(tmp_path, rows[:600], header), options, tmp_path)
    assert first.questions[0][0] == "shared" and first.draws[0].exact[0] > 0
    # A row of the prior, one but for a cell, one that is there already, and one unlike any.
    nearly = "attic" + rows[700][rows[700].index(",") :]
    for extra in (rows[700], nearly, rows[595], "attic,,1e300,free,soon,\n"):
        check_neighbour(first, saved(tmp_path, [extra, *rows[:600]], header), options, tmp_path)


def test_a_row_that_is_shared_in_several_ways_at_once_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(Shared, "hits", lambda self, table: fingerprints(self.columns, table))
    rows, header, options = with_a_prior(tmp_path)
    first = record(saved(tmp_path, rows[:600], header), options, tmp_path)
    with pytest.raises(Leak, match="moved too far"):
        check_neighbour(first, saved(tmp_path, [rows[700], *rows[:600]], header), options, tmp_path)


def test_one_more_row_beside_an_earlier_release(tmp_path):
    """It lacks a column and a label, has another unit, and has a list of codes as mere ranges."""
    rows, header = list(lines(1400)), "code," + HEADER
    public = pl.read_csv((HEADER + "".join(rows[600:])).encode()).filter(pl.col("ward") != "east")
    codes = np.random.default_rng(0).integers(1000, 2000, len(public))
    public = public.with_columns(pl.col("fee") * 100, code=codes).drop("left")
    public.write_csv(tmp_path / "before.csv")
    options = request(8.0, 1e-6, prior=synth(tmp_path / "before.csv", 8.0), seed=3)
    rows = [f"{1013 + 49 * (i % 20)},{line}" for i, line in enumerate(rows[:600])]
    first = record(saved(tmp_path, rows, header), options, tmp_path)
    asked = {
        name for name, *rest in first.calls if rest and getattr(rest[0], "column", "") == "code"
    }
    assert {"variety", "frequent"} <= asked and "code" not in " ".join(first.warnings)
    neighbour = saved(tmp_path, ["1500,attic,1e300,-1,01/01/0001,soon\n", *rows], header)
    check_neighbour(first, neighbour, options, tmp_path)


def visits(extra):
    rows = [f"p{i // 4},{line}" for i, line in enumerate(lines())]
    for i in range(extra):
        rows.insert(i * 7, "newcomer,attic,109,4999.99,13/01/2020,15/01/2020\n")
    return rows


def check_person(options, extras, folder):
    options, header = replace(options, person="id", max_rows=3, epsilon=20.0), "id," + HEADER
    first = record(saved(folder, visits(0), header), options, folder)
    for extra in extras:
        check_neighbour(first, saved(folder, visits(extra), header), options, folder)


@pytest.mark.parametrize("schema", SCHEMAS)
def test_one_more_person_at_the_cap_and_over_it(schema, tmp_path):
    check_person(request_for("auto", schema), [3, 40], tmp_path)


@pytest.mark.parametrize("method", RIVALS)
def test_one_more_person_over_the_cap_under_a_rival(method, tmp_path):
    check_person(request_for(method, "schema"), [40], tmp_path)


def test_one_more_person_beside_a_prior(tmp_path):
    """The newcomer's rows are the prior's, so each would count in the test of the prior."""
    rows = [f"p{i // 4},{line}" for i, line in enumerate(lines(1200))]
    header, public = "id," + HEADER, tmp_path / "public"
    public.mkdir()
    options = request(20.0, 1e-6, prior=saved(public, rows[592:], header), seed=3)
    options = replace(options, person="id", max_rows=3)
    first = record(saved(tmp_path, rows[:600], header), options, tmp_path)
    assert first.questions[0][0] == "shared" and first.draws[0].exact[0] > 0
    copies = [f"newcomer,{x.partition(',')[2]}" for x in rows[700:740]]
    for extra in (copies[:3], copies, ["newcomer,attic,1e300,free,soon,\n"] * 40):
        check_neighbour(first, saved(tmp_path, [*extra, *rows[:600]], header), options, tmp_path)


def test_a_frames_levels_and_odd_objects_are_private(tmp_path):
    def frame(ward, note, fee):
        return pd.DataFrame(
            {
                "ward": pd.Categorical([*ward, *["north", "south"] * 300]),
                "note": pd.Series([*note, *[1, 2, 3] * 200], dtype=object),
                "band": pd.cut([*fee, *[5, 30] * 300], [0, 18, 65]),
                "name": pd.Series(
                    [*(w + "\udce9" for w in ward), *"ab" * 300], dtype="string[python]"
                ),
                "fee": [*fee, *np.linspace(0, 50, 600).round(1)],
            }
        )

    options = request(8.0, seed=3)
    first = record(frame([], [], []), options, tmp_path)
    check_neighbour(first, frame(["attic"], [{"a": 1}], [np.inf]), options, tmp_path)


def test_a_file_with_no_header_takes_neither_its_start_nor_its_width_from_one_row(tmp_path):
    options, rows = request(8.0, dialect=Dialect(header_row=0), seed=3), ["a,,,\n"] * 90
    rows += ["b,1,2,3\n"] * 300
    first = record(saved(tmp_path, rows, ""), options, tmp_path)
    check_neighbour(first, saved(tmp_path, ["c,4,5,6,7\n", *rows], ""), options, tmp_path)


def test_the_fields_of_a_nested_column_are_private(tmp_path):
    def table(*extra):
        return pa.Table.from_pylist([*extra, *[{"n": 1, "history": {"flu": 1}}] * 300])

    options = request(8.0, schema={"columns": {"history": {"type": "drop"}}}, seed=3)
    first = record(table(), options, tmp_path)
    check_neighbour(first, table({"n": 1, "history": {"rare": 1}}), options, tmp_path)


@pytest.mark.parametrize("convert", [pa.table, pl.from_arrow])
def test_the_digits_that_a_library_fits_to_the_longest_decimal_are_private(convert, tmp_path):
    def table(*extra):
        return convert(pa.table({"fee": [Decimal(x) for x in (*extra, *["1.50", "2.25"] * 300)]}))

    first = record(table(), request(8.0, seed=3), tmp_path)
    check_neighbour(first, table("1234567.0001"), request(8.0, seed=3), tmp_path)


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_arrow])
def test_the_order_of_an_enum_is_private(convert, tmp_path):
    def table(*extra):
        cells = pl.Series("test", [*extra, *["no", "yes"] * 300])
        return convert(cells.cast(pl.Enum(cells.unique(maintain_order=True))).to_frame())

    first = record(table(), request(8.0, seed=3), tmp_path)
    check_neighbour(first, table("yes"), request(8.0, seed=3), tmp_path)


def test_the_row_that_tips_the_exact_decimal_mark_changes_nothing(tmp_path):
    rows, options = ["a\t1,5\n", "b\t2.5\n"] * 300, request(8.0, seed=3)
    first = record(saved(tmp_path, rows, "x\ty\n"), options, tmp_path)
    check_neighbour(first, saved(tmp_path, ["c\t1,5\n", *rows], "x\ty\n"), options, tmp_path)


def test_the_spy_covers_every_way_into_the_curator():
    assert set(MarginalCurator.__subclasses__()) <= set(QUESTIONS)
    unasked = {"sigma", "sum_sigma", "max_rows", "by_person", "samples_people", "decimal", "room"}
    unasked |= {"vet", "confidential_remarks"}
    for door, questions in QUESTIONS.items():
        public = {name for name in vars(door) if not name.startswith("_")}
        assert public - unasked == set(questions)


def exact_row_count(patch):
    count = Curator.count
    patch.setattr(
        Curator, "count", lambda self, rho: 0 * count(self, rho) + self._source.value_counts.rows
    )


def leaked_maximum(patch):
    survey = learning.survey

    def leaky(curator, *rest):
        findings = survey(curator, *rest)
        largest = float(np.nanmax(curator._source.table.cells["age"].numbers))
        findings.columns["age"] = replace(findings.columns["age"], high=largest)
        return findings

    patch.setattr(learning, "survey", leaky)


def understated_moments(patch):
    true = curator.moments_sensitivity
    patch.setattr(curator, "moments_sensitivity", lambda embedding: true(embedding) // 20)


def unpaid_answer(patch):
    patch.setattr(Curator, "count", lambda self, rho: int(self._noise.add(*free(self, rho))[0]))

    def free(self, rho):
        return np.array([self._source.value_counts.rows]), curator.Calibration(1, rho)


@pytest.mark.parametrize(
    ("plant", "leak"),
    [
        (exact_row_count, "other noise|other questions|differ"),
        (leaked_maximum, "other questions"),
        (understated_moments, "moved too far"),
        (unpaid_answer, "unpaid noise"),
    ],
)
def test_a_planted_fault_is_caught(plant, leak, monkeypatch, tmp_path):
    plant(monkeypatch)
    options, rows = request(8.0, 1e-6, SCHEMA, seed=3), list(lines())
    with pytest.raises(Leak, match=leak):
        first = record(saved(tmp_path, rows), options, tmp_path)
        neighbour = saved(tmp_path, [*rows, "north,109,4999.00,13/01/2020,15/12/2021\n"])
        check_neighbour(first, neighbour, options, tmp_path)


def test_a_planted_failure_to_cap_is_caught(monkeypatch, tmp_path):
    masks = PrivacyUnit._masks
    monkeypatch.setattr(PrivacyUnit, "_masks", lambda unit, x: masks(replace(unit, max_rows=99), x))
    with pytest.raises(Leak, match="moved too far"):
        check_person(request(1.0, 1e-6, SCHEMA, seed=3), [40], tmp_path)


def test_a_steered_run_is_private_too(tmp_path):
    options = request(8.0, 1e-6, SCHEMA, target="ward", workload={("age", "fee"): 2}, seed=3)
    rows = list(lines())
    first = record(saved(tmp_path, rows), options, tmp_path)
    neighbour = saved(tmp_path, [*rows, EXTRA_ROWS["an extreme value"] + "\n"])
    check_neighbour(first, neighbour, options, tmp_path)
