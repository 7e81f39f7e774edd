"""What takes one table says so of a database, and what takes a database asks for its links."""

import pytest

from support.clinic_tables import clinic
from support.shell import command

HIDE = "--sensitive sex --distortion 0.1 -o out.csv"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"hide db/patients.csv --schema links.toml {HIDE}", "but the schema has [tables]"),
        (f"hide db {HIDE}", "hide is for one table, but the data is a database"),
        (f"tradeoff db {HIDE}", "but the data is a database"),
        ("verify r.tvl db --analysis age~visits --epsilon 1", "This release is for one table"),
        ("synth db --epsilon 1 -o out", "Say how the tables of db are linked"),
        ("split db -o out --holdout held", "Say how the tables of db are linked"),
        ("audit db db -o out.html", "Say how the tables of db are linked"),
    ],
)
def test_the_refusal_names_the_cause(line, message, clinic_release, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "db").mkdir()
    for name, table in clinic(20, 0).items():
        table.write_csv(f"db/{name}.csv")
    (tmp_path / "links.toml").write_text('[tables.patients]\nkey = "id"\n')
    clinic_release.save("r.tvl")
    assert command(*line.split()) == 2
    assert message in " ".join(capsys.readouterr().err.split())
