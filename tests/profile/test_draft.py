import tomllib

import numpy as np
import pytest

import tabveil
from support.parts import cut_small
from support.runs import synth, write_csv


@pytest.fixture
def drafted(tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "patient id": range(1000),
        'odd "name"\n': ["only one", *rng.choice(['say "hi"', "b\\c"], 999)],
        "fee": [f"{fee:.2f}" for fee in [4321.87, *rng.uniform(13, 900, 999)]],
        "age": ["?"] * 100 + [*rng.integers(18, 94, 900)],
        "day": [f"{day}/03/2021" for day in rng.integers(10, 29, 1000)],
    }
    path = write_csv(tmp_path / "in.csv", columns)
    return path, tabveil.draft_schema(path)


def test_the_draft_says_what_it_is_rounds_outwards_and_marks_rare_values(drafted):
    text = drafted[1]
    assert "without noise" in text.splitlines()[0]
    assert '# "only one",  # rare' in text
    ids, labels, fee, age, day = tomllib.loads(text)["columns"].values()
    assert ids == {"type": "drop"}
    assert labels["values"] == ["b\\c", 'say "hi"']
    assert fee == {"type": "real", "min": 0, "max": 5000, "decimals": 2}
    assert age == {"type": "integer", "min": 10, "max": 100, "missing": ["?"]}
    assert (str(day["min"]), str(day["max"])) == ("2021-01-01", "2021-12-31")
    assert day["format"] == "%d/%m/%Y"


def test_synth_refuses_it_until_it_is_reviewed_and_then_records_it(drafted, tmp_path):
    (path, text), schema = drafted, tmp_path / "s.toml"
    schema.write_text(text)
    with pytest.raises(tabveil.TabveilError, match="set reviewed = true"):
        synth(path, schema=schema)
    schema.write_text(text.replace("\nreviewed = false", "\nreviewed = true"))
    synth(path, schema=schema).save(tmp_path / "r.tvl")
    guarantee = tabveil.load(tmp_path / "r.tvl").guarantee
    assert guarantee.schema_drafted and guarantee.schema_reviewed


@pytest.mark.parametrize(("name", "options"), [("patient_id", {}), ("n", {"person": "n"})])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_value_is_rare_by_its_people_and_not_by_its_rows(
    name, options, streamed, tmp_path, monkeypatch
):
    if streamed:
        cut_small(monkeypatch)
    columns = {
        name: [*range(6000), *[6000] * 40, *range(6001, 6013)],
        "illness": ["flu"] * 6000 + ["one's"] * 40 + ["twelve's"] * 12,
    }
    text = tabveil.draft_schema(write_csv(tmp_path / "in.csv", columns), **options)
    assert tomllib.loads(text)["columns"]["illness"]["values"] == ["flu", "twelve's"]
