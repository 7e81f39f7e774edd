"""A plan needs no table, and forecasts what a run then gives."""

import html

import numpy as np
import polars as pl
import pytest

import tabveil
from support import clinic_tables
from support.noise import SeededNoise
from support.runs import CLINIC_SCHEMA, clinic, pair_distance, synth
from support.shell import command
from tabveil import TabveilError
from tabveil.api import synthesis
from tabveil.columns.dropped import Said
from tabveil.columns.schema import load_schema
from tabveil.synth.budget import by_stage
from tabveil.synth.planning import outline

SCHEMA = """
[columns.ward]
values = ["north", "south", "east"]
[columns.note]
type = "drop"
[analyses."=<b>$x$"]
y = "died = 1"
x = ["ward", "age"]
"""
DIGIT = {"type": "integer", "min": 0, "max": 9, "missing": []}
LINKED = {
    "tables": {
        "patients": {"key": "id", "columns": {"band": DIGIT, "score": DIGIT}},
        "visits": {"parent": "patients", "max_rows": 6, "columns": {"ward": DIGIT, "fee": DIGIT}},
    }
}


def figures(schema=CLINIC_SCHEMA, rows=5000, epsilon=3, **options):
    return tabveil.plan(schema, rows, epsilon, **options).table.row(0, named=True)


def test_the_noise_on_a_share_and_rho_are_those_of_a_run(clinic_release):
    planned = figures()
    errors = [clinic_release.marginal(x)["standard_error"][0] for x in clinic_release.columns]
    assert 0.6 < planned["share_error"] / (1.96 * np.median(errors) / 5000) < 1.6
    assert planned["rho"] == clinic_release.guarantee.rho
    assert planned["smallest_unlisted_group"] is None


def test_an_unlisted_group_of_twice_the_forecast_survives_and_a_third_of_it_does_not():
    least = figures(None, epsilon=1, columns=2)["smallest_unlisted_group"]
    sizes = {"large": 2 * least, "small": least // 3, "usual": 5000 - 2 * least - least // 3}
    table = pl.DataFrame({"x": np.repeat([*sizes], [*sizes.values()]), "y": ["a", "b"] * 2500})
    assert set(synth(table).sample()["x"]) & set(sizes) == {"large", "usual"}


@pytest.mark.parametrize(
    "worse",
    [{"epsilon": 1}, {"rows": 2000}, {"columns": 12}, {"max_rows": 3}, {"analyses": "age ~ ward"}],
)
def test_whatever_thins_the_budget_raises_the_noise(worse):
    assert figures(**worse)["share_error"] > 1.005 * figures()["share_error"]


def test_an_interval_narrows_to_the_real_one_as_epsilon_grows():
    plan = tabveil.plan(CLINIC_SCHEMA, 5000, [1e6, 0.1, 1], analyses="smoker ~ age + ward")
    first, second, third = plan.table["width of smoker ~ age + ward"]
    assert first > 3 * second > 3.3 * third == pytest.approx(3.3, abs=0.01)
    assert plan.table["swamped"].to_list() == [True, False, False]


def test_terms_are_counted_from_a_partial_schema():
    rates = {"model": "mean", "y": "smoker = 'yes'", "x": ["ward", "sex"]}
    columns = CLINIC_SCHEMA["columns"] | {"months": {"derived": "age * 12"}}
    schema = load_schema({"columns": columns, "analyses": {"rates": rates}})
    whole = outline(schema, ['visits ~ ward + age + "pay (net)"'], 1000, Said(), 9)
    table = whole.tables[""]
    assert list(table.parameters.values()) == [6, 5]
    assert (table.columns, table.undeclared) == (8, 4)
    assert whole.unknown == table.assumed == ("sex", "pay (net)")


def test_the_command_prints_a_table_and_writes_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("tabveil.report.plan._PLOTTED", 2)
    (schema := tmp_path / "s.toml").write_text(SCHEMA)
    options = ("plan", "--schema", schema, "--rows", 9000, "--epsilon", 1, "--epsilon", 3, "-o")
    assert command(*options, tmp_path / "p.csv") == 0
    printed, table = capsys.readouterr(), pl.read_csv(tmp_path / "p.csv")
    assert table["epsilon"].to_list() == [1, 3]
    assert f"{table['width of =<b>$x$'][0]:.1f}x" in printed.out
    assert "taken to be columns: 'died', 'age'" in printed.err
    assert command(*options, tmp_path / "p.html") == 0
    page = (tmp_path / "p.html").read_text(encoding="utf-8")
    assert html.escape("=<b>$x$") in page
    assert "<b>$x$" not in page
    assert "54.3%" in page
    assert "data:image/png;base64,iVBOR" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": 0}, "--rows must be a whole number"),
        ({"rows": 1.5}, "--rows must be a whole number"),
        ({"epsilon": [1, -1]}, "epsilon must be a positive number"),
        ({"epsilon": "1"}, "epsilon must be a positive number"),
        ({"delta": 1}, "delta must lie"),
        ({"max_rows": 0}, "--max-rows must be"),
        ({"columns": 3}, "name 4 columns"),
        ({"schema": None}, "Give --columns N"),
        ({"analyses": "y ~ a^2"}, "For a power"),
        ({"analyses": "ward ~ age"}, "must be a number or have two values"),
        ({"rows_each": 3}, "is for a database, or a long table"),
        ({"person": "id"}, "--person and --max-rows go together"),
        ({"order": "age", "rows_each": {"visits": 3}}, "Give only the number"),
        ({"schema": LINKED, "rows_each": {"visit": 3}}, "Did you mean 'visits'"),
        ({"schema": LINKED, "rows_each": 0}, "--rows-each must be a number"),
        ({"schema": {"tables": {"a": {}, "b": {}}}}, "only one may be at the top"),
        ({"output": "plan.pdf"}, "End its name with"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(TabveilError, match=message):
        figures(**options)


def test_a_plan_never_overwrites_a_list_of_values(tmp_path):
    (values := tmp_path / "codes.csv").write_text("a\nb\n")
    with pytest.raises(TabveilError, match="overwrite an input"):
        figures({"columns": {"code": {"values_file": values}}}, output=values)


def test_a_database_is_planned_as_a_run_then_spends():
    rng = np.random.default_rng(0)
    ids = np.arange(3000).repeat(rng.geometric(0.5, 3000))
    band, ward = rng.integers(10, size=(2, 3000)), rng.integers(10, size=(2, ids.size))
    data = {
        "patients": pl.DataFrame({"id": np.arange(3000), "band": band[0], "score": band[1]}),
        "visits": pl.DataFrame({"id": ids, "ward": ward[0], "fee": ward[1]}),
    }
    release, planned = synth(data, 3, schema=LINKED), figures(LINKED, 3000, rows_each=2)
    guarantee = release.guarantee
    assert planned["rho"] == guarantee.rho
    for stage, charges in by_stage(guarantee.charges).items():
        spent = sum(x.rho for x in charges) / guarantee.rho
        assert planned[f"budget for {stage}"] == pytest.approx(spent, abs=0.05)
        assert guarantee.plan[stage] / guarantee.rho == pytest.approx(spent, abs=0.02)
    noise = 1.96 * release.marginal("band")["standard_error"][0] / 3000
    assert 0.6 < planned["share_error of patients"] / noise < 1.6


def test_the_columns_that_are_named_as_swamped_come_out_empty_and_no_others():
    rng, kinds = np.random.default_rng(0), {"columns": {"kind": {}}}
    data = {"patients": pl.DataFrame({"id": range(2000), "kind": rng.choice([*"abcd"], 2000)})}
    data["harms"] = data["patients"][:60]
    tables = {"patients": {"key": "id"} | kinds, "harms": {"parent": "patients"} | kinds}
    plan = tabveil.plan({"tables": tables}, 2000, 3, rows_each=0.03)
    said = [plan.table[f"swamped column kind of {name}"][0] for name in tables]
    made = synth(data, 3, schema={"tables": tables}).sample(seed=0)
    assert said == [made[name]["kind"].is_null().all() for name in tables] == [False, True]
    assert str(plan).count("Noise swamps kind") == 1


def test_keys_and_public_tables_are_not_columns_and_an_analysis_may_name_more():
    visits = {"parent": "patients", "order": "day", "lookups": {"ward": "wards"}}
    tables = {
        "patients": {"key": "id", "columns": {"id": {"type": "integer"}, "band": DIGIT}},
        "visits": visits | {"analyses": {"late": {"y": "fee > 3", "x": ["patients.age > 40"]}}},
        "wards": {"key": "ward", "public": True, "columns": {"beds": DIGIT}},
    }
    whole = outline(load_schema({"tables": tables}), [], 1000, Said(), 7)
    assert {name: (x.columns, x.undeclared) for name, x in whole.tables.items()} == {
        "patients": (3, 2),
        "visits": (4, 3),
    }
    assert whole.unknown == ("fee", "patients.age")
    assert whole.tables["visits"].parameters == {"late": 2}


def test_a_long_table_counts_people_and_pays_for_its_histories(tmp_path, capsys):
    options = ("plan", "--columns", 4, "--rows", 5000, "--epsilon", 3, "--order", "day")
    assert command(*options, "--rows-each", 8, "-o", tmp_path / "p.csv") == 0
    assert "For 5,000 people" in capsys.readouterr().err
    long = pl.read_csv(tmp_path / "p.csv").row(0, named=True)
    assert long["share_error"] > 2 * figures(None, 40_000, columns=4)["share_error"]
    assert long["budget for links"] > 0.4
    assert sum(x for key, x in long.items() if "budget" in key) == pytest.approx(1, abs=1e-3)
    assert command(*options, "--rows-each", "many") == 2


@pytest.fixture
def seeded_noise(monkeypatch):
    monkeypatch.setattr(synthesis, "ExactNoise", SeededNoise)


def test_a_rehearsal_has_the_errors_of_a_run_at_the_planned_size(seeded_noise, tmp_path):
    """Its public rows are a third as many, so it must scale the noise."""
    private = clinic(9000)
    planned = tabveil.plan(None, 9000, [0.1, 10], prior=clinic(6000, 1), output=tmp_path / "p.html")
    low, high = planned.rehearsed
    error = pair_distance(private, synth(private, 0.1).sample().cast(private.schema))
    assert 0.4 < low.tv2_no_prior / error < 2
    assert low.tv2 < low.tv2_no_prior > 2 * high.tv2_no_prior
    assert planned.table["tv2"].to_list() == [low.tv2, high.tv2]
    assert "4 measured columns" in planned.notes[0] and "3,000 rows" in planned.notes[-1]
    assert f"{low.tv2:.3f}" in (tmp_path / "p.html").read_text()


def test_a_database_is_rehearsed_and_its_files_are_kept(seeded_noise, rough_fits, tmp_path):
    tables = {name: x[:, :3] for name, x in list(clinic_tables.clinic(600, 0).items())[:2]}
    schema = {"tables": dict(list(clinic_tables.LINKS["tables"].items())[:2])}
    planned = tabveil.plan(schema, 3000, 1, prior=tables)
    assert [(x.table, x.tv2 is None) for x in planned.rehearsed] == [
        ("patients", False),
        ("visits", True),
    ]
    each = len(tables["visits"]) / 600
    assert f"{each:.3g} in 'visits'" in planned.notes[1]
    clinic().write_csv(public := tmp_path / "public.csv")
    with pytest.raises(TabveilError, match="overwrite an input"):
        tabveil.plan(None, 1000, 1, prior=public, output=public)
