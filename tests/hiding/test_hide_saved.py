"""Saved mechanisms: old ones open, and damaged ones are refused before they cost anything."""

import io
import json
import re
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tabveil
from support.hiding import coins, hidden, problem_of, staff, trips
from tabveil import TabveilError
from tabveil.hiding.inputs import InputEncoder
from tabveil.hiding.problem import Channel
from tabveil.hiding.release import changes
from tabveil.hiding.stored import store
from tabveil.hiding.stored.upgrade import upgraded
from tabveil.io import archive

STORED = Path(__file__).with_name("stored")
KINDS = ["lookup", "linear", "network", "transport"]
HUGE = 10**18
ROWS = json.loads((STORED / "rows.json").read_text())


def test_a_saved_mechanism_gives_the_same_release(staff_mechanism, tmp_path):
    staff_mechanism.save(tmp_path / "m.tvl")
    loaded, table = tabveil.load(tmp_path / "m.tvl"), staff(300, seed=1)
    assert loaded.apply(table, seed=4).equals(staff_mechanism.apply(table, seed=4))
    assert loaded.report == staff_mechanism.report


@pytest.mark.parametrize("kind", KINDS)
def test_mechanisms_of_format_1_still_hide(kind):
    mechanism = tabveil.load(STORED / f"format-1-{kind}.tvl")
    table = staff(3000, seed=1).with_columns(x=(pl.col("group") == "b").cast(int))
    table = table.select("x", "job") if kind == "lookup" else table.select("x", "pay")
    release = mechanism.apply(table, seed=0).to_series()

    def gap(column):
        values = (column == "nurse" if kind == "lookup" else column).to_numpy()
        return abs(np.corrcoef(values, table["x"])[0, 1])

    assert gap(release) < gap(table[:, 1]) / 3
    assert (
        (release == table[:, 1]).mean() > 0.5
        if kind == "lookup"
        else np.corrcoef(release, table["pay"])[0, 1] > 0.8
    )


@pytest.mark.parametrize("kind", ["transport", "chooser"])
def test_mechanisms_of_format_2_still_hide_and_keep_their_logic(kind):
    table = trips(3000, seed=1)
    release = tabveil.load(STORED / f"format-2-{kind}.tvl").apply(table, seed=0)
    before, after = (
        abs(np.corrcoef(t["fare"], table["firm"] == "b")[0, 1]) for t in (table, release)
    )
    assert after < 0.6 * before
    assert ((release["zone"] == "north") == (release["code"] == "N")).all()
    assert release.filter(card="no")["tip"].is_null().all()


@pytest.mark.parametrize("name", ROWS)
def test_a_stored_mechanism_releases_what_its_own_version_did(name):
    """`rows.json` has those releases, of these tables and with this seed."""
    table = staff(40, seed=1).with_columns(x=(pl.col("group") == "b").cast(int))
    table = table.select("x", "pay") if name.startswith("format-1") else trips(40, seed=1)
    release = tabveil.load(STORED / f"{name}.tvl").apply(table, seed=0)
    assert release.to_dict(as_series=False) == ROWS[name]


def test_the_newest_stored_mechanism_is_saved_again_as_it_was(tmp_path):
    """If it fails: raise the format, extend `stored/upgrade.py`, and store a new file."""
    newest = STORED / f"format-{store.FORMAT}-potentials.tvl"
    tabveil.load(newest).save(tmp_path / "m.tvl")
    with zipfile.ZipFile(newest) as old, zipfile.ZipFile(tmp_path / "m.tvl") as new:
        assert {x: old.read(x) for x in old.namelist()} == {x: new.read(x) for x in new.namelist()}


def test_a_table_of_format_1_keeps_its_chances():
    table = staff(20_000, seed=1).select("job", x=(pl.col("group") == "b").cast(int))
    fitted = store.load(path := STORED / "format-1-lookup.tvl")
    codes = {text: i for i, text in enumerate(fitted.roles.free[0].texts)}
    y, z = (
        t["job"].replace_strict(codes) for t in (table, tabveil.load(path).apply(table, seed=0))
    )
    counts = np.zeros((2, 3, 3))
    np.add.at(counts, (table["x"], y, z), 1)
    stored = np.load(path)["channel/table"][:, 0]
    chances = fitted.channel.strength * (stored - np.eye(3)) + np.eye(3)
    assert counts / counts.sum(2, keepdims=True) == pytest.approx(chances, abs=0.03)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("barred_pairs", [[0, 99, 0, 0]]),
        ("barred_pairs", [[0, 1, 0, 999]]),
        ("order", [99]),
        ("temperatures", [0.1]),
        ("net.first", np.zeros((3, 3))),
        ("0.own", np.zeros((2, 5000, 1))),
    ],
)
def test_damaged_potentials_get_one_message(tmp_path, name, values):
    with pytest.raises(TabveilError, match="damaged"):
        tabveil.load(altered(tmp_path, f"channel/{name}.npy", array(values), "potentials", 3))


@pytest.mark.parametrize(
    "edit", [{"column": "firm"}, {"inputs": []}, {"expression": "("}, {"gap": "fare"}]
)
def test_damaged_logic_gets_one_message(tmp_path, edit):
    def change(text):
        manifest = json.loads(text)
        next(x for x in manifest["logic"] if x["kind"] == "formula").update(edit)
        return json.dumps(manifest)

    with pytest.raises(TabveilError, match="damaged"):
        tabveil.load(altered(tmp_path, "release.json", change, "transport", 2))


def altered(tmp_path, name, change, kind="lookup", version=1):
    with (
        zipfile.ZipFile(STORED / f"format-{version}-{kind}.tvl") as old,
        zipfile.ZipFile(tmp_path / "m.tvl", "w") as new,
    ):
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return tmp_path / "m.tvl"


def array(values):
    buffer = io.BytesIO()
    np.save(buffer, np.array(values))
    return lambda _: buffer.getvalue()


def entry(**entries):
    return lambda text: json.dumps(json.loads(text) | entries)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("release.json", entry(format=5), "newer tabveil"),
        ("release.json", entry(channel="os.system"), "newer tabveil"),
        ("release.json", entry(strength=7), "damaged"),
        ("release.json", entry(columns=[]), "damaged"),
        ("channel/table.npy", array(np.ones((1, 1, 2, 2))), "damaged"),
        ("channel/table.npy", array([{}]), "damaged"),
        ("columns/1/counts.npy", array([1]), "damaged"),
        ("columns/1/starts.npy", array([0, 9]), "damaged"),
    ],
)
def test_a_damaged_file_gets_one_message(tmp_path, name, change, words):
    with pytest.raises(TabveilError, match=words):
        tabveil.load(altered(tmp_path, name, change))


def json_edits(part, place=""):
    """Each number's place, and the whole with that number made huge."""
    if isinstance(part, dict | list):
        for key in part if isinstance(part, dict) else range(len(part)):
            for where, edited in json_edits(part[key], f"{place}/{key}"):
                whole = part.copy()
                whole[key] = edited
                yield where, whole
    elif type(part) in (int, float):
        yield from ((place, HUGE), (place, float(HUGE)))


def array_edits(raw):
    """Each axis in the header, and each entry; of a long array, 5 from its first to its last."""
    values = np.load(io.BytesIO(raw))
    for axis in range(values.ndim):
        header, buffer = np.lib.format.header_data_from_array_1_0(values), io.BytesIO()
        shape = (*values.shape[:axis], HUGE, *values.shape[axis + 1 :])
        np.lib.format.write_array_header_1_0(buffer, header | {"shape": shape})
        yield f"axis {axis}", buffer.getvalue() + values.tobytes()
    for at in (
        np.linspace(0, values.size - 1, values.size if values.size <= 20 else 5).round().astype(int)
    ):
        edited = values.copy()
        edited.flat[at] = HUGE
        yield f"entry {at}", array(edited)(None)


def huge_edits(kind):
    with zipfile.ZipFile(STORED / f"format-1-{kind}.tvl") as saved:
        for name in saved.namelist():
            raw = saved.read(name)
            if name.endswith(".json"):
                yield from ((name, at, json.dumps(new)) for at, new in json_edits(json.loads(raw)))
            else:
                yield from ((name, at, new) for at, new in array_edits(raw))


@pytest.fixture
def load():
    """`tabveil.load`, which fails the test if it takes much memory."""

    def traced(path):
        tracemalloc.start()
        try:
            return tabveil.load(path)
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < 20e6  # Each file unpacks to less than 100 kB.

    for kind in KINDS:  # Imports and compilation are not the file's doing.
        tabveil.load(STORED / f"format-1-{kind}.tvl")
    return traced


@pytest.mark.parametrize("kind", KINDS)
def test_any_number_made_huge_is_refused_with_little_memory(tmp_path, load, kind):
    """But for the budget, which `--distortion 1e18` would have written just so."""
    opened, messages = set(), []
    for name, place, content in huge_edits(kind):
        try:
            load(altered(tmp_path, name, lambda _, content=content: content, kind))
            opened.add(place)
        except TabveilError as error:
            messages.append(str(error))
    assert opened == {"/findings/budget"}
    assert len(messages) >= 100  # The smallest file has that many edits.
    assert all(re.search("damaged|newer tabveil", message) for message in messages)


def test_an_empty_array_cannot_claim_a_huge_axis(tmp_path, load):
    """A draw for each of its columns would take 400 MB."""
    wide = altered(tmp_path, "channel/noise.npy", array(np.zeros((0, 10**6))), "linear")
    with pytest.raises(TabveilError, match="damaged"):
        load(wide)


@pytest.mark.usefixtures("rough_fits")
def test_huge_values_and_budgets_that_are_real_open_again(tmp_path):
    table = coins(200).with_columns(big=pl.int_range(200) % 3 * HUGE)
    options = {"keep": "big", "distortion": HUGE, "method": "transport", "save": tmp_path / "m.tvl"}
    hidden(table, sensitive="x", **options)
    assert tabveil.load(tmp_path / "m.tvl").apply(table)["big"].equals(table["big"])


def test_a_mechanism_that_could_not_be_opened_again_is_not_saved(tmp_path, monkeypatch):
    mechanism = tabveil.load(STORED / "format-1-linear.tvl")
    monkeypatch.setattr(archive, "MAX_MANIFEST_BYTES", 5000)
    with pytest.raises(TabveilError, match=r"'pay'.*too large to open again"):
        mechanism.save(tmp_path / "m.tvl")
    assert not list(tmp_path.iterdir())


def test_a_network_of_format_1_chooses_the_levels_of_columns_that_are_not_continuous():
    problem = problem_of(staff(300).select("group", "job"), "group")
    roles, rows = problem.roles, problem.rows
    size, inputs = 2 + roles.free[0].size, InputEncoder(roles.observed).size
    shapes = {"table": (inputs, 1), "slopes": (0, 1), "bias": 1, "outer": (1, size)}
    arrays = {f"net.{x}": np.zeros(y) for x, y in (shapes | {"direct": (0, size)}).items()}
    for output, expected in ((0, rows["job"]), (3, 1)):  # The weight on staying, and level 1's.
        old = Channel("network", arrays | {"net.base": 50 * np.eye(size)[output]})
        drawn = changes(upgraded(old, roles), roles, rows, np.random.default_rng(0))
        assert (drawn["job"] == expected).all()
