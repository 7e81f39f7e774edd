"""A prior is an input, and no way round the promise."""

import pytest

from support.runs import clinic, synth
from tabveil import TabveilError


@pytest.mark.parametrize("option", ["output", "save", "card", "ledger"])
def test_no_output_overwrites_the_prior(option, tmp_path):
    clinic(50).write_csv(public := tmp_path / "public.csv")
    before = public.read_bytes()
    with pytest.raises(TabveilError, match="would overwrite an input"):
        synth(clinic(100), prior=public, **{option: public})
    assert public.read_bytes() == before
