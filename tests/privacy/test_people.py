import numpy as np
import polars as pl
import pytest

from support.runs import CLINIC_SCHEMA, clinic, synth
from tabveil import TabveilError, TabveilWarning
from tabveil.io.read.source import open_source
from tabveil.privacy.unit import PrivacyUnit


def kept(ids, max_rows):
    """The numbers of the rows that stay."""
    table = open_source(pl.DataFrame({"id": ids, "row": range(len(ids))}))
    cells = PrivacyUnit("id", max_rows).capped(table)[0].table.cells["row"]
    return cells.numbers[cells.index].astype(int)


def test_each_person_keeps_at_most_the_cap():
    ids = np.random.default_rng(0).integers(200, size=1000)
    assert (np.bincount(ids[kept(ids, 4)]) == np.minimum(np.bincount(ids), 4)).all()


def test_the_rows_kept_are_not_just_the_earliest():
    assert np.mean(kept(np.repeat(np.arange(500), 10), 1) % 10) == pytest.approx(4.5, abs=0.5)


def test_spaces_do_not_make_a_second_person_and_rows_without_an_id_are_left_out():
    assert len(kept(["a", " a", "a ", None, "", "NA", "None", "<NA>"], 2)) == 2


def test_an_id_that_was_saved_as_a_real_number_is_the_same_person():
    assert len(kept(["7", "7", "7.0", "7.00"], 2)) == 2
    assert len(kept(["7", "7", "7.5", "70"], 2)) == 4


def test_ids_that_cannot_be_read_are_refused():
    with pytest.raises(TabveilError, match="Turn them into text"):
        kept([b"a", b"b"], 1)


def test_the_id_is_never_released_and_the_noise_grows_with_the_cap(tmp_path):
    table = clinic(3000).with_columns(patient=pl.format("case-{}", pl.int_range(3000) // 6))
    with pytest.warns(TabveilWarning, match="Confidential.*1,000 rows over the cap"):
        release = synth(table, 5, schema=CLINIC_SCHEMA, person="patient", max_rows=4)
    assert release.sample(5).columns == clinic().columns
    assert release.rows == pytest.approx(2000, abs=60)
    by_row = synth(table.drop("patient"), 5, schema=CLINIC_SCHEMA)
    noise = [r.marginal("age")["standard_error"][0] for r in (release, by_row)]
    assert noise[0] > 2 * noise[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"person": "ward"}, "go together"),
        ({"max_rows": 2}, "go together"),
        ({"person": "ward", "max_rows": 0}, "whole number from 1"),
        ({"person": "wart", "max_rows": 2}, "Did you mean 'ward'"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(TabveilError, match=message):
        synth(clinic(10), **options)
