"""Each quick way to read or spell a cell gives what the careful way does."""

import numpy as np
import polars as pl
import pytest

from tabveil.io.read import dates, numbers
from tabveil.io.read.moments import Moments


def mixed(*choices, count=4000):
    rng = np.random.default_rng(0)
    return pl.Series(list(map("".join, zip(*(rng.choice(x, count) for x in choices), strict=True))))


@pytest.mark.parametrize("offset", [0, -7200])
@pytest.mark.parametrize("day_first", [True, False])
def test_moments(day_first, offset):
    stamps = mixed(
        ["2020-02-29", "2021-02-29", "0000-01-01", "0001-01-01", "9999-12-31", "2020-13-01"] * 3
        + ["03/04/2020", " 1999-12-31", "20200131", "1 May 2020", ""],
        [" 23:59:59", "T00:00:00", "T24:00:00", " 10:60:00", " 12:30:60", "T1230", " 9:05", ""],
        ["", "", ".5", ".125", ".123456789", ".1234567891", ",5"],
        ["", "", "Z", "+02", "-03:30", "+0100", " UTC", " pm"],
    )
    for texts in (stamps, stamps.str.slice(0, 19), pl.Series(["a1", "", "12"])):
        quick, fields = Moments(texts), dates.parts(texts)
        careful = dates.seconds(fields, day_first, offset)
        np.testing.assert_array_equal(quick.seconds(day_first, offset), careful)
        assert quick.spellings(day_first).to_list() == dates.spellings(fields, day_first).to_list()
        assert (quick.order_free == dates.is_order_free(fields)).all()
    assert 0.1 < Moments(stamps).found.mean() < 0.9


@pytest.mark.parametrize("mark", ".,")
def test_numbers(mark):
    texts = mixed(
        ["", "", "", "-", "+", "$", "(", " ", "\u2212", "x"],
        ["", "0", "12", "007", "\uff11"],
        ["", "", ".", ",", ".345", ",345", ".5", " 000", ":30"],
        ["", "", "", "e3", "E-2", "%", ")", " kg"],
    )
    assert numbers.plain(texts, mark).to_list() == numbers._respelled(texts, mark).to_list()


@pytest.mark.parametrize("notation", [(0, 0, "{}"), (2, 0, "${}"), (3, 2, "{} %"), (15, 1, "{}")])
def test_spelling(notation):
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-6, 22, 3000)
    values = np.concatenate([values, values.round(notation[0]), [0.0, 0.005, 0.125, -1e-9, 100]])
    expected = [numbers.spell(x, *notation) for x in values]
    assert numbers.spell_all(values, *notation).to_list() == expected
