"""Each quick way to read or spell a cell gives what the careful way does."""

import io

import numpy as np
import polars as pl
import pytest

from tabveil.columns import render
from tabveil.io.read import dates, numbers
from tabveil.io.read.moments import Moments
from tabveil.io.write import write_text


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


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("texts", [[None], ["a", "a", None, "", 'b,"c"', "d\te\r\nf", " \0é", "1"]])
def test_a_column_of_few_texts_is_written_as_its_strings_are(texts, width, suffix):
    plain = pl.Series(texts, dtype=pl.String)
    compact, files = render.compacted(plain, 10**6), (io.BytesIO(), io.BytesIO())
    assert compact.dtype == pl.Enum
    for column, file in zip((plain, compact), files, strict=True):
        write_text(file, suffix, [pl.DataFrame(dict.fromkeys("ab"[:width], column))])
    assert files[0].getvalue() == files[1].getvalue()
