import contextlib
import sqlite3

import polars as pl
import pytest

import tabveil
from support.clinic_tables import LINKS, clinic
from support.shell import command
from tabveil import TabveilError, TabveilWarning
from tabveil.io import folder

WARDS = pl.DataFrame({"ward": ["north", "south", "east"], "beds": [1, 2, 3]})
SCHEMA = {
    "tables": LINKS["tables"]
    | {"visits": LINKS["tables"]["visits"] | {"lookups": {"ward": "wards"}}}
    | {"wards": {"public": True, "key": "ward"}}
}
TABLES = clinic(200, 0) | {"wards": WARDS}


def same_rows(parts, whole):
    return sorted(map(str, pl.concat(parts).rows())) == sorted(map(str, whole.rows()))


def test_a_person_goes_whole_and_a_public_table_to_both():
    train, held = tabveil.split(TABLES, 0.3, schema=SCHEMA, seed=1)
    assert 40 < len(held["patients"]) < 80
    assert all(same_rows([train[x], held[x]], TABLES[x]) for x in LINKS["tables"])
    for part in (train, held):
        assert set(part["visits"]["patient_id"]) <= set(part["patients"]["id"])
        assert set(part["labs"]["visit_id"]) <= set(part["visits"]["visit_id"])
        assert part["wards"].equals(WARDS)
    frames = {name: table.to_pandas() for name, table in TABLES.items()}
    again = tabveil.split(frames, 0.3, schema=SCHEMA, seed=1)[1]
    assert again["labs"]["value"].tolist() == held["labs"]["value"].to_list()


def test_rows_of_no_clear_owner_are_counted_and_kept_for_training():
    tables = {
        "patients": pl.DataFrame({"id": [None, 1, 1, *range(2, 40)]}),
        "visits": pl.DataFrame(
            {"visit_id": [1, 2, 3, 3, 4], "patient_id": [1, 99, 2, 3, 4], "day": [0] * 5}
        ),
        "labs": pl.DataFrame({"visit_id": [2, 3, 4]}),
        "doctors": WARDS,
    }
    with pytest.warns(TabveilWarning) as caught:
        train, held = tabveil.split(tables, 0.999, schema=LINKS, seed=0)
    said = " ".join(str(x.message) for x in caught)
    assert "3 rows of 'patients' have a blank or repeated 'id'" in said
    assert "2 rows of 'visits' link by 'patient_id' to no one parent" in said
    assert "in neither part" in said and "'doctors'" in said
    assert train["patients"]["id"].to_list() == [None, 1, 1, 2, 3]
    assert (train["labs"]["visit_id"].to_list(), held["labs"]["visit_id"].to_list()) == (
        [2, 3],
        [4],
    )


def test_the_command_keeps_formats_and_declared_keys(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "db").mkdir()
    TABLES["patients"].with_columns(tags=[1, 2]).write_parquet("db/patients.parquet")
    for name in ("visits", "labs", "wards"):
        TABLES[name].write_csv(f"db/{name}.csv")
    tabveil.split("db", schema=SCHEMA, seed=1, output="train", holdout="held")
    parts = [pl.read_parquet(f"{x}/patients.parquet") for x in ("train", "held")]
    assert same_rows(parts, pl.read_parquet("db/patients.parquet"))
    tabveil.split(TABLES, schema=SCHEMA, seed=1, output="a.sqlite", holdout="b.xlsx")
    assert command("split", "a.sqlite", "-o", "c.db", "--holdout", "d.db", "--seed", 2) == 2
    assert "No parent leads from 'wards'" in capsys.readouterr().err
    (tmp_path / "s.toml").write_text("[tables.wards]\npublic = true\n")
    flags = ["--holdout", "d.db", "--seed", 2, "--schema", "s.toml"]
    assert command("split", "a.sqlite", "-o", "c.db", *flags) == 0
    assert "rows of 'patients' to c.db" in capsys.readouterr().err
    with contextlib.closing(sqlite3.connect("d.db")) as connection:
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []
        assert len(connection.execute("PRAGMA foreign_key_list(visits)").fetchall()) == 2
        assert set(connection.execute("SELECT * FROM visits")) < set(TABLES["visits"].rows())


def test_both_parts_are_written_or_neither(tmp_path, monkeypatch):
    store = folder.keep

    def failing(draft, path, older):
        if (tmp_path / "held").exists():
            raise OSError(28, "No space left on device")
        store(draft, path, older)

    monkeypatch.setattr(folder, "keep", failing)
    with pytest.raises(TabveilError, match="Free some space"):
        tabveil.split(TABLES, schema=SCHEMA, output=tmp_path / "train", holdout=tmp_path / "held")
    assert not list(tmp_path.iterdir())
    with pytest.raises(TabveilError, match="is, holds or lies inside"):
        tabveil.split(TABLES, schema=SCHEMA, output=tmp_path / "a", holdout=tmp_path / "a")
    with pytest.raises(TabveilError, match=r"no column 'who', which .* by --person"):
        tabveil.split(TABLES, schema=SCHEMA, person="who")
