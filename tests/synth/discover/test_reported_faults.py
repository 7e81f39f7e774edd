"""What users of other synthesizers report, each from a CSV file with no schema."""

import datetime
import tracemalloc

import numpy as np
import polars as pl
import pytest

from support.runs import synth, through_csv
from tabveil import TabveilWarning

ROWS = 8000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def share(column, text):
    return (column == text).mean()


def test_no_missing_cells_are_invented(rng, tmp_path):
    columns = {f"n{j}": rng.integers(1000, size=ROWS) for j in range(4)}
    _, out = through_csv(tmp_path, columns | {"c": rng.choice(list("abcdefgh"), ROWS)})
    assert all(out[name].str.contains(r"^\d+$").all() for name in columns)
    assert set(out["c"]) == set("abcdefgh")


@pytest.mark.parametrize("blank", ["", "NA", "N", "?"])
def test_half_of_an_integer_column_is_missing_as_it_was_spelled(blank, rng, tmp_path):
    cells = np.where(rng.random(ROWS) < 0.5, blank, rng.integers(20, 90, ROWS).astype(str))
    release, out = through_csv(tmp_path, {"age": cells, "sex": rng.choice(["f", "m"], ROWS)})
    assert share(out["age"], blank) == pytest.approx(0.5, abs=0.03)
    assert out["age"].filter(out["age"] != blank).str.contains(r"^\d\d$").all()
    assert release.sample(9)["age"].dtype == pl.Int64


@pytest.mark.parametrize("pattern", ["{:.2f}", "${:.2f}"])
def test_prices_keep_two_decimals(pattern, rng, tmp_path):
    _, out = through_csv(tmp_path, {"price": [*map(pattern.format, rng.uniform(1, 9, ROWS))]})
    assert out["price"].str.contains(r"^\$\d+\.\d\d$" if "$" in pattern else r"^\d+\.\d\d$").all()
    assert out["price"].n_unique() > 500


def test_spikes_stay_exact_and_the_tail_stays(rng, tmp_path):
    gains = np.where(rng.random(ROWS) < 0.89, 0, rng.lognormal(8, 1, ROWS)).astype(int)
    hours = np.where(rng.random(ROWS) < 0.5, 40, rng.integers(1, 100, ROWS))
    _, out = through_csv(tmp_path, {"gain": gains, "hours": hours})
    assert share(out["gain"], "0") == pytest.approx(0.89, abs=0.015)
    assert share(out["hours"], "40") == pytest.approx(0.5, abs=0.02)
    assert out["gain"].cast(int).quantile(0.97) == pytest.approx(np.quantile(gains, 0.97), rel=0.3)


def test_a_copy_of_a_real_column_stays_correlated(rng, tmp_path):
    x = rng.normal(50, 10, ROWS).round(2)
    _, out = through_csv(tmp_path, {"x": x, "y": x})
    assert np.corrcoef(out.cast(float).to_numpy().T)[0, 1] > 0.95


@pytest.mark.parametrize(
    ("year", "pattern"),
    [
        (2020, "%Y-%m-%d"),
        (2020, "%d/%m/%Y"),
        (2020, "%m/%d/%Y"),
        (2020, "%d %b %Y"),
        (2020, "%Y-%m-%dT%H:%M:%S+02:00"),
        (2020, "%Y-%m-%d %H:%M"),
        (1600, "%Y-%m-%d"),
    ],
)
@pytest.mark.usefixtures("rough_fits")
def test_dates_come_back_spelled_as_they_came(year, pattern, rng, tmp_path):
    start = datetime.datetime(year, 1, 1)
    moments = [start + datetime.timedelta(days) for days in rng.uniform(0, 700, ROWS)]
    _, out = through_csv(tmp_path, {"day": [moment.strftime(pattern) for moment in moments]})
    back = [datetime.datetime.strptime(text, pattern) for text in out["day"]]
    assert [moment.strftime(pattern) for moment in back] == out["day"].to_list()
    assert np.median([(moment - start).days for moment in back]) == pytest.approx(350, abs=40)


@pytest.mark.usefixtures("rough_fits")
def test_labels_that_look_like_numbers_or_missing_cells_are_unchanged(rng, tmp_path):
    labels = {"zip": ["00501", "02134", "10001"], "test": ["None", "NA", "N", "Norm"]}
    release, out = through_csv(tmp_path, {k: rng.choice(v, ROWS) for k, v in labels.items()})
    for table in (out, release.sample()):
        assert {name: set(table[name]) for name in labels} == {k: set(v) for k, v in labels.items()}


@pytest.mark.usefixtures("rough_fits")
def test_no_id_address_or_free_text_is_released(rng, tmp_path):
    secret = {
        "number": np.arange(ROWS) + 1,
        "account": rng.integers(10**9, 10**10, ROWS),
        "mail": [f"user{i}@example.org" for i in range(ROWS)],
        "note": [" ".join(rng.choice(list("abcdefghijk"), 9)) for _ in range(ROWS)],
    }
    release, out = through_csv(tmp_path, secret | {"sex": rng.choice(["f", "m"], ROWS)}, 2)
    assert out.columns == [*secret, "sex"]
    for name in secret:
        assert set(out[name]) == {""}
        assert release.notes[name].startswith("left empty")


@pytest.mark.usefixtures("rough_fits")
def test_constant_empty_and_textual_columns_run_and_keep_their_order(rng, tmp_path):
    columns = {"z": ["same"] * ROWS, "a": [""] * ROWS, "m": rng.choice(["x", "y"], ROWS)}
    _, out = through_csv(tmp_path, columns)
    assert [(c.name, set(c)) for c in out] == [("z", {"same"}), ("a", {""}), ("m", {"x", "y"})]


def test_one_column(rng, tmp_path):
    _, out = through_csv(tmp_path, {"only": rng.choice(["x", "y"], ROWS, p=[0.8, 0.2])})
    assert share(out["only"], "x") == pytest.approx(0.8, abs=0.02)
    assert len(out) == pytest.approx(ROWS, rel=0.01)


@pytest.mark.usefixtures("rough_fits")
def test_three_columns_of_a_thousand_categories_take_bounded_memory(rng):
    names = np.array([f"k{i}" for i in range(1000)])
    table = pl.DataFrame({name: rng.choice(names, 60_000) for name in "abc"})
    tracemalloc.start()
    out = synth(table, 20).sample()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6  # Their full marginal would take 8 GB.
    assert out["a"].n_unique() > 900


@pytest.mark.parametrize(("rows", "width", "epsilon"), [(176, 80, 1), (5000, 3, 0.001)])
@pytest.mark.usefixtures("rough_fits")
def test_swamping_noise_is_forecast_with_what_would_help(rows, width, epsilon, rng):
    table = pl.DataFrame({f"c{j}": rng.choice(["x", "y"], rows) for j in range(width)})
    with pytest.warns(TabveilWarning, match="Noise will swamp.*would help: about .* rows"):
        assert synth(table, epsilon).sample().width == width


@pytest.mark.filterwarnings("error")
def test_a_table_that_is_large_enough_gets_no_warning(rng, tmp_path):
    assert len(through_csv(tmp_path, {"c": rng.choice(["x", "y"], ROWS)})[1]) > 0
